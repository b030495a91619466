"""The Parquet tables that Microsoft GraphRAG 3 writes to its `output` folder."""

from pathlib import Path

import polars as pl

from graphrag_assets.analysis.communities import memberships
from graphrag_assets.store.files import write_parquet
from graphrag_assets.store.snapshot import Snapshot

_NUMBER = "human_readable_id"
_PLACE = ["community", "level", "parent", "children"]
_COLUMNS = {
    "documents": ["title", "text", "text_unit_ids", "creation_date", "raw_data"],
    "text_units": ["text", "n_tokens", "document_id", "entity_ids", "relationship_ids", "covariate_ids"],
    "entities": ["title", "type", "description", "text_unit_ids", "frequency", "degree"],
    "relationships": ["source", "target", "description", "weight", "combined_degree", "text_unit_ids"],
    "covariates": [
        *("covariate_type", "type", "description", "subject_id", "object_id", "status"),
        *("start_date", "end_date", "source_text", "text_unit_id"),
    ],
    "communities": [*_PLACE, "title", "entity_ids", "relationship_ids", "text_unit_ids", "period", "size"],
    "community_reports": [
        *_PLACE,
        *("title", "summary", "full_content", "rank", "rating_explanation", "findings"),
        *("full_content_json", "period", "size"),
    ],
}


def write_graphrag(snapshot: Snapshot, folder: Path) -> None:
    entities = _with_unique_titles(snapshot.read("entities"))
    relationships, claims = snapshot.read("relationships"), snapshot.read("claims")
    units, created = snapshot.read("text_units"), snapshot.manifest.created_at
    communities = _communities(snapshot.read("communities"), entities, relationships).with_columns(
        period=pl.lit(created.date().isoformat())
    )
    documents = _collect(snapshot.read("documents"), "text_unit_ids", units.select("document_id", "id"))
    for name, table in (("entity_ids", entities), ("relationship_ids", relationships)):
        units = _collect(units, name, table.select("text_unit_ids", "id").explode("text_unit_ids"))
    tables = {
        "documents": documents.with_columns(creation_date=pl.lit(created.isoformat()), raw_data="metadata"),
        "text_units": _collect(units, "covariate_ids", claims.select("text_unit_id", "id")),
        "entities": entities,
        "relationships": relationships.with_columns(
            source=_look_up("source_id", entities, "title"),
            target=_look_up("target_id", entities, "title"),
            combined_degree=_look_up("source_id", entities, "degree")
            + _look_up("target_id", entities, "degree"),
        ),
        "covariates": claims.with_columns(
            _look_up("subject_id", entities, "title"),
            _look_up("object_id", entities, "title"),
            pl.col("status").str.to_uppercase(),
            covariate_type=pl.lit("claim"),
        ),
        "communities": communities,
        "community_reports": _reports(snapshot.read("community_reports"), communities),
    }
    for name, table in tables.items():
        number = pl.col("community") if "community" in table else pl.int_range(pl.len())
        write_parquet(table.select("id", number.alias(_NUMBER), *_COLUMNS[name]), folder / f"{name}.parquet")


def _with_unique_titles(entities: pl.DataFrame) -> pl.DataFrame:
    """Microsoft's relationships and claims refer to entities by title."""
    title = pl.col("title")
    return entities.with_columns(
        title=pl.when(title.is_unique()).then(title).otherwise(pl.format("{} ({})", title, "id"))
    )


def _communities(
    communities: pl.DataFrame, entities: pl.DataFrame, relationships: pl.DataFrame
) -> pl.DataFrame:
    numbered = communities.sort("level", "id").with_columns(community=pl.int_range(pl.len()))
    members = memberships(numbered)
    inside = (
        relationships.select("id", "source_id", "target_id")
        .join(members, left_on="source_id", right_on="entity_id")
        .join(
            members, left_on=["target_id", "community_id"], right_on=["entity_id", "community_id"], how="semi"
        )
    )
    units = members.join(entities.select("text_unit_ids", entity_id="id"), on="entity_id")
    lists = {
        "children": numbered.select("parent_id", "community"),
        "relationship_ids": inside.select("community_id", "id").sort("id"),
        "text_unit_ids": units.select("community_id", "text_unit_ids")
        .explode("text_unit_ids")
        .sort(pl.all()),
    }
    for name, pairs in lists.items():
        numbered = _collect(numbered, name, pairs)
    return numbered.with_columns(
        parent=_look_up("parent_id", numbered, "community").fill_null(-1),
        # Its global search keeps one community for each title.
        title=pl.format("Community {}", "community"),
    )


def _reports(reports: pl.DataFrame, communities: pl.DataFrame) -> pl.DataFrame:
    finding = pl.struct(pl.element().struct.field("summary", "explanation"))
    return (
        communities.select("id", *_PLACE, "period", "size")
        .join(reports.drop("level"), left_on="id", right_on="community_id", maintain_order="left")
        .with_columns(pl.col("findings").list.eval(finding), rank="rating", rating_explanation=pl.lit(""))
        .with_columns(
            full_content_json=pl.struct(
                "title", "summary", "findings", "rating", "rating_explanation"
            ).struct.json_encode()
        )
    )


def _look_up(key: str, table: pl.DataFrame, column: str) -> pl.Expr:
    values = table[column]
    return pl.col(key).replace_strict(table["id"], values, default=None, return_dtype=values.dtype)


def _collect(table: pl.DataFrame, name: str, pairs: pl.DataFrame) -> pl.DataFrame:
    """Add a list column: for each `id`, the second values of the pairs that start with it."""
    key, value = pairs.columns
    lists = pairs.group_by(key).agg(pl.col(value).unique(maintain_order=True).alias(name))
    joined = table.join(lists, left_on="id", right_on=key, how="left", maintain_order="left")
    return joined.with_columns(pl.col(name).fill_null([]))
