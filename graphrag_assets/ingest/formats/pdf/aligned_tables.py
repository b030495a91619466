"""Tables without borders, which are only phrases that stand under one another."""

import re
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from itertools import pairwise
from statistics import median

from graphrag_assets.ingest.formats.pdf.pages import (
    LIST_MARKER,
    PROSE_WIDTH,
    Line,
    Phrase,
    Rule,
    Table,
    is_figure,
    table_phrase,
    wrapped,
)
from graphrag_assets.ingest.markup import Cell

Column = tuple[float, float]
Row = dict[int, list[Phrase]]

# In ems: the longest step from one row to the next, and from one line of a cell to the next.
_FARTHEST_ROW, _LEADING = 4, 1.5
# In ems. Lines that are closer overlap, as where cells are centred in height.
_OVERLAPPING = 0.8
# In ems. Edges that are this near line up.
_ALIGNED = 0.4
# The share of a table's phrases that may line up with no other.
_MOST_STRAYS = 0.2
# The share of rows that may fill only one of two columns. More are text with notes in its margin.
_MOST_HALF_ROWS = 0.3
# One step is longer than another if it is so many times as long.
_UNEVEN = 1.15
# More phrases in a line are a diagram, or letters that are spaced out.
_MOST_COLUMNS = 60
# A cell is compared with those of so many rows above and below.
_NEARBY_ROWS = 10
_LEADER = re.compile(r"(?:\. ?){5}")
# A comment beside code, or the end of a statement. A clause of a contract ends with `;` too, but is longer.
_CODE = re.compile(r"^(?://|/\*|# \D|-- )|\*/$|[{}]$|^\S+;$|\S\(.*\);$")
_UNSURE = "the columns of a table could not all be told apart, so check the figures taken from it."


def with_tables(lines: Sequence[Line], horizontals: Sequence[Rule], warnings: list[str]) -> list[Line]:
    """The lines, with each table as one of them."""
    result: list[Line] = []
    for run in _runs(lines):
        widest = max(len(line.phrases) for line in run)
        full = [line for line in run if len(line.phrases) > 1]
        phrases = [phrase for line in run for phrase in line.phrases]
        if len(full) < (2 if widest > 2 else 3) or _is_list(full):
            result += run
            continue
        columns = _columns(run)
        # Only a header's cells span columns as a rule.
        spanning = sum(len(_overlapped(one, columns)) > 1 for line in run[1:] for one in line.phrases)
        strays = _strays(run) + spanning
        is_table = strays <= _MOST_STRAYS * (len(phrases) - len(run[0].phrases))
        if widest > 2 and len(full) > 2 and not is_table and any(is_figure(one.text) for one in phrases):
            warnings.append(_UNSURE)
        rows = _rows(run, columns, horizontals) if is_table else []
        if len(columns) == 2 and sum(len(row) == 1 for row in rows) > _MOST_HALF_ROWS * len(rows):
            result += run
        elif sum(len(row) > 1 for row in rows) > 1:
            result.append(Line([table_phrase(_table(rows, columns), phrases)]))
        elif rows or median(phrase.ems for phrase in phrases) > PROSE_WIDTH:
            # Texts side by side must not be read across.
            by_column = sorted(phrases, key=lambda phrase: _places(phrase, columns)[0])
            result += [Line([phrase]) for phrase in by_column]
        else:
            result += run
    return result


def _runs(lines: Sequence[Line]) -> Iterator[list[Line]]:
    """Lines of several phrases that follow one another down the page. Any other line is a run of one."""
    run: list[Line] = []
    for place, line in enumerate(lines):
        is_row = 1 < len(line.phrases) <= _MOST_COLUMNS
        if run and not (_is_under(line, run[-1]) and _goes_on(run, line, lines[place + 1 : place + 4])):
            yield run
            run = []
        if is_row or run:
            run.append(line)
        else:
            yield [line]
    if run:
        yield run


