"""The noun phrases of English prose, without their articles and their merely descriptive words."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from graphrag_assets.graph.extraction.local.word_classes import WordClass, singular, word_class
from graphrag_assets.nlp.lexicon import FUNCTION, words
from graphrag_assets.nlp.rarity import zipf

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
_NOUNS = (WordClass.NOUN, WordClass.NOUN_OR_VERB, WordClass.GERUND)
_MOST_WORDS = 3
_VERY_RARE, _RARE, _UNCOMMON, _LETTERED = 2.6, 3.3, 3.8, 4.2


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
