"""Word's XML as Markdown blocks."""

import re
from collections.abc import Iterable, Iterator
from typing import Any

from graphrag_assets.ingest import limits, markup
from graphrag_assets.ingest.archive import Archive, attribute, local_name, number, qn
from graphrag_assets.ingest.formats.drawings import UNREAD_OBJECT, graphic_blocks
from graphrag_assets.ingest.formats.equations import equation
from graphrag_assets.ingest.formats.word.numbering import Numbering
from graphrag_assets.ingest.formats.word.styles import OFF, Styles, value
from graphrag_assets.ingest.input_file import InputFile
from graphrag_assets.ingest.markup import TICKED, UNTICKED, Cell, Grid, Mark, Piece, table_blocks
from graphrag_assets.ingest.symbol_fonts import as_drawn

_PARAGRAPH, _RUN, _TEXT, _SYMBOL, _BOX = map(qn, ("w:p", "w:r", "w:t", "w:sym", "w:txbxContent"))
_TABLE, _ROW, _CELL, _EQUATION, _ID = map(qn, ("w:tbl", "w:tr", "w:tc", "m:oMath", "w:id"))
_FORM_FIELD, _CONTROL = qn("w:ffData"), qn("w:control")
_CHARACTERS = {qn("w:tab"): "\t", qn("w:ptab"): "\t", qn("w:br"): "\n", qn("w:cr"): "\n"}
_CHARACTERS[qn("w:noBreakHyphen")] = "-"
_NOTES = {qn("w:footnoteReference"): qn("w:footnote"), qn("w:endnoteReference"): qn("w:endnote")}
_RISES: dict[str | None, int] = {"superscript": 1, "subscript": -1}
# A fallback repeats a text box for older programs, and paragraph properties hold tab stops.
_UNSEEN = {
    *map(qn, ("w:del", "w:moveFrom", "w:pPr", "w:rPr", "w:rt")),
    "{http://schemas.openxmlformats.org/markup-compatibility/2006}Fallback",
}
_PAGE_FIELD = re.compile(r"\s*(?:NUM|SECTION)?PAGES?\b", re.IGNORECASE)
_WIDEST_TABLE = 1000


