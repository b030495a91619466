"""Documents that have another id than in the published snapshot, and the same content.

The reply cache finds their replies by content. An earlier release's rows are found by id, so they follow.
"""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Self

import polars as pl

from graphrag_assets.store.parts import Part
from graphrag_assets.store.shards import positions_of
from graphrag_assets.store.snapshot import Snapshot, Stored
from graphrag_assets.tables import CLAIM_IDENTITY, CLAIMS, content_id

# What tells a document in the tables that a stage may have. The first group that it has is used.
_CONTENT = (
    {"text_units": ["title", "text", "start_char"]},
    {"documents": ["text"]},
    {"relationship_mentions": ["relationship_id", "description"], "claims": ["subject_id", "source_text"]},
)


@dataclass(frozen=True)
class Moves:
    documents: Mapping[str, str] = field(default_factory=dict)
    """From each old id to the new one."""
    units: Mapping[str, str] = field(default_factory=dict)
    """The same for their text units."""
    homes: Mapping[str, str] = field(default_factory=dict)
    """The new document of each of those ids."""

    @classmethod
    def since(cls, snapshot: Snapshot, tables: Mapping[str, Stored]) -> Self:
        """What has moved between the snapshot and a stage's inputs."""
        content = next((group for group in _CONTENT if group.keys() <= tables.keys()), {})
        published = [snapshot.stored(name) for name in (*content, "text_units")]
        if not all(snapshot.parts.has(part) for table in published for part in table.parts):
            return cls()
        documents: dict[str, str] = {}
        for name, columns in content.items():
            documents = _matches(snapshot.stored(name), tables[name], columns) | documents
        if not documents:
            return cls()
        units, homes = {}, {new: new for new in documents.values()}
        moved = snapshot.stored("text_units").of_documents(pl.Series(list(documents)))
        for batch in moved.batches(["id", "document_id", "text"]):
            seen = Counter[tuple[str, str]]()
            for unit_id, old, text in batch.iter_rows():
                if new := documents.get(old):
                    seen[old, text] += 1
                    # As chunking makes it.
                    units[unit_id] = content_id(new, text, seen[old, text])
                    homes[units[unit_id]] = new
        return cls(documents, units, homes)

    def __bool__(self) -> bool:
        return bool(self.documents)

    def followed(self, rows: pl.DataFrame) -> pl.DataFrame:
        """The rows of any table, with the new ids."""
        if not self:
            return rows
        either = {**self.documents, **self.units}
        in_evidence = pl.element().struct.with_fields(pl.field("text_unit_id").replace(self.units))
        in_finding = (
            pl.field("text_unit_ids").list.eval(pl.element().replace(self.units)),
            pl.field("evidence").list.eval(in_evidence),
        )
        words = pl.col("item").str.split(" ").list.eval(pl.element().replace(self.units))
        changes = {
            "id": pl.col("id").replace(either),
            "item": words.list.join(" ").replace(self.documents),
            "document_id": pl.col("document_id").replace(self.documents),
            "text_unit_id": pl.col("text_unit_id").replace(self.units),
            "findings": pl.col("findings").list.eval(pl.element().struct.with_fields(*in_finding)),
        }
        rows = rows.with_columns(change for name, change in changes.items() if name in rows.columns)
        if rows.schema == CLAIMS.schema:
            # A claim's id is made from its document's.
            ids = [content_id(*claim) for claim in rows.select(CLAIM_IDENTITY).iter_rows()]
            rows = rows.with_columns(id=pl.Series(ids, dtype=pl.String)).unique("id", maintain_order=True)
        return rows

    def arrivals(self, table: Stored) -> pl.DataFrame:
        """Of a table that is sharded by document, the rows that move. `place` starts with their new shard."""
        owner, old = _owner(table.schema), [*self.documents, *self.units]
        rows = self.followed(pl.concat(batch.filter(owner.is_in(old)) for batch in table.batches()))
        if "basis" in rows.columns:
            # It may hash the old ids, and all else that it hashes has been compared.
            rows = rows.with_columns(basis=pl.lit(None, pl.String))
        places = positions_of(rows.select(owner.replace(self.homes)).to_series())
        return rows.with_columns(place=pl.Series([f"{place:032b}" for place in places], dtype=pl.String))

    def in_shard(self, shard: str, rows: pl.DataFrame, arrivals: pl.DataFrame) -> pl.DataFrame:
        """A shard's earlier rows, less those that have left it and with those that have come."""
        stay = rows.filter(~_owner(rows.schema).is_in(self._ids.implode()).fill_null(False))
        return pl.concat([stay, arrivals.filter(pl.col("place").str.starts_with(shard)).drop("place")])

    @cached_property
    def _ids(self) -> pl.Series:
        return pl.Series([*self.documents, *self.units, *self.homes])


def _owner(schema: pl.Schema) -> pl.Expr:
    """The document or the text unit that a row belongs to."""
    return pl.col("document_id" if "document_id" in schema else "id")


def _matches(then: Stored, now: Stored, columns: list[str]) -> dict[str, str]:
    """Pairs each document that has gone with one that has come and has the same rows."""
    shared = set(then.parts) & set(now.parts)
    before, after = (_hashes(table, shared, columns) for table in (then, now))
    gone, come = (
        one.join(other, on=["id", "hash"], how="anti")
        # Of several copies, each takes the one with the same file name, as far as their order tells.
        .sort(pl.col("id").str.split("/").list.last(), "id")
        .with_columns(copy=pl.int_range(pl.len()).over("hash"))
        for one, other in ((before, after), (after, before))
    )
    return dict(gone.join(come, on=["hash", "copy"]).select("id", "id_right").iter_rows())


def _hashes(table: Stored, unchanged: set[Part], columns: list[str]) -> pl.DataFrame:
    key = "id" if table.table == "documents" else "document_id"
    changed = table.only(
        shard.name for shard in table.shards if shard.parts.get(table.table) not in unchanged
    )
    return pl.concat(
        batch.group_by(id=key).agg(hash=pl.struct(columns).hash().sum())
        for batch in changed.batches([key, *columns])
    )
