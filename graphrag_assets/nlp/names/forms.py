"""What a name's form shows: its variants, its initials, what it cannot be, and whether it is personal."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache

import regex
from rapidfuzz.distance import OSA

from graphrag_assets.nlp import lexicon
from graphrag_assets.nlp.lexicon import KNOWN_PLACES, NATIONALITIES, is_common, pairs, words
from graphrag_assets.nlp.normalise import name_key
from graphrag_assets.nlp.titles import split_qualifier

_ABBREVIATIONS = pairs(
    "assn=association ave=avenue bros=brothers centre=center dept=department ft=fort herrn=herr "
    "intl=international mt=mount natl=national organisation=organization st=saint "
    "theatre=theater univ=university"
)
_WELL_KNOWN = pairs(
    "us=united_states u_s=united_states usa=united_states united_states_of_america=united_states "
    "uk=united_kingdom ussr=soviet_union un=united_nations eu=european_union nyc=new_york_city "
    "wwii=world_war_ii wwi=world_war_i second_world_war=world_war_ii first_world_war=world_war_i"
)
_NICKNAMES = pairs(
    "andy=andrew bill=william billy=william bob=robert bobby=robert charlie=charles chuck=charles dave=david "
    "dick=richard eddie=edward hank=henry harry=henry jack=john jim=james jimmy=james joe=joseph johnny=john "
    "kate=katherine larry=lawrence liz=elizabeth beth=elizabeth betty=elizabeth mike=michael nick=nicholas "
    "peggy=margaret rick=richard steve=stephen ted=edward tom=thomas tommy=thomas tony=anthony"
)
_ROMAN = "i ii iii iv v vi vii viii ix x xi xii xiii xiv xv xvi xvii xviii xix xx"
_CARDINAL = "one two three four five six seven eight nine ten eleven twelve"
_ORDINAL = "first second third fourth fifth sixth seventh eighth ninth tenth eleventh twelfth"
_NUMERALS = {word: word for word in lexicon.NUMBERS | lexicon.ORDINALS} | {
    word: str(value)
    for series in (_ROMAN, _CARDINAL, _ORDINAL)
    for value, word in enumerate(series.split(), 1)
}
_LONG_ROMAN = re.compile(r"(?:xl|l?x{2,3}|lx?)(?:ix|iv|v?i{1,3}|v)|xxx?|xl")
_DIGITS = re.compile(r"\d+|[〇零一二三四五六七八九十百千]+")
_MONTHS = {month[:length]: month for month in lexicon.MONTHS for length in (3, 4, 9)}
RANKS = lexicon.HONORIFICS | lexicon.NOBLES | lexicon.OFFICES
GENERATIONS = words("jr sr")
_VARYING = lexicon.LEGAL_FORMS.union(_ABBREVIATIONS, _NUMERALS, ("us", "uk"))
_PLAIN_WORDS = re.compile(r"[a-z]{2,}(?: [a-z]{2,})*")
_SPELT_OUT_PLACES = KNOWN_PLACES - {"us", "usa", "uk"}
_OPPOSED = [set(two.split("/")) for two in words("jr/sr mr/mrs mr/ms men/women mens/womens king/queen")]
# Ways of writing other scripts differ in these: Gaddafi and Qaddafi, Busan and Pusan.
_SOUNDS = str.maketrans("cqgbdzwj", "kkkptsvi", "aeiouyh")
INCORPORATIONS = {
    word: (law, form.partition("/")[0])
    for law, forms in {
        "American": "inc/incorporated corp/corporation llc",
        "British": "ltd/limited plc",
        "German": "gmbh ag",
    }.items()
    for form in forms.split()
    for word in form.split("/")
}
"""The legal forms that tell under which law a firm is, with that law and one spelling of the form."""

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


def spelt_out(key: str) -> str:
    """A key with "US", "UK" and their like in full."""
    first, _, rest = key.partition(" ")
    return f"{_WELL_KNOWN[first]} {rest}" if rest and first in ("us", "uk") else _WELL_KNOWN.get(key, key)


def variant_form(key: str) -> str:
    """What a name shares with those that differ only by spacing, abbreviation or legal form."""
    if _PLAIN_WORDS.fullmatch(key) and key not in _WELL_KNOWN and _VARYING.isdisjoint(key.split()):
        return key.replace(" ", "")
    parts = [_ABBREVIATIONS.get(part, part) for part in spelt_out(key).split()]
    bare = list(parts)
    while len(bare) > 1 and (bare[-1] in lexicon.LEGAL_FORMS or (bare[-1] == "and" and bare != parts)):
        bare.pop()
    # "The Boring Company" and "Canada Ltd" are not "Boring" and "Canada".
    stem = " ".join(bare)
    if not (is_common(stem) or stem in lexicon.KNOWN_PLACES or stem in lexicon.NATIONALITIES):
        parts = bare
    # Spaces count beside a single letter or between numbers: "Henry I" is not "Henryi", nor "1 12" "11 2".
    return "".join(
        f" {part} " if part in _NUMERALS or (len(part) == 1 and part.isalpha()) else part for part in parts
    ) + "".join(f" {number}" for number in _DIGITS.findall(key))


@lru_cache(maxsize=1 << 16)
def numbers(key: str) -> tuple[str, ...]:
    """The numbers and dates in a name, so written that "II", "2nd" and "second" are equal."""
    parts = key.split()
    found = [number.lstrip("0") for number in _DIGITS.findall(key)]
    if found:
        found += [_MONTHS[part] for part in parts if part in _MONTHS]
    elif key in lexicon.CALENDAR:
        found.append(_MONTHS.get(key, key))
    for index, part in enumerate(parts):
        is_initial = len(part) == 1 and parts[index + 1 : index + 2] not in ([], ["of"], ["the"])
        if part in _NUMERALS and not is_initial:
            found.append(_NUMERALS[part])
        elif part[0] in "xl" and part not in ("li", "liv") and _LONG_ROMAN.fullmatch(part):
            found.append(part)
    return tuple(found)


def initials(key: str) -> set[str]:
    """The acronyms that a name could have, with and without its small words."""
    if " " not in key:
        return set()
    parts = spelt_out(key).split()
    large = [part for part in parts if part not in lexicon.SMALL and part not in lexicon.PARTICLES]
    bare = [part for part in large if part not in ("inc", "llc", "ltd", "plc")]
    return {
        "".join([part if part.isdigit() else part[0] for part in chosen])
        for chosen in (parts, large, bare)
        if len(chosen) > 1
    }


def is_same_given_name(one: str, other: str) -> bool:
    """True of "J" and "John", "Chris" and "Christopher", "Bill" and "William"; not of "Paul" and "Paula"."""
    short, full = sorted((one, other), key=len)
    if full.startswith(short) and (len(short) == 1 or len(full) - len(short) > 2):
        return True
    return _NICKNAMES.get(one, one) == _NICKNAMES.get(other, other)


def must_differ(one: str, other: str) -> bool:
    """Whether two keys name different things, however alike they look and whatever a model says."""
    if sorted(numbers(one)) != sorted(numbers(other)):
        return True
    # "3-1" is not "1-3", but "4 July 1990" is "July 4, 1990".
    digits = _DIGITS.findall(one)
    if digits != _DIGITS.findall(other) == digits[::-1]:
        return True
    if one.rstrip("+#") == other.rstrip("+#"):
        return one != other
    left, right = one.split(), other.split()
    if len(left) != len(right):
        return False
    differing = [(a, b) for a, b in zip(left, right, strict=True) if a != b]
    if len(differing) != 1:
        return False
    a, b = differing[0]
    if a in _NUMERALS and b in _NUMERALS:
        return _NUMERALS[a] != _NUMERALS[b]
    if is_same_given_name(a, b):
        return False
    both = {a, b}
    if both <= lexicon.DIRECTIONS or both <= _SPELT_OUT_PLACES or both in _OPPOSED:
        return a[:4] != b[:4] or len(left) == 1
    if both <= lexicon.GIVEN_NAMES and OSA.normalized_similarity(a, b) < 0.6:
        return True
    return _is_near_miss(a, b)


def _is_near_miss(a: str, b: str) -> bool:
    """Short words that look alike and sound different are two words, not two spellings: Jets and Mets."""
    if max(len(a), len(b)) > 8 or not (a + b).isascii() or a.startswith(b) or b.startswith(a):
        return False
    return OSA.normalized_similarity(a, b) >= 0.6 and _consonants(a) != _consonants(b)


def _consonants(word: str) -> set[str]:
    return set(word.replace("ph", "f").translate(_SOUNDS))
