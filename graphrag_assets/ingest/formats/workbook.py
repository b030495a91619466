"""Each visible sheet of an .xlsx file is a table. Cells become strings, as they would in a CSV file."""

import re
import warnings
from collections.abc import Iterator
from dataclasses import replace
from datetime import date, datetime, time
from typing import Any

import openpyxl
from openpyxl.utils.escape import unescape

from graphrag_assets.ingest import limits
from graphrag_assets.ingest.input_file import Document, InputFile
from graphrag_assets.ingest.problems import Problem, Unreadable
from graphrag_assets.ingest.rows import Row, grid_documents
from graphrag_assets.ingest.strict_office import as_transitional


def read(file: InputFile) -> Iterator[Document | Problem]:
    limits.check_office_archive(file.location, limits.MAX_UNPACKED_BYTES)
    tables, refusals = {}, {}
    # openpyxl warns of each feature that it would lose on saving.
    with file.location.open("rb") as stream, warnings.catch_warnings(action="ignore"):
        # It streams rows, whereas calamine allocates the whole rectangle up to the farthest cell.
        book = openpyxl.load_workbook(
            as_transitional(stream), read_only=True, data_only=True, keep_links=False
        )
        for sheet in book.worksheets:
            if sheet.sheet_state != "visible":
                file.warnings.append(f"skipped the hidden sheet {sheet.title!r}.")
                continue
            try:
                if items := list(grid_documents(file, _rows(sheet))):
                    tables[sheet.title] = items
            except Unreadable as error:
                refusals[sheet.title] = str(error)
    if refusals and not tables:
        named = [f"Sheet {name!r}: {reason}" for name, reason in refusals.items()]
        raise Unreadable(" ".join(named[:3] if len(named) > 1 else refusals.values()))
    file.refused_sheets = refusals
    file.warnings += [f"skipped the sheet {name!r}. {reason}" for name, reason in refusals.items()]
    for name, items in tables.items():
        yield from items if len(tables) == 1 else (_on_sheet(item, name) for item in items)


def _on_sheet(item: Document | Problem, sheet: str) -> Document | Problem:
    if isinstance(item, Problem):
        return replace(item, reason=f"Sheet {sheet!r}: {item.reason}")
    return replace(item, sheet=sheet, metadata={"sheet": sheet, **item.metadata})


def _rows(sheet: Any) -> Iterator[Row]:
    sheet.reset_dimensions()  # Some programs declare a wrong size, which would cut the table short.
    for number, cells in enumerate(sheet.iter_rows(), 1):
        limits.check_rows(number)
        yield number, [_shown(cell) for cell in cells]


def _shown(cell: Any) -> str:
    value = cell.value
    if value is None:
        return ""
    if isinstance(value, str):
        return unescape(value)  # Excel writes a carriage return as _x000D_.
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, datetime) and value.time() == time():
        value = value.date()
    if isinstance(value, date | time):
        return value.isoformat()
    if isinstance(value, float) and not value.is_integer():
        return f"{value:.15g}"
    if isinstance(value, int | float):
        # The format 000 shows the number 7 as 007.
        width = len(cell.number_format) if re.fullmatch("0+", cell.number_format) else 0
        return str(int(value)).zfill(width)
    return str(value)
