"""A text unit as the caller is given it, and as a model is shown it."""

import json
from collections.abc import Sequence

import numpy as np

from graphrag_assets.query.citations.quotes import Quoter
from graphrag_assets.query.records import COUNTER, Record, fill, passage_record
from graphrag_assets.query.results import Passage
from graphrag_assets.retrieval.question import Question
from graphrag_assets.retrieval.ranking import Hit
from graphrag_assets.retrieval.reader import Reader
from graphrag_assets.retrieval.timeline import timeline

_COPIES_NAMED, _SMALLEST_SHARE = 3, 100


def passage_of(hit: Hit, reader: Reader) -> Passage:
    unit, document = reader.units.row(hit.unit, named=True), reader.document_of(hit.unit)
    return Passage(
        document_id=document["id"],
        text=unit["text"],
        score=hit.score,
        title=document["title"] or "",
        start_char=unit["start_char"],
        end_char=unit["end_char"],
        text_unit_id=unit["id"],
        metadata=json.loads(document["metadata"] or "{}"),
        via=tuple(reader.entity_titles[entity] for entity in hit.via),
        copies=other_documents(hit, reader),
    )


def other_documents(hit: Hit, reader: Reader) -> tuple[str, ...]:
    """The ids of those that hold a copy of the text unit."""
    rows = set(reader.unit_documents[list(hit.copies)].tolist()) - {int(reader.unit_documents[hit.unit])}
    return tuple(sorted(reader.documents["id"].gather(list(rows)))) if rows else ()


def passage_records(hits: Sequence[Hit], question: Question, reader: Reader, budget: int) -> list[Record]:
    """The first that fit. For a question on change over time, the best part of each, so no period is lost."""
    if question.hints.order != "over time" or not hits:
        return fill((_record(hit, reader) for hit in hits), budget)
    if (most := max(2, budget // _SMALLEST_SHARE)) < len(hits):
        hits = [hits[round(place)] for place in np.linspace(0, len(hits) - 1, most)]
    return [record for hit in hits for record in _excerpt(hit, question, reader, budget // len(hits))]


def _record(hit: Hit, reader: Reader, start: int = 0) -> Record:
    notes = []
    if period := timeline(reader).label(hit.unit):
        notes.append(f"Period: {period}")
    if copies := other_documents(hit, reader):
        more = f" and {len(copies) - _COPIES_NAMED} more" if len(copies) > _COPIES_NAMED else ""
        notes.append(f"Also in: {', '.join(copies[:_COPIES_NAMED])}{more}")
    return passage_record(hit.unit, reader, notes, start)


def _excerpt(hit: Hit, question: Question, reader: Reader, tokens: int) -> list[Record]:
    """From a little before its best sentences, if it is too long to show whole."""
    record, quoter = _record(hit, reader), Quoter(reader)
    if record.tokens > tokens and (quote := quoter.best_sentences(record.evidence[0], question.terms)):
        text = reader.units["text"][hit.unit]
        starts = (sentence.quote.start for sentence in quoter.sentences(hit.unit))
        record = _record(
            hit, reader, next(s for s in starts if COUNTER.count(text[s : quote.start]) <= tokens // 5)
        )
    return fill([record], tokens)
