"""How a stage's inputs are divided into the shards that workers take."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import polars as pl

from graphrag_assets.context.context import Context
from graphrag_assets.context.memos import Memos
from graphrag_assets.errors import GraphRAGError
from graphrag_assets.graph.reports.subgraphs import MENTION_COLUMNS, reporting_end
from graphrag_assets.indexing.regrouping import Group, Regrouping, Route
from graphrag_assets.nlp.normalise import name_key
from graphrag_assets.store.parts import Part, Parts, decode
from graphrag_assets.store.shards import positions, positions_of, row_hashes, shard_names, shard_of, split
from graphrag_assets.store.snapshot import Stored
from graphrag_assets.tables import INT, RELATIONSHIPS, TEXT, TEXTS, content_id

Tables = Mapping[str, Stored]
Inputs = dict[str, list[bytes] | pl.DataFrame]
"""By table: its Parquet parts, or rows that the driver has gathered."""
_MOST_NAMES, _MOST_MENTIONS, _MOST_MEMBERS = 512, 4096, 1024
# Rows take about so many times the room of their Parquet.
_COMPRESSION = 3
# Bytes of mentions whose names are placed in a CPU second.
_NAMING_PACE = 5e6
_ENDS = ("source_id", "target_id")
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
    moved: str = ""
    """It changes, and the digest does not, when a text unit that the shard cites moves in its document."""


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
    found = context.driver.memos.of_parts(_placed_names, mentions, ["name", "target"], _NAMING_PACE)
    names = found.unique().sort("name")
    shards = shard_names(names["position"], None, _MOST_NAMES)
    own = dict(split(names.drop("position"), names["position"], shards))
    return _gathered(shards, mentions.files, {}, {"mentions": own})


def _placed_names(mentions: pl.DataFrame) -> pl.DataFrame:
    names = mentions.filter(pl.col("target").is_null()).unique().sort("name")
    # The spellings of one key share a vector, so they must share a shard.
    keys = pl.Series(list(map(name_key, names["name"])), dtype=pl.String)
    return names.with_columns(positions_of(keys).cast(pl.Int64))


def by_entity(tables: Tables, context: Context) -> list[Planned]:
    memos = context.driver.memos
    sources = (
        mentions := Regrouping(memos, tables["entity_mentions"]),
        Regrouping(memos, tables["entity_aliases"], ["entity_id", "name", "title"]),
        Regrouping(memos, tables["relationship_mentions"], ["relationship_id", *_ENDS], _at_both_ends),
    )
    shards = mentions.shards_by("entity_id", _MOST_MENTIONS)
    groups = {source.table.table: source.groups(*_by("entity_id", shards)) for source in sources}
    return _gathered(shards, mentions.table.files, groups)


def _at_both_ends(pairs: pl.DataFrame) -> pl.DataFrame:
    return pl.concat(pairs.select(pl.col(end).alias("entity_id"), pl.all()) for end in _ENDS)


def by_pair(tables: Tables, context: Context) -> list[Planned]:
    memos, files = context.driver.memos, tables["entities"].files
    mentions = _in_units(tables, "relationship_mentions", memos)
    shards = mentions.shards_by("relationship_id", _MOST_MENTIONS)
    groups = mentions.groups(*_by("relationship_id", shards))
    parts = {name: group.part for name, group in groups.items() if group.part}
    found = memos.by_part(_ends, list(parts.values()), files, pl.Schema(dict.fromkeys(_ENDS, TEXT)))
    ends = (
        pl.read_parquet(ids).with_columns(shard=pl.lit(name)) for name, ids in zip(parts, found, strict=True)
    )
    titles = memos.columns(tables["entities"]).select("id", "title")
    named = pl.concat([_no_homes(), *ends]).join(titles, on="id", maintain_order="left")
    return _gathered(
        shards, files, {"relationship_mentions": groups}, {"entities": _in_shards(named, shards)}
    )


def _ends(mentions: pl.DataFrame) -> pl.DataFrame:
    return pl.concat(mentions.select(id=end) for end in _ENDS).unique().sort("id")


def by_community(tables: Tables, context: Context) -> list[Planned]:
    """A top-level community stays with its parts, whose reports it may be written from."""
    memos, communities = context.driver.memos, tables["communities"].read()
    tops = communities.filter(level=0)
    shards = shard_names(places := positions(tops["id"]), tops["size"], _MOST_MEMBERS)
    members = tops.select(id="entity_ids", shard=shard_of(places, shards)).explode("id")
    pairs = _reported_by(memos.columns(tables["relationships"]), memos.columns(tables["entities"]), members)
    # A relationship's evidence is that of its mentions.
    stated = [name for name in RELATIONSHIPS.schema if name != "evidence"]
    shown = MENTION_COLUMNS if context.settings.model else None
    by_member, by_edge = _members(members, shards), _members(pairs, shards)
    sources = (
        (Regrouping(memos, tables["entities"], step=_connected), _at("id", members), by_member),
        (Regrouping(memos, tables["relationships"].unmoved(), stated), _at("id", pairs), by_edge),
        (_in_units(tables, "relationship_mentions", memos, shown), _at("relationship_id", pairs), by_edge),
        (_in_units(tables, "claims", memos), _at("subject_id", members), by_member),
    )
    groups = {source.table.table: source.groups(route, hashes) for source, route, hashes in sources}
    homes = _at("id", members)(communities.select(id=pl.col("entity_ids").list.first()))
    own = _in_shards(communities.with_columns(shard=homes), shards)
    return _gathered(shards, tables["entities"].files, groups, {"communities": own})


def _reported_by(edges: pl.DataFrame, nodes: pl.DataFrame, members: pl.DataFrame) -> pl.DataFrame:
    """Each relationship's `id`, with the `shard` of the end that reports it."""
    for end in ("source", "target"):
        degrees = nodes.select(pl.col("id", "degree").name.prefix(f"{end}_"))
        edges = edges.join(degrees, on=f"{end}_id")
    return edges.join(members, left_on=reporting_end(), right_on="id").select("id", "shard")


