"""The passages that a lazy question may read, how well each matches, and the concepts in them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from graphrag_assets.query.context import QueryContext
from graphrag_assets.query.methods.relevance import subject_terms
from graphrag_assets.retrieval.derived import Mask
from graphrag_assets.retrieval.question import Question
from graphrag_assets.retrieval.reader import Reader, Rows, Scores, best
from graphrag_assets.retrieval.signals import Signals
from graphrag_assets.retrieval.timeline import timeline

_PERIODS = 24


@dataclass(frozen=True)
class Ranking:
    units: Rows
    """The best first. Copies of one text are there once."""
    scores: Scores
    """For every text unit, from 0 to 1."""


def has_subject(question: Question) -> bool:
    """False for "What are the main themes?"."""
    return bool(subject_terms(question) or question.names)


def in_scope(question: Question, reader: Reader, allowed: Mask | None) -> Mask:
    """What the filter allows of the question's speakers, documents and period, each as far as it has any."""
    scope = question.hints
    inside = np.ones(len(reader.unit_documents), bool) if allowed is None else allowed
    for mask in (scope.in_turns, scope.in_document, scope.in_period):
        if mask is not None and (inside & mask).any():
            inside = inside & mask
    return inside


async def read_in_scope(texts: Sequence[str], context: QueryContext) -> list[Question]:
    """Other wordings of the question. Where to look stays as the user said."""
    read = await context.read(texts) if texts else []
    return [replace(each, hints=replace(context.question.hints, subject=each.hints.subject)) for each in read]


def rank_passages(question: Question, reader: Reader, inside: Mask, count: int) -> Ranking:
    signals = Signals(question, reader, inside)
    scores = signals.hybrid * inside
    scores = scores / max(float(scores.max(initial=0)), 1e-9)
    units = best(np.where(signals.allowed, scores, -1), count)
    return Ranking(units[signals.allowed[units]], scores)


def best_of_each_period(ranking: Ranking, reader: Reader) -> list[int]:
    """For a question on change over time, so that no period is crowded out."""
    times = timeline(reader).times[ranking.units]
    firsts = np.sort(np.unique(times, return_index=True)[1])
    return [int(unit) for unit in ranking.units[firsts[times[firsts] > 0]][:_PERIODS]]


def concepts_in(units: Rows, reader: Reader, count: int) -> list[str]:
    """The entities that these text units mention often, and the others seldom."""
    entities, mentions = np.unique(reader.unit_entities.gather(units)[1], return_counts=True)
    rarity = np.log((len(reader.unit_documents) + 1) / reader.entity_units.sizes[entities])
    return list(
        dict.fromkeys(reader.entity_titles.gather(entities[best(rarity * mentions.astype(float), count)]))
    )
