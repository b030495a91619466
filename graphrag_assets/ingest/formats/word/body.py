"""Word's XML as Markdown blocks. python-docx's own text leaves out tables, text boxes and insertions."""

from collections.abc import Callable, Iterable, Iterator
from itertools import groupby
from typing import Any

from docx.oxml.ns import qn

from graphrag_assets.ingest import limits, markup
from graphrag_assets.ingest.formats.word.equations import equation
from graphrag_assets.ingest.formats.word.numbering import Numbering
from graphrag_assets.ingest.formats.word.styles import OFF, Styles, number, value
from graphrag_assets.ingest.markup import Cell, Grid, table_blocks

Mark = Callable[[str, str], str] | None

_PARAGRAPH, _RUN, _TEXT, _SYMBOL, _BOX = map(qn, ("w:p", "w:r", "w:t", "w:sym", "w:txbxContent"))
_TABLE, _ROW, _CELL, _EQUATION, _ID = map(qn, ("w:tbl", "w:tr", "w:tc", "m:oMath", "w:id"))
_CHARACTERS = {qn("w:tab"): "\t", qn("w:br"): "\n", qn("w:cr"): "\n", qn("w:noBreakHyphen"): "-"}
_NOTES = {qn("w:footnoteReference"): qn("w:footnote"), qn("w:endnoteReference"): qn("w:endnote")}
_SCRIPTS: dict[str | None, Mark] = {"superscript": markup.superscript, "subscript": markup.subscript}
# A fallback repeats a text box for older programs, and paragraph properties hold tab stops.
_UNSEEN = {
    *map(qn, ("w:del", "w:moveFrom", "w:pPr", "w:rPr", "w:rt")),
    "{http://schemas.openxmlformats.org/markup-compatibility/2006}Fallback",
}
_SYMBOLS = {
    "Wingdings": dict(zip(b"\xfb\xfc\xfd\xfe\xa8o\xe0", "✗✓☒☑☐☐→", strict=True)),
    "Symbol": dict(zip(b"abgdelmpsDSW\xa3\xb0\xb1\xb3\xb4\xae", "αβγδελμπσΔΣΩ≤°±≥×→", strict=True)),
}
_WIDEST_TABLE = 1000


class Body:
    def __init__(self, styles: Styles, numbering: Numbering) -> None:
        self._styles, self._numbering = styles, numbering
        self._labels: dict[str, dict[str, str]] = {kind: {} for kind in _NOTES.values()}

    def blocks(self, parent: Iterable[Any]) -> Iterator[str]:
        for element in _within(parent, _PARAGRAPH, _TABLE):
            yield from self._paragraph(element) if element.tag == _PARAGRAPH else self._table(element)

    def notes(self, notes: Iterable[Any], document: Any) -> Iterator[str]:
        """To be read after the text. A note whose mark is deleted or hidden goes with it."""
        marked = {(_NOTES[mark.tag], mark.get(_ID)) for mark in document.iter(*_NOTES)}
        for note in notes:
            text = "\n\n".join(self.blocks(note))
            if label := self._labels.get(note.tag, {}).get(note.get(_ID)):
                yield f"{label}: {text}"
            elif text and (note.tag, note.get(_ID)) not in marked:
                yield text

    def _paragraph(self, paragraph: Any) -> Iterator[str]:
        boxes: list[Any] = []
        text = ""
        pieces = self._pieces(paragraph, value(paragraph, "w:pPr/w:pStyle"), None, boxes)
        # Word splits runs anywhere, even inside an exponent.
        for mark, group in groupby(pieces, lambda piece: piece[0]):
            joined = "".join(characters for _, characters in group)
            text += mark(text, joined) if mark else joined
        text = text.strip()
        is_gone = any(
            value(paragraph, f"w:pPr/w:rPr/w:{n}") is not None for n in ("del", "moveFrom", "vanish")
        )
        marker, depth = ("", 0) if is_gone and not text else self._numbering.next_marker(paragraph)
        if text and (level := self._styles.heading_level(paragraph)):
            yield markup.heading(level, text if marker in ("", "-") else f"{marker} {text}")
        elif text:
            text = markup.paragraph(text)
            yield markup.list_item(marker, text, 3 * depth) if marker else text
        yield from self.blocks(boxes)

    def _pieces(
        self, parent: Any, style: str | None, mark: Mark, boxes: list[Any]
    ) -> Iterator[tuple[Mark, str]]:
        for element in parent:
            if element.tag == _TEXT:
                yield mark, element.text or ""
            elif element.tag in _CHARACTERS:
                yield None, _CHARACTERS[element.tag]
            elif element.tag == _SYMBOL:
                code = int(element.get(qn("w:char"), "0"), 16) & 0xFF
                yield mark, _SYMBOLS.get(element.get(qn("w:font")), {}).get(code, "\ufffd")
            elif element.tag in _NOTES:
                yield None, self._label(_NOTES[element.tag], element.get(_ID))
            elif element.tag == _EQUATION:
                yield None, equation(element)
            elif element.tag == _BOX:
                boxes.append(element)
            elif element.tag == _RUN:
                if not self._is_on(element, style, "w:vanish"):
                    yield from self._pieces(element, style, self._mark(element, style), boxes)
            elif element.tag not in _UNSEEN:
                yield from self._pieces(element, style, mark, boxes)

    def _mark(self, run: Any, style: str | None) -> Mark:
        if script := _SCRIPTS.get(self._styles.of_run(run, style, "w:vertAlign")):
            return script
        return markup.struck if any(self._is_on(run, style, n) for n in ("w:strike", "w:dstrike")) else None

    def _is_on(self, run: Any, style: str | None, name: str) -> bool:
        return self._styles.of_run(run, style, name) not in (None, *OFF)

    def _label(self, kind: str, note_id: str) -> str:
        labels = self._labels[kind]
        numeral = markup.numeral(len(labels) + 1, "1" if kind == qn("w:footnote") else "i")
        return labels.setdefault(note_id, f"[^{numeral}]")

    def _table(self, table: Any) -> list[str]:
        grid: Grid = []
        count = 0
        for element in _within(table, _ROW):
            if value(element, "w:trPr/w:del") is not None:
                continue
            row: dict[int, Cell] = {}
            column = number(value(element, "w:trPr/w:gridBefore"), 0)
            for source in _within(element, _CELL):
                cell = Cell(list(self.blocks(source)))
                if not cell.blocks and value(source, "w:tcPr/w:vMerge") in ("", "continue") and grid:
                    cell = grid[-1].get(column, cell)
                elif not cell.blocks and value(source, "w:tcPr/w:hMerge") in ("", "continue"):
                    cell = row.get(column - 1, cell)
                width = min(number(value(source, "w:tcPr/w:gridSpan"), 1) or 1, _WIDEST_TABLE)
                row |= dict.fromkeys(range(column, column + width), cell)
                column += width
                limits.check_cells(count := count + width)
            grid.append(row)
        return table_blocks(grid, has_header=len(grid) > 1)


def _within(parent: Iterable[Any], *tags: str) -> Iterator[Any]:
    """The outermost elements of these kinds, through content controls and other wrappers."""
    for element in parent:
        if element.tag in tags:
            yield element
        elif element.tag not in _UNSEEN:
            yield from _within(element, *tags)
