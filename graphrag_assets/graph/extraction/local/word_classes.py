"""An English word's part of speech, from its ending and from which of its other forms the language uses."""

from enum import Enum, auto
from functools import lru_cache

from graphrag_assets.graph.extraction.local.concept_use import singulars
from graphrag_assets.nlp import lexicon
from graphrag_assets.nlp.rarity import RAREST, zipf

_NEVER = lexicon.FUNCTION | lexicon.NUMBERS | lexicon.ORDINALS | lexicon.CALENDAR | lexicon.GENERAL
# These say what kind of thing it is, as in "renal failure". Other adjectives only describe it.
_CLASSIFYING = ("al", "ic", "ar", "ary", "ory")
_DESCRIBING = ("ous", "ive", "able", "ible", "less", "ful", "ish", "ent", "ant", "ior")
_EVERYDAY = 4.3


class WordClass(Enum):
    NOUN = auto()
    NOUN_OR_VERB = auto()
    GERUND = auto()
    ADJECTIVE = auto()
    OTHER = auto()
    """No part of a term."""


@lru_cache(maxsize=1 << 15)
def singular(word: str) -> str:
    if word.endswith(("us", "is", "ics")):
        return word
    # "Diabetes" is far commoner than "diabete", and so is no plural.
    forms = [form for form in singulars(word) if zipf(form) > zipf(word) - 1]
    return max(forms, key=zipf, default=word)


@lru_cache(maxsize=1 << 15)
def word_class(word: str) -> WordClass:
    """Of a word in lower case."""
    base = singular(word)
    if "-" in word:
        return _of_hyphenated(word.split("-"))
    if len(word) < 3 or word in _NEVER or base in lexicon.GENERAL or "'" in word or "’" in word:
        return WordClass.OTHER
    if _is_participle(word) or _is_adverb(word) or _is_compared(word):
        return WordClass.OTHER
    if word.endswith("ing") and len(word) > 5:
        is_general = any(stem in lexicon.GENERAL for stem in _stems(word[:-3]))
        return WordClass.OTHER if is_general else WordClass.GERUND
    verb = _share_as_verb(base)
    if verb > 0.45 or (base.endswith(("ize", "ify")) and len(base) > 5):
        return WordClass.OTHER
    if base == word and _is_adjective(word):
        is_plain = zipf(word) > _EVERYDAY and not word.endswith(_CLASSIFYING)
        return WordClass.OTHER if is_plain else WordClass.ADJECTIVE
    return WordClass.NOUN_OR_VERB if verb > 0.03 else WordClass.NOUN


def _of_hyphenated(parts: list[str]) -> WordClass:
    if all(zipf(part) > _EVERYDAY or part.isdigit() for part in parts):
        return WordClass.OTHER
    last = word_class(parts[-1]) if len(parts[-1]) > 2 else WordClass.NOUN
    return WordClass.ADJECTIVE if last is WordClass.GERUND else last


def _stems(stem: str) -> tuple[str, ...]:
    return stem, f"{stem}e", stem[:-1] if stem[-1] == stem[-2] else stem


def _is_participle(word: str) -> bool:
    return (
        len(word) > 3 and word.endswith("ed") and (not word.endswith("eed") or zipf(word[:-1]) > zipf(word))
    )


def _is_adverb(word: str) -> bool:
    return word.endswith(("ly", "wise", "wards")) and zipf(f"{word[:-1]}ies") <= max(zipf(word) - 1.5, RAREST)


def _is_compared(word: str) -> bool:
    stem = word.removesuffix("est") if word.endswith("est") else word.removesuffix("er")
    return stem != word and min(zipf(f"{stem}er"), zipf(f"{stem}est")) > max(zipf(word) - 1.5, RAREST + 0.3)


def _share_as_verb(base: str) -> float:
    """The share of its uses that end in -ed or -ing. An irregular verb shows only by the second."""
    stem = base.removesuffix("e")
    past = max(zipf(f"{stem}ed"), zipf(f"{base}{base[-1]}ed"), zipf(f"{base[:-1]}ied") * (base[-1] == "y"))
    going = max(zipf(f"{stem}ing"), zipf(f"{base}{base[-1]}ing"))
    as_verb = sum(10**value for value in (past, going) if value > RAREST)
    return float(as_verb / (as_verb + 10 ** zipf(base) + 10 ** zipf(f"{base}s")))


def _is_adjective(word: str) -> bool:
    own, plural = zipf(word), zipf(f"{word}s")
    if word.endswith("ic") and zipf(f"{word}ally") > max(own - 1.5, RAREST):
        return True
    if plural > max(own - 1, RAREST):
        return False
    if word.endswith(_CLASSIFYING + _DESCRIBING):
        return len(word) > 4
    derived = (
        f"{word}ly",
        f"{word[:-1]}ily",
        f"{word}ness",
        f"{word[:-1]}iness",
        f"{word.removesuffix('e')}est",
    )
    return max(map(zipf, derived)) > max(own - 1.7, RAREST)
