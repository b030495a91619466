"""Sentences as weighted words, to find those that say the same.

Words do this better than sentence vectors, which join whatever is on one topic. They also cost next to
nothing, and work with any embedder and in any language.
"""

import math
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, pairwise

import numpy as np

from graphrag_assets.nlp.lexicon import FOREIGN_FUNCTION, FUNCTION
from graphrag_assets.nlp.terms import terms
from graphrag_assets.query.citations.quotes import Quote, Quoter
from graphrag_assets.query.methods.lazy.opposites import are_opposed, is_denied
from graphrag_assets.query.methods.points import NEGATIONS
from graphrag_assets.query.methods.relevance import subject_terms
from graphrag_assets.retrieval.lists import Lists
from graphrag_assets.retrieval.question import Question
from graphrag_assets.retrieval.reader import Reader, Scores
from graphrag_assets.retrieval.timeline import timeline

_FILLERS = """
    actually bit d get go going gonna got guess just kind know like little ll lot m maybe mean okay pretty re
    really right said say sort stuff thing think uh um ve want way well yeah
"""
_SMALL_WORDS = frozenset(terms(" ".join([*FUNCTION, *FOREIGN_FUNCTION, _FILLERS]))) - NEGATIONS
_LINK_TARGET = re.compile(r"(?<=\])\([^()\s]*\)|<a name=[^>]*>|https?://\S+")
_ITEM_MARK = re.compile(r"(?:[-*+•]|\d{1,2}\\?[.)])\s+")
_FIGURE_OR_WORD = re.compile(r"\d+(?:[.,]\d+)*|[^\W\d]\w*")
_FEWEST_TERMS, _FEWEST_SHARED = 3, 4
_BRIEF = 3
"""A passage of no more sentences is a row or a note, in which two words may be the whole point."""
_FEW = 20
"""Added to the number of passages, so that a word counts even if all of a small collection holds it."""
_BEYOND_CHANCE, _MOST = 2.0, 0.75
"""Shared words must weigh as much as two of the rarest, or be most of the sentence."""
_SAME_WORDING, _LONGEST_LABEL = 0.6, 60


@dataclass(frozen=True, eq=False)
class Sentence:
    quote: Quote
    document: int
    text: str
    """Without the targets of its links."""
    terms: frozenset[str]
    period: int
    """That of its document, if that reports on one. Otherwise 0."""

    @cached_property
    def figures(self) -> dict[str, str]:
        """Each with the word before it."""
        pieces = ["", *_FIGURE_OR_WORD.findall(self.text.lower())]
        return {word.replace(",", ""): before for before, word in pairwise(pieces) if word[0].isdigit()}


def sentence_at(quote: Quote, reader: Reader, quoter: Quoter, known: Iterable[str] = ()) -> Sentence:
    """Without a speaker's label or a list's mark before it. `known` saves finding its terms again."""
    written = quoter.text(quote)
    label, colon, rest = written.partition(":")
    if colon and rest.strip() and len(label) < _LONGEST_LABEL and label == quoter.place(quote).speaker:
        quote = replace(quote, start=quote.end - len(rest.lstrip()))
    elif mark := _ITEM_MARK.match(written):
        quote = replace(quote, start=quote.start + mark.end())
    text = _LINK_TARGET.sub("", quoter.text(quote))
    held = frozenset(known if known and text == written else terms(text)) - _SMALL_WORDS
    periods = timeline(reader)
    period = int(periods.times[quote.unit]) if periods.reports[quote.unit] else 0
    return Sentence(quote, int(reader.unit_documents[quote.unit]), text, held, period)


def statements_in(units: Iterable[int], reader: Reader, quoter: Quoter, question: Question) -> list[Sentence]:
    """Their sentences, without headings, code, questions, scraps and the words of other speakers."""
    speakers, subject = question.hints.speakers, subject_terms(question)
    found: list[Sentence] = []
    for unit in units:
        own = [
            sentence_at(each.quote, reader, quoter, each.terms)
            for each in quoter.sentences(unit)
            if each.block.kind not in ("heading", "code") and (not speakers or each.speaker in speakers)
        ]
        told = [sentence for sentence in own if not sentence.text.endswith(("?", "？"))]
        if len(quoter.sentences(unit)) > _BRIEF:
            found += [sentence for sentence in told if len(sentence.terms) >= _FEWEST_TERMS]
        else:
            kept = [s for s in told if len(s.terms) >= _FEWEST_TERMS or not s.terms.isdisjoint(subject)]
            found += kept or [sentence for sentence in own if sentence.terms]
    return found


