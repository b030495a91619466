"""Month names, and the dates that a text spells out. A form that could mean two dates gives none.

dateparser is not used: it takes 0.4 s to start, and it guesses. It finds February in "Version 1.2 2024".
"""

import re
from collections.abc import Mapping
from datetime import UTC, date, datetime
from functools import cache
from typing import NamedTuple

# English first, then German, French, Spanish, Italian, Portuguese, Dutch, Russian and Ukrainian.
_MONTH_NAMES = (
    "january jan januar jänner janvier enero gennaio janeiro januari январь января січень січня",
    "february feb februar février febrero febbraio fevereiro februari февраль февраля лютий лютого",
    "march mar märz maerz mars marzo março maart март марта березень березня",
    "april apr avril abril aprile апрель апреля квітень квітня",
    "may mai mayo maggio maio mei май мая травень травня",
    "june jun juni juin junio giugno junho июнь июня червень червня",
    "july jul juli juillet julio luglio julho июль июля липень липня",
    "august aug août agosto augustus август августа серпень серпня",
    "september sep sept septembre septiembre settembre setembro сентябрь сентября вересень вересня",
    "october oct oktober okt octobre octubre ottobre outubro октябрь октября жовтень жовтня",
    "november nov novembre noviembre novembro ноябрь ноября листопад листопада",
    "december dec dezember dez décembre diciembre dicembre dezembro декабрь декабря грудень грудня",
)
MONTH_NUMBERS = {name: number for number, names in enumerate(_MONTH_NAMES, 1) for name in names.split()}
"""From 1, by each name and abbreviation in lower case."""
ENGLISH_MONTHS = tuple(names.split()[0] for names in _MONTH_NAMES)
"""In order, and in lower case."""
# Babel knows these. They count only between a day and a year, since "Mart 2020" or "Marca 2020" may be names.
_MORE_LANGUAGES = "be bg ca cs da el et fi hr id lt lv ms nb pl ro sk sl sr sv tr"

_YEAR = r"(?P<year>[12]\d{3})"
# Any word, which is then looked up: a pattern that lists the names is slow to compile.
_MONTH = r"(?<![^\W\d_])(?P<name>[^\W\d_]{3,13})\.?"
_DAY = r"(?P<day>\d\d?)(?:st|nd|rd|th|er|\.)?"
_GAP = r"(?:,?[\s_-]+(?:(?:of|de)\s)?)"
# From the most exact. A later form is not looked for inside an earlier one.
_FORMS = [
    re.compile(rf"(?<!\d){form}(?!\d)", re.IGNORECASE)
    for form in (
        rf"{_YEAR}(?P<mark>[-/._])(?P<month>\d\d?)(?P=mark)(?P<day>\d\d?)",
        rf"{_YEAR} ?[年년] ?(?P<month>\d\d?) ?[月월](?: ?(?P<day>\d\d?) ?[日일])?",
        rf"(?P<first>\d\d?)(?P<mark>[-/._])(?P<second>\d\d?)(?P=mark){_YEAR}",
        rf"{_MONTH}{_GAP}{_DAY}(?:{_GAP}|,){_YEAR}",
        rf"(?P<day_leads>)(?<![^\W_]){_DAY}{_GAP}?{_MONTH}{_GAP}?{_YEAR}",
        rf"{_MONTH} +{_DAY} \d\d:\d\d:\d\d (?:[a-z]{{3,4}} |[+-]\d{{4}} )?{_YEAR}",
        rf"{_YEAR}(?P<mark>[-/ ]){_MONTH}(?P=mark){_DAY}(?![\w:])",
        r"(?P<year>(?:19|20)\d\d)(?P<month>[01]\d)(?P<day>[0-3]\d)",
        rf"{_MONTH}{_GAP}?{_YEAR}",
        rf"(?<![^\W_])(?<!FY[ _-]){_YEAR}[-_](?P<short_month>[01]\d)(?![-_]\d)",
    )
]
_HAS_YEAR = re.compile(r"[12]\d{3}")
# pandas writes a column of years with a gap in it as floats.
_WHOLE_YEAR = re.compile(rf"{_YEAR}(?:\.0)?")
_UNIX_TIME = re.compile(r"(1\d{9})(?:\d{3}|\.\d+)?")


class DateMention(NamedTuple):
    start: int
    end: int
    iso: str | None
    """A month such as `2024-03`, or a day. None if it is ambiguous, as 01/02/2024 is, or does not exist."""


def find_dates(text: str, *, day_first: bool = False) -> list[DateMention]:
    """The months and days that the text names with their year, in order. A year alone is not among them.

    `day_first` reads 01.02.2024 as 1 February, as all but writers of English do. It applies only to dots.
    """
    found = []
    for form in _FORMS:
        if not _HAS_YEAR.search(text):
            break
        kept, position = [], 0
        for match in form.finditer(text):
            parts = match.groupdict()
            if "name" not in parts or _month(parts):
                found.append(DateMention(*match.span(), _iso(parts, day_first)))
                kept += [text[position : match.start()], "\0" * len(match[0])]
                position = match.end()
        text = "".join(kept) + text[position:]
    return sorted(found)


def only_date(text: str, *, day_first: bool = False) -> str | None:
    """The month or day that the text names, unless it names several."""
    found = {mention.iso for mention in find_dates(text, day_first=day_first)}
    return found.pop() if len(found) == 1 else None


def parse_date(value: str, *, day_first: bool = False) -> str | None:
    """The ISO year, month or day in a field that is known to hold a date. It may be a Unix time."""
    if year := _WHOLE_YEAR.fullmatch(value):
        return year["year"]
    if seconds := _UNIX_TIME.fullmatch(value):
        return datetime.fromtimestamp(int(seconds[1]), UTC).date().isoformat()
    return only_date(value, day_first=day_first)


def _month(parts: Mapping[str, str | None]) -> int:
    """0 if the word is no month's name."""
    name = (parts.get("name") or "").lower()
    return MONTH_NUMBERS.get(name) or (_more_months().get(name, 0) if "day_leads" in parts else 0)


@cache
def _more_months() -> dict[str, int]:
    """Less any name of two months: "listopada" is November in Polish and October in Croatian."""
    from babel.dates import get_month_names  # Its data is slow to load, and few texts need it.

    numbers: dict[str, set[int]] = {}
    for language in _MORE_LANGUAGES.split():
        for number, name in get_month_names(locale=language).items():
            numbers.setdefault(name.lower(), set()).add(number)
    return {name: min(months) for name, months in numbers.items() if len(months) == 1}


def _iso(parts: Mapping[str, str | None], day_first: bool) -> str | None:
    numbers = {name: int(value) for name, value in parts.items() if value and value.isdecimal()}
    year, day = numbers["year"], numbers.get("day")
    if "first" in numbers:
        day, month = numbers["first"], numbers["second"]
        if month > 12:
            day, month = month, day
        elif day <= 12 and day != month and not (day_first and parts["mark"] == "."):
            return None
    elif "short_month" in numbers:
        month = numbers["short_month"]
        if month == (year + 1) % 100:  # 2011-12 may be a season.
            return None
    else:
        month = numbers.get("month") or _month(parts)
    try:
        return date(year, month, 1 if day is None else day).isoformat()[: 7 if day is None else 10]
    except ValueError:
        return None
