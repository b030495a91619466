"""What speaks for a text unit: as a place to start from, and as the next step of a path.

Every signal lies between 0 and 1, whatever the corpus's size and the embedder's range.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache, reduce
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from graphrag_assets.retrieval.hints import Hints
from graphrag_assets.retrieval.lists import distinct
from graphrag_assets.retrieval.question import Name, Question
from graphrag_assets.retrieval.reader import Mask, Reader, Rows, Scores, best, per_reader
from graphrag_assets.retrieval.timeline import timeline
from graphrag_assets.retrieval.vectors import SHORTLIST

Links = tuple[Rows, Scores]
"""Text units, and how strongly each is linked. One may come twice, and then the stronger link counts."""
CANDIDATES = 64
"""So many text units compete for a start or a step. More would not change the best few."""
_ELSEWHERE = 0.6
"""What fitting a hint is worth: a text unit from elsewhere must match this much better to lead."""
_RIVAL = 0.6
"""With this share of the best match, a newer text unit may hold the later version of the same fact."""
_NEWEST = 3
"""So many such rivals move up, since the very newest may only touch on the subject."""
_COMMON_ENTITY = 2000
"""An entity in more text units than this links nothing in particular."""
_COMMON_WORD = 300
"""The same for a word."""
_MOST_SUBJECTS = 20_000
"""If some words touch more subjects than this, those that they hardly spell are left out."""
_HARDLY_SPELT = 0.4
"""This share of a subject makes a link of under 0.03."""
_PLAIN_WORD = 0.2
"""What a shared word or concept counts for, beside a word of a name."""
_GRAMS = 5
"""About how many n-grams a word has."""
_TINY = 1e-9
"""It stands in for a divisor of zero."""
_MEANING_ACROSS_LANGUAGES = 0.75
"""Its share of `hybrid`, which is otherwise half: in another language, few of the words can match."""


@dataclass(frozen=True)
class Step:
    """The text units to which a path may go on."""

    units: Rows
    links: dict[str, Scores]
    """How each is tied to the path's last unit."""
    gains: dict[str, Scores]
    """What each offers the question."""
    entities: Rows
    """The entity that links to each, or -1."""


@dataclass(frozen=True)
class _Ties:
    """What a text unit's words give to any path through it."""

    matched: frozenset[int]
    """The question's terms among them."""
    links: dict[str, Links]
    """How the others tie it to text units."""


@dataclass(frozen=True)
class _Copies:
    """Text units with the same text, which count once."""

    units: Rows
    """Those that have a copy."""
    groups: Rows
    """For each of them, a number that its copies share."""

    def spare(self, scores: Scores | Rows, allowed: Mask) -> Rows:
        """All but the best allowed one of each group."""
        units, groups = self.units[allowed[self.units]], self.groups[allowed[self.units]]
        most, kept = np.full(len(self.units), -np.inf), np.full(len(self.units), len(scores))
        np.maximum.at(most, groups, scores[units].astype(np.float64))
        tops = scores[units] == most[groups]
        np.minimum.at(kept, groups[tops], units[tops])
        return np.asarray(units[units != kept[groups]])

    def of(self, unit: int, allowed: Mask) -> tuple[int, ...]:
        if not len(own := self.groups[self.units == unit]):
            return ()
        same = self.units[self.groups == own[0]]
        return tuple(same[allowed[same] & (same != unit)].tolist())


@per_reader
def _copies(reader: Reader) -> _Copies:
    # The same words from another speaker, or under another header, say something else.
    said = pl.struct(pl.col("text").str.strip_chars(), "speaker", "table_header").hash()
    repeated = reader.units.select(group=said).with_row_index("unit").filter(pl.col("group").is_duplicated())
    numbered = repeated.select("unit", pl.col("group").rank("dense")).cast(pl.Int64)
    return _Copies(numbered["unit"].to_numpy(), numbered["group"].to_numpy())


@per_reader
def _meaning_shares(reader: Reader) -> Callable[[str | None], Scores]:
    """What meaning counts for in each text unit's `hybrid`, by the language of a question's vector."""
    known, languages = reader.unit_vectors.known, reader.languages

    @lru_cache(maxsize=4)
    def shares(language: str | None) -> Scores:
        # Where either has no vector, a text unit is judged by its words alone.
        if language is None:
            return np.zeros(len(known), np.float32)
        own = np.where(languages.units_in(language), 0.5, _MEANING_ACROSS_LANGUAGES)
        return np.asarray(known * own, np.float32)

    return shares


