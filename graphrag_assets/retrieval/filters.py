"""Narrowing a search to the text units whose metadata or built-in fields meet some conditions."""

import json
from collections import defaultdict
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from enum import Enum
from numbers import Real
from pathlib import PurePath
from typing import Self
from uuid import UUID

import numpy as np

from graphrag_assets.errors import UsageError
from graphrag_assets.locking import kept_on, locked_property
from graphrag_assets.nlp.outline import SECTION_SEPARATOR
from graphrag_assets.retrieval.derived import Mask
from graphrag_assets.retrieval.field_values import FieldValues, as_text
from graphrag_assets.retrieval.places import places
from graphrag_assets.retrieval.reader import Reader, Rows

Where = Mapping[str, object]
_OF_DOCUMENTS, _OF_PLACES = ("id", "title", "path"), ("speaker", "section")
_BUILT_IN = (*_OF_DOCUMENTS, "date", *_OF_PLACES)
_OPERATORS = ("$gt", "$gte", "$lt", "$lte", "$ne", "$in", "$eq", "$nin")
_Pairs = list[tuple[int, str]]


@dataclass(frozen=True)
class _Field:
    """The values that its holders have: documents, text units, or the places within text units."""

    values: FieldValues
    holders: Rows
    held: Rows
    """Beside each holder, a value's place. A holder with a list of values comes once for each."""
    count: int

    @classmethod
    def of(cls, name: str, pairs: _Pairs, count: int, *, only_dates: bool = False) -> Self:
        values = FieldValues(name, (text for _, text in pairs), only_dates=only_dates)
        holders = np.array([holder for holder, _ in pairs], np.int64)
        return cls(values, holders, np.array([values.places[text] for _, text in pairs], np.int64), count)

    def meeting(self, wanted: object) -> Mask:
        """One value must meet all the bounds; `$ne` holds where no value is among those given."""
        name = self.values.name
        conditions = _conditions(wanted, name)
        passing, barred = np.ones(len(self.values.places), bool), np.zeros(len(self.values.places), bool)
        for operator, operand in conditions.items():
            if operator in ("$ne", "$nin"):
                barred |= self.values.among(_listed(operand, name))
            elif operator in ("$in", "$eq"):
                passing &= self.values.among(_listed(operand, name))
            else:
                passing &= self.values.compared(operator, _single(operand, name))
        only_bars = set(conditions) <= {"$ne", "$nin"}
        return (self._holding(passing) | only_bars) & ~self._holding(barred)

    def _holding(self, values: Mask) -> Mask:
        found = np.zeros(self.count, bool)
        found[self.holders[values[self.held]]] = True
        return found


class Filters:
    def __init__(self, reader: Reader) -> None:
        self._reader = reader

    def units(self, where: Where | None) -> Mask | None:
        """The text units that meet the conditions on every field."""
        if where is not None and not isinstance(where, Mapping):
            raise UsageError('`where` maps metadata fields to values, such as {"year": 1911}.')
        if not where:
            return None
        reader = self._reader
        allowed, inside = np.ones(len(reader.unit_documents), bool), []
        for name, wanted in where.items():
            if name in self._metadata:
                allowed &= self._by_metadata(name, wanted)
            elif name in _OF_PLACES:
                inside.append(self._built_in(name, wanted))
            else:
                allowed &= self._units_of(name, self._built_in(name, wanted))
        # The speaker must be speaking in that section.
        return allowed & self._units_of("speaker", np.all(inside, axis=0)) if inside else allowed

    def speakers(self, where: Where | None) -> list[str]:
        """Those whom a condition on the built-in `speaker` lets through. A text unit may hold others."""
        if not where or "speaker" not in where or "speaker" in self._metadata:
            return []
        names = places(self._reader)["speaker"].filter(self._built_in("speaker", where["speaker"]))
        return names.drop_nulls().unique().sort().to_list()

    def _by_metadata(self, name: str, wanted: object) -> Mask:
        """A document without the field is judged by the built-in one of that name, if there is one."""
        reader = self._reader
        field = kept_on(
            self, f"own {name}", lambda: _Field.of(name, self._metadata[name], reader.documents.height)
        )
        meeting = field.meeting(wanted)[reader.unit_documents]
        if name in _BUILT_IN:
            with suppress(UsageError):
                otherwise = self._units_of(name, self._built_in(name, wanted))
                return np.where(np.isin(reader.unit_documents, field.holders), meeting, otherwise)
        return meeting

    def _built_in(self, name: str, wanted: object) -> Mask:
        field = kept_on(
            self, f"built-in {name}", lambda: _Field.of(name, *self._pairs(name), only_dates=name == "date")
        )
        return field.meeting(wanted)

    def _units_of(self, name: str, holders: Mask) -> Mask:
        reader = self._reader
        if name in _OF_PLACES:
            units = places(reader)["unit"].to_numpy()[holders]
            return np.asarray(np.bincount(units, minlength=len(reader.unit_documents)) > 0)
        return holders[reader.unit_documents] if name in _OF_DOCUMENTS else holders

    def _pairs(self, name: str) -> tuple[_Pairs, int]:
        """Each holder with each of its values, and how many holders there are."""
        reader = self._reader
        if name not in _BUILT_IN:
            fields = ", ".join(sorted(self._metadata)[:30]) or "none"
            raise UsageError(
                f"No document has the metadata field {name!r}. The fields are: {fields}. "
                f"Built in are: {', '.join(_BUILT_IN)}."
            )
        table = (
            reader.documents if name in _OF_DOCUMENTS else places(reader) if name != "date" else reader.units
        )
        known = [(row, value) for row, value in enumerate(table[name].to_list()) if value]
        if name == "section":
            known = [(row, form) for row, section in known for form in _headings(section)]
        return [(row, as_text(value)) for row, value in known], table.height

    @locked_property
    def _metadata(self) -> dict[str, _Pairs]:
        found: dict[str, _Pairs] = defaultdict(list)
        for row, metadata in enumerate(self._reader.documents["metadata"]):
            for field, held in json.loads(metadata or "{}").items():
                found[field] += [(row, as_text(v)) for v in (held if isinstance(held, list) else [held])]
        return dict(found)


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
