"""One snapshot, mapped into memory. It stays readable after later runs, and even after it is pruned."""

import math
import mmap
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from graphrag_assets.errors import GraphRAGError
from graphrag_assets.search.writer import Arrays, search_arrays
from graphrag_assets.store.parts import decode
from graphrag_assets.store.snapshot import Snapshot
from graphrag_assets.tables import TABLES
from graphrag_assets.text.terms import hashes

Rows = NDArray[np.integer[Any]]
Scores = NDArray[np.floating[Any]]
_TABLES = (
    "documents",
    "text_units",
    "entities",
    "relationships",
    "claims",
    "communities",
    "community_reports",
)


@dataclass(frozen=True)
class Lists:
    """A weighted list of rows for each owner."""

    starts: Rows
    rows: Rows
    weights: Scores

    def __getitem__(self, owner: int) -> tuple[Rows, Scores]:
        part = slice(self.starts[owner], self.starts[owner + 1]) if owner >= 0 else slice(0)
        return self.rows[part], self.weights[part]

    @cached_property
    def sizes(self) -> Rows:
        return np.diff(self.starts)

    @cached_property
    def totals(self) -> Scores:
        return np.diff(np.concatenate([[0], np.cumsum(self.weights, dtype=np.float64)])[self.starts])

    def gather(self, owners: Rows) -> tuple[Rows, Rows, Scores]:
        """Several lists end to end: each item's position in `owners`, its row and its weight."""
        sizes = self.sizes[owners]
        positions = np.repeat(np.arange(len(owners)), sizes)
        places = np.arange(len(positions)) + (self.starts[owners] - np.cumsum(sizes) + sizes)[positions]
        return positions, self.rows[places], self.weights[places]


@dataclass(frozen=True)
class Vocabulary:
    """A list of rows for each term or name."""

    keys: NDArray[np.uint64]
    lists: Lists
    count: int
    """How many rows there are to be listed."""

    def find(self, keys: Iterable[str]) -> Rows:
        """Each key's owner in `lists`, or -1."""
        wanted = hashes(keys)
        if not len(self.keys):
            return np.full(len(wanted), -1)
        places = np.minimum(np.searchsorted(self.keys, wanted), len(self.keys) - 1)
        return np.where(self.keys[places] == wanted, places, -1)

    def scores(self, keys: Iterable[str]) -> Scores:
        owners = self.find(dict.fromkeys(keys))
        _, rows, weights = self.lists.gather(owners[owners >= 0])
        return np.bincount(rows, weights, self.count).astype(np.float64)

    def rarity(self, keys: Iterable[str]) -> dict[str, float]:
        """Each term's inverse document frequency."""
        distinct = list(dict.fromkeys(keys))
        sizes = (len(self.lists[owner][0]) for owner in self.find(distinct))
        return {
            key: math.log((self.count + 1) / (size + 0.5)) for key, size in zip(distinct, sizes, strict=True)
        }


