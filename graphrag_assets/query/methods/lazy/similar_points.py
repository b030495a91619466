"""The points that answer a question, found with no model: similarity stands in for the relevance tests."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from graphrag_assets.embeddings.local import load_embedder, named_embedder, uses_minilm
from graphrag_assets.nlp.language import ENGLISH
from graphrag_assets.query.context import QueryContext
from graphrag_assets.query.methods.lazy.candidates import has_subject, rank_passages
from graphrag_assets.query.methods.lazy.grouping import ALIKE, Point, groups, widened, within
from graphrag_assets.query.methods.lazy.sentences import Sentence, SentenceIndex, statements_in
from graphrag_assets.query.methods.relevance import held_terms, share, subject_terms
from graphrag_assets.retrieval.derived import Mask
from graphrag_assets.retrieval.question import Question
from graphrag_assets.retrieval.reader import Scores, best

_PASSAGES, _CHARACTERS = 120, 150_000
"""How much is read by default."""
_SEEDS, _COMPARED, _SHOWN = 400, 60, 15
_EMBEDDED_CHARACTERS = 7_000
"""Embedding takes most of a question's time, so only the likeliest points are embedded."""
_WORDS, _MEANING = 0.25, 1.5
"""What a sentence's own words and meaning count for, beside the score of its passages."""
_LEAST_MEANING = 0.6
"""A share of the best points' cosine with the question. A point that is widely made needs less."""
_UNRELATED = 0.2
"""A point with none of the question's words needs this cosine, however poor the best points are."""
_WIDELY = 5
"""More documents than this no longer raise a point, or the corpus's commonplaces would lead."""
_WORTH_SHOWING = 0.7
"""A share of the best point's relevance. A point that is widely made needs less."""
_NEAR = 0.75
"""Points are compared with the fifth best, or with this share of the best if that is more."""
_SAME_DOCUMENT, _FULL_SENTENCE = 0.9, 8
_LINK = re.compile(r"\[[^\]]*\]")


@dataclass(frozen=True)
class Candidate:
    point: Point
    relevance: float
    substance: float
    """How much its first sentence tells when it stands alone."""
    meaning: float = 0.0
    """Its cosine with the question, if it was embedded."""
    fit: float = 1.0
    """Its meaning beside the best's, up to 1. Wide support raises a point only as far as it fits."""


