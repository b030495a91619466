"""A page's reading order: from the top down, and column by column where texts stand side by side.

Places decide. The order of drawing only helps to tell columns of text from those of a table.
"""

import re
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import accumulate, pairwise
from statistics import median

from graphrag_assets.ingest.formats.pdf.aligned_tables import with_tables
from graphrag_assets.ingest.formats.pdf.pages import (
    COLUMN_GAP,
    LIST_MARKER,
    PROSE_WIDTH,
    SAME_ROW,
    Line,
    Page,
    Phrase,
    is_figure,
    joined,
    rows_of,
    usual_size,
)
from graphrag_assets.ingest.formats.pdf.ruled_tables import take_ruled_tables

# How many places are tried for a gutter, and how often a page is divided within a division.
_MOST_GUTTERS, _DEEPEST = 8, 6
# In ems: a blank strip across the page that may end a set of columns, and one that always does.
_BREAK, _WIDE_BREAK = 0.8, 2.5
# More such strips lie between the rows of a table.
_MOST_BANDS = 200
# In ems. A title that is centred over ragged columns is no further from their middle.
_OFF_CENTRE = 3
# Fewer lines do not show that a text flows, or that numbers count lines.
_FEWEST_LINES, _FEWEST_NUMBERS = 3, 4
# Columns of short entries, as in an index, have at least so many. So has a court's numbered paper.
_LONG_LIST = 15
# In prose, at least this share of the lines begin within a sentence.
_RUN_ON = 0.3
# A footnote's size is at most this share of the text's.
_NOTE_SIZE = 0.93
# The share of a page's height, at its top and its bottom, where small type is a header or a footer.
_RIM = 0.04
# Each has a left, a middle and a right part. More phrases there are text that fills the page.
_MOST_AT_RIM = 6
_NOTE_MARK = re.compile(r"\^\S+ |[*†‡§¹²³⁴-⁹]|\d{1,3}\.? ?[^\W\d]")
_CURRENCY = re.compile("[$€£¥]")


def lay_out(page: Page, warnings: list[str]) -> None:
    take_ruled_tables(page)
    phrases = _without_line_numbers(page.phrases)
    size, notes = usual_size(phrases), list[Line]()
    marks = set(re.findall(r"\^(\d+)", " ".join(phrase.text for phrase in phrases)))
    # A browser prints its header and footer so near to the text that they would pass for rows of it.
    rims = [one for one in phrases if one.size < _NOTE_SIZE * size and page.is_in_margin(one.baseline, _RIM)]
    rims = [one for one in rims if not one.table] if len(rims) <= _MOST_AT_RIM else []
    page.lines += _lines([one for one in rims if 2 * one.baseline > page.top + page.bottom])
    for part in _parts([one for one in phrases if one not in rims], _DEEPEST):
        lines = _lines(part)
        start = _first_note(lines, size, marks, page)
        page.lines += with_tables(lines[:start], page.horizontals, warnings)
        notes += lines[start:]
    notes += _lines([one for one in rims if 2 * one.baseline <= page.top + page.bottom])
    for part in (part for aside in page.asides for part in _parts(aside, _DEEPEST)):
        notes += with_tables(_lines(part), [], [])
    page.lines += [replace(line, is_note=True) for line in notes]


def _lines(phrases: Sequence[Phrase]) -> list[Line]:
    """Neighbours are joined, though they were not drawn together. So is a bullet or a `$` to what follows."""
    lines = []
    for first, *rest in rows_of(phrases):
        row = [first]
        for phrase in rest:
            last = row[-1]
            is_bullet = len(rest) == 1 and LIST_MARKER.fullmatch(last.text) and not is_figure(phrase.text)
            is_price = _CURRENCY.fullmatch(last.text) and is_figure(phrase.text)
            if is_bullet or is_price or phrase.left - last.right < COLUMN_GAP / 2 * phrase.size:
                row[-1] = joined(last, phrase)
            else:
                row.append(phrase)
        lines.append(Line(row))
    return lines


