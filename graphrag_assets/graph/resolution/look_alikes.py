"""Names that differ only by an accent or a sign, and that one passage uses side by side."""

from itertools import permutations

import polars as pl
import regex

from graphrag_assets.graph.resolution.overrides import Lists
from graphrag_assets.text.normalise import comparable, is_written, marked_key, name_key

_NEAR = 300
_GLOSS = r" ?\( ?(?:\w+(?: \w+)? ?: )?|,? \(?(?:also|often|sometimes) (?:spel\w+|written)(?: as)? "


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
    spellings = pl.DataFrame(
        [(name, name_key(name), marked_key(name)) for name in named["name"].unique()],
        schema=dict.fromkeys(("name", "key", "marked"), pl.String),
        orient="row",
    ).filter(pl.col("marked").n_unique().over("key") > 1)
    return (
        named.join(spellings, on="name")
        .group_by("document_id", "text_unit_id", "key")
        .agg(pl.col("name").unique().sort())
        .filter(pl.col("name").list.len() > 1)
    )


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
