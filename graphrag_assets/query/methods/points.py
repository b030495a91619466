"""Scored points that a model draws from records, and the answer that is reduced from them."""

import asyncio
import math
import re
from collections.abc import Awaitable, Iterable, Sequence
from dataclasses import replace
from functools import reduce
from typing import Annotated, Any, TypeVar

from pydantic import BaseModel, BeforeValidator, Field
from rapidfuzz import fuzz, process

from graphrag_assets.llm.errors import JobFailed
from graphrag_assets.llm.replies.parsing import Text, on_scale
from graphrag_assets.nlp.terms import terms
from graphrag_assets.query.citations.markdown import plain
from graphrag_assets.query.context import ANSWER, REDUCE, QueryContext
from graphrag_assets.query.records import MARK_OPENING, Record, fill
from graphrag_assets.tables import content_id

T = TypeVar("T")
# A bare number is a mark only where one would stand: `argv[1]` and `[2019] UKSC 41` are text.
_MARK = re.compile(r" ?\[cite:[\d, cite:]+\]|(?<=[ .\]])\[[1-9]\d?(?:, ?[1-9]\d?)*\](?=[.,;\[]|$)")
NEGATIONS = frozenset(terms("no not never none nor without cannot didn doesn don isn wasn won"))
_LISTED = 10


def _score(value: Any) -> int:
    return math.ceil(on_scale(value or 0, 100))


def _numbers(value: Any) -> list[int]:
    return [int(number) for number in re.findall(r"\d{1,8}", str(value))]


Score = Annotated[int, BeforeValidator(_score)]


class Statement(BaseModel):
    text: Text = ""
    records: Annotated[list[int], BeforeValidator(_numbers)] = Field([], json_schema_extra={"maxItems": 5})


def point_record(statement: Statement, shown: Sequence[Record], context: QueryContext) -> Record | None:
    """A statement with the evidence of the records that it cites. Without any, it is dropped."""
    marks = [mark for mark in _MARK.findall(statement.text) if _is_mark(mark, shown)]
    text = reduce(
        lambda told, mark: told.replace(f" {mark}", "").replace(mark, ""), marks, statement.text
    ).strip()
    numbers = dict.fromkeys(statement.records + _numbers(marks))
    cited = [shown[number - 1] for number in numbers if 0 < number <= len(shown)]
    if not text:
        return None
    if context.is_echo(text, ("global_map", "drift_step"), shown):
        context.warn("Dropped points of the model's that repeat its prompt's example.")
        return None
    if len(cited) < len(numbers):
        context.warn("Removed citations, in the model's notes, of records that it was not shown.")
    if not cited:
        # A weak model forgets to cite. A record that says nearly the same is evidence all the same.
        texts = [record.text for record in shown]
        near = process.extractOne(text, texts, scorer=fuzz.token_set_ratio, score_cutoff=75)
        cited = [shown[near[2]]] if near else []
    if not cited:
        context.warn("Dropped points of the model's that no record supports.")
        return None
    return Record("point", content_id(text), text, [each for record in cited for each in record.evidence])


def _is_mark(mark: str, shown: Sequence[Record]) -> bool:
    known = max(_numbers(mark), default=0) <= len(shown)
    return MARK_OPENING in mark or (known and not any(mark in record.text for record in shown))


def distinct(scored: Iterable[tuple[int, Record]]) -> list[Record]:
    """The best first. Points that say the same are one, in the fuller words and with the evidence of all."""
    kept: list[tuple[list[str], Record]] = []
    for _, point in sorted(scored, key=lambda pair: -pair[0]):
        said = terms(point.text) or [point.text]
        for place, (other_said, other) in enumerate(kept):
            is_fuller = len(said) > len(other_said)
            if _repeats(other_said, said) if is_fuller else _repeats(said, other_said):
                evidence = list(dict.fromkeys([*other.evidence, *point.evidence]))
                fuller = replace(point if is_fuller else other, evidence=evidence)
                kept[place] = (said if is_fuller else other_said, fuller)
                break
        else:
            kept.append((said, point))
    return [point for _, point in kept]


def _repeats(shorter: Sequence[str], longer: Sequence[str]) -> bool:
    """All its terms come in the longer one, in order. One other word, such as "fell", may be the news."""
    rest = iter(longer)
    is_within = 2 * len(shorter) >= len(longer) and all(term in rest for term in shorter)
    return is_within and NEGATIONS.isdisjoint(set(longer) - set(shorter))


def in_batches(records: Sequence[Record], tokens: int) -> list[list[Record]]:
    batches, start = [], 0
    while batch := fill((records[place] for place in range(start, len(records))), tokens):
        batches.append(batch)
        start += len(batch)
    return batches


async def in_parallel(calls: Iterable[Awaitable[T]]) -> list[T | JobFailed]:
    """A call's own failure takes its place in the list. Any other error ends them all."""

    async def caught(call: Awaitable[T]) -> T | JobFailed:
        try:
            return await call
        except JobFailed as error:
            return error

    tasks = [asyncio.ensure_future(caught(call)) for call in calls]
    try:
        return await asyncio.gather(*tasks)
    finally:
        for task in tasks:
            task.cancel()


async def reduce_points(context: QueryContext, scored: Iterable[tuple[int, Record]]) -> None:
    """Answer from the best points that fit. They are paid for, so if that fails they are the answer."""
    points, own = distinct(scored), context.client.prompts.replaced
    # A folder of prompts from before reduce.md has written these answers with its answer.md.
    task = ANSWER if ANSWER.name in own and REDUCE.name not in own else REDUCE
    # A model with a small context has no room for a long answer either.
    task = replace(task, cap=min(REDUCE.cap, max(1000, context.budget // 3)))
    if await context.answer(lambda tokens: fill(points, tokens), context.budget // 2, task):
        return
    context.say("*The model's notes, which it could not join into an answer.*\n")
    for point in points[:_LISTED]:
        context.context.append(point)
        quotes = context.sources.support.quotes(point, point.text, "", context.question.text)
        context.say(f"\n- {plain(point.text)} {''.join(map(context.sources.mark, quotes))}".rstrip())
