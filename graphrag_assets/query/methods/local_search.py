"""Basic search, on passages alone, and local search, on all that the index holds around the question."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property, partial

import numpy as np
import polars as pl

from graphrag_assets.nlp.terms import terms
from graphrag_assets.query.citations.quotes import weight_of
from graphrag_assets.query.context import Gather, QueryContext
from graphrag_assets.query.methods.extracts import list_themes, quote_passages
from graphrag_assets.query.methods.relevance import caveat, subject_terms
from graphrag_assets.query.passages import passage_records
from graphrag_assets.query.records import (
    Record,
    claim_record,
    entity_record,
    fill,
    relationship_record,
    report_record,
    size,
)
from graphrag_assets.retrieval.question import Question
from graphrag_assets.retrieval.ranking import Hit, rank, rank_plainly
from graphrag_assets.retrieval.reader import Reader, best, standardised
from graphrag_assets.retrieval.signals import Mask

_SHARES = {"entities": 0.1, "relationships": 0.15, "claims": 0.05, "reports": 0.15}
"""Passages get the rest, and whatever these leave."""
_BASIC_PASSAGES, _LOCAL_PASSAGES, _ENTITIES, _RELATIONSHIPS, _REPORTS = 10, 20, 15, 300, 3


async def basic_search(context: QueryContext) -> None:
    hits = rank_plainly(context.question, context.reader, _BASIC_PASSAGES, context.allowed)
    if not await _answer(context, hits, partial(passage_records, hits, context.question, context.reader)):
        quote_passages(context, hits)


async def local_search(context: QueryContext) -> None:
    around = Neighbourhood(context.question, context.reader, context.allowed)
    if await _answer(context, around.hits, around.records):
        return
    has_subject = subject_terms(context.question) or context.question.names or context.question.hints.masks
    if has_subject or context.allowed is not None or context.reader.reports.is_empty():
        quote_passages(context, around.hits)
    else:
        # No sentence matches "What are the main themes?" better than another does.
        list_themes(context, np.arange(context.reader.reports.height))


async def _answer(context: QueryContext, hits: Sequence[Hit], gather: Gather) -> bool:
    """False if no model wrote one."""
    if not (context.has_model and await context.answer(gather, context.budget)):
        return False
    if warning := caveat(context.question, context.reader, (hit.unit for hit in hits)):
        context.warn(warning)
    return True


class Neighbourhood:
    """The question's entities, and the records that touch them."""

    def __init__(self, question: Question, reader: Reader, allowed: Mask | None = None) -> None:
        self._question, self._reader, self._allowed = question, reader, allowed
        self.hits: list[Hit] = rank(question, reader, _LOCAL_PASSAGES, allowed)

    def records(self, budget: int) -> list[Record]:
        sections = {
            "entities": (entity_record(entity, self._reader) for entity in self._entities),
            "relationships": self._relationships(),
            "claims": self._claims(),
            "reports": self._reports(),
        }
        graph = [
            record
            for name, records in sections.items()
            for record in fill(self._within_filter(records), int(budget * _SHARES[name]))
        ]
        return passage_records(self.hits, self._question, self._reader, budget - size(graph)) + graph

    @cached_property
    def _entities(self) -> list[int]:
        """Those named, those that led to the best passages, then the nearest in meaning."""
        reader, question = self._reader, self._question
        similarity = np.maximum(standardised(reader.similarities("entity", question.vector)), 0)
        scores = similarity / max(similarity.max(initial=0), 1e-9)
        for place, hit in enumerate(self.hits[:5], 1):
            entities, about = reader.unit_entities[hit.unit]
            scores[entities] += (0.4 + about) / place
            scores[list(hit.via)] += 1 / place
        for entity, sureness in question.named.items():
            scores[entity] += 3 * sureness
        return [int(entity) for entity in best(scores, _ENTITIES) if scores[entity] > 0]

    @cached_property
    def _places(self) -> dict[str, int]:
        return {self._reader.entities["id"][entity]: place for place, entity in enumerate(self._entities)}

    def _touching(self, table: pl.DataFrame, ends: Sequence[str]) -> pl.DataFrame:
        """Rows with one of the entities at an end: how many ends, and the best place among them."""
        places = [
            pl.col(end).replace_strict(self._places, default=None, return_dtype=pl.Int64) for end in ends
        ]
        return table.filter(
            pl.any_horizontal(pl.col(end).is_in(list(self._places)) for end in ends)
        ).with_columns(
            ends=pl.sum_horizontal(place.is_not_null() for place in places), place=pl.min_horizontal(places)
        )

    def _relevance(self, text: str | None) -> float:
        return weight_of(frozenset(terms(text or "")), self._question.terms)

    def _relationships(self) -> Iterator[Record]:
        """Those among the entities first, then those that say most about the question."""
        touching = self._touching(self._reader.relationships, ["source_id", "target_id"])
        strongest = touching.sort(
            -pl.col("ends").cast(pl.Int64), -pl.col("weight") / (1 + pl.col("place")), "id"
        )
        rows = strongest.head(_RELATIONSHIPS).to_dicts()
        rows.sort(key=lambda row: (-row["ends"], -self._relevance(row["description"])))
        # The local method describes every pair of a sentence by that sentence.
        told = set()
        for row in rows:
            if not row["description"] or row["description"] not in told:
                told.add(row["description"])
                yield relationship_record(row, self._reader)

    def _claims(self) -> Iterator[Record]:
        touching = self._touching(self._reader.claims, ["subject_id", "object_id"])
        rows = touching.sort("place", "id").head(_RELATIONSHIPS).to_dicts()
        for row in sorted(rows, key=lambda row: -self._relevance(row["description"])):
            yield claim_record(row, self._reader)

    def _reports(self) -> Iterator[Record]:
        """On the communities that hold most of the entities, for their size."""
        members = self._reader.reports.select("row", "size", "rating", "entity_ids").explode("entity_ids")
        held = self._touching(members, ["entity_ids"]).group_by("row", "size", "rating")
        merit = held.agg(merit=(1 / (1 + pl.col("place"))).sum()).sort(
            -pl.col("merit").round(6) / (2 + pl.col("size")).log(), -pl.col("rating"), "row"
        )
        for report in merit["row"].head(_REPORTS):
            yield report_record(report, self._reader)

    def _within_filter(self, records: Iterable[Record]) -> Iterable[Record]:
        """A description blends its sources, so one source outside the filter rules it out."""
        if (allowed := self._allowed) is None:
            return records
        return (
            record
            for record in records
            if record.kind != "report" and all(allowed[evidence.units].all() for evidence in record.evidence)
        )
