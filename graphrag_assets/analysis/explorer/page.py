"""The page: its template, styles, scripts and data in one file."""

import base64
import hashlib
import json
from collections.abc import Mapping
from html import escape
from importlib.metadata import distribution
from pathlib import Path
from string import Template
from typing import Any

from graphrag_assets.analysis.explorer.content import page_content
from graphrag_assets.store.snapshot import Snapshot

_MOST_ENTITIES, _MOST_BYTES = 50_000, 25_000_000
_HERE = Path(__file__).parent
_SCRIPTS = ("model.js", "graph.js", "details.js", "app.js")
# Found without importing pyvis, which would load IPython.
_VIS_NETWORK = "pyvis/lib/vis-9.1.2/vis-network.min.js"


def explorer_page(snapshot: Snapshot, max_entities: int | None) -> tuple[str, int]:
    """The page, and how many entities it holds. With no number given, as many as keep it quick to open."""
    limit = max_entities or _MOST_ENTITIES
    while True:
        content = page_content(snapshot, limit)
        page = _render(content)
        excess = len(page.encode()) / _MOST_BYTES
        if max_entities or excess <= 1 or limit == 1:
            return page, len(content["entities"])
        limit = max(1, int(limit * 0.8 / excess))


def _render(content: Mapping[str, Any]) -> str:
    library = Path(str(distribution("pyvis").locate_file(_VIS_NETWORK))).read_text("utf-8")
    library = library.partition("//# sourceMappingURL")[0]
    script = "\n".join((_HERE / name).read_text("utf-8") for name in _SCRIPTS)
    return Template((_HERE / "page.html").read_text("utf-8")).substitute(
        title=escape(content["collection"]),
        hashes=" ".join(map(_hash, (library, script))),
        style=(_HERE / "page.css").read_text("utf-8"),
        # With no "<" left, no text can end the script element or open a comment in it.
        data=json.dumps(_packed(content), ensure_ascii=False, separators=(",", ":")).replace("<", "\\u003c"),
        library=library,
        script=script,
    )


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


def _hash(script: str) -> str:
    """The page's policy lets only these scripts run."""
    return f"'sha256-{base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()}'"
