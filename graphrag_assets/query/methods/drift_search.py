"""DRIFT search: a first answer from reports, then its follow-up questions as local searches."""

from collections.abc import Sequence

import numpy as np
from pydantic import Field

from graphrag_assets.errors import GraphRAGError
from graphrag_assets.evidence.sentences import defused
from graphrag_assets.llm.errors import JobFailed
from graphrag_assets.llm.replies.parsing import Salvageable, Text
from graphrag_assets.llm.task import Prose, Task, tagged
from graphrag_assets.nlp.terms import terms
from graphrag_assets.query.context import QueryContext
from graphrag_assets.query.methods.extracts import follow_themes
from graphrag_assets.query.methods.local_search import Neighbourhood
from graphrag_assets.query.methods.points import (
    Score,
    Statement,
    distinct,
    in_parallel,
    point_record,
    reduce_points,
)
from graphrag_assets.query.methods.report_choice import by_breadth, relevance
from graphrag_assets.query.records import COUNTER, Record, fill, report_record
from graphrag_assets.retrieval.question import Question
from graphrag_assets.retrieval.reader import Rows, best

_REPORTS, _LEAST_RATING, _LEAST_SCORE = 5, 3, 20
_SEARCHES = (4, 5)
"""The most local searches at each depth."""
_SAME_TERMS, _LONGEST_FOLLOW_UP = 0.75, 100
_FOUND_SHARE = 0.08


class Step(Salvageable):
    answer: list[Statement] = Field(json_schema_extra={"maxItems": 6})
    score: Score
    follow_ups: list[Text] = Field([], json_schema_extra={"maxItems": 3})


SKETCH = Task("drift_sketch", Prose, cap=400)
STEP = Task("drift_step", Step, cap=1000)
Outcome = tuple[Step, list[Record]] | JobFailed


async def drift_search(context: QueryContext) -> None:
    if not context.has_model:
        return follow_themes(context, _nearest_reports(context, context.question))
    # The question itself is searched too, so that what local search would find is not lost.
    leads = [(101, context.question.text)]
    points: list[tuple[int, Record]] = []
    outcomes: list[Outcome] = []
    asked: list[frozenset[str]] = []

    def learn(steps: Sequence[Outcome]) -> None:
        outcomes.extend(steps)
        for step, shown in (outcome for outcome in steps if not isinstance(outcome, JobFailed)):
            context.warn_of_skipped(step)
            leads.extend((step.score, COUNTER.clip(text, _LONGEST_FOLLOW_UP)) for text in step.follow_ups)
            if step.score >= _LEAST_SCORE:
                drawn = (point_record(statement, shown, context) for statement in step.answer)
                points.extend((step.score, record) for record in drawn if record)

    if not context.reader.reports.is_empty():
        learn(await in_parallel([_prime(context)]))
    for most in _SEARCHES:
        questions = await context.read(_most_promising(leads, asked, most))
        found = _found(points, int(context.budget * _FOUND_SHARE))
        learn(await in_parallel(_follow(context, question, found) for question in questions))
    errors = [outcome for outcome in outcomes if isinstance(outcome, JobFailed)]
    if errors and len(errors) == len(outcomes):
        raise GraphRAGError(f"Every step of the search failed: {errors[0]}.")
    if errors:
        context.warn(f"{len(errors)} of {len(outcomes)} steps of the search failed: {errors[0]}.")
    return await reduce_points(context, points)


async def _prime(context: QueryContext) -> tuple[Step, list[Record]]:
    """A made-up report on the question lies nearer to the real ones than the question does."""
    reader, question = context.reader, context.question
    example = report_record(int(_nearest_reports(context, question)[0]), reader)
    try:
        shape = defused(COUNTER.clip(example.text, min(300, context.budget)))
        sketch = await context.client.ask(SKETCH, **context.values, example=shape)
        [question] = await context.read([f"{question.text}\n{sketch.text}"])
    except JobFailed as error:
        context.warn(
            f"The reports were chosen by the question alone, without a hypothetical answer: {error}."
        )
    reports = [report_record(row, reader) for row in _nearest_reports(context, question).tolist()]
    step = context.values["question"]
    return await context.consult(
        STEP, lambda tokens: fill(reports, tokens), context.budget * 2 // 3, step=step, found=""
    )


async def _follow(context: QueryContext, question: Question, found: str) -> tuple[Step, list[Record]]:
    around = Neighbourhood(question, context.reader)
    return await context.consult(
        STEP, around.records, context.budget * 2 // 3, step=defused(question.text), found=found
    )


def _found(points: Sequence[tuple[int, Record]], tokens: int) -> str:
    """The best statements so far, which a step is told not to repeat."""
    lines = [f"- {defused(point.text)}" for point in fill(distinct(points), tokens)]
    return tagged("found", "\n".join(["", *lines, ""]) if lines else "")


def _nearest_reports(context: QueryContext, question: Question) -> Rows:
    reader = context.reader
    if reader.reports.is_empty():
        return np.zeros(0, np.int64)
    # Where no model wrote the reports, a rating is only a size, which says nothing against one.
    is_rated = reader.reports["model"].is_not_null().any()
    worthy = (reader.reports["rating"] >= (_LEAST_RATING if is_rated else 0)).to_numpy()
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