def _is_under(line: Line, above: Line) -> bool:
    step = above.baseline - line.baseline
    return not line.table and 0 < step < _FARTHEST_ROW * min(line.size, above.size)


def _goes_on(run: Sequence[Line], line: Line, following: Sequence[Line]) -> bool:
    """A single phrase does if it keeps to one column, and is a cell's next line or stands between rows."""
    step = run[-1].baseline - line.baseline
    steps = [above.baseline - below.baseline for above, below in pairwise(run[-_NEARBY_ROWS:])]
    if len(line.phrases) > 1:
        is_set_off = len(steps) > 1 and step > 2 * _UNEVEN * max(steps)
        return len(line.phrases) <= _MOST_COLUMNS and not is_set_off
    fullest = max(run[-_NEARBY_ROWS:], key=lambda row: len(row.phrases))
    columns = [(phrase.left, phrase.right) for phrase in fullest.phrases]
    places = _overlapped(line.phrases[0], columns)
    if len(places) > 1 or line.size > _UNEVEN * run[-1].size:
        return False
    if places and step < _LEADING * line.size and (places[0] or line.text[0].islower()):
        return True
    if line.text.endswith(".") and line.phrases[0].ems > PROSE_WIDTH:
        return False
    has_more = any(len(row.phrases) > 1 and _is_under(row, line) for row in following)
    return has_more and step <= _UNEVEN * max(steps, default=step)


def _is_list(lines: Sequence[Line]) -> bool:
    """Items with hanging numbers, labels with their values, equations, code, or a table of contents."""
    phrases = [phrase for line in lines for phrase in line.phrases]
    labels = sum(phrase.text.endswith(":") for phrase in phrases)
    items = sum(
        len(line.phrases) == 2 and bool(LIST_MARKER.fullmatch(line.phrases[0].text)) for line in lines
    )
    equations = sum(phrase.text.startswith("=") or phrase.text.endswith("=") for phrase in phrases)
    contents = sum(bool(_LEADER.search(line.phrases[-1].text)) for line in lines)
    code = sum(bool(_CODE.search(line.phrases[-1].text)) for line in lines)
    is_mostly = 2 * max(items, code) > len(lines)
    return is_mostly or 3 * labels >= len(phrases) or 3 * max(equations, contents) >= len(lines)


def _columns(run: Sequence[Line]) -> list[Column]:
    """The fullest row's phrases, widened by the others, and any phrase that none of them accounts for."""
    lines = sorted(run, key=lambda line: -len(line.phrases))
    columns = [(phrase.left, phrase.right) for phrase in lines[0].phrases]
    for line in lines[1:]:
        for phrase in line.phrases:
            if len(places := _places(phrase, columns)) > 1:
                continue
            is_taken = not _overlapped(phrase, columns) and any(
                places[0] in _overlapped(other, columns) for other in line.phrases
            )
            left, right = columns[places[0]]
            if is_taken or max(left - phrase.right, phrase.left - right) > 2 * phrase.size:
                columns = sorted([*columns, (phrase.left, phrase.right)])
            else:
                columns[places[0]] = min(left, phrase.left), max(right, phrase.right)
    return columns


def _strays(run: Sequence[Line]) -> int:
    """How many phrases below the header line up with no other, by their left, middle or right."""

    def is_aligned(phrase: Phrase, number: int) -> bool:
        above = run[max(1, number - _NEARBY_ROWS) : number][::-1]
        shifts = (
            (phrase.left - other.left, phrase.right - other.right)
            for line in (*above, *run[number + 1 : number + _NEARBY_ROWS], run[0])
            for other in line.phrases
        )
        near = _ALIGNED * phrase.size
        return any(min(abs(left), abs(right), abs(left + right) / 2) < near for left, right in shifts)

    return sum(not is_aligned(phrase, n) for n in range(1, len(run)) for phrase in run[n].phrases)


