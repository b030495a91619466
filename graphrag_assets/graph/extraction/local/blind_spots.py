"""Telling text whose capitals mark names from text whose capitals do not."""

import re
from collections import Counter
from enum import Enum

import regex

from graphrag_assets.nlp.lexicon import FOREIGN_FUNCTION, FUNCTION, GERMAN, words

_SAMPLE = 1500
# Shorter text, such as "NASA" or a terse question, shows nothing of its writer's habits.
_FEWEST_WORDS = 4
_BEYOND_LATIN = re.compile(r"[^\x00-\u036f\u2000-\u206f]")
_CASELESS = regex.compile(r"\p{Lo}")
_CASED_WORD = regex.compile(r"[\p{Lu}\p{Ll}]+")
_OTHER_ALPHABET = regex.compile(r"[\p{Cyrillic}\p{Greek}\p{Armenian}]")
_ENGLISH = FUNCTION - FOREIGN_FUNCTION - words("a am an as in is no so was will also me on do of")


class Writing(Enum):
    ENGLISH = "English"
    OTHER_LANGUAGE = "another language with letter case"
    GERMAN = "German"
    CASELESS = "no letter case"
    LOWER = "lower case"
    UPPER = "capitals"


_REASONS = {
    Writing.GERMAN: "its nouns are all capitalised, as in German",
    Writing.CASELESS: "its script has no letter case",
    Writing.LOWER: "it is all in lower case",
    Writing.UPPER: "it is all in capitals",
}


def blind_spot(text: str) -> str | None:
    """Why capitals do not show the names in this text; None where they do."""
    return _REASONS.get(writing_of(text))


def writing_of(text: str) -> Writing:
    middle = max(0, (len(text) - _SAMPLE) // 2)
    sample = text[middle : middle + _SAMPLE]
    tokens = sample.lower().split()
    is_latin = not _BEYOND_LATIN.search(sample)
    if not is_latin and (caseless := len(_CASELESS.findall(sample))):
        # One such character says about as much as two letters.
        cased = sum(map(len, _CASED_WORD.findall(sample)))
        if caseless * 2 > cased:
            return Writing.CASELESS
    if len(tokens) >= _FEWEST_WORDS:
        if text.islower():
            return Writing.LOWER
        if text.isupper():
            return Writing.UPPER
    counts = Counter(tokens)
    english, german, foreign = (
        sum(counts[word] for word in counts.keys() & known) for known in (_ENGLISH, GERMAN, FOREIGN_FUNCTION)
    )
    if german > english and german * 2 > foreign and len(counts.keys() & GERMAN) > 1:
        return Writing.GERMAN
    if foreign > 2 * english + 1 or (not is_latin and len(_OTHER_ALPHABET.findall(sample)) * 3 > len(sample)):
        return Writing.OTHER_LANGUAGE
    return Writing.ENGLISH
