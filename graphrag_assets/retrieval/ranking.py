"""Text units ranked by their words, their vectors and a walk over the entities that they share.

The walk starts at the units that best match the question and each of its names, and takes up to two steps.
A step favours a unit that is closely linked, and that holds what the path has left unmatched. A unit's score
is the chance that it is a start or lies on a path.

If the question names several things, each has a ranking of its own, and they take turns.
"""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property, reduce
from operator import iadd

import numpy as np

from graphrag_assets.retrieval.aspects import aspects_of
from graphrag_assets.retrieval.lists import starts_of
from graphrag_assets.retrieval.question import SURE, Question
from graphrag_assets.retrieval.reader import Mask, Reader, Rows, Scores, best, per_reader
from graphrag_assets.retrieval.signals import CANDIDATES, Signals, Step
from graphrag_assets.retrieval.timeline import timeline

_START = {"hybrid": 8, "subject": 4}
"""What each signal adds to a start's log-odds. Words, meaning and subject count alike."""
_LINK = {"entity": 2, "words": 2, "subject": 4}
"""The same for a step. A link to a document about a thing counts double one to a mention of it."""
_GAIN = {"rest_of_words": 2, "rest_of_meaning": 2, "hybrid": 2}
"""The same for what a step offers the question."""
_HINTS = 10
"""The same for fitting the question's period, document or speaker."""
_STOP = 6
"""The log-odds of ending a path: a step is as likely as that with one full link and two full gains."""
_STARTS = 5
"""So many of the best starts take a step, which is most of a question's time."""
_SECOND_STEPS = 3
"""So many of the best paths take another."""
_KEPT = 3
"""So many of a document's best keep their places from its neighbours: one may hold the fact sought."""
_LIKELY = 0.1
"""A text unit with this score keeps its place too."""
_ABOUT = 0.6
"""From this `subject` signal on, a text unit opens a document about something that the question names."""
_SHARPNESS = 3
"""Matches are raised to this power, so that a run of weak ones does not outweigh a strong one."""
_REACH = 4
"""A match is shared with so many text units on each side."""
_SHARES = np.array([0.7**step if step > 0 else 0.4**-step for step in range(-_REACH, _REACH + 1)])
"""More goes to those after it, since a discussion names its subject at the beginning."""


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
    """Rank by BM25 and embeddings alone."""
    signals = Signals(question, reader, allowed)
    most = signals.penalty.max(initial=0)
    scores = (signals.hybrid - signals.penalty + most) / (1 + most)
    ranked = _best(scores, signals.allowed, count)
    chosen = _arranged(ranked.tolist(), question, reader, signals)
    return [
        Hit(unit, score, (), signals.copies_of(unit), aspect)
        for (unit, aspect), score in zip(chosen.items(), scores[ranked].tolist(), strict=False)
    ]


def rank(question: Question, reader: Reader, count: int, allowed: Mask | None = None) -> list[Hit]:
    walk = Walk(question, reader, allowed)
    signals, scores = walk.signals, walk.scores
    ranked = _best(scores, signals.allowed, count)
    with_neighbours = _with_neighbours(ranked, scores, signals, reader)
    chosen = _arranged(with_neighbours.tolist(), question, reader, signals, walk)
    # A text unit takes the score of its place.
    return [
        Hit(unit, score, walk.via(unit), signals.copies_of(unit), aspect)
        for (unit, aspect), score in zip(chosen.items(), scores[ranked].tolist(), strict=False)
    ]


def _best(scores: Scores, allowed: Mask, count: int) -> Rows:
    units = best(np.where(allowed, scores, -np.inf), count)
    return np.asarray(units[allowed[units]])


def _arranged(
    ranked: list[int], question: Question, reader: Reader, signals: Signals, walk: "Walk | None" = None
) -> dict[int, str]:
    """Put text units in their final order, each with its aspect."""
    if not ranked:
        return {}
    best_match = ranked[0]
    is_dated = bool(timeline(reader).times[best_match])
    aspects = aspects_of(question, reader, signals, len(ranked))
    if not aspects:
        # The best match yields one place to a newer rival, but none if its own time is not known.
        leading = [*signals.newest[: int(is_dated)], best_match, *signals.newest]
        return dict.fromkeys([*leading, *ranked], "")
    # Periods go in order, and the best match is the first of its own.
    is_in_order = question.hints.order == "over time" and is_dated
    chosen = {} if is_in_order else _opening(ranked, aspects, walk)
    chosen = _in_turns(chosen, aspects, len(ranked))
    return chosen | {unit: "" for unit in ranked if unit not in chosen}


def _opening(ranked: list[int], aspects: Mapping[str, Scores], walk: "Walk | None") -> dict[int, str]:
    """Give each aspect a place, and keep what only the walk finds.

    For "Which film's director is older, A or B?", no match with A would find its director.
    """
    likely = walk.likely(ranked) if walk else {}
    starts = {ranked[0]: ranked[0]} | likely
    labels = {unit: _aspect_of(start, aspects) for unit, start in starts.items()}
    chosen = {unit: labels[unit] for unit in (ranked[0], *(walk.on_names(likely) if walk else ()))}
    chosen = _in_turns(chosen, aspects, len(chosen) + len(aspects.keys() - chosen.values()))
    # A pair may be no list at all, so there the other likely text units follow.
    others = labels if len(aspects) == 2 else {}
    return chosen | {unit: label for unit, label in others.items() if unit not in chosen}


