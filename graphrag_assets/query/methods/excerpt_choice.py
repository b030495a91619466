"""Which excerpts answer a question best, by their words, their setting and their meaning."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

from graphrag_assets.embeddings.minilm import load_minilm
from graphrag_assets.nlp.language import ENGLISH
from graphrag_assets.nlp.terms import terms
from graphrag_assets.query.methods.excerpts import Excerpt, excerpts_of
from graphrag_assets.query.methods.figures import (
    MOVES,
    WHOLE,
    figure_in,
    needs_figure,
    reported_fit,
    wants_figure,
)
from graphrag_assets.query.methods.relevance import held_terms, share, subject_terms
from graphrag_assets.retrieval.question import FRAMING, Question
from graphrag_assets.retrieval.reader import Reader
from graphrag_assets.retrieval.timeline import timeline

# What a word of the question counts for where it is found, beside one in the excerpt itself.
_SETTING, _HEADINGS, _NEAR = 0.8, 0.75, 0.4
# What each of these adds to the share of the question that an excerpt holds.
_PHRASES, _FIGURE, _PASSAGE, _MEANING, _HEADLINE, _LIST = 0.2, 0.2, 0.1, 0.6, 0.2, 0.3
_MOVE, _TOGETHER = 0.3, 0.15
_EARLIER, _ON_TOPIC = 0.5, 0.5
"""For a follow-up: the weight of all the earlier turns' words beside its own, and what its passage adds."""
_IN_PASSING = 0.05
"""The weight of a word that an answer takes for granted: "total", or the name of the company."""
_WANTS_LIST = re.compile(r"\b(?:what are|which|list|how (?:do|can|to)|welche)\b", re.IGNORECASE)
_OWNER = re.compile(
    r"\b([A-Z]\w+)['’]s\b|\b(?:did|does|has) ([A-Z]\w+) (?:report|have|make|earn|spend|return)"
)
_LINK_TARGET = re.compile(r"(?<=\])\([^()\s]*\)|<a name=[^>]*>|\\(?=\W)")
_LINK = re.compile(r"\[[^\]]*\]\([^()\s]*\)")


@dataclass(frozen=True)
class Match:
    excerpt: Excerpt
    share: float
    """Of the question, held by it and its setting."""
    score: float
    terms: frozenset[str]
    """Those of the question that it holds itself, or has in its setting or headings."""
    meaning: float = 0.0


