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
_UNSEEN = regex.compile(r"[\p{Cf}\p{Variation_Selector}]")
# In a script without spaces, a name may touch the next word.
_LETTER = r"[^\W\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Hangul}]"
# Romanian is typed with either a cedilla or a comma below.
_ONE_FORM = str.maketrans(dict.fromkeys("‐‑‒–−", "-") | {"ş": "ș", "ţ": "ț"})
_SIGN_BEFORE = "[.@#$]"
_SIGNED = regex.compile(rf"(?<!\S)(?:{_SIGN_BEFORE}(?P<word>\w+)|(?P<word>\w+)[-*′]+)(?!\S)")


@lru_cache(maxsize=1 << 16)
def name_key(name: str) -> str:
    """The name without case, Latin accents, punctuation, a leading "the" or a closing possessive.

    `C`, `C++` and `C#` stay apart. Only a blank name has an empty key.
    """
    return _key(name if name.isascii() else _unaccented(name), name)


@lru_cache(maxsize=1 << 16)
def marked_key(name: str) -> str:
    """The key with the accents and signs that may tell two names apart: `Hùng` and `Hưng`, `AA` and `AA-`."""
    text = comparable(name)
    key = _key(_plain_punctuation(text), name)
    for signed in _SIGNED.finditer(text):
        word = _key(signed["word"], name)
        key = regex.sub(rf"(?<!\S){regex.escape(word)}(?!\S)", signed[0], key, count=1)
    return key


def comparable(text: str) -> str:
    """Without case, and with one form of each accent and of the minus sign."""
    plain = unicodedata.normalize("NFKC", text.replace("™", "").replace("´", "'").casefold())
    return " ".join(_UNSEEN.sub("", plain.translate(_ONE_FORM)).split())


def is_written(name: str, text: str) -> bool:
    """Whether a `comparable` text has the name with just these accents and signs."""
    own = regex.escape(comparable(name))
    # Asterisks on both sides are emphasis.
    alone = rf"(?<!{_LETTER}|(?<!{_LETTER}){_SIGN_BEFORE}){own}(?!{_LETTER}|[*′]|-(?!{_LETTER}|-))"
    return bool(regex.search(rf"{alone}|\*{own}\*", text))


def _key(text: str, name: str) -> str:
    text = text.lower().replace("`", "'").replace("&", " and ")
    if "'" in text and (possessive := _POSSESSIVE.match(text)):
        text = text[: possessive.start()]
    if _MAY_BE_DOTTED.search(text):
        text = _DOTTED.sub(lambda letters: letters[0].replace(".", ""), text)
    words = (_ASCII_WORD if text.isascii() else _WORD).findall(text.replace("'", ""))
    while len(words) > 1 and words[0] == "the":
        del words[0]
    return " ".join(words or name.casefold().split())


def _plain_punctuation(name: str) -> str:
    text = _DASHES_AND_QUOTES.sub(" ", name).replace("™", "")
    return text.replace("’", "'").replace("‘", "'").replace("´", "'")


def _unaccented(name: str) -> str:
    text = _plain_punctuation(name)
    if text.isascii():
        return text
    text = unicodedata.normalize("NFKD", unicodedata.normalize("NFKD", text).casefold())
    return unicodedata.normalize("NFC", _ACCENT.sub("", text)).translate(_PLAIN)
