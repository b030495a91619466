"""What speaks for a text unit: as a place to start from, and as the next step of a path."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np
from numpy.typing import NDArray

from graphrag_assets.query.question import Name, Question
from graphrag_assets.query.reader import Reader, Rows, Scores, best

Mask = NDArray[np.bool_]
CANDIDATES = 48
_HUB, _COMMON, _NEAR_WORDS, _CONTEST = 2000, 300, 8, 4


@dataclass(frozen=True)
class Step:
    """The text units to which a path may go on."""

    units: Rows
    signals: dict[str, Scores]
    entities: Rows
    """The entity that links to each, or -1."""


class Signals:
    """Every signal lies between 0 and about 1, whatever the corpus's size and the embedder's range."""

    def __init__(self, question: Question, reader: Reader, allowed: Mask | None) -> None:
        self._question, self._reader = question, reader
        self._count = len(reader.unit_documents)
        self.allowed = np.ones(self._count, bool) if allowed is None else allowed
        owners = reader.unit_terms.find(question.terms)
        self._terms = owners[owners >= 0]
        rarity = np.fromiter(question.terms.values(), float)[owners >= 0]
        self._shares = rarity / max(rarity.sum(), 1e-9)
        self._postings = reader.unit_terms.lists.gather(self._terms)
        self._rarest = np.log(self._count + 2)
        self._named = np.zeros(reader.names.count, np.float32)
        self._named[list(question.named)] = list(question.named.values())
        self._bm25, self._coverage = self._lexical(np.ones(len(self._terms)))
        self._best_bm25 = max(self._bm25.max(initial=0), 1e-9)
        self.words = self._bm25 / self._best_bm25
        similarity = reader.unit_vectors @ question.vector
        above = (similarity - (similarity.mean() if self._count > 1 else 0)) * self.allowed
        self.meaning = _scaled(np.maximum(above, 0))
        holders = ((name, self._holding(name)) for name in question.names)
        self._holders = [(name, units) for name, units in holders if len(units)]

    def start(self) -> dict[str, Scores]:
        """For every text unit."""
        reader, named = self._reader, np.array(list(self._question.named), np.int64)
        places, units, about = reader.entity_units.gather(named)
        sureness, entities = self._named[named][places], named[places]
        mentions, topical = reader.entity_units.sizes[entities], reader.entity_units.totals[entities]
        subjects, share = self._subjects(self._terms, np.ones(len(self._terms)))
        telling = self._telling(subjects)
        about_named = self._most(units, sureness * about * self._specific(mentions))
        asked = self._most(reader.subject_units[subjects], share**4 * telling)
        holds, best_holder = np.zeros(self._count), np.zeros(self._count)
        for name, holders in self._holders:
            # Each name wants one text unit, so those that hold it compete.
            fit = np.exp(_CONTEST * (self.words + self.meaning + about_named + asked)[holders])
            holds[holders] += name.sureness * self._specific(np.array(len(holders) + 1))
            best_holder[holders] = np.maximum(best_holder[holders], name.sureness * fit / fit.sum())
        return {
            "holds_names": _scaled(holds),
            "best_for_name": best_holder,
            "words": self.words,
            "best_words": self.words**4,
            "coverage": self._coverage,
            "meaning": self.meaning,
            "best_meaning": self.meaning**4,
            "about_named": about_named,
            "alone_about_named": self._most(units, sureness * about / np.maximum(topical, 1)),
            "mentions_named": self._most(units, sureness / np.sqrt(mentions)),
            "subject_asked": asked,
            "subject_partly_asked": self._most(reader.subject_units[subjects], share * telling),
            "others_about_named": np.full(self._count, about_named.max(initial=0)) - about_named,
        }

    def step(self, path: Sequence[int], start: Scores) -> Step:
        """`start` is each text unit's chance as a place to start from."""
        reader, last = self._reader, path[-1]
        unmatched = ~np.isin(self._terms, np.concatenate([reader.words_of(unit) for unit in path]))
        rest, coverage = self._lexical(unmatched.astype(float))
        words, nearness = self._nearness(last)
        links, entities = self._entity_links(path, words, nearness)
        links |= self._subject_links(words, nearness) | self._word_links(last, words, nearness)
        promise = sum(links.values()) + 2 * _scaled(rest) + self.meaning / 2 + self.words / 2 + start
        promise = np.where(self.allowed, promise, -1)
        promise[list(path)] = -1
        units = best(promise, CANDIDATES)
        units = units[promise[units] >= 0]
        signals = {name: link[units] for name, link in links.items()}
        linked = np.max(list(signals.values()), axis=0)
        vectors, here = reader.unit_vectors[units], reader.unit_vectors[last]
        beyond = self._question.vector - (self._question.vector @ here) * here
        signals |= {
            "step": np.ones(len(units)),
            "second_step": np.full(len(units), len(path) - 1.0),
            "unmatched": np.full(len(units), self._shares[unmatched].sum()),
            "other_name": self._other_names(path)[units],
            "starts_too": start[units],
            "rest_of_words": _scaled(rest)[units],
            "rest_covered": coverage[units],
            "linked_and_rest": linked * _scaled(rest)[units],
            "rest_of_meaning": _scaled(np.maximum(vectors @ beyond, 0)),
            "alike": _scaled(np.maximum(vectors @ here, 0)),
            "words": self.words[units],
            "meaning": self.meaning[units],
        }
        return Step(units, signals, entities[units])

    def _holding(self, name: Name) -> Rows:
        """The text units that mention a name's entities, or hold all of its words."""
        reader = self._reader
        spelt = reduce(
            np.intersect1d, (reader.unit_terms.lists[o][0] for o in reader.unit_terms.find(name.terms))
        )
        units = np.union1d(spelt, reader.entity_units.gather(np.array(name.entities, np.int64))[1])
        return units[self.allowed[units]]

    def _other_names(self, path: Sequence[int]) -> Scores:
        """For the text units that hold a name of the question's which the path lacks."""
        held = np.zeros(self._count)
        for name, holders in self._holders:
            if not np.isin(path, holders).any():
                held[holders] = np.maximum(held[holders], name.sureness)
        return held

    def _word_links(self, unit: int, words: Rows, nearness: Scores) -> dict[str, Scores]:
        """Rare words link too: "Des Moines, Iowa" to "Des Moines", and text in which no name was found."""
        reader = self._reader
        rare = reader.unit_terms.lists.sizes[words] <= _COMMON
        words, nearness = words[rare], nearness[rare]
        places, units, scores = reader.unit_terms.lists.gather(words)
        in_name = np.isin(words, reader.entity_terms[reader.unit_entities[unit][0]])[places]
        strength = scores / self._rarest * (units != unit)
        return {
            "shared_name_word": self._most(units, strength * in_name),
            "shared_word_nearby": self._most(units, strength * nearness[places]),
            "shared_words": _scaled(np.bincount(units, strength * (0.2 + in_name), self._count)),
        }

    def _lexical(self, weights: Scores) -> tuple[Scores, Scores]:
        """BM25, and the share of the question's terms that each text unit holds."""
        places, units, scores = self._postings
        bm25 = np.bincount(units, scores * weights[places], self._count)
        return bm25 * self.allowed, np.bincount(units, (self._shares * weights)[places], self._count)

    def _nearness(self, unit: int) -> tuple[Rows, Scores]:
        """A text unit's other terms, sorted, and how near each stands to the question's."""
        words = self._reader.words_of(unit)
        asked = words[:, None] == self._terms
        # A term that the text repeats, such as its subject's name, points to no place in it.
        pull = asked @ (1 / np.maximum(asked.sum(axis=0), 1) ** 2)
        kernel = 0.7 ** np.abs(np.arange(-_NEAR_WORDS, _NEAR_WORDS + 1))
        near = np.convolve(np.append(pull, 0), kernel)[_NEAR_WORDS : _NEAR_WORDS + len(words)]
        other = ~asked.any(axis=1)
        distinct, places = np.unique(words[other], return_inverse=True)
        nearness = np.zeros(len(distinct))
        np.maximum.at(nearness, places, np.minimum(near[other], 1))
        return distinct, nearness

    def _entity_links(
        self, path: Sequence[int], words: Rows, nearness: Scores
    ) -> tuple[dict[str, Scores], Rows]:
        reader = self._reader
        entities, own = reader.unit_entities[path[-1]]
        usable = reader.entity_units.sizes[entities] <= _HUB
        entities, own = entities[usable], own[usable]
        spotted = reader.entity_terms[entities]
        near = np.where(np.isin(spotted, words), np.append(nearness, 0)[np.searchsorted(words, spotted)], 0)
        # What the question names, or the path has come by, leads nowhere new.
        new = 1 - self._named[entities]
        for earlier in path[:-1]:
            new[np.isin(entities, reader.unit_entities[earlier][0])] = 0
        places, units, about = reader.entity_units.gather(entities)
        mentions = reader.entity_units.sizes[entities][places]
        specific = self._specific(mentions) * new[places]
        to_topic = about / np.sqrt(np.maximum(reader.entity_units.totals[entities], 1))[places] * specific
        links = {
            "to_its_topic": to_topic,
            "from_its_topic": own[places] * self._specific(mentions),
            "shared": specific,
            "shared_rare": new[places] / np.sqrt(np.maximum(mentions - 1, 1)),
            "shared_nearby": specific * near[places],
        }
        via = np.full(self._count, -1)
        order = np.argsort(np.sum(list(links.values()), axis=0), kind="stable")
        via[units[order]] = entities[places[order]]
        return {name: self._most(units, link) for name, link in links.items()}, via

    def _subject_links(self, words: Rows, nearness: Scores) -> dict[str, Scores]:
        """To the documents whose subject these words spell, in part or whole."""
        subjects, share = self._subjects(words, np.ones(len(words)))
        near = self._subjects(words, nearness)[1]
        units, telling = self._reader.subject_units[subjects], self._telling(subjects)
        return {
            "subject_named": self._most(units, share**4 * telling),
            "subject_partly_named": self._most(units, share * telling),
            "subject_nearby": self._most(units, share * near * telling),
        }

    def _subjects(self, terms: Rows, weights: Scores) -> tuple[Rows, Scores]:
        places, subjects, shares = self._reader.subjects.gather(terms)
        distinct, rows = np.unique(subjects, return_inverse=True)
        return distinct, np.bincount(rows, shares * weights[places], len(distinct))

    def _telling(self, subjects: Rows) -> Scores:
        """A subject of common words is spelt by chance."""
        return np.minimum(self._reader.subject_rarity[subjects] / (1.5 * self._rarest), 1)

    def _specific(self, mentions: Rows) -> Scores:
        return np.asarray(1 - np.log(np.maximum(mentions - 1, 1)) / self._rarest)

    def _most(self, units: Rows, values: Scores) -> Scores:
        most = np.zeros(self._count)
        np.maximum.at(most, units, values.astype(np.float64))
        return most


def _scaled(scores: Scores) -> Scores:
    return scores / max(float(scores.max(initial=0)), 1e-9)
