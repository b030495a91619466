"""The periods that a question or a document's name spells out: Q1, fiscal year 2024, March 2023."""

import re
from dataclasses import dataclass, replace
from itertools import pairwise

from graphrag_assets.nlp.sentences import Span

_MONTH_NAMES = (
    "january jan januar|february feb februar|march mar märz|april apr|may mai|june jun juni|july jul juli|"
    "august aug|september sep sept|october oct oktober|november nov|december dec dezember"
)
_MONTHS = {name: month for month, names in enumerate(_MONTH_NAMES.split("|"), 1) for name in names.split()}
_ORDINALS = [
    r"first|1st|erste[nms]?|1\.",
    r"second|2nd|zweite[nms]?|2\.",
    r"third|3rd|dritte[nms]?|3\.",
    r"fourth|4th|vierte[nms]?|4\.",
]
_ORDINAL = "|".join(_ORDINALS)
# In a file name, a capital is all that starts a word: TranscriptFY24Q1.
_START = r"(?:(?<![^\W\d_])|(?-i:(?<=[a-z])(?=[A-Z])))"
_YEAR = r"(?:19|20)\d\d"
_PART = re.compile(
    rf"{_START}(?:fy|fiscal(?:[ _-]year)?|financial year|geschäftsjahr(?:es)?)[ _-]?['’]?"
    rf"(?P<fiscal>{_YEAR}|\d\d)(?!\d)"
    rf"|{_START}(?:q|quarter[ _-]|quartal )(?P<quarter>[1-4])(?:(?: ?['’]|-)(?P<short>\d\d))?(?!\d)"
    rf"|(?<![^\W_])(?P<leading>[1-4])q(?P<attached>{_YEAR}|\d\d)?(?![^\W_])"
    rf"|(?<![^\W_])(?P<ordinal>{_ORDINAL})[ _-](?:fiscal )?(?:quarter|quartals?)(?![^\W_])"
    rf"|(?<![^\W_])(?P<final>(?:last|final) quarter)(?= of (?:fy|fiscal|{_YEAR}))"
    rf"|(?<![^\W_])(?P<half>h[12]|(?:first|second) half)(?=[ _-](?:of )?(?:fy|fiscal|{_YEAR}))"
    rf"|(?<![^\W_])(?:(?P<day>[0-3]?\d)(?:st|nd|rd|th|\.)? )?(?P<month>{'|'.join(_MONTHS)})\.?"
    rf"(?: (?P<later_day>[0-3]?\d)(?:st|nd|rd|th)?)?(?=,?[ _-](?:of )?{_YEAR}(?!\d))"
    rf"|(?<!\d)(?P<iso>{_YEAR})-(?P<iso_month>0[1-9]|1[0-2])(?:-(?P<iso_day>[0-3]\d))?(?!\d)"
    rf"|(?<![\d$€£])(?<!\d[.,])(?P<year>{_YEAR})(?!\d|[.,]\d|s\b)",
    re.IGNORECASE,
)
_JOINS = re.compile(r"[\s,_/-]*(?:(?:of|in|for|des|im|['’]s) (?:the )?)?(?:calendar )?(?:year )?", re.I)
_UP_TO = re.compile(r"\s*(?:to|through|until|bis|[–-])\s*(?:the )?", re.IGNORECASE)
_BETWEEN = re.compile(r"\b(?:between|zwischen) (?:the )?$", re.IGNORECASE)
_OPEN = re.compile(
    r"\b(?:(?P<since>since|seit)|(?P<after>after)|(?P<before>before|prior to)|(?P<until>until)) (?:the )?$",
    re.IGNORECASE,
)
_MONTH_LENGTH = 32
YEAR, QUARTER, _END_OF_TIME = 12 * _MONTH_LENGTH, 3 * _MONTH_LENGTH, 10_000 * 12 * _MONTH_LENGTH


