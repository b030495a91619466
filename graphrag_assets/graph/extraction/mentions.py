"""Text units to mentions, by the model or by the local method."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import polars as pl
from pydantic import BaseModel

from graphrag_assets.context.context import Context
from graphrag_assets.errors import GraphRAGError
from graphrag_assets.graph.extraction.local.blind_spots import blind_spot
from graphrag_assets.graph.extraction.local.mentions import local_mentions
from graphrag_assets.graph.extraction.model_mentions import Row, model_mentions
from graphrag_assets.graph.extraction.units import Unit, units_of
from graphrag_assets.llm.replies.parsing import Text
from graphrag_assets.llm.task import Task
from graphrag_assets.settings import Settings
from graphrag_assets.store.snapshot import Stored
from graphrag_assets.tables import MENTIONS
from graphrag_assets.text.noise import without_noise

_SAMPLES, _SAMPLE_TOKENS, _MOST_TYPES = 8, 300, 12


class ProposedTypes(BaseModel):
    types: list[Text]


ENTITY_TYPES = Task("entity_types", ProposedTypes, cap=200, role="extraction")


def extract_mentions(text_units: pl.DataFrame, context: Context) -> pl.DataFrame:
    units = _worth_reading(units_of(context.kept.rest(text_units, "document_id")), context)
    if context.settings.model:
        types = context.shared["entity_types"]
        found = context.jobs.each(units, lambda unit: model_mentions(unit, types, context), Unit.describe)
    else:
        found = _locally(units, context)
    return context.kept.beside(_frame(units, found), "document_id")


def _worth_reading(units: Sequence[Unit], context: Context) -> list[Unit]:
    """The text units without their base64 and minified script, which is a discard for each document."""
    kept, skipped = [], Counter[str]()
    for unit in units:
        text = without_noise(unit.text)
        if text != unit.text:
            skipped[unit.document_id] += 1
        if text:
            kept.append(unit._replace(text=text))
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
    for unit in units:
        found.append(local_mentions(unit.text, unit.title))
        context.progress.advance()
    if spots := Counter(filter(None, (blind_spot(unit.text) for unit in units))):
        context.diagnostics.notes["seen_poorly"] = dict(spots)
    return found


def local_warnings(notes: Mapping[str, Any], rows: int, settings: Settings) -> list[str]:
    units = notes.get("jobs", 0)
    warnings = [
        f"The local method sees names poorly in {count:,} of {units:,} text units ({reason}). "
        "They are searchable all the same; --model gives a better graph."
        for reason, count in sorted(notes.get("seen_poorly", {}).items())
        if count >= 0.05 * units
    ]
    if not rows and not settings.model:
        warnings.append("The local method found no names, so there is no graph. The passages are searchable.")
    return warnings


def settle_entity_types(tables: Mapping[str, Stored], context: Context) -> dict[str, Any]:
    if not context.settings.model:
        return {}
    types = _entity_types(tables["text_units"], context)
    context.diagnostics.notes["entity_types"] = ", ".join(types)
    return {"entity_types": list(types)}


def _entity_types(text_units: Stored, context: Context) -> Sequence[str]:
    """`auto` is settled once, or each new document would change every prompt."""
    collection = context.driver.collection
    if [name.lower() for name in context.settings.entity_types] != ["auto"]:
        return context.settings.entity_types
    if collection and (kept := collection.recall("entity_types")):
        return list(kept)
    values = {"text": corpus_sample(text_units, context)}
    [replies] = context.jobs.each(
        [values], lambda given: context.cache.ask(ENTITY_TYPES, given), lambda _: ("the sample", None)
    )
    names = (name.lower() for reply in replies or [] for name in reply.types if name)
    proposed = list(dict.fromkeys(names))[:_MOST_TYPES]
    if context.cache.dry:
        return proposed or Settings().entity_types
    if not proposed:
        failures = context.diagnostics.failures
        why = failures[-1]["reason"] if failures else "its list was empty"
        raise GraphRAGError(f"The model proposed no entity types: {why}. Name them with --entity-types.")
    if collection:
        collection.remember("entity_types", proposed)
    return proposed


def corpus_sample(text_units: Stored, context: Context) -> str:
    """Ids are hashes, so the first few are a fair sample."""
    firsts = pl.concat(batch.sort("id").head(4 * _SAMPLES) for batch in text_units.batches(["id", "text"]))
    texts = list(filter(None, map(without_noise, firsts.sort("id").head(4 * _SAMPLES)["text"])))
    return "\n\n".join(context.counter.clip(text, _SAMPLE_TOKENS) for text in texts[:_SAMPLES])
