"""The periods that a text spells out, and when each text unit is from.

A text unit has its own date, and its document may report on a quarter or a year. The two can differ: the
call on a fourth quarter is held in the next year.
"""

import json
import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import reduce
from itertools import pairwise

import numpy as np
import polars as pl

from graphrag_assets.locking import locked_property
from graphrag_assets.nlp.dates import find_dates
from graphrag_assets.nlp.sentences import Span
from graphrag_assets.retrieval.reader import Mask, Reader, Rows, per_reader

_ORDINALS = {"first": 1, "1st": 1, "second": 2, "2nd": 2, "third": 3, "3rd": 3, "fourth": 4, "4th": 4}
# In a file name, a capital is all that starts a word: TranscriptFY24Q1.
_START = r"(?:(?<![^\W\d_])|(?-i:(?<=[a-z])(?=[A-Z])))"
_YEAR = r"(?:19|20)\d\d"
_PART = re.compile(
    rf"{_START}(?:fy|fiscal(?:[ _-]year)?|financial year)[ _-]?['’]?(?P<fiscal>{_YEAR}|\d\d)(?!\d)"
    rf"|{_START}(?:q|quarter[ _-])(?P<quarter>[1-4])(?:(?: ?['’]|-)(?P<short>\d\d))?(?!\d)"
    rf"|(?<![^\W_])(?P<leading>[1-4])q(?P<attached>{_YEAR}|\d\d)?(?![^\W_])"
    rf"|(?<![^\W_])(?P<ordinal>{'|'.join(_ORDINALS)})[ _-](?:fiscal )?quarters?(?![^\W_])"
    rf"|(?<![^\W_])(?P<final>(?:last|final) quarter)(?= of (?:fy|fiscal|{_YEAR}))"
    rf"|(?<![^\W_])(?P<half>h[12]|(?:first|second) half)(?=[ _-](?:of )?(?:fy|fiscal|{_YEAR}))"
    rf"|(?<![\d$€£])(?<!\d[.,])(?P<year>{_YEAR})(?!\d|[.,]\d|s\b)",
    re.IGNORECASE,
)
_JOINS = re.compile(r"[\s,_/-]*(?:(?:of|in|for|['’]s) (?:the )?)?(?:calendar )?(?:year )?", re.IGNORECASE)
_UP_TO = re.compile(r"\s*(?:to|through|until|bis|[–-])\s*(?:the )?", re.IGNORECASE)
_BETWEEN = re.compile(r"\bbetween (?:the )?$", re.IGNORECASE)
_OPEN = re.compile(
    r"\b(?:(?P<since>since|seit)|(?P<after>after)|(?P<before>before|prior to)|(?P<until>until)) (?:the )?$",
    re.IGNORECASE,
)
_MAY_REPORT = r"(?i)q[1-4]|[1-4]q|quarter|fy[ _'’-]?\d\d|fiscal|financial year"
_PERIOD_FIELD = r"(?i)(?:fiscal[ _]?)?(?:quarter|year|period)|fy"
_HEADING = re.compile(r"[^\n]{0,120}[^\s.!?:][ \t]*(?:\n|$)")
_NUMBERED_QUESTION = re.compile(r"^\W*q\d(?:$|[:.)] )", re.IGNORECASE)
_ONE_YEAR = r"^\D*((?:19|20)\d\d)\D*$"
_MONTH_LENGTH = 32
"""Days are numbered as if all months were this long, so that a quarter is the same in every year."""
_QUARTER_LENGTH = 3 * _MONTH_LENGTH
_YEAR_LENGTH = 12 * _MONTH_LENGTH
_END_OF_TIME = 10_000 * _YEAR_LENGTH


@dataclass(frozen=True)
class Period:
    span: Span
    """Where the text names it."""
    year: int = 0
    quarter: int = 0
    half: int = 0
    month: int = 0
    day: int = 0
    fiscal: bool = False
    limits: Span | None = None
    """The days of a range, such as "since 2020"."""

    @classmethod
    def of_date(cls, iso: str, span: Span = (0, 0)) -> "Period":
        return cls(span, int(iso[:4]), month=int(iso[5:7] or 0), day=int(iso[8:10] or 0))

    @property
    def days(self) -> Span:
        """The first day and the one after the last. With no year, they are those of the year 0."""
        if self.limits:
            return self.limits
        new_year = self.year * _YEAR_LENGTH
        if self.month:
            first = new_year + (self.month - 1) * _MONTH_LENGTH + max(self.day - 1, 0)
            return first, first + (1 if self.day else _MONTH_LENGTH)
        place, length = (self.quarter, _QUARTER_LENGTH) if self.quarter else (self.half, 2 * _QUARTER_LENGTH)
        first = new_year + max(place - 1, 0) * length
        return first, first + (length if place else _YEAR_LENGTH)

    @property
    def is_reporting(self) -> bool:
        """Whether it is what a report covers, which need not be when the report is dated."""
        return bool(self.fiscal or self.quarter or self.half) and not self.month

    @property
    def label(self) -> str:
        """Such as "Q2 FY2018"."""
        part = f"Q{self.quarter}" if self.quarter else f"H{self.half}" if self.half else ""
        return f"{part} {'FY' * self.fiscal}{self.year or ''}".strip()

    def completed_by(self, other: "Period") -> "Period":
        """Add the parts that only the other has."""
        return Period(
            (self.span[0], other.span[1]),
            self.year or other.year,
            self.quarter or other.quarter,
            self.half or other.half,
            self.month or other.month,
            self.day or other.day,
            self.fiscal if self.year else other.fiscal,
        )