def conflict(one: Sentence, other: Sentence) -> bool:
    """Whether like words hide another statement: with other figures, for another period, or opposed."""
    if min(len(one.terms), len(other.terms)) < 2 and one.terms != other.terms:
        return True
    ours, theirs = one.figures, other.figures
    if (ours or theirs) and one.period and other.period and one.period != other.period:
        return True
    if ours and theirs and ours.keys().isdisjoint(theirs):
        return True
    places = {before for figure, before in ours.items() if figure not in theirs}
    if any(before in places for figure, before in theirs.items() if figure not in ours):
        return True
    if len(one.terms & other.terms) < _SAME_WORDING * min(len(one.terms), len(other.terms)):
        return False
    return is_denied(one.text) != is_denied(other.text) or are_opposed(one.terms, other.terms)


class SentenceIndex:
    """A row is a position in `sentences`."""

    def __init__(self, sentences: Sequence[Sentence], reader: Reader) -> None:
        self.sentences, self._vocabulary = sentences, reader.unit_terms
        self._weights: dict[str, float] = {}
        # Sorted, so that sums do not depend on the order of a set.
        keys = [key for sentence in sentences for key in sorted(sentence.terms)]
        self._weigh(keys)
        self._owners = {key: owner for owner, key in enumerate(self._weights)}
        owners = np.array([self._owners[key] for key in keys], np.int64)
        rows = np.repeat(np.arange(len(sentences)), [len(sentence.terms) for sentence in sentences])
        weights = np.array(list(self._weights.values()))[owners]
        lengths = np.sqrt(np.bincount(rows, weights**2, len(sentences)))
        self._lists = Lists.of(owners, rows, weights / lengths[rows], len(self._owners))

    def similarity(self, group: Sequence[Sentence], to: Sentence) -> Scores:
        """Each row's mean cosine with a group. It is 0 if the words it shares with `to` may be chance."""
        self._weigh(chain(to.terms, *(sentence.terms for sentence in group)))
        centre = Counter[str]()
        for sentence in group:
            own = {key: self._weights[key] for key in sorted(sentence.terms)}
            scale = math.hypot(*own.values()) * len(group)
            centre.update({key: weight / scale for key, weight in own.items()})
        known = [key for key in centre if key in self._owners]
        places, rows, weights = self._lists.gather(np.array([self._owners[key] for key in known], np.int64))

        def summed(values: Sequence[float], factors: Scores | float = 1.0) -> Scores:
            each = np.array(values, float)[places] * factors
            return np.bincount(rows, each, len(self.sentences)).astype(np.float64)

        # The more passages there are, the more words two unrelated sentences may have in common.
        whole = sum(self._weights[key] for key in sorted(to.terms))
        needed = min(_BEYOND_CHANCE * math.log(self._vocabulary.count + _FEW), _MOST * whole)
        is_sure = summed([self._weights[key] * (key in to.terms) for key in known]) >= needed
        is_sure &= summed([key in to.terms for key in known]) >= min(_FEWEST_SHARED, len(to.terms))
        return np.asarray(summed([centre[key] for key in known], weights) * is_sure)

    def rarity(self, sentence: Sentence) -> float:
        """The mean weight of its words, up to 1. A vague sentence has only common ones."""
        self._weigh(sentence.terms)
        total = sum(self._weights[key] for key in sorted(sentence.terms))
        return total / max(len(sentence.terms), 1) / math.log(self._vocabulary.count + _FEW)

    def _weigh(self, keys: Iterable[str]) -> None:
        """By their inverse document frequency."""
        if new := [key for key in dict.fromkeys(keys) if key not in self._weights]:
            owners = self._vocabulary.find(new)
            holders = np.ones(len(new))
            holders[owners >= 0] = self._vocabulary.lists.sizes[owners[owners >= 0]]
            rarity = np.log((self._vocabulary.count + _FEW) / holders)
            self._weights |= zip(new, rarity.tolist(), strict=True)