def _connected(entities: pl.DataFrame) -> pl.DataFrame:
    return entities.filter(pl.col("degree") > 0)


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
    kind, digests, table = table.table, dict[Part, int](), table.unmoved()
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


def _in_units(tables: Tables, name: str, memos: Memos, columns: Sequence[str] | None = None) -> Regrouping:
    return Regrouping(memos, tables[name], columns, text_units=tables["text_units"])


def _by(column: str, shards: Sequence[str]) -> tuple[Route, dict[str, str]]:
    """By a hash, so a shard's name alone says which rows it gets."""
    return lambda rows: shard_of(positions(rows[column]), shards), dict.fromkeys(shards, "")


def _at(column: str, homes: pl.DataFrame) -> Route:
    """`homes` has the `shard` of each `id`."""
    return lambda rows: rows.select(id=column).join(homes, on="id", how="left", maintain_order="left")[
        "shard"
    ]


def _members(homes: pl.DataFrame, shards: Sequence[str]) -> dict[str, str]:
    sums = pl.DataFrame([homes["shard"], row_hashes(homes)]).group_by("shard").sum()
    return dict.fromkeys(shards, "") | {shard: str(total) for shard, total in sums.iter_rows()}


def _no_homes() -> pl.DataFrame:
    return pl.DataFrame(schema={"id": TEXT, "shard": TEXT})


def _in_shards(rows: pl.DataFrame, shards: Sequence[str]) -> dict[str, pl.DataFrame]:
    found = rows.partition_by("shard", as_dict=True, include_key=False)
    return {name: found.get((name,), rows.clear().drop("shard")) for name in shards}


def _gathered(
    shards: Sequence[str],
    files: Parts,
    groups: Mapping[str, Mapping[str, Group]],
    frames: Mapping[str, Mapping[str, pl.DataFrame]] | None = None,
) -> list[Planned]:
    """Each table has a group or a frame for each shard."""

    def planned(name: str) -> Planned:
        own = {table: found[name] for table, found in groups.items()}
        held = {table: found[name] for table, found in (frames or {}).items()}
        parts = [part for group in own.values() for part in group.parts]
        hashes = [row_hashes(rows).sum() for rows in held.values()]
        return Planned(
            name,
            content_id(pl.__version__, [group.part for group in own.values()], hashes),
            [*(group.rows for group in own.values()), *map(len, held.values())][0],
            sum(part.bytes or 0 for part in parts)
            + sum(int(rows.estimated_size()) for rows in held.values()) // _COMPRESSION,
            lambda: {**held, **{table: list(map(files.get, group.parts)) for table, group in own.items()}},
            parts,
            content_id(*(group.moved for group in own.values())),
        )

    return list(map(planned, shards))