def periods_asked(text: str) -> list[Period]:
    """Read periods as a question means them: "Q1 and Q2 of 2024" share a year; "2020 to 2023" is a range."""
    found = _periods_in(text)
    for place, period in enumerate(found):
        if not period.year and (dated := [other for other in found[place:] + found[::-1] if other.year]):
            found[place] = replace(period, year=dated[0].year, fiscal=dated[0].fiscal)
    for first, last in pairwise(found):
        is_joined = _UP_TO.fullmatch(text, first.span[1], last.span[0])
        is_range = is_joined or _BETWEEN.search(text, 0, first.span[0])
        if is_range and first in found and first.days < last.days:
            whole = replace(first, span=(first.span[0], last.span[1]), limits=(first.days[0], last.days[1]))
            found = [whole if period is first else period for period in found if period is not last]
    return [_opened(period, text) for period in found]


def blanked(text: str, spans: Iterable[Span]) -> str:
    """Put blanks in place of the spans, so that offsets still hold."""
    for start, end in spans:
        text = text[:start] + " " * (end - start) + text[end:]
    return text


def _periods_in(text: str) -> list[Period]:
    """Read each period with its parts brought together: "the first quarter of fiscal 2024" is one."""
    dates = [Period.of_date(iso, (start, end)) for start, end, iso in find_dates(text, day_first=True) if iso]
    parts = map(_part, _PART.finditer(blanked(text, (date.span for date in dates))))
    found: list[Period] = []
    for part in sorted([*dates, *parts], key=lambda period: period.span):
        if found and _JOINS.fullmatch(text, found[-1].span[1], part.span[0]) and _completes(found[-1], part):
            found[-1] = found[-1].completed_by(part)
        else:
            found.append(part)
    return found


def _part(match: re.Match[str]) -> Period:
    def number(*groups: str) -> int:
        return next((int(match[group]) for group in groups if match[group]), 0)

    year = number("fiscal", "short", "attached", "year")
    spelt = _ORDINALS.get((match["ordinal"] or "").lower(), 4 if match["final"] else 0)
    return Period(
        match.span(),
        year=year + (0 if not 0 < year < 100 else 2000 if year < 70 else 1900),
        quarter=number("quarter", "leading") or spelt,
        half=0 if not match["half"] else 1 if match["half"].lower() in ("h1", "first half") else 2,
        fiscal=bool(match["fiscal"]),
    )


def _completes(first: Period, second: Period) -> bool:
    within = [bool(period.quarter or period.half or period.month) for period in (first, second)]
    return not all(within) and not (first.year and second.year)


def _opened(period: Period, text: str) -> Period:
    """Make it a range with one open end, if it follows a word such as "since"."""
    word = _OPEN.search(text, 0, period.span[0])
    if not word or not period.year:
        return period
    first, end = period.days
    limits = {"since": (first, _END_OF_TIME), "after": (end, _END_OF_TIME), "before": (0, first)}
    span = (word.start(), period.span[1])
    return replace(period, span=span, limits=limits.get(str(word.lastgroup), (0, end)))


@dataclass(frozen=True)
class Timeline:
    """Days are pairs for each text unit, as in `Period.days`, and both are 0 where they are not known."""

    dated: Rows
    reported: Rows
    is_fiscal: Mask
    labels: dict[int, str]
    """By document, for those that report on a period."""
    documents: Rows

    def label(self, unit: int) -> str:
        """Such as "Q2 FY2018". It is empty if the document names no period of its own."""
        return self.labels.get(int(self.documents[unit]), "")

    @locked_property
    def reports(self) -> Mask:
        return np.asarray(self.reported[:, 1] > 0)

    @locked_property
    def times(self) -> Rows:
        """Numbers that put text units in order; 0 for one of no known time."""
        # A fiscal year may be months ahead of the calendar, so the two are mixed only where they must be.
        is_dated = self.dated[:, 1] > 0
        by_period = self.reports & ~is_dated if is_dated[self.reports].all() else self.reports
        return np.where(by_period, self.reported[:, 0] + 1, np.where(is_dated, self.dated[:, 0] + 1, 0))

    @locked_property
    def known_share(self) -> float:
        return np.count_nonzero(self.times) / max(len(self.times), 1)

    @locked_property
    def has_several(self) -> bool:
        known = self.times[self.times > 0]
        return bool(len(known) and known.min() < known.max())

    def within(self, period: Period) -> Mask:
        """Find the text units that are from a period, or report on it."""
        dated, reported = _overlaps(self.dated, period), _overlaps(self.reported, period)
        is_dated = self.dated[:, 1] > 0
        if period.is_reporting:
            return np.where(self.reports, reported, dated)
        if period.month:
            return np.where(is_dated, dated, reported)
        # An annual report is dated in the year after its own.
        is_annual = self.reported[:, 1] - self.reported[:, 0] == _YEAR_LENGTH
        either = reported | (dated & ~is_annual)
        # "After 2017" does not take in the months of 2017 that belong to fiscal 2018.
        return np.where(self.is_fiscal & is_dated, dated, either) if period.limits else np.asarray(either)


