"""What the page's routes give, and rows in those shapes. The offline page's source gives the same."""

from collections.abc import Sequence
from typing import Any, Generic, Literal, TypeVar

import numpy as np
import polars as pl
from pydantic import BaseModel, Field

from graphrag_assets.evidence.quotes import standing_of
from graphrag_assets.query.tool_results import Span
from graphrag_assets.query.tools import Tools
from graphrag_assets.retrieval.lists import Rows

T = TypeVar("T")
Shape = TypeVar("Shape", bound=BaseModel)
MOST_ALIASES = 50


class Listed(BaseModel, Generic[T]):
    items: list[T]
    total: int


class Overview(BaseModel):
    title: str
    about: list[str] = Field(description="The best-connected entities.")
    snapshot: str
    created_at: str
    totals: dict[str, int]
    unplaced: int = Field(description="The number of entities in no community.")
    has_model: bool


class Statistics(BaseModel):
    levels: list[dict[str, int | float]]
    plots: list[dict[str, str]]


class CommunityRow(BaseModel):
    id: str
    title: str
    level: int
    size: int
    children: int
    colour: int = Field(description="Its place among its siblings.")


class FindingRow(BaseModel):
    summary: str
    explanation: str
    passages: int
    together: int | None = Field(description="The passages of the relationship that it quotes, if any.")
    source_id: str | None
    target_id: str | None


class CommunityDetails(CommunityRow):
    summary: str | None
    rating: float | None
    model: str | None
    findings: list[FindingRow]


class EntityRow(BaseModel):
    id: str
    title: str
    type: str | None
    degree: int
    colour: int | None = Field(description="That of its top-level community.")


class EntityDetails(EntityRow):
    description: str | None
    aliases: list[str]
    lineage: list[CommunityRow]


class RelationshipRow(BaseModel):
    source: EntityRow
    target: EntityRow
    type: str | None
    weight: float


class RelationshipDetails(RelationshipRow):
    description: str | None


class ClaimRow(Span):
    status: str | None
    description: str | None
    source_text: str | None


class PassageRow(Span):
    title: str | None
    text: str
    date: str | None
    speaker: str | None
    page: int | None
    page_label: str | None
    later_version_id: str | None
    status: str | None


class PassageList(Listed[PassageRow]):
    names: list[list[str]] = Field(description="The spellings of each entity to mark.")


class MomentRow(PassageRow):
    count: int = Field(description="The entity's passages of this date, of which this is the first.")


class Timeline(Listed[MomentRow]):
    names: list[list[str]]


class FieldRow(BaseModel):
    name: str
    origin: Literal["built-in", "declared", "metadata"]
    type: str | None = Field(description="Metadata has none.")
    description: str = ""
    is_usual: bool = Field(True, description="Most documents have a value that a table can show.")
    has_numbers: bool = False


class Fields(BaseModel):
    fields: list[FieldRow]
    folders: list[str]


class ValueRow(BaseModel):
    field: str
    value: str | None
    status: str
    share_read: float | None
    start_char: int | None
    end_char: int | None


class VersionRow(BaseModel):
    id: str
    date: str | None


class DocumentDetails(BaseModel):
    is_markdown: bool
    date: str | None
    metadata: dict[str, Any]
    values: list[ValueRow]
    versions: list[VersionRow] = Field(
        description="The earliest first, with this one. Empty if it has no other."
    )


class ChangeSide(BaseModel):
    start_char: int
    end_char: int
    parts: list[str] = Field(
        description="Words that the other side has too, and words that it lacks, by turns."
    )


class ChangeRow(BaseModel):
    first: ChangeSide
    second: ChangeSide


class DrawnEntity(BaseModel):
    id: str
    title: str
    degree: int
    group: str | None = Field(description="The community that it is drawn with.")
    colour: int | None


class DrawnRelationship(BaseModel):
    source: int = Field(description="A position in `entities`.")
    target: int
    weight: float


class Drawing(BaseModel):
    entities: list[DrawnEntity]
    relationships: list[DrawnRelationship]
    total: int = Field(description="The entities that could be drawn.")
    outside: int = Field(description="So many of the last entities are neighbours of a small community.")
    among: int = Field(description="The relationships among those that are drawn.")
    lineage: list[CommunityRow]


def picked(frame: pl.DataFrame, rows: Rows | Sequence[int], *columns: str) -> list[dict[str, Any]]:
    places = np.asarray(rows, np.int64)
    values = zip(*(frame[column].gather(places).to_list() for column in columns), strict=True)
    return [dict(zip(columns, row, strict=True)) for row in values]


def shaped(shape: type[Shape], frame: pl.DataFrame, rows: Rows | Sequence[int]) -> list[Shape]:
    return [shape(**row) for row in picked(frame, rows, *shape.model_fields)]


def entity_rows(tools: Tools, entities: Rows | Sequence[int]) -> list[EntityRow]:
    communities, found = (
        tools.communities,
        picked(tools.reader.entities, entities, "id", "title", "type", "degree"),
    )
    lineages = (communities.lineage(communities.leaf_of(entity)) for entity in entities)
    return [
        EntityRow(**row, colour=communities.table["colour"][lineage[0]] if lineage else None)
        for row, lineage in zip(found, lineages, strict=True)
    ]


def lineage_rows(tools: Tools, community: int) -> list[CommunityRow]:
    return shaped(CommunityRow, tools.communities.table, tools.communities.lineage(community))


def relationship_rows(tools: Tools, relationships: Rows) -> list[RelationshipRow]:
    found = picked(tools.reader.relationships, relationships, "type", "weight")
    sources, targets = (entity_rows(tools, ends) for ends in tools.graph.ends_of(relationships).T)
    return [
        RelationshipRow(**row, source=source, target=target)
        for row, source, target in zip(found, sources, targets, strict=True)
    ]


def passage_rows(tools: Tools, units: Rows) -> list[PassageRow]:
    """Each has the title of its document."""
    reader = tools.reader
    documents = picked(reader.documents, reader.unit_documents[units], "id", "title", "metadata")
    found = picked(reader.units, units, *(name for name in PassageRow.model_fields if name in reader.units))
    return [
        PassageRow(
            **row | {"title": document["title"], **standing_of(document, row["page"], reader.later_versions)}
        )
        for row, document in zip(found, documents, strict=True)
    ]


def spellings(tools: Tools, entities: Rows | Sequence[int]) -> list[list[str]]:
    found = picked(tools.reader.entities, entities, "title", "aliases")
    return [[row["title"], *row["aliases"][:MOST_ALIASES]] for row in found]
