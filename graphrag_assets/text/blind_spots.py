"""Telling text whose capitals mark names from text whose capitals do not."""

from collections import Counter
from enum import Enum

import regex

from graphrag_assets.text.lexicon import FOREIGN_FUNCTION, FUNCTION, words

_SAMPLE = 1500
# Shorter text, such as "NASA" or a terse question, shows nothing of its writer's habits.
_FEWEST_WORDS = 4
_CASELESS = regex.compile(r"\p{Lo}")
_CASED_WORD = regex.compile(r"[\p{Lu}\p{Ll}]+")
_OTHER_ALPHABET = regex.compile(r"[\p{Cyrillic}\p{Greek}\p{Armenian}]")
_GERMAN = words(
    "aber auch auf aus bei das dass daß dem den der die durch ein eine einem einen einer für hat hatte ihr im "
    "ist mit nach nicht noch sein seine sich sie sind und vom von wie wird wurde zu zum zur über"
)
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
    if not sample.isascii() and (caseless := len(_CASELESS.findall(sample))):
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
        sum(counts[word] for word in counts.keys() & known) for known in (_ENGLISH, _GERMAN, FOREIGN_FUNCTION)
    )
    if german > english and german * 2 > foreign and len(counts.keys() & _GERMAN) > 1:
        return Writing.GERMAN
    if foreign > 2 * english + 1 or (
        not sample.isascii() and len(_OTHER_ALPHABET.findall(sample)) * 3 > len(sample)
    ):
        return Writing.OTHER_LANGUAGE
    return Writing.ENGLISH
