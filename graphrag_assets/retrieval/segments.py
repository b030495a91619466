"""Segments joined into one index: what no shard can know alone is worked out here, when it is opened.

A row is now a position in the whole table, and a term's number its place among all the sorted hashes.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from graphrag_assets.locking import locked_property
from graphrag_assets.nlp.language import ENGLISH, UNKNOWN, detect_among
from graphrag_assets.nlp.stems import has_stems
from graphrag_assets.retrieval.lists import Lists, Mask, Rows, Scores, Vocabulary, places_in, starts_of
from graphrag_assets.retrieval.writer import Segment

Segments = Sequence[Segment]
_K1 = 1.2
"""How soon more uses of a term stop counting in BM25. This is Lucene's default."""
_B = 0.75
"""How far BM25 holds its length against a text. This is Lucene's default too."""
_LONGEST_SUBJECT = 24
"""A title of more terms is a sentence, and names no subject."""
_EXPECTED = 0.05
"""A question is expected in a language that has this share of the text units."""


class Texts:
    """For each term, the texts that hold it and its BM25 score in each, by Lucene's formula."""

    def __init__(self, segments: Segments) -> None:
        keys, numbers = np.unique(_joined(segments, "keys"), return_inverse=True)
        self._numbers = np.split(numbers.astype(np.int32), _firsts(segments, "keys")[1:-1])
        self._firsts = _firsts(segments, "lengths")
        self._words = [segment.get("words", np.empty(0, np.int32)) for segment in segments]
        lengths = _joined(segments, "lengths").astype(np.int64)
        self._word_starts, count = starts_of(_joined(segments, "word_counts")), len(lengths)
        holders = np.bincount(numbers, _joined(segments, "sizes"), len(keys)).astype(np.int64)
        self.rarity = np.log((count + 1) / (holders + 0.5))
        weight = np.log1p((count - holders + 0.5) / (holders + 0.5))
        damping = _K1 * (1 - _B + _B * (lengths * count / max(lengths.sum(), 1)))
        starts = starts_of(holders)
        rows, scores, ends = (
            np.empty(starts[-1], np.int32),
            np.empty(starts[-1], np.float32),
            starts[:-1].copy(),
        )
        # Each segment's lists are appended to those so far, which keeps rows in order with no sorting.
        for segment, terms, first in zip(segments, self._numbers, self._firsts, strict=False):
            sizes, uses = segment["sizes"].astype(np.int64), segment["uses"]
            places = np.repeat(ends[terms] - starts_of(sizes)[:-1], sizes) + np.arange(len(uses))
            rows[places] = held = segment["rows"].astype(np.int64) + first
            scores[places] = np.repeat(weight[terms], sizes) * uses / (uses + damping[held])
            ends[terms] += sizes
        self.vocabulary = Vocabulary(keys, Lists(starts, rows, scores), count)

    def words_of(self, row: int) -> Rows:
        segment = np.searchsorted(self._firsts, row, side="right") - 1
        start, end = self._word_starts[row : row + 2] - self._word_starts[self._firsts[segment]]
        words: Rows = self._numbers[segment][self._words[segment][start:end]]
        return words

    def known(self, segments: Segments, name: str) -> tuple[Rows, Rows]:
        """Of some groups of terms, those that the texts hold: each one's group and number."""
        numbers = places_in(self.vocabulary.keys, _joined(segments, f"{name}_keys"))
        return _groups(segments, name)[numbers >= 0], numbers[numbers >= 0]


