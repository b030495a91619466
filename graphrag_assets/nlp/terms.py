"""The terms by which text is searched, in any script."""

import hashlib
import re
import threading
import unicodedata
from collections.abc import Iterable
from functools import lru_cache

import numpy as np
import regex
import Stemmer
from numpy.typing import NDArray

from graphrag_assets.nlp.lexicon import pairs
from graphrag_assets.nlp.lexicon import words as word_list

STOP = word_list(
    """
    a about also am an and any are as at be been being both but by can could did do does for from had has have
    he her him his how i if in into is it its me my of on or our s she should so such t than that the their
    them then there these they this those to was we were what when where which who whom whose why will with
    would you your
    das dem den der des ein eine ist und warum welche wer wie wo
    був була було в де до з за и і із й как коли кто на про та у хто чому что що як яка який які
    """
)
# These scripts put no space between words, or join particles to them.
_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}ー\p{Hangul}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
# 2.1, 1,5 and 12,000 are one word each. The commas of 2019,2020 and 4,8,15 divide a list.
_NUMBER = r"(?<![0-9],)(?:[0-9]{1,3}(?:,[0-9]{3})+|[0-9]+,[0-9]{1,2})(?!,?[0-9])"
_INNER_POINT = r"(?<=[0-9])\.(?=[0-9])"
_SIGNS = r"(?:(?:\+\+|#)(?!\w))?"
_LETTER = rf"[[\p{{L}}\p{{N}}\p{{M}}]--[{_UNSPACED}]]"
_WORD = regex.compile(
    rf"(?V1)[{_UNSPACED}]\p{{M}}*|(?:{_NUMBER}|{_LETTER})(?:{_LETTER}+|{_INNER_POINT})*{_SIGNS}"
)
_ASCII_WORD = re.compile(rf"(?:{_NUMBER}|[A-Za-z0-9])(?:[A-Za-z0-9]+|{_INNER_POINT})*{_SIGNS}")
# TCK-1042 and 2025-10-10 are found whole, and by their parts.
_CODE = re.compile(r"(?<![A-Za-z0-9])[A-Za-z0-9]+(?:[-/][A-Za-z0-9]+)+")
_DIGIT = re.compile(r"[0-9]")
# The same number is written 12,000 and 12000, and the same version v2.1 and 2.1.
_NUMBER_MARKS = re.compile(r",(?=[0-9]{3})|^v(?=[0-9]+\.)")
_IS_UNSPACED = regex.compile(rf"[{_UNSPACED}]")
# These write sounds and not syllables, so two of their characters say little.
_IS_ALPHABETIC = regex.compile(r"[\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]")
_ACCENT = regex.compile(r"(?<=[\p{Latin}\p{Greek}\p{Arabic}\p{Hebrew}])\p{M}+|[\p{Cf}\u0301]")
# Soft hyphens, and the apostrophe that Ukrainian writes inside words in three ways.
_UNSEEN = regex.compile(r"[\u00ad\u2060]|(?<=\p{Cyrillic})['’ʼ](?=\p{Cyrillic})")
_PLAIN = str.maketrans({"ø": "o", "ł": "l", "đ": "d", "ı": "i", "æ": "ae", "œ": "oe", "ё": "е"})
_CYRILLIC = regex.compile(r"\p{Cyrillic}")
_SLAVIC_ENDING = regex.compile(
    r"(?<=...)(?:[ая]ми|[оеє]ві|[оеь]го|[ое]му|[иіы]ми|[аеиіїоуяєы][вмхйюяєе]|[аеиіїйоуьюяєы])(?:с[яь])?$"
)
# Forms that the stemmer cannot bring together. Those with a second meaning (left, found, saw) stay apart.
_IRREGULAR = pairs(
    """
    ate=eat became=become began=begin begun=begin birth=born bought=buy broke=break broken=break
    brought=bring built=build came=come caught=catch children=child chose=choose chosen=choose death=die
    drew=draw drawn=draw drove=drive driven=drive eaten=eat fought=fight flew=fly flown=fly gave=give
    given=give grew=grow grown=grow held=hold kept=keep knew=know known=know leader=lead led=lead lost=lose
    made=make marriage=marry men=man met=meet paid=pay ran=run said=say sang=sing sank=sink sent=send
    sold=sell spent=spend spoke=speak spoken=speak stole=steal stolen=steal sung=sing sunk=sink taken=take
    taught=teach told=tell took=take went=go wives=wife women=woman won=win writer=write written=write
    wrote=write
    """
)
_STEM_LETTERS = 6
"""No stemmer covers every language, and a word's first letters do nearly as well as one."""
_stemmers = threading.local()


