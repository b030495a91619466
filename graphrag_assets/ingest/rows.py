"""A table's rows to documents, the same for every format that holds a table."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, compress, count, dropwhile, islice

from graphrag_assets.ingest.columns import (
    HEADER_ROWS,
    USUAL_NAMES,
    Columns,
    called,
    choose_columns,
    find_header,
    lacks,
    name_the_column,
    named_column,
)
from graphrag_assets.ingest.decoding import unix_lines
from graphrag_assets.ingest.input_file import Document, InputFile
from graphrag_assets.ingest.problems import Problem

Row = tuple[int, Sequence[str]]


def columns_of(file: InputFile, header: Sequence[str], numbers: Sequence[int] = ()) -> Columns:
    """Choose the columns, and note on the file whether it has those that the settings name."""
    for role in USUAL_NAMES:
        if name := named_column(role, file.settings):
            if called(name, header):
                file.named_columns.add(role)
            else:
                file.lacking_columns.setdefault(role, lacks(role, header, file.settings))
    return choose_columns(header, file.settings, numbers)


def row_document(file: InputFile, line: int, cells: Sequence[object], columns: Columns) -> Document | Problem:
    text = as_text(cells[columns.text])
    title = "" if columns.title is None else as_text(cells[columns.title])
    given_id = "" if columns.id is None else as_text(cells[columns.id])
    if text is None or title is None or given_id is None:
        role = "text" if text is None else "title" if title is None else "id"
        reason = f"The {role} is a nested value, not a string. " + name_the_column(role)
        return file.problem(line, reason, given_id or None, given_id or text or "")
    if not text or text.isspace():
        return replace(file.problem(line, "The text is empty.", given_id.strip() or None), is_empty=True)
    metadata = {name: cells[position] for name, position in columns.metadata.items()}
    return Document(given_id.strip() or None, title, unix_lines(text), metadata, line)


def grid_documents(
    file: InputFile, grid: Iterable[Row | Problem], numbers: Sequence[int] = ()
) -> Iterator[Document | Problem]:
    """The documents of a CSV file or a sheet, whose header is somewhere among the first rows.

    `numbers` says which columns the cells are from, if some are left out.
    """
    rows = dropwhile(is_gap, grid)
    head = list(islice(rows, HEADER_ROWS))
    readable = [row for row in head if not isinstance(row, Problem)]
    if all(map(is_gap, readable)):
        yield from (row for row in head if isinstance(row, Problem))
        return
    header_line, header = readable[find_header([cells for _, cells in readable], file.settings)]
    columns = columns_of(file, header, numbers)
    # Spreadsheets pad a table with thousands of columns that have neither a name nor values.
    unnamed = {at: name for name, at in columns.metadata.items() if not header[at].strip()}
    named = {name: at for name, at in columns.metadata.items() if at not in unnamed}
    columns, width = replace(columns, metadata=named), len(header)
    while width - 1 in unnamed:
        width -= 1
    for row in chain(head, rows):
        if isinstance(row, Problem):
            yield replace(row, document_id=_id_in(row.cells, len(header), columns))
            continue
        line, cells = row
        # Files that were joined end to end repeat their header.
        if line <= header_line or cells == header or is_blank(cells):
            continue
        if not is_blank(cells[len(header) :]):
            counts = f"The row has {len(cells)} cells and the header {len(header)}."
            mend = "Name every column, and quote cells that hold the separator."
            yield file.problem(line, f"{counts} {mend}", _id_in(cells, len(header), columns), ",".join(cells))
            continue
        filled = {unnamed[at]: at for at in _filled(cells) if at in unnamed} if unnamed else {}
        own = replace(columns, metadata=named | filled) if filled else columns
        yield row_document(file, line, [*cells, *[""] * (width - len(cells))], own)


def _filled(cells: Sequence[str]) -> Iterator[int]:
    return (at for at in compress(count(), cells) if not cells[at].isspace())


def _id_in(cells: Sequence[str], width: int, columns: Columns) -> str | None:
    """A broken row's id. Its text may have fallen into several cells, so count from the nearer end."""
    if columns.id is None or len(cells) < (1 if columns.id == 0 else width):
        return None
    return cells[columns.id if columns.id < columns.text else columns.id - width].strip(' "') or None


def is_gap(row: Row | Problem) -> bool:
    return not isinstance(row, Problem) and is_blank(row[1])


def is_blank(cells: Sequence[str]) -> bool:
    return not any(cell and not cell.isspace() for cell in cells)


def as_text(value: object) -> str | None:
    """A cell as the user would read it; None for a value with no such form."""
    if isinstance(value, str):
        return value
    if value is None or value != value:  # NaN is how pandas writes a gap.
        return ""
    if type(value) is float and value.is_integer():  # A gap turns pandas' whole numbers into floats.
        return str(int(value))
    if isinstance(value, list) and all(isinstance(part, str) for part in value):
        return "\n\n".join(value)
    if isinstance(value, dict) and len(value) == 1 and "$oid" in value:  # MongoDB's exports
        return as_text(value["$oid"])
    if isinstance(value, bytes):
        try:
            return value.decode()
        except UnicodeError:
            return None
    return None if isinstance(value, dict | list) else str(value)
