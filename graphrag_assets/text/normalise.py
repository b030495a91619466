"""The normalised name by which mentions merge and queries find entities."""

import re
import unicodedata
from functools import lru_cache

import regex

# Latin letters that Unicode does not decompose, and marks that writers type in several ways.
_PLAIN = str.maketrans(
    {"ø": "o", "ł": "l", "đ": "d", "ð": "d", "ħ": "h", "ı": "i", "æ": "ae", "œ": "oe", "þ": "th", "♯": "#"}
    | dict.fromkeys("ʼʻ", "'")
)
_DASHES_AND_QUOTES = re.compile("[‐-―“”„…]")
# In other scripts a mark makes another letter (й, が), so only Latin and Greek lose theirs.
_ACCENT = regex.compile(r"(?<=[\p{Latin}\p{Greek}])\p{M}+|[\p{Cf}\p{Variation_Selector}]")
_POSSESSIVE = regex.compile(r"(?r)(?<=[\w.]) ?'s\W*\Z")
_MAY_BE_DOTTED = re.compile(r"\.\w")
_DOTTED = regex.compile(r"(?<![\p{L}\p{N}'])(?:\p{L}\.)+\p{L}(?![\p{L}\p{N}])")
_WORD = regex.compile(r"[\p{L}\p{N}][\p{L}\p{N}\p{M}]*(?:[+#]+(?![\p{L}\p{N}]))?")
# The same words, found four times as fast.
_ASCII_WORD = re.compile(r"[a-z0-9]+(?:[+#]+(?![a-z0-9]))?")


@lru_cache(maxsize=1 << 16)
def name_key(name: str) -> str:
    """The name without case, Latin accents, punctuation, a leading "the" or a closing possessive.

    `C`, `C++` and `C#` stay apart. Only a blank name has an empty key.
    """
    text = name if name.isascii() else _unaccented(name)
    text = text.lower().replace("`", "'").replace("&", " and ")
    if "'" in text and (possessive := _POSSESSIVE.match(text)):
        text = text[: possessive.start()]
    if _MAY_BE_DOTTED.search(text):
        text = _DOTTED.sub(lambda letters: letters[0].replace(".", ""), text)
    words = (_ASCII_WORD if text.isascii() else _WORD).findall(text.replace("'", ""))
    while len(words) > 1 and words[0] == "the":
        del words[0]
    return " ".join(words or name.casefold().split())


def _unaccented(name: str) -> str:
    text = _DASHES_AND_QUOTES.sub(" ", name).replace("™", "")
    text = text.replace("’", "'").replace("‘", "'").replace("´", "'")
    if text.isascii():
        return text
    text = unicodedata.normalize("NFKD", unicodedata.normalize("NFKD", text).casefold())
    return unicodedata.normalize("NFC", _ACCENT.sub("", text)).translate(_PLAIN)
