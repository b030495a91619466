"""A paragraph's or a run's properties, whether set on it or inherited from its style."""

import re
from collections.abc import Iterable
from functools import cache
from typing import Any

from graphrag_assets.ingest.archive import number, qn

_HEADING_NAME = re.compile(r"heading ([1-9])|title", re.IGNORECASE)
_BODY_LEVEL = 9
OFF = ("0", "false", "off")


def value(element: Any, path: str) -> str | None:
    """The `val` of a descendant such as `w:pPr/w:numPr/w:numId`. It is empty if only the element is there."""
    found = None if element is None else element.find(_qualified(path))
    name = "w:ascii" if path.endswith("w:rFonts") else "w:val"
    return None if found is None else str(found.get(qn(name), ""))


@cache
def _qualified(path: str) -> str:
    return "/".join(map(qn, path.split("/")))


class Styles:
    def __init__(self, entries: Iterable[Any]) -> None:
        self._by_id = {entry.get(qn("w:styleId")): entry for entry in entries if entry.tag == qn("w:style")}
        self.inherited = cache(self._inherited)

    def of_paragraph(self, paragraph: Any, path: str) -> str | None:
        own = value(paragraph, path)
        return self.inherited(value(paragraph, "w:pPr/w:pStyle"), path) if own is None else own

    def of_run(self, run: Any, paragraph_style: str | None, name: str) -> str | None:
        path = f"w:rPr/{name}"
        found = value(run, path)
        if found is None:
            found = self.inherited(value(run, "w:rPr/w:rStyle"), path)
        return self.inherited(paragraph_style, path) if found is None else found

    def heading_level(self, paragraph: Any) -> int | None:
        if (outline := self.of_paragraph(paragraph, "w:pPr/w:outlineLvl")) is not None:
            level = number(outline, _BODY_LEVEL)
            return level + 1 if level < _BODY_LEVEL else None
        named = _HEADING_NAME.fullmatch(self.of_paragraph(paragraph, "w:name") or "")
        return int(named[1] or 1) if named else None

    def _inherited(self, style_id: str | None, path: str) -> str | None:
        seen = set()
        while style_id and style_id not in seen:
            seen.add(style_id)
            style = self._by_id.get(style_id)
            if (found := value(style, path)) is not None:
                return found
            style_id = value(style, "w:basedOn")
        return None
