"""Which of a document's personal names are one person's."""

import re

from graphrag_assets.graph.resolution.name_forms import GENERATIONS, is_same_given_name, numbers
from graphrag_assets.graph.resolution.usages import PERSON, Usage
from graphrag_assets.nlp import lexicon
from graphrag_assets.nlp.lexicon import is_common, words

_SON_OF = words("bin bint ibn")
_FEMALE = words("aunt dame frau fräulein lady madam madame miss mlle mme mrs ms princess queen sister")
_MALE = words("brother father herr herrn king lord monsieur mr prince sir uncle")
_ANOTHER = re.compile(
    r"\b(?i:old|young|little|big|(?:grand)?(?:son|daughter|father|mother)|brother|sister|uncle|aunt|cousin)"
    r"s?,? (\w+)"
)
_AS_NOUN = re.compile(r"(\w+)(?:['’]s|[,.]| (?:\w+ed|and|ha[sd]|is|said|was))(?!\w)")
_PRONOUN = re.compile(r"\b(?i:he|him|his|she|her)\b")


def _sex(usage: Usage) -> int:
    """1 or -1 where a title or a given name shows it, else 0."""
    if usage.parts[0] in _FEMALE or usage.parts[0] in _MALE:
        return 1 if usage.parts[0] in _FEMALE else -1
    return (usage.core[0] in lexicon.WOMEN) - (usage.core[0] in lexicon.MEN) if len(usage.core) > 1 else 0


def may_be_same_person(short: Usage, full: Usage, by_key: dict[str, Usage]) -> bool:
    if _sex(short) * _sex(full) < 0:
        return False
    # Beside a Mrs. Samsa, Mr. Samsa may as well be Gregor Samsa's father.
    if _sex(short) and len(short.core) == 1:
        spouses = _MALE if _sex(short) > 0 else _FEMALE
        if any(f"{rank} {short.core[0]}" in by_key for rank in spouses):
            return False
    # What follows the name, such as "Jr." or "of Tours", must not differ.
    after = [
        usage.parts[usage.parts.index(usage.core[-1]) + 1 :]
        for usage in (short, full)
        if usage.core[-1] in usage.parts
    ]
    if len(after) < 2 or (after[0] and after[0][-1:] != after[1][-1:]):
        return False
    return len(short.core) == 1 or GENERATIONS.intersection(after[0]) == GENERATIONS.intersection(after[1])


def is_one_name_of(short: Usage, full: Usage) -> bool:
    word = short.core[0]
    if short.name.isupper() and short.type != PERSON and word not in lexicon.GIVEN_NAMES:
        return False
    if full.type != PERSON and short.type != PERSON and (is_common(word) or len(word) < 3):
        return False
    if len(full.core) == 1:
        return word == full.core[0] and short.parts[0] in (word, full.parts[0])
    if word == full.core[-1]:
        return not numbers(word)
    # The first of two family names, as in "García" for "Gabriel García Márquez".
    if len(full.core) > 2 and word == full.core[-2]:
        return short.type == full.type == PERSON and len(word) > 3 and word not in lexicon.GIVEN_NAMES
    return word == full.core[0] and _is_first_name_of(short, full)


def _is_first_name_of(short: Usage, full: Usage) -> bool:
    # "Teams" is not the given name of "Teams Phone", even if it "said" something.
    is_spoken_of = PERSON in (full.type, short.type) or all(_PRONOUN.search(u.context) for u in (short, full))
    is_personal = short.core[0] in lexicon.GIVEN_NAMES or (
        is_spoken_of and not any(is_common(part) for part in full.core)
    )
    if not is_personal or full.is_main or short.is_main:
        return is_personal
    # "Old Joe" is so called to tell him from another, and "his son Joe" is another.
    if short.name in _ANOTHER.findall(short.context.replace(full.name, "")):
        return False
    # A full name that turns up once must be the one that introduces the person.
    if full.count == 1 and set(full.units).isdisjoint(short.units):
        return False
    # A usual given name that turns up once, beside a full name that does, is as often a relative's.
    is_unusual = short.core[0] not in lexicon.GIVEN_NAMES and len(full.parts) == 2
    return short.count + full.count > 2 or (is_unusual and short.name in _AS_NOUN.findall(short.context))


def is_variant(short: list[str], full: list[str]) -> bool:
    """True of "Anna Smith", "A. Smith" or "Anna M. Smith" beside "Anna Maria Smith"."""
    # What follows "bin" names the father.
    if _SON_OF.intersection(full) and short[0] != full[0]:
        return False
    if short == full[-len(short) :]:
        return True
    if short == full[: len(short)]:
        return not any(is_common(part) or numbers(part) for part in full[len(short) :])
    if short[-1] != full[-1]:
        return False
    given = iter(full[:-1])
    return all(any(is_same_given_name(part, other) for other in given) for part in short[:-1])
