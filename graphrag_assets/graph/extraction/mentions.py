"""Text units to mentions, by the model or by the local method."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import polars as pl

from graphrag_assets.advice import Advice
from graphrag_assets.context.context import Context
from graphrag_assets.graph.extraction.local.blind_spots import blind_spot
from graphrag_assets.graph.extraction.local.mentions import local_mentions
from graphrag_assets.graph.extraction.model_mentions import Row, model_mentions
from graphrag_assets.graph.extraction.plugins.extractors import extracted_names
from graphrag_assets.graph.extraction.units import Unit, units_of
from graphrag_assets.graph.resolution.overrides import read_overrides
from graphrag_assets.settings import Settings
from graphrag_assets.tables import MENTIONS

_BATCH = 32


def extract_mentions(text_units: pl.DataFrame, context: Context) -> pl.DataFrame:
    units = _worth_reading(units_of(text_units), context)
    if context.settings.model:
        types = context.shared["entity_types"]
        found = context.jobs.each(units, lambda unit: model_mentions(unit, types, context), Unit.describe)
    else:
        found = _locally(units, context)
    return _frame(units, found)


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
            rows = local_mentions(unit.text, unit.title, given)
            found.append([row | {"spans": unit.stored_spans(row.get("spans", ()))} for row in rows])
            context.progress.advance()
    if extractor:
        return found
    if spots := Counter(filter(None, (blind_spot(unit.text) for unit in units))):
        context.diagnostics.notes["seen_poorly"] = dict(spots)
    return found


def local_warnings(notes: Mapping[str, Any], rows: int, settings: Settings) -> list[str]:
    units = notes.get("jobs", 0)
    warnings = [
        f"The local method sees names poorly in {count:,} of {units:,} text units ({reason}). "
        f"{Advice.A_MODEL_DOES_BETTER}"
        for reason, count in sorted(notes.get("seen_poorly", {}).items())
        if count >= 0.05 * units
    ]
    if not (rows or settings.model or read_overrides(settings.overrides).glossary):
        warnings.append("The local method found no names, so there is no graph. The passages are searchable.")
    return warnings