def _parts(phrases: list[Phrase], depth: int) -> Iterator[list[Phrase]]:
    """In reading order. Each is read from the top down."""
    edges: Counter[int] = Counter()
    for phrase in phrases:
        edges[round(phrase.left)] += len(phrase.text)
    size, first_end = usual_size(phrases), min((phrase.right for phrase in phrases), default=0)
    gutters = [edge - COLUMN_GAP / 2 * size for edge, _ in edges.most_common() if edge > first_end]
    best: list[list[Phrase]] = []
    most = 0
    for gutter in gutters[: _MOST_GUTTERS if depth else 0]:
        parts, count = _divided(phrases, gutter, size)
        if count > most:
            best, most = parts, count
    if not best:
        yield phrases
    for part in filter(None, best):
        yield from _parts(part, depth - 1)


def _divided(phrases: Sequence[Phrase], gutter: float, size: float) -> tuple[list[list[Phrase]], int]:
    """The parts that a gutter makes, and how many phrases stand in its columns."""
    parts: list[list[Phrase]] = [[]]
    count = 0
    for section in _sections(phrases, gutter, size):
        left = [phrase for phrase in section if phrase.right <= gutter]
        right = [phrase for phrase in section if phrase.left >= gutter]
        if len(left) + len(right) == len(section) and _are_columns(left, right, gutter):
            parts += [left, right, []]
            count += len(section)
        else:
            parts[-1] += section
    return parts, count


def _sections(phrases: Sequence[Phrase], gutter: float, size: float) -> Iterator[list[Phrase]]:
    """The stretches between the rows that cross the gutter, and those rows."""
    stretch: list[Phrase] = []
    for row in rows_of(phrases):
        if any(phrase.left < gutter < phrase.right for phrase in row):
            yield from _stories(stretch, gutter, size)
            yield row
            stretch = []
        else:
            stretch += row
    yield from _stories(stretch, gutter, size)


def _stories(stretch: Sequence[Phrase], gutter: float, size: float) -> Iterator[list[Phrase]]:
    """A blank strip parts two sets of columns, unless a column is drawn on past it."""
    bands: list[list[Phrase]] = []
    gaps, floor = [], float("inf")
    for phrase in stretch:
        if floor - phrase.top > _BREAK * size and len(bands) < _MOST_BANDS:
            bands.append([])
            gaps.append((floor - phrase.top) / size)
        bands[-1].append(phrase)
        floor = min(floor, phrase.bottom)
    firsts = list(accumulate((min(one.order for one in band) for band in bands[::-1]), min))[::-1]
    story: list[Phrase] = []
    for number, (band, gap, first) in enumerate(zip(bands, gaps, firsts, strict=True)):
        if story:
            above = bands[number - 1]
            is_done = max(phrase.order for phrase in story) < first
            is_margin = (number == 1 and len(rows_of(above)) == 1) or (
                band is bands[-1] and len(rows_of(band)) == 1
            )
            # A scan is read line by line, so its order says nothing.
            is_plain = len(story) > 2 and _switches(story, gutter) == 1
            is_other_kind = _has_cells(above) != _has_cells(band)
            is_title = (
                number == len(above) == 1 and abs(_middle(above) - _middle(stretch)) < _OFF_CENTRE * size
            )
            is_wide = gap > _WIDE_BREAK and (is_done or is_margin)
            if is_title or is_wide or (is_done and (is_plain or is_other_kind)):
                yield story
                story = []
        story += band
    if story:
        yield story


def _middle(phrases: Sequence[Phrase]) -> float:
    return (min(phrase.left for phrase in phrases) + max(phrase.right for phrase in phrases)) / 2


def _has_cells(band: Sequence[Phrase]) -> bool:
    return len(band) > _FEWEST_LINES and median(phrase.ems for phrase in band) < PROSE_WIDTH


def _switches(phrases: Sequence[Phrase], gutter: float) -> int:
    """How often the drawing goes from one side to the other."""
    sides = [phrase.left < gutter for phrase in sorted(phrases, key=lambda phrase: phrase.order)]
    return sum(one != other for one, other in pairwise(sides))


