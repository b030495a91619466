"""The sheets of an Excel 97-2003 file."""

import io
from collections.abc import Iterator
from contextlib import suppress
from datetime import timedelta
from itertools import pairwise
from pathlib import Path

import xlrd
from openpyxl.styles.numbers import is_timedelta_format

from graphrag_assets.ingest import limits
from graphrag_assets.ingest.cells import Range, Sheet, SheetRow, Tally, cell_of, shown, with_strikes
from graphrag_assets.ingest.problems import ENCRYPTED, Unreadable

_BOLD = 700  # A font's weight


def sheets(location: Path, tally: Tally) -> Iterator[Sheet]:
    limits.check_size(location.stat().st_size, limits.MAX_MARKUP_BYTES)
    try:
        book = xlrd.open_workbook(
            str(location), io.StringIO(), formatting_info=True, on_demand=True, ragged_rows=True
        )
    except xlrd.biffh.XLRDError as error:
        if "encrypted" not in str(error):  # It has no error of its own for that.
            raise
        raise Unreadable(ENCRYPTED) from None
    with book:
        for number in range(book.nsheets):
            source = book.sheet_by_index(number)
            yield Sheet(source.name, is_hidden=True) if source.visibility else _sheet(book, source, tally)
            book.unload_sheet(number)


def _sheet(book: xlrd.Book, source: xlrd.sheet.Sheet, tally: Tally) -> Sheet:
    sheet = Sheet(source.name)
    for row in range(source.nrows):
        values = {}
        for column, kind in enumerate(source.row_types(row)):
            if kind not in (xlrd.XL_CELL_EMPTY, xlrd.XL_CELL_BLANK) and (
                value := _value(book, source.cell(row, column))
            ):
                values[column + 1] = with_strikes(value, _runs(book, source, row, column, shown(value)))
                tally.add(value)
        if values:
            font = book.font_list[book.xf_list[source.cell_xf_index(row, max(values) - 1)].font_index]
            sheet.rows.append(SheetRow(row + 1, values, source.row_len(row), font.weight >= _BOLD))
            if (about := source.rowinfo_map.get(row)) and (about.hidden or not about.height):
                sheet.hidden_rows.add(row + 1)
    hidden = {at + 1 for at, about in source.colinfo_map.items() if about.hidden or not about.width}
    sheet.hidden_columns = hidden & {at for row in sheet.rows for at in row.values}
    sheet.merged = [
        Range(left + 1, top + 1, right, bottom) for top, bottom, left, right in source.merged_cells
    ]
    return sheet


def _runs(
    book: xlrd.Book, source: xlrd.sheet.Sheet, row: int, column: int, text: str
) -> Iterator[tuple[bool, str]]:
    """The parts of a cell's text, each with whether its font is struck out."""
    own = book.xf_list[source.cell_xf_index(row, column)].font_index
    changes = [(0, own), *source.rich_text_runlist_map.get((row, column), [])[: len(text)], (len(text), own)]
    for (start, font), (end, _) in pairwise(changes):
        yield font < len(book.font_list) and bool(book.font_list[font].struck_out), text[start:end]


def _value(book: xlrd.Book, cell: xlrd.sheet.Cell) -> str:
    if isinstance(cell.value, str):
        return cell.value
    if cell.ctype == xlrd.XL_CELL_BOOLEAN:
        return str(bool(cell.value)).upper()
    if cell.ctype == xlrd.XL_CELL_ERROR:
        return xlrd.error_text_from_code.get(int(cell.value), "#N/A")
    known = book.format_map.get(book.xf_list[cell.xf_index or 0].format_key)
    number_format = (known and known.format_str) or ""
    if cell.ctype == xlrd.XL_CELL_DATE:
        with suppress(OverflowError, ValueError):
            if is_timedelta_format(number_format):
                return cell_of(timedelta(days=cell.value), number_format)
            moment = xlrd.xldate_as_datetime(cell.value, book.datemode)
            return cell_of(moment.time() if 0 <= cell.value < 1 else moment, number_format)
    return cell_of(cell.value, number_format)
