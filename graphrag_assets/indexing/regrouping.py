"""A table's rows in other shards than its own, such as the mentions of documents in the shards of entities.

Each shard's rows are kept as a memo. An update reads only the table's parts that have changed, takes their
old rows out, and puts their new rows in. A first build is the same, with nothing to take out.
"""

import io
import tempfile
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import IO

import polars as pl
from pydantic import BaseModel

from graphrag_assets.context.memos import Memos, Step, as_read
from graphrag_assets.indexing.offsets import UnitStarts
from graphrag_assets.store.files import file_digest
from graphrag_assets.store.parts import Blob, Part, decode, encode
from graphrag_assets.store.shards import positions, row_hashes, shard_names, shard_of, start_of
from graphrag_assets.store.snapshot import Shard, Stored
from graphrag_assets.tables import TEXT_UNITS, content_id

Route = Callable[[pl.DataFrame], pl.Series]
"""The name of each row's shard, or null if it has none."""
# Bytes of rows that a shuffle holds before it writes them to its temporary file.
_IN_MEMORY = 48 * 2**20
# Rows that are sorted and encoded in a CPU second.
_PACE = 2e5
# So many dissolved groups are routed together, since a route may join each batch with the whole graph.
_AT_ONCE = 32
# The rows that have no shard are kept under this name, since they may get one.
_SPARE = "spare"
# The routes and the offsets decide what a memo holds, and no stage's hash covers them.
_CODE = [file_digest(Path(__file__).with_stem(name)) for name in ("regrouping", "plans", "offsets")]


class Group(BaseModel):
    """One shard's rows."""

    part: Part | None = None
    members: str = ""
    """A hash of what, besides the shard's name, decides which rows it gets."""
    moved: str = ""
    """It changes whenever a text unit of these rows may have moved in its document."""

    @property
    def parts(self) -> list[Part]:
        return [self.part] if self.part else []

    @property
    def rows(self) -> int:
        return self.part.rows if self.part else 0


class _Memo(BaseModel):
    sources: list[Shard] = []
    """The shards that the groups were made from, with the parts of the table and of the text units."""
    groups: dict[str, Group] = {"": Group()}


