"""The values of metadata, declared fields and built-in fields, and what meets a filter on them."""

import json
import math
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from enum import Enum
from fnmatch import fnmatchcase
from itertools import chain
from numbers import Real
from pathlib import PurePath
from typing import Any, NamedTuple, Self
from uuid import UUID

import numpy as np
import polars as pl

from graphrag_assets.errors import UsageError
from graphrag_assets.locking import kept_on, locked_property
from graphrag_assets.nlp.dates import find_dates
from graphrag_assets.nlp.lexicon import HONORIFICS
from graphrag_assets.nlp.outline import SECTION_SEPARATOR
from graphrag_assets.nlp.terms import phrase
from graphrag_assets.retrieval.reader import Mask, Reader, Rows, Scores
from graphrag_assets.retrieval.writer import PAGE_LABELS
from graphrag_assets.settings import DocumentField

Where = Mapping[str, object]
_Pairs = list[tuple[int, Any]]
_OF_DOCUMENTS = ("id", "title", "path", "later_version_id")
_OF_PLACES = ("speaker", "section")
_BUILT_IN = (*_OF_DOCUMENTS, "date", *_OF_PLACES)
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
_DATE_PARTS = {"year": 4, "month": 7}
"""What documents can also be grouped by, with the length of that start of a date."""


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


class _Values:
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
            text = _as_text(value)
            if self.kind == "boolean" and text not in ("true", "false"):
                raise UsageError(f"The field {self.name!r} is true or false, not {value!r}.")
            if self._choices and text not in map(_as_text, self._choices):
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
        text = _as_text(bound)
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
        form = _without_titles(text) if self.name == "speaker" and text not in self.places else text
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
        if self.name in _BUILT_IN:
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

    values: _Values
    holders: Rows
    held: Rows
    """Beside each holder, a value's place. A holder with a list of values comes once for each."""
    count: int
    written: list[Any]
    """Beside each holder, its value as it was given."""

    @classmethod
    def of(cls, name: str, pairs: _Pairs, count: int, kind: str | None = None) -> Self:
        written = [value for _, value in pairs]
        texts = list(map(_as_text, written))
        values = _Values(name, texts, kind)
        holders = np.array([holder for holder, _ in pairs], np.int64)
        return cls(
            values, holders, np.array([values.places[text] for text in texts], np.int64), count, written
        )

    @classmethod
    def declared(cls, name: str, field: DocumentField, found: pl.DataFrame, count: int) -> Self:
        """From rows of `field_values`. Each distinct value is read once."""
        distinct = found["value"].unique(maintain_order=True)
        written = [typed(value, field.type) for value in distinct]
        texts = list(map(_as_text, written))
        values = _Values(name, texts, field.type, field.choices)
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


