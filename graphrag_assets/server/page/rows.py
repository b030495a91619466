"""Rows of the lookups, in the shapes that the page reads."""

from collections.abc import Sequence
from typing import Any, TypeVar

import numpy as np
import polars as pl
from pydantic import BaseModel

from graphrag_assets.retrieval.lists import Rows
from graphrag_assets.server.page.lookups import Lookups
from graphrag_assets.server.page.shapes import CommunityRow, EntityRow, PassageRow, RelationshipRow

Shape = TypeVar("Shape", bound=BaseModel)
MOST_ALIASES = 50


def picked(frame: pl.DataFrame, rows: Rows | Sequence[int], *columns: str) -> list[dict[str, Any]]:
    places = np.asarray(rows, np.int64)
    values = zip(*(frame[column].gather(places).to_list() for column in columns), strict=True)
    return [dict(zip(columns, row, strict=True)) for row in values]


def shaped(shape: type[Shape], frame: pl.DataFrame, rows: Rows | Sequence[int]) -> list[Shape]:
    return [shape(**row) for row in picked(frame, rows, *shape.model_fields)]


def lineage_rows(lookups: Lookups, community: int) -> list[CommunityRow]:
    return shaped(CommunityRow, lookups.communities, lookups.lineage(community))


def relationship_rows(lookups: Lookups, rows: Rows | Sequence[int]) -> list[RelationshipRow]:
    found = picked(lookups.relationships, rows, "source", "target", "type", "weight")
    ends = sorted({row[end] for row in found for end in ("source", "target")})
    entities = dict(zip(ends, shaped(EntityRow, lookups.entities, ends), strict=True))
    return [
        RelationshipRow(**row | {"source": entities[row["source"]], "target": entities[row["target"]]})
        for row in found
    ]


def passage_rows(lookups: Lookups, units: Rows) -> list[PassageRow]:
    """The first release's text units have no title of their own."""
    reader = lookups.reader
    titles = reader.documents["title"].gather(reader.unit_documents[units])
    found = picked(reader.units, units, *PassageRow.model_fields)
    return [PassageRow(**row | {"title": title}) for row, title in zip(found, titles, strict=True)]


def spellings(lookups: Lookups, entities: Rows | Sequence[int]) -> list[list[str]]:
    found = picked(lookups.entities, entities, "title", "aliases")
    return [[row["title"], *row["aliases"][:MOST_ALIASES]] for row in found]
