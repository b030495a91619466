"""How each document uses each name: its key, its usual spelling and type, and its look-alikes."""

from collections.abc import Iterator
from itertools import permutations

import polars as pl
import regex

from graphrag_assets.graph.resolution.overrides import Lists, Overrides
from graphrag_assets.nlp.extraction.mentions import MAIN
from graphrag_assets.nlp.lexicon import FUNCTION, is_common
from graphrag_assets.nlp.names.definitions import with_definitions
from graphrag_assets.nlp.names.forms import UNTYPED
from graphrag_assets.nlp.normalise import comparable, is_written, marked_key, name_key
from graphrag_assets.tables import content_id

USE = ["document_id", "key"]

# So much of a hash fits a whole number.
_RANK_DIGITS = 15
_NEAR = 300
_WORKS = ["book", "film", "publication", "work"]
_GLOSS = r" ?\( ?(?:\w+(?: \w+)? ?: )?|,? \(?(?:also|often|sometimes) (?:spel\w+|written)(?: as)? "


def named_rows(mentions: pl.DataFrame, has_model: bool) -> pl.DataFrame:
    """The mentions of entities, with all that can be read from one document alone.

    `key` is the name's plain key. A document's best description of a name has the lowest `order`. Among the
    documents, the model is shown the one with the lowest `rank`.
    """
    named = mentions.filter(pl.col("target").is_null()).select(
        *("document_id", "text_unit_id", "name", "strength", "weight", "is_row", "alias_of"),
        pl.col("type").fill_null(UNTYPED).str.to_lowercase(),
        pl.col("description").fill_null(""),
        pl.col("is_imported").fill_null(False),
        is_main=pl.col("strength").eq_missing(MAIN) & (not has_model),
    )
    notes = named.select("description").unique()
    # By a note's hash: a new document seldom displaces it, so the job stays the same and is not paid again.
    ranks = [
        int(content_id(text)[:_RANK_DIGITS] if text else "f" * _RANK_DIGITS, 16)
        for text in notes["description"]
    ]
    # A description that may define an acronym or another name comes first.
    description = pl.col("description")
    defines = description.str.contains(r"\( ?\p{Lu}\S*\p{Lu}|known as")
    notes = notes.with_columns(rank=pl.Series(ranks, dtype=pl.Int64))
    notes = notes.sort(~defines, description == "", description).with_row_index("order")
    named = named.join(_with_keys(named["name"].unique()), on="name", maintain_order="left")
    return with_definitions(named.join(notes, on="description", maintain_order="left"), has_model)


def keyed(frame: pl.DataFrame, overrides: Overrides) -> pl.DataFrame:
    """Each name's plain `key` gives way to the one that the overrides give it. A blank name is left out."""
    key, special = pl.col("key"), overrides.divided_keys
    if special:
        names = frame.filter(key.is_in(list(special)))["name"].unique()
        keys = {name: overrides.key(name) for name in names}
        frame = frame.with_columns(
            key=pl.col("name").replace_strict(keys, default=key, return_dtype=pl.String)
        )
    return frame.filter(key != "")


def votes(named: pl.DataFrame) -> pl.DataFrame:
    """A text unit counts once for a key, in however many ways it spells it."""
    name, unit = pl.col("name"), pl.col("text_unit_id")
    named = named.select(*USE, name, unit, "type", "description", "is_main", "order", "rank")
    is_alone = named.select(unit.is_null() | (pl.len().over(unit, "key") == 1)).to_series()
    ranked = named.filter(~is_alone).sort(
        ~pl.col("is_main"), name == name.str.to_uppercase(), -name.str.len_chars().cast(pl.Int64), name
    )
    return pl.concat([named.filter(is_alone), ranked.unique(["text_unit_id", "key"], keep="first")])


def spellings(frame: pl.DataFrame, by: list[str]) -> pl.DataFrame:
    name = pl.col("name")
    is_shouted = (name == name.str.to_uppercase()) & name.str.contains(r"\p{Lu}{6}|\p{Lu}{2} \p{Lu}{2}")
    return _commonest(frame, by, "name", is_shouted | name.str.contains(r"_|['’]s$"))


def usages_of(voted: pl.DataFrame) -> pl.DataFrame:
    """One row per key in a document, with its usual spelling and type and one of its descriptions."""
    best, name, kind = pl.col("order").arg_min(), pl.col("name"), pl.col("type")
    counted = (
        voted.with_columns(unit=pl.col("text_unit_id").fill_null("").hash())
        # So that `units` is in order.
        .sort("unit")
        .group_by(USE)
        .agg(
            pl.col("is_main").any(),
            name.first(),
            kind.first(),
            pl.col("rank").get(best),
            count=pl.len(),
            context=pl.col("description").get(best),
            units="unit",
            varies=(name.min() != name.max()) | (kind.min() != kind.max()),
        )
    )
    # Few names have several spellings or types in one document, and only those need a vote.
    varying = voted.join(counted.filter("varies"), on=USE, how="semi")
    usual = spellings(varying, USE).join(_commonest(varying, USE, "type", kind == UNTYPED), on=USE)
    voted_on = counted.filter("varies").drop("name", "type").join(usual, on=USE)
    return pl.concat([counted.filter(~pl.col("varies")), voted_on], how="diagonal").drop("varies").sort(USE)


