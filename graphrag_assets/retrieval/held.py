"""A snapshot's parts, held so that they stay readable after a prune, with no file left open."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np
import polars as pl
from numpy.typing import NDArray

from graphrag_assets.locking import locked_property
from graphrag_assets.store.parts import decode
from graphrag_assets.store.shards import positions_of, shard_of
from graphrag_assets.store.snapshot import Stored

_MOST_READ = 32 * 2**20
"""A table of up to so many bytes is simply read, which takes less time than importing Arrow."""


class HeldTable:
    def __init__(self, stored: Stored) -> None:
        self._schema, paths = stored.schema, stored.paths()
        names = [shard.name for shard in stored.shards if stored.table in shard.parts]
        hold = _mapped if sum(path.stat().st_size for path in paths) > _MOST_READ else Path.read_bytes
        self._parts: dict[str, bytes | memoryview] = dict(zip(names, map(hold, paths), strict=True))

    def read(self, columns: Sequence[str] | None = None) -> pl.DataFrame:
        return decode(map(bytes, self._parts.values()), self._schema, columns).rechunk()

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

    def matrix(self, kind: str, table: str, rows: Mapping[str, int]) -> NDArray[np.float32]:
        """Each id's vector at its row. One whose embedding failed gets zeros."""
        matrix = np.zeros((len(rows), self.width), np.float32)
        for part in self._of(kind, table, ["kind", "id", "vector"]):
            places = np.array([rows.get(key, -1) for key in part["id"].to_list()], np.int64)
            vectors = part["vector"].list.to_array(self.width).to_numpy()
            matrix[places[places >= 0]] = vectors[places >= 0]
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
