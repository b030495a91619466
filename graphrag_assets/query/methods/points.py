"""Scored points that a model draws from records, and the answer that is reduced from them."""

import asyncio
import math
import re
from collections.abc import Awaitable, Iterable, Sequence
from typing import Annotated, Any, TypeVar

from pydantic import BaseModel, BeforeValidator, Field
from rapidfuzz import fuzz, process

from graphrag_assets.llm.errors import JobFailed
from graphrag_assets.llm.replies.parsing import Text, on_scale
from graphrag_assets.query.context import QueryContext
from graphrag_assets.query.methods.extracts import plain
from graphrag_assets.query.records import Record, fill
from graphrag_assets.tables import content_id

T = TypeVar("T")
_MARK = re.compile(r" ?\[(\d[\d, ]*)\]")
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
    text = _MARK.sub("", statement.text).strip()
    numbers = dict.fromkeys(statement.records + _numbers(_MARK.findall(statement.text)))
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


async def in_parallel(calls: Iterable[Awaitable[T]]) -> list[T | JobFailed]:
    """A call's own failure takes its place in the list. Any other fault ends them all."""

    async def caught(call: Awaitable[T]) -> T | JobFailed:
        try:
            return await call
        except JobFailed as fault:
            return fault

    tasks = [asyncio.ensure_future(caught(call)) for call in calls]
    try:
        return await asyncio.gather(*tasks)
    finally:
        for task in tasks:
            task.cancel()


async def reduce_points(context: QueryContext, scored: Iterable[tuple[int, Record]]) -> None:
    """Answer from the best points that fit. They are paid for, so if that fails they are the answer."""
    points: dict[str, Record] = {}
    for _, point in sorted(scored, key=lambda pair: -pair[0]):
        points.setdefault(point.id, point)
    if await context.answer(lambda tokens: fill(points.values(), tokens), context.budget // 2):
        return
    context.say("*The model's notes, which it could not join into an answer.*\n")
    for point in list(points.values())[:_LISTED]:
        context.context.append(point)
        if quote := context.sources.quoter.support(point, point.text, context.question.text):
            context.say(f"\n- {plain(point.text)} {context.sources.mark(quote)}")