class Signals:
    def __init__(self, question: Question, reader: Reader, allowed: Mask | None) -> None:
        hints, follow_up, question = question.hints, question.follow_up, question.own
        self._question, self._reader = question, reader
        self._count = len(reader.unit_documents)
        self._rarest = float(np.log(self._count + 2))
        self.allowed = self._filtered = np.ones(self._count, bool) if allowed is None else allowed
        owners = reader.unit_terms.find(question.weights)
        self._terms = owners[owners >= 0]
        self._weights = dict(zip(owners.tolist(), question.weights.values(), strict=True))
        self._named = np.zeros(reader.names.count, np.float32)
        self._named[list(question.named)] = list(question.named.values())
        self._ties: dict[int, _Ties] = {}
        self._rests: dict[frozenset[int], Scores] = {}
        self.words = self._bm25(self._terms, with_grams=True)
        self.penalty = self._penalty(hints)
        """What each text unit lacks of the credit for fitting every hint."""
        self.meaning, self._most_above = self._meaning(hints)
        self._share = _meaning_shares(reader)(question.language if question.vector.any() else None)
        self.hybrid: Scores = self.words + self._share * (self.meaning - self.words)
        if follow_up:
            earlier = Signals(follow_up.earlier, reader, allowed)
            self.words = _scaled(self.words + follow_up.weight * earlier.words)
            self.hybrid = _scaled(self.hybrid + follow_up.weight * earlier.hybrid)
        self.matches = self.hybrid - self.penalty
        """Higher is better. For a text unit that fits the hints, it is `hybrid`."""
        self.matches[~self.allowed] = -np.inf
        times = timeline(reader).times if hints.order == "latest" else None
        self.allowed = self.allowed.copy()
        # The latest version may be the one without a date.
        doubts = 0 if hints.other_versions is None else hints.other_versions
        merits = self.matches if times is None else np.where(doubts > 0, -1, times)
        self.allowed[_copies(reader).spare(merits, self._filtered)] = False
        self.newest = [] if times is None else self._newest_rivals(times)
        """For a question on how things stand now, the newest text units that rival the best match."""
        # They draw level with the best match, and take nothing from it.
        self.matches[self.newest] = self.matches.max(initial=0)

    def _penalty(self, hints: Hints) -> Scores:
        penalty = np.zeros(self._count, np.float32)
        for fit in hints.fits:
            penalty += _ELSEWHERE * (fit.max() - fit)
        if (doubts := hints.other_versions) is not None:
            # A filter may allow only an earlier version.
            penalty += _ELSEWHERE * np.maximum(doubts - doubts[self.allowed].min(initial=1), 0)
        return penalty

    def _meaning(self, hints: Hints) -> tuple[Scores, float]:
        """How far each text unit's cosine is above the mean, as a share of the most; and that most."""
        vectors = self._reader.unit_vectors
        if vectors.is_exact:
            above = self._above_mean(None) * self.allowed
        else:
            units, above = self._shortlist(hints), np.zeros(self._count, np.float32)
            above[units] = self._above_mean(units)
        most = max(float(above.max(initial=0)), _TINY)
        return np.divide(above, most, out=above), most

    def _above_mean(self, units: Rows | None) -> Scores:
        vectors, asked = self._reader.unit_vectors, self._question.vector
        cosines = vectors.cosines(asked, units)
        return np.asarray(np.maximum(cosines - vectors.mean_cosine(asked), 0) * (cosines != 0))

    def _shortlist(self, hints: Hints) -> Rows:
        """Of too many text units to scan, those that are nearest in meaning, or best by all else."""
        vectors, asked = self._reader.unit_vectors, self._question.vector
        merits = self.words + self._subject - self.penalty
        otherwise = best(np.where(self.allowed, merits, -np.inf), SHORTLIST)
        # A hint that most text units fit needs no search of its own.
        narrow = [mask for mask in hints.masks if np.count_nonzero(mask) < self._count / 2]
        masks = [self.allowed, *([reduce(np.logical_and, narrow, self.allowed)] if narrow else [])]
        nearest = (vectors.nearest(asked, mask) for mask in masks)
        return np.concatenate([otherwise[self.allowed[otherwise]], *nearest])

    def _hybrid_of(self, units: Rows) -> Scores:
        """With the meaning of those that were on no shortlist."""
        if self._reader.unit_vectors.is_exact:
            return self.hybrid[units]
        missed = np.minimum(self._above_mean(units) / self._most_above, 1) - self.meaning[units]
        return np.asarray(np.minimum(self.hybrid[units] + self._share[units] * missed, 1))

    def copies_of(self, unit: int) -> tuple[int, ...]:
        return _copies(self._reader).of(unit, self._filtered)

    @cached_property
    def bearing(self) -> Scores:
        """How far each text unit that fits the hints bears on the subject, copies included.

        Words suffice, since among a few passages on one subject some must be below the mean in meaning.
        """
        words = self.words_matching(self._question.subject)
        return np.asarray(np.maximum(self.hybrid, words) * self._filtered * (self.penalty == 0))

    def words_matching(self, keys: Iterable[str]) -> Scores:
        """The match with some of the question's terms."""
        related = self._question.related
        own = dict.fromkeys(form for key in keys for form in (key, *related.get(key, ())))
        owners = self._reader.unit_terms.find(key for key in own if key in self._question.weights)
        return self._bm25(owners[owners >= 0])

    def _newest_rivals(self, times: Rows) -> list[int]:
        reader, bearing = self._reader, self.bearing * self.allowed
        # The latest of several versions still holds, however old it is.
        if bearing.any() and reader.document_of(int(bearing.argmax()))["id"] in reader.with_versions:
            return []
        units = np.flatnonzero((bearing >= _RIVAL * bearing.max(initial=0)) & (bearing > 0) & (times > 0))
        newest: list[int] = units[np.lexsort((-bearing[units], -times[units]))][:_NEWEST].tolist()
        return newest

    def start(self) -> dict[str, Scores]:
        """For every text unit."""
        return {"hybrid": self.hybrid, "subject": self._subject}

    @cached_property
    def _subject(self) -> Scores:
        """How far each text unit is about something that the question names."""
        reader, named = self._reader, np.array(list(self._question.named), np.int64)
        places, units, about = reader.entity_units.gather(named)
        # A name that is in every text unit tells none of them apart.
        specific = 1 - np.log(np.maximum(reader.entity_units.sizes[named] - 1, 1)) / self._rarest
        subject = _most(*self._subjects_spelt_by(self._terms), self._count)
        np.maximum.at(subject, units, (about * (self._named[named] * specific)[places]).astype(np.float32))
        return subject

    def holders(self, name: Name) -> Rows:
        """The text units that mention a name's entities, or hold all of its words."""
        reader = self._reader
        held = np.zeros(self._count, bool)
        held[reader.unit_terms.holding(name.terms)] = True
        held[reader.entity_units.gather(np.array(name.entities, np.int64))[1]] = True
        return np.flatnonzero(held & self.allowed)

    def step(self, path: Sequence[int]) -> Step:
        reader, last = self._reader, path[-1]
        entities, rare = self._linking_entities(path)
        places, holders, about = reader.entity_units.gather(entities)
        links = {"entity": (holders, rare[places]), **self._ties_of(last).links}
        units, strengths = _joined(links, self._count)
        rest = self._rest(frozenset().union(*(self._ties_of(unit).matched for unit in path)))
        linked = sum(strengths.values(), np.zeros(len(units), np.float32))
        is_next = (linked != 0) & self.allowed[units]
        for passed in path:
            is_next &= units != passed
        [onward] = is_next.nonzero()
        chosen = onward[best((linked + rest[units] + self.matches[units])[onward], CANDIDATES)]
        units = units[chosen]
        asked, here = self._question.vector, reader.unit_vectors[last]
        beyond = np.vecdot(reader.unit_vectors[units], asked - (asked @ here) * here)
        gains = {
            "rest_of_words": rest[units],
            "rest_of_meaning": _scaled(np.maximum(beyond, 0)),
            "hybrid": self._hybrid_of(units),
        }
        is_chosen = np.zeros(self._count, bool)
        is_chosen[units] = True
        [found] = is_chosen.take(holders).nonzero()
        # The entity that a text unit is about explains the step best.
        found = found[np.lexsort((rare[places[found]], about[found]))]
        by_unit = dict(zip(holders[found].tolist(), entities[places[found]].tolist(), strict=True))
        via = np.array([by_unit.get(unit, -1) for unit in units.tolist()], np.int64)
        return Step(units, {name: link[chosen] for name, link in strengths.items()}, gains, via)

    def _ties_of(self, unit: int) -> _Ties:
        if unit not in self._ties:
            held = set(self._reader.words_of(unit).tolist())
            matched = frozenset(held.intersection(self._weights))
            words = np.fromiter(held - matched, np.int64)
            words.sort()
            links = {"words": self._word_links(unit, words), "subject": self._subjects_spelt_by(words)}
            self._ties[unit] = _Ties(matched, links)
        return self._ties[unit]

    def _rest(self, matched: frozenset[int]) -> Scores:
        """The match with the question's other terms."""
        if matched not in self._rests:
            others = sorted(set(self._terms.tolist()) - matched)
            self._rests[matched] = self._bm25(np.array(others, np.int64))
        return self._rests[matched]

    def _bm25(self, terms: Rows, with_grams: bool = False) -> Scores:
        reader, grams = self._reader, self._question.grams
        scores = self._summed(terms, [self._weights[owner] for owner in terms.tolist()])
        if reader.languages.stemmed:
            # A mean, so that a text unit with stems and n-grams has no edge on one without.
            mean = scores / 2
            if with_grams:
                mean = (mean + self._summed(reader.unit_terms.find(grams), [*grams.values()]) / _GRAMS) / 2
            scores = np.where(reader.languages.units_with_stems, mean, scores)
        scores *= self.allowed
        scores /= max(float(scores.max(initial=0)), _TINY)
        return scores

    def _summed(self, terms: Rows, weights: list[float]) -> Scores:
        return self._reader.unit_terms.lists.summed(terms, self._count, np.array(weights, np.float32))

    def _linking_entities(self, path: Sequence[int]) -> tuple[Rows, Scores]:
        """Those of the path's last text unit that lead on, and how rare each is."""
        reader, lists = self._reader, self._reader.entity_units
        entities = reader.unit_entities[path[-1]][0]
        entities = entities[lists.sizes[entities] <= _COMMON_ENTITY]
        # What the question names, or the path has come by, leads nowhere new.
        new = (1 - self._named[entities]) * np.where(reader.is_term[entities], _PLAIN_WORD, 1)
        for earlier in path[:-1]:
            new[_among(entities, reader.unit_entities[earlier][0])] = 0
        rare = new / np.sqrt(np.maximum(lists.sizes[entities] - 1, 1))
        return entities[rare > 0], rare[rare > 0]

    def _word_links(self, unit: int, words: Rows) -> Links:
        """Rare words link too: "Des Moines, Iowa" to "Des Moines", and text in which no name was found."""
        reader = self._reader
        words = words[reader.unit_terms.lists.sizes[words] <= _COMMON_WORD]
        places, units, scores = reader.unit_terms.lists.gather(words)
        entities = reader.unit_entities[unit][0]
        in_name = _among(words, reader.entity_terms[entities[~reader.is_term[entities]]])
        shared = scores * np.where(in_name, 1, _PLAIN_WORD)[places]
        units, groups = distinct(units, self._count)
        return units, _scaled(np.bincount(groups, shared) * (units != unit))

    def _subjects_spelt_by(self, terms: Rows) -> Links:
        """For the documents whose title or opening name these terms spell."""
        reader = self._reader
        spelt = reader.subjects.summed(terms, len(reader.subject_units))
        is_many = reader.subjects.sizes[terms].sum() > _MOST_SUBJECTS
        [subjects] = (spelt > (_HARDLY_SPELT if is_many else 0)).nonzero()
        # Half of a name is mostly another name, and a subject of common words is spelt by chance.
        whole = np.square(np.square(spelt[subjects]))
        telling = np.minimum(reader.subject_rarity[subjects] / (1.5 * self._rarest), 1)
        return reader.subject_units[subjects], whole * telling


def _most(rows: Rows, values: Scores, count: int) -> Scores:
    most = np.zeros(count, np.float32)
    np.maximum.at(most, rows, values.astype(np.float32))
    return most


def _joined(links: dict[str, Links], count: int) -> tuple[Rows, dict[str, Scores]]:
    """The text units that have a link of any kind, in order, and for each kind how strong it is."""
    units, places = distinct(np.concatenate([units for units, _ in links.values()]), count)
    strengths = {}
    for name, (own, values) in links.items():
        strengths[name], places = _most(places[: len(own)], values, len(units)), places[len(own) :]
    return units, strengths


def _among(rows: Rows, others: Rows) -> Mask:
    """For a few hundred rows, a set is several times quicker than `np.isin`."""
    return np.fromiter(map(set(others.tolist()).__contains__, rows.tolist()), bool, len(rows))


def _scaled(scores: NDArray[Any]) -> Scores:
    return np.asarray(scores / max(float(scores.max(initial=0)), _TINY))
