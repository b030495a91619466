"""What only the whole collection shows: which concepts it bears out, and which names are ordinary words."""

from collections.abc import Iterator

import polars as pl

from graphrag_assets.nlp.extraction.finder import GERMAN_DETERMINER
from graphrag_assets.nlp.lexicon import (
    DIRECTIONS,
    GIVEN_NAMES,
    HEADS,
    HONORIFICS,
    KNOWN_PLACES,
    NATIONALITIES,
    NOBLES,
)

CONCEPT = "concept"
TENTATIVE = 1.0
"""The strength on the row of a concept that one text unit alone does not establish."""
_FEWEST_UNITS = 3
_FEWEST_COPIES = 3
_IS_CONCEPT = pl.col("type") == CONCEPT

_BATCH = 2000
_IN_LOWER_CASE = r"[ \n]\p{Ll}{2,}\b"
_IN_MID_SENTENCE = r"(?:[\p{Ll},;]\s|\()[\"“]? ?\p{Lu}\p{L}+"
_AFTER_GERMAN_ARTICLE = rf"\b{GERMAN_DETERMINER}\s+(?:\p{{Ll}}+e[mnrs]?\s+)*\p{{Lu}}\p{{L}}+"
_SYMBOL = r"\b[a-z]?[A-Z][A-Za-z]{0,3}\b"
# A year is no amount.
_AFTER_AMOUNT = rf"\b\d{{1,3}} (?:(?:[cm]m|degrees) )?{_SYMBOL}"
_IS_GERMAN = r"\b(?:und|nicht|eine|sich)\b"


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


def ordinary_words(names: pl.DataFrame, text_units: pl.DataFrame) -> pl.DataFrame:
    """Of `names` (document_id, name, type, is_main), those that prove to be none, with the `reason`."""
    concepts = names.filter(type=CONCEPT)["name"].implode()
    # With a capital, such a word is still the concept.
    names = names.filter(~pl.col("name").str.to_lowercase().is_in(concepts), pl.col("type") != CONCEPT)
    names = names.select("document_id", "name", "is_main")
    found = pl.concat(
        [_everyday_words(names, text_units), _german_nouns(names, text_units), _units(names, text_units)]
    )
    return found.unique(["document_id", "name"], keep="first")


def _everyday_words(names: pl.DataFrame, text_units: pl.DataFrame) -> pl.DataFrame:
    single = _doubtful_words(names)
    if single.is_empty() or text_units.is_empty():
        return pl.DataFrame(schema=dict.fromkeys(("document_id", "name", "reason"), pl.String))
    lower = _uses(text_units, _IN_LOWER_CASE, single["lower"])
    middle = _uses(text_units, _IN_MID_SENTENCE, single["first"])
    counted = (
        single.join(middle.rename({"word": "first", "len": "here"}), on=["document_id", "first"], how="left")
        .join(_totals(lower, "as_word"), left_on="lower", right_on="word", how="left")
        .join(_totals(middle, "as_name"), left_on="first", right_on="word", how="left")
    )
    as_word, as_name = pl.col("as_word"), pl.col("as_name")
    is_shouted = (pl.col("name") == pl.col("name").str.to_uppercase()) & (pl.col("name").str.len_chars() > 3)
    reason = (
        pl.when((pl.col("here") == 0) & (as_word > as_name))
        .then(pl.lit("an ordinary word: capitalised only where a sentence starts"))
        .when(is_shouted & (as_word > 3 * as_name))
        .then(pl.lit("an ordinary word, in capitals for emphasis"))
    )
    return counted.fill_null(0).select("document_id", "name", reason=reason).drop_nulls()


