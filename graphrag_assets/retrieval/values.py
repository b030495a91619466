"""The values of one field, read as text, numbers or dates, and which of them meet a condition."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from enum import Enum
from fnmatch import fnmatchcase
from numbers import Real
from pathlib import PurePath
from typing import Any, NamedTuple, Self
from uuid import UUID

import numpy as np
import polars as pl

from graphrag_assets.errors import UsageError
from graphrag_assets.locking import locked_property
from graphrag_assets.nlp.dates import find_dates
from graphrag_assets.nlp.lexicon import HONORIFICS
from graphrag_assets.retrieval.reader import Mask, Rows, Scores
from graphrag_assets.settings import DocumentField

Pairs = list[tuple[int, Any]]
OF_DOCUMENTS = ("id", "title", "path", "later_version_id")
OF_PLACES = ("speaker", "section")
BUILT_IN = (*OF_DOCUMENTS, "date", *OF_PLACES)
_COMPARISONS = {"$gt": np.greater, "$gte": np.greater_equal, "$lt": np.less, "$lte": np.less_equal}
_OPERATORS = (*_COMPARISONS, "$ne", "$in", "$eq", "$nin")
_WITH_POINT = re.compile(r"[+-]?(?:\d+\.?\d*|\.\d+|[1-9]\d{0,2}(?:,\d{3})+(?:\.\d+)?)(?:e[+-]?\d+)?")
_WITH_COMMA = re.compile(r"[+-]?(?:\d+|[1-9]\d{0,2}(?:[. \u00a0\u202f]\d{3})+)(?:,\d+)?")
_PLAIN_NUMBER = r"^(?:-?[0-9]+(?:\.[0-9]+)?|none|)$"
_YEAR_OR_MONTH = re.compile(r"(\d{4})(?:-(\d\d))?")
_YEAR_LAST = re.compile(r"(\d\d?)[-/.](\d\d?)[-/.](\d{4})(?!\d)")
_LONGEST_DATE = 40
"""A longer value is text that mentions a date."""
_EXACT = 2**53
"""Beyond this, two whole numbers can be the same float."""
_SAMPLED = 1000
"""So many of a field's values show whether most are dates, since reading a date is slow."""
_YEARS = range(1000, 10_000)


class _Time(NamedTuple):
    """In seconds. All are NaN for a value that is no date."""

    first: float = math.nan
    end: float = math.nan
    """Just after its last moment."""
    local: float = math.nan
    """The first, by the clock that it was written by. That decides its day, as it does for the indexer."""

    @property
    def is_instant(self) -> bool:
        return self.end - self.first < 1


