"""Mentions from the facts that a document carries. They cost nothing."""

import json
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import polars as pl

from graphrag_assets.graph.extraction.local.mentions import MAIN
from graphrag_assets.tables import MENTIONS


class _Unit(NamedTuple):
    id: str
    start: int
    end: int
    text: str
    """In lower case."""


def to_extract(text_units: pl.DataFrame, documents: pl.DataFrame) -> pl.DataFrame:
    """The text units of the user's own documents. One that was made from the graph has only its facts."""
    is_made = pl.col("facts").str.json_path_match("$[0].is_extra").is_null()
    imported = documents.filter(pl.col("facts").is_not_null(), is_made)["id"]
    return text_units.filter(~pl.col("document_id").is_in(imported.implode()))


def with_imported(extracted: pl.DataFrame, text_units: pl.DataFrame, documents: pl.DataFrame) -> pl.DataFrame:
    documents = documents.filter(pl.col("facts").is_not_null())
    if documents.is_empty():
        return extracted
    lowered = text_units.select(
        "document_id", "id", "start_char", "end_char", pl.col("text").str.to_lowercase()
    )
    units = lowered.sort("start_char").rows_by_key("document_id")
    rows = (
        row | {"document_id": name, "is_imported": True}
        for name, title, facts in documents.select("id", "title", "facts").iter_rows()
        if name in units
        for row in _mentions(json.loads(facts), title, [_Unit(*unit) for unit in units[name]])
    )
    return pl.concat([MENTIONS.conform(extracted), MENTIONS.frame(rows)]).sort(
        "document_id", maintain_order=True
    )


def _mentions(
    passages: Sequence[Mapping[str, Any]], title: str, units: Sequence[_Unit]
) -> Iterator[dict[str, Any]]:
    """An entity goes to each unit of its passage that names it, and a relationship to the best one."""
    entities: dict[tuple[str, str], dict[str, Any]] = {}
    for passage in passages:
        within = _overlapping(units, passage["start_char"], passage["end_char"])
        for fact in passage["facts"]:
            fact["is_row"] = passage.get("is_row")
            if "target" in fact:
                yield fact | {"text_unit_id": _stating(fact, within).id}
                continue
            name = fact["name"]
            for unit in [unit for unit in within if name.lower() in unit.text] or within[:1]:
                first = fact | {"text_unit_id": unit.id, "strength": MAIN if name == title else None}
                row = entities.setdefault((unit.id, name), first)
                row["description"] = row["description"] or fact["description"]
                row["type"] = fact["type"] if row["type"] == "other" else row["type"]
    yield from entities.values()


def _overlapping(units: Sequence[_Unit], start: int, end: int) -> Sequence[_Unit]:
    """The one unit that holds the whole span, else all that hold part of it."""
    first = min(bisect_right(units, start, key=lambda unit: unit.end), len(units) - 1)
    found = units[first : max(first + 1, bisect_left(units, end, key=lambda unit: unit.start))]
    return [unit for unit in found if unit.start <= start and end <= unit.end][:1] or found


def _stating(fact: Mapping[str, Any], units: Sequence[_Unit]) -> _Unit:
    """The unit that names most of the two ends, and then has most of the description's words."""
    if len(units) == 1:
        return units[0]
    ends = fact["name"].lower(), fact["target"].lower()
    words = set(fact["description"].lower().rstrip(".").split())
    return max(units, key=lambda unit: [sum(part in unit.text for part in parts) for parts in (ends, words)])
