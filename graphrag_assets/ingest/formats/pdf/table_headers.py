"""Which row heads a table. A page does not say, and a row of data must not name the columns."""

import re
from collections.abc import Sequence

from graphrag_assets.ingest.formats.pdf.pages import Page, Table, is_figure
from graphrag_assets.ingest.markup import Cell

Row = dict[int, Cell]

_YEAR = re.compile(r"(?:19|20)\d\d(?:[-–/]\d{2,4})?")


def settle_headers(pages: Sequence[Page]) -> None:
    """A table that goes on from the last page gets its header again. One that has none gets a blank one."""
    last: Table | None = None
    for page in pages:
        lines = [line for line in page.lines if not line.is_note]
        for line in lines:
            if table := line.table:
                if last and line is lines[0] and _goes_on(last, table):
                    table.grid.insert(0, _header(last))
                elif len(table.grid) > 1 and 0 in table.grid[0] and _opens_with_figures(table, table.grid[1]):
                    table.grid.insert(0, {at: Cell([""]) for at in range(len(table.columns))})
        last = lines[-1].table if lines else None


def _header(table: Table) -> Row:
    """A title across the whole table may stand above it."""
    return next((row for row in table.grid if len(set(row.values())) > 1), {})


def _texts(row: Row) -> dict[int, str]:
    return {column: "".join(cell.blocks) for column, cell in row.items()}


def _goes_on(last: Table, table: Table) -> bool:
    """Whether it has the same columns, and no header of its own."""
    shift = table.columns[0][0] - last.columns[0][0]  # Facing pages have different margins.
    is_same_shape = len(last.columns) == len(table.columns) and all(
        left - shift < other_right and other_left < right - shift
        for (left, right), (other_left, other_right) in zip(table.columns, last.columns, strict=True)
    )
    if not is_same_shape or table.opens_in_bold or _texts(_header(table)) == _texts(_header(last)):
        return False
    has_figures = any(is_figure(text) for at, text in _texts(last.grid[-1]).items() if at in table.grid[0])
    return not has_figures or any(map(is_figure, _texts(table.grid[0]).values()))


def _opens_with_figures(table: Table, other: Row) -> bool:
    """Whether the first row has a figure wherever the other has. Years may well head columns."""
    first = _texts(table.grid[0])
    above = [first.get(column, "") for column, text in _texts(other).items() if is_figure(text)]
    is_data = all(map(is_figure, above)) and not all(map(_YEAR.fullmatch, above))
    return is_data and not table.opens_in_bold and not any(map(_YEAR.fullmatch, above[1:]))
