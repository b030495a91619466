"""One snapshot, open for search. It stays readable after later runs, and even after it is pruned."""

import json
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import wraps
from pathlib import Path
from typing import Any, Literal, TypeVar

import numpy as np
import polars as pl
from numpy.typing import NDArray

from graphrag_assets.embeddings.local import uses_minilm
from graphrag_assets.embeddings.quantisation import Codes, to_codes
from graphrag_assets.errors import StoreDamaged
from graphrag_assets.llm.openai.connection import Vectors
from graphrag_assets.locking import kept_on, locked_property
from graphrag_assets.nlp.language import ENGLISH
from graphrag_assets.retrieval import segments
from graphrag_assets.retrieval.lists import Mask, Rows, Scores, Vocabulary
from graphrag_assets.retrieval.vectors import VectorIndex
from graphrag_assets.retrieval.writer import PAGE_LABELS, SEGMENTS, decode_segment, part_name
from graphrag_assets.store.files import UNREADABLE
from graphrag_assets.store.parts import decode
from graphrag_assets.store.shards import positions_of, shard_of
from graphrag_assets.store.snapshot import Snapshot, Stored
from graphrag_assets.tables import DOCUMENTS

__all__ = [
    "HeldTable",
    "Mask",
    "Reader",
    "Rows",
    "Scores",
    "best",
    "own_metadata",
    "per_reader",
    "standardised",
]
T = TypeVar("T")
_TABLES = (
    "documents",
    "text_units",
    "versions",
    "field_values",
    "entities",
    "relationships",
    "claims",
    "communities",
    "community_reports",
)
_MOST_READ = 32 * 2**20
"""A table of up to so many bytes is simply read, which takes less time than importing Arrow."""


class HeldTable:
    """A table's parts, held so that they stay readable after a prune, with no file left open."""

    def __init__(self, stored: Stored) -> None:
        self._schema, paths = stored.schema, stored.paths()
        names = [shard.name for shard in stored.shards if stored.table in shard.parts]
        hold = _mapped if sum(path.stat().st_size for path in paths) > _MOST_READ else Path.read_bytes
        self._parts: dict[str, bytes | memoryview] = dict(zip(names, map(hold, paths), strict=True))
        self._sizes = [part.rows for part in stored.parts]

    def read(self, columns: Sequence[str] | None = None) -> pl.DataFrame:
        return decode(map(bytes, self._parts.values()), self._schema, columns).rechunk()

    def batches(self, wanted: Mask, columns: Sequence[str]) -> Iterator[pl.DataFrame]:
        """The wanted rows of one part at a time, each with its `row` in the whole table."""
        first = 0
        for part, size in zip(self._parts.values(), self._sizes, strict=True):
            if (own := wanted[first : first + size]).any():
                rows = decode([bytes(part)], self._schema, columns).with_row_index("row", first)
                yield rows.filter(pl.Series(own))
            first += size

    def of_document(self, document_id: str, columns: Sequence[str]) -> pl.DataFrame:
        """For a table that is sharded by document: the shard that holds this one."""
        [shard] = shard_of(positions_of(pl.Series([document_id])), list(self._parts))
        return decode([bytes(self._parts[shard])], self._schema, columns)


class HeldVectors(HeldTable):
    """The `embeddings` table, which is the only place where vectors are stored."""

    @locked_property
    def width(self) -> int:
        for part in self._parts.values():
            for vector in pl.read_parquet(bytes(part), columns=["vector"], n_rows=1)["vector"]:
                return len(vector)
        return 0

    def ids(self, kind: str, table: str) -> list[str]:
        return [key for part in self._of(kind, table, ["kind", "id"]) for key in part["id"].to_list()]

    def matrix(self, kind: str, table: str, rows: Mapping[str, int]) -> Codes:
        """Each id's vector at its row. One whose embedding failed gets zeros."""
        matrix = np.zeros((len(rows), self.width), np.int16)
        for part in self._of(kind, table, ["kind", "id", "vector"]):
            places = np.array([rows.get(key, -1) for key in part["id"].to_list()], np.int64)
            vectors = part["vector"].list.to_array(self.width).to_numpy()
            matrix[places[places >= 0]] = to_codes(vectors[places >= 0])
        return matrix

    def _of(self, kind: str, table: str, columns: list[str]) -> Iterator[pl.DataFrame]:
        for shard, part in self._parts.items():
            # A shard is named for the table that it embeds. Format 1 has one, with no name.
            if shard.partition("/")[0] in (table, ""):
                rows = decode([bytes(part)], self._schema, columns).filter(kind=kind)
                if rows.height:
                    yield rows


