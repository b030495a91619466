"""The points that answer a question, found with no model: similarity stands in for the relevance tests."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from graphrag_assets.embeddings.local import load_embedder, named_embedder, uses_minilm
from graphrag_assets.query.context import QueryContext
from graphrag_assets.query.methods.lazy.candidates import best_of_each_period, rank_passages
from graphrag_assets.query.methods.lazy.grouping import ALIKE, Point, groups, widened, within
from graphrag_assets.query.methods.lazy.sentences import Sentence, SentenceIndex, statements_in
from graphrag_assets.query.methods.relevance import held_terms, share, subject_terms
from graphrag_assets.search.derived import Mask
from graphrag_assets.search.question import Question
from graphrag_assets.search.reader import Scores, best
from graphrag_assets.search.timeline import timeline
from graphrag_assets.text.language import ENGLISH

_PASSAGES, _CHARACTERS = 200, 250_000
"""How much is read by default."""
_SEEDS, _COMPARED, _SHOWN = 400, 60, 15
_EMBEDDED_CHARACTERS = 9_000
"""Embedding takes most of a question's time, so only the likeliest points are embedded."""
_WORDS, _MEANING = 0.5, 1.0
"""What a sentence's own words and meaning count for, beside its passage's score."""
_WORTH_SHOWING = 0.6
"""A share of the best point's relevance."""
_BREADTH = 0.25
_SAME_MEANING = 0.85
_FULL_SENTENCE = 8
_LINK = re.compile(r"\[[^\]]*\]")


@dataclass(frozen=True)
class Candidate:
    point: Point
    relevance: float
    meaning: float = 0.0
    """Its cosine with the question, if it was embedded."""

    @property
    def merit(self) -> float:
        return float(self.relevance * len(self.point.sources) ** _BREADTH)


def similar_points(
    context: QueryContext, question: Question, inside: Mask, budget: int | None
) -> tuple[list[Candidate], list[int]]:
    """The points in the order in which they are shown, and the text units that were read."""
    reader = context.reader
    ranking = rank_passages(question, reader, inside, budget or _PASSAGES)
    units = [unit for unit in ranking.units.tolist() if ranking.scores[unit] > 0]
    units = units if budget else within(units, _CHARACTERS, reader)
    if question.scope.order:
        units = list(dict.fromkeys([*best_of_each_period(ranking, reader), *units]))[: len(units)]
    sentences = statements_in(units, reader, context.sources.quoter, question.scope.speakers)
    index = SentenceIndex(sentences, reader)
    passages = ranking.scores[[sentence.quote.unit for sentence in sentences]]
    fits = (passages + _WORDS * _words_held(question, sentences)) * np.array(list(map(_substance, sentences)))
    found = [
        Candidate(Point([sentences[row] for row in rows]), float(fits[rows].mean()))
        for rows in groups(index, best(fits, _SEEDS).tolist())
    ]
    found = _with_meaning(_best(found, _COMPARED, context), question, context)
    most = max((candidate.relevance for candidate in found), default=0)
    found = [candidate for candidate in found if candidate.relevance >= _WORTH_SHOWING * most]
    found = _best(found, 2 * _SHOWN, context)
    points = widened([candidate.point for candidate in found], context, inside, ALIKE)
    found = [replace(candidate, point=point) for candidate, point in zip(found, points, strict=True)]
    return _in_time(_best(found, _SHOWN, context), context), units


def _words_held(question: Question, sentences: Sequence[Sentence]) -> Scores:
    subject = subject_terms(question)
    if question.is_german or question.stems:
        held = [held_terms(question, sentence.text) for sentence in sentences]
    else:
        held = [dict.fromkeys(subject.keys() & sentence.terms, 1.0) for sentence in sentences]
    shares = np.array([share(each, subject) for each in held])
    return np.asarray(shares / max(shares.max(initial=0), 1e-9))


def _substance(sentence: Sentence) -> float:
    """Less for what cannot stand alone: a few words, a link, or the opening of a list."""
    is_pointer = sum(map(len, _LINK.findall(sentence.text))) > len(sentence.text) / 3
    is_open = sentence.text.rstrip("*_").endswith((":", "："))
    return float(min(1.0, len(sentence.terms) / _FULL_SENTENCE) ** 0.5 * 0.7 ** (is_pointer + is_open))


def _best(found: Sequence[Candidate], count: int, context: QueryContext) -> list[Candidate]:
    """For a question on change over time, the periods take turns."""
    ranked = sorted(found, key=lambda candidate: -candidate.merit)
    if context.question.scope.order == "over time":
        times = [_time(candidate, context) for candidate in ranked]
        turns = [times[:place].count(time) for place, time in enumerate(times)]
        ranked = [ranked[place] for place in np.argsort(turns, kind="stable")]
    return ranked[:count]


def _in_time(found: list[Candidate], context: QueryContext) -> list[Candidate]:
    sign = {"over time": 1, "latest": -1, None: 0}[context.question.scope.order]
    return sorted(found, key=lambda candidate: sign * _time(candidate, context))


def _time(candidate: Candidate, context: QueryContext) -> int:
    """When the point was first made, or last for a question on how things stand now."""
    times = timeline(context.reader).times[[sentence.quote.unit for sentence in candidate.point.sentences]]
    return int(times.max() if context.question.scope.order == "latest" else times.min())


def _with_meaning(found: list[Candidate], question: Question, context: QueryContext) -> list[Candidate]:
    """Judged by their vectors too, where those cost nothing: a hosted embedder charges for each sentence."""
    settings = context.client.settings
    if settings.embedding_model or not question.vector.any() or not found:
        return found
    firsts = [candidate.point.sentences[0] for candidate in found]
    count = max(1, int((np.cumsum([len(first.text) for first in firsts]) <= _EMBEDDED_CHARACTERS).sum()))
    found, firsts = found[:count], firsts[:count]
    vectors = load_embedder(named_embedder(settings)).embed([first.text for first in firsts])
    meanings = np.vecdot(vectors, question.vector)
    gains = np.maximum(meanings, 0) / max(float(meanings.max()), 1e-9)
    if uses_minilm(settings):
        # It reads only English, so any other sentence is taken to match as well as the rest do.
        is_read = context.reader.languages.units_in(ENGLISH)[[first.quote.unit for first in firsts]]
        gains = np.where(is_read, gains, gains.mean())
    return [
        Candidate(each.point, each.relevance + _MEANING * float(gain) * _substance(first), float(meaning))
        for each, first, gain, meaning in zip(found, firsts, gains, meanings, strict=True)
    ]