class Languages:
    """The languages of a collection's text units. Text in no known language counts as English."""

    def __init__(self, codes: NDArray[Any]) -> None:
        distinct, self._of_units, counts = np.unique(codes, return_inverse=True, return_counts=True)
        self._names: list[str] = distinct.astype("<u4").view("S4").astype(str).tolist()
        self._expected = [self._names[place] for place in np.argsort(-counts, kind="stable")][
            : np.count_nonzero(counts >= _EXPECTED * len(codes))
        ]
        self.stemmed = list(filter(has_stems, self._names))

    def of_question(self, text: str) -> str:
        """A question that shows no language is in the commonest language, unless English is expected."""
        if (language := detect_among(text, self._expected)) != UNKNOWN:
            return language
        return self._expected[0] if self._expected and ENGLISH not in self._expected else ENGLISH

    def of_unit(self, unit: int) -> str:
        return self._names[int(self._of_units[unit])]

    def units_in(self, language: str) -> Mask:
        return self._among([name == language for name in self._names])

    @locked_property
    def units_with_stems(self) -> Mask:
        return self._among(list(map(has_stems, self._names)))

    def _among(self, chosen: list[bool]) -> Mask:
        return np.array(chosen, bool)[self._of_units]


def unit_documents(units: Segments) -> Rows:
    return _shifted(units, "documents", starts_of(_joined(units, "document_count")))


def unit_languages(units: Segments) -> Languages:
    return Languages(_joined(units, "languages"))


def mention_lists(units: Segments, entities: Segments) -> tuple[Lists, Lists]:
    """Each text unit's entities and each entity's text units, weighed by how far the unit is about it."""
    ids, titles = _joined(entities, "ids"), _joined(units, "titles")
    order = np.argsort(ids)
    places = places_in(ids[order], _joined(units, "mention_entities"))
    known = places >= 0
    unit, entity = _shifted(units, "mention_units", _firsts(units, "lengths"))[known], order[places[known]]
    is_title = _joined(units, "mention_is_title")[known] | (
        _joined(entities, "titles")[entity] == titles[unit]
    )
    about = np.where(is_title, 1.0, 0.7 * _joined(units, "mention_opens")[known])
    about *= (1 + _joined(units, "is_first")[unit]) / 2
    return Lists.of(unit, entity, about, len(titles)), Lists.of(entity, unit, about, len(ids))


def entity_names(entities: Segments) -> Vocabulary:
    keys, owners = np.unique(_joined(entities, "name_keys"), return_inverse=True)
    lists = Lists.of(owners, _groups(entities, "name"), np.ones(len(owners)), len(keys))
    return Vocabulary(keys, lists, int(_firsts(entities, "ids")[-1]))


def rarest_terms(entities: Segments, texts: Texts) -> Rows:
    """The term by which each entity is spotted in a text, or -1."""
    rows, numbers = texts.known(entities, "term")
    order = np.lexsort((numbers, -texts.rarity[numbers], rows))
    spotted, firsts = np.unique(rows[order], return_index=True)
    rarest = np.full(_firsts(entities, "ids")[-1], -1, np.int32)
    rarest[spotted] = numbers[order[firsts]]
    return rarest


def subject_lists(units: Segments, texts: Texts) -> tuple[Lists, Rows, Scores]:
    """For each term, its share of each subject; then each subject's text unit, and its rarity.

    These link passages even where a name was missed, or is spelt with a word more or less.
    """
    homes = _shifted(units, "subject_units", _firsts(units, "lengths"))
    subjects, numbers = texts.known(units, "subject")
    short = np.bincount(subjects)[subjects] <= _LONGEST_SUBJECT
    subjects, numbers = subjects[short], numbers[short]
    rarity = np.bincount(subjects, texts.rarity[numbers], len(homes))
    shares = texts.rarity[numbers] / rarity[subjects]
    return Lists.of(numbers, subjects, shares, len(texts.rarity)), homes, rarity.astype(np.float32)


def _joined(segments: Segments, name: str) -> NDArray[Any]:
    return np.concatenate([segment[name] for segment in segments])


def _firsts(segments: Segments, name: str) -> Rows:
    """Where each segment's items start in the joined array."""
    return starts_of(np.array([len(segment[name]) for segment in segments]))


def _shifted(segments: Segments, name: str, firsts: Rows) -> Rows:
    """Rows of a shard as rows of the whole table."""
    rows: Rows = _joined(segments, name) + np.repeat(firsts[:-1], np.diff(_firsts(segments, name)))
    return rows


def _groups(segments: Segments, name: str) -> Rows:
    sizes = _joined(segments, f"{name}_sizes")
    return np.repeat(np.arange(len(sizes)), sizes)