class SimilarPoints:
    def __init__(self, context: QueryContext, question: Question, inside: Mask, budget: int | None) -> None:
        self._context, self._question, self._inside = context, question, inside
        reader = self._reader = context.reader
        ranking = rank_passages(question, reader, inside, budget or _PASSAGES)
        # With no subject, and no concept to stand in for one, every passage is as good as any other.
        self._passages = ranking.scores if has_subject(question) else inside.astype(float)
        units = [unit for unit in ranking.units.tolist() if self._passages[unit] > 0]
        self.read = units = units if budget else within(units, _CHARACTERS, reader)
        self._documents = len(np.unique(reader.unit_documents[inside]))
        sentences = statements_in(units, reader, context.sources.quoter, question)
        self._index = SentenceIndex(sentences, reader)
        self._words = dict(zip(sentences, _words_held(question, sentences).tolist(), strict=True))

    def find(self) -> list[Candidate]:
        """The best first."""
        sentences = self._index.sentences
        fits = np.array([self._fit(sentence) * _form(sentence) for sentence in sentences])
        grouped = groups(self._index, best(fits, _SEEDS).tolist())
        found = self._best([self._candidate(Point([sentences[row] for row in rows])) for rows in grouped])
        points = widened([each.point for each in found[:_COMPARED]], self._context, self._inside, ALIKE)
        found = self._with_meaning(self._best(list(map(self._candidate, points))))
        found = self._worth_showing(found)
        # The few that are shown can be looked for in more passages each.
        points = widened([each.point for each in found], self._context, self._inside, ALIKE)
        return self._worth_showing([replace(e, point=point) for e, point in zip(found, points, strict=True)])

    def _worth_showing(self, found: Sequence[Candidate]) -> list[Candidate]:
        least = _WORTH_SHOWING * _near_the_best(np.array([each.relevance for each in found]))
        kept = [each for each in found if each.relevance * self._breadth(each) ** 0.5 >= least]
        return self._best(kept)[:_SHOWN]

    def _fit(self, sentence: Sentence) -> float:
        return float(self._passages[sentence.quote.unit] + _WORDS * self._words[sentence])

    def _candidate(self, point: Point) -> Candidate:
        # What many documents say in passing, in passages on other things, is not on the question.
        setting = self._passages[[sentence.quote.unit for sentence in point.sources]].mean()
        words = np.mean([self._words[sentence] for sentence in point.sentences if sentence in self._words])
        first = point.sentences[0]
        substance = _form(first) * self._index.rarity(first) ** 0.5
        return Candidate(point, float(setting + _WORDS * words), substance)

    def _breadth(self, candidate: Candidate) -> float:
        """A greeting or a disclaimer, which most documents carry word for word, counts only if asked for."""
        first, *others = candidate.point.sources
        copies = 1 + sum(len(first.terms & other.terms) >= 0.8 * len(first.terms) for other in others)
        is_boilerplate = copies >= max(_WIDELY, self._documents / 2)
        if (
            is_boilerplate
            and share(held_terms(self._question, first.text), subject_terms(self._question)) < 0.5
        ):
            return 0.5
        # Two documents are too often one that quotes the other.
        return max(1.0, min(1 + len(others), _WIDELY) / 2)

    def _best(self, found: Sequence[Candidate]) -> list[Candidate]:
        """One document cannot fill the answer."""
        merits = {each: each.relevance * each.substance * self._breadth(each) ** each.fit for each in found}
        used = Counter[int]()
        for candidate in sorted(merits, key=lambda candidate: -merits[candidate]):
            if self._breadth(candidate) <= 1:
                document = candidate.point.sentences[0].document
                merits[candidate] *= _SAME_DOCUMENT ** min(used[document], _WIDELY)
                used[document] += 1
        return sorted(merits, key=lambda candidate: -merits[candidate])

    def _with_meaning(self, found: list[Candidate]) -> list[Candidate]:
        """Where a sentence has no vector, its words stand in for its meaning."""
        firsts = [each.point.sentences[0] for each in found]
        meanings = self._meanings(firsts)
        guesses = 0.5 + np.array([self._words[first] for first in firsts[: len(meanings)]]) / 2
        gains = np.where(meanings == 0, guesses, meanings / _near_the_best(meanings))
        return [
            replace(each, relevance=each.relevance + _MEANING * gain, meaning=meaning, fit=min(gain, 1))
            for each, gain, meaning in zip(found, gains.tolist(), meanings.tolist(), strict=False)
            if gain * self._breadth(each) ** 0.5 >= _LEAST_MEANING
            and (not 0 < meaning < _UNRELATED or any(map(self._words.get, each.point.sentences)))
        ]

    def _meanings(self, sentences: Sequence[Sentence]) -> Scores:
        """The cosines with the question of as many as there is time to embed."""
        settings, vector = self._context.client.settings, self._question.vector
        # A hosted embedder would charge for each sentence.
        if settings.embedding_model or not (vector.any() and sentences and has_subject(self._question)):
            return np.zeros(len(sentences))
        lengths = np.cumsum([len(sentence.text) for sentence in sentences])
        sentences = sentences[: max(1, int((lengths <= _EMBEDDED_CHARACTERS).sum()))]
        vectors = load_embedder(named_embedder(settings)).embed([sentence.text for sentence in sentences])
        if uses_minilm(settings):
            vectors[~self._reader.languages.units_in(ENGLISH)[[each.quote.unit for each in sentences]]] = 0
        return np.asarray(np.vecdot(vectors, vector))


def _near_the_best(scores: Scores) -> float:
    """The very best is often a sentence that only repeats the question, and no answer would match that."""
    highest = np.sort(np.append(np.zeros(_WIDELY), scores))[-_WIDELY:]
    return max(float(highest[0]), _NEAR * float(highest[-1]), 1e-9)


def _words_held(question: Question, sentences: Sequence[Sentence]) -> Scores:
    """The share of the question that each holds, beside the one that holds most."""
    if not has_subject(question):
        return np.ones(len(sentences))
    subject = subject_terms(question)
    if question.is_german or question.stems:
        held = [held_terms(question, sentence.text) for sentence in sentences]
    else:
        held = [dict.fromkeys(subject.keys() & sentence.terms, 1.0) for sentence in sentences]
    shares = np.array([share(each, subject) if each else 0.0 for each in held])
    return np.asarray(shares / max(shares.max(initial=0), 1e-9))


def _form(sentence: Sentence) -> float:
    """Less for what cannot stand alone: a few words, a link, or the opening of a list."""
    is_pointer = sum(map(len, _LINK.findall(sentence.text))) > len(sentence.text) / 3
    is_open = sentence.text.rstrip("*_").endswith((":", "："))
    return float(min(1.0, len(sentence.terms) / _FULL_SENTENCE) ** 0.5 * 0.7 ** (is_pointer + is_open))
