"""Narrowing a search to the documents whose metadata has given values."""

import json
from collections import defaultdict
from collections.abc import Mapping
from functools import cached_property

import numpy as np

from graphrag_assets.errors import UsageError
from graphrag_assets.search.reader import Reader
from graphrag_assets.search.signals import Mask

Where = Mapping[str, object]


class Filters:
    def __init__(self, reader: Reader) -> None:
        self._reader = reader

    def units(self, where: Where | None) -> Mask | None:
        """The text units whose document has every field with the value given, or with one of a list."""
        if where is not None and not isinstance(where, Mapping):
            raise UsageError('`where` maps metadata fields to values, such as {"year": 1911}.')
        if not where:
            return None
        allowed = np.ones(self._reader.documents.height, bool)
        for field, wanted in where.items():
            if field not in self._documents:
                fields = ", ".join(sorted(self._documents)[:30]) or "none"
                raise UsageError(f"No document has the metadata field {field!r}. The fields are: {fields}.")
            matching = np.zeros_like(allowed)
            for value in _values(wanted):
                matching[self._documents[field].get(value, [])] = True
            allowed &= matching
        return allowed[self._reader.unit_documents]

    @cached_property
    def _documents(self) -> dict[str, dict[str, list[int]]]:
        """By field and value."""
        found: dict[str, dict[str, list[int]]] = defaultdict(lambda: defaultdict(list))
        for row, metadata in enumerate(self._reader.documents["metadata"]):
            for field, held in json.loads(metadata or "{}").items():
                for value in _values(held):
                    found[field][value].append(row)
        return dict(found)


def _values(value: object) -> list[str]:
    """As text, because a CSV file and a command line have no other type."""
    listed = value if isinstance(value, list | tuple | set | frozenset) else [value]
    whole = (int(item) if isinstance(item, float) and item.is_integer() else item for item in listed)
    return [str(item).strip().casefold() for item in whole]
