"""What a defining sentence says that a thing is, and whether two such accounts can be of one thing."""

import re
import tomllib
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from graphrag_assets.nlp.lexicon import words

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
