"""Reading what a defining sentence says that a thing is, and whether two accounts can be of one thing."""

import re
import tomllib
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from pathlib import Path

import polars as pl

from graphrag_assets.nlp.lexicon import HONORIFICS, MONTHS, NATIONALITIES, PARTICLES, words

_LISTS = tomllib.loads(Path(__file__).with_suffix(".toml").read_text("utf-8"))
KINDS = {
    noun: (type, kind)
    for type, kinds in _LISTS["nouns"].items()
    for kind, nouns in kinds.items()
    for noun in words(nouns)
}
_OVERLAPPING = {frozenset(pair.split()) for pair in _LISTS["overlapping"]}
REGIONS = {
    region: country.replace("_", " ")
    for country, regions in _LISTS["countries"].items()
    for region in words(regions)
}
COUNTRIES = words(_LISTS["places"]["other_countries"]) | set(REGIONS.values())
# A river or a range may lie in two countries. These do not.
_SMALL_FEATURES = words("brook creek hill pond")
_BRITISH = words("english irish scottish welsh")
# Sources differ by a year or two on a birth, and a film's premiere may be a year before its release.
_LIFE_SLACK, _RELEASE_SLACK = 2, 1
_SHORT_PLACES = {"us": "united states", "usa": "united states", "uk": "united kingdom"}
_SHORTEST_LIFE = 15


@dataclass(frozen=True)
class Definition:
    noun: str | None = None
    occupations: Sequence[str] = ()
    origins: Sequence[str] = ()
    year: int | None = None
    """In which a work came out, or a band was formed."""
    born: int | None = None
    died: int | None = None
    maker: str | None = None
    """A film's director, or whom a book or a record is by."""
    places: Sequence[str] = ()
    """Where it is, as written and from the smallest. A country is in itself."""
    locality: str | None = None
    """The town or county before its region or country: "in Kessock, Scotland"."""
    is_lead: bool | None = None
    """It introduces the subject of its document, and so gives what the thing is best known as."""

    @cached_property
    def type(self) -> str | None:
        return KINDS[self.noun][0] if self.noun else None

    @cached_property
    def kind(self) -> str:
        return KINDS[self.noun][1] if self.noun else "any"

    @cached_property
    def callings(self) -> set[str]:
        return {KINDS[noun][1] for noun in self.occupations} - {"any"}

    @cached_property
    def levels(self) -> dict[str, set[str]]:
        """Its places, by whether each is a country, a region, a county and so on."""
        levels: dict[str, set[str]] = defaultdict(set)
        for written in self.places:
            place = _SHORT_PLACES.get(written.lower(), written.lower())
            is_itself = self.noun == "country" and written == self.places[0]
            if place in REGIONS and not (is_itself and place in COUNTRIES):
                levels["region"].add(place)
                levels["country"].add(REGIONS[place])
            if place in COUNTRIES:
                levels["country"].add(place)
            elif place not in REGIONS:
                levels[place.rpartition(" ")[2]].add(place)
        return dict(levels)

    def qualifiers(self) -> list[str]:
        """What may follow the name in a title, from the plainest."""
        noun = self.noun or ""
        life = f"{self.born}–{self.died}" if self.born and self.died else self.born and f"born {self.born}"
        life = life or (self.died and f"died {self.died}")
        details = [
            self.year and f"{self.year} {noun}".strip(),
            life and (f"{noun}, {life}" if self.callings else life),
            self.maker and f"{noun} by {self.maker}",
            self.places and self.noun != "country" and f"{noun} in {self.places[0]}",
            self.locality and f"{noun} in {self.locality}",
            self.origins and f"{self.origins[0].title()} {noun}",
            noun,
        ]
        return [detail for detail in details if isinstance(detail, str) and detail]


FACTS = [field.name for field in fields(Definition)]
_DEFINITION = pl.Struct(
    dict.fromkeys(FACTS, pl.String)
    | dict.fromkeys(("occupations", "origins", "places"), pl.List(pl.String))
    | dict.fromkeys(("year", "born", "died"), pl.Int64)
    | {"is_lead": pl.Boolean}
)