def _rows(run: Sequence[Line], columns: Sequence[Column], horizontals: Sequence[Rule]) -> list[Row]:
    """The lines of wrapped cells are one row."""
    steps = [above.baseline - line.baseline for above, line in pairwise(run)]
    # Where cells are drawn one by one, a cell's next line is drawn before the cell to its right.
    is_early = [
        line.phrases[0].order < max(one.order for one in last.phrases) for last, line in pairwise(run)
    ]
    is_drawn_by_cell = not all(is_early)
    rows = [_cells(run[0], columns)]
    for (above, line), step, early in zip(pairwise(run), steps, is_early, strict=True):
        cells, last = _cells(line, columns), rows[-1]
        between = slice(*(bisect_left(horizontals, (one.baseline,)) for one in (line, above)))
        is_ruled_off = any(
            rule.start <= line.left and line.right <= rule.end for rule in horizontals[between]
        )
        has_figures = any(
            is_figure(cell[0].text) and is_figure(last[at][-1].text)
            for at, cell in cells.items()
            if at in last
        )
        is_near = step < _LEADING * line.size and not is_ruled_off and not has_figures
        is_header = len(rows) == 1 and above.is_bold and line.is_bold and not run[-1].is_bold
        is_told = step < _OVERLAPPING * line.size or is_header or (early and is_drawn_by_cell)
        if is_near and (is_told or _reads_on(last, cells, columns)):
            for at, cell in cells.items():
                last[at] = last.get(at, []) + cell
        else:
            rows.append(cells)
    return rows


def _cells(line: Line, columns: Sequence[Column]) -> Row:
    row: Row = {}
    for phrase in line.phrases:
        for place in _places(phrase, columns):
            row.setdefault(place, []).append(phrase)
    return row


def _reads_on(last: Row, row: Row, columns: Sequence[Column]) -> bool:
    """Whether each cell reads as the rest of the one above it."""
    if not row.keys() <= last.keys():
        return False
    if all(
        (cell[0].text[0].islower() or cell[0].text[0] == "(") and not last[at][0].text[0].islower()
        for at, cell in row.items()
    ):
        return True
    at, *others = row
    above, (left, right) = last[at][-1], columns[at]
    is_full = above.ems > PROSE_WIDTH and above.right - above.left > 0.7 * (right - left)
    return at > 0 and not others and is_full


def _table(rows: Sequence[Row], columns: list[Column]) -> Table:
    grid = []
    for row in rows:
        cells = {tuple(phrases): Cell([wrapped(phrases)]) for phrases in row.values()}
        grid.append({at: cells[tuple(phrases)] for at, phrases in row.items()})
        for (first, *_), cell in cells.items():
            # Cells that stand very close were taken for one phrase. A header over several is centred.
            places, words = [at for at in row if grid[-1][at] is cell], cell.blocks[0].split()
            is_flush = len(grid) > 1 and first.left - columns[places[0]][0] < _ALIGNED * first.size
            if len(words) == len(places) and (is_flush or all(map(is_figure, words))):
                grid[-1] |= {at: Cell([word]) for at, word in zip(places, words, strict=True)}
            elif len(grid) > 1:  # Nothing shows that it holds for the other columns too.
                grid[-1] |= {at: Cell() for at in places[1:]}
    is_bold = [all(phrase.is_bold for phrases in row.values() for phrase in phrases) for row in rows]
    return Table(grid, columns, is_bold[0] and not all(is_bold))


def _overlapped(phrase: Phrase, columns: Sequence[Column]) -> list[int]:
    return [at for at, (left, right) in enumerate(columns) if left < phrase.right and phrase.left < right]


def _places(phrase: Phrase, columns: Sequence[Column]) -> list[int]:
    """The columns that it overlaps, or else the nearest."""
    if places := _overlapped(phrase, columns):
        return places
    gaps = [max(left - phrase.right, phrase.left - right) for left, right in columns]
    return [gaps.index(min(gaps))]
