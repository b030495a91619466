"""Stems and n-grams for languages other than English, searched beside the terms that all languages share.

So a name is found in any language, a word in its exact form counts most, and a wrongly detected language
loses little.
"""

import threading
from functools import cache, lru_cache

import Stemmer

from graphrag_assets.nlp.language import is_english, stop_words
from graphrag_assets.nlp.terms import fold, words

# Their terms are characters, which need no stems.
_UNSPACED = ("ja", "km", "ko", "lo", "my", "th", "zh")
_SHARED_STEMMERS = {"bs": "sr", "hr": "sr", "ms": "id", "nn": "no"}
_FIRST_LETTERS = 5
"""Where Snowball has no stemmer, these do nearly as well."""
_GRAM = 4
_DOTTED_AND_DOTLESS = str.maketrans("İI", "iı")
_local = threading.local()


def has_stems(language: str) -> bool:
    return not is_english(language) and language not in _UNSPACED


def stems(text: str, language: str) -> list[str]:
    return [stem(word, language) for word in words(text)]


@lru_cache(maxsize=1 << 18)
def stem(word: str, language: str) -> str:
    """Marked with its stemmer's name, so that it is never taken for another term."""
    lower = (word.translate(_DOTTED_AND_DOTLESS) if language == "tr" else word).lower()
    if not (name := _stemmer_name(language)):
        return f":{lower[:_FIRST_LETTERS] if lower.isalpha() else lower}"
    if not hasattr(_local, name):
        setattr(_local, name, Stemmer.Stemmer(name, 0))
    return f"{name}:{getattr(_local, name).stemWord(lower)}"


def grams(text: str, language: str) -> list[str]:
    """Each run of four letters in the words that are no stop words.

    They find the parts of compounds, and the forms that a stemmer leaves apart.
    """
    listed = stop_words(language)
    marked = (f"_{fold(word)}_" for word in words(text) if word not in listed)
    return [f"~{word[at : at + _GRAM]}" for word in marked for at in range(max(len(word) - _GRAM, 0) + 1)]


@cache
def _stemmer_name(language: str) -> str:
    name = _SHARED_STEMMERS.get(language, language)
    try:
        Stemmer.Stemmer(name)
    except KeyError:
        return ""
    return name
