"""The excerpts that make an answer without a model: for a subject, a speaker, or each period in turn."""

from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np

from graphrag_assets.embeddings.local import uses_minilm
from graphrag_assets.query.context import QueryContext
from graphrag_assets.query.methods.excerpt_choice import Match, Matcher
from graphrag_assets.query.methods.relevance import Verdict, addressed, has_unknown_name, subject_terms
from graphrag_assets.retrieval.chronology import one_for_each_period
from graphrag_assets.retrieval.derived import Mask
from graphrag_assets.retrieval.ranking import Hit
from graphrag_assets.retrieval.reader import Scores, best
from graphrag_assets.retrieval.signals import Signals
from graphrag_assets.retrieval.timeline import timeline

_PASSAGES, _PASSAGES_IN_SCOPE, _COMPARED, _SHOWN = 8, 48, 20, 4
_PERIODS, _PASSAGES_OF_PERIOD, _COMPARED_IN_PERIOD = 24, 12, 4
_NEARLY, _RIVAL = 0.75, 0.45
"""The share of the best score that is worth showing: beside the best, and for another period."""
_BEARS, _CLOSE = 0.45, 0.5
"""An excerpt bears on a question if it holds this share of it, is this close in meaning, or nearly both."""
_PARAPHRASE, _WHOLE, _LEADS = 0.65, 0.85, 3
_FAR, _RELATED = 0.35, 0.45
_LITTLE, _MOST = 0.25, 0.6
"""Far in meaning, excerpts that hold less of the question than these are no answer, or a doubtful one."""


