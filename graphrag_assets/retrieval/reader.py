"""One snapshot, open for search. It stays readable after later runs, and even after it is pruned."""

import math
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any, Literal

import numpy as np
import polars as pl
from numpy.typing import NDArray

from graphrag_assets.embeddings.local import uses_minilm
from graphrag_assets.errors import StoreDamaged
from graphrag_assets.locking import locked_property
from graphrag_assets.nlp.language import ENGLISH
from graphrag_assets.retrieval import segments
from graphrag_assets.retrieval.held import HeldTable, HeldVectors
from graphrag_assets.retrieval.lists import Rows, Scores, Vocabulary
from graphrag_assets.retrieval.writer import SEGMENTS, decode_segment, part_name
from graphrag_assets.store.files import UNREADABLE
from graphrag_assets.store.snapshot import Snapshot
from graphrag_assets.tables import DOCUMENTS

__all__ = ["Reader", "Rows", "Scores", "best", "standardised"]
_TABLES = (
    "documents",
    "text_units",
    "entities",
    "relationships",
    "claims",
    "communities",
    "community_reports",
)


class Reader:
    """A row is a position in `documents`, `units`, `entities` or `reports`."""

    def __init__(self, snapshot: Snapshot) -> None:
        self.snapshot = snapshot
        with self._reading():
            self._tables = {name: HeldTable(snapshot.stored(name)) for name in _TABLES}
            self._vectors = HeldVectors(snapshot.stored("embeddings"))
            self._report_parts = self._parts("reports")
            units, entities = (self._segments(kind, self._parts(kind)) for kind in ("units", "entities"))
        self._texts = segments.Texts(units)
        self.unit_terms = self._texts.vocabulary
        self.unit_documents = segments.unit_documents(units)
        self.languages = segments.unit_languages(units)
        self.unit_entities, self.entity_units = segments.mention_lists(units, entities)
        self.subjects, self.subject_units, self.subject_rarity = segments.subject_lists(units, self._texts)
        self.names = segments.entity_names(entities)
        self.entity_terms = segments.rarest_terms(entities, self._texts)

    @locked_property
    def documents(self) -> pl.DataFrame:
        """Without their text."""
        return self._table("documents", [name for name in DOCUMENTS.schema if name != "text"])

    @locked_property
    def units(self) -> pl.DataFrame:
        return self._table("text_units")

    @locked_property
    def entity_titles(self) -> pl.Series:
        return self._table("entities", ["title"])["title"]

    @locked_property
    def is_term(self) -> NDArray[np.bool_]:
        """For each entity, whether it is one of the local method's concepts, which are no more than words."""
        is_concept = self._table("entities", ["type"])["type"].eq_missing("concept").to_numpy()
        return np.zeros(len(is_concept), bool) if self.snapshot.settings.model else is_concept

    @locked_property
    def entities(self) -> pl.DataFrame:
        return self._table("entities", ["id", "title", "type", "description", "aliases", "degree"])

    @locked_property
    def relationships(self) -> pl.DataFrame:
        return self._table("relationships")

    @locked_property
    def claims(self) -> pl.DataFrame:
        return self._table("claims")

    @locked_property
    def communities(self) -> pl.DataFrame:
        return self._table("communities")

    @locked_property
    def reports(self) -> pl.DataFrame:
        """With each one's row, and its community's columns."""
        communities = self.communities.drop("level").rename({"id": "community_id"})
        reports = self._table("community_reports").with_row_index("row")
        return reports.join(communities, on="community_id", maintain_order="left")

    @locked_property
    def report_terms(self) -> Vocabulary:
        with self._reading():
            return segments.Texts(self._segments("reports", self._report_parts)).vocabulary

    @locked_property
    def vector_width(self) -> int:
        """0 if nothing was embedded."""
        with self._reading():
            return self._vectors.width

    @locked_property
    def unit_vectors(self) -> Scores:
        matrix = self._matrix("text_unit", "text_units", self._unit_rows)
        if uses_minilm(self.snapshot.settings):
            # An earlier release embedded every language, and its vectors may have been kept.
            matrix[~self.languages.units_in(ENGLISH)] = 0
        return matrix

    @locked_property
    def report_vectors(self) -> Scores:
        return self._matrix("report", "community_reports", _rows_of(self.reports["community_id"]))

    @locked_property
    def embedded_entities(self) -> Rows:
        """The local method leaves most entities without a vector, so only those that have one take room."""
        with self._reading():
            return np.sort(self.entity_rows(self._vectors.ids("entity", "entities")))

    @locked_property
    def entity_vectors(self) -> Scores:
        """Those of `embedded_entities`."""
        return self._matrix(
            "entity", "entities", _rows_of(self.entities["id"].gather(self.embedded_entities))
        )

    def similarities(self, kind: Literal["text_unit", "entity", "report"], vector: Scores) -> Scores:
        """Each row's cosine with a vector, by an exact scan. It is 0 for a row that has no vector."""
        # A matrix product would wake a BLAS thread, which then spins for longer than the scan takes.
        if kind != "entity":
            return np.asarray(
                np.vecdot(self.unit_vectors if kind == "text_unit" else self.report_vectors, vector)
            )
        scores = np.zeros(self.names.count, np.float32)
        scores[self.embedded_entities] = np.vecdot(self.entity_vectors, vector)
        return scores

    def unit_rows(self, ids: Iterable[str]) -> Rows:
        return np.array([self._unit_rows[unit_id] for unit_id in ids], np.int64)

    def entity_rows(self, ids: Iterable[str]) -> Rows:
        return np.array([self._entity_rows[entity_id] for entity_id in ids], np.int64)

    def words_of(self, unit: int) -> Rows:
        """A text unit's terms and stems, as owners in `unit_terms`."""
        return self._texts.words_of(unit)

    def document_of(self, unit: int) -> dict[str, Any]:
        return self.documents.row(int(self.unit_documents[unit]), named=True)

    def document_text(self, document_id: str) -> str:
        with self._reading():
            rows = self._tables["documents"].of_document(document_id, ["id", "text"])
        return str(rows.filter(id=document_id)["text"][0])

    @locked_property
    def _unit_rows(self) -> dict[str, int]:
        return _rows_of(self.units["id"])

    @locked_property
    def _entity_rows(self) -> dict[str, int]:
        return _rows_of(self.entities["id"])

    def _table(self, name: str, columns: list[str] | None = None) -> pl.DataFrame:
        with self._reading():
            return self._tables[name].read(columns)

    def _matrix(self, kind: str, table: str, rows: dict[str, int]) -> Scores:
        with self._reading():
            return self._vectors.matrix(kind, table, rows)

    def _parts(self, kind: str) -> list[bytes]:
        parts = self.snapshot.manifest.outputs["search_index"].parts(part_name(kind))
        # A remote store fetches them together.
        self.snapshot.parts.paths(parts)
        return list(map(self.snapshot.parts.get, parts))

    def _segments(self, kind: str, parts: list[bytes]) -> segments.Segments:
        """Where none is stored, the table is empty or an earlier release wrote another layout."""
        if parts:
            return list(map(decode_segment, parts))
        build, sources = SEGMENTS[kind]
        tables = (self._tables.get(name) or self.snapshot.stored(name) for name in sources)
        return [build(*(table.read() for table in tables))]

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except UNREADABLE as error:
            raise StoreDamaged(
                f"Snapshot {self.snapshot.id} of {self.snapshot.collection!r} cannot be read ({error}). "
                "Run `index` to write it again."
            ) from None


def _rows_of(ids: pl.Series) -> dict[str, int]:
    return {key: row for row, key in enumerate(ids.to_list())}


def best(scores: Scores, count: int) -> Rows:
    """The rows of the highest scores, in order. Equal scores go by row."""
    if count >= len(scores):
        return (-scores).argsort(kind="stable")
    # The best of a sample are no better than the best of all, so they rule out most rows at little cost.
    sample = scores[:: max(math.isqrt(len(scores) // max(count, 1)), 1)]
    least = np.sort(sample)[-count]
    [above] = (scores > least).nonzero()
    rows: Rows = (
        np.concatenate([above, (scores == least).nonzero()[0][:count]]) if len(above) < count else above
    )
    return rows[(-scores[rows]).argsort(kind="stable")[:count]]


def standardised(scores: Scores) -> Scores:
    """In standard deviations from the mean, since each embedder has its own range of similarities."""
    known = scores[scores != 0]
    if len(known) < 2:
        return np.zeros_like(scores)
    return np.where(scores != 0, (scores - known.mean()) / max(float(known.std()), 1e-6), 0)