class Body:
    def __init__(self, file: InputFile, archive: Archive, styles: Styles, numbering: Numbering) -> None:
        self._file, self._archive, self._part = file, archive, ""
        self._styles, self._numbering = styles, numbering
        self._cells = 0
        self._labels: dict[str, dict[str, str]] = {kind: {} for kind in _NOTES.values()}

    def read(self, part: str, root: Any, is_margin: bool = False) -> Iterator[str]:
        self._part = part
        _show_check_boxes(root)
        if is_margin:
            _hide_page_numbers(root)
        return self.blocks(root)

    def blocks(self, parent: Iterable[Any]) -> Iterator[str]:
        for element in _within(parent, _PARAGRAPH, _TABLE):
            yield from self._paragraph(element) if element.tag == _PARAGRAPH else self._table(element)

    def notes(self, part: str, document: Any) -> Iterator[str]:
        """To be read after the text. A note whose mark is deleted or hidden goes with it."""
        marked = {(_NOTES[mark.tag], mark.get(_ID)) for mark in document.iter(*_NOTES)}
        for note in self._archive.xml(part):
            text = "\n\n".join(self.read(part, note))
            if label := self._labels.get(note.tag, {}).get(note.get(_ID)):
                yield f"{label}: {text}"
            elif text and (note.tag, note.get(_ID)) not in marked:
                yield text

    def _paragraph(self, paragraph: Any) -> Iterator[str]:
        boxes: list[Any] = []
        text = markup.marked(self._pieces(paragraph, value(paragraph, "w:pPr/w:pStyle"), None, boxes))
        is_gone = any(
            value(paragraph, f"w:pPr/w:rPr/w:{n}") is not None for n in ("del", "moveFrom", "vanish")
        )
        marker, depth = ("", 0) if is_gone and not text else self._numbering.next_marker(paragraph)
        if text and (level := self._styles.heading_level(paragraph)):
            yield markup.heading(level, text if marker in ("", "-") else f"{marker} {text}")
        elif text:
            text = markup.paragraph(text)
            yield markup.list_item(marker, text, 3 * depth) if marker else text
        for box in boxes:
            if box.tag == _BOX:
                yield from self.blocks(box)
            else:
                yield from graphic_blocks(box, self._part, self._archive, self._file)

    def _pieces(
        self, parent: Any, style: str | None, mark: Mark, boxes: list[Any], font: str | None = None
    ) -> Iterator[Piece]:
        for element in parent:
            if element.tag == _TEXT:
                yield mark, as_drawn(element.text or "", font)
            elif element.tag in _CHARACTERS:
                yield None, _CHARACTERS[element.tag]
            elif element.tag == _SYMBOL:
                code = int(element.get(qn("w:char"), "0"), 16)
                yield mark, as_drawn(chr(code | 0xF000 if code < 0x100 else code), element.get(qn("w:font")))
            elif element.tag == _FORM_FIELD:
                yield mark, _answer(element)
            elif element.tag == _CONTROL:  # An ActiveX control keeps its state in a binary part.
                self._file.warn(markup.UNREAD_FIELDS)
                yield None, markup.UNREAD_FIELD
            elif element.tag in _NOTES:
                yield None, self._label(_NOTES[element.tag], element.get(_ID))
            elif element.tag == _EQUATION:
                yield None, equation(element)
            elif element.tag == _RUN:
                if not self._is_on(element, style, "w:vanish"):
                    own_font = self._styles.of_run(element, style, "w:rFonts")
                    yield from self._pieces(element, style, self._mark(element, style), boxes, own_font)
            elif element.tag == _BOX:
                boxes.append(element)
            elif (name := local_name(element)) in ("relIds", "chart"):
                boxes.append(parent)
            elif name == "textpath":  # A watermark, or WordArt
                yield None, f" {element.get('string', '')} "
            elif name == "OLEObject":
                self._file.warn(UNREAD_OBJECT)
            elif element.tag not in _UNSEEN:
                yield from self._pieces(element, style, mark, boxes)

    def _mark(self, run: Any, style: str | None) -> Mark:
        rise = _RISES.get(self._styles.of_run(run, style, "w:vertAlign"), 0)
        return markup.mark(rise, any(self._is_on(run, style, name) for name in ("w:strike", "w:dstrike")))

    def _is_on(self, run: Any, style: str | None, name: str) -> bool:
        return self._styles.of_run(run, style, name) not in (None, *OFF)

    def _label(self, kind: str, note_id: str) -> str:
        labels = self._labels[kind]
        numeral = markup.numeral(len(labels) + 1, "1" if kind == qn("w:footnote") else "i")
        return labels.setdefault(note_id, f"[^{numeral}]")

    def _table(self, table: Any) -> list[str]:
        grid: Grid = []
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
                self._cells += width
                limits.check_cells(self._cells)
            grid.append(row)
        return table_blocks(grid, has_header=len(grid) > 1)


def _answer(field: Any) -> str:
    """The state of a legacy check box or drop-down, which no run holds."""
    if (box := field.find(qn("w:checkBox"))) is not None:
        state = value(box, "w:checked")
        return UNTICKED if (value(box, "w:default") if state is None else state) in (None, *OFF) else TICKED
    choices = [attribute(entry, "val") for entry in field.iter(qn("w:listEntry"))]
    chosen = number(value(field, "w:ddList/w:result") or value(field, "w:ddList/w:default"), 0)
    return choices[chosen] if chosen < len(choices) else ""


def _show_check_boxes(root: Any) -> None:
    """A content control may draw its state with any glyph of any font."""
    for box in root.findall(".//{*}sdtPr/{*}checkbox"):
        checked = box.find("{*}checked")
        is_ticked = checked is not None and attribute(checked, "val") not in OFF
        glyph = next(box.getparent().getparent().iter(_TEXT, _SYMBOL), None)
        if glyph is not None and len((glyph.text or "").strip()) <= 1:
            glyph.tag, glyph.text = _TEXT, TICKED if is_ticked else UNTICKED


def _hide_page_numbers(root: Any) -> None:
    """Each field that counts pages becomes `PAGE_NUMBER`, whether or not it has a saved result."""
    in_field = False
    for element in list(root.iter(*map(qn, ("w:fldSimple", "w:instrText", "w:fldChar", "w:t")))):
        name = local_name(element)
        if name in ("fldSimple", "instrText") and _PAGE_FIELD.match(
            attribute(element, "instr", element.text or "")
        ):
            in_field = name == "instrText"
            element.tag, element.text = _TEXT, markup.PAGE_NUMBER
        elif attribute(element, "fldCharType") == "end":
            in_field = False
        elif in_field:
            element.text = ""


def _within(parent: Iterable[Any], *tags: str) -> Iterator[Any]:
    """The outermost elements of these kinds, through content controls and other wrappers."""
    for element in parent:
        if element.tag in tags:
            yield element
        elif element.tag not in _UNSEEN:
            yield from _within(element, *tags)
