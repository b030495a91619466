"""List numbers, which Word does not store but counts as it lays out the page."""

import re
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from graphrag_assets.ingest.archive import number, qn
from graphrag_assets.ingest.formats.word.styles import OFF, Styles, value
from graphrag_assets.ingest.markup import numeral
from graphrag_assets.ingest.symbol_fonts import bullet

_STYLES = {"lowerLetter": "a", "upperLetter": "A", "lowerRoman": "i", "upperRoman": "I"}
_PLACEHOLDER = re.compile("%([1-9])")
_LEVELS = 9


class Numbering:
    def __init__(self, entries: Sequence[Any], styles: Styles) -> None:
        self._styles = styles
        self._lists = {entry.get(qn("w:numId")): entry for entry in entries if entry.tag == qn("w:num")}
        self._definitions = {
            entry.get(qn("w:abstractNumId")): entry for entry in entries if entry.tag == qn("w:abstractNum")
        }
        # Lists that share a definition count on from each other, unless one overrides its start.
        self._counts: dict[Any, dict[int, int]] = defaultdict(dict)
        self._begun: set[tuple[str | None, int]] = set()

    def next_marker(self, paragraph: Any) -> tuple[str, int]:
        """The paragraph's bullet or number, if it has one, and its depth in the list."""
        list_id = self._styles.of_paragraph(paragraph, "w:pPr/w:numPr/w:numId")
        if (definition := self._definition(list_id)) is None:
            return "", 0
        overrides = _by_depth(self._lists[list_id].iterfind(qn("w:lvlOverride")))
        levels = _by_depth(definition.iter(qn("w:lvl"))) | _by_depth(self._lists[list_id].iter(qn("w:lvl")))
        depth = self._depth(paragraph, levels)
        counts, level = self._counts[definition], levels.get(depth)
        for outer in range(depth):
            counts.setdefault(outer, _start(levels.get(outer)))
        restart = value(overrides.get(depth), "w:startOverride")
        if depth in counts and (restart is None or (list_id, depth) in self._begun):
            counts[depth] += 1
        else:
            counts[depth] = number(restart, _start(level))
        self._begun.add((list_id, depth))
        for inner in range(depth + 1, _LEVELS):
            if depth < number(value(levels.get(inner), "w:lvlRestart"), _LEVELS):
                counts.pop(inner, None)
        return _marker(level, levels, counts), depth

    def _definition(self, list_id: str | None) -> Any:
        definition = self._definitions.get(value(self._lists.get(list_id), "w:abstractNumId"))
        if style := value(definition, "w:numStyleLink"):
            linked = self._lists.get(self._styles.inherited(style, "w:pPr/w:numPr/w:numId"))
            return self._definitions.get(value(linked, "w:abstractNumId"), definition)
        return definition

    def _depth(self, paragraph: Any, levels: dict[int, Any]) -> int:
        style = value(paragraph, "w:pPr/w:pStyle")
        tied = next(
            (depth for depth, level in levels.items() if style and value(level, "w:pStyle") == style), 0
        )
        return min(number(self._styles.of_paragraph(paragraph, "w:pPr/w:numPr/w:ilvl"), tied), _LEVELS - 1)


def _marker(level: Any, levels: dict[int, Any], counts: dict[int, int]) -> str:
    if level is None or value(level, "w:numFmt") == "bullet":
        return bullet(value(level, "w:lvlText") or "", value(level, "w:rPr/w:rFonts"))
    is_legal = value(level, "w:isLgl") not in (None, *OFF)

    def written(placeholder: re.Match[str]) -> str:
        depth = int(placeholder[1]) - 1
        form, count = value(levels.get(depth), "w:numFmt") or "", counts.get(depth, 1)
        if form in ("none", "decimalZero"):
            return "" if form == "none" else f"{count:02}"
        return numeral(count, "1" if is_legal else _STYLES.get(form, "1"))

    return _PLACEHOLDER.sub(written, (value(level, "w:lvlText") or "")[:100]).strip()


def _start(level: Any) -> int:
    return number(value(level, "w:start"), 1)


def _by_depth(elements: Any) -> dict[int, Any]:
    return {number(element.get(qn("w:ilvl")), 0): element for element in elements}
