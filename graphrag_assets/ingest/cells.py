"""A sheet's cells, whatever its format. A cell is the string of its value, and may be shown another way."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from datetime import date, datetime, time, timedelta
from typing import NamedTuple, Self

from xlfmt import format_value

from graphrag_assets.ingest import limits, markup

Figure = float | date | time | timedelta

# Excel shows these as the reader's own computer writes dates, so the file does not say how they look.
_LOCAL_DATE = re.compile(r"(?i)mm-dd-yy$|m/d/yy(?: h:mm)?$|\[\$-(?:F[48]00|x-sys)")
_LONGEST_FORMAT = 255  # Excel's own limit


class Formatted(str):
    """A value, such as 0.075, that the sheet shows in a format, such as 7.5%."""

    __slots__ = ("shown",)
    shown: str

    @classmethod
    def of(cls, value: str, shown: str) -> str:
        if not shown or shown == value:
            return value
        cell = cls(value)
        cell.shown = shown
        return cell


class Merged(Formatted):
    """One cell that stands in every place of a range."""

    __slots__ = ("is_wide", "left", "top")
    top: int
    left: int
    is_wide: bool

    @classmethod
    def over(cls, value: str, top: int, left: int, is_wide: bool) -> Self:
        cell = cls(value)
        cell.shown, cell.top, cell.left, cell.is_wide = shown(value), top, left, is_wide
        return cell


class Range(NamedTuple):
    """Rows and columns count from 1, and both ends are included."""

    left: int
    top: int
    right: int
    bottom: int


class SheetRow(NamedTuple):
    number: int
    values: dict[int, str]
    """By column, from 1. Only the cells that hold something."""
    last_column: int
    """Of any cell, even one that is only formatted."""
    is_bold: bool = False
    """Judged by its last cell, since a table's first column is often bold throughout."""
    line_breaks: int = 0
    """In a CSV file, where a row's number is its first line."""

    def blanks_after(self, earlier: "SheetRow") -> int:
        return self.number - earlier.number - earlier.line_breaks - 1

    @property
    def is_wide(self) -> bool:
        """Whether its first cell is merged across columns."""
        return isinstance(cell := self.values[min(self.values)], Merged) and cell.is_wide

    @property
    def own(self) -> dict[int, str]:
        """From left to right, with a merged cell in its first column only."""
        cells = sorted(self.values.items())
        return {at: cell for at, cell in cells if not isinstance(cell, Merged) or cell.left == at}


@dataclass
class Tally:
    """What a workbook's sheets hold so far. A small file can repeat a cell without end."""

    cells: int = 0
    characters: int = 0

    def add(self, cell: str, times: int = 1) -> None:
        self.characters += times * len(cell)
        limits.check_workbook(self.characters)

    def repeat(self, cell: str, times: int) -> None:
        self.cells += times
        limits.check_cells(self.cells)
        self.add(cell, times)


@dataclass
class Sheet:
    name: str
    is_hidden: bool = False
    rows: list[SheetRow] = field(default_factory=list)
    """Those that hold something."""
    hidden_rows: set[int] = field(default_factory=set)
    """Without those that only a filter hides."""
    hidden_columns: set[int] = field(default_factory=set)
    merged: list[Range] = field(default_factory=list)
    lacks_results: bool = False
    """Whether it has formulas that were never calculated."""


def shown(cell: str) -> str:
    return cell.shown if isinstance(cell, Formatted) else cell


def with_strikes(cell: str, runs: Iterable[tuple[bool, str]]) -> str:
    """`runs` are the parts of what the cell shows, each with whether it is struck out."""
    pieces = [(markup.struck if is_struck else None, text) for is_struck, text in runs]
    return Formatted.of(str(cell), markup.marked(pieces)) if any(mark for mark, _ in pieces) else cell


def cell_of(value: Figure, number_format: str) -> str:
    """A number in full, or a date in ISO 8601, with the way that Excel shows it."""
    if isinstance(value, int | float) and re.fullmatch("0{2,}", number_format) and float(value).is_integer():
        return as_shown(value, number_format)  # The format 000 makes a code, such as 007.
    return Formatted.of(in_full(value), as_shown(value, number_format))


def in_full(value: Figure) -> str:
    if isinstance(value, datetime) and value.time() == time():
        value = value.date()
    if isinstance(value, date | time):
        return value.isoformat()
    if isinstance(value, float):
        return str(int(value)) if value.is_integer() else f"{value:.15g}"
    return str(value)


def as_shown(value: Figure, number_format: str) -> str:
    # `General` rounds to the column's width.
    is_plain = number_format.casefold() in ("general", "@", "") or _LOCAL_DATE.match(number_format)
    if is_plain or len(number_format) > _LONGEST_FORMAT:
        return in_full(value)
    try:
        formatted = format_value(value, number_format)
    except (ArithmeticError, LookupError, ValueError):
        return in_full(value)
    text = " ".join(formatted.split())
    # Text has no colours, and some formats mark a negative number only in red.
    if formatted.color and isinstance(value, int | float) and value < 0 and not re.search("[-−(]", text):
        return f"-{text}"
    return text or in_full(value)


def with_merged_cells(rows: Sequence[SheetRow], sheet: Sheet, tally: Tally) -> list[SheetRow]:
    """The visible rows, with each merged cell in all the used rows and columns of its range."""
    if not sheet.merged:
        return list(rows)
    # A merged cell shows even if its first row or column is hidden.
    by_number = {row.number: row.values for row in sheet.rows}
    filled = [row._replace(values=dict(row.values)) for row in rows]
    numbers, columns = [row.number for row in rows], sorted({at for row in rows for at in row.values})
    for left, top, right, bottom in sheet.merged:
        down = range(bisect_left(numbers, top), bisect_right(numbers, bottom))
        if not (down and (value := by_number.get(top, {}).get(left))):
            continue
        if across := columns[bisect_left(columns, left) : bisect_right(columns, right)]:
            tally.repeat(value, len(down) * len(across))
            cell = Merged.over(value, numbers[down[0]], across[0], right > left)
            for at in down:
                filled[at].values.update(dict.fromkeys(across, cell))
                filled[at] = filled[at]._replace(last_column=max(filled[at].last_column, across[-1]))
    return filled
