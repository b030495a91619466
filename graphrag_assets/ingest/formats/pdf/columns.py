"""Tables in a PDF, which are only phrases that stand under one another."""

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise, starmap
from statistics import median

from graphrag_assets.ingest.formats.pdf.pages import Line, Phrase
from graphrag_assets.ingest.markup import Cell, Grid, table_blocks

_FARTHEST_ROW, _ALIGNED, _MOST_STRAYS, _PROSE_CHARACTERS = 4, 0.3, 0.2, 30
_UNEVEN, _TALLEST_CELL = 1.15, 8
_WORD = re.compile(r"[^\W\d_]{4}")
_UNSURE = "the columns of a table could not all be told apart, so check the figures taken from it."


def with_tables(lines: Sequence[Line], warnings: list[str]) -> list[Line]:
    """The lines, with each table as one of them."""
    if sum(starmap(_follows_wrapped_cell, pairwise(lines))) > 1:
        warnings.append(_UNSURE)
    result: list[Line] = []
    for run in _runs(lines):
        widest = max(len(line.phrases) for line in run)
        rows = sum(len(line.phrases) > 1 for line in run)
        if rows < (2 if widest > 2 else 3) or _is_prose(run):
            result += run
            continue
        columns = _columns(run)
        grid, strays = _grid(run, columns), _strays(run)
        is_table = grid is not None and strays <= _MOST_STRAYS * sum(len(line.phrases) for line in run[1:])
        if widest > 2 and rows > 2 and (strays or not is_table):
            warnings.append(_UNSURE)
        if grid and is_table:
            text = "\n\n".join(table_blocks(grid, has_header=True))
            result.append(Line([Phrase(text, 0, 0)], run[-1].baseline, run[0].size, is_table=True))
        else:
            result += run
    return result


def _runs(lines: Sequence[Line]) -> Iterator[list[Line]]:
    """Lines of several phrases that follow one another down the page. Any other line is a run of one."""
    run: list[Line] = []
    for line, following in zip(lines, [*lines[1:], None], strict=False):
        is_row = len(line.phrases) > 1 or _is_sparse_row(line, run, following)
        if run and not (is_row and _is_under(line, run[-1])):
            yield run
            run = []
        if is_row:
            run.append(line)
        else:
            yield [line]
    if run:
        yield run


def _is_under(line: Line, above: Line) -> bool:
    return 0 < above.baseline - line.baseline < _FARTHEST_ROW * max(line.size, above.size)


def _is_sparse_row(line: Line, run: Sequence[Line], following: Line | None) -> bool:
    """One phrase that keeps to one column, between two rows."""
    if not (run and following and len(following.phrases) > 1 and _is_under(following, line)):
        return False
    step = run[-1].baseline - line.baseline
    if len(run) > 1 and step > _UNEVEN * (run[-2].baseline - run[-1].baseline):
        return False
    return _is_under(line, run[-1]) and len(_overlapped(line.phrases[0], run[0].phrases)) == 1


def _follows_wrapped_cell(last: Line, line: Line) -> bool:
    """The text goes a little way back up, and to the right. A formula does so too, but without words."""
    is_beside = line.phrases[0].left > last.phrases[-1].right
    has_words = all(_WORD.search(each.text) for each in (last, line))
    return is_beside and has_words and 0 < line.baseline - last.baseline < _TALLEST_CELL * line.size


def _is_prose(run: Sequence[Line]) -> bool:
    """Two columns of text may be drawn line by line across the page."""
    return median(min(len(phrase.text) for phrase in line.phrases) for line in run) > _PROSE_CHARACTERS


def _columns(run: Sequence[Line]) -> list[Phrase]:
    """The fullest row's phrases, and any of another row that none of those can account for."""
    columns = list(max(run, key=lambda line: len(line.phrases)).phrases)
    for line in run:
        for phrase in line.phrases:
            if not _overlapped(phrase, columns):
                nearest = _nearest(phrase, columns)
                if any(nearest in _overlapped(other, columns) for other in line.phrases):
                    columns.append(phrase)
    return sorted(columns, key=lambda column: column.left)


def _grid(run: Sequence[Line], columns: Sequence[Phrase]) -> Grid | None:
    """None if two phrases of a line claim one column."""
    grid: Grid = []
    for line in run:
        row: dict[int, Cell] = {}
        for phrase in line.phrases:
            places = _overlapped(phrase, columns) or [_nearest(phrase, columns)]
            if any(place in row for place in places):
                return None
            row |= dict.fromkeys(places, Cell([phrase.text]))
        grid.append(row)
    return grid


def _strays(run: Sequence[Line]) -> int:
    """How many phrases below the header line up with no other, by their left, middle or right."""

    def edges(phrase: Phrase) -> tuple[float, ...]:
        return phrase.left, (phrase.left + phrase.right) / 2, phrase.right

    def is_aligned(phrase: Phrase, number: int) -> bool:
        near = [run[0], *run[max(1, number - 10) : number], *run[number + 1 : number + 10]]
        return any(
            abs(own - other) < _ALIGNED * run[number].size
            for line in near
            for rival in line.phrases
            for own, other in zip(edges(phrase), edges(rival), strict=True)
        )

    return sum(not is_aligned(phrase, n) for n in range(1, len(run)) for phrase in run[n].phrases)


def _overlapped(phrase: Phrase, columns: Sequence[Phrase]) -> list[int]:
    return [
        at for at, column in enumerate(columns) if column.left < phrase.right and phrase.left < column.right
    ]


def _nearest(phrase: Phrase, columns: Sequence[Phrase]) -> int:
    gaps = [max(column.left - phrase.right, phrase.left - column.right) for column in columns]
    return gaps.index(min(gaps))
