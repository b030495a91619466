"""The visible cells of a spreadsheet in any format, sheet by sheet."""

import re
from collections.abc import Iterator
from dataclasses import replace

from openpyxl.utils.cell import get_column_letter

from graphrag_assets.errors import fix, joined
from graphrag_assets.ingest.cells import Sheet, SheetRow, Tally, with_merged_cells
from graphrag_assets.ingest.formats import delimited, html, ods, xls, xlsx
from graphrag_assets.ingest.input_file import Document, InputFile
from graphrag_assets.ingest.listing import extension_of
from graphrag_assets.ingest.problems import Empty, Problem, Unreadable
from graphrag_assets.ingest.sheet_documents import sheet_documents
from graphrag_assets.ingest.sheet_layout import find_tables
from graphrag_assets.ingest.tabular import HEADER_ROWS, USUAL_NAMES, called, named_column, roles_found

_OPENING_BYTES = 1000
# UTF-16's mark, or a tab before any markup or control code
_TEXT_TABLE = re.compile(rb"\xff\xfe|[^<\x00-\x09]*\t[^\x00]*\Z")
_NO_RESULTS = "has formulas without a saved result, which read as blank. Save it from Excel."


def read(file: InputFile) -> Iterator[Document | Problem]:
    extension, tally = extension_of(file.path), Tally()
    sheets = ods.sheets if extension == ".ods" else xlsx.sheets
    if extension == ".xls":
        # Many programs export a web page, an .xlsx file or text with tabs under this name.
        with file.location.open("rb") as stream:
            opening = stream.read(_OPENING_BYTES)
        if html.WEB_PAGE.match(opening):
            yield from html.read(file)
            return
        if _TEXT_TABLE.match(opening):
            yield from delimited.read(file)
            return
        sheets = xlsx.sheets if opening.startswith(b"PK") else xls.sheets
    tables, refusals, emptied = {}, {}, []
    for sheet in sheets(file.location, tally):
        if sheet.is_hidden:
            file.warn(f"skipped the hidden sheet {sheet.name!r}.")
            file.discard(f"Sheet {sheet.name!r} is hidden.")
            emptied.append(f"Sheet {sheet.name!r} is hidden.")
            continue
        if sheet.lacks_results:
            file.warn(_NO_RESULTS)
        try:
            rows = sheet.rows if file.reads_hidden else _visible(file, sheet)
        except Empty as error:
            emptied.append(f"Sheet {sheet.name!r}: {error}")
            continue
        rows = with_merged_cells(_without_blanks(rows), sheet, tally)
        try:
            if items := sheet_documents(file, find_tables(rows, file.settings), sheet.name):
                tables[sheet.name] = items
            elif rows:
                emptied.append(f"Sheet {sheet.name!r}: The table has no rows.")
        except Unreadable as error:
            refusals[sheet.name] = str(error)
    if refusals and not (tables or (emptied and file.text_only)):
        named = [f"Sheet {name!r}: " + reason for name, reason in refusals.items()]
        raise Unreadable(joined(" ", named if len(named) > 1 else refusals.values()))
    file.refused_sheets = refusals
    for name, reason in refusals.items():
        file.warn(f"skipped the sheet {name!r}. " + reason)
        file.discard(f"Sheet {name!r}: " + reason)
    if not tables and emptied:
        raise Empty(" ".join(emptied))
    for name, items in tables.items():
        yield from items if len(tables) == 1 else (_on_sheet(item, name) for item in items)


def _on_sheet(item: Document | Problem, sheet: str) -> Document | Problem:
    if isinstance(item, Problem):
        return replace(item, reason=f"Sheet {sheet!r}: " + item.reason)
    return replace(item, sheet=item.sheet or sheet, metadata={"sheet": sheet, **item.metadata})


def _without_blanks(rows: list[SheetRow]) -> list[SheetRow]:
    return [row for row in rows if not all(map(str.isspace, row.values.values()))]


def _visible(file: InputFile, sheet: Sheet) -> list[SheetRow]:
    """The rows without what is hidden, which is listed. A column that a setting names is still read."""
    if not (sheet.hidden_rows or sheet.hidden_columns):
        return sheet.rows
    name, rows = sheet.name, [row for row in sheet.rows if row.number not in sheet.hidden_rows]
    tables = find_tables(_without_blanks(rows[:HEADER_ROWS]), file.settings)
    header = max(tables, key=lambda table: table.has_text).names if tables else {}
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
