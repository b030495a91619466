"""Mentions to entities and relationships. Every order here comes from content, never from a row's place."""

from collections import Counter

import polars as pl

from graphrag_assets.context.context import Context
from graphrag_assets.graph.merging.descriptions import describe
from graphrag_assets.graph.merging.quotes import with_merged_evidence
from graphrag_assets.tables import ENTITIES, ENTITY_MENTIONS, RELATIONSHIP_MENTIONS, RELATIONSHIPS, content_id

_VAGUE_TYPES = ["other", "related to"]
_STATED = {name: ENTITIES.schema[name] for name in ("id", "type", "description", "aliases")}
_MENTIONS_PER_CUE = 20
_DATES = (pl.col("date").min().alias("first_mentioned"), pl.col("date").max().alias("last_mentioned"))
_UNIT_IDS = pl.col("text_unit_id").unique().sort().alias("text_unit_ids")


def resolve_entity_mentions(mentions: pl.DataFrame, aliases: pl.DataFrame) -> pl.DataFrame:
    named = mentions.filter(pl.col("target").is_null())
    return ENTITY_MENTIONS.conform(named.join(aliases, on=["document_id", "name"], maintain_order="left"))


def resolve_relationship_mentions(
    mentions: pl.DataFrame, aliases: pl.DataFrame, context: Context
) -> pl.DataFrame:
    pairs = mentions.filter(pl.col("target").is_not_null()).rename({"name": "source"})
    for end in ("source", "target"):
        ids = aliases.select("document_id", pl.col("name").alias(end), pl.col("entity_id").alias(f"{end}_id"))
        pairs = pairs.join(ids, on=["document_id", end], how="left", maintain_order="left")
    distinct = pl.col("source_id") != pl.col("target_id")
    dropped = pairs.filter(~distinct.fill_null(False)).select(
        "source", "target", "document_id", distinct.is_null()
    )
    for source, target, document_id, lacks_end in dropped.iter_rows():
        reason = "one of its ends was discarded" if lacks_end else "both names mean the same entity"
        context.diagnostics.discard(f"{source} > {target}", document_id, reason)
    pairs = pairs.filter(distinct)
    ids_of_pairs = [content_id(*sorted(ends)) for ends in pairs.select("source_id", "target_id").iter_rows()]
    pairs = pairs.with_columns(relationship_id=pl.Series(ids_of_pairs, dtype=pl.String))
    pairs = _without_dropped(pairs, context)
    return RELATIONSHIP_MENTIONS.conform(pl.concat([RELATIONSHIP_MENTIONS.frame(), pairs], how="diagonal"))


def _without_dropped(pairs: pl.DataFrame, context: Context) -> pl.DataFrame:
    if not (listed := context.shared.get("dropped")):
        return pairs
    is_dropped = pl.col("relationship_id").is_in(list(listed.values()))
    dropped = pairs.filter(is_dropped)
    for source, target, document_id in dropped.select("source", "target", "document_id").iter_rows():
        reason = "override: listed under drop_relationships"
        context.diagnostics.discard(f"{source} > {target}", document_id, reason)
    counts = Counter(dropped["relationship_id"])
    context.diagnostics.notes["dropped_relationships"] = {entry: counts[id_] for entry, id_ in listed.items()}
    return pairs.filter(~is_dropped)


