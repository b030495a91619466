"""What speaks for a text unit: as a place to start from, and as the next step of a path.

Every signal lies between 0 and 1, whatever the corpus's size and the embedder's range.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from graphrag_assets.retrieval.question import Name, Question
from graphrag_assets.retrieval.reader import Mask, Reader, Rows, Scores, best, per_reader
from graphrag_assets.retrieval.timeline import timeline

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
_PLAIN_WORD = 0.2
"""What a shared word or concept counts for, beside a word of a name."""
_GRAMS = 5
"""About how many n-grams a word has."""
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
    links: dict[str, Scores]
    """How the others tie it to every text unit."""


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


class Signals:
    def __init__(self, question: Question, reader: Reader, allowed: Mask | None) -> None:
        hints, follow_up, question = question.hints, question.follow_up, question.own
        self._question, self._reader = question, reader
        self._count = len(reader.unit_documents)
        self._rarest = np.log(self._count + 2)
        self.allowed = self._filtered = np.ones(self._count, bool) if allowed is None else allowed
        owners = reader.unit_terms.find(question.weights)
        self._terms = owners[owners >= 0]
        self._weights = dict(zip(owners.tolist(), question.weights.values(), strict=True))
        self._named = np.zeros(reader.names.count, np.float32)
        self._named[list(question.named)] = list(question.named.values())
        self._ties: dict[int, _Ties] = {}
        self._rests: dict[frozenset[int], Scores] = {}
        self.words = self._bm25(self._terms, with_grams=True)
        similarity = reader.similarities("text_unit", question.vector)
        known = similarity != 0
        above = known * (similarity - (similarity[known].mean() if known.sum() > 1 else 0))
        self.meaning = _scaled(np.maximum(above, 0) * self.allowed)
        # A text unit with no vector is judged by its words alone.
        share = known * np.where(reader.languages.units_in(question.language), 0.5, _MEANING_ACROSS_LANGUAGES)
        self.hybrid = (1 - share) * self.words + share * self.meaning
        if follow_up:
            earlier = Signals(follow_up.earlier, reader, allowed)
            self.words = _scaled(self.words + follow_up.weight * earlier.words)
            self.hybrid = _scaled(self.hybrid + follow_up.weight * earlier.hybrid)
        self.penalty = sum((_ELSEWHERE * (fit.max() - fit) for fit in hints.fits), np.zeros(self._count))
        """What each text unit lacks of the credit for fitting every hint."""
        doubts = np.zeros(self._count) if hints.other_versions is None else hints.other_versions
        # A filter may allow only an earlier version.
        self.penalty += _ELSEWHERE * np.maximum(doubts - doubts[self.allowed].min(initial=1), 0)
        self.matches = np.where(self.allowed, self.hybrid - self.penalty, -np.inf)
        """Higher is better. For a text unit that fits the hints, it is `hybrid`."""
        times = timeline(reader).times if hints.order == "latest" else None
        self.allowed = self.allowed.copy()
        # The latest version may be the one without a date.
        merits = self.matches if times is None else np.where(doubts > 0, -1, times)
        self.allowed[_copies(reader).spare(merits, self._filtered)] = False
        self.newest = [] if times is None else self._newest_rivals(times)
        """For a question on how things stand now, the newest text units that rival the best match."""
        # They draw level with the best match, and take nothing from it.
        self.matches[self.newest] = self.matches.max(initial=0)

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
        reader, named = self._reader, np.flatnonzero(self._named)
        places, units, about = reader.entity_units.gather(named)
        # A name that is in every text unit tells none of them apart.
        specific = 1 - np.log(np.maximum(reader.entity_units.sizes[named] - 1, 1)) / self._rarest
        about_named = self._most(units, about * (self._named[named] * specific)[places])
        return {
            "hybrid": self.hybrid,
            "subject": np.maximum(about_named, self._subjects_spelt_by(self._terms)),
        }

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
        links = {"entity": self._most(holders, rare[places]), **self._ties_of(last).links}
        rest = self._rest(frozenset().union(*(self._ties_of(unit).matched for unit in path)))
        linked = links["entity"] + links["words"] + links["subject"]
        is_next = (linked != 0) & self.allowed
        is_next[list(path)] = False
        [units] = is_next.nonzero()
        units = units[best((linked + rest + self.matches)[units], CANDIDATES)]
        asked, here = self._question.vector, reader.unit_vectors[last]
        beyond = np.vecdot(reader.unit_vectors[units], asked - (asked @ here) * here)
        gains = {
            "rest_of_words": rest[units],
            "rest_of_meaning": _scaled(np.maximum(beyond, 0)),
            "hybrid": self.hybrid[units],
        }
        via = np.full(self._count, -2)
        via[units] = -1
        [found] = (via[holders] == -1).nonzero()
        # The entity that a text unit is about explains the step best.
        found = found[np.lexsort((rare[places[found]], about[found]))]
        via[holders[found]] = entities[places[found]]
        return Step(units, {name: link[units] for name, link in links.items()}, gains, via[units])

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
        return _scaled(scores * self.allowed)

    def _summed(self, terms: Rows, weights: list[float]) -> Scores:
        places, units, scores = self._reader.unit_terms.lists.gather(terms)
        return np.bincount(units, scores * np.array(weights)[places], self._count).astype(np.float64)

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

    def _word_links(self, unit: int, words: Rows) -> Scores:
        """Rare words link too: "Des Moines, Iowa" to "Des Moines", and text in which no name was found."""
        reader = self._reader
        words = words[reader.unit_terms.lists.sizes[words] <= _COMMON_WORD]
        places, units, scores = reader.unit_terms.lists.gather(words)
        entities = reader.unit_entities[unit][0]
        in_name = _among(words, reader.entity_terms[entities[~reader.is_term[entities]]])
        shared = scores * np.where(in_name, 1, _PLAIN_WORD)[places]
        links = np.bincount(units, shared, self._count)
        links[unit] = 0
        return _scaled(links)

    def _subjects_spelt_by(self, terms: Rows) -> Scores:
        """For the documents whose title or opening name these terms spell."""
        reader = self._reader
        _, held, shares = reader.subjects.gather(terms)
        spelt = np.bincount(held, shares)
        [subjects] = (spelt > 0).nonzero()
        # Half of a name is mostly another name, and a subject of common words is spelt by chance.
        whole = np.square(np.square(spelt[subjects]))
        telling = np.minimum(reader.subject_rarity[subjects] / (1.5 * self._rarest), 1)
        return self._most(reader.subject_units[subjects], whole * telling)

    def _most(self, units: Rows, values: Scores) -> Scores:
        most = np.zeros(self._count)
        np.maximum.at(most, units, values.astype(np.float64))
        return most


def _among(rows: Rows, others: Rows) -> Mask:
    """For a few hundred rows, a set is several times quicker than `np.isin`."""
    return np.fromiter(map(set(others.tolist()).__contains__, rows.tolist()), bool, len(rows))


def _scaled(scores: NDArray[Any]) -> Scores:
    return np.asarray(scores / max(float(scores.max(initial=0)), 1e-9))
