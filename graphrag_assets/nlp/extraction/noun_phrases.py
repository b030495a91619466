"""The noun phrases of English prose, and the parts of speech by which they are found."""

import re
from collections.abc import Iterator
from enum import Enum, auto
from functools import lru_cache
from typing import NamedTuple

from graphrag_assets.nlp import lexicon
from graphrag_assets.nlp.extraction.corpus_checks import singulars
from graphrag_assets.nlp.lexicon import FUNCTION, RAREST, words, zipf

_TOKEN = re.compile(r"\w+(?:(?:['’]|\\?-)\w+)*|[^\w\s]+|\n\s*\n")
# In "nickel-plated" and "sugar-free", the first part is a noun in its own right.
_SUFFIXED = re.compile(r"(.{4,}?)\\?-(?:[a-z]{2,}ed|[a-z]{3,}ing|free|like|dependent|specific|driven)")
_LABEL = re.compile(r"(?i)\b(?:class|grade|level|phase|stage|type) \d+ $")
# As in "vitamin C".
_LETTER = re.compile(r" [A-HJ-Z](?![\w&'’+#-]|\.\w|\.? \|| [A-Z])")
_DETERMINERS = words("a an the its their our your his her my this these those any each every")
_OBJECTS = _DETERMINERS | words("it them us me him you")
_BEFORE_VERB = words(
    "to can cannot could may might must shall should will would not i we you they he she it who which that "
    "also just really please don't don’t"
)
_MOST_WORDS = 3
_VERY_RARE, _RARE, _UNCOMMON, _LETTERED = 2.6, 3.3, 3.8, 4.2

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


_NOUNS = (WordClass.NOUN, WordClass.NOUN_OR_VERB, WordClass.GERUND)


class Word(NamedTuple):
    stem: str
    """In lower case and in the singular."""
    start: int
    end: int
    kind: WordClass


def noun_phrases(prose: str) -> list[list[Word]]:
    """In order and without overlaps."""
    runs = [trimmed for run in _runs(prose) if (trimmed := _to_last_noun(run))]
    alone = {run[0].stem for run in runs if len(run) == 1}
    return [part[-_MOST_WORDS:] for run in runs for part in _divided(run, alone)]


def _runs(prose: str) -> Iterator[list[Word]]:
    tokens = list(_TOKEN.finditer(prose))
    lower = ["", *(token[0].lower() for token in tokens), ""]
    run: list[Word] = []
    for token, before, word, after in zip(tokens, lower, lower[1:], lower[2:], strict=False):
        start, end = token.span()
        if suffixed := "-" in word and _SUFFIXED.fullmatch(word):
            word, end, after = suffixed[1], start + suffixed.end(1), ""
        kind = _class_between(before, word, after, bool(run))
        if kind is not WordClass.OTHER and _is_out_of_place(prose, token, before):
            kind = WordClass.OTHER
        is_lettered = run and run[-1].kind is WordClass.NOUN and _LETTER.match(prose, run[-1].end)
        if is_lettered and zipf(before) < _LETTERED:
            yield [*run[:-1], run[-1]._replace(end=end)]
            run = []
        if run and (kind is WordClass.OTHER or start - run[-1].end > 1):
            yield run
            run = []
        if kind is not WordClass.OTHER:
            run.append(Word(singular(word), start, end, kind))
            # A plural ends a phrase, and so does the "learning" of "machine learning".
            if run[-1].stem != word or (kind is WordClass.GERUND and len(run) > 1):
                yield run
                run = []
    yield run


def _is_out_of_place(prose: str, token: re.Match[str], before: str) -> bool:
    """An amount's unit, part of a path such as "app.config", or a capitalised word of a name or heading."""
    start = token.start()
    if before.isdigit() and not _LABEL.search(prose, max(0, start - 12), start):
        return True
    if before.endswith((".", "/")) and not prose[start - 1].isspace():
        return True
    return token[0][0].isupper() and (before[-1:].isalnum() or not token[0][1:].islower())


def _class_between(before: str, word: str, after: str, is_modified: bool) -> WordClass:
    if not word[0].isalpha() and not (
        word[0].isdigit() and word.rpartition("-")[2].isalpha() and "-" in word
    ):
        return WordClass.OTHER
    kind = word_class(word.replace("\\", ""))
    if kind is WordClass.NOUN_OR_VERB and (before in _BEFORE_VERB or after in _OBJECTS):
        return WordClass.OTHER
    if kind is WordClass.GERUND:
        takes_object = after[:1].isalnum() and after not in FUNCTION
        is_listed = before in ("of", "and", ",") and not takes_object
        if after in _OBJECTS or not (is_modified or is_listed or before in _DETERMINERS):
            return WordClass.OTHER
    return kind


def _to_last_noun(run: list[Word]) -> list[Word]:
    while run and run[-1].kind not in _NOUNS:
        run = run[:-1]
    return run


def _divided(run: list[Word], alone: set[str]) -> Iterator[list[Word]]:
    """A rare noun is a subject of its own: "warfarin therapy" is about warfarin."""
    start = 0
    for position, word in enumerate(run[:-1], 1):
        following = run[position]
        own = zipf(word.stem)
        is_subject = own < _VERY_RARE or (own < _UNCOMMON and word.stem in alone)
        is_broader = own < _RARE and zipf(following.stem) > own + 1
        if word.kind is WordClass.NOUN and (is_subject or is_broader):
            yield run[start:position]
            start = position
    yield run[start:]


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
