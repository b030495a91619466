"""Mentions of the glossary's terms, in the text units where extraction missed them."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any

import polars as pl

from graphrag_assets.context.context import Context
from graphrag_assets.graph.extraction.local.entity_types import OTHER
from graphrag_assets.graph.extraction.local.relations import RELATED
from graphrag_assets.graph.vocabulary.occurrences import Occurrence, occurrences, spans_of
from graphrag_assets.nlp.quotations import Excerpts
from graphrag_assets.nlp.sentences import sentence_spans
from graphrag_assets.tables import MENTIONS

# A term is related to this many of its sentence's nearest names, so that a long list stays linear.
_NEAREST = 8
_STRENGTH = 3.0


def with_terms(
    mentions: pl.DataFrame, text_units: pl.DataFrame, aliases: pl.DataFrame, context: Context
) -> pl.DataFrame:
    if not (glossary := context.shared.get("glossary")):
        return mentions
    ids = {
        (document, name): id_ for document, name, id_ in aliases["document_id", "name", "entity_id"].rows()
    }
    extracted: dict[str, dict[str, str]] = defaultdict(dict)
    named = mentions.filter(pl.col("target").is_null())
    for unit_id, document_id, name in named["text_unit_id", "document_id", "name"].iter_rows():
        if entity_id := ids.get((document_id, name)):
            extracted[unit_id][name] = entity_id
    rows: list[dict[str, Any]] = []
    for unit, found in occurrences(text_units, glossary):
        # A name that has no entity was dropped.
        terms = {one: ids[unit.document_id, one.name] for one in found if (unit.document_id, one.name) in ids}
        place = {"text_unit_id": unit.id, "document_id": unit.document_id, "date": unit.date}
        rows += (row | place for row in _missed(unit.text, terms, extracted[unit.id]))
    return pl.concat([mentions, MENTIONS.frame(rows)]).sort("document_id", maintain_order=True)


def _missed(
    text: str, terms: Mapping[Occurrence, str], extracted: Mapping[str, str]
) -> Iterator[dict[str, Any]]:
    """A row for each entity that only the glossary found, and one for each that shares a sentence with it."""
    known = set(extracted.values())
    if not (missed := {one: entity for one, entity in terms.items() if entity not in known}):
        return
    sentences = sentence_spans(text) or [(0, len(text))]
    starts, excerpts = [start for start, _ in sentences], Excerpts(text, sentences)

    def sentence_at(offset: int) -> int:
        return max(bisect_right(starts, offset) - 1, 0)

    places = {(*span, name, entity) for name, entity in extracted.items() for span in spans_of(name, text)}
    places |= {(one.start, one.end, one.name, entity) for one, entity in terms.items()}
    by_sentence = defaultdict(list)
    for place in sorted(places):
        by_sentence[sentence_at(place[0])].append(place)
    told: set[frozenset[str]] = set()
    for one, entity in missed.items():
        number = sentence_at(one.start)
        if entity not in known:
            known.add(entity)
            description = excerpts.around(sentences[number], one.start, one.end)
            yield {"name": one.name, "type": one.term.type or OTHER, "description": description}
        others = [place for place in by_sentence[number] if place[3] != entity]
        for start, end, name, other in sorted(others, key=lambda place: abs(place[0] - one.start))[:_NEAREST]:
            if (pair := frozenset((entity, other))) not in told:
                told.add(pair)
                source, target = (name, one.name) if start < one.start else (one.name, name)
                said = excerpts.around(sentences[number], min(start, one.start), max(end, one.end))
                yield {
                    "name": source,
                    "target": target,
                    "type": RELATED,
                    "description": said,
                    "strength": _STRENGTH,
                }
