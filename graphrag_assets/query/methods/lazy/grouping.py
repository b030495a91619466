"""Sentences grouped into points, each with every document that makes it."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, zip_longest

import numpy as np

from graphrag_assets.query.context import QueryContext
from graphrag_assets.query.methods.lazy.sentences import Sentence, SentenceIndex, conflict, statements_in
from graphrag_assets.retrieval.derived import Mask
from graphrag_assets.retrieval.reader import Reader, Rows, Scores

ALIKE = 0.3
"""The cosine of their words from which two sentences make one point."""
_HELD = 0.4
"""A passage is searched for a point if it holds this share of the point's words, by their rarity."""
_FURTHER_CHARACTERS, _FEWEST_PASSAGES = 100_000, 50


@dataclass(frozen=True, eq=False)
class Point:
    sentences: list[Sentence]
    """The first stands for them all."""
    summary: str = ""
    """What they say, if a model has put it in its own words."""

    @property
    def sources(self) -> list[Sentence]:
        """The first from each document."""
        firsts: dict[int, Sentence] = {}
        for sentence in self.sentences:
            firsts.setdefault(sentence.document, sentence)
        return list(firsts.values())


def groups(index: SentenceIndex, seeds: Iterable[int], least: float = ALIKE) -> Iterator[Rows]:
    """For each seed that is in no group yet, the rows that say the same, the most typical first."""
    sentences, free = index.sentences, np.ones(len(index.sentences), bool)

    def around(group: Sequence[Sentence], first: int) -> Rows:
        scores = index.similarity(group, sentences[first]) * free
        scores[first] = np.inf
        return _agreeing(index, scores, sentences[first], least)

    for seed in seeds:
        while free[seed]:
            rows = around([sentences[seed]], seed)
            if len(rows) > 2:
                # The seed may lie at the edge of its group, so the group is drawn again around its middle.
                group = [sentences[row] for row in rows]
                middle = rows[index.similarity(group, sentences[seed])[rows].round(6).argmax()]
                rows = around(group, int(middle))
            free[rows] = False
            yield rows


def widened(points: Sequence[Point], context: QueryContext, inside: Mask, least: float) -> list[Point]:
    """With the documents that make them elsewhere. The word index tells which passages to look in."""
    reader = context.reader
    likely = (_likely_units(point, reader, inside) for point in points)
    units = [unit for unit in dict.fromkeys(chain.from_iterable(zip_longest(*likely))) if unit is not None]
    units = within(units, _FURTHER_CHARACTERS, reader)
    taken = {sentence.quote for point in points for sentence in point.sentences}
    found = statements_in(units, reader, context.sources.quoter, context.question)
    index = SentenceIndex([sentence for sentence in found if sentence.quote not in taken], reader)
    wider, free = [], np.ones(len(index.sentences), bool)
    for point in points:
        # A model's point may join sentences that share no word.
        kinds = [[sentence] for sentence in point.sentences] if point.summary else [point.sentences]
        more = []
        for kind in kinds:
            scores = index.similarity(kind, kind[0])
            rows = _agreeing(index, scores * free, kind[0], least)
            free[rows] = False
            more += [index.sentences[row] for row in rows]
        wider.append(replace(point, sentences=[*point.sentences, *more]))
    return wider


def within(units: Sequence[int], characters: int, reader: Reader) -> list[int]:
    """The first text units that have so much text in all, and no fewer than 50 if they are long."""
    lengths = reader.units["text"].gather(list(units)).str.len_chars().to_numpy()
    return list(units[: max(_FEWEST_PASSAGES, int((np.cumsum(lengths) <= characters).sum()))])


def _agreeing(index: SentenceIndex, scores: Scores, sentence: Sentence, least: float) -> Rows:
    """The rows that score so much and do not contradict a sentence, the best first."""
    rows = np.flatnonzero(scores >= least).tolist()
    near = np.array([row for row in rows if not conflict(sentence, index.sentences[row])], np.int64)
    return near[np.argsort(-scores[near].round(6), kind="stable")]


def _likely_units(point: Point, reader: Reader, inside: Mask) -> list[int]:
    """Those of other documents that hold most of a sentence's words, the fullest first."""
    held = np.zeros(len(inside))
    for sentence in point.sentences if point.summary else point.sentences[:3]:
        rarity = reader.unit_terms.rarity(sorted(sentence.terms))
        owners, weights = reader.unit_terms.find(rarity), np.array(list(rarity.values()))
        places, units, _ = reader.unit_terms.lists.gather(owners[owners >= 0])
        shares = np.bincount(units, weights[owners >= 0][places], len(inside)) / (weights.sum() or 1)
        held = np.maximum(held, shares)
    held *= inside & ~np.isin(reader.unit_documents, [sentence.document for sentence in point.sentences])
    units = np.flatnonzero(held >= _HELD)
    return [int(unit) for unit in units[np.argsort(-held[units], kind="stable")]]