def _german_nouns(names: pl.DataFrame, text_units: pl.DataFrame) -> pl.DataFrame:
    """Names whose first or last word mostly follows an article. "Herr Prokurist" is still somebody."""
    german = text_units.filter(pl.col("text").str.count_matches(_IS_GERMAN) > 1)
    parts = pl.col("name").str.split(" ")
    ends = (
        names.join(german, on="document_id", how="semi")
        .filter(~pl.col("is_main"), ~parts.list.first().str.to_lowercase().is_in(sorted(HONORIFICS)))
        .with_columns(word=pl.concat_list(parts.list.first(), parts.list.last()))
        .explode("word")
        .filter(~pl.col("word").str.to_lowercase().is_in(sorted(GIVEN_NAMES | KNOWN_PLACES)))
    )
    return (
        ends.join(_totals(_uses(german, _AFTER_GERMAN_ARTICLE, ends["word"]), "as_noun"), on="word")
        .join(_totals(_uses(german, _IN_MID_SENTENCE, ends["word"]), "in_all"), on="word")
        .filter(pl.col("as_noun") * 2 > pl.col("in_all"))
        .select("document_id", "name", reason=pl.lit("a German noun: it mostly follows an article"))
    )


def _units(names: pl.DataFrame, text_units: pl.DataFrame) -> pl.DataFrame:
    """Symbols such as "GB" and "MHz"."""
    short = names.filter(~pl.col("is_main"), pl.col("name").str.contains(r"^[A-Za-z]{1,4}$"))
    measuring = _totals(_uses(text_units, _AFTER_AMOUNT, short["name"]), "as_unit")
    in_all = _totals(_uses(text_units, _SYMBOL, short["name"]), "in_all")
    units = measuring.join(in_all, on="word").filter(
        pl.col("as_unit") > 4, 2 * pl.col("as_unit") > pl.col("in_all")
    )
    return short.join(units, left_on="name", right_on="word", how="semi").select(
        "document_id", "name", reason=pl.lit("a unit of measure: it mostly follows an amount")
    )


def _totals(uses: pl.DataFrame, column: str) -> pl.DataFrame:
    return uses.group_by("word").agg(pl.col("len").sum().alias(column))


def _doubtful_words(names: pl.DataFrame) -> pl.DataFrame:
    """Names of one word, and of one word before another name ("Poor Alice"), with that `first` word."""
    name = pl.col("name")
    in_document = ["document_id", "name"]
    longer = names.filter(name.str.contains(" "))
    family_names = longer.select("document_id", name.str.extract(r"(\S+)$"))
    prefixed = longer.with_columns(rest=name.str.extract(r"^\S+ (.+)$")).join(
        names.select("document_id", rest=name), on=["document_id", "rest"], how="semi"
    )
    alone = names.filter(~name.str.contains(" ")).join(family_names, on=in_document, how="anti")
    known = sorted(GIVEN_NAMES | KNOWN_PLACES | NATIONALITIES | HONORIFICS | NOBLES | DIRECTIONS | HEADS)
    return (
        pl.concat([alone, prefixed.drop("rest")])
        .filter(~pl.col("is_main"))
        .with_columns(first=name.str.extract(r"^(\p{Lu}(?:\p{Ll}+|\p{Lu}+))(?: |$)"))
        .with_columns(lower=pl.col("first").str.to_lowercase())
        .filter(~pl.col("lower").is_in(known))
    )


def _uses(text_units: pl.DataFrame, pattern: str, wanted: pl.Series) -> pl.DataFrame:
    """How often each wanted word ends a match of the pattern, in each document."""
    words = wanted.unique().to_frame("word").lazy()
    batches = [
        batch.lazy()
        .select("document_id", word=pl.col("text").str.extract_all(pattern))
        .explode("word")
        .group_by("document_id", "word")
        .len()
        .with_columns(pl.col("word").str.replace(r"(?s)^.*\P{L}", ""))
        .join(words, on="word", how="semi")
        .collect()
        for batch in list(text_units.iter_slices(_BATCH)) or [text_units]
    ]
    return pl.concat(batches).group_by("document_id", "word").agg(pl.col("len").sum())