class Selection:
    def __init__(self, context: QueryContext, hits: Sequence[Hit]) -> None:
        self.hits = hits
        self._question, self._reader = question, reader = context.question, context.reader
        # A hosted embedder would charge for each sentence, and the thresholds here are MiniLM's.
        self._by_meaning = uses_minilm(context.client.settings) and bool(question.vector.any())
        self.matcher = Matcher(question, reader, by_meaning=self._by_meaning)
        self.signals = Signals(question, reader, context.allowed)
        is_timed = question.hints.order and hits and timeline(reader).times[hits[0].unit]
        self._periods = self._by_period() if is_timed else []
        # Evidence from one period alone has no order in time.
        self.order = question.hints.order if len(self._periods) > 1 else None

    @cached_property
    def verdict(self) -> Verdict:
        """Whether the documents answer the question."""
        if not self.matches:
            return "no"
        held = max(match.share for match in self.matches)
        is_joined = self._question.text != self._question.own.text
        # The words of earlier turns bring a follow-up nearer to the documents than its own would.
        is_far = self._is_far(_RELATED if is_joined else _FAR)
        if is_far and held < (_WHOLE if is_joined else _LITTLE):
            return "no"
        units = [hit.unit for hit in self.hits[:5]] + [match.excerpt.unit for match in self.matches]
        verdict = addressed(self._question, self._reader, units)
        if verdict == "yes" and is_far and held < _MOST:
            return "perhaps"
        # If no document has its own words, a follow-up is close in meaning only through the earlier turns.
        own = subject_terms(self._question.own)
        if verdict == "no" and is_joined and (self._reader.unit_terms.find(own) < 0).all():
            return "no"
        enough = _PARAPHRASE if has_unknown_name(self._question, self._reader) else _RELATED
        is_paraphrase = any(match.meaning >= enough for match in self.matches)
        return "perhaps" if verdict == "no" and is_paraphrase else verdict

    def _is_far(self, near: float) -> bool:
        """A large collection holds most words somewhere, in passages on other things."""
        question, units = self._question, [hit.unit for hit in self.hits[:5]]
        vectors = self._reader.unit_vectors[units]
        if not (self._by_meaning and units and vectors.any(axis=1).all()):
            return False
        # Speech rambles, so it is far in meaning even from the questions that it answers.
        if self._reader.units["speaker"].gather(units).is_not_null().any():
            return False
        closest = max(np.vecdot(vectors, asked.vector).max() for asked in (question, question.own))
        return closest < near and all(match.meaning < _RELATED for match in self.matches)

    @cached_property
    def matches(self) -> list[Match]:
        """In the order in which they are shown."""
        scope = self._question.hints
        if self.order:
            return self._periods
        inside = self._among(self.signals.allowed & (self.signals.penalty == 0))
        if scope.masks and not any(map(bears, inside)):
            anywhere = (
                self.signals.allowed if scope.in_turns is None else self.signals.allowed & scope.in_turns
            )
            outside = [match for match in self._among(anywhere) if bears(match)]
            return outside or ([] if scope.speakers else inside)
        if scope.speakers:
            return [match for match in inside if bears(match)]
        return inside + self._leads(inside)

    def _among(self, allowed: Mask) -> list[Match]:
        # Within one report or one speaker's turns, the best sentence may be in any passage.
        fits, count = self.signals.hybrid, _PASSAGES_IN_SCOPE if self._question.hints.masks else _PASSAGES
        units = [hit.unit for hit in self.hits[:5] if allowed[hit.unit]]
        units += [unit for unit in best(np.where(allowed, fits, -1), count).tolist() if allowed[unit]]
        found = self.matcher.best({unit: float(fits[unit]) for unit in units}, _COMPARED)
        good = (match for match in found if match.score >= _NEARLY * found[0].score)
        return [match for match, _ in zip(self._distinct(good), range(_SHOWN), strict=False)]

    def _leads(self, found: Sequence[Match]) -> list[Match]:
        """One from each passage that the walk went through, as far as the question is still unanswered."""
        if self._question.hints.masks:
            return []
        hits, leads = self.hits[:5], []
        for hit in hits:
            is_lead = (hit is hits[0] or len(hit.via) > 1) and hit.score >= 0.1 * hits[0].score
            if is_lead and all(match.excerpt.unit != hit.unit for match in found):
                onward = [other.via[-1] for other in hits if other.via and other.via[:-1] == hit.via]
                names = [self._reader.entity_titles[entity] for entity in (*hit.via[-1:], *onward[:1])]
                leads += self.matcher.best({hit.unit: 1.0}, 1, names)
        if any(match.share >= _WHOLE for match in found):
            leads = [lead for lead in leads if lead.terms.difference(*(match.terms for match in found))]
        return leads[:_LEADS]

    def _by_period(self) -> list[Match]:
        times, evidence = timeline(self._reader).times, self.signals.evidence()
        is_latest = self._question.hints.order == "latest"
        evidence = evidence * (self.signals.allowed if is_latest else 1)
        found = []
        for time in self._times(evidence, is_latest):
            own = evidence * (times == time)
            passages = {u: float(own[u]) for u in best(own, _PASSAGES_OF_PERIOD).tolist() if own[u] > 0}
            found += self.matcher.best(passages, _COMPARED_IN_PERIOD)[:1]
        most = max((match.score for match in found), default=0)
        kept = [match for match in found if match.score >= _RIVAL * most and match.share > 0]
        kept = [match for match in kept if bears(match)] if self._question.hints.speakers else kept
        if not is_latest:
            return kept
        # However old, the best match is shown.
        return [match for place, match in enumerate(kept) if place < _SHOWN - 1 or match.score == most][
            :_SHOWN
        ]

    def _times(self, evidence: Scores, is_latest: bool) -> list[int]:
        times = timeline(self._reader).times
        if is_latest:
            units = [*best(evidence, 4 * _PASSAGES).tolist(), *(hit.unit for hit in self.hits)]
            return sorted({int(times[unit]) for unit in units} - {0}, reverse=True)[:_PERIODS]
        return [int(time) for time in times[one_for_each_period(evidence, times, _PERIODS)]]

    def _distinct(self, matches: Iterator[Match]) -> Iterator[Match]:
        shown: list[tuple[Match, str]] = []
        for match in matches:
            unit, (start, end) = match.excerpt.unit, match.excerpt.shown
            text = self._reader.units["text"][unit][start:end]
            if not any(
                text in other or other in text or _overlap(match, earlier) for earlier, other in shown
            ):
                shown.append((match, text))
                yield match


def bears(match: Match) -> bool:
    return (
        match.share >= _BEARS
        or match.meaning >= _CLOSE
        or min(match.share / _BEARS, match.meaning / _CLOSE) >= 0.7
    )


def _overlap(one: Match, other: Match) -> bool:
    (start, end), (first, last) = one.excerpt.shown, other.excerpt.shown
    return one.excerpt.unit == other.excerpt.unit and start < last and first < end
