"""A page as phrases with their places, whether a PDF's text layer or OCR gave them.

Places are in points, with y upwards, after the page is turned so that its text runs from left to right.
A distance in ems is a multiple of the font's size.
"""

import math
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from graphrag_assets.ingest.markup import Grid, paragraph

UNREAD = "\ufffd"
"""Stands for a glyph, or a line of a scan, that cannot be read."""
WRAP = "\x02"
"""Stands for a line's end in a cell or a heading, until the broken words are joined."""
# In ems. A narrower gap is kerning.
WORD_GAP = 0.15
# In ems. Columns stand at least so far apart, and words seldom do.
COLUMN_GAP = 0.8
# In ems. Even a newspaper's line is wider, and most cells are not.
PROSE_WIDTH = 9
# In ems. Baselines that are closer than this make one row.
SAME_ROW = 0.45
# In ems: how far letters reach above the baseline, and below it.
_ASCENT, _DESCENT = 0.75, 0.25

LIST_MARKER = re.compile(r"[^\w\s]|o|\(?\w{1,3}[.)]|\[[\w+]{1,8}\]|\d{1,2}(?:\.\d{1,2})+\.")
_FIGURE = re.compile(r"[\W_]*\d[\d\W]*(?:[eE][-−+]?\d+)?")


class Rule(NamedTuple):
    """A drawn line. A horizontal one is `at` a height, and runs from left to right."""

    at: float
    start: float
    end: float


@dataclass
class Table:
    grid: Grid
    columns: list[tuple[float, float]]
    """The left and right edge of each."""
    opens_in_bold: bool


@dataclass(slots=True, eq=False)
class Phrase:
    """Words with no wide gap between them, or a whole table."""

    text: str
    left: float
    right: float
    baseline: float
    size: float
    order: int = 0
    """Its place in the order of drawing."""
    is_bold: bool = False
    unmapped: int = 0
    """How many of its characters the font gives no meaning for."""
    turn: int = 0
    """The direction in which it runs, in degrees. Its place is measured along and across that."""
    table: Table | None = None
    depth: float = 0
    """How far a table's last baseline is below its first."""

    @property
    def top(self) -> float:
        return self.baseline + _ASCENT * self.size

    @property
    def bottom(self) -> float:
        return self.baseline - self.depth - _DESCENT * self.size

    @property
    def ems(self) -> float:
        return (self.right - self.left) / self.size


@dataclass(eq=False)
class Line:
    phrases: list[Phrase]
    level: int = 0
    """Of a heading."""
    is_note: bool = False
    """A footnote or an aside, which comes after the page's text."""

    def __post_init__(self) -> None:
        main = max(self.phrases, key=lambda phrase: len(phrase.text))
        self.baseline, self.size, self.is_bold = main.baseline, main.size, main.is_bold
        self.table, self.left, self.right = main.table, self.phrases[0].left, self.phrases[-1].right
        self.text = " ".join(phrase.text for phrase in self.phrases)


@dataclass
class Page:
    phrases: list[Phrase] = field(default_factory=list)
    bottom: float = 0
    top: float = 1
    turn: int = 0
    """The direction of most of its text."""
    asides: list[list[Phrase]] = field(default_factory=list)
    """Text whose places cannot be compared with the rest, such as a stamp up the margin."""
    horizontals: list[Rule] = field(default_factory=list)
    verticals: list[Rule] = field(default_factory=list)
    picture_share: float = 0
    pixels: int = 0
    """Of its largest picture."""
    label: str = ""
    """Its number as a reader sees it, such as `iv` or `212`."""
    fault: str = ""
    """Why it cannot be read in full, as the rest of a sentence."""
    is_unread_scan: bool = False
    """Its phrases are then only a stamp or a title."""
    fields: list[tuple[float, str]] = field(default_factory=list)
    """Each filled form field's height on the page, and its name and value."""
    lines: list[Line] = field(default_factory=list)
    """In reading order, once the page is laid out."""

    def is_in_margin(self, baseline: float, share: float) -> bool:
        return min(baseline - self.bottom, self.top - baseline) < share * (self.top - self.bottom)


def turned(x: float, y: float, degrees: float) -> tuple[float, float]:
    """A point, measured along and across that direction."""
    cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    return x * cos + y * sin, y * cos - x * sin


def is_figure(text: str) -> bool:
    return bool(_FIGURE.fullmatch(text))


def usual_size(phrases: Iterable[Phrase]) -> float:
    sizes: Counter[float] = Counter()
    for phrase in phrases:
        sizes[phrase.size] += len(phrase.text)
    return max(sizes, key=sizes.__getitem__, default=1)


def rows_of(phrases: Iterable[Phrase]) -> list[list[Phrase]]:
    """From the top, and each from the left. A table is a row by itself."""
    rows: list[list[Phrase]] = []
    for phrase in sorted(phrases, key=lambda phrase: -phrase.baseline):
        first = rows[-1][0] if rows and not (phrase.table or rows[-1][0].table) else None
        if first and first.baseline - phrase.baseline < SAME_ROW * min(first.size, phrase.size):
            rows[-1].append(phrase)
        else:
            rows.append([phrase])
    return [sorted(row, key=lambda phrase: phrase.left) for row in rows]


def joined(first: Phrase, second: Phrase) -> Phrase:
    is_spaced = abs(second.left - first.right) > WORD_GAP * first.size
    return replace(
        max(first, second, key=lambda phrase: len(phrase.text)),
        text=first.text + " " * is_spaced + second.text,
        left=first.left,
        right=max(first.right, second.right),
    )


def wrapped(phrases: Sequence[Phrase]) -> str:
    """The text of a cell."""
    return paragraph(WRAP.join(" ".join(phrase.text for phrase in row) for row in rows_of(phrases)))


def table_phrase(table: Table, phrases: Sequence[Phrase]) -> Phrase:
    heights = [phrase.baseline for phrase in phrases]
    return Phrase(
        " ".join(phrase.text for phrase in phrases),
        table.columns[0][0],
        table.columns[-1][1],
        max(heights),
        usual_size(phrases),
        min(phrase.order for phrase in phrases),
        table=table,
        depth=max(heights) - min(heights),
    )