def _commonest(frame: pl.DataFrame, by: list[str], column: str, last: pl.Expr) -> pl.DataFrame:
    """The most frequent value in each group; one for which `last` holds only if there is no other."""
    counted = frame.group_by(*by, column).len()
    is_alone = counted.select(pl.len().over(by) == 1).to_series()
    ranked = counted.filter(~is_alone).sort(last, "len", column, descending=[False, True, False])
    return pl.concat([counted.filter(is_alone), ranked.unique(by, keep="first")]).drop("len")


def look_alikes(named: pl.DataFrame, text_units: pl.DataFrame | None) -> Lists:
    """Lists of spellings with one key that are different names, such as `AA` and `AA-`."""
    if text_units is None:
        return ()
    texts = text_units.select(text_unit_id="id", text="text")
    together = passages_with_look_alikes(named).join(texts, on="text_unit_id")
    found = set()
    for names, text in together.select("name", "text").iter_rows():
        # A spelling that is only the model's shows nothing, and capitals often go without their accents.
        plain = comparable(text)
        written = [name for name in names if is_written(name, plain)]
        if any(not name.isupper() and not name.isascii() for name in written):
            written = [name for name in written if not (name.isupper() and name.isascii())]
        distinct = {marked_key(name): name for name in written}
        if len(distinct) > 2 or (len(distinct) == 2 and not _is_respelt(list(distinct.values()), plain)):
            found.add(tuple(distinct.values()))
    return tuple(sorted(found))


def passages_with_look_alikes(named: pl.DataFrame) -> pl.DataFrame:
    # Only a name with an accent or a sign has a marked key of its own.
    is_marked = pl.col("name").str.contains(r"[^\x00-\x7f]|(?:^|\s)[.@#$]|[-*](?:\s|$)")
    named = named.select("document_id", "text_unit_id", "name", "key")
    named = named.join(named.filter(is_marked), on=["text_unit_id", "key"], how="semi")
    spellings = named.select("name", "key").unique().filter(pl.len().over("key") > 1)
    marks = pl.Series("marked", list(map(marked_key, spellings["name"])), dtype=pl.String)
    spellings = spellings.with_columns(marks).filter(pl.col("marked").n_unique().over("key") > 1)
    return (
        named.join(spellings, on="name", how="semi")
        .group_by("document_id", "text_unit_id", "key")
        .agg(pl.col("name").unique().sort())
        .filter(pl.col("name").list.len() > 1)
    )


def apart_by_case(named: pl.DataFrame, overrides: Overrides) -> Lists:
    """Pairs of spellings to keep apart, of which the first keeps the key. The user's own lists come first."""
    name = pl.col("name")
    bare = name.str.replace("^(?i:the) ", "")
    rows = (
        named.select("text_unit_id", "name", "type", bare=bare, plain=bare.str.to_lowercase())
        .filter(pl.col("bare").n_unique().over("plain") > 1)
        .with_columns(uses=pl.len().over("name"))
    )
    listed = {name_key(name) for names in overrides.merge + overrides.apart for name in names}
    pairs = {*_acronyms_and_titles(rows), *_terms_and_titles(rows)}
    return tuple(sorted(pair for pair in pairs if name_key(pair[0]) not in listed))


def _acronyms_and_titles(rows: pl.DataFrame) -> Iterator[tuple[str, str]]:
    """`WHO` and `The Who`. If the word could be a name by itself, as in `FED`, their types must differ."""
    bare, kind = pl.col("bare"), pl.col("type")
    acronyms = rows.filter(bare.str.contains(r"^\p{Lu}{2,5}$"), ~pl.col("name").str.starts_with("THE "))
    words = rows.filter(bare.str.contains(r"^\p{Lu}\p{Ll}{1,4}$"))
    sides = [side.group_by("plain", "name").agg(kind.filter(kind != UNTYPED)) for side in (acronyms, words)]
    for plain, acronym, kinds, word, others in sides[0].join(sides[1], on="plain").iter_rows():
        if plain in FUNCTION or (is_common(plain) and kinds and others and set(kinds).isdisjoint(others)):
            yield acronym, word


def _terms_and_titles(rows: pl.DataFrame) -> Iterator[tuple[str, str]]:
    """One passage has `the black swan` as a theory and `The Black Swan` as a book."""
    typed = rows.filter(pl.col("type") != UNTYPED)
    is_term = pl.col("bare") == pl.col("plain")
    titles = typed.filter(~is_term, pl.col("name").str.starts_with("The ") | pl.col("type").is_in(_WORKS))
    pairs = typed.filter(is_term).join(titles, on=["text_unit_id", "plain"], suffix="_title")
    pairs = pairs.filter(pl.col("type") != pl.col("type_title"))
    for term, uses, title, title_uses in pairs.select("name", "uses", "name_title", "uses_title").iter_rows():
        yield (term, title) if uses >= title_uses else (title, term)


def _with_keys(names: pl.Series) -> pl.DataFrame:
    return pl.DataFrame([names, pl.Series("key", list(map(name_key, names)), dtype=pl.String)])


def _is_respelt(names: list[str], text: str) -> bool:
    """Whether one is only the other without its accents. Writers drop them, so the two must stand close.

    Nor may one be given as the other's spelling: "Montreal (French: Montréal)".
    """
    if name_key(names[0]) not in map(marked_key, names) or all(comparable(name).isascii() for name in names):
        return False

    def are_parted_by(gap: str) -> bool:
        spellings = permutations(regex.escape(comparable(name)) for name in names)
        return any(regex.search(rf"{one}(?:{gap}){other}", text) for one, other in spellings)

    return are_parted_by(_GLOSS) or not are_parted_by(f".{{0,{_NEAR}}}")
