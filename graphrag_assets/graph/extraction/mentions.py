"""Text units to mentions: by the model, by the local method, or from the facts of an imported graph."""

import json
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import polars as pl

from graphrag_assets.context.context import Context
from graphrag_assets.errors import fix
from graphrag_assets.graph.extraction.model_mentions import Row, model_mentions
from graphrag_assets.graph.extraction.name_extractor import extracted_names
from graphrag_assets.graph.extraction.units import Unit, units_of
from graphrag_assets.graph.resolution.overrides import read_overrides
from graphrag_assets.nlp.extraction.capitals import blind_spot
from graphrag_assets.nlp.extraction.mentions import MAIN, local_mentions
from graphrag_assets.settings import Settings
from graphrag_assets.tables import MENTIONS

_BATCH = 32


def extract_mentions(text_units: pl.DataFrame, context: Context) -> pl.DataFrame:
    units = _worth_reading(units_of(text_units), context)
    # Where a text unit stands in its document has no say in its mentions.
    shown = [(unit.id, repr(replace(unit, start_char=0))) for unit in units]
    inputs = pl.DataFrame(shown, {"id": pl.String, "unit": pl.String}, orient="row")
    done = context.unchanged(inputs, "text_unit_id")
    settled = set(done.ids)
    due = [unit for unit in units if unit.id not in settled]
    if context.settings.model:
        types = context.shared["entity_types"]
        found = context.jobs.each(due, lambda unit: model_mentions(unit, types, context), Unit.describe)
    else:
        found = _locally(due, context)
        _note_blind_spots(units, context)
    if not done:
        return _frame(due, found)
    rows = pl.concat([done.rows.filter(pl.col("is_imported").is_null()), _frame(due, found)])
    return rows.join(inputs.select(text_unit_id="id"), on="text_unit_id", maintain_order="right_left")


def _worth_reading(units: Sequence[Unit], context: Context) -> list[Unit]:
    """The text units without their base64 and minified script, which is a discard for each document."""
    kept, skipped = [], Counter[str]()
    for unit in units:
        clean = unit.without_noise()
        if clean.text != unit.text:
            skipped[unit.document_id] += 1
        if clean.text:
            kept.append(clean)
    for document_id, count in skipped.items():
        reason = f"base64 or minified script in {count:,} of its text units was not extracted"
        context.diagnostics.discard(document_id, document_id, reason)
    return kept


def _frame(units: Sequence[Unit], found: Iterable[list[Row] | None]) -> pl.DataFrame:
    return MENTIONS.frame(
        row | {"text_unit_id": unit.id, "document_id": unit.document_id}
        for unit, rows in zip(units, found, strict=True)
        for row in rows or []
    )


def _locally(units: Sequence[Unit], context: Context) -> list[list[Row] | None]:
    found: list[list[Row] | None] = []
    context.progress.expect(len(units))
    extractor = context.settings.name_extractor
    for start in range(0, len(units), _BATCH):
        batch = units[start : start + _BATCH]
        names = (
            extracted_names(extractor, [unit.text for unit in batch]) if extractor else [None] * len(batch)
        )
        for unit, given in zip(batch, names, strict=True):
            with context.jobs.on(unit.id) as work:
                work.jobs += 1
                rows = local_mentions(unit.text, unit.title, given)
            found.append([row | {"spans": unit.stored_spans(row.get("spans", ()))} for row in rows])
            context.progress.advance()
    return found


def _note_blind_spots(units: Sequence[Unit], context: Context) -> None:
    if context.settings.name_extractor:
        return
    if spots := Counter(filter(None, (blind_spot(unit.text) for unit in units))):
        context.diagnostics.notes["seen_poorly"] = dict(spots)


def local_warnings(notes: Mapping[str, Any], rows: int, settings: Settings) -> list[str]:
    units = notes.get("jobs", 0)
    warnings = [
        f"The local method sees names poorly in {count:,} of {units:,} text units ({reason}). "
        + fix("They are searchable all the same; {model} gives a better graph.")
        for reason, count in sorted(notes.get("seen_poorly", {}).items())
        if count >= 0.05 * units
    ]
    if not (rows or settings.model or read_overrides(settings.overrides).glossary):
        warnings.append("The local method found no names, so there is no graph. The passages are searchable.")
    return warnings


def dated(mentions: pl.DataFrame, text_units: pl.DataFrame) -> pl.DataFrame:
    dates = text_units.select("date", text_unit_id="id")
    return mentions.drop("date").join(dates, on="text_unit_id", how="left", maintain_order="left")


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
