"""Text units ranked by their words, their vectors and a walk over the entities that they share.

The walk starts at the units that best match the question, and takes two steps from each. A step favours
a unit that a rare entity links to, and that holds what the path has left unmatched. A unit's score is the
chance that it is a start or lies on a path.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from graphrag_assets.query.question import Question
from graphrag_assets.query.reader import Reader, Scores, best
from graphrag_assets.query.signals import Mask, Signals, Step
from graphrag_assets.query.weights import BIAS, CONTEST, LEADS_ON, START, STEP

STARTS, SECOND_STEPS = 6, 3


@dataclass(frozen=True)
class Hit:
    unit: int
    score: float
    via: tuple[int, ...] = ()
    """Entity rows, from the question outwards."""


@dataclass(frozen=True)
class Path:
    units: tuple[int, ...]
    chance: float
    via: tuple[int, ...]
    step: Step
    onward: Scores
    """The chance of the path and each of the step's units together."""

    def extended(self, place: int) -> tuple[int, ...]:
        entity = int(self.step.entities[place])
        return self.via if entity < 0 or entity in self.via else (*self.via, entity)


def rank_plainly(question: Question, reader: Reader, count: int, allowed: Mask | None = None) -> list[Hit]:
    """BM25 and embeddings alone."""
    signals = Signals(question, reader, allowed)
    scores = np.where(signals.allowed, (signals.words + signals.meaning) / 2, -1)
    return [Hit(unit, float(scores[unit])) for unit in best(scores, count).tolist() if scores[unit] >= 0]


def rank(question: Question, reader: Reader, count: int, allowed: Mask | None = None) -> list[Hit]:
    walk = Walk(question, reader, allowed)
    scores = walk.starts.copy()
    for path in walk.paths:
        scores[path.step.units] += (1 - scores[path.step.units]) * path.onward
    scores[~walk.signals.allowed] = -1
    return [Hit(u, float(scores[u]), walk.via(u)) for u in best(scores, count).tolist() if scores[u] >= 0]


class Walk:
    def __init__(self, question: Question, reader: Reader, allowed: Mask | None = None) -> None:
        self._question, self._reader = question, reader
        self.signals = signals = Signals(question, reader, allowed)
        odds = np.exp(BIAS + _weighed(signals.start(), START)) * signals.allowed
        # Some text unit is the best there is, however poor a match.
        odds /= (odds.sum() or 1) ** CONTEST
        self.starts = odds / (1 + odds)
        self.paths: list[Path] = []
        plain = self.starts.copy()
        for unit in best(odds, STARTS).tolist():
            if signals.allowed[unit]:
                step = signals.step([unit], plain)
                # A start from which the rest of the question can be reached is the likelier for it.
                raised = odds[unit] * (1 + _odds(step).sum()) ** LEADS_ON
                self.starts[unit] = raised / (1 + raised)
                self._add((unit,), float(self.starts[unit]), self._named_in(unit), step)
        steps = [(path, int(place)) for path in self.paths for place in best(path.onward, SECOND_STEPS)]
        for path, place in sorted(steps, key=lambda step: -step[0].onward[step[1]])[:SECOND_STEPS]:
            units = (*path.units, int(path.step.units[place]))
            self._add(units, float(path.onward[place]), path.extended(place), signals.step(units, plain))

    def via(self, unit: int) -> tuple[int, ...]:
        """The entities of the likeliest way to a text unit."""
        ways = [(float(self.starts[unit]), self._named_in(unit))]
        for path in self.paths:
            for place in np.flatnonzero((path.step.units == unit) & (path.step.entities >= 0)).tolist():
                ways.append((float(path.onward[place]), path.extended(place)))
        return max(ways)[1]

    def _add(self, units: tuple[int, ...], chance: float, via: tuple[int, ...], step: Step) -> None:
        odds = _odds(step)
        self.paths.append(Path(units, chance, via, step, chance * odds / (1 + odds.sum())))

    def _named_in(self, unit: int) -> tuple[int, ...]:
        """The question's entity that the text unit has most to do with."""
        named, sizes = self._question.named, self._reader.entity_units.sizes
        entities, about = self._reader.unit_entities[unit]
        held = [
            (a, -sizes[e], e) for e, a in zip(entities.tolist(), about, strict=True) if named.get(e, 0) >= 0.5
        ]
        return (max(held)[2],) if held else ()


def _odds(step: Step) -> Scores:
    return np.exp(_weighed(step.signals, STEP))


def _weighed(signals: Mapping[str, Scores], weights: Mapping[str, float]) -> Scores:
    return np.asarray(sum(weights[name] * signal for name, signal in signals.items()))
