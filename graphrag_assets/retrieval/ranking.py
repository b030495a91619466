"""Text units ranked by their words, their vectors and a walk over the entities that they share.

The walk starts at the units that best match the question and each of its names, and takes up to two steps.
A step favours a unit that is closely linked, and that holds what the path has left unmatched. A unit's score
is the chance that it is a start or lies on a path.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property, reduce

import numpy as np

from graphrag_assets.retrieval.chronology import newest_rivals, one_for_each_period
from graphrag_assets.retrieval.neighbours import with_neighbours
from graphrag_assets.retrieval.question import SURE, Question
from graphrag_assets.retrieval.reader import Reader, Rows, Scores, best
from graphrag_assets.retrieval.signals import CANDIDATES, Mask, Signals, Step
from graphrag_assets.retrieval.timeline import timeline

# What a signal adds to the log-odds. Words and meaning make half of `hybrid` each, so the three grounds for
# a start count alike. A link to a document about a thing counts double one to a mention of it.
START = {"hybrid": 8, "subject": 4}
LINK = {"entity": 2, "words": 2, "subject": 4}
GAIN = {"rest_of_words": 2, "rest_of_meaning": 2, "hybrid": 2}
ELSEWHERE = 10
"""What the penalty for lying outside the question's period, document or speaker takes from the log-odds."""
STOP = 6
"""The log-odds of ending a path: a step is as likely as that with one full link and two full gains."""
STARTS, SECOND_STEPS = 5, 3


@dataclass(frozen=True)
class Hit:
    unit: int
    score: float
    via: tuple[int, ...] = ()
    """Entity rows, from the question outwards."""
    copies: tuple[int, ...] = ()
    """The other text units with the same text."""
    aspect: str = ""
    """For a question that names several things, such as periods or companies: the one that it is for."""


@dataclass(frozen=True)
class Path:
    units: tuple[int, ...]
    via: tuple[int, ...]
    step: Step
    onward: Scores
    """The chance of the path and each of the step's units together."""

    @cached_property
    def places(self) -> dict[int, int]:
        """Of each of the step's units."""
        return {unit: place for place, unit in enumerate(self.step.units.tolist())}

    def extended(self, place: int) -> tuple[int, ...]:
        entity = int(self.step.entities[place])
        return self.via if entity < 0 or entity in self.via else (*self.via, entity)


def rank_plainly(question: Question, reader: Reader, count: int, allowed: Mask | None = None) -> list[Hit]:
    """BM25 and embeddings alone."""
    signals = Signals(question, reader, allowed)
    most = signals.penalty.max(initial=0)
    scores = (signals.matches + most) / (1 + most)
    units = _in_time(question, reader, signals, _best(signals, scores, count), count)
    return [
        Hit(unit, float(scores[unit]), (), signals.copies_of(unit), _aspect(question, reader, unit))
        for unit in units
    ]


def rank(question: Question, reader: Reader, count: int, allowed: Mask | None = None) -> list[Hit]:
    walk = Walk(question, reader, allowed)
    scores = walk.starts.copy()
    for path in walk.paths:
        scores[path.step.units] += (1 - scores[path.step.units]) * path.onward
    ranked = _best(walk.signals, scores, count)
    chosen = with_neighbours(ranked, scores, walk.signals, reader)
    # A text unit takes the score of its place.
    scores[chosen] = scores[ranked]
    units = _in_time(question, reader, walk.signals, chosen, count)
    return [
        Hit(
            unit,
            float(scores[unit]),
            walk.via(unit),
            walk.signals.copies_of(unit),
            _aspect(question, reader, unit),
        )
        for unit in units
    ]


def _aspect(question: Question, reader: Reader, unit: int) -> str:
    return str(timeline(reader).times[unit] or "") if question.hints.order == "over time" else ""


def _best(signals: Signals, scores: Scores, count: int) -> Rows:
    units = best(np.where(signals.allowed, scores, -1), count)
    return np.asarray(units[signals.allowed[units]])


def _in_time(question: Question, reader: Reader, signals: Signals, ranked: Rows, count: int) -> list[int]:
    """As ranked, unless the question is about time and its best match has one."""
    units: list[int] = ranked.tolist()
    order, times = question.hints.order, timeline(reader).times
    if not order or not units or not times[units[0]]:
        return units
    if order == "latest":
        first = newest_rivals(signals.evidence() * signals.allowed, times, count)
    else:
        first = one_for_each_period(signals.evidence(), times, count)
    return list(dict.fromkeys([*first.tolist(), *units]))[:count]


class Walk:
    def __init__(self, question: Question, reader: Reader, allowed: Mask | None = None) -> None:
        self._question, self._reader = question.own, reader
        self.signals = signals = Signals(question, reader, allowed)
        odds = np.where(signals.allowed, np.exp(_weighed(signals.start(), START)), 0.0)
        self._outside = outside = np.exp(-ELSEWHERE * signals.penalty)
        odds *= outside
        self.starts = _contest(odds)
        # Each name wants a text unit of its own, so that one with many cannot crowd out the others.
        for name in question.own.names:
            units = signals.holders(name)
            own = name.sureness * _contest(odds[units]) * outside[units]
            self.starts[units] = np.maximum(self.starts[units], own)
        self.paths = [
            self._path((unit,), self.starts[unit], self._named_in(unit))
            for unit in best(self.starts, STARTS).tolist()
            if signals.allowed[unit]
        ]
        steps = [(path, int(place)) for path in self.paths for place in best(path.onward, SECOND_STEPS)]
        for path, place in sorted(steps, key=lambda step: -step[0].onward[step[1]])[:SECOND_STEPS]:
            further = (*path.units, int(path.step.units[place]))
            # Fewer questions need a second step than a first.
            self.paths.append(self._path(further, path.onward[place] / 2, path.extended(place)))

    def via(self, unit: int) -> tuple[int, ...]:
        """The entities of the likeliest way to a text unit."""
        ways = [(float(self.starts[unit]), self._named_in(unit))]
        for path in self.paths:
            if (place := path.places.get(unit)) is not None and path.step.entities[place] >= 0:
                ways.append((float(path.onward[place]), path.extended(place)))
        return max(ways)[1]

    def _path(self, units: tuple[int, ...], chance: float, via: tuple[int, ...]) -> Path:
        step = self.signals.step(units)
        # However well a text unit fits the rest of the question, it is no step without a link.
        linked = reduce(np.maximum, step.links.values())
        odds = linked * np.exp(_weighed(step.links, LINK) + _weighed(step.gains, GAIN) - STOP)
        odds *= self._outside[step.units]
        return Path(units, via, step, chance * odds / (1 + odds.sum()))

    def _named_in(self, unit: int) -> tuple[int, ...]:
        """The question's entity that the text unit has most to do with."""
        named, sizes = self._question.named, self._reader.entity_units.sizes
        entities, about = self._reader.unit_entities[unit]
        pairs = zip(entities.tolist(), about.tolist(), strict=True)
        held = [(how, -sizes[entity], entity) for entity, how in pairs if named.get(entity, 0) >= SURE]
        return (max(held)[2],) if held else ()


def _contest(odds: Scores) -> Scores:
    """Each one's chance against the best. The rest are left out, or a large corpus would drown them."""
    return odds / (odds[best(odds, CANDIDATES)].sum() or 1.0)


def _weighed(signals: Mapping[str, Scores], weights: Mapping[str, float]) -> Scores:
    return np.asarray(sum(weights[name] * signal for name, signal in signals.items()))