@dataclass
class Regrouping:
    memos: Memos
    table: Stored
    columns: Sequence[str] | None = None
    step: Step = as_read
    """It must treat each row alone."""
    text_units: Stored | None = None
    """For a table that shares their shards. Its offsets then come to count from the text units' starts."""

    def shards_by(self, key: str, most: int) -> list[str]:
        """For rows that go by a column of hashes: the shards that a first build would choose."""
        last = self._last.groups
        counts = (
            batch.group_by(position=positions(batch[key])).agg(rows=sign * pl.len().cast(pl.Int64))
            for sign, table in self._changes
            for batch in table.batches([key])
        )
        changes = pl.concat(counts).group_by("position").sum().filter(pl.col("rows") != 0)
        by_shard = changes.with_columns(shard_of(changes["position"], list(last)))
        changed = by_shard.partition_by("shard", as_dict=True, include_key=False)
        known, whole = [], []
        for name, group in last.items():
            own = changed.get((name,), changes.clear())
            if (rows := group.rows + int(own["rows"].sum())) > most and own.height:
                held = positions(self._read(group.parts)[key])
                known += [own, held.to_frame().with_columns(rows=pl.lit(1, pl.Int64))]
            else:
                # It will not be divided, so where its rows lie within it does not matter.
                whole.append((start_of(name), rows))
        known.append(pl.DataFrame(whole, changes.schema, orient="row"))
        weights = pl.concat(known).group_by("position").sum().filter(pl.col("rows") > 0)
        return shard_names(weights["position"], weights["rows"], most)

    def groups(self, route: Route, members: Mapping[str, str]) -> dict[str, Group]:
        """By shard. `members` has a key for each."""
        last, shuffle = self._last.groups, _Shuffle()
        # A group stands while its shard is there and gets the same keys. The others' rows are routed again.
        standing = {name: group for name, group in last.items() if members.get(name) == group.members}
        dissolved = [part for name, group in last.items() if name not in standing for part in group.parts]
        for sign, batch, starts in self._changed_rows(dissolved):
            shuffle.add(batch, route(batch).fill_null(_SPARE), sign, starts)
        parts = {name: group.part for name, group in standing.items()} | self._written(shuffle, standing)
        now = content_id(self.text_units.parts) if self.text_units else ""
        settled = {name: group.moved for name, group in standing.items() if not shuffle.touches(name)}
        groups = {
            name: Group(part=parts.get(name), members=own, moved=settled.get(name, now))
            for name, own in members.items()
        }
        self._keep(groups | ({_SPARE: Group(part=parts[_SPARE])} if _SPARE in parts else {}))
        return groups

    def _written(self, shuffle: "_Shuffle", standing: Mapping[str, Group]) -> dict[str, Part | None]:
        """The new part of each group whose rows have changed."""
        files = self.table.files
        due = {name: standing.get(name, Group()) for name in sorted(shuffle.rows) if shuffle.changes(name)}
        files.paths(part for group in due.values() for part in group.parts)
        work = ((list(map(files.get, group.parts)), shuffle.load(name)) for name, group in due.items())
        seconds = sum(shuffle.rows[name] + group.rows for name, group in due.items()) / _PACE
        blobs = self.memos.spread(_merged, work, seconds)
        return {
            name: self.memos.put(blob) if blob.rows else None for name, blob in zip(due, blobs, strict=True)
        }

    def _keep(self, groups: dict[str, Group]) -> None:
        memo = _Memo(sources=self._sources, groups=groups).model_dump_json(exclude_defaults=True)
        self.memos.keep(self._key, Blob(memo.encode(), suffix=".json"))
        self.memos.hold(part for group in groups.values() for part in group.parts)

    @cached_property
    def schema(self) -> pl.Schema:
        return self.step(decode([], self.table.schema, self.columns)).schema

    @cached_property
    def _key(self) -> str:
        # With the recipe in any case: two stages may take the same rows by different routes.
        return content_id(self.memos.recipe, self.memos.key(self.step, self.schema), self.table.table, _CODE)

    @cached_property
    def _sources(self) -> list[Shard]:
        tables = [self.table, *filter(None, [self.text_units])]
        return [
            Shard(name=name, parts={one.table: part for one in tables for part in one.only([name]).parts})
            for name in self.table.names
        ]

    @cached_property
    def _last(self) -> _Memo:
        """Unless a part is lost that an update could need."""
        for data in self.memos.recall([self._key]).values():
            memo = _Memo.model_validate_json(data)
            sources = [part for shard in memo.sources for part in shard.parts.values()]
            if not self.table.files.first_lost(sources + [p for g in memo.groups.values() for p in g.parts]):
                return memo
        return _Memo()

    @cached_property
    def _changes(self) -> list[tuple[int, Stored]]:
        """The shards that have come, with a sign of 1, and those that have gone, with -1."""

        def lacking(shards: Sequence[Shard], others: Sequence[Shard]) -> Stored:
            parts = {shard.name: shard.parts for shard in others}
            return replace(self.table, shards=[one for one in shards if one.parts != parts.get(one.name)])

        now, then = self._sources, self._last.sources
        return [(1, lacking(now, then)), (-1, lacking(then, now))]

    def _changed_rows(
        self, dissolved: Sequence[Part]
    ) -> Iterator[tuple[int, pl.DataFrame, pl.Series | None]]:
        """Each batch with its sign, and a hash of where each row's text unit starts."""
        self.table.files.paths(dissolved)
        for start in range(0, len(dissolved), _AT_ONCE):
            yield 1, self._read(dissolved[start : start + _AT_ONCE]), None
        for sign, table in self._changes:
            if not table.parts:
                continue
            starts = UnitStarts.read(replace(table, table=TEXT_UNITS.name)) if self.text_units else None
            for batch in map(self.step, table.batches(self.columns)):
                if starts:
                    units = batch["text_unit_id"]
                    places = pl.DataFrame([units, starts.starts_of(units).alias("start")])
                    yield sign, starts.in_units(batch), row_hashes(places)
                else:
                    yield sign, batch, None

    def _read(self, parts: Sequence[Part]) -> pl.DataFrame:
        return decode(map(self.table.files.get, parts), self.schema)


