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

_HERE = Path(__file__).parent
_SCRIPTS = ("model.js", "graph.js", "details.js", "app.js")
# Found without importing pyvis, which would load IPython.
_VIS_NETWORK = "pyvis/lib/vis-9.1.2/vis-network.min.js"


def render_page(content: Mapping[str, Any]) -> str:
    library = distribution("pyvis").locate_file(_VIS_NETWORK).read_bytes().decode()
    library = library.partition("//# sourceMappingURL")[0].replace("\r\n", "\n")
    script = "\n".join((_HERE / name).read_text("utf-8") for name in _SCRIPTS)
    return Template((_HERE / "page.html").read_text("utf-8")).substitute(
        title=escape(content["collection"]),
        hashes=" ".join(map(_hash, (library, script))),
        style=(_HERE / "page.css").read_text("utf-8"),
        # With no "<" left, no text can end the script element or open a comment in it.
        data=json.dumps(content, ensure_ascii=False, separators=(",", ":")).replace("<", "\\u003c"),
        library=library,
        script=script,
    )


def _hash(script: str) -> str:
    """The page's policy lets only these scripts run."""
    return f"'sha256-{base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()}'"