def _are_columns(left: Sequence[Phrase], right: Sequence[Phrase], gutter: float) -> bool:
    if not (left and right):
        return False
    sides = [row[-1] for row in rows_of(left)], [row[0] for row in rows_of(right)]
    fewer, more = sorted(sides, key=len)
    switches, flows = _switches([*left, *right], gutter), [_flows(side) for side in sides]
    is_drawn_apart = switches <= max(2, len(fewer) / 5)
    if all(flows):
        # In between, the drawing goes cell by cell.
        return is_drawn_apart or switches > len(fewer)
    if not is_drawn_apart:
        return False
    if any(phrase.table for phrase in fewer):
        return True
    heights = sorted(phrase.baseline for phrase in more)

    def is_level(phrase: Phrase) -> bool:
        low, high = (bisect_left(heights, phrase.baseline + way * SAME_ROW * phrase.size) for way in (-1, 1))
        return low < high

    has_labels = 2 * sum(phrase.text.endswith(":") for phrase in sides[0]) > len(sides[0])
    has_figures = any(2 * sum(is_figure(phrase.text) for phrase in side) > len(side) for side in sides)
    if 3 * sum(map(is_level, fewer)) < 2 * len(fewer):
        return len(fewer) > 1 and not has_labels and (any(flows) or not has_figures)
    if has_labels or has_figures:
        return False
    is_index = len(fewer) >= _LONG_LIST and all(max(one.ems for one in side) > PROSE_WIDTH for side in sides)
    # The last column of an article may have only a line or two.
    is_last = flows[0] and sides[1][0].ems > PROSE_WIDTH
    return is_index or is_last or (any(flows) and len(fewer) > _FEWEST_LINES)


def _flows(lines: Sequence[Phrase]) -> bool:
    """Whether they are lines of prose: most fill their column, and sentences run from one to the next."""
    if len(lines) < _FEWEST_LINES:
        return False
    widths = sorted(phrase.ems for phrase in lines)
    full = max(PROSE_WIDTH, 0.7 * widths[len(widths) * 3 // 4])
    run_on = sum(last.ems >= full and _begins_small(line) for last, line in pairwise(lines))
    return run_on >= _RUN_ON * len(lines)


def _begins_small(phrase: Phrase) -> bool:
    """Any letter of a script without capitals may stand within a sentence."""
    return phrase.text[0].isalpha() and not phrase.text[0].isupper()


def _without_line_numbers(phrases: list[Phrase]) -> list[Phrase]:
    """Numbers that count up beside the lines of a text, as in a bill, a pleading or a manuscript."""
    stacks: dict[tuple[str, int], list[tuple[Phrase, Phrase | None]]] = defaultdict(list)
    for row in rows_of(phrases):
        for place, phrase in enumerate(row):
            if phrase.text.isdecimal() and len(phrase.text) < 6:
                beside = next(iter(row[place + 1 : place + 2] or row[-2:-1]), None)
                for edge, x in (("left", phrase.left), ("right", phrase.right)):
                    stacks[edge, round(x / 3)].append((phrase, beside))
    dropped: set[Phrase] = set()
    for stack in stacks.values():
        numbers = [number for number, _ in stack]
        steps = {int(below.text) - int(above.text) for above, below in pairwise(numbers)}
        if len(stack) < _FEWEST_NUMBERS or steps not in ({1}, {5}):
            continue
        texts = [text for _, text in stack if text]
        run_on = sum(text.ems > PROSE_WIDTH and text.text[0].islower() for text in texts)
        distances = [above.baseline - below.baseline for above, below in pairwise(numbers)]
        is_printed_paper = (
            len(stack) >= _LONG_LIST and max(distances) - min(distances) < 1 and len(texts) < 0.8 * len(stack)
        )
        if run_on >= _RUN_ON * len(stack) or is_printed_paper:
            dropped.update(numbers)
    return [phrase for phrase in phrases if phrase not in dropped]


def _first_note(lines: Sequence[Line], size: float, marks: set[str], page: Page) -> int:
    """Where the footnotes of a column begin: small lines at its foot, the first of them with a mark."""
    first = len(lines)
    for place in range(len(lines) - 1, 0, -1):
        line = lines[place]
        if line.size > _NOTE_SIZE * size or line.table or line.baseline > (page.top + page.bottom) / 2:
            if not line.text.isdecimal():  # The page's number may stand below them.
                break
        elif _NOTE_MARK.match(line.text):
            number = re.match(r"\d+", line.text)
            first = place if not number or number[0] in marks else first
    return first
