"""Facts from Microsoft GraphRAG's output tables. Each cites the text units that it was found in."""

import json
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from typing import Any

from graphrag_assets.ingest.decoding import unix_lines
from graphrag_assets.ingest.formats import parquet
from graphrag_assets.ingest.graphs.facts import (
    Fact,
    Item,
    Malformed,
    Origin,
    line_of,
    name_of,
    text_of,
    weight_of,
)
from graphrag_assets.ingest.input_file import InputFile
from graphrag_assets.ingest.problems import Unreadable

Row = Mapping[str, Any]
Place = tuple[Origin | None, tuple[int, int] | None]


def read_microsoft(tables: Mapping[str, InputFile]) -> Iterator[Item]:
    index = _Index()
    readers: dict[str, Callable[[Row], Iterator[Item]]] = {
        "documents": index.document,
        "text_units": index.text_unit,
        "entities": index.entity,
        "relationships": index.relationship,
    }
    for name, read in readers.items():
        if file := tables.get(name):
            with parquet.opened(file) as (header, rows):
                if name == "relationships" and not {"source", "target"} <= set(header):
                    raise Unreadable(f"{file.path} lacks the columns source and target.")
                for number, cells in enumerate(rows, 1):
                    try:
                        yield from read(dict(zip(header, cells, strict=True)))
                    except Malformed as error:
                        yield file.problem(number, str(error))


class _Index:
    def __init__(self) -> None:
        self._documents: dict[str, Origin] = {}
        self._units: dict[str, Place] = {}

    def document(self, row: Row) -> Iterator[Item]:
        if text := _text(row):
            name = name_of(row.get("id"), "id")
            self._documents[name] = Origin(name, text, line_of(row.get("title"), "title"), _metadata(row))
            yield self._documents[name]

    def text_unit(self, row: Row) -> Iterator[Item]:
        name, text = name_of(row.get("id"), "id"), _text(row)
        owners = row.get("document_ids") or [row.get("document_id")]
        document = self._documents.get(text_of(owners[0], "document id"))
        if document and (span := _span_in(document.text, text)):
            self._units[name] = document, span
        elif text:
            passage = Origin(name, text, document.title if document else "")
            self._units[name] = passage, None
            yield passage

    def entity(self, row: Row) -> Iterator[Item]:
        name = name_of(row.get("title", row.get("name")), "title")
        kind, description = (line_of(row.get(role), role) for role in ("type", "description"))
        for origin, span in self._places(row):
            yield Fact(name, None, kind, description, origin=origin, span=span)

    def relationship(self, row: Row) -> Iterator[Item]:
        source, target = (name_of(row[end], end) for end in ("source", "target"))
        kind, description = (line_of(row.get(role), role) for role in ("type", "description"))
        weight, places = weight_of(row.get("weight")), self._places(row)
        for origin, span in places:
            # The weight is that of all its text units together.
            share = weight and weight / len(places)
            yield Fact(source, target, kind, description, share, origin=origin, span=span)

    def _places(self, row: Row) -> list[Place]:
        listed = row.get("text_unit_ids")
        names = dict.fromkeys(map(str, listed if isinstance(listed, list) else []))
        return [self._units[name] for name in names if name in self._units] or [(None, None)]


def _text(row: Row) -> str:
    return unix_lines(text_of(row.get("text"), "text"))


def _span_in(document: str, unit: str) -> tuple[int, int] | None:
    """A unit is cut by tokens, which may split a character, and lines of metadata may be put before it."""
    unit = unit.strip("\ufffd")
    least = len(unit) // 2
    while len(unit) > least:
        if (start := document.find(unit)) >= 0:
            return start, start + len(unit)
        unit = unit.partition("\n")[2].lstrip("\ufffd")
    return None


def _metadata(row: Row) -> dict[str, object]:
    fields = row.get("raw_data") or row.get("metadata")
    if isinstance(fields, str):
        with suppress(ValueError):
            fields = json.loads(fields)
    if not isinstance(fields, dict):
        return {}
    own = (row.get("id"), row.get("title"), row.get("text"), None)
    return {name: value for name, value in fields.items() if value not in own}
