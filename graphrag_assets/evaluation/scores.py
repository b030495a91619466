"""The measures of one question, and estimates over many.

The estimates have 95% confidence intervals that hold for few questions too, and at 0% and 100%.
"""

import math
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from statistics import NormalDist, fmean, median

import regex

from graphrag_assets.evaluation.questions import Question
from graphrag_assets.evidence.rendering import plain
from graphrag_assets.nlp.normalise import comparable
from graphrag_assets.nlp.terms import terms
from graphrag_assets.query.results import Answer, Passage

FOUND = 0.5
"""With less of its evidence or its reference answer than this, a question is a miss."""
_RUN, _SHORT_ANSWER, _LONGEST_WORD = 4, 5, 60
_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
_WORD = regex.compile(rf"(?V1)[{_UNSPACED}]|\d+(?:[.,]\d+)+|[[\p{{L}}\p{{N}}\p{{M}}]--[{_UNSPACED}]]+")
# 1,200 and 1200.0 are 1200.
_IN_NUMBERS = re.compile(r"(?<=\d)(?:,(?=\d{3}\b)|\.0\b(?!\.\d))")
_MARK = re.compile(r"\[\d+\]")
_Z = NormalDist().inv_cdf(0.975)


@dataclass(frozen=True)
class Measure:
    label: str
    needs: str = ""
    """The labels that a question must have."""
    applies: Callable[[Question], object] = lambda question: True
    of_answer: bool = True
    is_share: bool = True
    """From 0 to 1, and reported as a mean. Any other is reported as a median."""
    more_is_better: bool = True
    needs_model: bool = False
    """A model must read the answer."""


MEASURES = {
    "recall": Measure("Recall@{k}", "gold_ids", lambda q: q.gold_ids, of_answer=False),
    "evidence_retrieved": Measure(
        "Evidence in {k} passages", "evidence", lambda q: q.evidence or q.gold_spans, of_answer=False
    ),
    "cited": Measure("Gold documents cited", "gold_ids", lambda q: q.gold_ids),
    "evidence": Measure("Evidence in the answer", "evidence", lambda q: q.evidence or q.gold_spans),
    "answer": Measure("Reference answer", "an answer", lambda q: q.answers),
    "exact_ids": Measure("Exact documents", "exact_ids", lambda q: q.exact_ids),
    "exact_items": Measure("Exact list", "exact_items", lambda q: q.exact_items, needs_model=True),
    "exact_count": Measure(
        "Exact count", "exact_count", lambda q: q.exact_count is not None, needs_model=True
    ),
    "forbidden_ids": Measure(
        "Forbidden documents cited", "forbidden_ids", lambda q: q.forbidden_ids, more_is_better=False
    ),
    "right_refusals": Measure("Right refusals", "the mark unanswerable", lambda q: q.answerable is False),
    "wrong_refusals": Measure(
        "Wrong refusals", "gold_ids, evidence or an answer", lambda q: q.answerable, more_is_better=False
    ),
    "words": Measure("Words, median", is_share=False, more_is_better=False),
    "tokens": Measure("Tokens, median", is_share=False, more_is_better=False),
    "cost": Measure("Cost, median", is_share=False, more_is_better=False),
    "seconds": Measure("Seconds, median", of_answer=False, is_share=False, more_is_better=False),
}


def words_of(text: str) -> list[str]:
    """Without case or punctuation. In a script without spaces, each character is a word."""
    found: list[str] = _WORD.findall(_IN_NUMBERS.sub("", comparable(text)))
    return found


def whole_words(text: str, start: int, end: int) -> str:
    """A stretch of the text, with the rest of any word that it cuts."""
    for word in _WORD.finditer(text, max(0, start - _LONGEST_WORD), end + _LONGEST_WORD):
        if word.start() < end and word.end() > start:
            start, end = min(start, word.start()), max(end, word.end())
    return text[start:end]


class Text:
    """Some texts in which to look for a quotation."""

    def __init__(self, *texts: str) -> None:
        self._words = list(map(words_of, texts))
        self._runs: dict[int, set[tuple[str, ...]]] = {}

    def share_of(self, quotation: str, run: int = _RUN) -> float:
        """The share of its words that are here in runs of `run`. A shorter quotation must be here whole."""
        words = words_of(quotation)
        if not (size := min(run, len(words))):
            return 0.0
        if size not in self._runs:
            self._runs[size] = {found for own in self._words for found in _runs(own, size)}
        starts = (at for at, found in enumerate(_runs(words, size)) if found in self._runs[size])
        return len({at for start in starts for at in range(start, start + size)}) / len(words)


def _runs(words: Sequence[str], size: int) -> Iterable[tuple[str, ...]]:
    return zip(*(words[start:] for start in range(size)), strict=False)


