"""How a stage's inputs are divided into the shards that workers take."""

import io
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import polars as pl

from graphrag_assets.errors import GraphRAGError
from graphrag_assets.graph.reports.subgraphs import MENTION_COLUMNS, reporting_end
from graphrag_assets.nlp.normalise import name_key
from graphrag_assets.settings import Settings
from graphrag_assets.store.parts import Part
from graphrag_assets.store.shards import positions, positions_of, shard_names, shard_of
from graphrag_assets.store.snapshot import Stored
from graphrag_assets.tables import content_id

Tables = Mapping[str, Stored]
Inputs = dict[str, list[bytes] | pl.DataFrame]
"""By table: its Parquet parts, or rows that the driver has gathered."""
Route = Callable[[pl.DataFrame], pl.DataFrame]
"""Gives the rows and columns that are wanted, each row with the name of its `shard`."""
_MOST_NAMES, _MOST_MENTIONS, _MOST_MEMBERS = 512, 4096, 1024
_IN_MEMORY = 64 * 2**20
_COMPRESSION = 3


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


Plan = Callable[[Tables, Settings], Sequence[Planned]]


def by_document(tables: Tables, settings: Settings) -> list[Planned]:
    """The inputs share the shards of `documents`, so no row has to move."""
    names = {tuple(table.names) for table in tables.values()}
    if len(names) > 1:
        raise GraphRAGError(
            f"{' and '.join(tables)} were built from different documents. Materialize them again."
        )
    return [_aligned(name, name, tables) for name in names.pop()]


def by_part(tables: Tables, settings: Settings) -> list[Planned]:
    """Each shard of each input, alone."""
    return [
        _aligned(f"{kind}/{name}", name, {kind: table})
        for kind, table in tables.items()
        for name in table.names
    ]


def by_segment(tables: Tables, settings: Settings) -> list[Planned]:
    """The tables that share the shards of `documents` together, and each shard of the others alone."""
    alone = {kind: tables[kind] for kind in ("entities", "community_reports")}
    together = by_document({kind: table for kind, table in tables.items() if kind not in alone}, settings)
    return [
        *(replace(shard, name=f"documents/{shard.name}") for shard in together),
        *by_part(alone, settings),
    ]


def by_name(tables: Tables, settings: Settings) -> list[Planned]:
    batches = tables["mentions"].batches(["name", "target"]) if settings.model else []
    found = [batch.filter(pl.col("target").is_null()).unique() for batch in batches]
    names = (
        pl.concat([tables["mentions"].schema.to_frame().select("name", "target"), *found])
        .unique()
        .sort("name")
    )
    # The spellings of one key share a vector, so they must share a shard.
    places = positions_of(pl.Series(list(map(name_key, names["name"])), dtype=pl.String))
    shards = shard_names(places, None, _MOST_NAMES)
    return _gathered(shards, {"mentions": iter([names.with_columns(shard_of(places, shards))])})


def by_entity(tables: Tables, settings: Settings) -> list[Planned]:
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


def by_pair(tables: Tables, settings: Settings) -> list[Planned]:
    mentions, titles = tables["relationship_mentions"], tables["entities"].read(["id", "title"])
    shards = _shards_for(mentions, "relationship_id")
    route = _by("relationship_id", shards)

    def ends(batch: pl.DataFrame) -> pl.DataFrame:
        ids = route(batch).select("shard", id=pl.concat_list("source_id", "target_id")).explode("id")
        return ids.unique(maintain_order=True).join(titles, on="id", maintain_order="left")

    narrow = mentions.batches(["relationship_id", "source_id", "target_id"])
    named = pl.concat(map(ends, narrow)).unique().sort("id")
    return _gathered(
        shards, {"relationship_mentions": map(route, mentions.batches()), "entities": iter([named])}
    )


def by_community(tables: Tables, settings: Settings) -> list[Planned]:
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

    mentions = tables["relationship_mentions"].batches(MENTION_COLUMNS if settings.model else None)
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


def _shards_for(table: Stored, column: str) -> list[str]:
    counts = pl.concat(batch.group_by(column).len() for batch in table.batches([column]))
    return shard_names(positions(counts[column]), counts["len"], _MOST_MENTIONS)


def _by(column: str, shards: Sequence[str]) -> Route:
    return lambda batch: batch.with_columns(shard_of(positions(batch[column]), shards))


def _gathered(shards: Sequence[str], routed: Mapping[str, Iterator[pl.DataFrame]]) -> list[Planned]:
    """A shuffle. One batch is in memory at a time, and the rest waits in a temporary file."""
    spill = tempfile.SpooledTemporaryFile(_IN_MEMORY)  # noqa: SIM115 - it lasts as long as the plan
    pieces: dict[tuple[str, str], list[tuple[int, int]]] = defaultdict(list)
    hashes: dict[tuple[str, str], int] = defaultdict(int)
    rows: dict[tuple[str, str], int] = defaultdict(int)
    blanks: dict[str, pl.DataFrame] = {}
    for table, batches in routed.items():
        for batch in batches:
            blanks[table] = batch.drop("shard").clear()
            for (shard,), piece in batch.partition_by("shard", as_dict=True, include_key=False).items():
                key = str(shard), table
                piece.write_ipc(buffer := io.BytesIO(), compat_level=pl.CompatLevel.oldest())
                pieces[key].append((spill.tell(), spill.write(buffer.getbuffer())))
                # A sum, so that the order of the rows and the cuts between batches do not count.
                hashes[key] += sum(piece.hash_rows().to_list())
                rows[key] += piece.height

    def read(start: int, size: int) -> pl.DataFrame:
        spill.seek(start)
        return pl.read_ipc(spill.read(size))

    def load(shard: str) -> Inputs:
        return {
            table: pl.concat([blank, *(read(*piece) for piece in pieces[shard, table])], rechunk=True)
            for table, blank in blanks.items()
        }

    return [
        Planned(
            shard,
            content_id(pl.__version__, [hashes[shard, table] for table in routed]),
            rows[shard, next(iter(routed))],
            sum(size for table in routed for _, size in pieces[shard, table]) // _COMPRESSION,
            partial(load, shard),
        )
        for shard in shards
    ]
