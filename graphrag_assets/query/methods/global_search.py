"""Global search: map over community reports, and reduce the points that they yield."""

import random
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from pydantic import Field

from graphrag_assets.errors import GraphRAGError
from graphrag_assets.llm.errors import JobFailed
from graphrag_assets.llm.replies.parsing import Salvageable
from graphrag_assets.llm.task import Task
from graphrag_assets.query.context import QueryContext
from graphrag_assets.query.methods.extracts import list_themes
from graphrag_assets.query.methods.lazy.candidates import has_subject
from graphrag_assets.query.methods.lazy.search import lazy_search
from graphrag_assets.query.methods.local_search import basic_search
from graphrag_assets.query.methods.points import (
    Score,
    Statement,
    in_batches,
    in_parallel,
    point_record,
    reduce_points,
)
from graphrag_assets.query.methods.report_choice import choose, coverage, partition
from graphrag_assets.query.records import Record, report_record

_BATCHES = 4
_POINTS, _FEWEST_POINTS, _MOST_POINTS = 48, 8, 24
"""What the final answer has room for, which the batches share; and the limits for one batch."""
_POINT_TOKENS = 150


class Point(Statement):
    score: Score


class Points(Salvageable):
    points: list[Point] = Field(json_schema_extra={"maxItems": _MOST_POINTS})


MAP = Task("global_map", Points, cap=_MOST_POINTS * _POINT_TOKENS)


async def global_search(context: QueryContext, level: int | None, exhaustive: bool) -> None:
    reader, scope = context.reader, context.question.hints
    wants_reports = exhaustive or level is not None
    is_narrowed = has_subject(context.question) or scope.masks
    # A theme says nothing of who spoke, whatever its level.
    if not context.has_model and (scope.speakers or (is_narrowed and not wants_reports)):
        return await lazy_search(context, None)
    if reader.reports.is_empty():
        context.warn("The index has no community reports, so this answer is from passages alone.")
        return await basic_search(context)
    rows = partition(reader, level) if wants_reports else np.arange(reader.reports.height)
    if not context.has_model:
        context.coverage = coverage(reader, list_themes(context, rows), len(rows))
        return None
    batch_tokens = context.budget * 2 // 3
    reports = (
        {row: report_record(row, reader) for row in rows.tolist()}
        if exhaustive
        else choose(context.question, reader, rows, _BATCHES * batch_tokens)
    )
    shuffled = list(reports.values())
    random.Random(context.client.settings.seed).shuffle(shuffled)
    errors: list[JobFailed] = []
    points = await _map(context, in_batches(shuffled, batch_tokens), errors)
    read = {record.id for record in context.context}
    if errors and not read:
        raise GraphRAGError(f"The model could read none of the reports: {errors[0]}.")
    if errors:
        context.warn(f"{len(reports) - len(read):,} of {len(reports):,} reports went unread: {errors[0]}.")
    context.coverage = coverage(reader, (row for row in reports if reports[row].id in read), len(rows))
    return await reduce_points(context, points)


async def _map(
    context: QueryContext, batches: Sequence[list[Record]], errors: list[JobFailed]
) -> list[tuple[int, Record]]:
    # A small context has no room for many points, in the reply or in the final prompt.
    room = min(_POINTS // len(batches), context.budget // (3 * _POINT_TOKENS), _MOST_POINTS)
    most = max(room, _FEWEST_POINTS)
    task = replace(MAP, cap=most * _POINT_TOKENS)
    replies = await in_parallel(
        context.client.ask(task, **context.values, most_points=most, records=context.shown(task, batch))
        for batch in batches
    )
    points: list[tuple[int, Record]] = []
    overflowed: list[Record] = []
    for batch, reply in zip(batches, replies, strict=True):
        if not isinstance(reply, JobFailed):
            context.context += batch
            context.warn_of_skipped(reply)
            drawn = ((p.score, point_record(p, batch, context)) for p in reply.points if p.score > 0)
            points += [(score, record) for score, record in drawn if record]
        elif context.shrink(reply, batch):
            overflowed += batch
        else:
            errors.append(reply)
    return points + (
        await _map(context, in_batches(overflowed, context.budget), errors) if overflowed else []
    )
