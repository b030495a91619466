"""The values of one field, compared as text, as numbers or as dates."""

import math
import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from numbers import Real

import numpy as np

from graphrag_assets.errors import UsageError
from graphrag_assets.locking import locked_property
from graphrag_assets.retrieval.derived import Mask
from graphrag_assets.retrieval.reader import Scores

_NUMBER = re.compile(r"[+-]?(?:\d+\.?\d*|\.\d+|\d{1,3}(?:,\d{3})+(?:\.\d+)?)(?:e[+-]?\d+)?")
_YEAR_OR_MONTH = re.compile(r"(\d{4})(?:-(\d\d))?")
# 03/04/2024 is not among them: it is two different days.
_DAY_FORMS = ("%Y/%m/%d", "%Y-%m-%d", "%d.%m.%Y", "%B %d, %Y", "%b %d, %Y", "%d %B %Y", "%d %b %Y")
_MAY_BE_A_DAY = re.compile(r"(?=.*\d{4}).{8,40}")
_EXACT = 2**53
_NEVER = math.nan, math.nan


def as_text(value: object) -> str:
    """A CSV file and a command line have no other type."""
    whole = int(value) if isinstance(value, float) and value.is_integer() else value
    return str(whole).strip().casefold()


class FieldValues:
    """The distinct values of a field. Each test gives a mask over them."""

    def __init__(self, name: str, texts: Iterable[str], *, only_dates: bool = False) -> None:
        self.name, self._only_dates = name, only_dates
        self.places = {text: place for place, text in enumerate(dict.fromkeys(texts))}

    def among(self, wanted: Iterable[object]) -> Mask:
        found = np.zeros(len(self.places), bool)
        if isinstance(wanted, range):
            if self.places and np.isnan(self._numbers).all():
                raise self._incomparable(wanted)
            steps = (self._numbers - wanted.start) / wanted.step
            return np.asarray((steps >= 0) & (steps < len(wanted)) & (steps == np.floor(steps)))
        numbers, periods = [], []
        for value in wanted:
            text = as_text(value)
            if (place := self.places.get(text)) is not None:
                found[place] = True
            first, end = _moments(text) if isinstance(value, date) or self.name == "date" else _NEVER
            if not math.isnan(first):
                periods.append((first, end))
            elif self._only_dates:
                raise self._incomparable(value)
            elif isinstance(value, Real | Decimal) and abs(number := _number(text)) < _EXACT:
                numbers.append(number)
        if numbers:
            found |= np.isin(self._numbers, numbers)
        if periods:
            # A moment is in some period if more of them have begun by then than have ended.
            begun, ended = (np.searchsorted(edges, self._starts, "right") for edges in np.sort(periods, 0).T)
            found |= begun > ended
        return found

    def compared(self, operator: str, bound: object) -> Mask:
        """A year, a month or a day stands for all of itself: `$lte "2024"` takes in December."""
        text = as_text(bound)
        number, (first, end) = _number(text), _moments(text)
        test = {"$gt": np.greater, "$gte": np.greater_equal, "$lt": np.less, "$lte": np.less_equal}[operator]
        by_number = ~np.isnan(self._numbers) & (not math.isnan(number))
        by_date = ~np.isnan(self._starts) & ~by_number & (not math.isnan(first))
        if by_number.any() or by_date.any() or (self._only_dates and not math.isnan(first)):
            moment = end if operator in ("$gt", "$lte") else first
            dates = self._starts >= moment if operator in ("$gt", "$gte") else self._starts < moment
            return np.where(by_number, test(self._numbers, number), by_date & dates)
        if not self.places and not self._only_dates:
            return by_number
        raise self._incomparable(bound)

    def _incomparable(self, bound: object) -> UsageError:
        example = f", such as {next(iter(self.places))!r}," if self.places else ""
        return UsageError(
            f"The values of {self.name!r}{example} cannot be compared with {bound!r}. "
            "Both must be numbers, or both dates such as 2024, 2024-03 or 2024-03-31."
        )

    @locked_property
    def _numbers(self) -> Scores:
        return np.array([_number(text) for text in self.places], np.float64)

    @locked_property
    def _starts(self) -> Scores:
        return np.array([_moments(text)[0] for text in self.places], np.float64)


def _number(text: str) -> float:
    return float(text.replace(",", "")) if _NUMBER.fullmatch(text) else math.nan


def _moments(text: str) -> tuple[float, float]:
    """The first second of a date or time, and the one after its last. With no zone, it is in UTC."""
    with suppress(ValueError, OverflowError):
        if match := _YEAR_OR_MONTH.fullmatch(text):
            year, month = int(match[1]), int(match[2] or 12)
            first = datetime(year, month if match[2] else 1, 1, tzinfo=UTC)
            return first.timestamp(), datetime(year + month // 12, month % 12 + 1, 1, tzinfo=UTC).timestamp()
        if _MAY_BE_A_DAY.fullmatch(text) and not _NUMBER.fullmatch(text):
            first = _day_or_time(text)
            first = first if first.tzinfo else first.replace(tzinfo=UTC)
            length = timedelta(microseconds=1) if ":" in text else timedelta(days=1)
            return first.timestamp(), (first + length).timestamp()
    return _NEVER


def _day_or_time(text: str) -> datetime:
    with suppress(ValueError):
        return datetime.fromisoformat(text.upper())
    for form in _DAY_FORMS:
        with suppress(ValueError):
            return datetime.strptime(text, form)
    raise ValueError(text)
