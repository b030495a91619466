"""The normalised name by which mentions merge and queries find entities."""

import unicodedata
from functools import lru_cache

import regex

# Latin letters that Unicode does not decompose, and marks that writers type in several ways.
_PLAIN = str.maketrans(
    {"ø": "o", "ł": "l", "đ": "d", "ð": "d", "ħ": "h", "ı": "i", "æ": "ae", "œ": "oe", "þ": "th"}
    | dict.fromkeys("’‘ʼʻ`", "'")
    | {"♯": "#", "&": " and "}
)
# In other scripts a mark makes another letter (й, が), so only Latin and Greek lose theirs.
_ACCENT = regex.compile(r"(?<=[\p{Latin}\p{Greek}])\p{M}+|[\p{Cf}\p{Variation_Selector}]")
_POSSESSIVE = regex.compile(r"(?<=[\w.]) ?'s\W*$")
_DOTTED = regex.compile(r"(?<![\p{L}\p{N}'])(?:\p{L}\.)+\p{L}(?![\p{L}\p{N}])")
_WORD = regex.compile(r"[\p{L}\p{N}][\p{L}\p{N}\p{M}]*(?:[+#]+(?![\p{L}\p{N}]))?")


@lru_cache(maxsize=1 << 16)
def name_key(name: str) -> str:
    """The name without case, Latin accents, punctuation, a leading "the" or a closing possessive.

    `C`, `C++` and `C#` stay apart. Only a blank name has an empty key.
    """
    text = name.replace("™", "").replace("´", "'")
    if not text.isascii():
        text = unicodedata.normalize("NFKD", unicodedata.normalize("NFKD", text).casefold())
        text = unicodedata.normalize("NFC", _ACCENT.sub("", text))
    text = text.lower().translate(_PLAIN)
    if "'" in text:
        text = _POSSESSIVE.sub("", text)
    if "." in text:
        text = _DOTTED.sub(lambda letters: letters[0].replace(".", ""), text)
    words = _WORD.findall(text.replace("'", ""))
    while len(words) > 1 and words[0] == "the":
        del words[0]
    return " ".join(words or name.casefold().split())
