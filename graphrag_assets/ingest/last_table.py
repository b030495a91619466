"""The published `documents` table, and how a new one differs from it.

The table is known by its narrow listing. A shard is read only when it is needed.
"""

from collections.abc import Iterator

import polars as pl

from graphrag_assets.ingest.parsing import FILES, ROWS, ParsedFiles
from graphrag_assets.ingest.spill import NARROW, NOWHERE, PLACE, packed
from graphrag_assets.store.parts import Part
from graphrag_assets.store.shards import positions_of, shard_of
from graphrag_assets.store.snapshot import Stored
from graphrag_assets.tables import DOCUMENTS

LISTING, FACT_HASHES = "listing", "fact_hashes"


class LastTable:
    def __init__(self, table: Stored | None, is_current: bool) -> None:
        """It is current if this code and these settings wrote it. Only then is what lies beside it used."""
        self._table = table
        self._beside = table.shards[0].parts if table and is_current else {}
        self._last_read: tuple[str, pl.DataFrame] | None = None
        self.rows = self._listing()

    def parsed_files(self) -> ParsedFiles:
        if FILES not in self._beside:
            return ParsedFiles()
        return ParsedFiles.from_frames(self._read(FILES), self._read(ROWS))

    def beside(self, name: str) -> pl.DataFrame | None:
        return self._read(name) if name in self._beside else None

    def fact_hashes(self) -> pl.DataFrame | None:
        """`id` and `facts_hash` for the documents that carry facts, if that is known."""
        if FACT_HASHES in self._beside:
            return self._read(FACT_HASHES)
        return pl.DataFrame(schema={"id": pl.String, "facts_hash": pl.Binary}) if self._beside else None

    def parts(self) -> dict[str, Part]:
        """By shard, those that may stand in the new table."""
        shards = self._table.shards if self._table and self._beside else []
        return {shard.name: shard.parts[DOCUMENTS.name] for shard in shards if DOCUMENTS.name in shard.parts}

    def load(self, rows: pl.DataFrame) -> pl.DataFrame:
        """The documents with these rows' ids."""
        return pl.concat([DOCUMENTS.frame(), *self.batches(rows)])

    def batches(self, rows: pl.DataFrame) -> Iterator[pl.DataFrame]:
        if not self._table or rows.is_empty():
            return
        ids = rows.select("id", shard_of(positions_of(rows["id"]), self._table.names))
        for (name,), wanted in ids.sort("shard").group_by("shard", maintain_order=True):
            # A shard that has been divided is asked for by each of its successors in turn.
            if not self._last_read or self._last_read[0] != name:
                self._last_read = name, self._table.only([name]).read()
            yield self._last_read[1].join(wanted, on="id", how="semi")

    def _listing(self) -> pl.DataFrame:
        if LISTING in self._beside:
            return self._read(LISTING).with_columns(NOWHERE)
        return pl.concat([NARROW.to_frame(), *map(_narrow, self._table.batches() if self._table else [])])

    def _read(self, name: str) -> pl.DataFrame:
        assert self._table
        return pl.read_parquet(self._table.files.get(self._beside[name]))


def listing_of(documents: pl.DataFrame) -> pl.DataFrame:
    return documents.drop(PLACE).sort("id")


def _narrow(documents: pl.DataFrame) -> pl.DataFrame:
    rows = [
        (row["id"], row["path"], *packed(row["title"], row["metadata"] or "", row["text"])[1:], None, None)
        for row in documents.iter_rows(named=True)
    ]
    return pl.DataFrame(rows, NARROW, orient="row")


def compare_documents(old: pl.DataFrame, new: pl.DataFrame) -> dict[str, list[str]]:
    """The ids that were added, changed, removed and left unchanged."""
    groups = by_change(old, new, [name for name in ("title", "text", "metadata", "facts") if name in new])
    return {kind: frame["id"].sort().to_list() for kind, frame in groups.items()}


def by_change(old: pl.DataFrame, new: pl.DataFrame, content: list[str]) -> dict[str, pl.DataFrame]:
    kept = new.join(old, on="id", how="semi")
    changed = kept.join(old, on=["id", *content], how="anti", nulls_equal=True)
    return {
        "added": new.join(old, on="id", how="anti"),
        "changed": changed,
        "removed": old.join(new, on="id", how="anti"),
        "unchanged": kept.join(changed, on="id", how="anti"),
    }
