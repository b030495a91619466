"""Memos: the small results that a step on a whole table keeps for each piece of it.

An edit changes few pieces, so the next run neither reads the others nor works on them. A memo is named by its
function and its input. One that is lost is computed again, and one that a run does not use is not passed on.
"""

import inspect
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import polars as pl

from graphrag_assets.store.parts import Blob, Part, Parts, decode, encode
from graphrag_assets.store.shards import row_hashes, shard_names, shard_of
from graphrag_assets.store.snapshot import MEMOS, Stored
from graphrag_assets.tables import content_id

Spread = Callable[[Callable[[Any], Any], Iterable[Any], float], Iterator[Any]]
"""A function's result for each item, in order: from Ray's workers, if so many CPU seconds repay that."""
Step = Callable[[pl.DataFrame], pl.DataFrame]
"""A function of its rows alone, at the top level of a module."""

# Enough rows to outweigh the fixed cost of a piece, and few enough that an edit redoes little.
_MOST_ROWS = 8192
# Bytes of Parquet that a step which mostly reads gets through in a CPU second.
_READING_PACE = 2e7


@dataclass
class Memos:
    """Those of one stage, in the driver. Without `parts`, nothing is kept."""

    parts: Parts | None = None
    recipe: str = ""
    known: Mapping[str, Part] = field(default_factory=dict)
    spread: Spread = lambda function, items, seconds: map(function, items)
    used: dict[str, Part] = field(default_factory=dict)

    def of_parts(self, step: Step, table: Stored, columns: Sequence[str] | pl.Schema) -> pl.DataFrame:
        """The results of a quick step for each of the table's parts, end to end."""
        parts, types = table.parts, columns if isinstance(columns, pl.Schema) else table.schema
        schema = pl.Schema({name: types[name] for name in columns})
        if not parts:
            return step(schema.to_frame())

        def load(missing: Sequence[int]) -> Iterator[bytes]:
            table.files.paths(wanted := [parts[at] for at in missing])
            return map(table.files.get, wanted)

        seconds = [(part.bytes or 0) / _READING_PACE for part in parts]
        return self._results(step, schema, [part.file for part in parts], seconds, load)

    def columns(self, table: Stored, columns: Sequence[str]) -> pl.DataFrame:
        """A few narrow columns of a wide table, whose parts then need not be downloaded."""
        return self.of_parts(_as_read, table, columns)

    def of_groups(self, step: Step, frame: pl.DataFrame, by: str, pace: float) -> pl.DataFrame:
        """The result of a step that treats each value of `by` alone, in order of that column.

        The order of the frame's rows must follow from their content. `pace` is in rows a CPU second.
        """
        if not (self.parts and frame.height):
            return step(frame).sort(by, maintain_order=True)
        places = frame[by].hash() % 2**32
        rows = pl.DataFrame([shard_of(places, shard_names(places, None, _MOST_ROWS)), row_hashes(frame)])
        pieces = rows.with_row_index().group_by("shard").agg("index", pl.col("hash").sum()).sort("shard")

        def load(missing: Sequence[int]) -> Iterator[bytes]:
            return (encode(frame[pieces["index"][at]]).data for at in missing)

        seconds = (pieces["index"].list.len() / pace).to_list()
        results = self._results(step, frame.schema, pieces["hash"].to_list(), seconds, load)
        return results.sort(by, maintain_order=True)

    def _results(
        self,
        step: Step,
        schema: pl.Schema,
        inputs: Sequence[object],
        seconds: Sequence[float],
        load: Callable[[Sequence[int]], Iterator[bytes]],
    ) -> pl.DataFrame:
        if not self.parts:
            return pl.concat(step(decode([piece], schema)) for piece in load(range(len(inputs))))
        # Polars' hashes may change with its release.
        code = content_id(self.recipe, pl.__version__, inspect.getsource(step), schema)
        keys = [content_id(code, given) for given in inputs]
        known = {key: self.known[key] for key in keys if key in self.known}
        whole = self.parts.readable(known.values())
        self.used |= {key: part for key, part in known.items() if part in whole}
        missing = [at for at, key in enumerate(keys) if key not in self.used]
        work = sum(seconds[at] for at in missing)
        computed = self.spread(partial(_computed, step, schema), load(missing), work)
        for at, blob in zip(missing, computed, strict=True):
            part = self.used[keys[at]] = self.parts.put(MEMOS, blob)
            whole[part] = blob.data
        return pl.concat(pl.read_parquet(whole[self.used[key]]) for key in keys)


def _as_read(rows: pl.DataFrame) -> pl.DataFrame:
    return rows


def _computed(step: Step, schema: pl.Schema, piece: bytes) -> Blob:
    return encode(step(decode([piece], schema)))
