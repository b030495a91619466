"""Which language a text is in, as an ISO 639-1 code, and each language's stop words."""

import unicodedata
from collections.abc import Collection
from functools import cache
from typing import Any

import regex
import stopwordsiso

from graphrag_assets.nlp.lexicon import is_common
from graphrag_assets.nlp.lexicon import words as word_list

ENGLISH = "en"
UNKNOWN = "und"
"""For text that shows no language, such as figures, code or a list of names. It is treated as English."""

# Function words that are rare in other languages, and then those that are not.
_ENGLISH = word_list(
    """
    the and of that with from this which what who whose when where why how were been are has have had does did
    it its you your they their there these those he his she would should could not but or by for at about
    """
)
_ALSO_ENGLISH = word_list("a an as be her in is on to was")
_PLAINLY_ENGLISH = 0.12
"""The first list's share of the words. In English prose it is about a quarter."""
_WORD = regex.compile(r"\p{L}[\p{L}\p{M}]*")
_NOT_PROSE = regex.compile(r"```.*?```|`[^`\n]*`|://\S+|@\S+", regex.DOTALL)
_LATIN, _OTHER_SCRIPT = regex.compile(r"\p{Latin}+"), regex.compile(r"(?V1)[\p{L}--\p{Latin}]+")
_SYLLABLES = regex.compile(r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Hangul}]+")
# Each with the share of the letters that settles it. Japanese is mostly Han too, so it comes before Chinese.
_OWN_SCRIPTS = [
    ("ja", regex.compile(r"[\p{Hiragana}\p{Katakana}]+"), 0.1),
    ("ko", regex.compile(r"\p{Hangul}+"), 0.3),
    ("zh", regex.compile(r"\p{Han}+"), 0.5),
    ("th", regex.compile(r"\p{Thai}+"), 0.5),
    ("el", regex.compile(r"\p{Greek}{3,}"), 0.5),
]
_SAMPLE, _SAMPLES = 600, 3
_FEWEST_SIGNS, _SIGNS_SHARE = 2, 0.08
_WORDS_TO_A_SIGN = 25
_SHARED_LISTS = {"nn": "no", "bs": "hr", "sr": "hr"}


def detect(text: str) -> str:
    """Text in Latin letters is called another language than English only if its words bear that out."""
    sample = _sample(text)
    if script := _script_language(sample):
        return script if script != UNKNOWN else _classified(_LATIN.sub("", sample))
    sample = sample if sample.isascii() else _OTHER_SCRIPT.sub("", sample)
    plain = _plain_words(sample)
    english = sum(word in _ENGLISH for word in plain)
    needed = max(english + 1, _FEWEST_SIGNS, _SIGNS_SHARE * len(plain))
    is_plainly_english = english >= max(_PLAINLY_ENGLISH * len(plain), 3)
    # The classifier takes most of a second and 100 MB to load, so English text does without it.
    if not is_plainly_english and _may_be_foreign(plain, needed):
        language = _classified(sample)
        listed = stop_words(language)
        against = sum(word in _ALSO_ENGLISH and word not in listed for word in plain)
        if language == ENGLISH or _signs(plain, listed) - against >= needed:
            return language
    return ENGLISH if english else UNKNOWN


def detect_among(text: str, expected: Collection[str]) -> str:
    """For a few words, such as a question. A little evidence is enough for a language that is expected."""
    sample = _sample(text)
    script, plain = _script_language(sample), _plain_words(sample)
    if script and script != UNKNOWN:
        return script
    strange = [word for word in plain if not is_common(word)]
    # "Will Iron Man die?" has two German stop words, but no word that English lacks.
    if plain and not strange and ENGLISH in expected:
        return ENGLISH
    counts = {language: sum(word in stop_words(language) for word in plain) for language in expected}
    counts[ENGLISH] = sum(word in _ENGLISH or word in _ALSO_ENGLISH for word in plain)
    # The first of equals is taken.
    likeliest = max([ENGLISH, *expected], key=counts.__getitem__)
    if counts[likeliest] and likeliest != ENGLISH:
        return likeliest
    # Other languages have "do" and "in" too, which is no reason to load the classifier.
    if (
        not script
        and not _ENGLISH.isdisjoint(plain)
        and not (strange and _signs(strange, _foreign_stop_words()))
    ):
        return ENGLISH
    return detect(text)


