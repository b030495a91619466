"""What the page's routes give. The offline page's source answers in the same shapes."""

from typing import Generic, TypeVar

from pydantic import BaseModel, Field

T = TypeVar("T")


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


class Span(BaseModel):
    document_id: str
    start_char: int
    end_char: int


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


class PassageList(Listed[PassageRow]):
    names: list[list[str]] = Field(description="The spellings of each entity to mark.")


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
