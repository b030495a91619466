"""Communities as readers see them: the hierarchy cut at each level, their titles, and their findings.

Titles are told apart here, so that no report is written again. A finding keeps a few text units. One that no
model wrote quotes a relationship, which has them all.
"""

from collections.abc import Iterator

import polars as pl

_NAMES_IN_TITLE = 3

_KEY = ("community_id", "number")
_MOST_SEARCHED = 100


def partitions(communities: pl.DataFrame) -> Iterator[pl.DataFrame]:
    """From level 0 down, each `entity_id` with its `community_id`, as `communities_at` has them."""
    for level in range(communities["level"].n_unique()):
        standing = (pl.col("level") == level) | ((pl.col("level") < level) & pl.col("is_leaf"))
        yield memberships(communities.filter(standing))


def memberships(communities: pl.DataFrame) -> pl.DataFrame:
    return communities.select(community_id="id", entity_id="entity_ids").explode("entity_id")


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


def traced_findings(
    communities: pl.DataFrame, relationships: pl.DataFrame, units: pl.DataFrame
) -> pl.DataFrame:
    """One row for each finding, in order, with the ends of the relationship that it quotes, if any.

    `together` counts that relationship's text units, and one that holds the quote leads `text_unit_ids`.
    """
    findings = (
        communities.select("findings", "model", community_id="id")
        .explode("findings")
        .drop_nulls("findings")
        .unnest("findings")
        .with_columns(
            pl.col("text_unit_ids").fill_null([]), number=pl.int_range(pl.len()).over("community_id")
        )
    )
    quoting = _with_relationships(findings.filter(pl.col("model").is_null()), relationships)
    own = pl.col("text_unit_ids")
    reordered = pl.concat_list("holder", own).list.drop_nulls().list.unique(maintain_order=True)
    return (
        findings.join(
            quoting.select(*_KEY, "source_id", "target_id", together=pl.col("all_units").list.len()),
            on=_KEY,
            how="left",
            maintain_order="left",
        )
        .join(_holders(quoting, units), on=_KEY, how="left", maintain_order="left")
        .with_columns(text_unit_ids=reordered.list.head(own.list.len()))
        .drop("holder", "model")
    )


def _with_relationships(findings: pl.DataFrame, relationships: pl.DataFrame) -> pl.DataFrame:
    """A text unit states several relationships. The heading names the ends of the right one."""
    stated = relationships.select("id", unit="text_unit_ids").explode("unit")
    ends = relationships.select("id", "source_id", "target_id", "source", "target", all_units="text_unit_ids")
    heading, source, target = pl.col("summary"), pl.col("source"), pl.col("target")
    return (
        findings.with_columns(unit=pl.col("text_unit_ids").list.first())
        .join(stated, on="unit")
        .join(ends, on="id")
        .filter(
            heading.str.starts_with(source),
            heading.str.strip_prefix(source).str.contains(target, literal=True),
        )
        .sort(source.str.len_chars() + target.str.len_chars(), "id", descending=True)
        .unique(_KEY, keep="first")
    )


def _holders(findings: pl.DataFrame, units: pl.DataFrame) -> pl.DataFrame:
    """Where the first text unit lacks the quote, as in the first release's reports, another that has it."""
    texts = units.select("text", unit="id")
    has_quote = _one_line("text").str.contains(_one_line("explanation"), literal=True)
    return (
        findings.join(texts, on="unit")
        .filter(~has_quote)
        .select(*_KEY, "explanation", unit=pl.col("all_units").list.head(_MOST_SEARCHED))
        .explode("unit")
        .join(texts, on="unit")
        .filter(has_quote)
        .group_by(_KEY)
        .agg(holder=pl.col("unit").min())
    )


def _one_line(column: str) -> pl.Expr:
    return pl.col(column).str.replace_all(r"\s+", " ")
