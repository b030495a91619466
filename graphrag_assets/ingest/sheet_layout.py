"""Finds the tables on a sheet and their headers, and tells a list of records from a report.

A blank row or column alone divides nothing, since people leave those inside a table too.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

from graphrag_assets.ingest.cells import Merged, SheetRow, shown
from graphrag_assets.ingest.records import is_prose
from graphrag_assets.ingest.tabular import (
    HEADER_ROWS,
    candidates,
    figure_kind,
    find_header,
    is_data,
    roles_found,
)
from graphrag_assets.settings import Settings

_LONGEST_REPORT = 1000  # In rows. Nobody reads a longer table as a page.
_MOST_PROPERTIES = 10  # Rows such as `Exported by | Ann` above a table
_MOST_HEADER_ROWS = 4
_MOST_BESIDE = 20  # Tables side by side. Each cut goes through all the rows.
_NO_FIGURE = re.compile(r"(?i)\s*(?:[-–—]+|#?n[./]?a\.?|tb[acd]|poa|on request)\s*")
_TOTAL = re.compile(r"(?i)\b(?:(?:sub-?)?total[es]?|sum(?:me)?|(?:ins)?gesamt|итого)\b|合计|总计|合計")


@dataclass(frozen=True)
class Table:
    above: Sequence[SheetRow]
    """Its titles and properties."""
    header: Sequence[SheetRow]
    body: Sequence[SheetRow]
    names: dict[int, str]
    """By column. A header of several rows gives names such as `2024 Revenue`."""
    has_text: bool

    @property
    def rows(self) -> list[SheetRow]:
        return [*self.above, *self.header, *self.body]

    @property
    def has_labels(self) -> bool:
        """Whether its rows, the first among them, open with labels such as `Name:`."""
        rows = [row.values for row in (*self.header, *self.body) if len(row.own) > 1]
        labels = [cells[min(cells)].rstrip().endswith((":", "：")) for cells in rows]
        return any(labels[:1]) and 2 * sum(labels) > len(labels)

    def is_form(self, is_alone: bool) -> bool:
        """Whether it is labels beside their values, so that its first row is no header."""
        if self.has_labels:
            return True
        if len(self.names) != 2 or any(len(row.own) > 2 for row in self.body):
            return False
        if self.header[0].is_bold and not any(row.is_bold for row in self.body[:1]):
            return False
        figures = [figure_kind(row.values[max(row.values)]) for row in self.body if len(row.own) > 1]
        return {"date", "number"} <= set(figures) or (not all(figures) and (is_alone or any(figures)))


def find_tables(rows: Sequence[SheetRow], settings: Settings, cuts: int = _MOST_BESIDE) -> list[Table]:
    """From top to bottom, and from left to right."""
    tables: list[Table] = []
    for section in _sections(rows, settings):
        table = _table(section, settings)
        if cuts and (sides := _sides(table)):
            tables += [one for side in sides for one in find_tables(side, settings, cuts - 1)]
        elif len(tables) == 1 and _is_properties(tables[0], table):
            tables = [
                Table([*tables[0].rows, *table.above], table.header, table.body, table.names, table.has_text)
            ]
        else:
            tables.append(table)
    return tables


def is_records(table: Table, settings: Settings, is_alone: bool, is_sheet: bool) -> bool:
    """Whether each row stands by itself. A CSV file is nearly always a list, so it needs fewer signs."""
    if table.has_text or len(table.body) > _LONGEST_REPORT:
        return True
    if table.has_labels:
        return False
    rows = [cells for row in table.body if len(cells := row.own) > 1]
    if not table.header or (is_sheet and not rows):
        return is_alone and not is_sheet
    names = list(table.names.values())
    with_prose = sum(any(map(is_prose, row.values())) for row in rows)
    if candidates("id", names, settings) or 2 * with_prose > len(rows):
        return True
    has_periods = sum(map(bool, map(figure_kind, names))) > 1
    if not is_alone or len(table.header) > 1 or has_periods or any(map(_is_total, rows)):
        return False
    if not is_sheet:
        return True
    figures = [bool(figure_kind(cell)) for row in rows for cell in row.values()]
    if len(names) < 2 or table.is_form(is_alone):
        return False
    # A title over little but figures makes a report.
    return not table.above or 3 * sum(figures) <= 2 * len(figures)


def _is_total(cells: dict[int, str]) -> bool:
    labels = [cell for cell in cells.values() if not figure_kind(cell)]
    return len(labels) == 1 < len(cells) and bool(_TOTAL.search(labels[0]))


def _sections(rows: Sequence[SheetRow], settings: Settings) -> Iterator[Sequence[SheetRow]]:
    """The rows of each table that is stacked on another, with its titles."""
    start, header, last = 0, None, 0
    for at, row in enumerate(rows):
        if len(row.values) < 2 or (row.is_wide and len(row.own) < 2):
            continue
        if header and (first := _start_of_table(rows, last, at, header, settings)) is not None:
            yield rows[start:first]
            start, header = first, None
        if not header or (header.at == last and len(row.values) > len(header.columns)):
            header = _Header(rows, start, at, settings)
        last = at
    if rows:
        yield rows[start:]


class _Header:
    """The row that seems to head the current table."""

    def __init__(self, rows: Sequence[SheetRow], start: int, at: int, settings: Settings) -> None:
        self.at, self.cells, self.columns = at, rows[at].own, set(rows[at].values)
        self.names = {cell.strip().casefold() for cell in self.cells.values()}
        self.has_text = bool(roles_found(list(self.cells.values()), settings))
        # If it has subheadings too, a later line of one cell is another of those.
        self.has_title = at > start and all(len(row.own) > 1 for row in rows[at + 1 : at + 2])


def _start_of_table(
    rows: Sequence[SheetRow], last: int, at: int, header: _Header, settings: Settings
) -> int | None:
    """If the row at `at` heads a new table, where its titles begin. `last` is the previous full row."""
    row = rows[at]
    if not row.blanks_after(rows[last]) and header.names.isdisjoint(
        cell.casefold() for cell in row.values.values()
    ):
        return None
    cells = row.own
    if not _may_be_header(cells):
        return None
    gaps = [place for place in range(last + 1, at + 1) if rows[place].blanks_after(rows[place - 1])]
    # Lines that follow the table directly, before a blank row, are its notes.
    first = gaps[0] if gaps else last + 1
    has_title = first < at and (bool(gaps) or not header.has_text or rows[first].is_wide)
    names = {cell.strip().casefold() for cell in cells.values()}
    shared = {name for name in names & header.names if not figure_kind(name) or has_title}
    if cells == header.cells and not has_title:
        return None
    if not gaps and not has_title:
        return at if last > header.at and len(shared) > 1 else None
    below = rows[at + 1].own if at + 1 < len(rows) else {}
    # Words over a number are a column's name, unless the next row only lacks a figure.
    heads_figures = any(figure_kind(below.get(column, "")) for column in cells) and not is_data(
        list(cells.values()), [below.get(column, "") for column in cells]
    )
    is_set_apart = has_title or row.blanks_after(rows[at - 1]) > 1
    is_other_shape = row.values.keys() != header.columns and bool(below) and below.keys() <= row.values.keys()
    follows_property = last == header.at and any(
        figure_kind(cell) or cell.endswith(":") for cell in header.cells.values()
    )
    start = first if has_title else at
    # One name in another column may be a mere value, such as `text` under `kind`.
    is_in_place = any(cell.strip().casefold() in shared for _, cell in cells.items() & header.cells.items())
    if is_in_place or len(shared) > 1 or roles_found(list(cells.values()), settings) > header.has_text:
        return start
    if rows[header.at].is_bold and not rows[last].is_bold:
        return start if row.is_bold and below else None
    is_wider = is_other_shape and max(row.values) > max(header.columns | rows[last].values.keys())
    sure = [
        has_title and header.has_title and below,
        not header.has_text and (heads_figures or follows_property or is_wider),
    ]
    return start if any(sure) or sum([heads_figures, is_set_apart, is_other_shape]) > 1 else None


def _may_be_header(cells: dict[int, str]) -> bool:
    return not any(
        is_prose(cell) or figure_kind(cell) == "number" or _NO_FIGURE.fullmatch(cell)
        for cell in cells.values()
    )


def _is_properties(first: Table, second: Table) -> bool:
    rows = first.rows
    is_short = len(rows) <= _MOST_PROPERTIES and all(len(row.own) <= 2 for row in rows)
    is_bare = sum(len(row.own) > 1 for row in rows) < 2
    return is_short and not first.has_text and (second.has_text or is_bare)


def _table(rows: Sequence[SheetRow], settings: Settings) -> Table:
    top = _header_row(rows[:HEADER_ROWS], settings)
    bottom, cells = top + 1, rows[top].own
    has_text = bool(roles_found(list(cells.values()), settings))
    if not has_text:
        while top and bottom - top < _MOST_HEADER_ROWS and _heads(rows[top - 1], rows[top]):
            top -= 1
        cells, below = rows[top].own, rows[top + 1].own if top + 1 < len(rows) else {}
        if is_data(list(cells.values()), [below.get(column, "") for column in cells]):
            return Table(rows[:top], [], rows[top:], {}, False)
        bottom = top + 1
    while bottom < min(len(rows), top + _MOST_HEADER_ROWS) and _goes_on(rows[bottom - 1], rows[bottom]):
        bottom += 1
    return Table(rows[:top], rows[top:bottom], rows[bottom:], _names(rows[top:bottom]), has_text)


def _header_row(head: Sequence[SheetRow], settings: Settings) -> int:
    # The first column stays even if it is empty, because an unnamed one marks a header that pandas wrote.
    columns = sorted({1}.union(*(row.values for row in head)))
    grid: list[list[str]] = []
    places = {}
    for place, row in enumerate(head):
        if place and row.blanks_after(head[place - 1]):
            grid.append([])
        places[len(grid)], cells = place, row.own
        grid.append([cells.get(column, "") for column in columns])
    return places[find_header(grid, settings)]


def _heads(upper: SheetRow, row: SheetRow) -> bool:
    """Whether the upper row groups the columns below it. A title spans them all."""
    is_title = len(upper.own) < 2 and min(upper.values) <= min(row.values)
    return not is_title and _goes_on(upper, row)


def _goes_on(upper: SheetRow, row: SheetRow) -> bool:
    """Whether the row names the columns that a merged cell above it groups."""
    cells = row.own
    groups = [
        column
        for column, cell in upper.values.items()
        if upper.values.get(column - 1) is cell and isinstance(cell, Merged)
    ]
    is_divided = any({column - 1, column} <= cells.keys() for column in groups)
    return not row.blanks_after(upper) and is_divided and _may_be_header(cells)


def _names(header: Sequence[SheetRow]) -> dict[int, str]:
    names, own = {}, {column for row in header for column in row.own}
    for column in sorted({column for row in header for column in row.values}):
        parts = dict.fromkeys(shown(row.values[column]) for row in header if column in row.values)
        # Two columns under one merged name must not both claim a role, such as the title.
        names[column] = " ".join(parts) + ("" if column in own else f" ({column})")
    return names


def _sides(table: Table) -> list[list[SheetRow]]:
    """The rows left and right of an empty column, if each side is a table of its own."""
    rows = table.rows
    columns = sorted({column for row in rows for column in row.values})
    gaps = [right for left, right in pairwise(columns[1:-1]) if right > left + 1]
    for edge in gaps[:_MOST_BESIDE]:
        left, right = _part(rows, range(edge)), _part(rows, range(edge, columns[-1] + 1))
        if _are_apart(left, right, edge, table.has_text):
            return [left, right]
    return []


def _part(rows: Sequence[SheetRow], columns: range) -> list[SheetRow]:
    return [
        row._replace(values=values, last_column=min(row.last_column, columns[-1]))
        for row in rows
        if (values := {column: cell for column, cell in row.values.items() if column in columns})
    ]


def _are_apart(left: Sequence[SheetRow], right: Sequence[SheetRow], edge: int, has_text: bool) -> bool:
    ours, theirs = ([row for row in side if len(row.own) > 1] for side in (left, right))
    if min(len(ours), len(theirs)) < 2:
        return False
    names = [{cell.casefold() for cell in side[0].own.values()} for side in (ours, theirs)]
    # Figures with no labels of their own belong to the labels on the left.
    has_labels = 2 * sum(not figure_kind(row.values.get(edge, "0")) for row in theirs) > len(theirs) + 1
    if not has_labels:
        return ours[0].values[min(ours[0].values)] == theirs[0].values.get(edge)
    have_titles = left[0] is not ours[0] and right[0] is not theirs[0]
    is_solid = theirs[-1].number - theirs[0].number == len(theirs) - 1
    ends_apart = is_solid and ours[-1].number != theirs[-1].number and not has_text
    return bool(names[0] & names[1]) or have_titles or ours[0].number != theirs[0].number or ends_apart