def first_documents(passages: Iterable[Passage], k: int) -> list[str]:
    return list(dict.fromkeys(passage.document_id for passage in passages))[:k]


def recall(documents: Iterable[str], gold: Sequence[str]) -> float:
    return len(set(documents) & set(gold)) / len(set(gold))


def retrieval_scores(question: Question, passages: Sequence[Passage], k: int) -> dict[str, float]:
    scores = {}
    if question.gold_ids:
        scores["recall"] = recall(first_documents(passages, k), question.gold_ids)
    if question.evidence:
        scores["evidence_retrieved"] = _evidence(question, Text(*(passage.text for passage in passages[:k])))
    return scores


def own_words(answer: Answer) -> str:
    """Neither a citation's number nor the closing note on what a step counted may pass for the answer "3"."""
    text = answer.text
    for step in reversed(answer.steps):
        text = text.removesuffix(f"\n\n*{plain(step.summary)}*")
    return _MARK.sub(" ", text)


def answer_scores(question: Question, answer: Answer) -> dict[str, float]:
    said = own_words(answer)
    scores: dict[str, float] = {"words": len(words_of(said)), "tokens": answer.usage.tokens}
    if answer.usage.cost is not None:
        scores["cost"] = answer.usage.cost
    if question.gold_ids:
        scores["cited"] = recall((citation.document_id for citation in answer.citations), question.gold_ids)
    if question.evidence:
        scores["evidence"] = _evidence(question, Text(said, *(cited.quote for cited in answer.citations)))
    # Quotations never say yes or no.
    references = [own for own in question.answers if not (answer.extractive and _is_yes_or_no(own))]
    if references:
        found = (_reference(own, said) for own in references if not _is_only_counted(own, answer))
        scores["answer"] = 0.0 if answer.refused else max(found, default=0.0)
    if question.answerable is not None:
        scores["wrong_refusals" if question.answerable else "right_refusals"] = float(answer.refused)
    return scores


def _evidence(question: Question, text: Text) -> float:
    return fmean(min(map(text.share_of, evidence)) for evidence in question.evidence)


def _is_yes_or_no(reference: str) -> bool:
    return words_of(reference) in (["yes"], ["no"])


def _is_only_counted(reference: str, answer: Answer) -> bool:
    """An extractive answer's own counts, as in "3 documents", must not pass for the answer "3"."""
    if not answer.extractive or not "".join(words_of(reference)).isdigit():
        return False
    return not any(_reference(reference, f"{c.title} {c.date or ''} {c.quote}") for c in answer.citations)


def _reference(reference: str, said: str) -> float:
    words = words_of(reference)
    if _is_yes_or_no(reference):
        return float(words_of(said)[:1] == words)
    if len(words) > _SHORT_ANSWER and (wanted := set(terms(reference))):
        return len(wanted & set(terms(said))) / len(wanted)
    if len(words) > 1 and words[0] in ("the", "a", "an"):
        del words[0]
    return Text(said).share_of(" ".join(words), len(words))


@dataclass(frozen=True)
class Estimate:
    value: float
    low: float | None
    high: float | None
    n: int


def mean_share(scores: Sequence[float]) -> Estimate:
    """Of scores from 0 to 1. Where each is 0 or 1, this is the Agresti-Coull interval."""
    found = _adjusted(scores, 0, 1, _Z**2 / 2)
    # For very few questions that is too narrow. No sample can say more than a perfect one does, exactly.
    best = 0.025 ** (1 / len(scores))
    return replace(found, low=min(found.low or 0, best), high=max(found.high or 0, 1 - best))


def mean_difference(differences: Sequence[float]) -> Estimate:
    """Of two shares on the same questions. Where each is 0 or 1, this is the Bonett-Price interval."""
    return _adjusted(differences, -1, 1, 1)


def _adjusted(values: Sequence[float], least: float, most: float, weight: float) -> Estimate:
    """A normal interval, after adding `weight` made-up values at each end of the scale.

    Without them, a few equal scores would have no variance, and so an interval of no width.
    """
    count = len(values) + 2 * weight
    centre = (sum(values) + weight * (least + most)) / count
    squares = sum(value**2 for value in values) + weight * (least**2 + most**2)
    margin = _Z * math.sqrt((squares / count - centre**2) / count)
    return Estimate(fmean(values), max(least, centre - margin), min(most, centre + margin), len(values))


def median_of(values: Sequence[float]) -> Estimate:
    """The sign test's interval, which assumes no distribution. Fewer than six values give none."""
    ordered, n = sorted(values), len(values)
    rank, ways, tail, outcomes = 0, 1, 1, 2**n
    while 40 * tail <= outcomes:
        rank += 1
        ways = ways * (n - rank + 1) // rank
        tail += ways
    low, high = (ordered[rank - 1], ordered[-rank]) if rank else (None, None)
    return Estimate(median(ordered), low, high, n)
