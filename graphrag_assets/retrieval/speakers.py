"""Whose words a question asks for, as in "What did Bo say about spending?"."""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import polars as pl

from graphrag_assets.nlp.lexicon import HONORIFICS, OFFICES
from graphrag_assets.nlp.sentences import Span
from graphrag_assets.nlp.terms import fold, words
from graphrag_assets.retrieval.derived import Mask, per_reader
from graphrag_assets.retrieval.places import places
from graphrag_assets.retrieval.reader import Reader, Rows

_WORD = re.compile(r"\w+")
_SPEAKS = (
    r"sa(?:y|ys|id|ying)|t(?:ell|ells|old)|th(?:ink|inks|ought)|fe(?:el|els|lt)|sp(?:eak|eaks|oke)|g[ai]ves?|"
    r"(?:ask|talk|mention|comment|answer|discuss|explain|report|claim|suggest|recommend|expect|predict|warn|"
    r"respond|remark|view|highlight|want|forecast|cite|repl|announc|argu|believ|describ|stat|not|propos|"
    r"promis|shar|rais|characteri[sz]|emphasi[sz]|defin|guid)(?:e|es|s|ed|ing|y|ies|ied)?(?<!\bnot)"
)
_REMARKS = r"views?|opinions?|comments?|remarks?|take|thoughts?|questions?|answers?|position|stance|words"
_AFTER = re.compile(
    rf"(?: (?:of|from|at) (?:[A-Z][\w.&]* ?){{1,4}}?)?"
    r"(?i:(?: (?:\w+ly|has|have|had|to|also|first|ever|last))*"
    rf" (?:{_SPEAKS})|['’]s? (?:\w+ )?(?:{_REMARKS}|advice|outlook|guidance))\b"
)
_BEFORE = re.compile(
    rf"\b(?:according to|(?:said|mentioned|asked|{_REMARKS}) (?:by|from|of)|laut|sagte?|meinte?|fragte?) $",
    re.IGNORECASE,
)
_SAID_AT_END = re.compile(r"\b(?:gesagt|gefragt)\W*$")
_AND = re.compile(r",? (?:and|or|und) |, ")
_TITLES = HONORIFICS | OFFICES


@dataclass(frozen=True)
class Speakers:
    units: dict[str, Rows]
    """The text units in which each has a turn."""
    by_word: dict[str, set[str]]
    count: int

    def turns_of(self, names: Iterable[str]) -> Mask:
        held = np.zeros(self.count, bool)
        for name in names:
            held[self.units[name]] = True
        return held

    def asked_for(self, text: str) -> tuple[list[str], list[Span]]:
        """The speakers, and the words that say so. One who is only talked about is not among them."""
        found: list[str] = []
        spans: list[Span] = []
        for (start, end), names in reversed(self._mentions(text)):
            after, before = _AFTER.match(text, end), _BEFORE.search(text, 0, start)
            is_listed = spans and _AND.fullmatch(text, end, spans[-1][0])
            is_subject = text.endswith(" hat ", 0, start) and _SAID_AT_END.search(text)
            if after or before or is_listed or is_subject:
                found = sorted(names) + found
                spans.append((before.start() if before else start, after.end() if after else end))
            if is_subject:
                spans[-1:] = [is_subject.span(), (start - len("hat "), end)]
        return list(dict.fromkeys(found)), spans

    def _mentions(self, text: str) -> list[tuple[Span, set[str]]]:
        written = list(_WORD.finditer(text))
        mentions: list[tuple[Span, set[str]]] = []
        place = 0
        while place < len(written):
            names, end = self.by_word.get(fold(written[place][0]), set()), place + 1
            while end < len(written) and (fewer := names & self.by_word.get(fold(written[end][0]), set())):
                names, end = fewer, end + 1
            if names:
                start = written[place].start()
                if end == place + 1 and place > 1 and _may_be_a_name(given := written[place - 1], text):
                    # Phil Winslow may be Phillip Winslow, and Robin Hood is not Amy Hood.
                    names = {name for name in names if _goes_by(name, given[0])}
                    start = given.start()
                if names:
                    mentions.append(((start, written[end - 1].end()), names))
            place = end
        return mentions


def _may_be_a_name(word: re.Match[str], text: str) -> bool:
    return word[0].istitle() and word[0].lower() not in _TITLES and text[word.end()] == " "


def _goes_by(name: str, given: str) -> bool:
    parts = [fold(word) for word in words(name)]
    return len(parts) == 1 or parts[0][:3] == fold(given)[:3]


@per_reader
def speakers(reader: Reader) -> Speakers:
    turns = places(reader).drop_nulls("speaker").group_by("speaker").agg(pl.col("unit"))
    units = {name: np.array(rows) for name, rows in turns.iter_rows()}
    by_word = defaultdict(set)
    for name in units:
        for word in words(name):
            by_word[fold(word)].add(name)
    return Speakers(units, dict(by_word), len(reader.unit_documents))
