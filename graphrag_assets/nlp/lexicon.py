"""The word lists of lexicon.toml, which says what each is for, and the test for an everyday word."""

import tomllib
from functools import lru_cache
from pathlib import Path

from graphrag_assets.nlp.dates import ENGLISH_MONTHS


def words(text: str) -> frozenset[str]:
    """The words of a list, where `_` stands for a space."""
    return frozenset(word.replace("_", " ") for word in text.split())


def pairs(text: str) -> dict[str, str]:
    """The `key=value` words of a list."""
    return {key: value for key, _, value in (pair.partition("=") for pair in sorted(words(text)))}


_LISTS = {
    name: words(text)
    for name, text in tomllib.loads(Path(__file__).with_suffix(".toml").read_text("utf-8")).items()
}
SMALL = _LISTS["small"]
PARTICLES = _LISTS["particles"]
FOREIGN_FUNCTION = _LISTS["foreign_function"]
GERMAN = _LISTS["german"]
NUMBERS = _LISTS["numbers"]
ORDINALS = _LISTS["ordinals"]
MONTHS = frozenset(ENGLISH_MONTHS)
OPENERS = _LISTS["openers"]
ORGANIZATIONS = _LISTS["organizations"]
LEGAL_FORMS = _LISTS["legal_forms"]
PLACES = _LISTS["places"]
EVENTS = _LISTS["events"]
WORKS = _LISTS["works"]
SURNAMES = _LISTS["surnames"]
HONORIFICS = _LISTS["honorifics"]
NOBLES = _LISTS["nobles"]
OFFICES = _LISTS["offices"]
OCCUPATIONS = _LISTS["occupations"]
EPITHETS = _LISTS["epithets"]
DIVISIONS = _LISTS["divisions"]
DIRECTIONS = _LISTS["directions"]
NATIONALITIES = _LISTS["nationalities"]
KNOWN_PLACES = _LISTS["known_places"]
WOMEN = _LISTS["women"]
MEN = _LISTS["men"]
GENERAL = _LISTS["general"]
BROAD = _LISTS["broad"]

FUNCTION = SMALL | _LISTS["function"]
CALENDAR = MONTHS | _LISTS["calendar"]
HEADS = ORGANIZATIONS | LEGAL_FORMS | PLACES | EVENTS | WORKS | _LISTS["other_heads"]
OFFICE_PARTS = OFFICES | _LISTS["office_parts"]
GIVEN_NAMES = WOMEN | MEN
COMMON = _LISTS["everyday"].union(
    FUNCTION, OPENERS, NUMBERS, ORDINALS, HEADS, OFFICE_PARTS, OCCUPATIONS, DIVISIONS, DIRECTIONS
)
_ENDINGS = [*pairs("ies=y es= s= ed= ing= ly=").items(), ("ed", "e"), ("ing", "e")]
_DERIVED = tuple(_LISTS["derived_endings"])


@lru_cache(maxsize=1 << 15)
def is_common(word: str) -> bool:
    """Whether a lower-case word is, or is formed like, an everyday English word."""
    if word in COMMON:
        return True
    if word in GIVEN_NAMES or word in KNOWN_PLACES:
        return False
    if word.startswith("un") and len(word) > 7 and word[2:] in COMMON:
        return True
    if "-" in word:
        return all(map(is_common, word.split("-")))
    return (len(word) > 6 and word.endswith(_DERIVED)) or any(
        word.endswith(ending) and len(word) > len(ending) + 2 and word.removesuffix(ending) + stem in COMMON
        for ending, stem in _ENDINGS
    )
