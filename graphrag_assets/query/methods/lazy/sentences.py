"""Sentences as weighted words, to find those that say the same.

Words do this better than sentence vectors, which join whatever is on one topic. They also cost next to
nothing, and work with any embedder and in any language.
"""

import math
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, pairwise

import numpy as np

from graphrag_assets.query.citations.quotes import Quote, Quoter
from graphrag_assets.query.methods.points import NEGATIONS
from graphrag_assets.search.lists import Lists
from graphrag_assets.search.reader import Reader, Scores
from graphrag_assets.text.lexicon import FOREIGN_FUNCTION, FUNCTION
from graphrag_assets.text.terms import terms

Weights = Mapping[str, float]
_SMALL_WORDS = frozenset(terms(" ".join(FUNCTION | FOREIGN_FUNCTION)))
_LINK_TARGET = re.compile(r"(?<=\])\([^()\s]*\)|<a name=[^>]*>|https?://\S+")
_FIGURE_OR_WORD = re.compile(r"\d+(?:[.,]\d+)*|[^\W\d]\w*")
_FEWEST_TERMS, _FEWEST_SHARED = 3, 4
_BASE_WEIGHT = 1.0
"""What a word weighs that every passage holds."""
_SAME_WORDING = 0.6


@dataclass(frozen=True, eq=False)
class Sentence:
    quote: Quote
    document: int
    text: str
    """Without the targets of its links."""
    terms: frozenset[str]

    @cached_property
    def figures(self) -> dict[str, str]:
        """Each with the word before it."""
        pieces = ["", *_FIGURE_OR_WORD.findall(self.text.lower())]
        return {word.replace(",", ""): before for before, word in pairwise(pieces) if word[0].isdigit()}


def sentence_at(quote: Quote, reader: Reader, quoter: Quoter, known: Iterable[str] = ()) -> Sentence:
    """`known` saves finding its terms again."""
    text, links = _LINK_TARGET.subn("", quoter.text(quote))
    held = frozenset(known if known and not links else terms(text)) - _SMALL_WORDS
    return Sentence(quote, int(reader.unit_documents[quote.unit]), text, held)


def statements_in(
    units: Iterable[int], reader: Reader, quoter: Quoter, speakers: Sequence[str]
) -> list[Sentence]:
    """Their sentences, without headings, code, questions and the words of other speakers."""
    found = (
        sentence_at(each.quote, reader, quoter, each.terms)
        for unit in units
        for each in quoter.sentences(unit)
        if each.block.kind not in ("heading", "code") and (not speakers or each.speaker in speakers)
    )
    return [s for s in found if len(s.terms) >= _FEWEST_TERMS and not s.text.endswith(("?", "？"))]


def conflict(one: Sentence, other: Sentence) -> bool:
    """Whether like words hide another statement: with other figures, or denied."""
    ours, theirs = one.figures, other.figures
    if ours and theirs and ours.keys().isdisjoint(theirs):
        return True
    places = {before for figure, before in ours.items() if figure not in theirs}
    if any(before in places for figure, before in theirs.items() if figure not in ours):
        return True
    is_denied = NEGATIONS.isdisjoint(one.terms) != NEGATIONS.isdisjoint(other.terms)
    return is_denied and len(one.terms & other.terms) >= _SAME_WORDING * min(len(one.terms), len(other.terms))


class SentenceIndex:
    """A row is a position in `sentences`."""

    def __init__(self, sentences: Sequence[Sentence], reader: Reader) -> None:
        self.sentences, self._reader = sentences, reader
        # Sorted, so that sums do not depend on the order of a set.
        held = [sorted(sentence.terms) for sentence in sentences]
        self._rarity = reader.unit_terms.rarity(chain.from_iterable(held))
        self._owners = {key: owner for owner, key in enumerate(self._rarity)}
        self._sizes = np.array(list(map(len, held)), np.int64)
        owners = np.array([self._owners[key] for key in chain.from_iterable(held)], np.int64)
        rows = np.repeat(np.arange(len(held)), self._sizes)
        weights = _BASE_WEIGHT + np.array(list(self._rarity.values()))[owners]
        lengths = np.sqrt(np.bincount(rows, weights**2, len(held)))
        self._lists = Lists.of(owners, rows, weights / lengths[rows], len(self._owners))

    def centre(self, sentences: Sequence[Sentence]) -> Weights:
        """The mean of their vectors. Its product with a sentence's is that one's mean cosine with them."""
        total = Counter[str]()
        for sentence in sentences:
            if unknown := [key for key in sentence.terms if key not in self._rarity]:
                self._rarity |= self._reader.unit_terms.rarity(unknown)
            own = {key: _BASE_WEIGHT + self._rarity[key] for key in sorted(sentence.terms)}
            scale = math.hypot(*own.values()) * len(sentences)
            total.update({key: weight / scale for key, weight in own.items()})
        return total

    def similarity(self, centre: Weights, to: Sentence) -> Scores:
        """For each row. It is 0 without several words of `to`, since one rare word can make a high cosine."""
        known = [key for key in centre if key in self._owners]
        places, rows, weights = self._lists.gather(np.array([self._owners[key] for key in known], np.int64))
        count = len(self.sentences)
        cosines = np.bincount(rows, weights * np.array([centre[key] for key in known])[places], count)
        shared = np.bincount(rows, np.array([key in to.terms for key in known])[places], count)
        return np.asarray(cosines * (shared >= min(_FEWEST_SHARED, len(to.terms))))