def contradict(one: Definition, other: Definition) -> bool:
    """Whether two definitions cannot be of one thing."""
    are_people = one.type == other.type == "person"
    if one.type and other.type and not are_people and not _may_overlap(one, other):
        return True
    if gaps := [abs(a - b) for a, b in ((one.born, other.born), (one.died, other.died)) if a and b]:
        return min(gaps) > _LIFE_SLACK
    if any(a.born and b.died and a.born > b.died for a, b in ((one, other), (other, one))):
        return True
    are_leads, are_foreign = one.is_lead and other.is_lead, _are_disjoint(_nations(one), _nations(other))
    if are_people:
        # People emigrate, and change careers.
        return _are_disjoint(one.callings, other.callings) + are_foreign >= (1 if are_leads else 2)
    is_dated = one.type or other.type or are_leads
    if is_dated and one.year and other.year and abs(one.year - other.year) > _RELEASE_SLACK:
        return True
    if are_leads and are_foreign and (not one.year or one.year != other.year):
        return True
    if one.maker and other.maker and one.kind == other.kind and (not one.year or one.year != other.year):
        return set(re.findall(r"\w\w+", one.maker)).isdisjoint(re.findall(r"\w\w+", other.maker))
    is_in_one_place = any(
        told.kind in ("settlement", "territory", "building") or told.noun in _SMALL_FEATURES
        for told in (one, other)
    )
    return is_in_one_place and (
        _lie_apart(one, other) or bool(are_leads and _name_two_localities(one, other))
    )


def raise_doubt(one: Definition, other: Definition) -> bool:
    """Whether two definitions differ in a way that one thing seldom does."""
    if one.type == other.type == "person":
        return _are_disjoint(one.callings, other.callings) or _are_disjoint(_nations(one), _nations(other))
    return (
        _lie_apart(one, other)
        or _name_two_localities(one, other)
        or {one.kind, other.kind} == {"settlement", "territory"}
    )


def _may_overlap(one: Definition, other: Definition) -> bool:
    if one.type == other.type and (one.kind == other.kind or "any" in (one.kind, other.kind)):
        return True
    # An organisation of no stated kind may be any body.
    kinds = ("body" if t.type == "organization" and t.kind == "any" else t.kind for t in (one, other))
    return frozenset(kinds) in _OVERLAPPING


def _nations(told: Definition) -> set[str]:
    return {"british" if origin in _BRITISH else origin for origin in told.origins}


def _lie_apart(one: Definition, other: Definition) -> bool:
    return any(_are_disjoint(places, other.levels.get(level, set())) for level, places in one.levels.items())


def _name_two_localities(one: Definition, other: Definition) -> bool:
    """A town, a county and a region are not compared, since one may be in the other."""
    localities = {told.locality for told in (one, other) if told.locality not in told.places} - {None}
    return len(localities) == 2


def _are_disjoint(one: set[str], other: set[str]) -> bool:
    return bool(one and other) and one.isdisjoint(other)


def _any_of(choices: Iterable[str]) -> str:
    return "|".join(sorted(choices, key=lambda choice: (-len(choice), choice)))


_WORD = r"\p{Lu}[\p{L}.'’-]*"
_PROPER = rf"{_WORD}(?: {_WORD})*"
_FULL_NAME = rf"{_WORD}(?:(?: (?:{_any_of(PARTICLES)}))*[ \"“”]+{_WORD})*"
_OPENER = rf"^[\"“*_ ]*(?:(?:The|An?|(?i:{_any_of(HONORIFICS)})\.?) )?[\"“*_ ]*"
_BRACKET = r" ?\((?:[^()]|\([^()]*\))*\)"
_LETTERS = r"[\"”*_]*(?:,? (?:[A-Z]{2,5}\b|[JS]r\b\.?))*"
_ASIDE = r"(?:,? (?:also|better|born|commonly|known|often|or) [^;]{1,150}?|, [\p{Ll}0-9][^;]{1,150}?,)"
_IS_A = r"(?:is|was|are|were) (?:an?|the) "
_PHRASE_END = (
    r"(?: (?:about|an?|as|at|between|but|by|for|from|ha[sd]|in|into|is|near|of|off|on|one|since|that|the|to|"
    r"under|was|when|where|which|who|whose|with|within)(?: |$)|[;:]|\.$|\. \p{Lu}).*"
)
_PARTICIPLE = (
    r"\p{Ll}{2,}ed|active|best|born|built|comprising|consisting|containing|currently|featuring|first|"
    r"formerly|found|held|known|living|loosely|lying|made|most|native|originally|playing|primarily|serving|"
    r"set|shot|starring|sung|working|written"
)
_HEAD = rf"\b({_any_of(KINDS)})(?: adaptation)?,?(?: and)?(?:$| (?:co-)?(?:{_PARTICIPLE})\b)"
_OCCUPATION = rf"\b({_any_of(noun for noun, (type, _) in KINDS.items() if type == 'person')})\b"
_NATIONALITY = rf"(?i:{_any_of(NATIONALITIES)})"
_YEAR = r"\b((?:1[0-9]|20)[0-9][0-9])\b"
_CAME_OUT = r"(?:released|published|premiered|aired|broadcast|ran|formed)"
_OTHER_WORK = r" (?:about|adapt\w+|based|from (?:h\w\w|the|their)|remake|sequel|set in)\b.*"
_UNIT = r"\p{Lu}\p{L}+ (?:County|District|Province)"
_PLACE = rf"\b(?:{_UNIT}|(?i:{_any_of(COUNTRIES | set(REGIONS))})|USA?|UK)\b"
_ELSEWHERE = r" (?:between|border\w*|from|named|near|that|where|which|who)\b.*"
_AFTER, _PLAIN, _REST, _PHRASE, _NOUN = map(pl.col, ("after", "plain", "rest", "phrase", "noun"))