def merge_entities(
    mentions: pl.DataFrame, relationship_mentions: pl.DataFrame, aliases: pl.DataFrame, context: Context
) -> pl.DataFrame:
    mentions = mentions.rename({"entity_id": "id"})
    names = aliases.group_by(id="entity_id").agg(
        pl.col("title").first(),
        aliases=pl.col("name").filter(pl.col("name") != pl.col("title")).unique().sort(),
    )
    pairs = relationship_mentions.unique("relationship_id")
    degrees = pl.concat([pairs["source_id"], pairs["target_id"]]).alias("id").value_counts(name="degree")
    entities = (
        mentions.group_by("id")
        .agg(_UNIT_IDS, *_DATES)
        .join(names, on="id")
        .join(_vote(mentions if context.settings.model else _without_stray_types(mentions), "type"), on="id")
        .join(degrees, on="id", how="left")
        .with_columns(pl.col("degree").fill_null(0), frequency=pl.col("text_unit_ids").list.len())
    )
    stated = pl.DataFrame(
        [{"id": id_} | own for id_, own in context.shared.get("stated", {}).items()], _STATED
    )
    # The user's description needs no summary.
    told = mentions.join(stated.drop_nulls("description"), on="id", how="anti")
    described = describe(entities.select("id", subject="title"), told, context, sentences=2)
    context.diagnostics.notes["alone"] = entities.filter(degree=0).height
    return ENTITIES.conform(_as_stated(entities.join(described, on="id"), stated)).sort("id")


def _as_stated(entities: pl.DataFrame, stated: pl.DataFrame) -> pl.DataFrame:
    """What the overrides say of an entity wins over its mentions."""
    if stated.is_empty():
        return entities
    names = pl.concat_list("aliases", pl.col("aliases_stated").fill_null([]))
    return entities.join(stated, on="id", how="left", suffix="_stated").with_columns(
        type=pl.coalesce("type_stated", "type"),
        description=pl.coalesce("description_stated", "description"),
        aliases=names.list.set_difference(pl.concat_list("title")).list.sort(),
    )


def merge_relationships(mentions: pl.DataFrame, entities: pl.DataFrame, context: Context) -> pl.DataFrame:
    mentions = mentions.with_columns(id="relationship_id")
    relationships = (
        mentions.group_by("id")
        .agg(
            _UNIT_IDS,
            *_DATES,
            weight=pl.col("weight").fill_null(1).sort().sum(),
            strength=pl.col("strength").max(),
        )
        .join(_with_directions(_vote(mentions, "type", "source_id", "target_id"), mentions), on="id")
        .pipe(with_merged_evidence, mentions)
        .join(entities.select(source_id="id", source="title"), on="source_id")
        .join(entities.select(target_id="id", target="title"), on="target_id")
    )
    # In a fixed order, so that a change of direction asks for no new summary.
    subject = pl.concat_list("source", "target").list.sort().list.join(" and ")
    named = mentions.rename({"source": "name"})
    described = describe(relationships.select("id", subject=subject), named, context, sentences=1)
    return RELATIONSHIPS.conform(relationships.join(described, on="id")).sort("id")


def _with_directions(pairs: pl.DataFrame, mentions: pl.DataFrame) -> pl.DataFrame:
    """Each pair's `types`, by the way in which they run. One that is told both ways is in both lists."""
    told = mentions.select("id", "type", start="source_id").unique()
    kind, is_forward = pl.col("type"), pl.col("start") == pl.col("source_id")
    directions = (
        pairs.select("id", "source_id", type="types")
        .explode("type")
        .join(told, on=["id", "type"], maintain_order="left")
        .group_by("id")
        .agg(forward_types=kind.filter(is_forward), reverse_types=kind.filter(~is_forward))
    )
    return pairs.join(directions, on="id")


def _without_stray_types(mentions: pl.DataFrame) -> pl.DataFrame:
    """A rule misreads a sentence now and then, so one guess among very many mentions is no evidence."""
    is_stray = pl.len().over("id", "type") * _MENTIONS_PER_CUE < (pl.col("type") == "other").sum().over("id")
    return mentions.filter(~is_stray | pl.col("is_imported").fill_null(False))


def _vote(mentions: pl.DataFrame, *columns: str) -> pl.DataFrame:
    """Each id's commonest values, and all of its types. Any definite type beats a vague one."""
    votes = mentions.group_by("id", *columns).len()
    order = votes.sort(pl.col("type").is_in(_VAGUE_TYPES), -pl.col("len").cast(pl.Int64), *columns)
    kind = pl.col("type")
    types = kind.filter(~kind.is_in(_VAGUE_TYPES) | (kind == kind.first())).unique(maintain_order=True)
    return order.group_by("id").agg(pl.col(*columns).first(), types=types)
