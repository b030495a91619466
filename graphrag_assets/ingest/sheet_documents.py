"""A sheet's tables to documents: one for each record, and one for all else on the sheet, as a report."""

import math
from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby, pairwise
from pathlib import PurePosixPath

from graphrag_assets.ingest import markup
from graphrag_assets.ingest.cells import Merged, SheetRow, shown
from graphrag_assets.ingest.input_file import Document, InputFile
from graphrag_assets.ingest.problems import Problem
from graphrag_assets.ingest.records import is_prose
from graphrag_assets.ingest.sheet_layout import Table, is_records
from graphrag_assets.ingest.tabular import ABOVE_HEADER, candidates, table_documents


def sheet_documents(file: InputFile, tables: Sequence[Table], sheet: str | None) -> list[Document | Problem]:
    """`sheet` is None for a CSV file."""
    items: list[Document | Problem] = []
    blocks: list[str] = []
    is_alone = len(tables) == 1
    if file.text_only:
        tables = [table for table in tables if table.has_text] or tables
    for number, table in enumerate(tables, 1):
        if not (file.text_only or is_records(table, file.settings, is_alone, sheet is not None)):
            blocks += _report(table, is_alone)
            continue
        records, loose = _records(file, table, is_titled=not is_alone or not table.has_text)
        blocks += map(_paragraph, [] if file.text_only else loose)
        # Each table has ids of its own.
        name = f"{sheet or 'table'} ({number})" if items else None
        items += [replace(one, sheet=name) if name and isinstance(one, Document) else one for one in records]
    if blocks:
        stem, line = PurePosixPath(file.path).stem, tables[0].rows[0].number
        name, title = (f"{file.path}#{sheet}", f"{stem}: {sheet}") if sheet else (file.path, stem)
        items.append(Document(name, title, "\n\n".join(blocks), {"sheet": sheet} if sheet else {}, line))
    return items


def _records(
    file: InputFile, table: Table, is_titled: bool
) -> tuple[list[Document | Problem], list[SheetRow]]:
    """The records, and the notes above and among them. Titles and subheadings go into the metadata."""
    notes = [row for row in table.above if any(map(is_prose, row.values.values()))]
    titles = [row for row in table.above if row not in notes]
    for row in () if is_titled else titles:
        file.discard(ABOVE_HEADER, row.number)
    context = {"table": "; ".join(map(_line, titles))} if titles and is_titled else {}
    contexts, rows = dict[int, dict[str, str]](), []
    loose = _loose_rows(file, table)
    for is_loose, group in groupby(table.body, lambda row: row.number in loose):
        run = list(group)
        if not is_loose:
            rows += run
            contexts |= dict.fromkeys((row.number for row in run), context)
        elif run[-1] is table.body[-1] or is_prose(_line(run[-1])):
            notes += run
        else:
            notes += run[:-1]
            context = context | {"section": _line(run[-1])}
    # A column that only merged cells reach into holds nothing of its own.
    numbers = sorted({column for row in (*table.header, *rows) for column in row.own})
    # In a table with a text column, a cell beyond the header is a stray one.
    last = max(row.last_column for row in table.header) if table.has_text else numbers[-1]
    header = [table.names.get(column, "") for column in numbers[: bisect_right(numbers, last)]]
    grid = (
        (row.number, [row.values.get(at, "") for at in numbers[: bisect_right(numbers, row.last_column)]])
        for row in rows
    )
    records = [
        replace(one, metadata={**contexts[one.line], **one.metadata})
        if isinstance(one, Document) and one.line and contexts[one.line]
        else one
        for one in table_documents(file, header, grid, numbers)
    ]
    return records, notes


def _loose_rows(file: InputFile, table: Table) -> set[int]:
    """The subheadings and notes: rows of one cell that is merged across, or that a blank row sets apart."""
    columns = list(table.names)
    text = [columns[at] for at in candidates("text", list(table.names.values()), file.settings)]
    lone = [row for row in table.body if len(row.own) == 1 < len(columns) and min(row.values) not in text]
    loose = {row.number for row in lone if row.is_wide}
    if not table.has_text:
        first = {row.number for row in lone if min(row.values) == columns[0]}
        apart = first & {row.number for above, row in pairwise(table.rows) if row.blanks_after(above)}
        end = max((row.number for row in table.body if row.number not in first), default=0)
        # Where one subheading is set apart, the others need not be.
        since = 0 if min(apart, default=end) < end else min(apart, default=math.inf)
        loose |= {number for number in first if number >= since}
    return loose


def _report(table: Table, is_alone: bool) -> list[str]:
    body = list(table.body)
    end = max((at + 1 for at, row in enumerate(body) if len(row.own) > 1), default=0)
    if not end:
        return list(map(_paragraph, table.rows))
    blocks = list(map(_paragraph, table.above))
    if table.above and len(table.above[0].own) == 1 and not is_prose(title := _line(table.above[0])):
        blocks[0] = markup.heading(2, title)
    if not table.header or table.is_form(is_alone):
        return blocks + list(map(_paragraph, [*table.header, *body]))
    rows = [row.own for row in body[:end]]
    columns = sorted({column for row in (*(row.own for row in table.header), *rows) for column in row})
    grid = [{column: _cell(table.names[column]) for column in columns if column in table.names}]
    merged: dict[int, markup.Cell] = {}
    for row in body[:end]:
        cells = {}
        for column, value in row.values.items():
            cell = _cell(shown(value))
            cells[column] = merged.setdefault(id(value), cell) if isinstance(value, Merged) else cell
        grid.append(cells)
    return blocks + markup.table_blocks(grid, has_header=True) + list(map(_paragraph, body[end:]))


def _cell(text: str) -> markup.Cell:
    return markup.Cell([markup.paragraph(text)])


def _paragraph(row: SheetRow) -> str:
    return markup.paragraph(_line(row))


def _line(row: SheetRow) -> str:
    """Two cells are a label and its value."""
    cells = [shown(cell).strip() for cell in row.own.values()]
    return f"{cells[0].removesuffix(':')}: {cells[1]}" if len(cells) == 2 else "; ".join(cells)