def with_definitions(mentions: pl.DataFrame, by_model: bool) -> pl.DataFrame:
    """The mentions, with a `definition` of the `FACTS` where the description defines the name.

    It is a list of one, since most are null and a null struct takes the room of all its fields.
    A model's description may leave the name out: "A 1987 film".
    """
    numbered = mentions.with_row_index()
    found = _read(numbered.select("index", "name", "description", "is_main"), by_model)
    return numbered.join(found, on="index", how="left", maintain_order="left").drop("index")


def _read(mentions: pl.DataFrame, by_model: bool) -> pl.DataFrame:
    may_define = rf"{_IS_A}|[0-9]{{3}} ?[);]|, an? " + ("|^(?:An?|The) " if by_model else "")
    told = mentions.filter(pl.col("description").str.contains(may_define))
    told = told.with_columns(after=_after_name(by_model)).drop_nulls("after")
    if told.is_empty():
        return told.select("index", definition=pl.lit(None, pl.List(_DEFINITION)))
    statement = _PLAIN.str.extract(rf"^{_LETTERS}{_ASIDE}??,? ({_IS_A}.*)")
    occupation = _PHRASE.str.extract(rf"{_OCCUPATION}(?:,| and) ")
    life = _AFTER.str.extract(rf"^{_LETTERS}(?:, [^(),]{{1,60}})?({_BRACKET})")
    # A ship or a firm has years too. Those of a person come with a birth or a day.
    is_born = life.str.contains(rf"\bborn\b|(?i:{_any_of(MONTHS)}).*[0-9]{{3}} ?[–—-]")
    is_born &= ~_PLAIN.str.contains(rf"^ {_IS_A}") | life.str.contains(r"\bborn\b")
    types = {noun: type for noun, (type, _) in KINDS.items()}
    return (
        told.lazy()
        .with_columns(plain=_AFTER.str.replace_all(_BRACKET, "").str.replace_all(r"\bU\.([SK])\.", "U$1"))
        .with_columns(statement=statement, life=life)
        .with_columns(
            rest=pl.coalesce(
                pl.col("statement").str.replace(_IS_A, ""), _PLAIN.str.extract(r"^, an? ([^,]*),")
            )
        )
        .with_columns(phrase=_REST.str.replace(_PHRASE_END, ""))
        .with_columns(
            noun=pl.coalesce(_PHRASE.str.extract(_HEAD), occupation, pl.when(is_born).then(pl.lit("person")))
        )
        .with_columns(told_type=_NOUN.replace_strict(types, default=None))
        .with_columns(**_facts())
        .filter(pl.any_horizontal(pl.col("noun", "year", "born", "died").is_not_null()))
        .select("index", definition=pl.concat_list(pl.struct(FACTS).cast(_DEFINITION)))
        .collect()
    )


def _after_name(by_model: bool) -> pl.Expr:
    """What follows the name, if the description opens with it."""
    text = pl.col("description")
    opened = text.str.replace(_OPENER, "")
    name = pl.col("name").str.replace(r" \([^()]+\)$", "").str.replace(_OPENER, "")
    owned = opened.str.replace(rf"^{_PROPER}['’]s ", "").str.replace(_OPENER, "")
    # The document that is about a person opens with all of their names.
    subject = opened.str.extract(rf"^({_FULL_NAME})")
    is_in_full = pl.col("is_main") & (subject.str.extract(r" (\S+)$") == name.str.extract(r" (\S+)$"))
    is_unnamed = text.str.contains("^(?:An?|The) ") & ~text.str.contains(name, literal=True) & by_model
    return (
        pl.when(opened.str.starts_with(name))
        .then(opened.str.strip_prefix(name))
        .when(owned.str.starts_with(name))
        .then(owned.str.strip_prefix(name))
        .when(is_in_full)
        .then(opened.str.strip_prefix(subject))
        .when(is_unnamed)
        .then(" is " + text.str.head(1).str.to_lowercase() + text.str.slice(1))
    )


