"""Each visible sheet of an .xlsx file is a table. Cells become strings, as they would in a CSV file."""

import warnings
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import replace

import openpyxl
from openpyxl.utils.cell import get_column_letter

from graphrag_assets.errors import fix, joined
from graphrag_assets.ingest import limits
from graphrag_assets.ingest.formats.sheets import Sheet, SheetRow, read_sheet
from graphrag_assets.ingest.input_file import Document, InputFile
from graphrag_assets.ingest.problems import Empty, Problem, Unreadable
from graphrag_assets.ingest.strict_office import as_transitional
from graphrag_assets.ingest.tabular import (
    HEADER_ROWS,
    USUAL_NAMES,
    Row,
    called,
    find_header,
    grid_documents,
    is_blank,
    named_column,
    roles_found,
)


def read(file: InputFile) -> Iterator[Document | Problem]:
    limits.check_office_archive(file.location, limits.MAX_UNPACKED_BYTES)
    tables, refusals, emptied, characters = {}, {}, {}, 0
    # openpyxl warns of each feature that it would lose on saving.
    with file.location.open("rb") as stream, warnings.catch_warnings(action="ignore"):
        # It streams rows, whereas calamine allocates the whole rectangle up to the farthest cell.
        book = openpyxl.load_workbook(
            as_transitional(stream), read_only=True, data_only=True, keep_links=False
        )
        for worksheet in book.worksheets:
            name = worksheet.title
            if worksheet.sheet_state != "visible":
                file.warn(f"skipped the hidden sheet {name!r}.")
                file.discard(f"Sheet {name!r} is hidden.")
                continue
            sheet = read_sheet(worksheet, characters)
            characters += sheet.characters
            try:
                if items := _table(file, name, sheet):
                    tables[name] = items
            except Empty as error:
                emptied[name] = f"Sheet {name!r}: {error}"
            except Unreadable as error:
                refusals[name] = str(error)
        # A cover sheet has no text column. It must not make an emptied or hidden table look unreadable.
        for worksheet in () if tables else book.worksheets:
            if worksheet.sheet_state != "visible":
                header = _header(file, read_sheet(worksheet, characters).rows)
                if roles_found(list(header.values()), file.settings):
                    emptied[worksheet.title] = f"Sheet {worksheet.title!r} is hidden."
    if refusals and not (tables or emptied):
        named = [f"Sheet {name!r}: " + reason for name, reason in refusals.items()]
        raise Unreadable(joined(" ", named if len(named) > 1 else refusals.values()))
    file.refused_sheets = refusals
    for name, reason in refusals.items():
        file.warn(f"skipped the sheet {name!r}. " + reason)
        file.discard(f"Sheet {name!r}: " + reason)
    if not tables and emptied:
        raise Empty(" ".join(emptied.values()))
    for name, items in tables.items():
        yield from items if len(tables) == 1 else (_on_sheet(item, name) for item in items)


def _on_sheet(item: Document | Problem, sheet: str) -> Document | Problem:
    if isinstance(item, Problem):
        return replace(item, reason=f"Sheet {sheet!r}: " + item.reason)
    return replace(item, sheet=sheet, metadata={"sheet": sheet, **item.metadata})


def _table(file: InputFile, name: str, sheet: Sheet) -> list[Document | Problem]:
    rows = sheet.rows if file.reads_hidden else _visible(file, name, sheet)
    # The first column stays even if it is empty, because an unnamed one marks a header that pandas wrote.
    numbers = sorted({1}.union(*(row.values for row in rows)))
    items = list(grid_documents(file, _grid(rows, numbers), numbers))
    if rows and not items:
        raise Empty("The table has no rows.")
    return items


def _visible(file: InputFile, name: str, sheet: Sheet) -> list[SheetRow]:
    """The rows without what is hidden, which is listed. A column that a setting names is still read."""
    if not (sheet.hidden_rows or sheet.hidden_columns):
        return sheet.rows
    rows = [row for row in sheet.rows if row.number not in sheet.hidden_rows]
    header = _header(file, rows)
    chosen = list(filter(None, (named_column(role, file.settings) for role in USUAL_NAMES)))
    hidden = {
        at for at in sheet.hidden_columns if not any(called(one, [header.get(at, "")]) for one in chosen)
    }
    for at in sorted(hidden):
        label = f" ({header[at][:100]!r})" if at in header else ""
        file.discard(f"Sheet {name!r}: column {get_column_letter(at)}{label} is hidden.")
    for number in sorted(sheet.hidden_rows):
        file.discard(f"Sheet {name!r}: the row is hidden.", number)
    if hidden or sheet.hidden_rows:
        file.has_hidden_cells = True
        file.warn("skipped hidden rows or columns, which `discards` lists. Unhide them to have them read.")
    shown = [cell for at, cell in header.items() if at not in hidden]
    if roles_found(list(header.values()), file.settings) and not roles_found(shown, file.settings):
        raise Empty("The text column is hidden. " + fix("Unhide it, or name it with {text_column}."))
    return [
        row._replace(values=values)
        for row in rows
        if (values := {at: cell for at, cell in row.values.items() if at not in hidden})
    ]


def _header(file: InputFile, rows: Sequence[SheetRow]) -> dict[int, str]:
    """The name of each column that has one."""
    head = rows[:HEADER_ROWS]
    numbers = sorted({1}.union(*(row.values for row in head)))
    grid = [cells for _, cells in _grid(head, numbers)]
    if all(map(is_blank, grid)):
        return {}
    names = zip(numbers, grid[find_header(grid, file.settings)], strict=False)
    return {at: cell for at, cell in names if cell}


def _grid(rows: Sequence[SheetRow], numbers: Sequence[int]) -> Iterator[Row]:
    """The cells in these columns. A gap between rows is kept, since it can mark the header."""
    last = 0
    for number, values, last_column in rows:
        yield from ((blank, []) for blank in range(last + 1, number)[:HEADER_ROWS])
        yield number, [values.get(at, "") for at in numbers[: bisect_right(numbers, last_column)]]
        last = number