class Values:
    """The distinct values of a field. Each test gives a mask over them.

    One value can settle how all are read: beside 31/01/2024, 03/04/2024 is in April, and beside 1200,50,
    1.200 is over a thousand.
    """

    def __init__(
        self, name: str, texts: Iterable[str], kind: str | None = None, choices: Sequence[str] = ()
    ) -> None:
        """`kind` is the type of all of them, as a field declares it. Otherwise they show their own."""
        self.name, self.kind, self._choices = name, kind, choices
        self.places = {text: place for place, text in enumerate(dict.fromkeys(texts))}

    def among(self, wanted: Iterable[object]) -> Mask:
        found = np.zeros(len(self.places), bool)
        if isinstance(wanted, range) and self.kind == "date":
            wanted = [year for year in _YEARS if year in wanted]
        elif isinstance(wanted, range):
            if self.places and np.isnan(self.numbers).all():
                raise self._incomparable(wanted)
            steps = (self.numbers - wanted.start) / wanted.step
            return np.asarray((steps >= 0) & (steps < len(wanted)) & (steps == np.floor(steps)))
        numbers, times = [], []
        for value in wanted:
            if value is None and self.kind:
                continue
            text = as_text(value)
            if self.kind == "boolean" and text not in ("true", "false"):
                raise UsageError(f"The field {self.name!r} is true or false, not {value!r}.")
            if self._choices and text not in map(as_text, self._choices):
                choices = ", ".join(map(repr, self._choices))
                raise UsageError(f"The field {self.name!r} is one of {choices}, not {value!r}.")
            if self.kind == "number" and math.isnan(_number(text)):
                raise self._incomparable(value)
            found[self._spelt(text)] = True
            may_be_a_date = isinstance(value, date) or self._holds_dates
            if may_be_a_date and not math.isnan((time := _time(self.iso(text))).first):
                times.append(time)
            elif self.kind == "date":
                raise self._incomparable(value)
            # As text, 2.10 is not 2.1, and 007 is not 7.
            is_number = isinstance(value, Real | Decimal) or self.kind == "number" or self._has_decimal_commas
            if is_number and abs(number := _number(text)) < _EXACT:
                numbers.append(number)
        if numbers:
            found |= np.isin(self.numbers, numbers)
        for is_instant in {time.is_instant for time in times}:
            edges = np.sort([time[:2] for time in times if time.is_instant == is_instant], 0).T
            # A moment is in some period if more of them have begun by then than have ended.
            begun, ended = (np.searchsorted(edge, self._starts(is_instant), "right") for edge in edges)
            found |= begun > ended
        return found

    def compared(self, operator: str, bound: object) -> Mask:
        """A year, a month or a day stands for all of itself: `$lte "2024"` takes in December."""
        text = as_text(bound)
        number, time = _number(text), _time(self.iso(text))
        is_date = not math.isnan(time.first) and self.kind != "number"
        by_number = ~np.isnan(self.numbers) & (not math.isnan(number))
        # 5000 could be a year, but a column of numbers need not be read as dates for that.
        needs_dates = is_date and not by_number.all()
        starts = self._starts(time.is_instant) if needs_dates else np.full(len(self.places), math.nan)
        by_date = ~np.isnan(starts) & ~by_number
        if by_number.any() or by_date.any() or (self.kind == "date" and is_date):
            moment = time.end if operator in ("$gt", "$lte") else time.first
            dates = starts >= moment if operator in ("$gt", "$gte") else starts < moment
            return np.where(by_number, _COMPARISONS[operator](self.numbers, number), by_date & dates)
        if not self.places and self.kind != "date":
            return by_number
        raise self._incomparable(bound)

    @locked_property
    def ranks(self) -> Scores:
        """They order the values as numbers or dates, if most are such, or else as text. NaN has no place."""
        if 2 * np.count_nonzero(~np.isnan(self.numbers)) > len(self.places):
            return self.numbers
        if self._holds_dates:
            return self._starts(True)
        return pl.Series(list(self.places), dtype=pl.String).rank().cast(pl.Float64).to_numpy()

    def iso(self, text: str) -> str:
        """Write a date as ISO 8601 does, and return any other text as it is."""
        if len(text) > _LONGEST_DATE or _WITH_POINT.fullmatch(text) or not math.isnan(_time(text).first):
            return text
        if (parts := _YEAR_LAST.match(text)) and self._is_day_first is not None:
            day, month = (parts[1], parts[2]) if self._is_day_first else (parts[2], parts[1])
            text = f"{parts[3]}-{month}-{day}{text[parts.end() :]}"
        found = find_dates(text, day_first=True)
        if len(found) != 1 or not (iso := found[0].iso):
            return text
        with_time = iso + text[found[0].end :]
        return iso if math.isnan(_time(with_time).first) else with_time

    def _spelt(self, text: str) -> list[int]:
        if self.name == "path" and "*" in text:
            # Brackets are common in file names, so they stand for themselves.
            pattern = text.replace("[", "[[]")
            return [place for path, place in self.places.items() if fnmatchcase(path, pattern)]
        form = without_titles(text) if self.name == "speaker" and text not in self.places else text
        return [self.places[form]] if form in self.places else []

    def _starts(self, is_instant: bool) -> Scores:
        return self._times[:, 0 if is_instant else 2]

    def _incomparable(self, bound: object) -> UsageError:
        example = f", such as {next(iter(self.places))!r}," if self.places else ""
        return UsageError(
            f"The values of {self.name!r}{example} cannot be compared with {bound!r}. "
            "Both must be numbers, or both dates such as 2024, 2024-03 or 2024-03-31."
        )

    @locked_property
    def numbers(self) -> Scores:
        """NaN for a value that is none, such as a date that gives only its year."""
        if self.kind == "date":
            return np.full(len(self.places), math.nan)
        if self._are_plain_numbers:
            return pl.Series(list(self.places), dtype=pl.String).cast(pl.Float64, strict=False).to_numpy()
        return np.array([_number(text, self._has_decimal_commas) for text in self.places], np.float64)

    @locked_property
    def _times(self) -> Scores:
        return np.array([_time(self.iso(text)) for text in self.places], np.float64).reshape(-1, 3)

    @locked_property
    def _holds_dates(self) -> bool:
        if self.kind:
            return self.kind == "date"
        if self.name in BUILT_IN:
            return self.name == "date"
        sample = list(self.places)[:: len(self.places) // _SAMPLED + 1]
        return 2 * sum(not math.isnan(_time(self.iso(text)).first) for text in sample) > len(sample)

    @locked_property
    def _are_plain_numbers(self) -> bool:
        """Those need no rules, so a long column of them is read at once."""
        return bool(pl.Series(list(self.places), dtype=pl.String).str.contains(_PLAIN_NUMBER).all())

    @locked_property
    def _has_decimal_commas(self) -> bool:
        if self._are_plain_numbers:
            return False
        readings = {(bool(_WITH_COMMA.fullmatch(t)), bool(_WITH_POINT.fullmatch(t))) for t in self.places}
        return (True, False) in readings and (False, True) not in readings

    @locked_property
    def _is_day_first(self) -> bool | None:
        """None if no value shows it, or if values differ."""
        dates = [(int(parts[1]), int(parts[2])) for parts in map(_YEAR_LAST.match, self.places) if parts]
        shown = {first > 12 for first, second in dates if max(first, second) > 12}
        return shown.pop() if len(shown) == 1 else None


@dataclass(frozen=True)
class Field:
    """The values that its holders have: documents, text units, or the places within text units."""

    values: Values
    holders: Rows
    held: Rows
    """Beside each holder, a value's place. A holder with a list of values comes once for each."""
    count: int
    written: list[Any]
    """Beside each holder, its value as it was given."""

    @classmethod
    def of(cls, name: str, pairs: Pairs, count: int, kind: str | None = None) -> Self:
        written = [value for _, value in pairs]
        texts = list(map(as_text, written))
        values = Values(name, texts, kind)
        holders = np.array([holder for holder, _ in pairs], np.int64)
        return cls(
            values, holders, np.array([values.places[text] for text in texts], np.int64), count, written
        )

    @classmethod
    def declared(cls, name: str, field: DocumentField, found: pl.DataFrame, count: int) -> Self:
        """From rows of `field_values`. Each distinct value is read once."""
        distinct = found["value"].unique(maintain_order=True)
        written = [typed(value, field.type) for value in distinct]
        texts = list(map(as_text, written))
        values = Values(name, texts, field.type, field.choices)
        items = found["value"].cast(pl.Enum(distinct)).to_physical().to_numpy()
        held = np.array([values.places[text] for text in texts], np.int64)[items]
        return cls(values, found["row"].to_numpy(), held, count, np.array(written, object)[items].tolist())

    def meeting(self, wanted: object) -> Mask:
        """One value must meet all the bounds; `$ne` holds where no value is among those given.

        `None` stands for having no value.
        """
        name = self.values.name
        conditions = _conditions(wanted, name)
        passing, barred = np.ones(len(self.values.places), bool), np.zeros(len(self.values.places), bool)
        takes_none = True
        for operator, operand in conditions.items():
            if operator in _COMPARISONS:
                passing &= self.values.compared(operator, _single(operand, name))
                takes_none = False
                continue
            listed = _listed(operand, name)
            has_none = not isinstance(listed, range) and None in listed
            if operator in ("$ne", "$nin"):
                barred |= self.values.among(listed)
                takes_none &= not has_none
            else:
                passing &= self.values.among(listed)
                takes_none &= has_none
        without = ~self._holding(np.ones(len(passing), bool))
        return (self._holding(passing) | (without & takes_none)) & ~self._holding(barred)

    @locked_property
    def known(self) -> pl.DataFrame:
        """Each holder's `row`, with a value's `place` and its `item` in `written`. A blank is no value."""
        has_value = pl.Series([value is not None and value != "" for value in self.written], dtype=pl.Boolean)
        return (
            pl.DataFrame({"row": self.holders, "place": self.held}).with_row_index("item").filter(has_value)
        )

    def _holding(self, values: Mask) -> Mask:
        found = np.zeros(self.count, bool)
        found[self.holders[values[self.held]]] = True
        return found


def typed(value: str, kind: str) -> str | float | bool:
    """A value of `field_values`, as its field's type. A date stays text, since it may be only a year."""
    if kind == "number":
        return int(value) if value.lstrip("-").isdecimal() else float(value)
    return value == "true" if kind == "boolean" else value


def as_text(value: object) -> str:
    """A CSV file and a command line have no other type."""
    whole = int(value) if isinstance(value, float) and value.is_integer() else value
    return str(whole).strip().casefold()


def _number(text: str, prefers_comma: bool = False) -> float:
    """`prefers_comma` decides 1,200 and 1.200, which can be read both ways."""
    has_point = _WITH_POINT.fullmatch(text)
    if _WITH_COMMA.fullmatch(text) and (prefers_comma or not has_point):
        return float("".join(text.split()).replace(".", "").replace(",", "."))
    return float(text.replace(",", "")) if has_point else math.nan


def _time(iso: str) -> _Time:
    """Read a year, a month, a day or a time. With no zone, it is in UTC."""
    with suppress(ValueError, OverflowError):
        if match := _YEAR_OR_MONTH.fullmatch(iso):
            year, month = int(match[1]), int(match[2] or 12)
            first = datetime(year, month if match[2] else 1, 1, tzinfo=UTC).timestamp()
            return _Time(
                first, datetime(year + month // 12, month % 12 + 1, 1, tzinfo=UTC).timestamp(), first
            )
        if _YEAR_OR_MONTH.match(iso) and iso[4:5] == "-":
            written = datetime.fromisoformat(iso.upper())
            moment = written if written.tzinfo else written.replace(tzinfo=UTC)
            end = moment + (timedelta(microseconds=1) if ":" in iso else timedelta(days=1))
            return _Time(moment.timestamp(), end.timestamp(), written.replace(tzinfo=UTC).timestamp())
    return _Time()


def without_titles(name: str) -> str:
    return " ".join(word for word in name.split() if word.rstrip(".") not in HONORIFICS)


def _conditions(wanted: object, name: str) -> Mapping[str, object]:
    if not isinstance(wanted, Mapping):
        return {"$in": wanted}
    if not wanted or any(operator not in _OPERATORS for operator in wanted):
        raise UsageError(
            f"The filter on {name!r} is {dict(wanted)!r}. The operators are: {', '.join(_OPERATORS)}."
        )
    return wanted


def _listed(operand: object, name: str) -> Iterable[object]:
    if isinstance(operand, range):
        return operand
    if isinstance(operand, np.ndarray):
        operand = list(operand.ravel())
    if isinstance(operand, str | bytes | Mapping) or not isinstance(operand, Iterable):
        return [_single(operand, name)]
    if iter(operand) is operand:
        raise UsageError(f"The filter on {name!r} is an iterator, which can be read only once. Pass a list.")
    return [_single(item, name) for item in operand]


def _single(value: object, name: str) -> object:
    if isinstance(value, np.datetime64):
        return str(value)
    if isinstance(value, np.generic | Enum):
        value = value.item() if isinstance(value, np.generic) else value.value
    if value is None or isinstance(value, str | Real | Decimal | date | PurePath | UUID):
        return value
    raise UsageError(f"The filter on {name!r} has {value!r} where it needs one text, number or date.")
