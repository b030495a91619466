"""An evaluation's results, added up. `asdict` of a report is what `evaluate --json` prints."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from graphrag_assets.errors import EXIT_WITH_GAPS, GraphRAGError
from graphrag_assets.evaluation.exact import some_of
from graphrag_assets.evaluation.judge import CRITERIA, Criterion, tally
from graphrag_assets.evaluation.questions import Question
from graphrag_assets.evaluation.run import Evaluation, QuestionResult, Trial
from graphrag_assets.evaluation.scores import (
    FOUND,
    MEASURES,
    Estimate,
    mean_difference,
    mean_share,
    median_of,
)
from graphrag_assets.evaluation.thresholds import ThresholdMissed
from graphrag_assets.llm.budget import Usage

Estimates = dict[str, Estimate]


@dataclass(frozen=True)
class Miss:
    line: int
    id: str | None
    question: str
    reasons: list[str]


@dataclass(frozen=True)
class Side:
    label: str
    collection: str
    snapshot: str
    method: str
    model: str | None
    measures: Estimates
    by_type: dict[str, Estimates]
    usage: Usage
    """Without the calls that read or judge its answers."""
    misses: list[Miss]
    """The worst first."""


@dataclass(frozen=True)
class Scorecard:
    file: str
    questions: int
    finished: int
    failed: int
    model_written: int
    k: int
    candidates: list[Side]
    difference: Estimates | None
    """B less A, on the questions that both were scored on."""
    judge_model: str | None
    judge: dict[str, Criterion] | None
    usage: Usage
    seconds: float
    unknown_gold_ids: list[str]
    thresholds_missed: list[str]
    warnings: list[str]
    results: list[dict[str, Any]]


def report_of(evaluation: Evaluation) -> Scorecard:
    results = evaluation.results
    sides = [_side(evaluation, place) for place in range(len(evaluation.candidates))]
    missed = [
        f"{side.label}: {reason}" if side.label else reason
        for side in sides
        for threshold in evaluation.thresholds
        if (reason := threshold.missed_by(side.measures))
    ]
    return Scorecard(
        file=str(evaluation.file.path),
        questions=len(results),
        finished=sum(result.finished for result in results),
        failed=sum(bool(result.errors) for result in results),
        model_written=sum(bool(result.question.written_by) for result in results),
        k=evaluation.k,
        candidates=sides,
        difference=_difference(results) if len(sides) == 2 else None,
        judge_model=evaluation.judge_model,
        judge=_verdicts(results),
        usage=evaluation.budget.spent,
        seconds=round(evaluation.seconds, 1),
        unknown_gold_ids=evaluation.unknown_gold_ids,
        thresholds_missed=missed,
        warnings=[*evaluation.file.warnings, *_warnings(results)],
        results=list(map(_row, results)),
    )


def error_of(evaluation: Evaluation, report: Scorecard) -> GraphRAGError | None:
    """Why the evaluation is no clean pass, if it is not."""
    if evaluation.stopped:
        return evaluation.stopped
    errors = [f"line {r.question.line}: {r.errors[0]}" for r in evaluation.results if r.errors]
    if len(errors) == report.questions:
        return GraphRAGError(f"Every question failed. The first, on {errors[0]}")
    if report.thresholds_missed:
        return ThresholdMissed(f"A threshold is missed: {'; '.join(report.thresholds_missed)}.")
    if errors:
        error = GraphRAGError(
            f"{len(errors):,} of {report.questions:,} questions failed. The first, on {errors[0]}"
        )
        error.exit_code = EXIT_WITH_GAPS
        return error
    return None


def _side(evaluation: Evaluation, place: int) -> Side:
    candidate = evaluation.candidates[place]
    pairs = [(result.question, result.attempts[place]) for result in evaluation.results]
    types: dict[str, list[Trial]] = {}
    for question, attempt in pairs:
        if question.type:
            types.setdefault(question.type, []).append(attempt)
    misses = [
        Miss(question.line, question.id, question.text, reasons)
        for question, attempt in sorted(pairs, key=lambda pair: pair[1].scores.get("recall", FOUND))
        if (reasons := _reasons(question, attempt))
    ]
    return Side(
        candidate.label,
        candidate.reader.snapshot.collection,
        candidate.snapshot,
        candidate.method,
        candidate.model,
        _estimates([attempt for _, attempt in pairs]),
        {kind: _estimates(attempts) for kind, attempts in sorted(types.items())},
        candidate.own_budget.spent,
        misses,
    )


def _estimates(attempts: Sequence[Trial]) -> Estimates:
    return {
        name: (mean_share if measure.is_share else median_of)(values)
        for name, measure in MEASURES.items()
        if (values := [attempt.scores[name] for attempt in attempts if name in attempt.scores])
    }


def _difference(results: Sequence[QuestionResult]) -> Estimates:
    pairs = [(result.attempts[0].scores, result.attempts[1].scores) for result in results]
    return {
        name: (mean_difference if measure.is_share else median_of)(values)
        for name, measure in MEASURES.items()
        if (values := [b[name] - a[name] for a, b in pairs if name in a and name in b])
    }


def _verdicts(results: Sequence[QuestionResult]) -> dict[str, Criterion] | None:
    if not (judged := [(result.votes, result.attempts) for result in results if result.votes]):
        return None
    extra_words = [b.scores["words"] - a.scores["words"] for _, (a, b) in judged]
    return {name: tally([votes[name] for votes, _ in judged], extra_words) for name in CRITERIA}


def _reasons(question: Question, attempt: Trial) -> list[str]:
    scores, reasons = attempt.scores, []
    if scores.get("recall", 1) < 1:
        lacking = [own for own in question.gold_ids if own not in attempt.retrieved]
        reasons.append(f"did not retrieve {some_of(lacking)}")
    elif scores.get("evidence_retrieved", 1) < FOUND:
        reasons.append("did not retrieve the evidence")
    if scores.get("right_refusals") == 0:
        reasons.append("did not refuse")
    if scores.get("wrong_refusals"):
        return [*reasons, "refused", *filter(None, [attempt.faults.get("forbidden_ids")])]
    reasons += attempt.faults.values()
    if scores.get("evidence", 1) < FOUND:
        reasons.append("the answer lacks the evidence")
    if scores.get("answer", 1) < FOUND:
        reasons.append("the answer lacks the reference answer")
    return reasons


def _warnings(results: Sequence[QuestionResult]) -> list[str]:
    """The commonest of the answers' warnings. `results` has them all."""
    counts = Counter(text for r in results for attempt in r.attempts for text in attempt.warnings)
    return [f"In {count:,} of the answers: " + text for text, count in counts.most_common(3)]


def _row(result: QuestionResult) -> dict[str, Any]:
    question = result.question
    return {
        "line": question.line,
        "id": question.id,
        "question": question.text,
        "type": question.type,
        "gold_ids": question.gold_ids,
        "finished": result.finished,
        "errors": result.errors,
        "candidates": result.attempts,
        "judge": result.votes,
    }
