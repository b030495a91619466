"""The terms by which text is searched, in any script."""

import hashlib
import threading
import unicodedata
from collections.abc import Iterable
from functools import lru_cache

import numpy as np
import regex
import Stemmer
from numpy.typing import NDArray

from graphrag_assets.text.lexicon import words as word_list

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
_WORD = regex.compile(
    rf"(?V1)[{_UNSPACED}]\p{{M}}*|[[\p{{L}}\p{{N}}\p{{M}}]--[{_UNSPACED}]]+(?:(?:\+\+|#)(?!\w))?"
)
_IS_UNSPACED = regex.compile(rf"[{_UNSPACED}]")
_ACCENT = regex.compile(r"(?<=[\p{Latin}\p{Greek}\p{Arabic}\p{Hebrew}])\p{M}+|[\p{Cf}\u0301]")
_INNER_APOSTROPHE = regex.compile(r"(?<=\p{Cyrillic})['’ʼ](?=\p{Cyrillic})")
_PLAIN = str.maketrans({"ø": "o", "ł": "l", "đ": "d", "ı": "i", "æ": "ae", "œ": "oe", "ё": "е"})
_CYRILLIC = regex.compile(r"\p{Cyrillic}")
_SLAVIC_ENDING = regex.compile(
    r"(?<=...)(?:[ая]ми|[оеє]ві|[оеь]го|[ое]му|[иіы]ми|[аеиіїоуяєы][вмхйюяєе]|[аеиіїйоуьюяєы])(?:с[яь])?$"
)
_STEM_LETTERS = 6
_stemmers = threading.local()


def words(text: str) -> list[str]:
    """The words as written. In a script without spaces, each character is one."""
    if not text.isascii():
        text = _INNER_APOSTROPHE.sub("", unicodedata.normalize("NFKC", text))
        text = regex.sub(r"[\u00ad\u2060]", "", text)
    found: list[str] = _WORD.findall(text)
    return found


@lru_cache(maxsize=1 << 18)
def fold(word: str) -> str:
    """A word without case or accents. A Cyrillic one loses its ending too, since even names decline."""
    if word.isascii():
        return word.lower()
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
    if not plain.isascii():
        # No stemmer covers every language, and a word's first letters do nearly as well as one.
        return plain[:_STEM_LETTERS]
    if not hasattr(_stemmers, "english"):
        _stemmers.english = Stemmer.Stemmer("english", 0)
    return str(_stemmers.english.stemWord(plain))


def is_unspaced(word: str) -> bool:
    return not word.isascii() and _IS_UNSPACED.match(word) is not None


def terms(text: str) -> list[str]:
    """The stems of a text. Characters of a script without spaces count alone and in pairs."""
    found = words(text)
    stems = list(filter(None, map(term, found)))
    if not text.isascii() and _IS_UNSPACED.search(text):
        stems += [a + b for a, b in zip(found, found[1:], strict=False) if is_unspaced(a) and is_unspaced(b)]
    return stems


def phrase(name: str) -> str:
    """A name as it is looked up: its folded words, without a leading "the"."""
    return " ".join(map(fold, words(name))).removeprefix("the ")


def hashes(keys: Iterable[str]) -> NDArray[np.uint64]:
    """Sorted, these are a vocabulary that is searched in place and needs no loading."""
    digests = (hashlib.blake2b(key.encode(errors="replace"), digest_size=8).digest() for key in keys)
    return np.frombuffer(b"".join(digests), "<u8")
