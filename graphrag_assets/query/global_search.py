"""Global search: map over community reports, and reduce the points that they yield."""

import random
from collections.abc import Sequence

import numpy as np
from pydantic import Field

from graphrag_assets.errors import GraphRAGError
from graphrag_assets.llm.faults import JobFailed
from graphrag_assets.llm.replies import Salvageable
from graphrag_assets.llm.task import Task
from graphrag_assets.query.extracts import list_themes
from graphrag_assets.query.inquiry import Inquiry
from graphrag_assets.query.local_search import basic_search
from graphrag_assets.query.points import Score, Statement, in_parallel, point_record, reduce_points
from graphrag_assets.query.records import Record, fill, numbered, report_record
from graphrag_assets.query.report_choice import choose, coverage, partition

_BATCHES = 4


class Point(Statement):
    score: Score


class Points(Salvageable):
    points: list[Point] = Field(json_schema_extra={"maxItems": 8})


MAP = Task("global_map", Points, cap=1200)


async def global_search(inquiry: Inquiry, level: int | None, exhaustive: bool) -> None:
    reader = inquiry.reader
    if reader.reports.is_empty():
        inquiry.warn("The index has no community reports, so this answer is from passages alone.")
        return await basic_search(inquiry)
    rows = partition(reader, level) if exhaustive or level is not None else np.arange(reader.reports.height)
    if not inquiry.has_model:
        inquiry.coverage = coverage(reader, list_themes(inquiry, rows), len(rows))
        return None
    batch_tokens = inquiry.budget * 2 // 3
    reports = (
        {row: report_record(row, reader) for row in rows.tolist()}
        if exhaustive
        else choose(inquiry.question, reader, rows, _BATCHES * batch_tokens)
    )
    shuffled = list(reports.values())
    random.Random(inquiry.client.settings.seed).shuffle(shuffled)
    faults: list[JobFailed] = []
    points = await _map(inquiry, _batches(shuffled, batch_tokens), faults)
    read = {record.id for record in inquiry.context}
    if faults and not read:
        raise GraphRAGError(f"The model could read none of the reports: {faults[0]}.")
    if faults:
        inquiry.warn(f"{len(reports) - len(read):,} of {len(reports):,} reports went unread: {faults[0]}.")
    inquiry.coverage = coverage(reader, (row for row in reports if reports[row].id in read), len(rows))
    return await reduce_points(inquiry, points)


async def _map(
    inquiry: Inquiry, batches: Sequence[list[Record]], faults: list[JobFailed]
) -> list[tuple[int, Record]]:
    replies = await in_parallel(
        inquiry.client.ask(MAP, **inquiry.values, records=numbered(batch)) for batch in batches
    )
    points: list[tuple[int, Record]] = []
    overflowed: list[Record] = []
    for batch, reply in zip(batches, replies, strict=True):
        if not isinstance(reply, JobFailed):
            inquiry.context += batch
            inquiry.warn_of_skipped(reply)
            drawn = ((p.score, point_record(p, batch, inquiry)) for p in reply.points if p.score > 0)
            points += [(score, record) for score, record in drawn if record]
        elif inquiry.shrink(reply, batch):
            overflowed += batch
        else:
            faults.append(reply)
    return points + (await _map(inquiry, _batches(overflowed, inquiry.budget), faults) if overflowed else [])


def _batches(records: list[Record], tokens: int) -> list[list[Record]]:
    batches, start = [], 0
    while batch := fill((records[place] for place in range(start, len(records))), tokens):
        batches.append(batch)
        start += len(batch)
    return batches
