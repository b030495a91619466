"""How a stage's inputs are divided into the shards that workers take."""

import io
import tempfile
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import IO

import polars as pl

from graphrag_assets.context.context import Context
from graphrag_assets.errors import GraphRAGError
from graphrag_assets.graph.reports.subgraphs import MENTION_COLUMNS, reporting_end
from graphrag_assets.nlp.normalise import name_key
from graphrag_assets.store.parts import Part, decode
from graphrag_assets.store.shards import positions, positions_of, row_hashes, shard_names, shard_of
from graphrag_assets.store.snapshot import Stored
from graphrag_assets.tables import INT, TEXT, TEXTS, content_id

Tables = Mapping[str, Stored]
Inputs = dict[str, list[bytes] | pl.DataFrame]
"""By table: its Parquet parts, or rows that the driver has gathered."""
Route = Callable[[pl.DataFrame], pl.DataFrame]
"""Gives the rows and columns that are wanted, each row with the name of its `shard`."""
_MOST_NAMES, _MOST_MENTIONS, _MOST_MEMBERS = 512, 4096, 1024
# Bytes of rows that a shuffle holds before it writes them to its temporary file.
_IN_MEMORY = 48 * 2**20
# Rows take about so many times the room of their Parquet.
_COMPRESSION = 3
# What the vectors and the search index are made from. An edit moves far more evidence than it rewords.
_EMBEDDED = {
    "entities": pl.Schema({"id": TEXT, "title": TEXT, "type": TEXT, "description": TEXT, "frequency": INT}),
    "community_reports": pl.Schema(
        dict.fromkeys(("community_id", "title", "summary", "full_content"), TEXT)
        | {"findings": pl.List(pl.Struct({"summary": TEXT}))}
    ),
}
_SEARCHED = {
    "entities": pl.Schema({"id": TEXT, "title": TEXT, "aliases": TEXTS}),
    "community_reports": pl.Schema({"community_id": TEXT, "full_content": TEXT}),
}


@dataclass(frozen=True)
class Planned:
    """One shard of a stage. Its inputs are read only if it has to be computed."""

    name: str
    digest: str
    rows: int
    size: int
    """Of its inputs, in bytes of Parquet."""
    load: Callable[[], Inputs]
    parts: Sequence[Part] = ()
    """Those that `load` reads."""


Plan = Callable[[Tables, Context], Sequence[Planned]]


def by_document(tables: Tables, context: Context) -> list[Planned]:
    """The inputs share the shards of `documents`, so no row has to move."""
    names = {tuple(table.names) for table in tables.values()}
    if len(names) > 1:
        raise GraphRAGError(
            f"{' and '.join(tables)} were built from different documents. Materialize them again."
        )
    return [_aligned(name, name, tables) for name in names.pop()]


def by_part(tables: Tables, context: Context) -> list[Planned]:
    """Each shard of each input, alone."""
    return [
        shard for table in tables.values() for shard in _alone(table, _EMBEDDED.get(table.table), context)
    ]


def by_segment(tables: Tables, context: Context) -> list[Planned]:
    """The tables that share the shards of `documents` together, and each shard of the others alone."""
    together = by_document({kind: table for kind, table in tables.items() if kind not in _SEARCHED}, context)
    return [
        *(replace(shard, name=f"documents/{shard.name}") for shard in together),
        *(shard for kind, schema in _SEARCHED.items() for shard in _alone(tables[kind], schema, context)),
    ]


def by_name(tables: Tables, context: Context) -> list[Planned]:
    mentions = tables["mentions"] if context.settings.model else tables["mentions"].only([])
    names = context.driver.memos.of_parts(_placed_names, mentions, ["name", "target"]).unique().sort("name")
    shards = shard_names(places := names["position"], None, _MOST_NAMES)
    return _gathered(
        shards, {"mentions": iter([names.drop("position").with_columns(shard_of(places, shards))])}
    )