class Filters:
    def __init__(self, reader: Reader) -> None:
        self._reader = reader

    def units(self, where: Where | None) -> Mask | None:
        """The text units that meet the conditions on every field."""
        if where is None or where == {}:
            return None
        documents, units = self.matching(where)
        return np.asarray(documents[self._reader.unit_documents] & (True if units is None else units))

    def matching(self, where: Where | None) -> tuple[Mask, Mask | None]:
        """The documents that meet the conditions on documents, and the same for text units, if any."""
        if where is not None and not isinstance(where, Mapping):
            raise UsageError('`where` maps metadata fields to values, such as {"year": 1911}.')
        documents, units, inside = np.ones(self._reader.documents.height, bool), list[Mask](), list[Mask]()
        for given, wanted in (where or {}).items():
            name = self.name_of(given)
            if name in self.declared:
                documents &= self._declared(name).meeting(wanted)
            elif name in self._metadata_names and name not in _BUILT_IN:
                documents &= self._own(name).meeting(wanted)
            elif name in self._metadata_names and name != "date":
                units.append(self._by_both(name, wanted))
            elif name in _OF_DOCUMENTS:
                documents &= self._built_in(name, wanted)
            else:
                (inside if name in _OF_PLACES else units).append(self._built_in(name, wanted))
        if inside:
            # The speaker must be speaking in that section.
            units.append(self._units_of("speaker", np.all(inside, axis=0)))
        return documents, np.all(units, axis=0) if units else None

    def name_of(self, given: object, also: Sequence[str] = ()) -> str:
        """The field of that name, or else the only one that differs just in case, spaces, _ and -."""
        # The metadata's names come last, since all of it must be read for them.
        if isinstance(given, str) and (
            given in (*self.declared, *_BUILT_IN) or given in self._metadata_names
        ):
            return given
        known = dict.fromkeys([*self.declared, *self._metadata_names, *_BUILT_IN, *also])
        if given in also:
            return str(given)
        if len(alike := [name for name in known if _bare(name) == _bare(str(given))]) == 1:
            return alike[0]
        fields = ", ".join([*self.declared, *sorted(self._metadata_names)][:30]) or "none"
        raise UsageError(
            f"No document has the metadata field {given!r}. The fields are: {fields}. "
            f"Built in are: {', '.join([*_BUILT_IN, *also])}."
        )

    def column(self, given: str) -> Field:
        """A field's values for each document, to order, group or add up."""
        name = self.name_of(given, [*_DATE_PARTS])
        if name in self.declared:
            return self._declared(name)
        if name in self._metadata_names and name != "date":
            return self._own(name)
        return kept_on(self, f"column {name}", lambda: self._built_in_column(name))

    @locked_property
    def declared(self) -> dict[str, DocumentField]:
        """The fields that a model filled. Each hides metadata of the same name."""
        return self._reader.snapshot.settings.fields

    @property
    def names(self) -> list[str]:
        """Of the declared fields and the metadata."""
        return list(dict.fromkeys([*self.declared, *self._metadata_names]))

    def speakers(self, where: Where | None) -> list[str]:
        """Those whom a condition on the built-in `speaker` lets through. A text unit may hold others."""
        where = {self.name_of(name): wanted for name, wanted in (where or {}).items()}
        if "speaker" not in where or "speaker" in self.names:
            return []
        names = self._reader.places["speaker"].filter(self._built_in("speaker", where["speaker"]))
        return names.drop_nulls().unique().sort().to_list()

    def _declared(self, name: str) -> Field:
        def read() -> Field:
            found = self._reader.field_values.filter(field=name, status="found")
            return Field.declared(name, self.declared[name], found, self._reader.documents.height)

        return kept_on(self, f"declared {name}", read)

    def _own(self, name: str) -> Field:
        count = self._reader.documents.height
        return kept_on(self, f"own {name}", lambda: Field.of(name, self._in_metadata(name), count))

    def _by_both(self, name: str, wanted: object) -> Mask:
        """A document without this metadata is judged by the built-in field of that name."""
        field, documents = self._own(name), self._reader.unit_documents
        meeting = field.meeting(wanted)[documents]
        with suppress(UsageError):
            otherwise = self._units_of(name, self._built_in(name, wanted))
            return np.where(np.isin(documents, field.holders), meeting, otherwise)
        return meeting

    def _built_in(self, name: str, wanted: object) -> Mask:
        kind = "date" if name == "date" and name not in self._metadata_names else None
        return kept_on(self, f"built-in {name}", lambda: Field.of(name, *self._pairs(name), kind)).meeting(
            wanted
        )

    def _built_in_column(self, name: str) -> Field:
        reader, is_date = self._reader, name == "date" or name in _DATE_PARTS
        if name in _OF_PLACES:
            rows = pl.Series(reader.unit_documents[reader.places["unit"]])
            pairs = reader.places.select(rows, name).drop_nulls().unique(maintain_order=True).rows()
        elif is_date:
            pairs = _known(reader.document_dates.str.slice(0, _DATE_PARTS.get(name)))
        else:
            pairs = _known(self._of_documents(name))
        return Field.of(name, pairs, reader.documents.height, "date" if is_date else None)

    def _of_documents(self, name: str) -> pl.Series:
        documents, later = self._reader.documents, self._reader.later_versions
        if name == "later_version_id":
            return documents["id"].replace_strict(later, default=None, return_dtype=pl.String)
        return documents[name]

    def _units_of(self, name: str, holders: Mask) -> Mask:
        reader = self._reader
        if name in _OF_PLACES:
            units = reader.places["unit"].to_numpy()[holders]
            return np.asarray(np.bincount(units, minlength=len(reader.unit_documents)) > 0)
        return holders[reader.unit_documents] if name in _OF_DOCUMENTS else holders

    def _pairs(self, name: str) -> tuple[_Pairs, int]:
        """Each holder with each of its values, and how many holders there are."""
        reader = self._reader
        if name == "date":
            return self._dates(), reader.units.height
        table = reader.documents if name in _OF_DOCUMENTS else reader.places
        known = _known(self._of_documents(name) if name in _OF_DOCUMENTS else table[name])
        if name == "section":
            known = [(row, form) for row, section in known for form in _headings(section)]
        elif name == "speaker":
            names, documents = self._speakers_names(), reader.unit_documents[table["unit"]].tolist()
            known = [(row, form) for row, speaker in known for form in names[documents[row], speaker]]
        return known, table.height

    def _dates(self) -> _Pairs:
        """Each text unit's date. Its document's field `date` serves where that is more exact, or is all."""
        reader, stated = self._reader, self._in_metadata("date")
        texts = [_as_text(value) for _, value in stated]
        column = _Values("date", texts)
        written = {text: column.iso(text) for text in column.places}
        own = pl.DataFrame(
            {"row": [row for row, _ in stated], "own": [written[text] for text in texts]},
            {"row": pl.Int64, "own": pl.String},
        )
        units = reader.units.select(
            pl.col("date").fill_null(""), row=pl.Series(reader.unit_documents, dtype=pl.Int64)
        )
        units = units.with_row_index("unit")
        agreeing = units.join(own, on="row").filter(pl.col("own").str.starts_with(pl.col("date")))
        dated = units.join(agreeing.select("unit", "own"), on="unit", how="left", maintain_order="left")
        return dated.select("unit", date=pl.coalesce("own", "date")).filter(pl.col("date") != "").rows()

    def _speakers_names(self) -> dict[tuple[int, str], set[str]]:
        """Find all that each speaker of each document goes by, since the indexer gives them one name."""
        reader = self._reader
        documents = pl.Series(reader.unit_documents[reader.places["unit"]])
        speakers = reader.places.select(documents, "speaker").drop_nulls().unique().rows()
        parts = {speaker: _without_titles(_as_text(speaker)).split() for _, speaker in speakers}
        ends = {speaker: {*name[:1], *name[-1:]} for speaker, name in parts.items()}
        uses = Counter((document, word) for document, speaker in speakers for word in ends[speaker])
        aliases = {}
        for speaker, owner in zip(parts, reader.names.find(map(phrase, parts)), strict=True):
            entities = reader.names.lists[owner][0].tolist()
            aliases[speaker] = reader.names_of(entities[0]) if len(entities) == 1 else []
        names = {}
        for document, speaker in speakers:
            # "Berg" means no one in a document in which two Bergs speak.
            short = (word for word in ends[speaker] if uses[document, word] == 1)
            others = (alias for alias in aliases[speaker] if not uses[document, _as_text(alias)])
            names[document, speaker] = {speaker, *short, *others}
        return names

    def _in_metadata(self, name: str) -> _Pairs:
        held = [(row, metadata[name]) for row, metadata in enumerate(self._metadata) if name in metadata]
        if not any(isinstance(value, list) for _, value in held):
            return held
        return [
            (row, item) for row, value in held for item in (value if isinstance(value, list) else [value])
        ]

    @locked_property
    def _metadata(self) -> list[dict[str, Any]]:
        texts = self._reader.documents["metadata"].fill_null("{}").to_list()
        return list(json.loads(f"[{','.join(texts)}]"))

    @locked_property
    def _metadata_names(self) -> dict[str, None]:
        names = dict.fromkeys(chain.from_iterable(self._metadata))
        names.pop(PAGE_LABELS, None)
        return names


def typed(value: str, kind: str) -> str | float | bool:
    """A value of `field_values`, as its field's type. A date stays text, since it may be only a year."""
    if kind == "number":
        return int(value) if value.lstrip("-").isdecimal() else float(value)
    return value == "true" if kind == "boolean" else value


def _known(column: pl.Series) -> _Pairs:
    return [(row, value) for row, value in enumerate(column.to_list()) if value]


def _bare(name: str) -> str:
    return re.sub(r"[ _-]", "", name.casefold())


def _as_text(value: object) -> str:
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


def _without_titles(name: str) -> str:
    return " ".join(word for word in name.split() if word.rstrip(".") not in HONORIFICS)


def _headings(section: str) -> set[str]:
    """A section goes by each heading above it, and by each run of them."""
    path = section.split(SECTION_SEPARATOR)
    return {SECTION_SEPARATOR.join(path[a:b]) for a in range(len(path)) for b in range(a + 1, len(path) + 1)}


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
