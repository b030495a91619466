"""Global search: map over community reports, and reduce the points that they yield."""

import random
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from pydantic import Field

from graphrag_assets.errors import GraphRAGError
from graphrag_assets.evidence.records import Record, in_batches, listed, report_record
from graphrag_assets.llm.errors import JobFailed
from graphrag_assets.llm.replies.parsing import Salvageable
from graphrag_assets.llm.task import Task
from graphrag_assets.query.methods.basic_search import basic_search
from graphrag_assets.query.methods.extractive import best_themes
from graphrag_assets.query.methods.lazy_search import lazy_search
from graphrag_assets.query.methods.points import Note, Point, Score, point_of, reduction
from graphrag_assets.query.methods.reports import choose, coverage, partition
from graphrag_assets.query.search import Result, Search, in_parallel

_BATCHES = 4
"""So many calls' worth of reports are read, unless the search is exhaustive."""
_POINTS = 48
"""What the final answer has room for, which the batches share."""
_FEWEST_POINTS, _MOST_POINTS = 8, 24
"""The limits for one batch."""
_POINT_TOKENS = 150
"""What one point takes of a reply."""


class ScoredNote(Note):
    score: Score


class Notes(Salvageable):
    points: list[ScoredNote] = Field(json_schema_extra={"maxItems": _MOST_POINTS})


MAP = Task("global_map", Notes, cap=_MOST_POINTS * _POINT_TOKENS)


async def global_search(search: Search) -> Result:
    reader, question = search.reader, search.question
    wants_reports = search.exhaustive or search.level is not None
    # With no model to read the reports, sentences answer a particular question better than themes do.
    if not search.has_model and (question.subject or question.hints.masks) and not wants_reports:
        return await lazy_search(search)
    if reader.reports.is_empty():
        search.warn("The index has no community reports, so this answer is from passages alone.")
        return await basic_search(search)
    rows = partition(reader, search.level) if wants_reports else np.arange(reader.reports.height)
    if not search.has_model:
        return best_themes(search, rows)
    batch_tokens = search.notes_tokens
    reports = (
        {row: report_record(row, reader) for row in rows.tolist()}
        if search.exhaustive
        else choose(search.question, reader, rows, _BATCHES * batch_tokens)
    )
    shuffled = list(reports.values())
    random.Random(search.client.settings.seed).shuffle(shuffled)
    errors: list[JobFailed] = []
    points = await _map(search, in_batches(shuffled, batch_tokens), errors)
    read = {record.id for record in search.context}
    if errors and not read:
        raise GraphRAGError(f"The model could read none of the reports: {errors[0]}.")
    if errors:
        search.warn(f"{len(reports) - len(read):,} of {len(reports):,} reports went unread: {errors[0]}.")
    search.coverage = coverage(reader, (row for row in reports if reports[row].id in read), len(rows))
    return reduction(search, points)


async def _map(search: Search, batches: Sequence[list[Record]], errors: list[JobFailed]) -> list[Point]:
    # A small context has no room for many points, in the reply or in the final prompt.
    room = min(_POINTS // len(batches), search.context_tokens // (3 * _POINT_TOKENS), _MOST_POINTS)
    most = max(room, _FEWEST_POINTS)
    task = replace(MAP, cap=most * _POINT_TOKENS)
    replies = await in_parallel(
        search.client.ask(task, **search.values, most_points=most, records=listed(batch)) for batch in batches
    )
    points: list[Point] = []
    overflowed: list[Record] = []
    for batch, reply in zip(batches, replies, strict=True):
        if not isinstance(reply, JobFailed):
            search.context += batch
            search.warn_of_skipped(reply)
            noted = (
                point_of(note, note.score, batch, MAP, search) for note in reply.points if note.score > 0
            )
            points += filter(None, noted)
        elif search.shrink(reply, batch):
            overflowed += batch
        else:
            errors.append(reply)
    return points + (
        await _map(search, in_batches(overflowed, search.context_tokens), errors) if overflowed else []
    )