def _placed_names(mentions: pl.DataFrame) -> pl.DataFrame:
    names = mentions.filter(pl.col("target").is_null()).unique().sort("name")
    # The spellings of one key share a vector, so they must share a shard.
    keys = pl.Series(list(map(name_key, names["name"])), dtype=pl.String)
    return names.with_columns(positions_of(keys).cast(pl.Int64))


def by_entity(tables: Tables, context: Context) -> list[Planned]:
    mentions, pairs = tables["entity_mentions"], tables["relationship_mentions"]
    shards = _shards_for(mentions, "entity_id")

    def to_both_ends(batch: pl.DataFrame) -> pl.DataFrame:
        batch = batch.unique(maintain_order=True)
        ends = [_by(end, shards)(batch) for end in ("source_id", "target_id")]
        return pl.concat(ends).unique(maintain_order=True)

    return _gathered(
        shards,
        {
            "entity_mentions": map(_by("entity_id", shards), mentions.batches()),
            "entity_aliases": map(
                _by("entity_id", shards), tables["entity_aliases"].batches(["name", "entity_id", "title"])
            ),
            "relationship_mentions": map(
                to_both_ends, pairs.batches(["relationship_id", "source_id", "target_id"])
            ),
        },
    )


def by_pair(tables: Tables, context: Context) -> list[Planned]:
    mentions, titles = tables["relationship_mentions"], tables["entities"].read(["id", "title"])
    shards = _shards_for(mentions, "relationship_id")
    route = _by("relationship_id", shards)

    def ends(batch: pl.DataFrame) -> pl.DataFrame:
        pairs = route(batch)
        return pl.concat(pairs.select("shard", id=end) for end in ("source_id", "target_id")).unique()

    narrow = mentions.batches(["relationship_id", "source_id", "target_id"])
    named = pl.concat(map(ends, narrow)).unique().join(titles, on="id").sort("id")
    return _gathered(
        shards, {"relationship_mentions": map(route, mentions.batches()), "entities": iter([named])}
    )


def by_community(tables: Tables, context: Context) -> list[Planned]:
    """A top-level community stays with its parts, whose reports it may be written from."""
    communities = tables["communities"].read()
    tops = communities.filter(level=0)
    shards = shard_names(positions(tops["id"]), tops["size"], _MOST_MEMBERS)
    homes = _by("id", shards)(tops).select("shard", member="entity_ids").explode("member")

    def with_member(column: str | pl.Expr) -> Route:
        return lambda batch: (
            batch.with_columns(member=column).join(homes, on="member", maintain_order="left").drop("member")
        )

    degrees = tables["entities"].read(["id", "degree"])

    def to_reporting_end(batch: pl.DataFrame) -> pl.DataFrame:
        for end in ("source", "target"):
            of_end = degrees.rename({"id": f"{end}_id", "degree": f"{end}_degree"})
            batch = batch.join(of_end, on=f"{end}_id", maintain_order="left")
        return with_member(reporting_end())(batch).drop("source_degree", "target_degree")

    mentions = tables["relationship_mentions"].batches(MENTION_COLUMNS if context.settings.model else None)
    routes = {
        "entities": map(with_member("id"), tables["entities"].batches()),
        "communities": iter([with_member(pl.col("entity_ids").list.first())(communities)]),
        "relationships": map(to_reporting_end, tables["relationships"].batches()),
        "relationship_mentions": map(with_member("source_id"), mentions),
        "claims": map(with_member("subject_id"), tables["claims"].batches()),
    }
    return _gathered(shards, routes)


def _aligned(name: str, source: str, tables: Tables) -> Planned:
    parts = {kind: table.only([source]).parts for kind, table in tables.items()}
    listed = [part for found in parts.values() for part in found]
    return Planned(
        name,
        content_id({kind: [part.file for part in found] for kind, found in parts.items()}),
        sum(part.rows for part in next(iter(parts.values()))),
        sum(part.bytes or 0 for part in listed),
        lambda: {kind: list(map(tables[kind].files.get, found)) for kind, found in parts.items()},
        listed,
    )


