"""Memos: the small results that a step on a whole table keeps, for each part or each group of rows.

An edit changes few of those, so the next run works on no other. The work that is due goes to the workers.
A memo that is lost is computed again, and what a run does not use is not passed on, so `prune` erases it.
"""

import inspect
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, partial
from typing import Any, NamedTuple

import polars as pl

from graphrag_assets.store.parts import Blob, Part, Parts, decode, encode
from graphrag_assets.store.shards import row_hashes
from graphrag_assets.store.snapshot import MEMOS, Stored
from graphrag_assets.tables import content_id

Spread = Callable[[Callable[[Any], Any], Iterable[Any], float], Iterator[Any]]
"""A function's result for each item, in order: from Ray's workers, if so many CPU seconds repay that."""
Step = Callable[[pl.DataFrame], pl.DataFrame]
"""A function of its rows and the stage's settings alone, at the top level of a module."""

# About so many rows go to a worker at once, which outweighs the fixed cost of sending them.
_PIECE_ROWS = 8192
# Bytes of Parquet that a step which mostly reads gets through in a CPU second.
_READING_PACE = 2e7
# What the steps on a whole table read. They all take the same columns, so that they share the memos.
_NARROW = {
    "documents": ["id", "title", "path", "metadata"],
    "text_units": ["id", "start_char", "n_tokens"],
    "entities": ["id", "title", "degree", "text_unit_ids"],
    "relationships": ["id", "source_id", "target_id", "weight"],
}
_source = cache(inspect.getsource)


def in_turn(function: Callable[[Any], Any], items: Iterable[Any], seconds: float) -> Iterator[Any]:
    """A `Spread` with no workers."""
    return map(function, items)


class Narrow(NamedTuple):
    """A table's narrow columns, with the parts that they are of and the memos that hold them."""

    rows: pl.DataFrame
    sources: list[Part]
    memos: dict[str, Part]


@dataclass
class Memos:
    """Those of one stage, in the driver. Without `parts`, nothing is kept."""

    parts: Parts | None = None
    recipe: str = ""
    known: Mapping[str, Part] = field(default_factory=dict)
    spread: Spread = in_turn
    narrow: dict[str, Narrow] = field(default_factory=dict)
    """By table. All the stages of a run share it."""
    used: dict[str, Part] = field(default_factory=dict)

    def of_parts(
        self,
        step: Step,
        table: Stored,
        columns: Sequence[str] | pl.Schema,
        pace: float = _READING_PACE,
        only: list[str] | None = None,
    ) -> pl.DataFrame:
        """A step's results for each of the table's parts, end to end. `pace` is in bytes a CPU second.

        The step gets the table's `columns`. `only` names the columns to read of its results.
        """
        types = columns if isinstance(columns, pl.Schema) else table.schema
        schema = pl.Schema({name: types[name] for name in columns})
        found = self.by_part(step, table.parts, table.files, schema, pace)
        return pl.read_parquet(found, columns=only) if found else step(schema.to_frame()).select(only or "*")

    def by_part(
        self, step: Step, parts: Sequence[Part], files: Parts, schema: pl.Schema, pace: float = _READING_PACE
    ) -> list[bytes]:
        """The same results, each as Parquet."""
        code = self.key(step, schema)
        keys = {content_id(code, part.file): part for part in parts}
        results = self.recall(keys)
        missing = {key: part for key, part in keys.items() if key not in results}
        files.paths(missing.values())
        seconds = sum(part.bytes or 0 for part in missing.values()) / pace
        blobs = self.spread(partial(_computed, step, schema), map(files.get, missing.values()), seconds)
        for key, blob in zip(missing, blobs, strict=True):
            results[key] = self.keep(key, blob)
        return [results[content_id(code, part.file)] for part in parts]

    def columns(self, table: Stored) -> pl.DataFrame:
        """The narrow columns of a wide table, whose parts then need not be downloaded."""
        name, table = table.table, table.unmoved()
        if name not in self.narrow or self.narrow[name].sources != table.parts:
            own = replace(self, used={})
            self.narrow[name] = Narrow(own.of_parts(as_read, table, _NARROW[name]), table.parts, own.used)
        self.used |= self.narrow[name].memos
        return self.narrow[name].rows

    def of_groups(self, step: Step, frame: pl.DataFrame, by: str, pace: float) -> pl.DataFrame:
        """The result of a step that treats each value of `by` alone, in order of that column.

        The order of a group's rows must follow from their content. `pace` is in rows a CPU second.
        """
        if not (self.parts and frame.height):
            return step(frame).sort(by, maintain_order=True)
        key = self.key(step, frame.schema)
        groups = pl.DataFrame([frame[by], row_hashes(frame)]).group_by(by).sum()
        # A memo has a row for each group: its value, its hash, and the step's rows for it as a list.
        last = map(pl.read_parquet, self.recall([key]).values())
        memos = [memo.filter(pl.col("hash").is_in(groups["hash"].implode())) for memo in last]
        due = groups.join(memos[0], on=by, how="anti") if memos else groups
        if due.height:
            rows = frame.join(due, on=by, how="semi", maintain_order="left")
            pieces = rows.with_columns(piece=pl.col(by).hash() % (rows.height // _PIECE_ROWS + 1))
            encoded = (encode(piece).data for piece in pieces.partition_by("piece", include_key=False))
            blobs = self.spread(partial(_computed, step, frame.schema), encoded, rows.height / pace)
            results = pl.read_parquet([blob.data for blob in blobs])
            results = results.group_by(by).agg(rows=pl.struct(pl.exclude(by)))
            memos.append(due.join(results, on=by, how="left"))
        memo = pl.concat(memos).sort(by)
        self.keep(key, encode(memo))
        return memo.drop("hash").drop_nulls("rows").explode("rows").unnest("rows")

    def key(self, step: Step, schema: pl.Schema) -> str:
        # Stages share their narrow columns. Polars' hashes may change with its release.
        recipe = "" if step is as_read else self.recipe
        return content_id(
            recipe, pl.__version__, _source(step.func if isinstance(step, partial) else step), schema
        )

    def recall(self, keys: Iterable[str]) -> dict[str, bytes]:
        known = {key: part for key in keys if (part := self.used.get(key) or self.known.get(key))}
        whole = self.parts.readable(known.values()) if self.parts else {}
        self.used |= {key: part for key, part in known.items() if part in whole}
        return {key: whole[part] for key, part in known.items() if part in whole}

    def keep(self, key: str, blob: Blob) -> bytes:
        if self.parts:
            self.used[key] = self.parts.put(MEMOS, blob)
        return blob.data

    def put(self, blob: Blob) -> Part:
        """A part that another memo names. It must be held too."""
        assert self.parts
        return self.parts.put(MEMOS, blob)

    def hold(self, parts: Iterable[Part]) -> None:
        self.used |= {content_id(part.file): part for part in parts}


def as_read(rows: pl.DataFrame) -> pl.DataFrame:
    return rows


def _computed(step: Step, schema: pl.Schema, piece: bytes) -> Blob:
    return encode(step(decode([piece], schema)))
