"""What the page shows of a collection: its title, totals and statistics.

The offline page also holds the best-connected entities and what surrounds them, within a bound.
"""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import PurePath
from typing import Any

import polars as pl

from graphrag_assets.analysis.communities import listed_communities, memberships, traced_findings
from graphrag_assets.analysis.explorer.folding import RULES
from graphrag_assets.analysis.plots import plots
from graphrag_assets.analysis.statistics import level_table
from graphrag_assets.evidence.quotes import standing_of
from graphrag_assets.store.snapshot import Snapshot

# For each entity that the page may hold.
_RELATIONSHIPS, _PASSAGE_CHARACTERS = 4, 600
DRAWING_LIMITS = {"entities": 250, "relationships": 700, "outside": 20}
"""A community of up to `outside` entities is drawn with as many of its neighbours."""
_PASSAGE_COLUMNS = ("document_id", "title", "start_char", "end_char", "text", "date", "speaker", "page")
_CLAIM_COLUMNS = ("status", "description", "source_text", "document_id", "start_char", "end_char")

_COUNTED = ("documents", "text_units", "entities", "relationships", "communities", "claims")
_LEADING = 3


def page_content(snapshot: Snapshot, max_entities: int) -> dict[str, Any]:
    """Rows refer to each other by position, which is far shorter than an id."""
    all_entities, all_relationships = snapshot.read("entities"), snapshot.read("relationships")
    titles = snapshot.read("documents", ["id", "title"])
    units = snapshot.read("text_units").drop("title").join(titles, left_on="document_id", right_on="id")
    communities = listed_communities(
        snapshot.read("communities"), snapshot.read("community_reports"), all_entities
    )
    entities = all_entities.sort("degree", "frequency", "id", descending=[True, True, False]).head(
        max_entities
    )
    kept = entities["id"].implode()
    relationships = (
        all_relationships.filter(pl.col("source_id").is_in(kept), pl.col("target_id").is_in(kept))
        .sort("weight", "id", descending=[True, False])
        .head(_RELATIONSHIPS * max_entities)
    )
    members = memberships(communities).filter(pl.col("entity_id").is_in(kept))
    shown = communities.filter(pl.col("id").is_in(members["community_id"].implode()))
    findings = traced_findings(shown, all_relationships, units)
    leaves = members.join(shown.filter("is_leaf"), left_on="community_id", right_on="id", how="semi")
    claims = snapshot.read("claims").filter(pl.col("subject_id").is_in(kept)).sort("start_date", "id")
    claimed = claims.group_by(entity_id="subject_id").len("claim_count")
    for more in (leaves, claimed):
        entities = entities.join(more, left_on="id", right_on="entity_id", how="left", maintain_order="left")
    passages = _passages(units, entities, findings, _PASSAGE_CHARACTERS * max_entities)
    positions = {unit: position for position, unit in enumerate(passages["id"])}

    def sourced(frame: pl.DataFrame) -> list[dict[str, Any]]:
        rows = frame.to_dicts()
        for row in rows:
            own = row.pop("text_unit_ids") or []
            row.update(sources=len(own), passages=[positions[unit] for unit in own if unit in positions])
        return rows

    ends = {end: _position(f"{end}_id", entities) for end in ("source", "target")}
    findings_of = defaultdict(list)
    told = findings.select("community_id", "summary", "explanation", "together", "text_unit_ids", **ends)
    for finding in sourced(told):
        findings_of[finding.pop("community_id")].append(finding)
    entities_out = entities.select(
        *("id", "title", "type", "description", "aliases", "degree", "text_unit_ids"),
        pl.col("claim_count").fill_null(0),
        community=_position("community_id", shown),
    )
    communities_out = shown.select(
        *("id", "level", "size", "title", "summary", "rating", "model", "colour", "children"),
        parent=_position("parent_id", shown),
    )
    claims_out = claims.head(max_entities).select(*_CLAIM_COLUMNS, subject=_position("subject_id", entities))
    return {
        "overview": overview(snapshot, communities, entities["title"].head().to_list()),
        "statistics": statistics(snapshot, communities),
        "folding": RULES,
        "drawing_limits": DRAWING_LIMITS,
        "roots": communities.filter(level=0).height,
        "entities": sourced(entities_out),
        "relationships": sourced(
            relationships.select("type", "description", "weight", "text_unit_ids", **ends)
        ),
        "communities": [row | {"findings": findings_of[row["id"]]} for row in communities_out.to_dicts()],
        "claims": claims_out.to_dicts(),
        "passages": _with_standing(passages.drop("id").to_dicts(), snapshot),
    }


