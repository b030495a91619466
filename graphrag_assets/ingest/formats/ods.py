"""The sheets of an OpenDocument spreadsheet, which stores each cell both as a value and as it is shown.

The XML is streamed, and a repeated cell is counted before it is made. calamine tells nothing of what is
hidden, and odfpy and odfdo hold the whole tree.
"""

import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO
from xml.etree.ElementTree import Element, iterparse

from graphrag_assets.ingest import limits
from graphrag_assets.ingest.cells import (
    Formatted,
    Range,
    Sheet,
    SheetRow,
    Tally,
    in_full,
    shown,
    with_strikes,
)
from graphrag_assets.ingest.problems import ENCRYPTED, Unreadable

_OFFICE, _STYLE, _TABLE, _TEXT = (
    f"{{urn:oasis:names:tc:opendocument:xmlns:{name}:1.0}}" for name in ("office", "style", "table", "text")
)
_ROW = f"{_TABLE}table-row"
_STYLE_NAME = f"{_TABLE}style-name"
_WEIGHT = "{urn:oasis:names:tc:opendocument:xmlns:xsl-fo-compatible:1.0}font-weight"
_STRIKES = (f"{_STYLE}text-line-through-style", f"{_STYLE}text-line-through-type")
_BREAKS = {f"{_TEXT}tab": "\t", f"{_TEXT}line-break": "\n"}
_MOST_SPACES = 100  # One element can stand for any number.
_LAST_COLUMN = 16_384  # As in LibreOffice and Excel


def sheets(location: Path, tally: Tally) -> Iterator[Sheet]:
    limits.check_office_archive(location, limits.MAX_UNPACKED_BYTES)
    with zipfile.ZipFile(location) as archive:
        manifest = "META-INF/manifest.xml"
        if manifest in archive.namelist() and b":encryption-data" in archive.read(manifest):
            raise Unreadable(ENCRYPTED)
        with archive.open("content.xml") as content:
            yield from _sheets(content, tally)


def _sheets(content: IO[bytes], tally: Tally) -> Iterator[Sheet]:
    styles: dict[str | None, dict[str, str]] = {}
    reader, tables = _SheetReader(Sheet(""), tally, styles), 0
    for event, element in _events(content):
        if element.tag == f"{_TABLE}table":
            tables += 1 if event == "start" else -1
            if event == "start" and tables == 1:
                name = element.get(f"{_TABLE}name", "")
                is_hidden = styles.get(element.get(_STYLE_NAME), {}).get(f"{_TABLE}display") == "false"
                reader = _SheetReader(Sheet(name, is_hidden), tally, styles)
            elif not tables:
                # A link to another file keeps a table of that file's values, which has no name.
                yield from [reader.finished()] if element.get(f"{_TABLE}name") else []
        elif event == "start" or tables > 1:
            continue
        elif element.tag == _ROW:
            reader.add_row(element)
        elif element.tag == f"{_TABLE}table-column":
            reader.add_column(element)
        elif element.tag == f"{_STYLE}style":
            styles[element.get(f"{_STYLE}name", "")] = {
                key: value for one in element for key, value in one.items()
            }


def _events(content: IO[bytes]) -> Iterator[tuple[str, Element]]:
    """Each row is emptied once it has been given."""
    depth = held = 0
    for event, element in iterparse(content, ("start", "end")):
        if event == "start":
            depth += 1
            limits.check_cells(held := held + 1)
            if depth > limits.MAX_NESTING:
                raise Unreadable(
                    f"The XML nests more than {limits.MAX_NESTING} levels deep, which is the limit."
                )
        else:
            depth -= 1
        yield event, element
        if event == "end" and element.tag == _ROW:
            held -= sum(1 for _ in element.iter()) - 1
            element.clear()


