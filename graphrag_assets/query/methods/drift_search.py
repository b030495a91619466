"""DRIFT search: a first answer from reports, then its follow-up questions as local searches."""

from collections.abc import Sequence

import numpy as np
from pydantic import Field

from graphrag_assets.errors import GraphRAGError
from graphrag_assets.evidence.records import COUNTER, Record, fill, report_record
from graphrag_assets.evidence.sentences import defused
from graphrag_assets.llm.errors import JobFailed
from graphrag_assets.llm.replies.parsing import Salvageable, Text
from graphrag_assets.llm.task import Prose, Task, tagged
from graphrag_assets.nlp.terms import terms
from graphrag_assets.query.methods.extractive import followed_themes
from graphrag_assets.query.methods.local_search import Neighbourhood
from graphrag_assets.query.methods.points import Note, Point, Score, distinct, point_of, reduction
from graphrag_assets.query.methods.reports import by_breadth, relevance
from graphrag_assets.query.search import Result, Search, in_parallel
from graphrag_assets.retrieval.question import Question
from graphrag_assets.retrieval.reader import Rows, best

_REPORTS = 5
"""The first answer is drawn from so many."""
_LEAST_RATING = 3
"""Below this, of 10, a model has rated a community as passing mentions."""
_LEAST_SCORE = 20
"""Below this, of 100, a step's statements are left out."""
_SEARCHES = (4, 5)
"""The most local searches at each depth."""
_SAME_TERMS = 0.75
"""A follow-up that shares so much with an earlier one is not asked."""
_LONGEST_FOLLOW_UP = 100
"""In tokens."""
_FOUND_SHARE = 0.08
"""Of the context, for telling a step what has been found."""


class Step(Salvageable):
    answer: list[Note] = Field(json_schema_extra={"maxItems": 6})
    score: Score
    follow_ups: list[Text] = Field([], json_schema_extra={"maxItems": 3})


SKETCH = Task("drift_sketch", Prose, cap=400)
STEP = Task("drift_step", Step, cap=1000)
Outcome = tuple[Step, list[Record]] | JobFailed


async def drift_search(search: Search) -> Result:
    if not search.has_model:
        return followed_themes(search, _nearest_reports(search, search.question))
    # The question itself is searched too, so that what local search would find is not lost.
    leads = [(101, search.question.text)]
    points: list[Point] = []
    outcomes: list[Outcome] = []
    asked: list[frozenset[str]] = []

    def learn(steps: Sequence[Outcome]) -> None:
        outcomes.extend(steps)
        for step, shown in (outcome for outcome in steps if not isinstance(outcome, JobFailed)):
            search.context += shown
            search.warn_of_skipped(step)
            leads.extend((step.score, COUNTER.clip(text, _LONGEST_FOLLOW_UP)) for text in step.follow_ups)
            if step.score >= _LEAST_SCORE:
                points.extend(
                    filter(None, (point_of(note, step.score, shown, STEP, search) for note in step.answer))
                )

    if not search.reader.reports.is_empty():
        learn(await in_parallel([_prime(search)]))
    for most in _SEARCHES:
        questions = await search.read(_most_promising(leads, asked, most))
        found = _found(points, int(search.context_tokens * _FOUND_SHARE))
        learn(await in_parallel(_follow(search, question, found) for question in questions))
    errors = [outcome for outcome in outcomes if isinstance(outcome, JobFailed)]
    if errors and len(errors) == len(outcomes):
        raise GraphRAGError(f"Every step of the search failed: {errors[0]}.")
    if errors:
        search.warn(f"{len(errors)} of {len(outcomes)} steps of the search failed: {errors[0]}.")
    return reduction(search, points)


async def _prime(search: Search) -> tuple[Step, list[Record]]:
    """A made-up report on the question lies nearer to the real ones than the question does."""
    reader, question = search.reader, search.question
    example = report_record(int(_nearest_reports(search, question)[0]), reader)
    try:
        shape = defused(COUNTER.clip(example.text, min(300, search.context_tokens)))
        sketch = await search.client.ask(SKETCH, **search.values, example=shape)
        [question] = await search.read([f"{question.text}\n{sketch.text}"])
    except JobFailed as error:
        search.warn(f"The reports were chosen by the question alone, without a hypothetical answer: {error}.")
    reports = [report_record(row, reader) for row in _nearest_reports(search, question).tolist()]
    step = search.values["question"]
    return await search.consult(STEP, lambda tokens: fill(reports, tokens), step=step, found="")


async def _follow(search: Search, question: Question, found: str) -> tuple[Step, list[Record]]:
    around = Neighbourhood(question, search)
    return await search.consult(STEP, around.records, step=defused(question.text), found=found)


def _found(points: Sequence[Point], tokens: int) -> str:
    """The best statements so far, which a step is told not to repeat."""
    lines = COUNTER.clip("".join(f"- {defused(point.text)}\n" for point in distinct(points)), tokens)
    return tagged("found", lines and f"\n{lines}")


def _nearest_reports(search: Search, question: Question) -> Rows:
    reader = search.reader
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
