"""The sheets of an .xlsx file, and which of their rows and columns are hidden.

openpyxl's streaming sheets tell nothing of what is hidden, and pad each row to its last formatted cell,
which may be the 16,384th. So this goes one level down, to its parser of rows. calamine gives neither number
formats nor hidden rows, and allocates the whole rectangle up to the farthest cell.
"""

import operator
import warnings
from collections.abc import Iterator
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element

import openpyxl
from openpyxl.cell.read_only import ReadOnlyCell
from openpyxl.cell.rich_text import CellRichText
from openpyxl.packaging.relationship import get_dependents
from openpyxl.utils.cell import range_boundaries
from openpyxl.utils.escape import unescape
from openpyxl.worksheet._reader import ROW_TAG, WorkSheetParser
from openpyxl.xml.functions import fromstring, iterparse

from graphrag_assets.ingest import limits
from graphrag_assets.ingest.cells import Range, Sheet, SheetRow, Tally, cell_of, shown, with_strikes
from graphrag_assets.ingest.strict_office import as_transitional

_TRUE = ("1", "true")
_INVISIBLE = 0.1
"""A height in points, or a width in characters, that shows nothing."""
_COMPARISONS = {
    "lessThan": operator.lt,
    "lessThanOrEqual": operator.le,
    "greaterThan": operator.gt,
    "greaterThanOrEqual": operator.ge,
}


def sheets(location: Path, tally: Tally) -> Iterator[Sheet]:
    limits.check_office_archive(location, limits.MAX_UNPACKED_BYTES)
    # openpyxl warns of each feature that it would lose on saving.
    with location.open("rb") as stream, warnings.catch_warnings(action="ignore"):
        book: Any = openpyxl.load_workbook(
            as_transitional(stream), read_only=True, data_only=True, keep_links=False, rich_text=True
        )
        strings = book.worksheets[0]._shared_strings if book.worksheets else []
        # Every cell may show one string, and its empty runs would count towards no limit.
        strings[:] = [
            CellRichText([run for run in one if str(run)]) if isinstance(one, CellRichText) else one
            for one in strings
        ]
        for worksheet in book.worksheets:
            is_visible = worksheet.sheet_state == "visible"
            yield _sheet(worksheet, tally) if is_visible else Sheet(worksheet.title, is_hidden=True)


def _sheet(worksheet: Any, tally: Tally) -> Sheet:
    book, sheet, hidden = worksheet.parent, Sheet(worksheet.title), []
    with worksheet._get_source() as source:
        parser: Any = WorkSheetParser(
            source, worksheet._shared_strings, True, book.epoch, book._date_formats, book._timedelta_formats
        )
        parser.rich_text = True
        events: Any = iterparse(source)
        for _, element in events:
            if element.tag != ROW_TAG:
                continue
            number, cells = parser.parse_row(element)
            limits.check_rows(number)
            values = {}
            for cell, written in zip(cells, element, strict=True):
                if cell["value"] is None:
                    # A formula whose result is an empty string has the type `str`.
                    sheet.lacks_results |= written.get("t") != "str" and written.find("{*}f") is not None
                elif value := _value(ReadOnlyCell(worksheet, **cell)):
                    values[cell["column"]] = value
                    tally.add(value)
                    last = cell
            if values:
                is_bold = _has(ReadOnlyCell(worksheet, **last), "b")
                sheet.rows.append(SheetRow(number, values, max(cell["column"] for cell in cells), is_bold))
                hidden += sheet.rows[-1:] if _is_hidden(element, "ht") else []
            element.clear()
            parser.row_dimensions.clear()
    used = {column for row in sheet.rows for column in row.values}
    for columns in events.root.iterfind("{*}cols/{*}col"):
        if _is_hidden(columns, "width"):
            first = int(columns.get("min"))
            sheet.hidden_columns |= {n for n in used if first <= n <= int(columns.get("max", first))}
    filters = [*events.root.iterfind("{*}autoFilter"), *_table_filters(worksheet)] if hidden else []
    sheet.hidden_rows = {row.number for row in hidden if not any(_filters_out(one, row) for one in filters)}
    for merged in events.root.iterfind("{*}mergeCells/{*}mergeCell"):
        sheet.merged.append(Range(*(edge or 0 for edge in range_boundaries(merged.get("ref")))))
    return sheet


def _value(cell: Any) -> str:
    value, is_struck = cell.value, _has(cell, "strike")
    if isinstance(value, CellRichText):
        runs = [
            (is_struck if isinstance(run, str) else bool(run.font.strike), unescape(str(run)))
            for run in value
        ]
        return with_strikes("".join(text for _, text in runs), runs)
    if isinstance(value, str):
        text = unescape(value)  # Excel writes a carriage return as _x000D_.
    else:
        text = str(value).upper() if isinstance(value, bool) else cell_of(value, cell.number_format)
    return with_strikes(text, [(True, shown(text))]) if is_struck else text


def _has(cell: Any, trait: str) -> bool:
    try:
        return bool(getattr(cell.font, trait))
    except IndexError:  # Some programs write no fonts.
        return False


def _is_hidden(element: Element, size: str) -> bool:
    return element.get("hidden") in _TRUE or _number(element.get(size, "")) <= _INVISIBLE


def _table_filters(worksheet: Any) -> Iterator[Element]:
    """A range that is formatted as a table has its filter in a part of its own."""
    folder, _, name = worksheet._worksheet_path.rpartition("/")
    archive, links = worksheet.parent._archive, f"{folder}/_rels/{name}.rels"
    for link in get_dependents(archive, links) if links in archive.namelist() else ():
        if link.Type.endswith("/table"):
            yield from fromstring(archive.read(link.target)).iterfind("{*}autoFilter")


def _filters_out(auto_filter: Element, row: SheetRow) -> bool:
    """The file marks a filtered row just as one that was hidden by hand, so the criteria must tell."""
    left, top, _, bottom = range_boundaries(auto_filter.get("ref", "A1"))
    return (top or 1) < row.number <= (bottom or row.number) and any(
        not _surely_meets(criterion, row.values.get((left or 1) + int(column.get("colId", 0)), ""))
        for column in auto_filter.iterfind("{*}filterColumn")
        for criterion in column
    )


def _surely_meets(criterion: Element, cell: str) -> bool:
    """False where that cannot be worked out, as for a filter by colour or for the top ten."""
    value = cell.strip().casefold()
    if criterion.tag.endswith("}filters"):
        chosen = (one.get("val", "").strip().casefold() for one in criterion.iterfind("{*}filter"))
        forms = {value, shown(cell).strip().casefold()}
        return not forms.isdisjoint(chosen) if value else criterion.get("blank") in _TRUE
    tests = [
        _compares(value, one.get("operator", "equal"), one.get("val", "").strip().casefold())
        for one in criterion.iterfind("{*}customFilter")
    ]
    return bool(tests) and (all(tests) if criterion.get("and") in _TRUE else any(tests))


def _compares(value: str, comparison: str, bound: str) -> bool:
    if comparison in _COMPARISONS:
        return bool(_COMPARISONS[comparison](_number(value), _number(bound)))
    return fnmatchcase(value, bound.replace("[", "[[]")) == (comparison == "equal")


def _number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        return float("nan")
