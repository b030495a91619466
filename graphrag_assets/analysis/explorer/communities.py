"""The communities as the page lists them. Titles are told apart here, so that no report is written again."""

import polars as pl

_NAMES_IN_TITLE = 3


def listed_communities(
    communities: pl.DataFrame, reports: pl.DataFrame, entities: pl.DataFrame
) -> pl.DataFrame:
    """With their reports, coarsest and largest first. `colour` is each one's place among its siblings."""
    children = communities.group_by(id="parent_id").len("children")
    reported = reports.select("title", "summary", "rating", "findings", "model", id="community_id")
    rows = communities.join(reported, on="id", how="left").join(children, on="id", how="left")
    return (
        rows.join(_members_names(rows.filter(pl.col("title").is_null()), entities), on="id", how="left")
        .sort("level", "size", "id", descending=[False, True, False])
        .with_columns(
            pl.col("children").fill_null(0),
            title=pl.coalesce("title", "names"),
            colour=pl.int_range(pl.len()).over("parent_id"),
        )
        .with_columns(_if_repeated(pl.format("{} (level {}, {})", "title", "level", _size())))
        .with_columns(_if_repeated(pl.format("{} #{}", "title", pl.int_range(1, pl.len() + 1).over("title"))))
        .drop("names")
    )


def _members_names(communities: pl.DataFrame, entities: pl.DataFrame) -> pl.DataFrame:
    return (
        communities.select("id", member="entity_ids")
        .explode("member")
        .join(entities.select("title", "degree", member="id"), on="member")
        .sort("degree", "title", descending=[True, False])
        .group_by("id")
        .agg(names=pl.col("title").head(_NAMES_IN_TITLE).str.join(", "))
    )


def _size() -> pl.Expr:
    return pl.when(size=1).then(pl.lit("1 entity")).otherwise(pl.format("{} entities", "size"))


def _if_repeated(longer: pl.Expr) -> pl.Expr:
    return pl.when(pl.col("title").is_first_distinct()).then("title").otherwise(longer).alias("title")