def _mapped(path: Path) -> memoryview:
    """Python's own `mmap` keeps a descriptor for each file, and a large index has thousands."""
    import pyarrow as pa

    with pa.memory_map(str(path)) as file:
        return memoryview(file.read_buffer())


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
    def document_dates(self) -> pl.Series:
        """That of each one's opening text unit."""
        units = self._table("text_units", ["date", "start_char"]).with_columns(row=self.unit_documents)
        openings = units.sort("start_char").unique("row", keep="first")
        unknown = pl.repeat(None, self.documents.height, dtype=pl.String, eager=True)
        return unknown.scatter(openings["row"], openings["date"])

    @locked_property
    def versions(self) -> pl.DataFrame:
        return self._table("versions")

    @locked_property
    def later_versions(self) -> dict[str, str]:
        """The id of the next version, for each document that has one."""
        return dict(self.versions.select("document_id", "later_version_id").drop_nulls().iter_rows())

    @locked_property
    def with_versions(self) -> set[str]:
        """The ids of the documents that have an earlier or a later version."""
        return {*self.later_versions, *self.later_versions.values()}

    @locked_property
    def field_values(self) -> pl.DataFrame:
        """With each document's `row`."""
        values = self._table(
            "field_values",
            ["document_id", "field", "type", "value", "status", "share_read", "start_char", "end_char"],
        )
        rows = self.documents.select(document_id="id").with_row_index("row")
        return values.join(rows, on="document_id", maintain_order="left")

    @locked_property
    def places(self) -> pl.DataFrame:
        """A row of `unit`, `speaker` and `section` for each text unit's start, and for each change in it."""
        units = self.units.select("speaker", "section", "outline").with_row_index("unit")
        outlines = units.filter(pl.col("outline").list.len() > 0).select("unit", "outline")
        changes = outlines.explode("outline").unnest("outline")
        return pl.concat(frame.select("unit", "speaker", "section") for frame in (units, changes))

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
    def unit_vectors(self) -> VectorIndex:
        matrix = self._matrix("text_unit", "text_units", self._unit_rows)
        if uses_minilm(self.snapshot.settings):
            # An earlier release embedded every language, and its vectors may have been kept.
            matrix[~self.languages.units_in(ENGLISH)] = 0
        return VectorIndex(matrix)

    @locked_property
    def report_vectors(self) -> VectorIndex:
        rows = _rows_of(self.reports["community_id"])
        return VectorIndex(self._matrix("report", "community_reports", rows))

    @locked_property
    def embedded_entities(self) -> Rows:
        """The local method leaves most entities without a vector, so only those that have one take room."""
        with self._reading():
            return np.sort(self.entity_rows(self._vectors.ids("entity", "entities")))

    @locked_property
    def entity_vectors(self) -> VectorIndex:
        """Those of `embedded_entities`."""
        rows = _rows_of(self.entities["id"].gather(self.embedded_entities))
        return VectorIndex(self._matrix("entity", "entities", rows))

    def similarities(self, kind: Literal["entity", "report"], vector: Vectors) -> Scores:
        """Each row's cosine with a vector. It is 0 for a row that has no vector."""
        if kind == "report":
            return self.report_vectors.similarities(vector)
        scores = np.zeros(self.names.count, np.float32)
        scores[self.embedded_entities] = self.entity_vectors.similarities(vector)
        return scores

    def unit_rows(self, ids: Iterable[str]) -> Rows:
        return np.array([self._unit_rows[unit_id] for unit_id in ids], np.int64)

    def entity_rows(self, ids: Iterable[str]) -> Rows:
        return np.array([self._entity_rows[entity_id] for entity_id in ids], np.int64)

    def names_of(self, entity: int) -> list[str]:
        """Its title and its aliases."""
        return [self.entity_titles[entity], *self._entity_aliases[entity]]

    def words_of(self, unit: int) -> Rows:
        """A text unit's terms and stems, as owners in `unit_terms`."""
        return self._texts.words_of(unit)

    def document_of(self, unit: int) -> dict[str, Any]:
        return self.documents.row(int(self.unit_documents[unit]), named=True)

    def document_text(self, document_id: str) -> str:
        with self._reading():
            rows = self._tables["documents"].of_document(document_id, ["id", "text"])
        return str(rows.filter(id=document_id)["text"][0])

    def document_texts(self, wanted: Mask) -> Iterator[pl.DataFrame]:
        """The `row` and `text` of some documents, a shard at a time."""
        with self._reading():
            yield from self._tables["documents"].batches(wanted, ["text"])

    @locked_property
    def _entity_aliases(self) -> pl.Series:
        return self._table("entities", ["aliases"])["aliases"].fill_null([])

    @locked_property
    def _unit_rows(self) -> dict[str, int]:
        return _rows_of(self.units["id"])

    @locked_property
    def _entity_rows(self) -> dict[str, int]:
        return _rows_of(self.entities["id"])

    def _table(self, name: str, columns: list[str] | None = None) -> pl.DataFrame:
        with self._reading():
            return self._tables[name].read(columns)

    def _matrix(self, kind: str, table: str, rows: dict[str, int]) -> Codes:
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


def per_reader(derive: Callable[[Reader], T]) -> Callable[[Reader], T]:
    """Keep what is worked out from a snapshot at its first question.

    If the result refers to the reader, only the garbage collector frees them.
    """

    @wraps(derive)
    def cached(reader: Reader) -> T:
        return kept_on(reader, f"{derive.__module__}.{derive.__qualname__}", lambda: derive(reader))

    return cached


def own_metadata(document: Mapping[str, Any]) -> dict[str, Any]:
    """Without the printed page numbers, which are kept there only for citations."""
    metadata: dict[str, Any] = json.loads(document["metadata"] or "{}")
    metadata.pop(PAGE_LABELS, None)
    return metadata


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
    if len(above) <= count:
        rows: Rows = np.concatenate([above, (scores == least).nonzero()[0][:count]])
    else:
        rows = above[scores[above] >= np.sort(scores[above])[-count]]
    return rows[(-scores[rows]).argsort(kind="stable")[:count]]


def standardised(scores: Scores) -> Scores:
    """In standard deviations from the mean, since each embedder has its own range of similarities."""
    known = scores[scores != 0]
    if len(known) < 2:
        return np.zeros_like(scores)
    return np.where(scores != 0, (scores - known.mean()) / max(float(known.std()), 1e-6), 0)
