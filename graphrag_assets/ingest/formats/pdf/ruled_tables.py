"""Tables whose cells are drawn: lines that cross, with text between them."""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np

from graphrag_assets.ingest.formats.pdf.pages import (
    Page,
    Phrase,
    Rule,
    Table,
    is_figure,
    rows_of,
    table_phrase,
    turned,
    wrapped,
)
from graphrag_assets.ingest.markup import Cell, Grid

Slot = tuple[int, int]
"""A row and a column."""

# In points. Lines this near to one another touch, or are one double line.
_NEAR = 3
# More lines in one direction, or more cells, are a drawing.
_MOST_RULES, _MOST_SLOTS = 1000, 20_000
# A chart's grid has text in a smaller share of its cells.
_LEAST_FILLED = 0.2
# A frame around a page's parts has few rows, and a cell with more characters than this.
_FEW_ROWS, _LONGEST_CELL = 3, 700
# In ems. The lines of one cell are no further apart.
_LEADING = 1.4
# So many rows in one box of a table with few lines are no wrapped text.
_UNRULED_ROWS = 4


def take_ruled_tables(page: Page) -> None:
    """Put each table in the place of its phrases."""
    if not (1 < len(page.horizontals) <= _MOST_RULES and 0 < len(page.verticals) <= _MOST_RULES):
        return
    # The smallest first, since a frame may hold a table.
    for horizontals, verticals in sorted(_lattices(page), key=lambda found: found[0][-1].at - found[0][0].at):
        xs, ys = _edges(verticals, horizontals), _edges(horizontals, verticals)
        if len(xs) < 3 or len(xs) * len(ys) > _MOST_SLOTS:
            continue
        slots: dict[Slot, list[Phrase]] = defaultdict(list)
        for phrase in (phrase for group in (page.phrases, *page.asides) for phrase in group):
            # By its beginning, since a spreadsheet's text may run on under the next cell.
            x = min(phrase.left + phrase.size / 2, (phrase.left + phrase.right) / 2)
            y = phrase.baseline + phrase.size / 4
            x, y = turned(x, y, page.turn - phrase.turn) if phrase.turn != page.turn else (x, y)
            if xs[0] < x < xs[-1] and ys[0] < y < ys[-1]:
                slots[len(ys) - 1 - bisect_left(ys, y), bisect_left(xs, x) - 1].append(phrase)
        inside = {phrase for phrases in slots.values() for phrase in phrases}
        upright = [phrase for phrase in page.phrases if phrase in inside]
        if not upright or any(phrase.table for phrase in upright):
            continue
        if table := _table(slots, _spans(xs, ys, horizontals, verticals), xs):
            page.phrases = [phrase for phrase in page.phrases if phrase not in inside]
            page.phrases.append(table_phrase(table, upright))
            page.asides = [[phrase for phrase in group if phrase not in inside] for group in page.asides]


def _lattices(page: Page) -> Iterator[tuple[list[Rule], list[Rule]]]:
    """Each set of lines that touch one another."""
    (y, left, right), (x, bottom, top) = np.array(page.horizontals).T[:, :, None], np.array(page.verticals).T
    touch = (left - _NEAR < x) & (x < right + _NEAR) & (bottom - _NEAR < y) & (y < top + _NEAR)
    unseen = touch.any(axis=1)
    while unseen.any():
        rows = new = np.arange(len(unseen)) == unseen.argmax()
        while new.any():
            new = touch[:, touch[new].any(axis=0)].any(axis=1) & ~rows
            rows = rows | new
        unseen &= ~rows
        columns = np.flatnonzero(touch[rows].any(axis=0))
        yield [page.horizontals[at] for at in np.flatnonzero(rows)], [page.verticals[at] for at in columns]


def _edges(rules: Sequence[Rule], crossing: Sequence[Rule]) -> list[float]:
    """A table without an outer border ends where the crossing lines do."""
    ends = min(rule.start for rule in crossing), max(rule.end for rule in crossing)
    places = sorted([*ends, *(rule.at for rule in rules)])
    return [places[0], *(place for last, place in pairwise(places) if place - last > _NEAR)]


