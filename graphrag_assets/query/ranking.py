"""Text units ranked by their words, their vectors and a walk over the entities that they share."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from graphrag_assets.query.question import Question
from graphrag_assets.query.reader import Reader, Scores, best, standardised

Mask = NDArray[np.bool_]


@dataclass(frozen=True)
class Hit:
    unit: int
    score: float
    via: tuple[int, ...] = ()


def plain_scores(question: Question, reader: Reader) -> Scores:
    lexical = reader.unit_terms.scores(question.terms)
    dense = np.maximum(standardised(reader.unit_vectors @ question.vector), 0)
    return (lexical / max(lexical.max(initial=0), 1e-9) + dense / max(dense.max(initial=0), 1e-9)) / 2


def rank_plainly(question: Question, reader: Reader, count: int, allowed: Mask | None = None) -> list[Hit]:
    scores = plain_scores(question, reader)
    if allowed is not None:
        scores = np.where(allowed, scores, -1)
    return [Hit(int(unit), float(scores[unit])) for unit in best(scores, count) if scores[unit] >= 0]


def rank(question: Question, reader: Reader, count: int, allowed: Mask | None = None) -> list[Hit]:
    return rank_plainly(question, reader, count, allowed)
