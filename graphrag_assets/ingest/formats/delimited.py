"""CSV and TSV. Every cell is a string, so that `007` stays as typed."""

import csv
import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import dropwhile, islice

from graphrag_assets.ingest.cells import SheetRow
from graphrag_assets.ingest.input_file import Document, InputFile
from graphrag_assets.ingest.limits import MAX_ROW_BYTES
from graphrag_assets.ingest.problems import Problem, Unreadable
from graphrag_assets.ingest.sheet_documents import sheet_documents
from graphrag_assets.ingest.sheet_layout import find_tables, is_records
from graphrag_assets.ingest.tabular import (
    HEADER_ROWS,
    Row,
    find_header,
    grid_documents,
    is_blank,
    is_gap,
    roles_found,
)

_SEPARATOR_LINE = re.compile(r'\s*"?sep=(.)"?[,;\t ]*', re.IGNORECASE)
_LARGEST_SHEET = 2**18
"""In bytes. A larger file is taken for one table, and is streamed."""
HeaderFinder = Callable[[Sequence[Sequence[str]]], tuple[int, int]]
"""From a table's first rows: the header's position, and how many of the wanted columns it has."""


class _Lines:
    """The file's lines, with a blank one for a `sep=` line."""

    def __init__(self, lines: Iterable[str]) -> None:
        self._lines = lines
        self.declared = _SEPARATOR_LINE.fullmatch(next(iter(lines)))

    def __iter__(self) -> Iterator[str]:
        lines = iter(self._lines)
        first = next(lines)
        held = "" if self.declared else first
        for line in lines:
            yield held
            held = line
        # Old DOS programs end a file with Ctrl-Z.
        yield held.rstrip("\x1a")

    @cached_property
    def count(self) -> int:
        return sum(1 for _ in self._lines)


def read(file: InputFile) -> Iterator[Document | Problem]:
    def header_of(rows: Sequence[Sequence[str]]) -> tuple[int, int]:
        start = find_header(rows, file.settings)
        return start, roles_found(rows[start], file.settings)

    rows = grid(file, header_of)
    if file.location.stat().st_size > _LARGEST_SHEET:
        return grid_documents(file, rows)
    # It may be a sheet that was saved as CSV, with several tables or a report on it.
    held = list(rows)
    if not any(isinstance(row, Problem) for row in held):
        tables = find_tables(_as_sheet(row for row in held if not isinstance(row, Problem)), file.settings)
        if len(tables) > 1 or not all(is_records(table, file.settings, True, False) for table in tables):
            return iter(sheet_documents(file, tables, None))
    return grid_documents(file, held)


def _as_sheet(rows: Iterable[Row]) -> list[SheetRow]:
    sheet = []
    for line, cells in rows:
        if values := {at: cell for at, cell in enumerate(cells, 1) if cell.strip()}:
            sheet.append(SheetRow(line, values, len(cells), line_breaks="".join(cells).count("\n")))
    return sheet


def grid(file: InputFile, header_of: HeaderFinder) -> Iterator[Row | Problem]:
    """The rows, by the separator that gives the best header."""
    csv.field_size_limit(MAX_ROW_BYTES)  # The default is 128 kB, and there is no limit per reader.
    lines = _Lines(file.lines(MAX_ROW_BYTES))
    separators = "\t,;|" if file.path.lower().endswith(".tsv") else ",;\t|"
    if lines.declared:
        separators = lines.declared[1]
    dialects = [(separator, padded) for separator in separators for padded in (False, True)]
    separator, padded = max(dialects, key=lambda dialect: _fit(file, lines, header_of, *dialect))
    rows = _rows(file, lines, separator, padded)
    return _watched(file, rows, separator, padded)


def _watched(
    file: InputFile, rows: Iterator[Row | Problem], separator: str, padded: bool
) -> Iterator[Row | Problem]:
    """A quote left open, and another that ends a later row, are valid and swallow the rows between."""
    suspects = []
    for row in rows:
        if not isinstance(row, Problem) and _holds_rows(row[1], separator, padded):
            suspects.append(row[0])
        yield row
    if suspects:
        more = f" The same holds from lines {', '.join(map(str, suspects[1:]))}." if suspects[1:] else ""
        why = "they hold tabs" if separator == "\t" else "they look like rows"
        file.warnings.append(
            f"read the quoted lines from line {suspects[0]} as one cell, though {why}. "
            f"Is a quote left open?{more}"
        )


def _holds_rows(cells: Sequence[str], separator: str, padded: bool) -> bool:
    if separator == "\t":
        return any("\t" in cell.partition("\n")[2] for cell in cells)
    if len(cells) < 2 or not any("\n" in cell for cell in cells):
        return False
    # In prose, a blank follows a comma, or it ends the line.
    between_cells = re.compile(re.escape(separator) + ("" if padded else "(?! )"))
    lines = [line for line in separator.join(cells).split("\n") if line.strip()]
    is_full = [len(between_cells.findall(line)) >= len(cells) - 1 for line in lines]
    has_values = any(line.strip(separator).count(separator) for line in lines[1:])
    return has_values and is_full[0] and 2 * sum(is_full[1:]) > len(is_full) - 1


def _fit(
    file: InputFile, lines: _Lines, header_of: HeaderFinder, separator: str, padded: bool
) -> tuple[float, ...]:
    """How well a dialect reads the first rows. csv.Sniffer is misled by prose and by title rows."""
    try:
        head = list(islice(dropwhile(is_gap, _rows(file, lines, separator, padded)), HEADER_ROWS))
    except Unreadable:
        return ()
    rows = [row[1] for row in head if not isinstance(row, Problem)]
    if all(map(is_blank, rows)):
        return ()
    start, roles = header_of(rows)
    header, body = rows[start], [row for row in rows[start:] if not is_blank(row)]
    is_split = len(header) > 1
    # With the wrong separator, a line `Content` inside a cell would pass for the header of one column.
    is_misread = not is_split and any(re.search("[,;\t|]", cell) for row in rows[:start] for cell in row)
    roles = 0 if is_misread else roles
    regular = sum(len(row) == len(header) for row in body) / (len(body) + len(head) - len(rows))
    # Spaces after the separator are text, unless the header has them too.
    is_spaced = is_split and all(cell.startswith(" ") for cell in header[1:])
    return roles, is_split, regular, len(header), not is_spaced


def _rows(file: InputFile, lines: _Lines, separator: str, padded: bool) -> Iterator[Row | Problem]:
    """Each row with its first line. After a broken row, reading resumes on the next line."""
    unread = iter(lines)
    again: deque[str] = deque()
    taken: list[str] = []

    def feed() -> Iterator[str]:
        while (line := again.popleft() if again else next(unread, None)) is not None:
            taken.append(line)
            yield line + "\n"

    number, lines_reread = 1, 0
    while True:
        try:
            for cells in csv.reader(feed(), delimiter=separator, skipinitialspace=padded, strict=True):
                yield number, cells
                number += len(taken)
                taken.clear()
        except csv.Error:
            lines_reread += len(taken)
        else:
            return
        if lines_reread > 10 * number and lines_reread > 10 * lines.count:
            raise Unreadable("Quotes are left open throughout the file. Save it again as CSV.")
        broken = taken[0]
        if separator == "\t" and broken.count('"') % 2 == 0:
            # Much TSV knows no quoting, so a cell may simply begin with a quotation.
            yield number, broken.split("\t")
        else:
            reason = "A quote is left open, or one inside a cell is not doubled."
            yield replace(file.problem(number, reason, remains=broken), cells=broken.split(separator))
        again.extendleft(reversed(taken[1:]))
        taken.clear()
        number += 1