def _facts() -> dict[str, pl.Expr]:
    kind, statement = pl.col("told_type"), pl.col("statement")
    is_person, is_work = kind == "person", kind == "work"
    is_band = _NOUN.is_in([noun for noun, (_, kind) in KINDS.items() if kind == "band"])
    born, died = (pl.when(is_person.fill_null(True)).then(year) for year in _life_years(pl.col("life")))
    came_out = _REST.str.replace(_OTHER_WORK, "").str.extract(rf"\b{_CAME_OUT} [^.;]{{0,50}}?{_YEAR}")
    year = pl.coalesce(
        pl.when(is_work.fill_null(True)).then(_PHRASE.str.extract(rf"{_YEAR} ")),
        pl.when(is_work | is_band).then(came_out),
        pl.when(is_work).then(_REST.str.replace(_OTHER_WORK, "").str.extract(rf" from {_YEAR}\.?$")),
    )
    # Borders move, so only the present tense tells where a place is.
    is_located = (kind == "place") & ~statement.str.starts_with("w").fill_null(False)
    where = pl.when(_NOUN == "country").then(pl.col("name") + " " + _REST).otherwise(_REST)
    origins = _PHRASE.str.to_lowercase().str.extract_all(rf"\b{_NATIONALITY}\b")
    return {
        "occupations": pl.when(is_person).then(_PHRASE.str.extract_all(_OCCUPATION)),
        "origins": pl.when(is_person | is_work | is_band).then(origins),
        "year": year.cast(int),
        "born": born,
        "died": died,
        "maker": pl.when(is_work).then(_maker()),
        "places": pl.when(is_located).then(where.str.replace(_ELSEWHERE, "").str.extract_all(_PLACE)),
        "locality": pl.when(is_located).then(_REST.str.extract(rf"^[^,]*? in ({_PROPER}), {_PLACE}")),
        "is_lead": pl.when(pl.col("is_main") & statement.str.contains(r"^\w+ an? ")).then(True),
    }


def _life_years(bracket: pl.Expr) -> tuple[pl.Expr, pl.Expr]:
    span = bracket.str.extract_groups(r"\b([0-9]{3,4})\b[^0-9–—-]*[–—-].*?\b([0-9]{3,4})\b")
    first, last = (span.struct.field(part).cast(int) for part in "12")
    is_office = bracket.str.contains(r"\b(?:r\.|fl\.|reign|ruled|active|served|office)")
    is_life = pl.when((last - first >= _SHORTEST_LIFE) & ~is_office)
    born = bracket.str.extract(r"\b(?:born|b\.) [^;]*?\b([0-9]{4})\b").cast(int)
    died = bracket.str.extract(r"(?:\bdied |\bd\. |\( ?\?? ?–)[^;]*?\b([0-9]{3,4})\b").cast(int)
    return pl.coalesce(born, is_life.then(first)), pl.coalesce(died, is_life.then(last))


def _maker() -> pl.Expr:
    # "by the American rock band Filter"
    who = rf"by (?:(?:the )?(?:{_NATIONALITY}[ -]+)*(?:\p{{Ll}}\S{{2,}} ){{1,6}})?({_PROPER})"
    directed = _REST.str.replace(_OTHER_WORK, "").str.extract(rf"\bdirected(?:,? and \w+)? {who}")
    # A song that one wrote, another sings.
    is_own = ~_PHRASE.str.contains(r"ed$|(?:song|single) written") | _PHRASE.str.contains(
        r"(?:created|developed|performed|recorded)$"
    )
    maker = (
        pl.when(_NOUN.is_in(["film", "movie"]))
        .then(directed)
        .when(is_own)
        .then(_REST.str.strip_prefix(_PHRASE).str.extract(rf"^ {who}"))
        .str.replace(r"(\p{Ll}{2})\. .*|\.$", "$1")
    )
    return pl.when(~maker.str.contains(rf"^{_NATIONALITY}$")).then(maker)