def _aspect_of(unit: int, aspects: Mapping[str, Scores]) -> str:
    label = max(aspects, key=lambda label: aspects[label][unit])
    return label if np.isfinite(aspects[label][unit]) else ""


def _in_turns(chosen: dict[int, str], aspects: Mapping[str, Scores], count: int) -> dict[int, str]:
    """Fill the places. Each goes to the aspect that has had the fewest."""
    queues = {label: iter(_best(fit, np.isfinite(fit), count).tolist()) for label, fit in aspects.items()}
    served = Counter(chosen.values())
    while queues and len(chosen) < count:
        label = min(queues, key=served.__getitem__)
        if (unit := next((unit for unit in queues[label] if unit not in chosen), None)) is None:
            del queues[label]
        else:
            chosen[unit] = label
            served[label] += 1
    return chosen


def _with_neighbours(ranked: Rows, scores: Scores, signals: Signals, reader: Reader) -> Rows:
    """Give each document's later places to its text units in the stretches that match best.

    A subject runs on for several text units, and often only the first of them names it. A document keeps the
    places that it has won, so a long one gains nothing on a short one.
    """
    documents, chosen = reader.unit_documents[ranked], ranked.copy()
    found, counts = np.unique(documents, return_counts=True)
    for document in found[counts > _KEPT].tolist():
        order, starts = _reading_order(reader)
        units, places = order[starts[document] : starts[document + 1]], np.flatnonzero(documents == document)
        kept = max(_KEPT, int((scores[ranked[places]] >= _LIKELY).sum()))
        if kept < len(places):
            spread = np.convolve(signals.hybrid[units] ** _SHARPNESS, _SHARES)[_REACH:-_REACH]
            fits = spread / (spread.max() or 1) - signals.penalty[units]
            free = signals.allowed[units] & ~np.isin(units, ranked[places[:kept]])
            chosen[places[kept:]] = units[free][best(fits[free], len(places) - kept)]
    return chosen


@per_reader
def _reading_order(reader: Reader) -> tuple[Rows, Rows]:
    """The text units of each document in turn, and where each document's begin."""
    order = np.lexsort((reader.units["start_char"].to_numpy(), reader.unit_documents))
    return order, starts_of(np.bincount(reader.unit_documents))


class Walk:
    def __init__(self, question: Question, reader: Reader, allowed: Mask | None = None) -> None:
        self._question, self._reader = question.own, reader
        self.signals = signals = Signals(question, reader, allowed)
        grounds = signals.start()
        self._subjects = grounds["subject"]
        self._outside = outside = np.exp(-_HINTS * signals.penalty)
        odds = np.exp(_weighed(grounds, _START))
        odds *= outside
        odds *= signals.allowed
        self.starts = _contest(odds)
        # Each name wants a text unit of its own, so that one with many cannot crowd out the others.
        for name in question.own.names:
            units = signals.holders(name)
            own = name.sureness * _contest(odds[units]) * outside[units]
            self.starts[units] = np.maximum(self.starts[units], own)
        self.paths = [
            self._path((unit,), self.starts[unit], self._named_in(unit))
            for unit in best(self.starts, _STARTS).tolist()
            if signals.allowed[unit]
        ]
        steps = [(path, int(place)) for path in self.paths for place in best(path.onward, _SECOND_STEPS)]
        for path, place in sorted(steps, key=lambda step: -step[0].onward[step[1]])[:_SECOND_STEPS]:
            further = (*path.units, int(path.step.units[place]))
            # Fewer questions need a second step than a first.
            self.paths.append(self._path(further, path.onward[place] / 2, path.extended(place)))

    @cached_property
    def scores(self) -> Scores:
        scores = self.starts.copy()
        for path in self.paths:
            scores[path.step.units] += (1 - scores[path.step.units]) * path.onward
        return scores

    def likely(self, units: Iterable[int]) -> dict[int, int]:
        """Keep the text units that have a good chance, each with the start of its likeliest path."""
        starts = {}
        for unit in (unit for unit in units if self.scores[unit] >= _LIKELY):
            steps = ((p.onward[p.places[unit]], p.units[0]) for p in self.paths if unit in p.places)
            starts[unit] = max([(self.starts[unit], unit), *steps])[1]
        return starts

    def on_names(self, starts: Mapping[int, int]) -> list[int]:
        """Keep the best document about each name of the question, and the steps from it to other subjects."""
        homes: dict[object, int] = {}
        for unit in starts:
            if self._subjects[unit] >= _ABOUT:
                homes.setdefault(self._named_in(unit) or unit, unit)
        return [
            unit
            for unit, start in starts.items()
            if unit in homes.values() or (start in homes.values() and self._subjects[unit] < _ABOUT)
        ]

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
        odds = linked * np.exp(_weighed(step.links, _LINK) + _weighed(step.gains, _GAIN) - _STOP)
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
    return np.asarray(reduce(iadd, (weights[name] * signal for name, signal in signals.items())))