def _overlaps(days: Rows, period: Period) -> Mask:
    first, end = period.days
    starts, lengths = days[:, 0], days[:, 1] - days[:, 0]
    if period.year:
        return np.asarray((lengths > 0) & (starts < end) & (starts + lengths > first))
    in_year = starts % _YEAR_LENGTH
    return np.asarray((lengths > 0) & (lengths <= _QUARTER_LENGTH) & (first <= in_year) & (in_year < end))


@per_reader
def timeline(reader: Reader) -> Timeline:
    rows, dates = reader.unit_documents, reader.units["date"].fill_null("")
    distinct = dates.unique().sort()
    days = np.array([Period.of_date(date).days if date else (0, 0) for date in distinct], np.int64)
    dated = days.reshape(-1, 2)[distinct.search_sorted(dates).to_numpy()]
    documents = _with_openings(reader)
    periods = _editions(documents) | _quarters(documents)
    reported, is_fiscal = np.zeros((documents.height, 2), np.int64), np.zeros(documents.height, bool)
    for row, period in periods.items():
        reported[row], is_fiscal[row] = period.days, period.fiscal
    labels = {row: period.label for row, period in periods.items()}
    return Timeline(dated, reported[rows], is_fiscal[rows], labels, rows)


def _with_openings(reader: Reader) -> pl.DataFrame:
    """Give each document its row, its first characters, its first date and its number of dates."""
    heads = (
        reader.units.select("date", "start_char", opening=pl.col("text").str.slice(0, 200))
        .with_columns(row=pl.Series(reader.unit_documents, dtype=pl.UInt32))
        .sort("start_char")
        .group_by("row")
        .agg(pl.first("opening", "date"), dates=pl.col("date").drop_nulls().n_unique())
    )
    documents = reader.documents.select("id", "title", "path", "metadata").with_row_index("row")
    return documents.join(heads, on="row", how="left", maintain_order="left")


def _editions(documents: pl.DataFrame) -> dict[int, Period]:
    """Find documents whose titles or paths differ only by a year. A lone "Apollo 1995" reports on nothing."""
    found: dict[int, Period] = {}
    for column in ("path", "title"):
        named = documents.select(
            "row",
            "dates",
            series=pl.col(column).str.replace_all(r"\d+", "0"),
            year=pl.col(column).str.extract(_ONE_YEAR).cast(pl.Int64, strict=False),
        )
        year = pl.col("year")
        is_edition = ((year.n_unique() > 1) & year.is_not_null().all()).over("series")
        # A year's minutes are no annual report: each meeting goes by its own date.
        editions = named.filter(is_edition & (pl.col("dates") < 2))
        found |= {row: Period((0, 0), year) for row, year in editions.select("row", "year").iter_rows()}
    return found


def _quarters(documents: pl.DataFrame) -> dict[int, Period]:
    """Find the quarter or fiscal year in each document's metadata, title, id, path or first line."""
    first_line = pl.col("opening").str.strip_chars_start().str.extract(r"^([^\n]*)")
    names = pl.concat_str("title", "id", "path", first_line, separator="\n", ignore_nulls=True)
    has_field = pl.col("metadata").str.contains(f'"(?:{_PERIOD_FIELD})":')
    found = {}
    candidates = documents.filter(
        names.str.contains(_MAY_REPORT) | (has_field & pl.col("metadata").str.contains(_MAY_REPORT))
    )
    for document in candidates.iter_rows(named=True):
        heading = _HEADING.match((document["opening"] or "").lstrip())
        texts = [_period_fields(document["metadata"]), document["title"], document["id"], document["path"]]
        texts += [heading[0]] if heading else []
        named = [period for text in texts for period in _periods_in(_NUMBERED_QUESTION.sub("", text or ""))]
        if parts := [period for period in named if period.is_reporting]:
            named += [Period.of_date(document["date"])] if document["date"] else []
            years = [Period((0, 0), other.year) for other in named]
            found[document["row"]] = reduce(Period.completed_by, parts + years)
    return found


def _period_fields(metadata: str | None) -> str:
    """Write fields such as `quarter: 1` and `fiscal_year: 2024` as words."""
    fields = json.loads(metadata or "{}").items()
    return " ".join(f"{name} {value}" for name, value in fields if re.fullmatch(_PERIOD_FIELD, name))