def normalised(text: str) -> str:
    """Return the text with one form of each character, and without those that are not seen."""
    # Converters to Markdown write 1.2 as 1\.2.
    text = text.replace("\\.", ".")
    return text if text.isascii() else str(_UNSEEN.sub("", unicodedata.normalize("NFKC", text)))


def words(text: str) -> list[str]:
    """The words as written. In a script without spaces, each character is one."""
    text = normalised(text)
    found: list[str] = (_ASCII_WORD if text.isascii() else _WORD).findall(text)
    return found


def word_spans(text: str) -> list[tuple[int, int]]:
    """Where the words of a normalised text are."""
    return [match.span() for match in (_ASCII_WORD if text.isascii() else _WORD).finditer(text)]


@lru_cache(maxsize=1 << 18)
def fold(word: str) -> str:
    """A word without case or accents. A Cyrillic one loses its ending too, since even names decline."""
    if word.isascii():
        return _NUMBER_MARKS.sub("", word.lower()).replace(",", ".")
    plain = _ACCENT.sub("", unicodedata.normalize("NFD", word.casefold()))
    plain = unicodedata.normalize("NFC", plain).translate(_PLAIN)
    return _SLAVIC_ENDING.sub("", plain) if _CYRILLIC.match(plain) else plain


@lru_cache(maxsize=1 << 18)
def term(word: str) -> str:
    """A word's stem; empty for a word that says nothing by itself."""
    # In capitals, US, IT and WHO are names.
    if word.lower() in STOP and not (len(word) > 1 and word.isupper()):
        return ""
    plain = fold(word)
    plain = _IRREGULAR.get(plain) or _IRREGULAR.get(plain.removesuffix("s"), plain)
    if not plain.isascii():
        return plain[:_STEM_LETTERS]
    if not hasattr(_stemmers, "english"):
        _stemmers.english = Stemmer.Stemmer("english", 0)
    return str(_stemmers.english.stemWord(plain))


def is_unspaced(word: str) -> bool:
    return not word.isascii() and _IS_UNSPACED.match(word) is not None


def terms(text: str) -> list[str]:
    """A text's terms. Characters of a script without spaces count alone, in pairs, and some in threes."""
    if text.isascii() or not _IS_UNSPACED.search(text):
        return [*filter(None, map(term, words(text))), *_codes(text)]
    stems = []
    for run in unicodedata.normalize("NFKC", text).split():
        written = words(run)
        for place, word in enumerate(written):
            stems.append(term(word))
            for size in (2, 3) if _IS_ALPHABETIC.match(word) else (2,):
                group = written[place : place + size]
                if len(group) == size and all(map(is_unspaced, group)) and "".join(group) in run:
                    stems.append("".join(group))
    return [*filter(None, stems), *_codes(text)]


def _codes(text: str) -> list[str]:
    if not _DIGIT.search(text):
        return []
    return [code.lower() for code in _CODE.findall(text) if _DIGIT.search(code)]


def phrase(name: str) -> str:
    """A name as it is looked up: its folded words, without a leading "the"."""
    return " ".join(map(fold, words(name))).removeprefix("the ")


def hashes(keys: Iterable[str]) -> NDArray[np.uint64]:
    """Sorted, these are a vocabulary that is searched in place and needs no loading."""
    digests = (hashlib.blake2b(key.encode(errors="replace"), digest_size=8).digest() for key in keys)
    return np.frombuffer(b"".join(digests), "<u8")
