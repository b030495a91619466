"""The local method's second look: a name that the finder saw in one place counts wherever it plainly stands.

The finder reads one text unit, so it misses a name in a heading, or one that opens a sentence.
"""

import polars as pl

from graphrag_assets.context.context import Context
from graphrag_assets.nlp.lexicon import GIVEN_NAMES, is_common
from graphrag_assets.nlp.names.forms import UNTYPED
from graphrag_assets.tables import ENTITY_ALIASES, MENTIONS

_ROW = ["document_id", "name"]
# Paths, addresses and compounds are one word, so that no name is found inside them.
_WORD = r"[\p{L}\p{N}\p{M}]+(?:[-_./@&][\p{L}\p{N}\p{M}]+)*[+#]*"
# Text units searched at once, which bounds the memory for their matches.
_BATCH = 4000


def with_known_names(
    aliases: pl.DataFrame, named: pl.DataFrame, text_units: pl.DataFrame, context: Context
) -> pl.DataFrame:
    """The aliases, with a row for each further document that holds a name with only one meaning."""
    if not _applies(context):
        return aliases
    name, is_word = pl.col("name"), ~pl.col("name").str.contains(" ")
    known = (
        aliases.filter(
            pl.col("entity_id").n_unique().over("name") == 1,
            # One capitalised word may be a short form, or the finder's mistake.
            ~is_word | ((name == pl.col("title")) & (pl.len().over("name") > 1)),
        )
        .join(named.join(aliases, on=_ROW, how="anti"), on="name", how="anti")
        .sort("reason", nulls_last=True)
        .unique("name", keep="first")
        .drop("document_id")
    )
    written = text_units.join(named.filter("is_imported"), on="document_id", how="anti")
    found = _outermost(_matches(written, aliases["name"])).select(_ROW).unique()
    added = _distinctive(found.join(aliases, on=_ROW, how="anti").join(known, on="name"))
    return pl.concat([aliases, ENTITY_ALIASES.conform(added)]).sort(_ROW)


def with_known_mentions(
    mentions: pl.DataFrame, text_units: pl.DataFrame, aliases: pl.DataFrame, context: Context
) -> pl.DataFrame:
    """The mentions, with a row for each text unit that holds a name of its document and lacks its entity."""
    if not _applies(context):
        return mentions
    written = text_units.join(mentions.filter("is_imported"), on="document_id", how="anti")
    ids, use = aliases.select(*_ROW, "entity_id"), ["text_unit_id", "entity_id"]
    missed = (
        _distinctive(_outermost(_matches(written, aliases["name"]).join(ids, on=_ROW)))
        .join(mentions.filter(pl.col("target").is_null()).join(ids, on=_ROW), on=use, how="anti")
        .unique(use, keep="first")
        .join(text_units.select("date", text_unit_id="id"), on="text_unit_id")
        .with_columns(type=pl.lit(UNTYPED), description=pl.lit(""))
        .sort("text_unit_id", "name")
    )
    rows = MENTIONS.conform(pl.concat([MENTIONS.frame(), missed], how="diagonal"))
    return pl.concat([mentions, rows]).sort("document_id", maintain_order=True)


def _applies(context: Context) -> bool:
    """A model, or the user's own extractor, has read each place and decided."""
    return not (context.settings.model or context.settings.name_extractor)


def _distinctive(rows: pl.DataFrame) -> pl.DataFrame:
    """The rows whose name has a capital, and is not just an ordinary word or a given name."""
    plain = [
        name
        for name in rows["name"].unique()
        if name == name.lower() or len(name) < 3 or is_common(name.lower()) or name.lower() in GIVEN_NAMES
    ]
    return rows.filter(~pl.col("name").is_in(plain))


def _delimited(column: str) -> pl.Expr:
    """With a mark at both ends of each word, so that only whole words match."""
    return pl.col(column).str.replace_all(r"[ \t]*\n[ \t]*", " ").str.replace_all(_WORD, "\x02$0\x03")


def _matches(text_units: pl.DataFrame, names: pl.Series) -> pl.DataFrame:
    """Every place of every name, in the same letter case. The offsets serve only to compare places."""
    forms = names.unique().to_frame("name").with_columns(form=_delimited("name"))
    patterns, text = pl.lit(forms["form"].unique().implode()), pl.col("text")
    found = (
        batch.select("document_id", text_unit_id="id", text=_delimited("text"))
        .with_columns(
            form=text.str.extract_many(patterns, overlapping=True),
            start=text.str.find_many(patterns, overlapping=True),
        )
        .drop("text")
        .explode("form", "start")
        for batch in list(text_units.iter_slices(_BATCH)) or [text_units]
    )
    places = pl.concat(found).join(forms, on="form")
    return places.with_columns(end=pl.col("start") + pl.col("form").str.len_bytes())


def _outermost(places: pl.DataFrame) -> pl.DataFrame:
    """`New York` does not stand in `New York Times`."""
    ordered = places.sort("text_unit_id", "start", "end", "name", descending=[False, False, True, False])
    return ordered.filter(pl.col("end") > pl.col("end").cum_max().shift(fill_value=0).over("text_unit_id"))