class _SheetReader:
    def __init__(self, sheet: Sheet, tally: Tally, styles: dict[str | None, dict[str, str]]) -> None:
        self._sheet, self._tally, self._styles = sheet, tally, styles
        self._row = self._column = 1
        self._column_styles: list[str | None] = []
        """A cell that names no style has its column's."""

    def finished(self) -> Sheet:
        self._sheet.hidden_columns &= {at for row in self._sheet.rows for at in row.values}
        return self._sheet

    def add_column(self, column: Element) -> None:
        end = min(self._column + _count(column, "columns-repeated"), _LAST_COLUMN + 1)
        if _is_hidden(column):
            self._sheet.hidden_columns.update(range(self._column, end))
        self._column_styles += [column.get(f"{_TABLE}default-cell-style-name")] * (end - self._column)
        self._column = end

    def add_row(self, row: Element) -> None:
        numbers = range(self._row, self._row + _count(row, "rows-repeated"))
        self._row = numbers.stop
        if self._sheet.is_hidden or not (values := self._values(row, numbers)):
            return
        limits.check_rows(numbers[-1])
        style = [cell.get(_STYLE_NAME) for cell in row if len(cell)][-1:]
        is_bold = any(self._styles.get(name, {}).get(_WEIGHT) == "bold" for name in style)
        self._sheet.rows += [SheetRow(number, values, max(values), is_bold) for number in numbers]
        if _is_hidden(row):
            self._sheet.hidden_rows.update(numbers)

    def _values(self, row: Element, numbers: range) -> dict[int, str]:
        values, left = dict[int, str](), 1
        for cell in row:
            end = left + _count(cell, "columns-repeated")
            # A cell that a merged one covers may still hold an old value.
            if cell.tag == f"{_TABLE}table-cell" and (value := self._cell(cell, left)):
                self._tally.add(value)
                self._tally.repeat(value, (end - left) * (numbers.stop - numbers.start) - 1)
                if end > _LAST_COLUMN + 1:
                    raise Unreadable(f"A sheet has more columns than the limit of {_LAST_COLUMN:,}.")
                values |= dict.fromkeys(range(left, end), value)
                across, down = _count(cell, "columns-spanned"), _count(cell, "rows-spanned")
                if across * down > 1:
                    self._sheet.merged += [
                        Range(left, top, left + across - 1, top + down - 1) for top in numbers
                    ]
            left = end
        return values

    def _cell(self, cell: Element, column: int) -> str:
        style = cell.get(_STYLE_NAME) or next(iter(self._column_styles[column - 1 : column]), None)
        is_struck = self._is_struck(style, False)
        lines = [part for part in cell if part.tag in (f"{_TEXT}p", f"{_TEXT}h")]
        runs = [run for line in lines for run in ((is_struck, "\n"), *self._runs(line, is_struck))][1:]
        value = _value(cell, text := "".join(part for _, part in runs))
        return with_strikes(value, runs if shown(value) == text else [(is_struck, shown(value))])

    def _runs(self, element: Element, is_struck: bool) -> Iterator[tuple[bool, str]]:
        is_struck = self._is_struck(element.get(f"{_TEXT}style-name"), is_struck)
        if element.tag == f"{_TEXT}s":
            yield is_struck, " " * min(int(element.get(f"{_TEXT}c", 1)), _MOST_SPACES)
        yield is_struck, _BREAKS.get(element.tag, element.text or "")
        for part in element:
            yield from self._runs(part, is_struck)
            yield is_struck, part.tail or ""

    def _is_struck(self, style: str | None, inherited: bool) -> bool:
        lines = [line for name in _STRIKES if (line := self._styles.get(style, {}).get(name))]
        return any(line != "none" for line in lines) if lines else inherited


def _count(element: Element, what: str) -> int:
    return max(1, int(element.get(f"{_TABLE}number-{what}", 1)))


def _is_hidden(element: Element) -> bool:
    """What only a filter hides is marked `filter`."""
    return element.get(f"{_TABLE}visibility") == "collapse"


def _value(cell: Element, text: str) -> str:
    if day := cell.get(f"{_OFFICE}date-value"):
        return Formatted.of(day.removesuffix("T00:00:00"), text.strip())
    if truth := cell.get(f"{_OFFICE}boolean-value"):
        return truth.upper()
    # A formula that failed has the value 0, and a code such as 007 is not the number 7.
    is_code = text.startswith(("#", "Err:")) or (text.isdigit() and text.startswith("0") and len(text) > 1)
    if (number := cell.get(f"{_OFFICE}value")) and not is_code:
        value = in_full(float(number))
        is_negative_in_red = value.startswith("-") and text.strip() and not set("-−(") & set(text)
        return Formatted.of(value, ("-" if is_negative_in_red else "") + " ".join(text.split()))
    return text or cell.get(f"{_OFFICE}string-value", "")
