"""Within a shard that is computed again, the items whose inputs have not changed keep their rows.

The shard's memo has a hash of each item's inputs, and all else that the work on it left: the keys of its
replies, its discards and its warnings. So the shard ends up just as if every item had been computed.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import polars as pl

from graphrag_assets.context.jobs import ItemWork, Jobs
from graphrag_assets.context.kept import Kept
from graphrag_assets.store.parts import decode
from graphrag_assets.store.shards import row_hashes
from graphrag_assets.tables import content_id

_MEMO = pl.Schema({"id": pl.String, "hash": pl.UInt64, "work": pl.String})


@dataclass(frozen=True)
class LastShards:
    """The table's parts and the memos of the last shards that overlap this one."""

    recipe: str = ""
    """A hash of all that an item depends on besides its own inputs."""
    parts: Sequence[bytes] = ()
    memos: Sequence[bytes] = ()


class Reuse:
    def __init__(self, last: LastShards, schema: pl.Schema, jobs: Jobs) -> None:
        self._last, self._schema, self._jobs = last, schema, jobs
        self._hashes: pl.DataFrame | None = None

    def unchanged(self, inputs: pl.DataFrame, column: str) -> Kept:
        """See `Context.unchanged`."""
        seed = int(content_id(self._last.recipe, pl.__version__)[:8], 16)
        hashes = pl.DataFrame([inputs["id"], row_hashes(inputs, seed)])
        self._hashes = hashes.group_by("id").sum().sort("id")
        same = decode(self._last.memos, _MEMO).join(self._hashes, on=["id", "hash"], how="semi")
        if same.is_empty():
            return Kept()
        for item, work in same.select("id", "work").drop_nulls().iter_rows():
            self._jobs.repeat(item, ItemWork.loaded(work))
        rows = decode(self._last.parts, self._schema)
        return Kept(rows.filter(pl.col(column).is_in(same["id"].implode())), same["id"])

    def memo(self) -> pl.DataFrame | None:
        """None if a reply is missing, or if one belongs to no item and so could not be passed on."""
        jobs = self._jobs
        if self._hashes is None or jobs.diagnostics.failures or jobs.cache.unpaid:
            return None
        work = [jobs.by_item.get(item) for item in self._hashes["id"]]
        if jobs.cache.keys - {key for own in work if own for key in own.replies}:
            return None
        return self._hashes.with_columns(
            work=pl.Series([own and own.dumped() for own in work], dtype=pl.String)
        )
