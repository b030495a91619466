"""What lies behind each finding of a report.

A finding keeps a few text units. One that no model wrote quotes a relationship, which has them all.
"""

import polars as pl

_KEY = ("community_id", "number")
_MOST_SEARCHED = 100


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
    """One sentence may describe several relationships. The heading names the ends of the right one."""
    stated = (
        relationships.filter(pl.col("description").is_in(findings["explanation"].implode()))
        .select("id", explanation="description", unit="text_unit_ids")
        .explode("unit")
    )
    ends = relationships.select("id", "source_id", "target_id", "source", "target", all_units="text_unit_ids")
    heading, source, target = pl.col("summary"), pl.col("source"), pl.col("target")
    return (
        findings.with_columns(unit=pl.col("text_unit_ids").list.first())
        .join(stated, on=["explanation", "unit"])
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
