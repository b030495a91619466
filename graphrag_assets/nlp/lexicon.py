"""The word lists of lexicon.toml, which says what each is for, and how common a word is in English."""

import tomllib
from functools import cache, lru_cache
from pathlib import Path

from graphrag_assets.nlp.dates import ENGLISH_MONTHS

MONTHS = frozenset(ENGLISH_MONTHS)

RAREST = 2.0
"""Words rarer than this are two thirds of the list. Leaving them out saves each worker their memory."""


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


def zipf(word: str) -> float:
    """Of a lower-case word: 3 is once in a million words, 4 is ten times that, and "the" has 7.7."""
    return _frequencies().get(word, RAREST)


@cache
def _frequencies() -> dict[str, float]:
    # Imported here, since queries and a model's builds never need it.
    import wordfreq

    # Its own look-ups would keep the whole list twice. Each band is a hundredth rarer than the last.
    bands = wordfreq.read_cBpack(wordfreq.available_languages("large")["en"])
    values = (9 - position / 100 for position in range(round(100 * (9 - RAREST))))
    return {word: value for value, band in zip(values, bands, strict=False) for word in band}
