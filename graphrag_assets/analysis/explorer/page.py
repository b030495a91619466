"""The page: its template, styles and scripts in one file, with its data or without."""

import base64
import hashlib
import json
from collections.abc import Mapping, Sequence
from html import escape
from importlib.metadata import distribution
from pathlib import Path
from string import Template
from typing import Any, NamedTuple

from graphrag_assets.analysis.explorer.content import page_content
from graphrag_assets.store.snapshot import Snapshot

_MOST_ENTITIES, _MOST_BYTES = 50_000, 25_000_000
_HERE = Path(__file__).parent
_STYLES = ("theme", "layout", "lists", "details", "ask", "documents")
# Scripts share one scope, in this order. Each page adds its own source of data, and starts the views on it.
_VIEWS = ("dom", "navigation", "lists", "passages", "details", "graph", "finder", "explorer", "app")
_OFFLINE = ("offline",)
_SERVED = tuple(
    f"served/{name}"
    for name in ("source", "markdown", "reader", "filters", "documents", "conversation", "start")
)
# Found without importing pyvis, which would load IPython.
_VIS_NETWORK = "pyvis/lib/vis-9.1.2/vis-network.min.js"
_VENDORED = (_HERE / "vendor/markdown-it.umd.min.js", _HERE / "vendor/table-core.umd.min.js")


class Page(NamedTuple):
    html: str
    policy: str
    """Its Content-Security-Policy, which the HTML holds too."""


def explorer_page(snapshot: Snapshot, max_entities: int | None) -> tuple[str, int]:
    """The page, and how many entities it holds. With no number given, as many as keep it quick to open."""
    limit = max_entities or _MOST_ENTITIES
    while True:
        content = page_content(snapshot, limit)
        page = _render(content["overview"]["title"], _OFFLINE, _packed(content), connect="'none'").html
        excess = len(page.encode()) / _MOST_BYTES
        if max_entities or excess <= 1 or limit == 1:
            return page, len(content["entities"])
        limit = max(1, int(limit * 0.8 / excess))


def served_page(options: Mapping[str, Any]) -> Page:
    """It holds nothing of any index, so it needs no token."""
    return _render("graphrag-assets", _SERVED, options, connect="'self'", libraries=_VENDORED)


def _render(
    title: str, own_scripts: Sequence[str], data: object, connect: str, libraries: Sequence[Path] = ()
) -> Page:
    paths = [Path(str(distribution("pyvis").locate_file(_VIS_NETWORK))), *libraries]
    library = "\n".join(path.read_text("utf-8").partition("//# sourceMappingURL")[0] for path in paths)
    script = '"use strict";\n' + _joined("scripts/{}.js", (*_VIEWS, *own_scripts))
    style = _joined("styles/{}.css", _STYLES)
    # With no trusted types, the browser refuses to turn any string into markup.
    policy = (
        f"default-src 'none'; script-src {_hash(library)} {_hash(script)}; style-src {_hash(style)}; "
        f"img-src data:; connect-src {connect}; base-uri 'none'; form-action 'none'; "
        "require-trusted-types-for 'script'; trusted-types 'none'"
    )
    html = Template((_HERE / "page.html").read_text("utf-8")).substitute(
        title=escape(title),
        policy=policy,
        style=style,
        # With no "<" left, no text can end the script element or open a comment in it.
        data=json.dumps(data, ensure_ascii=False, separators=(",", ":")).replace("<", "\\u003c"),
        library=library,
        script=script,
    )
    return Page(html, policy)


def _joined(pattern: str, names: Sequence[str]) -> str:
    return "\n".join((_HERE / pattern.format(name)).read_text("utf-8") for name in names)


def _packed(content: Mapping[str, Any]) -> dict[str, Any]:
    """Each text and each list of keys is stored once, for many rows quote the same sentence."""
    texts: dict[str, int] = {}
    shapes: dict[tuple[str, ...], int] = {}

    def pack(value: object) -> object:
        if isinstance(value, str):
            return str(texts.setdefault(value, len(texts)))
        if isinstance(value, Mapping):
            return {shapes.setdefault(tuple(value), len(shapes)): [pack(item) for item in value.values()]}
        return [pack(item) for item in value] if isinstance(value, list) else value

    return {"content": pack(content), "texts": list(texts), "shapes": list(shapes)}


def _hash(source: str) -> str:
    """The page's policy allows only these scripts and styles."""
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"
