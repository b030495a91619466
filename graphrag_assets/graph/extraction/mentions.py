"""Text units to mentions, by the model or by the local method."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

import polars as pl
from pydantic import BaseModel

from graphrag_assets.errors import GraphRAGError
from graphrag_assets.graph.extraction.local.blind_spots import blind_spot
from graphrag_assets.graph.extraction.local.mentions import local_mentions
from graphrag_assets.graph.extraction.model_mentions import Row, model_mentions
from graphrag_assets.graph.extraction.units import Unit, titled_units
from graphrag_assets.llm.replies.parsing import Text
from graphrag_assets.llm.task import Task
from graphrag_assets.settings import Settings
from graphrag_assets.tables import MENTIONS
from graphrag_assets.text.noise import without_noise
from graphrag_assets.work import Work

_LOCAL_CHARACTERS_PER_SECOND = 600_000
_SAMPLES, _SAMPLE_TOKENS = 8, 300


class ProposedTypes(BaseModel):
    types: list[Text]


ENTITY_TYPES = Task("entity_types", ProposedTypes, cap=200, role="extraction")


def extract_mentions(text_units: pl.DataFrame, documents: pl.DataFrame, work: Work) -> pl.DataFrame:
    units = _worth_reading(titled_units(work.kept.rest(text_units, "document_id"), documents), work)
    return work.kept.beside(_extracted(units, work), "document_id")


def _extracted(units: Sequence[Unit], work: Work) -> pl.DataFrame:
    if not work.settings.model:
        return _locally(units, work)
    types = _entity_types(units, work)
    work.notes["entity_types"] = ", ".join(types)
    found = work.each(units, lambda unit: model_mentions(unit, types, work), Unit.describe)
    return _frame(units, found)


def _worth_reading(units: Sequence[Unit], work: Work) -> list[Unit]:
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
        work.discard(document_id, document_id, reason)
    return kept


def _frame(units: Sequence[Unit], found: Iterable[list[Row] | None]) -> pl.DataFrame:
    return MENTIONS.frame(
        row | {"text_unit_id": unit.id, "document_id": unit.document_id}
        for unit, rows in zip(units, found, strict=True)
        for row in rows or []
    )


def _locally(units: Sequence[Unit], work: Work) -> pl.DataFrame:
    seconds = sum(len(unit.text) for unit in units) / _LOCAL_CHARACTERS_PER_SECOND
    frames, blind = [MENTIONS.frame()], Counter[str]()
    for _, (frame, spots) in work.spread(_local_batch, None, units, seconds):
        frames.append(frame)
        blind += spots
    for reason, count in sorted(blind.items()):
        if count >= 0.05 * len(units):
            work.warn(
                f"The local method sees names poorly in {count:,} of {len(units):,} text units ({reason}). "
                "They are searchable all the same; --model gives a better graph."
            )
    mentions = pl.concat(frames)
    if mentions.is_empty() and not work.kept:
        work.warn("The local method found no names, so there is no graph. The passages are searchable.")
    return mentions


def _local_batch(_: None, units: Sequence[Unit]) -> tuple[pl.DataFrame, Counter[str]]:
    found = (local_mentions(unit.text, unit.title) for unit in units)
    return _frame(units, found), Counter(filter(None, (blind_spot(unit.text) for unit in units)))


def _entity_types(units: Sequence[Unit], work: Work) -> Sequence[str]:
    """`auto` is settled once, or each new document would change every prompt."""
    collection = work.place.collection
    if [name.lower() for name in work.settings.entity_types] != ["auto"]:
        return work.settings.entity_types
    if collection and (kept := collection.recall("entity_types")):
        return list(kept)
    sample = "\n\n".join(work.counter.clip(unit.text, _SAMPLE_TOKENS) for unit in sorted(units)[:_SAMPLES])
    [replies] = work.each(
        [sample], lambda text: work.once.ask(ENTITY_TYPES, {"text": text}), _describe_sample
    )
    proposed = list(dict.fromkeys(name.lower() for reply in replies or [] for name in reply.types if name))[
        :12
    ]
    if work.engine.dry:
        return proposed or Settings().entity_types
    if not proposed:
        why = work.failures[-1]["reason"] if work.failures else "its list was empty"
        raise GraphRAGError(f"The model proposed no entity types: {why}. Name them with --entity-types.")
    if collection:
        collection.remember("entity_types", proposed)
    return proposed


def _describe_sample(_: Any) -> tuple[str, None]:
    return "the sample for entity types", None
