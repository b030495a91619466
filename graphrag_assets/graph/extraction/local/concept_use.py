"""The local method's corpus-wide judgements on concepts: which to leave out, and which are one."""

from collections.abc import Iterator

import polars as pl

CONCEPT = "concept"
TENTATIVE = 1.0
"""The strength on the row of a concept that one text unit alone does not establish."""
_FEWEST_UNITS = 3
_FEWEST_COPIES = 3
_IS_CONCEPT = pl.col("type") == CONCEPT


def unsupported_concepts(named: pl.DataFrame) -> pl.DataFrame:
    """The `document_id`, `name` and `reason` of each concept that the collection does not bear out.

    `named` holds the entity rows of the mentions table, with each name's `key`.
    """
    named = named.filter(~pl.col("is_imported").fill_null(False))
    is_typed = ~pl.col("type").is_in([CONCEPT, "other"])
    is_name = is_typed.any() | ((~_IS_CONCEPT).sum() > 2 * _IS_CONCEPT.sum())
    is_copied = pl.col("document_id").n_unique().over("description") >= _FEWEST_COPIES
    stem = pl.col("key").str.strip_suffix("s")
    judged = (
        named.with_columns(is_name=is_name.over("key"))
        .filter(_IS_CONCEPT)
        .with_columns(is_copied=is_copied)
        # A document that is mostly copied is a version of another, and has the same subject.
        .with_columns(
            is_boilerplate=pl.col("is_copied") & (pl.col("is_copied").mean().over("document_id") < 0.5)
        )
        .with_columns(
            is_passing=pl.col("strength").eq_missing(TENTATIVE).all().over(stem)
            & ((~pl.col("is_boilerplate")).sum().over(stem) < _FEWEST_UNITS)
        )
        .group_by("document_id", "name")
        .agg(pl.col("is_name", "is_boilerplate", "is_passing").all())
    )
    reason = (
        pl.when(pl.col("is_name") & pl.col("name").str.contains(r"^[\p{Ll}\d -]+$"))
        .then(pl.lit("ordinary words that spell a name"))
        .when("is_boilerplate")
        .then(pl.lit("boilerplate: several documents have the same sentence"))
        .when("is_passing")
        .then(pl.lit("a phrase of common words that the collection seldom uses"))
    )
    return judged.select("document_id", "name", reason=reason).drop_nulls().sort("document_id", "name")


def plural_concepts(usages: pl.DataFrame) -> Iterator[tuple[str, str]]:
    """The keys of each concept, or acronym, that the collection has in both the singular and the plural."""
    is_acronym = pl.col("name").str.contains(r"^\p{Lu}{2,}s?$")
    countable = usages.filter(_IS_CONCEPT | is_acronym)
    # "AIDs" may be several of "AID", but "AIDS" is not.
    is_plural = pl.col("name").str.ends_with("s").all().over("key")
    keys = set(countable["key"])
    for key in sorted(set(countable.filter(is_plural)["key"])):
        if singular := next((form for form in singulars(key) if form in keys), None):
            yield singular, key


def singulars(word: str) -> list[str]:
    """What an English word may be the plural of."""
    if not word.endswith("s") or word.endswith("ss"):
        return []
    if word.endswith("ies"):
        return [f"{word[:-3]}y", word[:-1]]
    return [word[:-1], word[:-2]] if word.endswith(("ses", "xes", "ches", "shes")) else [word[:-1]]