class Reader:
    def __init__(self, snapshot: Snapshot) -> None:
        self.snapshot = snapshot
        try:
            self._files = {table: list(map(_mapped, snapshot.files(table))) for table in _TABLES}
            self.unit_documents: Rows = self._array("unit.documents")
            self.unit_vectors: Scores = self._array("unit.vectors")
            self.report_vectors: Scores = self._array("report.vectors")
            self.entity_vectors: Scores = self._array("entity.vectors")
            self.embedded_entities: Rows = self._array("entity.rows")
            self.entity_terms: Rows = self._array("entity.terms")
            self.subjects = self._lists("subjects")
            self.subject_units: Rows = self._array("subjects.units")
            self.subject_rarity: Scores = self._array("subjects.rarity")
            self._word_starts, self._words = self._array("unit_words.starts"), self._array("unit_words.rows")
            self.unit_entities = self._lists("unit_entities")
            self.entity_units = self._lists("entity_units")
            self.unit_terms = self._vocabulary("unit_terms", len(self.unit_documents))
            self.report_terms = self._vocabulary("report_terms", len(self.report_vectors))
            self.names = self._vocabulary("names", len(self.entity_units.sizes))
        except (OSError, ValueError, EOFError) as error:
            raise self._damaged(error) from None

    @cached_property
    def documents(self) -> pl.DataFrame:
        return self._table("documents", ["id", "title", "metadata"])

    @cached_property
    def units(self) -> pl.DataFrame:
        return self._table("text_units")

    @cached_property
    def entity_titles(self) -> pl.Series:
        return self._table("entities", ["title"])["title"]

    @cached_property
    def entities(self) -> pl.DataFrame:
        return self._table("entities", ["id", "title", "type", "description", "aliases", "degree"])

    @cached_property
    def relationships(self) -> pl.DataFrame:
        return self._table("relationships")

    @cached_property
    def claims(self) -> pl.DataFrame:
        return self._table("claims")

    @cached_property
    def communities(self) -> pl.DataFrame:
        return self._table("communities")

    @cached_property
    def reports(self) -> pl.DataFrame:
        """With each one's row, and its community's columns."""
        communities = self.communities.drop("level").rename({"id": "community_id"})
        reports = self._table("community_reports").with_row_index("row")
        return reports.join(communities, on="community_id", maintain_order="left")

    def unit_rows(self, ids: Iterable[str]) -> Rows:
        return np.array([self._unit_rows[unit_id] for unit_id in ids], np.int64)

    def entity_rows(self, ids: Iterable[str]) -> Rows:
        return np.array([self._entity_rows[entity_id] for entity_id in ids], np.int64)

    def words_of(self, unit: int) -> Rows:
        """A text unit's terms in order, as owners in `unit_terms`."""
        return self._words[self._word_starts[unit] : self._word_starts[unit + 1]]

    def document_of(self, unit: int) -> dict[str, Any]:
        return self.documents.row(int(self.unit_documents[unit]), named=True)

    @cached_property
    def _unit_rows(self) -> dict[str, int]:
        return {unit_id: row for row, unit_id in enumerate(self.units["id"].to_list())}

    @cached_property
    def _entity_rows(self) -> dict[str, int]:
        return {entity_id: row for row, entity_id in enumerate(self.entities["id"].to_list())}

    def _table(self, name: str, columns: list[str] | None = None) -> pl.DataFrame:
        try:
            return decode((file[:] for file in self._files[name]), TABLES[name].schema, columns)
        except (pl.exceptions.PolarsError, OSError) as error:
            raise self._damaged(error) from None

    def _array(self, name: str) -> NDArray[Any]:
        parts = self.snapshot.manifest.outputs["search_index"].parts(f"{name}.npy")
        if not parts:
            return self._rebuilt[name]
        return np.asarray(np.load(self.snapshot.parts.paths(parts)[0], mmap_mode="r"))

    @cached_property
    def _rebuilt(self) -> Arrays:
        """For a snapshot of an earlier release, whose search index has another layout."""
        tables = ("text_units", "documents", "entities", "entity_mentions", "community_reports", "embeddings")
        return search_arrays(*map(self.snapshot.read, tables))

    def _lists(self, name: str) -> Lists:
        return Lists(*(self._array(f"{name}.{part}") for part in ("starts", "rows", "weights")))

    def _vocabulary(self, name: str, count: int) -> Vocabulary:
        return Vocabulary(self._array(f"{name}.keys"), self._lists(name), count)

    def _damaged(self, error: Exception) -> GraphRAGError:
        return GraphRAGError(
            f"Snapshot {self.snapshot.id} of {self.snapshot.collection!r} cannot be read ({error}). "
            "Run `index` to write it again."
        )


def _mapped(path: Path) -> mmap.mmap:
    with path.open("rb") as file:
        return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)


def best(scores: Scores, count: int) -> Rows:
    """The rows of the highest scores, in order. Equal scores go by row."""
    if count >= len(scores):
        return np.argsort(-scores, kind="stable")
    rows = np.flatnonzero(scores >= np.partition(scores, -count)[-count])
    return rows[np.argsort(-scores[rows], kind="stable")[:count]]


def standardised(scores: Scores) -> Scores:
    """In standard deviations from the mean, since each embedder has its own range of similarities."""
    known = scores[scores != 0]
    if len(known) < 2:
        return np.zeros_like(scores)
    return np.where(scores != 0, (scores - known.mean()) / max(float(known.std()), 1e-6), 0)
