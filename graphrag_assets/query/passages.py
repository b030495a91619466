"""A text unit as the caller is given it."""

import json

from graphrag_assets.query.results import Passage
from graphrag_assets.search.ranking import Hit
from graphrag_assets.search.reader import Reader


def passage_of(hit: Hit, reader: Reader, copies: tuple[str, ...] = ()) -> Passage:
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
        copies=copies,
    )