def _with_standing(passages: list[dict[str, Any]], snapshot: Snapshot) -> list[dict[str, Any]]:
    """Each gains its printed page, its later version and its status, where it has them."""
    documents = {row["id"]: row for row in snapshot.read("documents", ["id", "metadata"]).to_dicts()}
    later = dict(snapshot.read("versions", ["document_id", "later_version_id"]).iter_rows())
    for passage in passages:
        standing = standing_of(documents[passage["document_id"]], passage["page"], later)
        passage.update({name: value for name, value in standing.items() if value})
    return passages


def _passages(
    units: pl.DataFrame, entities: pl.DataFrame, findings: pl.DataFrame, characters: int
) -> pl.DataFrame:
    """Every entity gets a passage, then every finding its first, before any entity gets a second."""
    of_entities = (
        entities.select(id="text_unit_ids", name="title", entity=pl.int_range(pl.len()))
        .explode("id")
        .join(units.select("id", "title", "start_char"), on="id")
        # A document that is named for the entity comes first.
        .sort("entity", pl.col("title").ne_missing(pl.col("name")), "start_char", "id")
        .select("id", turn=2 * pl.int_range(pl.len()).over("entity"))
    )
    of_findings = findings.select(id=pl.col("text_unit_ids").list.first()).with_columns(
        turn=pl.lit(1, pl.Int64)
    )
    length = pl.col("text").str.len_chars().cast(pl.Int64)
    return (
        pl.concat([of_entities, of_findings])
        .sort("turn", maintain_order=True)
        .unique("id", keep="first", maintain_order=True)
        .join(units, on="id", maintain_order="left")
        .filter(length.cum_sum() - length < characters)
        .sort("document_id", "start_char")
        .select("id", *_PASSAGE_COLUMNS)
    )


def _position(key: str, table: pl.DataFrame) -> pl.Expr:
    positions = pl.int_range(table.height, eager=True)
    return pl.col(key).replace_strict(table["id"], positions, default=None, return_dtype=pl.Int64)


def overview(snapshot: Snapshot, communities: pl.DataFrame, by_degree: Sequence[str]) -> dict[str, Any]:
    """Most collections are named `default`, so the source and the main entities tell them apart."""
    settings = snapshot.manifest.settings
    source = PurePath(settings.get("source") or settings.get("graph") or "").name
    totals = {name: snapshot.manifest.outputs[name].rows for name in _COUNTED}
    return {
        "title": source if source and snapshot.collection == "default" else snapshot.collection,
        "about": list(by_degree[:_LEADING]),
        "snapshot": snapshot.id,
        "created_at": snapshot.manifest.created_at.isoformat(),
        "totals": totals,
        "unplaced": totals["entities"] - int(communities.filter(level=0)["size"].sum()),
    }


def statistics(snapshot: Snapshot, communities: pl.DataFrame) -> dict[str, Any]:
    """A level's `communities` include the unsplit ones from above. Its `new` ones add up to the total."""
    measured = snapshot.read("statistics")
    new = dict(communities["level"].value_counts().iter_rows())
    return {
        "levels": [{"level": row["level"], "new": new[row["level"]]} | row for row in level_table(measured)],
        "plots": [{"title": plot.title, "uri": plot.uri} for plot in plots(measured)],
    }