def _spans(
    xs: Sequence[float], ys: Sequence[float], horizontals: Sequence[Rule], verticals: Sequence[Rule]
) -> list[list[Slot]]:
    """The slots of each cell. Those with no line between them are one cell."""

    def is_drawn(rules: Sequence[Rule], at: float, middle: float) -> bool:
        near = rules[bisect_left(rules, (at - _NEAR,)) : bisect_left(rules, (at + 2 * _NEAR,))]
        return any(rule.start < middle < rule.end for rule in near)

    owners: dict[Slot, Slot] = {}
    cells = defaultdict(list)
    for row, (top, bottom) in enumerate(pairwise(ys[::-1])):
        for column, (left, right) in enumerate(pairwise(xs)):
            owner = row, column
            if column and not is_drawn(verticals, left, (top + bottom) / 2):
                owner = owners[row, column - 1]
            elif row and not is_drawn(horizontals, top, (left + right) / 2):
                owner = owners[row - 1, column]
            owners[row, column] = owner
            cells[owner].append((row, column))
    return list(cells.values())


def _table(slots: dict[Slot, list[Phrase]], spans: list[list[Slot]], xs: Sequence[float]) -> Table | None:
    bands: dict[int, dict[int, list[Phrase]]] = defaultdict(dict)
    sizes = []
    for span in spans:
        filled = [slots[slot] for slot in span if slot in slots]
        for part in [[slot] for slot in span] if _are_apart(filled) else [span]:
            if phrases := [phrase for slot in part for phrase in slots.get(slot, [])]:
                sizes.append(sum(len(phrase.text) for phrase in phrases))
                for row, column in part:
                    bands[row][column] = phrases
    is_frame = len(bands) <= _FEW_ROWS and max(sizes) > _LONGEST_CELL
    full = sum(len(set(map(id, band.values()))) > 1 for band in bands.values())
    if len(sizes) < _LEAST_FILLED * len(spans) or full < min(2, len(bands)):
        return None
    rows = [row for number in sorted(bands) for row in _rows(bands[number], len(bands) <= _FEW_ROWS)]
    if is_frame and len(rows) == len(bands):
        return None
    cells = {id(phrases): Cell([wrapped(phrases)]) for row in rows for phrases in row.values()}
    grid: Grid = [{column: cells[id(phrases)] for column, phrases in row.items()} for row in rows]
    is_bold = [all(phrase.is_bold for phrases in row.values() for phrase in phrases) for row in rows]
    return Table(grid, list(pairwise(xs)), is_bold[0] and not all(is_bold))


def _are_apart(filled: Sequence[Sequence[Phrase]]) -> bool:
    """Whether slots with no line between them hold separate texts, and not the lines of one."""
    if len(filled) < 2:
        return False
    rows = rows_of(phrase for phrases in filled for phrase in phrases)
    steps = ((above[0].baseline - row[0].baseline) / row[0].size for above, row in pairwise(rows))
    return any(len(row) > 1 for row in rows) or min(steps) > _LEADING


def _rows(band: dict[int, list[Phrase]], has_few_lines: bool) -> list[dict[int, list[Phrase]]]:
    """An invoice or a statement rules its columns, and has many rows between two lines."""
    columns = {phrase: column for column, phrases in band.items() for phrase in phrases}
    lines = rows_of(columns)
    starts = [line for line in lines if len({columns[one] for one in line if not one.text[0].islower()}) > 1]
    figures = Counter(
        column for line in starts for column in {columns[one] for one in line if is_figure(one.text)}
    )
    # Where every row is ruled, two figures in a cell may be a value and its share.
    has_figures = max(figures.values(), default=0) >= (2 if has_few_lines else 3)
    if not (has_figures or (has_few_lines and len(starts) >= _UNRULED_ROWS)):
        return [band]
    openers = {line[0] for line in starts if not has_figures or any(is_figure(one.text) for one in line)}
    rows: list[dict[int, list[Phrase]]] = []
    for line in lines:
        if not rows or line[0] in openers:
            rows.append({})
        for phrase in line:
            rows[-1].setdefault(columns[phrase], []).append(phrase)
    return rows
