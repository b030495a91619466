"""What the page holds: the best-connected entities, and what surrounds them, within a bound on its size."""

from typing import Any

import polars as pl

from graphrag_assets.analysis.hierarchy import memberships
from graphrag_assets.analysis.plots import plots
from graphrag_assets.analysis.statistics import level_table
from graphrag_assets.store.snapshot import Snapshot

# For each entity that the page may hold.
_RELATIONSHIPS, _PASSAGE_CHARACTERS = 4, 600
_COUNTED = ("documents", "text_units", "entities", "relationships", "communities", "claims")


def page_content(snapshot: Snapshot, max_entities: int) -> dict[str, Any]:
    """Rows refer to each other by position, which is far shorter than an id."""
    communities = snapshot.read("communities")
    entities = (
        snapshot.read("entities")
        .sort("degree", "frequency", "id", descending=[True, True, False])
        .head(max_entities)
    )
    kept = entities["id"].implode()
    relationships = (
        snapshot.read("relationships")
        .filter(pl.col("source_id").is_in(kept), pl.col("target_id").is_in(kept))
        .sort("weight", "id", descending=[True, False])
        .head(_RELATIONSHIPS * max_entities)
    )
    members = memberships(communities).filter(pl.col("entity_id").is_in(kept))
    shown = (
        communities.join(members, left_on="id", right_on="community_id", how="semi")
        .join(snapshot.read("community_reports"), left_on="id", right_on="community_id", how="left")
        .sort("level", "size", "id", descending=[False, True, False])
    )
    leaves = members.join(shown.filter("is_leaf"), left_on="community_id", right_on="id", how="semi")
    entities = entities.join(leaves, left_on="id", right_on="entity_id", how="left", maintain_order="left")
    claims = snapshot.read("claims").filter(pl.col("subject_id").is_in(kept)).sort("start_date", "id")
    passages = _passages(snapshot, entities, _PASSAGE_CHARACTERS * max_entities)
    positions = {unit: position for position, unit in enumerate(passages["id"])}
    statistics = snapshot.read("statistics")

    def sourced(row: dict[str, Any]) -> dict[str, Any]:
        units = row.pop("text_unit_ids") or []
        return row | {
            "sources": len(units),
            "passages": sorted(positions[u] for u in units if u in positions),
        }

    def reported(row: dict[str, Any]) -> dict[str, Any]:
        return row | {"findings": [sourced(finding) for finding in row["findings"] or []]}

    entities_out = entities.select(
        *("id", "title", "type", "description", "aliases", "degree", "text_unit_ids"),
        community=_position("community_id", shown),
    )
    relationships_out = relationships.select(
        *("type", "description", "weight", "text_unit_ids"),
        source=_position("source_id", entities),
        target=_position("target_id", entities),
    )
    communities_out = shown.select(
        *("id", "level", "size", "title", "summary", "rating", "findings", "model"),
        parent=_position("parent_id", shown),
    )
    claims_out = claims.head(max_entities).select(
        "status", "description", "source_text", subject=_position("subject_id", entities)
    )
    return {
        "collection": snapshot.collection,
        "snapshot": snapshot.id,
        "totals": {name: snapshot.manifest.outputs[name].rows for name in _COUNTED},
        "roots": communities.filter(level=0).height,
        "entities": [sourced(row) for row in entities_out.iter_rows(named=True)],
        "relationships": [sourced(row) for row in relationships_out.iter_rows(named=True)],
        "communities": [reported(row) for row in communities_out.iter_rows(named=True)],
        "claims": claims_out.to_dicts(),
        "passages": passages.drop("id").to_dicts(),
        "levels": level_table(statistics),
        "plots": [{"title": plot.title, "uri": plot.uri} for plot in plots(statistics)],
    }


def _passages(snapshot: Snapshot, entities: pl.DataFrame, characters: int) -> pl.DataFrame:
    """Every entity gets a passage before any gets a second, starting with a document named for it."""
    units = snapshot.read("text_units").join(
        snapshot.read("documents", ["id", "title"]), left_on="document_id", right_on="id"
    )
    wanted = (
        entities.select(id="text_unit_ids", name="title", entity=pl.int_range(pl.len()))
        .explode("id")
        .join(units.select("id", "title", "start_char"), on="id")
        .sort(pl.col("title").ne_missing(pl.col("name")), "start_char", "id")
        .sort(pl.int_range(pl.len()).over("entity"), "entity")
        .unique("id", keep="first", maintain_order=True)
    )
    length = pl.col("text").str.len_chars().cast(pl.Int64)
    return (
        wanted.select("id")
        .join(units, on="id", maintain_order="left")
        .filter(length.cum_sum() - length < characters)
        .sort("document_id", "start_char")
        .select("id", "document_id", "title", "start_char", "end_char", "text")
    )


def _position(key: str, table: pl.DataFrame) -> pl.Expr:
    positions = pl.int_range(table.height, eager=True)
    return pl.col(key).replace_strict(table["id"], positions, default=None, return_dtype=pl.Int64)