class Matcher:
    def __init__(self, question: Question, reader: Reader, *, by_meaning: bool) -> None:
        self._question, self._reader, self._by_meaning = question, reader, by_meaning
        # A word that is in most passages still tells their sentences apart.
        self._subject = {key: 1 + rarity for key, rarity in subject_terms(question).items()}
        for key in self._subject.keys() & {*WHOLE, *_everywhere(question, reader)}:
            self._subject[key] *= _IN_PASSING
        # A figure that "grew" in the question may have "increased" in the text, or fallen.
        for key in self._subject.keys() & (MOVES if wants_figure(question.text) else ()):
            self._subject[key] = _MOVE
        self._passage = _PASSAGE
        # An earlier answer's words would only find that answer again.
        own = self._subject.keys() & subject_terms(question.own)
        if own and (earlier := self._subject.keys() - own):
            scale = (
                _EARLIER * sum(self._subject[key] for key in own) / sum(self._subject[key] for key in earlier)
            )
            self._subject |= {key: self._subject[key] * min(scale, 1) for key in earlier}
            self._passage = _ON_TOPIC
        self._stressed = {key for key, weight in self._subject.items() if weight >= 1}
        asked = [key for key in terms(question.hints.subject) if self._subject.get(key, 1) >= 1]
        self._pairs = {pair for pair in pairwise(asked) if all(key in self._subject for key in pair)}
        self._wants_list = bool(_WANTS_LIST.search(question.text))
        self._wants_figure = wants_figure(question.text) or question.hints.order == "over time"

    def best(self, passages: Mapping[int, float], count: int, names: Iterable[str] = ()) -> list[Match]:
        """From text units, each with how well it matches. `names` count too, but for less."""
        extra = self._reader.unit_terms.rarity(terms(" ".join(names)))
        found = [match for unit, fit in passages.items() for match in self._matches(unit, fit, extra)]
        found = sorted(self._with_headline(found), key=lambda match: -match.score)[:count]
        if self._by_meaning and self._subject and len(found) > 1:
            vectors = load_minilm().embed([self._gist(match.excerpt) for match in found])
            vectors[~self._reader.languages.units_in(ENGLISH)[[match.excerpt.unit for match in found]]] = 0
            # Sentences on a figure and on its parts mean much the same.
            weight = _MEANING / 3 if self._wants_figure and self._in_reports(found) else _MEANING
            found = [
                replace(match, score=match.score + weight * meaning, meaning=meaning)
                for match, meaning in zip(found, (vectors @ self._question.vector).tolist(), strict=True)
            ]
        return sorted(found, key=lambda match: -match.score)

    def _in_reports(self, found: list[Match]) -> bool:
        return bool(timeline(self._reader).reports[[match.excerpt.unit for match in found]].all())

    def _with_headline(self, found: list[Match]) -> list[Match]:
        """A report gives the figure for the whole before those for its parts, often in the same words."""
        reports, starts = timeline(self._reader).reports, self._reader.units["start_char"]
        most = max((match.score for match in found), default=0)
        rivals = [m for m in found if reports[m.excerpt.unit] and m.score >= most - _HEADLINE / 2]
        if not self._wants_figure or not rivals:
            return found
        fullest = max(match.share for match in rivals)
        rivals = [match for match in rivals if match.share >= 0.9 * fullest]
        first = min(rivals, key=lambda match: starts[match.excerpt.unit] + match.excerpt.focus[0])
        return [replace(match, score=match.score + _HEADLINE) if match is first else match for match in found]

    def _matches(self, unit: int, fit: float, extra: Mapping[str, float]) -> Iterable[Match]:
        row, speakers = self._reader.units.row(unit, named=True), self._question.hints.speakers
        title = self._reader.document_of(unit)["title"] or ""
        is_report = bool(timeline(self._reader).reports[unit])
        for excerpt in excerpts_of(unit, row):
            if speakers and excerpt.speaker not in speakers:
                continue
            written = row["text"][slice(*excerpt.focus)]
            text = _LINK_TARGET.sub("", written)
            held: dict[str, float] = {}
            places = (
                excerpt.near,
                f"{title} {excerpt.section} {excerpt.speaker or ''}",
                excerpt.setting,
                text,
            )
            for words, worth in zip(places, (_NEAR, _HEADINGS, _SETTING, 1.0), strict=True):
                for key, fully in held_terms(self._question, _LINK_TARGET.sub("", words)).items():
                    held[key] = max(held.get(key, 0), worth * fully)
            own, covered = terms(text), share(held, self._subject)
            score = covered**2 + self._passage * fit + covered * self._form(text, own, is_report)
            opens_list = excerpt.shown[1] > excerpt.focus[1] and written.endswith(":")
            score += _LIST * covered * (opens_list and self._wants_list)
            score += share(dict.fromkeys(own, 1.0), extra) / 4 if extra else 0
            keys = frozenset(key for key in self._subject if held.get(key, 0) > _NEAR)
            yield Match(excerpt, covered, score * self._substance(written, own, excerpt), keys)

    def _form(self, text: str, own: Sequence[str], is_report: bool) -> float:
        """For the question's words in order and close together, and for a figure where one is asked for."""
        score = _PHRASES * len(self._pairs.intersection(pairwise(own))) / max(len(self._pairs), 1)
        score += _TOGETHER * _closeness(own, self._stressed)
        if self._wants_figure:
            score += _FIGURE * figure_in(text, self._question.terms)
        if self._wants_figure and is_report:
            score += _FIGURE * reported_fit(text, self._question.text, self._stressed)
        return score

    def _substance(self, written: str, own: Sequence[str], excerpt: Excerpt) -> float:
        """Less for a long ramble, and for what only names the subject: a question, a link, a few words."""
        opens = excerpt.shown[1] > excerpt.focus[1]
        is_question = written.endswith("?") and not opens and "ask" not in terms(self._question.text)
        is_pointer = sum(map(len, _LINK.findall(written))) > 0.5 * len(written) and "|" not in written
        news = len(set(own) - self._question.terms.keys() - FRAMING)
        is_bare = (
            news < (1 if excerpt.setting else 3)
            and not opens
            and not figure_in(written, self._question.terms)
        )
        lacks_figure = needs_figure(self._question.text) and not opens and not figure_in(written, ())
        return float(
            0.65 ** (is_question + is_pointer + is_bare + lacks_figure)
            * min(1.0, 40 / max(len(own), 1)) ** 0.15
        )

    def _gist(self, excerpt: Excerpt) -> str:
        text = self._reader.units["text"][excerpt.unit][slice(*excerpt.focus)]
        return _LINK_TARGET.sub("", f"{excerpt.setting} {text}")[:500]


def _closeness(own: Sequence[str], asked: set[str]) -> float:
    """1 if the terms asked for stand side by side. Far apart, they may be said of different things."""
    held = asked.intersection(own)
    if len(held) < 2:
        return 0.0
    last: dict[str, int] = {}
    shortest = len(own)
    for place, key in enumerate(own):
        if key in held:
            last[key] = place
            if len(last) == len(held):
                shortest = min(shortest, place - min(last.values()) + 1)
    return (len(held) - 1) / (shortest - 1) * len(held) / len(asked)


def _everywhere(question: Question, reader: Reader) -> Iterable[str]:
    """Whose figure is asked for, if the documents open with the name: a company's own reports say "we"."""
    owners = terms(" ".join(map("".join, _OWNER.findall(question.hints.subject))))
    for key, owner in zip(owners, reader.unit_terms.find(owners), strict=True):
        openings = reader.units["start_char"].gather(reader.unit_terms.lists[owner][0]) == 0
        if openings.sum() >= max(3, 0.75 * reader.documents.height):
            yield key