def is_english(language: str | None) -> bool:
    """Or not known to be anything else."""
    return language in (ENGLISH, UNKNOWN, None)


@cache
def stop_words(language: str) -> frozenset[str]:
    """In lower case. English has none here: the rules for English keep their own, shorter lists."""
    if is_english(language):
        return frozenset()
    listed = stopwordsiso.stopwords(_SHARED_LISTS.get(language, language))
    return frozenset(unicodedata.normalize("NFKC", word) for word in listed)


@cache
def unspaced_stop_words(language: str) -> Any:
    """A pattern for a language without spaces. Under two syllables is too often part of another word."""
    listed = (word for word in stop_words(language) if len(word) > 1 and _SYLLABLES.fullmatch(word))
    return regex.compile("|".join(sorted(listed, key=lambda word: (-len(word), word))) or "(?!)")


def _sample(text: str) -> str:
    """From three places in a long text, so that no preface or appendix decides."""
    if len(text) > _SAMPLE * _SAMPLES:
        middles = (len(text) * (2 * place + 1) // (2 * _SAMPLES) for place in range(_SAMPLES))
        text = "\n".join(text[middle - _SAMPLE // 2 : middle + _SAMPLE // 2] for middle in middles)
    return unicodedata.normalize("NFKC", _NOT_PROSE.sub(" ", text))


def _script_language(text: str) -> str | None:
    """None for Latin letters, and UNKNOWN for a script that several languages share."""
    if text.isascii():
        return None
    other = _letters(_OTHER_SCRIPT, text)
    # A syllable says as much as three letters.
    if other < 2 or other + 2 * _letters(_SYLLABLES, text) <= _letters(_LATIN, text):
        return None
    owners = (name for name, script, share in _OWN_SCRIPTS if _letters(script, text) >= share * other)
    return next(owners, UNKNOWN)


def _letters(script: Any, text: str) -> int:
    return sum(map(len, script.findall(text)))


def _plain_words(text: str) -> list[str]:
    """In lower case. Capitalised ones after the first are left out, since names are in any language."""
    found = _WORD.findall(text.lower() if text.isupper() else text)
    return [word.lower() for place, word in enumerate(found) if not place or not word[0].isupper()]


def _may_be_foreign(plain: list[str], needed: float) -> bool:
    """Many stop words of other languages are English words too ("so", "was"), so some must not be."""
    listed = _foreign_stop_words()
    strange = [word for word in set(plain) if not is_common(word)]
    return _signs(plain, listed) >= needed and _signs(strange, listed) >= len(plain) // _WORDS_TO_A_SIGN


def _signs(plain: list[str], listed: frozenset[str]) -> int:
    """How many of the words English would not have."""
    return sum(not word.isascii() or (word in listed and word in _foreign_stop_words()) for word in plain)


@cache
def _foreign_stop_words() -> frozenset[str]:
    listed = stopwordsiso.stopwords(stopwordsiso.langs() - {ENGLISH})
    return frozenset(word for word in listed - _ENGLISH if len(word) > 1)


def _classified(text: str) -> str:
    return str(_classifier().classify(text)[0])


@cache
def _classifier() -> Any:
    from py3langid.langid import MODEL_FILE, LanguageIdentifier

    classifier = LanguageIdentifier.from_model_file(MODEL_FILE)
    # The others are mostly dialects, which are better searched as the language that they are close to.
    classifier.set_languages([label for label in classifier.labels if len(label) == 2])
    return classifier
