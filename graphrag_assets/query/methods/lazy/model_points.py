"""The excerpts that a model found relevant, grouped into points by that model."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import chain

from pydantic import BaseModel, Field

from graphrag_assets.errors import BudgetReached
from graphrag_assets.llm.errors import JobFailed
from graphrag_assets.llm.replies.parsing import Salvageable, Text
from graphrag_assets.llm.task import Task
from graphrag_assets.nlp.terms import terms
from graphrag_assets.query.context import QueryContext
from graphrag_assets.query.methods.lazy.grouping import Point, groups, widened
from graphrag_assets.query.methods.lazy.relevance_test import Excerpt, Numbers
from graphrag_assets.query.methods.lazy.sentences import Sentence, SentenceIndex, sentence_at
from graphrag_assets.query.methods.lazy.writing import excerpt_record, summary_record
from graphrag_assets.query.methods.points import in_batches, in_parallel
from graphrag_assets.query.records import Record, fill, size
from graphrag_assets.retrieval.derived import Mask

_RESTATED = 0.5
"""The cosine of their words from which a sentence is taken to repeat another, with no model to check it."""
_COPIED = 0.99
_MOST_POINTS, _POINT_TOKENS, _PASSES = 20, 100, 3


class Grouped(BaseModel):
    text: Text = ""
    records: Numbers = Field([])


class Points(Salvageable):
    points: list[Grouped] = Field(json_schema_extra={"maxItems": _MOST_POINTS})


GROUP = Task("lazy_points", Points, cap=_MOST_POINTS * _POINT_TOKENS)


async def model_points(
    context: QueryContext, excerpts: Sequence[Excerpt], inside: Mask, tokens: int
) -> list[Point]:
    """The weightiest first. `tokens` is how much of the excerpts the model may read."""
    sentences = _sentences(context, excerpts)
    # One word can change a point, so the model reads all but copies if there is room.
    for least in (_COPIED, _RESTATED):
        points = _by_words(context, sentences, least)
        records = {excerpt_record(point.sentences[0], context): point for point in points}
        if size(records) <= tokens:
            break
    records = dict(list(records.items())[: len(fill(records, tokens))])
    if left_out := len(points) - len(records):
        context.warn(
            f"The {left_out:,} least useful of {len(points):,} relevant excerpts were left out. "
            "A higher --relevance-budget makes room for more."
        )
    for _ in range(_PASSES):
        batches = in_batches(list(records), context.budget * 2 // 3)
        try:
            points = await _grouped(context, batches, records)
        except BudgetReached:
            context.warn("The question's budget was reached, so the excerpts are grouped by words alone.")
            points = _regrouped(context, points)
            break
        # Points from several calls may be the same, so they are grouped in their turn.
        if len(batches) == 1 or len(points) >= len(records):
            break
        records = {summary_record(point, context): point for point in points}
    return widened(points, context, inside, _RESTATED)


def _sentences(context: QueryContext, excerpts: Sequence[Excerpt]) -> list[Sentence]:
    """The most useful first."""
    reader, quoter = context.reader, context.sources.quoter
    speakers = context.question.hints.speakers
    quotes = (excerpt.quote for excerpt in sorted(excerpts, key=lambda each: (each.turn, each.place)))
    spoken = (quote for quote in quotes if not speakers or quoter.place(quote).speaker in speakers)
    return [sentence_at(quoter.completed(quote), reader, quoter) for quote in spoken]


def _by_words(context: QueryContext, sentences: Sequence[Sentence], least: float) -> list[Point]:
    found = groups(SentenceIndex(sentences, context.reader), range(len(sentences)), least)
    return [Point([sentences[row] for row in rows]) for rows in found]


def _regrouped(context: QueryContext, points: Sequence[Point]) -> list[Point]:
    """Those that the model has not put in its own words are grouped by theirs."""
    loose = [sentence for point in points if not point.summary for sentence in point.sentences]
    return [point for point in points if point.summary] + _by_words(context, loose, _RESTATED)


async def _grouped(
    context: QueryContext, batches: Sequence[list[Record]], members: dict[Record, Point]
) -> list[Point]:
    most = min(_MOST_POINTS, max(5, context.budget // (2 * _POINT_TOKENS)))
    task = replace(GROUP, cap=most * _POINT_TOKENS)
    replies = await in_parallel(
        context.client.ask(task, **context.values, most_points=most, records=context.shown(task, batch))
        for batch in batches
    )
    by_id = {record.id: point for record, point in members.items()}
    points: list[Point] = []
    for batch, reply in zip(batches, replies, strict=True):
        own = [by_id[record.id] for record in batch]
        if not isinstance(reply, JobFailed):
            context.warn_of_skipped(reply)
            drawn = [point for each in reply.points if (point := _point(context, each, batch, own))]
            points += drawn if drawn or not reply.points else _regrouped(context, own)
        elif context.shrink(reply, batch):
            points += await _grouped(context, in_batches(batch, context.budget), members)
        else:
            context.warn(f"Some excerpts are grouped by their words alone: {reply}.")
            points += _regrouped(context, own)
    return points


def _point(context: QueryContext, reply: Grouped, batch: list[Record], own: list[Point]) -> Point | None:
    cited = [own[number - 1] for number in dict.fromkeys(reply.records) if 0 < number <= len(own)]
    if len(cited) < len(set(reply.records)):
        context.warn("Removed citations, in the model's notes, of records that it was not shown.")
    if context.is_echo(reply.text, [GROUP.name], batch):
        context.warn("Dropped points of the model's that repeat its prompt's example.")
        return None
    # A weak model lists numbers at random. An excerpt must share a word with the point or another excerpt.
    held = [frozenset().union(*(sentence.terms for sentence in point.sentences)) for point in cited]
    told = frozenset(terms(reply.text))
    kept = [
        point
        for place, point in enumerate(cited)
        if len(cited) == 1 or not held[place].isdisjoint(chain(told, *held[:place], *held[place + 1 :]))
    ]
    if not kept or not reply.text:
        context.warn("Dropped points of the model's that no record supports.")
        return None
    return Point([sentence for point in kept for sentence in point.sentences], reply.text)