def day_number(year: int, month: int = 1, day: int = 1) -> int:
    """It keeps the order of days. All months have one length, so that a quarter is the same in every year."""
    return year * YEAR + (month - 1) * _MONTH_LENGTH + day - 1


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

    @property
    def days(self) -> Span:
        """The first and the one after the last. With no year, they are those of the year 0."""
        if self.limits:
            return self.limits
        if self.month:
            first = day_number(self.year, self.month, self.day or 1)
            return first, first + (1 if self.day else _MONTH_LENGTH)
        place, length = (self.quarter, QUARTER) if self.quarter else (self.half, 2 * QUARTER)
        first = day_number(self.year) + max(place - 1, 0) * length
        return first, first + (length if place else YEAR)

    @property
    def is_reporting(self) -> bool:
        """It is what a report covers, which need not be when the report is dated."""
        return bool(self.fiscal or self.quarter or self.half) and not self.month


def periods_in(text: str) -> list[Period]:
    """Each period by itself, with its parts brought together: "the first quarter of fiscal 2024" is one."""
    found: list[Period] = []
    for part in map(_part, _PART.finditer(text)):
        if found and _JOINS.fullmatch(text, found[-1].span[1], part.span[0]) and _completes(found[-1], part):
            found[-1] = joined(found[-1], part)
        else:
            found.append(part)
    return found


def periods_asked(text: str) -> list[Period]:
    """As a question means them: "Q1 and Q2 of 2024" share the year, and "2020 to 2023" is one range."""
    found = periods_in(text)
    for place, period in enumerate(found):
        if not period.year and (dated := [other for other in found[place:] + found[::-1] if other.year]):
            found[place] = replace(period, year=dated[0].year, fiscal=dated[0].fiscal)
    for first, last in pairwise(found):
        is_range = _UP_TO.fullmatch(text, first.span[1], last.span[0]) or _BETWEEN.search(
            text, 0, first.span[0]
        )
        if is_range and first in found and first.days < last.days:
            whole = replace(first, span=(first.span[0], last.span[1]), limits=(first.days[0], last.days[1]))
            found = [whole if period is first else period for period in found if period is not last]
    return [_opened(period, text) for period in found]


def joined(first: Period, second: Period) -> Period:
    """The first, with the parts that only the second has."""
    return Period(
        (first.span[0], second.span[1]),
        first.year or second.year,
        first.quarter or second.quarter,
        first.half or second.half,
        first.month or second.month,
        first.day or second.day,
        first.fiscal if first.year else second.fiscal,
    )


def _completes(first: Period, second: Period) -> bool:
    within = [bool(period.quarter or period.half or period.month) for period in (first, second)]
    return not all(within) and not (first.year and second.year)


def _opened(period: Period, text: str) -> Period:
    word = _OPEN.search(text, 0, period.span[0])
    if not word or not period.year:
        return period
    first, end = period.days
    limits = {"since": (first, _END_OF_TIME), "after": (end, _END_OF_TIME), "before": (0, first)}
    return replace(
        period, span=(word.start(), period.span[1]), limits=limits.get(str(word.lastgroup), (0, end))
    )


def _part(match: re.Match[str]) -> Period:
    def number(*groups: str) -> int:
        return next((int(match[group]) for group in groups if match[group]), 0)

    year = number("fiscal", "short", "attached", "iso", "year")
    spelt = (n for n, forms in enumerate(_ORDINALS, 1) if re.fullmatch(forms, match["ordinal"] or "", re.I))
    return Period(
        match.span(),
        year=year + (0 if not 0 < year < 100 else 2000 if year < 70 else 1900),
        quarter=number("quarter", "leading") or next(spelt, 4 if match["final"] else 0),
        half=0 if not match["half"] else 1 if match["half"].lower() in ("h1", "first half") else 2,
        month=_MONTHS.get((match["month"] or "").casefold()) or number("iso_month"),
        day=number("day", "later_day", "iso_day"),
        fiscal=bool(match["fiscal"]),
    )