def _alone(table: Stored, schema: pl.Schema | None, context: Context) -> Iterator[Planned]:
    """Given a schema, the stage gets only those columns, so a change in another redoes nothing."""
    kind, digests = table.table, dict[Part, int]()
    if schema and table.parts:
        digests.update(
            zip(table.parts, context.driver.memos.of_parts(_digest, table, schema)["hash"], strict=True)
        )

    def load(part: Part, schema: pl.Schema) -> Inputs:
        return {kind: decode([table.files.get(part)], schema)}

    for name in table.names:
        shard = _aligned(f"{kind}/{name}", name, {kind: table})
        if schema and shard.parts:
            [part] = shard.parts
            shard = replace(
                shard, digest=content_id(pl.__version__, digests[part]), load=partial(load, part, schema)
            )
        yield shard


def _digest(rows: pl.DataFrame) -> pl.DataFrame:
    return row_hashes(rows.with_row_index()).to_frame().sum()


def _shards_for(table: Stored, column: str) -> list[str]:
    counts = pl.concat(batch.group_by(column).len() for batch in table.batches([column]))
    return shard_names(positions(counts[column]), counts["len"], _MOST_MENTIONS)


def _by(column: str, shards: Sequence[str]) -> Route:
    return lambda batch: batch.with_columns(shard_of(positions(batch[column]), shards))


def _gathered(shards: Sequence[str], routed: Mapping[str, Iterator[pl.DataFrame]]) -> list[Planned]:
    shuffle = _Shuffle()
    for table, batches in routed.items():
        for batch in batches:
            shuffle.add(table, batch)
    return [
        Planned(
            shard,
            content_id(pl.__version__, [shuffle.hashes[table, shard] % 2**64 for table in routed]),
            shuffle.rows[next(iter(routed)), shard],
            shuffle.sizes[shard] // _COMPRESSION,
            partial(shuffle.load, shard),
        )
        for shard in shards
    ]


class _Shuffle:
    """Rows by table and shard. What outgrows the memory allowed waits in a temporary file."""

    def __init__(self) -> None:
        self.hashes, self.rows = Counter[tuple[str, str]](), Counter[tuple[str, str]]()
        self.sizes = Counter[str]()
        self._blanks: dict[str, pl.DataFrame] = {}
        self._held: dict[str, list[pl.DataFrame]] = defaultdict(list)
        self._held_bytes = 0.0
        self._spilled: dict[tuple[str, str], list[tuple[int, int]]] = defaultdict(list)

    def add(self, table: str, batch: pl.DataFrame) -> None:
        rows, size = batch.drop("shard"), batch.estimated_size()
        sums = (
            pl.DataFrame([batch["shard"], row_hashes(rows)]).group_by("shard").agg(pl.sum("hash"), pl.len())
        )
        for shard, hashed, count in sums.iter_rows():
            self.hashes[table, shard] += hashed
            self.rows[table, shard] += count
            self.sizes[shard] += int(size * count / batch.height)
        self._blanks[table] = rows.clear()
        self._held[table].append(batch)
        self._held_bytes += size
        if self._held_bytes > _IN_MEMORY:
            for key, piece in self._take_held().items():
                self._spilled[key].append((self._file.tell(), self._file.write(_packed(piece))))

    def load(self, shard: str) -> Inputs:
        inputs: Inputs = {}
        for table, blank in self._blanks.items():
            pieces = [self._read(*place) for place in self._spilled[table, shard]]
            pieces += [_packed(self._rest[table, shard])] if (table, shard) in self._rest else []
            inputs[table] = pl.concat([blank, *map(pl.read_ipc, pieces)], rechunk=True)
        return inputs

    def _take_held(self) -> dict[tuple[str, str], pl.DataFrame]:
        held, self._held, self._held_bytes = self._held, defaultdict(list), 0
        return {
            (table, str(shard)): piece
            for table in list(held)
            for (shard,), piece in pl.concat(held.pop(table))
            .partition_by("shard", as_dict=True, include_key=False)
            .items()
        }

    @cached_property
    def _rest(self) -> dict[tuple[str, str], pl.DataFrame]:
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