def _merged(work: tuple[list[bytes], list[bytes]]) -> Blob:
    """A group's last rows and its changes. A row that has gone takes out one of its equals."""
    last, pieces = work
    changes = pl.concat(map(pl.read_ipc, pieces))
    before = decode(last, changes.drop("sign").schema).with_columns(sign=pl.lit(1, pl.Int32))
    rows = pl.concat([before, changes])
    if (changes["sign"] < 0).any():
        rows = rows.with_columns(row_hashes(rows.drop("sign")))
        rows = rows.filter((pl.int_range(pl.len()) < pl.sum("sign")).over("hash")).drop("hash")
    return encode(rows.drop("sign").sort(pl.all()))


class _Shuffle:
    """Rows that come and go, by shard. What outgrows the memory allowed waits in a temporary file."""

    def __init__(self) -> None:
        self.rows, self._hashes, self._starts = Counter[str](), Counter[str](), Counter[str]()
        self._held: list[pl.DataFrame] = []
        self._held_bytes = 0.0
        self._spilled: dict[str, list[tuple[int, int]]] = defaultdict(list)

    def add(self, rows: pl.DataFrame, shards: pl.Series, sign: int, starts: pl.Series | None) -> None:
        hashes = pl.select(shard=shards, hash=row_hashes(rows), start=0 if starts is None else starts)
        for shard, hashed, start, count in hashes.group_by("shard").agg(pl.all().sum(), pl.len()).iter_rows():
            self.rows[shard] += count
            self._hashes[shard] += sign * hashed
            self._starts[shard] += sign * start
        self._held.append(rows.with_columns(shard=shards, sign=pl.lit(sign, pl.Int32)))
        self._held_bytes += rows.estimated_size()
        if self._held_bytes > _IN_MEMORY:
            for shard, piece in self._take_held().items():
                self._spilled[shard].append((self._file.tell(), self._file.write(_packed(piece))))

    def changes(self, shard: str) -> bool:
        """Whether the rows that came are not those that went."""
        return bool(self._hashes[shard] % 2**64)

    def touches(self, shard: str) -> bool:
        """Whether its rows have changed, or their text units have moved."""
        return self.changes(shard) or bool(self._starts[shard] % 2**64)

    def load(self, shard: str) -> list[bytes]:
        spilled = [self._read(*place) for place in self._spilled[shard]]
        return [*spilled, _packed(self._rest.pop(shard))] if shard in self._rest else spilled

    def _take_held(self) -> dict[str, pl.DataFrame]:
        held, self._held, self._held_bytes = self._held, [], 0
        pieces = pl.concat(held).partition_by("shard", as_dict=True, include_key=False) if held else {}
        return {str(shard): piece for (shard,), piece in pieces.items()}

    @cached_property
    def _rest(self) -> dict[str, pl.DataFrame]:
        return self._take_held()

    @cached_property
    def _file(self) -> IO[bytes]:
        return tempfile.TemporaryFile()

    def _read(self, start: int, size: int) -> bytes:
        self._file.seek(start)
        return self._file.read(size)


def _packed(piece: pl.DataFrame) -> bytes:
    """In the oldest form, which leaves behind the strings of the other rows that it was cut from."""
    piece.write_ipc(buffer := io.BytesIO(), compat_level=pl.CompatLevel.oldest())
    return buffer.getvalue()
