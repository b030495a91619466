"""Points as an answer: listed as they are, or written up by a model."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from graphrag_assets.errors import BudgetReached
from graphrag_assets.llm.task import Prose, Task
from graphrag_assets.nlp.plurals import counted
from graphrag_assets.nlp.sentences import one_line
from graphrag_assets.query.citations.markdown import as_rendered, plain
from graphrag_assets.query.citations.support import SHARED_POINT
from graphrag_assets.query.context import QueryContext
from graphrag_assets.query.methods.lazy.grouping import Point
from graphrag_assets.query.methods.lazy.sentences import Sentence
from graphrag_assets.query.records import Evidence, Record, fill, size
from graphrag_assets.retrieval.timeline import timeline
from graphrag_assets.tables import content_id

WRITE = Task("lazy_answer", Prose, cap=3000)
_LISTED, _EXAMPLES = 20, 4


def list_points(context: QueryContext, points: Sequence[Point]) -> None:
    """One to a line, with a citation for each document."""
    for point in points:
        first, sources = point.sentences[0], point.sources
        label = _source(first, context) if len(sources) == 1 else _breadth(point, context)
        said = plain(point.summary) or f"“{plain(_as_read(first, context))}”"
        marks = "".join(context.sources.mark(sentence.quote) for sentence in sources)
        context.context.append(summary_record(point, context))
        context.say(f"\n- **{plain(label)}**: {said} {marks}")


async def write_answer(context: QueryContext, points: Sequence[Point]) -> None:
    """The points are paid for, so if the model cannot write an answer, they are the answer."""
    task = replace(WRITE, cap=min(WRITE.cap, max(1000, context.budget // 3)))
    try:
        if await context.answer(lambda tokens: _records(points, context, tokens), context.budget // 2, task):
            return
    except BudgetReached:
        context.warn("The question's budget was reached before the model could write an answer.")
    context.extractive = not any(point.summary for point in points)
    context.say("*The points that the model found, which it could not join into an answer.*\n")
    list_points(context, points[:_LISTED])


def excerpt_record(sentence: Sentence, context: QueryContext) -> Record:
    quote = sentence.quote
    text = f"Excerpt from {_source(sentence, context)}:\n{one_line(sentence.text)}"
    key = f"{context.reader.units['id'][quote.unit]}:{quote.start}-{quote.end}"
    return Record("excerpt", key, text, [_evidence(sentence, context)])


def summary_record(point: Point, context: QueryContext) -> Record:
    said = one_line(point.summary or point.sentences[0].text)
    evidence = [_evidence(sentence, context) for sentence in point.sources]
    key = content_id(said, *(str(sentence.quote) for sentence in point.sources))
    return Record(SHARED_POINT, key, f"Point made in {_breadth(point, context)}:\n{said}", evidence)


def _records(points: Sequence[Point], context: QueryContext, tokens: int) -> list[Record]:
    """Every point that fits, each followed by as many of its excerpts as there is room for."""
    sections = [[record] for record in fill((summary_record(point, context) for point in points), tokens)]
    room = tokens - sum(map(size, sections))
    for section, sentence in _examples(points, sections):
        if (record := excerpt_record(sentence, context)).tokens <= room:
            section.append(record)
            room -= record.tokens
    return [record for section in sections for record in section]


def _examples(
    points: Sequence[Point], sections: list[list[Record]]
) -> Iterator[tuple[list[Record], Sentence]]:
    """Each point's first before any point's second."""
    for place in range(_EXAMPLES):
        for point, section in zip(points, sections, strict=False):
            sentences = list(dict.fromkeys([*point.sources, *point.sentences]))
            yield from ((section, sentence) for sentence in sentences[place : place + 1])


def _evidence(sentence: Sentence, context: QueryContext) -> Evidence:
    quote, offset = sentence.quote, context.reader.units["start_char"][sentence.quote.unit]
    return Evidence(np.array([quote.unit]), sentence.text, (offset + quote.start, offset + quote.end))


def _source(sentence: Sentence, context: QueryContext) -> str:
    unit, place = sentence.quote.unit, context.sources.quoter.place(sentence.quote)
    document = context.reader.document_of(unit)
    when = timeline(context.reader).label(unit) or place.date
    return one_line(", ".join(filter(None, (document["title"] or document["id"], when, place.speaker))))


def _breadth(point: Point, context: QueryContext) -> str:
    """Such as "3 documents, 2021-03-01 to 2023-11-20"."""
    periods = timeline(context.reader)
    units = sorted((sentence.quote.unit for sentence in point.sources), key=periods.times.__getitem__)
    dates = [periods.label(unit) or context.reader.units["date"][unit] for unit in units]
    span = " to ".join(dict.fromkeys([dates[0], dates[-1]])) if all(dates) else ""
    return ", ".join(filter(None, (counted(len(units), "document"), span)))


def _as_read(sentence: Sentence, context: QueryContext) -> str:
    text = context.sources.quoter.text(sentence.quote)
    path = context.reader.document_of(sentence.quote.unit)["path"] or ""
    return as_rendered(text) if path.lower().endswith((".md", ".markdown")) else text
