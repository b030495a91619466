"""DRIFT search: a first answer from reports, then its follow-up questions as local searches."""

from collections.abc import Sequence

import numpy as np
from pydantic import Field

from graphrag_assets.errors import GraphRAGError
from graphrag_assets.llm.faults import JobFailed
from graphrag_assets.llm.replies import Salvageable, Text
from graphrag_assets.llm.task import Prose, Task
from graphrag_assets.query.extracts import follow_themes
from graphrag_assets.query.inquiry import Inquiry
from graphrag_assets.query.local_search import Neighbourhood
from graphrag_assets.query.points import Score, Statement, in_parallel, point_record, reduce_points
from graphrag_assets.query.question import Question
from graphrag_assets.query.reader import Rows, best
from graphrag_assets.query.records import COUNTER, Record, defused, fill, report_record
from graphrag_assets.query.report_choice import by_breadth, relevance
from graphrag_assets.text.terms import terms

_REPORTS, _LEAST_RATING, _LEAST_SCORE = 5, 3, 20
_SEARCHES = (4, 5)
"""The most local searches at each depth."""
_SAME_TERMS, _LONGEST_FOLLOW_UP = 0.75, 100


class Step(Salvageable):
    answer: list[Statement] = Field(json_schema_extra={"maxItems": 6})
    score: Score
    follow_ups: list[Text] = Field([], json_schema_extra={"maxItems": 3})


SKETCH = Task("drift_sketch", Prose, cap=400)
STEP = Task("drift_step", Step, cap=1000)
Outcome = tuple[Step, list[Record]] | JobFailed


async def drift_search(inquiry: Inquiry) -> None:
    if not inquiry.has_model:
        return follow_themes(inquiry, _nearest_reports(inquiry, inquiry.question))
    # The question itself is searched too, so that what local search would find is not lost.
    leads = [(101, inquiry.question.text)]
    points: list[tuple[int, Record]] = []
    outcomes: list[Outcome] = []
    asked: list[frozenset[str]] = []

    def learn(steps: Sequence[Outcome]) -> None:
        outcomes.extend(steps)
        for step, shown in (outcome for outcome in steps if not isinstance(outcome, JobFailed)):
            inquiry.warn_of_skipped(step)
            leads.extend((step.score, COUNTER.clip(text, _LONGEST_FOLLOW_UP)) for text in step.follow_ups)
            if step.score >= _LEAST_SCORE:
                drawn = (point_record(statement, shown, inquiry) for statement in step.answer)
                points.extend((step.score, record) for record in drawn if record)

    if not inquiry.reader.reports.is_empty():
        learn(await in_parallel([_prime(inquiry)]))
    for most in _SEARCHES:
        questions = await inquiry.read(_most_promising(leads, asked, most))
        learn(await in_parallel(_follow(inquiry, question) for question in questions))
    faults = [outcome for outcome in outcomes if isinstance(outcome, JobFailed)]
    if faults and len(faults) == len(outcomes):
        raise GraphRAGError(f"Every step of the search failed: {faults[0]}.")
    if faults:
        inquiry.warn(f"{len(faults)} of {len(outcomes)} steps of the search failed: {faults[0]}.")
    return await reduce_points(inquiry, points)


async def _prime(inquiry: Inquiry) -> tuple[Step, list[Record]]:
    """A made-up report on the question lies nearer to the real ones than the question does."""
    reader, question = inquiry.reader, inquiry.question
    example = report_record(int(_nearest_reports(inquiry, question)[0]), reader)
    try:
        shape = defused(COUNTER.clip(example.text, min(300, inquiry.budget)))
        sketch = await inquiry.client.ask(SKETCH, **inquiry.values, example=shape)
        [question] = await inquiry.read([f"{question.text}\n{sketch.text}"])
    except JobFailed as fault:
        inquiry.warn(
            f"The reports were chosen by the question alone, without a hypothetical answer: {fault}."
        )
    reports = [report_record(row, reader) for row in _nearest_reports(inquiry, question).tolist()]
    step = inquiry.values["question"]
    return await inquiry.consult(
        STEP, lambda tokens: fill(reports, tokens), inquiry.budget * 2 // 3, step=step
    )


async def _follow(inquiry: Inquiry, question: Question) -> tuple[Step, list[Record]]:
    around = Neighbourhood(question, inquiry.reader)
    return await inquiry.consult(STEP, around.records, inquiry.budget * 2 // 3, step=defused(question.text))


def _nearest_reports(inquiry: Inquiry, question: Question) -> Rows:
    reader = inquiry.reader
    if reader.reports.is_empty():
        return np.zeros(0, np.int64)
    # An extractive report's rating is only its size, which says nothing against it.
    worthy = ((reader.reports["rating"] >= _LEAST_RATING) | reader.reports["model"].is_null()).to_numpy()
    rows = np.flatnonzero(worthy) if worthy.any() else np.arange(len(worthy))
    relevant = relevance(question, reader)
    return (
        rows[best(relevant[rows], _REPORTS)]
        if relevant.any()
        else by_breadth(reader, rows, relevant)[:_REPORTS]
    )


def _most_promising(leads: list[tuple[int, str]], asked: list[frozenset[str]], most: int) -> list[str]:
    """Those of the best-scored answers first, and none that nearly repeats another."""
    chosen: list[str] = []
    for _, text in sorted(leads, key=lambda lead: -lead[0]):
        own = frozenset(terms(text) or text.split())
        repeats = any(len(own & other) >= _SAME_TERMS * len(own | other) for other in asked)
        if own and not repeats and len(chosen) < most:
            asked.append(own)
            chosen.append(text)
    return chosen
