"""Lazy search without a model: the best sentences, each beside the similar ones of other documents.

Words find these better than vectors, which join whatever is on one topic. A group only orders the answer:
each sentence is shown in its own words.
"""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from graphrag_assets.evidence.quotes import Quote
from graphrag_assets.evidence.scorer import PLAINLY, UNRELATED, Match, Scorer, Wanted, figures, prose
from graphrag_assets.nlp.terms import term, words
from graphrag_assets.retrieval.lists import Lists
from graphrag_assets.retrieval.reader import Mask, Scores

_ALIKE = 0.35
"""The cosine of their words from which two sentences are similar."""
_SHARED_TERMS = 4
"""Fewer may be chance, unless they are all that a sentence has."""
_FEW = 20
"""It is added to the number of passages, so that a word counts even if all of a small collection holds it."""
_SEEDS = 400
"""So many of the best sentences may start a group."""
_EMBEDDED = 40
"""So many of the best groups are also compared with the question by meaning."""
_WORDS_WORTH = 0.25
"""What a sentence's own words count for, beside its passage's score and its meaning, which count 1 each."""
_SHOWN = 12
_CLOSEST = 5
"""So many groups may lead by their share of the question alone."""
_WIDELY = 5
"""More documents than this no longer raise a group, or the collection's commonplaces would lead."""
_WORTH_SHOWING = 0.5
"""The share of the best group's relevance from which another is shown."""
_DENIAL = re.compile(
    r"\b(?:no|not|never|none|nor|without|cannot|nicht|nie|kein(?:e[mnrs]?)?|ohne|pas|jamais|nunca|não|не)\b"
    r"|n['’]t\b|[不没未]",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class _Facts:
    """What two sentences in like words may still differ in."""

    figures: frozenset[str]
    is_denied: bool
    names: frozenset[str]
    terms: frozenset[str]

    def differ(self, other: "_Facts") -> bool:
        has_other_names = bool(self.names - other.terms and other.names - self.terms)
        return self.figures != other.figures or self.is_denied != other.is_denied or has_other_names


def similar_groups(scorer: Scorer, wanted: Wanted, priors: dict[Quote, float]) -> list[list[Match]]:
    """The best groups first. Each has one sentence from a document, and its most typical one leads."""
    matches = scorer.by_words(wanted, priors)
    groups = sorted(_Grouping(scorer, matches).groups(), key=lambda group: -_merit(group))
    closest = sorted(groups, key=lambda group: -_share(group))[:_CLOSEST]
    groups = closest + [group for group in groups[:_EMBEDDED] if group not in closest]
    groups = [[*scorer.with_meaning(wanted, group[:1]), *group[1:]] for group in groups]
    # A good passage has sentences on other things too.
    groups = [
        g for g in groups if g[0].meaning >= UNRELATED or any(1 in m.held.values() for m in g)
    ] or groups
    least = _WORTH_SHOWING * max(map(_relevance, groups), default=0)
    groups = sorted((g for g in groups if _relevance(g) >= least), key=lambda group: -_merit(group))
    # What many documents share must not bury the few sentences that plainly hold more of the question.
    usual = max(map(_share, groups[:1]), default=0)
    leading = [group for group in groups if _share(group) > usual + PLAINLY][:_CLOSEST]
    return (leading + [group for group in groups if group not in leading])[:_SHOWN]


def _share(group: Sequence[Match]) -> float:
    return max(match.share for match in group)


def _relevance(group: Sequence[Match]) -> float:
    return float(np.mean([match.prior + _WORDS_WORTH * match.share for match in group])) + group[0].meaning


def _merit(group: Sequence[Match]) -> float:
    # Two documents are too often one that quotes the other.
    return _relevance(group) * max(1, min(len(group), _WIDELY) / 2)


class _Grouping:
    def __init__(self, scorer: Scorer, matches: Sequence[Match]) -> None:
        self._quoter, self._matches = scorer.quoter, matches
        self._terms = [sorted(set(scorer.readings(m.quote.unit)[m.quote].own)) for m in matches]
        self._facts: dict[int, _Facts] = {}
        vocabulary = scorer.quoter.reader.unit_terms
        self._owners = {key: n for n, key in enumerate(dict.fromkeys(k for own in self._terms for k in own))}
        holders = np.array(
            [max(len(vocabulary.lists[owner][0]), 1) for owner in vocabulary.find(self._owners)]
        )
        self._weights = np.log((vocabulary.count + _FEW) / holders)
        owners = np.array([self._owners[key] for own in self._terms for key in own], np.int64)
        rows = np.repeat(np.arange(len(matches)), [len(own) for own in self._terms])
        self._lengths = np.sqrt(np.bincount(rows, self._weights[owners] ** 2, len(matches)))
        self._lists = Lists.of(owners, rows, self._weights[owners] / self._lengths[rows], len(self._owners))

    def groups(self) -> Iterator[list[Match]]:
        free = np.ones(len(self._matches), bool)
        for seed in range(min(_SEEDS, len(free))):
            while free[seed] and self._terms[seed]:
                rows = self._around([seed], seed, free)
                if len(rows) > 2:
                    # The seed may lie at the edge of its group, so that is drawn again around its middle.
                    middle = rows[int(self._similarity(rows, seed)[rows].round(6).argmax())]
                    rows = self._around(rows, middle, free)
                free[rows] = False
                documents = self._quoter.reader.unit_documents
                firsts = {int(documents[self._matches[row].quote.unit]): row for row in reversed(rows)}
                yield [self._matches[row] for row in rows if row in firsts.values()]

    def _around(self, group: Sequence[int], first: int, free: Mask) -> list[int]:
        """The free sentences that are like a group, and that differ from no other in their facts."""
        scores = (self._similarity(group, first) * free).round(6)
        chosen = [first]
        for row in sorted(np.flatnonzero(scores >= _ALIKE).tolist(), key=lambda row: -scores[row]):
            if row != first and not any(
                self._facts_of(row).differ(self._facts_of(other)) for other in chosen
            ):
                chosen.append(row)
        return chosen

    def _similarity(self, group: Sequence[int], first: int) -> Scores:
        """Each sentence's mean cosine with a group. It is 0 if it shares too few words with the first."""
        centre = Counter[int]()
        for row in group:
            owners = (self._owners[key] for key in self._terms[row])
            centre.update({owner: self._weights[owner] / self._lengths[row] / len(group) for owner in owners})
        places, rows, weights = self._lists.gather(np.array(list(centre), np.int64))
        cosines = np.bincount(rows, np.array(list(centre.values()))[places] * weights, len(self._matches))
        own = np.array([self._owners[key] for key in self._terms[first]], np.int64)
        shared = np.bincount(self._lists.gather(own)[1], minlength=len(self._matches))
        return np.asarray(cosines * (shared >= min(_SHARED_TERMS, len(own))))

    def _facts_of(self, row: int) -> _Facts:
        if row not in self._facts:
            text = prose(self._quoter.text(self._matches[row].quote))
            # Any word may open a sentence with a capital.
            names = frozenset(term(word) for word in words(text)[1:] if word[0].isupper()) - {""}
            self._facts[row] = _Facts(
                figures(text), bool(_DENIAL.search(text)), names, frozenset(self._terms[row])
            )
        return self._facts[row]
