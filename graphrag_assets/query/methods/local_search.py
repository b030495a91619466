"""Local search: an answer from all that the index holds around the question's entities."""

from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np
import polars as pl

from graphrag_assets.evidence.records import (
    Record,
    claim_record,
    entity_record,
    fill,
    relationship_record,
    report_record,
    size,
    within_filter,
)
from graphrag_assets.evidence.rendering import Listing
from graphrag_assets.nlp.terms import terms
from graphrag_assets.query.methods.basic_search import ANSWER, passage_records
from graphrag_assets.query.methods.extractive import best_excerpts, best_themes
from graphrag_assets.query.search import Brief, Result, Search
from graphrag_assets.retrieval.question import Question
from graphrag_assets.retrieval.ranking import Hit, rank
from graphrag_assets.retrieval.reader import best, standardised

_SHARES = {"entities": 0.1, "relationships": 0.15, "claims": 0.05, "reports": 0.15}
"""Of the context. Passages get the rest, and whatever these leave."""
_PASSAGES = 24
_ENTITIES = 15
_REPORTS = 3
_CONSIDERED = 300
"""Of the relationships or claims that touch the entities, so many are compared with the question."""


async def local_search(search: Search) -> Result:
    around = Neighbourhood(search.question, search)

    def without_model() -> Listing:
        question, reports = search.question, search.reader.reports.height
        if (
            question.subject
            or question.names
            or question.hints.masks
            or search.allowed is not None
            or not reports
        ):
            return best_excerpts(search, around.hits)
        # No sentence matches "What are the main themes?" better than another does.
        return best_themes(search, np.arange(reports))

    return Brief(ANSWER, around.records, without_model) if search.has_model else without_model()


class Neighbourhood:
    """The question's entities, and the records that touch them."""

    def __init__(self, question: Question, search: Search) -> None:
        self._question, self._reader, self._allowed = question, search.reader, search.allowed
        self._scorer = search.scorer
        self.hits: list[Hit] = rank(question, search.reader, _PASSAGES, search.allowed)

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
            for record in fill(within_filter(records, self._allowed), int(budget * _SHARES[name]))
        ]
        return passage_records(self.hits, self._question, self._scorer, budget - size(graph)) + graph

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
        return sum(self._question.terms.get(key, 0) for key in sorted(set(terms(text or ""))))

    def _relationships(self) -> Iterator[Record]:
        """Those among the entities first, then those that say most about the question."""
        touching = self._touching(self._reader.relationships, ["source_id", "target_id"])
        strongest = touching.sort(
            -pl.col("ends").cast(pl.Int64), -pl.col("weight") / (1 + pl.col("place")), "id"
        )
        rows = strongest.head(_CONSIDERED).to_dicts()
        rows.sort(key=lambda row: (-row["ends"], -self._relevance(row["description"])))
        # The local method describes every pair of a sentence by that sentence.
        told = set()
        for row in rows:
            if not row["description"] or row["description"] not in told:
                told.add(row["description"])
                yield relationship_record(row, self._reader)

    def _claims(self) -> Iterator[Record]:
        touching = self._touching(self._reader.claims, ["subject_id", "object_id"])
        rows = touching.sort("place", "id").head(_CONSIDERED).to_dicts()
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
