"""How each document uses each name: its key, and its usual spelling and type."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import polars as pl
import regex

from graphrag_assets.graph.resolution.name_forms import GENERATIONS, RANKS
from graphrag_assets.graph.resolution.overrides import Overrides
from graphrag_assets.nlp.lexicon import KNOWN_PLACES, NATIONALITIES, is_common
from graphrag_assets.nlp.normalise import name_key
from graphrag_assets.nlp.titles import split_qualifier

USE = ["document_id", "key"]
PERSON, UNTYPED = "person", "other"
_PRODUCT = regex.compile(r"\p{Lu}{2}(?<![IVX]{2})")
_FIELDS = ("istics", "nomics", "ography")
_NOT_PERSONAL = NATIONALITIES | KNOWN_PLACES


@dataclass(slots=True)
class Usage:
    """A name as one document uses it."""

    key: str
    name: str
    type: str = UNTYPED
    count: int = 1
    is_main: bool = False
    context: str = ""
    units: Sequence[int] = ()
    """A hash of each text unit that has it."""
    may_be_stated: bool = True
    """Its context has a word or a bracket with which a text gives another name."""
    parts: list[str] = field(init=False)
    core: list[str] = field(init=False)
    """The words of a personal name, without ranks before it or an epithet after it."""

    def __post_init__(self) -> None:
        self.parts = self.core = self.key.split()
        if "(" in self.name or "," in self.name:
            self.core = name_key(split_qualifier(self.name)[0].partition(", ")[0]).split() or self.parts
        while len(self.core) > 1 and self.core[0] in RANKS and self.core[1] != "of":
            self.core = self.core[1:]
        for index, part in enumerate(self.core):
            if index and (part in ("of", "the") or part in GENERATIONS):
                self.core = self.core[:index]
                break

    @property
    def may_be_person(self) -> bool:
        if self.type != UNTYPED:
            return self.type == PERSON
        core = self.core
        if len(core) > 5 or self.key in _NOT_PERSONAL:
            return False
        if _PRODUCT.search(self.name) and not self.name.isupper():
            return False
        if core[-1].endswith(_FIELDS):
            return False
        return len(core) == 1 or not any(
            (is_common(part) and len(part) > 1) or part in _NOT_PERSONAL or not part.isalpha()
            for part in core
        )


def keyed(frame: pl.DataFrame, overrides: Overrides) -> pl.DataFrame:
    names = frame["name"].unique()
    keys = pl.Series("key", [overrides.key(name) for name in names], dtype=pl.String)
    return frame.join(pl.DataFrame([names, keys]).filter(pl.col("key") != ""), on="name")


def votes(named: pl.DataFrame) -> pl.DataFrame:
    """A text unit counts once for a key, in however many ways it spells it."""
    name, unit = pl.col("name"), pl.col("text_unit_id")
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
    description = pl.col("description")
    # A description that may define an acronym or another name comes first.
    defines = description.str.contains(r"\( ?\p{Lu}\S*\p{Lu}|known as")
    counted = (
        voted.sort(~defines, description == "", description)
        .group_by(USE)
        .agg(pl.col("is_main").any(), count=pl.len(), context=description.first(), units="unit")
    )
    types = _commonest(voted, USE, "type", pl.col("type") == UNTYPED)
    return counted.join(spellings(voted, USE), on=USE).join(types, on=USE).sort(USE)


def _commonest(frame: pl.DataFrame, by: list[str], column: str, last: pl.Expr) -> pl.DataFrame:
    """The most frequent value in each group; one for which `last` holds only if there is no other."""
    counted = frame.group_by(*by, column).len()
    is_alone = counted.select(pl.len().over(by) == 1).to_series()
    ranked = counted.filter(~is_alone).sort(last, "len", column, descending=[False, True, False])
    return pl.concat([counted.filter(is_alone), ranked.unique(by, keep="first")]).drop("len")
