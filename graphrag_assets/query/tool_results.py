"""What the tools give. An agent pays for every token of it, so a field with nothing to say is left out."""

from typing import Annotated, Any, TypeVar

from pydantic import BaseModel, Field

from graphrag_assets.query.listing import Aggregate

T = TypeVar("T")
IfAny = Annotated[T | None, Field(exclude_if=lambda value: not value)]
NextOffset = Annotated[IfAny[int], Field(description="If there is more: the `offset` of the next page.")]
LaterVersion = Annotated[IfAny[str], Field(description="If this is an earlier version: the id of the next.")]


class Span(BaseModel):
    """A range of a document, for `read_document`."""

    document_id: str
    start_char: int
    end_char: int


class Excerpt(Span):
    """`text` is the document's from `start_char` up to `end_char`."""

    title: IfAny[str] = None
    text: IfAny[str] = None
    date: IfAny[str] = None
    speaker: IfAny[str] = None
    section: IfAny[str] = None
    page: IfAny[int] = None
    page_label: IfAny[str] = Field(None, description="The number printed on the page. Cite this one.")
    later_version_id: LaterVersion = None
    status: IfAny[str] = None


class Found(Excerpt):
    excerpt_of: IfAny[Span] = Field(None, description="The whole passage, if it was too long to give.")
    entities: IfAny[list[str]] = Field(None, description="Some that it mentions, for `entity`.")


class SearchResult(BaseModel):
    passages: list[Found]
    next_offset: NextOffset = None
    note: IfAny[str] = None


class Numbered(BaseModel):
    number: int


class Cited(Excerpt, Numbered):
    """What `[number]` stands for. The first few have the start of their text, unless the answer quotes it."""


class AskResult(BaseModel):
    answer: str = Field(description="Markdown.")
    refused: bool = Field(description="It says that the documents do not answer the question.")
    extractive: bool = Field(description="It is quoted from the documents, and no model wrote it.")
    citations: list[Cited]
    steps: IfAny[list[str]] = None
    warnings: IfAny[list[str]] = None
    tokens_used: int


class CommunityHeading(BaseModel):
    """For `community_report`."""

    community_id: str
    title: str
    size: int = Field(description="The number of its entities.")


class EntityResult(BaseModel):
    id: str
    title: str
    type: str
    description: str
    aliases: IfAny[list[str]] = None
    neighbour_count: int
    document_count: int
    mention_count: int = Field(description="The number of passages that mention it.")
    communities: list[CommunityHeading] = Field(description="Broadest first.")
    mentions: list[Excerpt]
    timeline: IfAny[list[Excerpt]] = Field(
        None, description="A passage for each date on which it is mentioned, earliest first."
    )
    dates_left_out: IfAny[int] = Field(
        None, description="So many dates after the first are not in `timeline`."
    )
    next_offset: NextOffset = None


class RelationshipSummary(BaseModel):
    """A relationship from `source` to `target`."""

    source: str
    target: str
    type: str
    description: str
    evidence: IfAny[Span] = None


class NeighbourSummary(BaseModel):
    id: str
    title: str
    weight: float
    relationship: RelationshipSummary


class NeighboursResult(BaseModel):
    neighbours: list[NeighbourSummary]
    next_offset: NextOffset = None
    note: IfAny[str] = None


class PathSummary(BaseModel):
    titles: list[str]
    entity_ids: list[str]
    relationships: list[RelationshipSummary]


class PathsResult(BaseModel):
    paths: list[PathSummary]
    next_offset: NextOffset = None
    note: IfAny[str] = None


class FindingSummary(BaseModel):
    summary: str
    explanation: str
    evidence: list[Span]


class ReportSummary(CommunityHeading):
    parent_id: IfAny[str] = None
    summary: str
    entities: list[str] = Field(description="The best connected, for `entity`.")
    findings: list[FindingSummary]


class ReportResult(BaseModel):
    report: IfAny[ReportSummary] = Field(None, description="On the first page only.")
    communities: list[CommunityHeading] = Field(
        description="Those inside it, or else the broadest. Largest first."
    )
    next_offset: NextOffset = None
    note: IfAny[str] = None


class SectionStart(BaseModel):
    start_char: int
    section: IfAny[str] = None
    date: IfAny[str] = None
    page: IfAny[int] = None
    page_label: IfAny[str] = None


class DocumentResult(Span):
    title: str
    text: str
    length: int = Field(description="Of the whole document.")
    next_start_char: IfAny[int] = Field(None, description="If there is more: the next `start_char`.")
    later_version_id: LaterVersion = None
    status: IfAny[str] = None
    metadata: IfAny[dict[str, Any]] = Field(None, description="With a range that starts at 0.")
    fields: IfAny[dict[str, Any]] = Field(None, description="The same. Null where nothing was found.")
    outline: IfAny[list[SectionStart]] = None


class Quoted(BaseModel):
    """`quote` is the document's text from `start_char` up to `end_char`."""

    start_char: int
    end_char: int
    quote: str


class Occurrence(Quoted):
    context: str


class ListedDocument(BaseModel):
    id: str
    title: IfAny[str] = None
    date: IfAny[str] = None
    later_version_id: LaterVersion = None
    metadata: IfAny[dict[str, Any]] = None
    fields: IfAny[dict[str, Any]] = Field(None, description="Null where nothing was found.")
    matches: IfAny[list[Occurrence]] = Field(None, description="The first places that hold the phrase.")
    match_count: IfAny[int] = None


class GroupSummary(BaseModel):
    value: Any = Field(description="Null for the documents that have none.")
    documents: int
    aggregate: IfAny[Aggregate] = None


class DocumentsResult(BaseModel):
    total: int = Field(description="The exact number of documents that match, on all pages.")
    of: int = Field(description="The number of documents in the collection.")
    rows: list[ListedDocument]
    groups: IfAny[list[GroupSummary]] = None
    group_count: IfAny[int] = None
    aggregate: IfAny[Aggregate] = Field(None, description="`missing` counts the documents with no number.")
    next_offset: NextOffset = None
    warnings: IfAny[list[str]] = None


class Difference(BaseModel):
    """What stands at one place in each document. An empty quote means that it has nothing there."""

    first: Quoted
    second: Quoted


class CompareResult(BaseModel):
    total: int = Field(description="The number of differences, on all pages. Metadata is not compared.")
    differences: list[Difference]
    next_offset: NextOffset = None


class CollectionSummary(BaseModel):
    name: str
    ready: bool
    snapshot: IfAny[str] = Field(None, description="It changes when the collection is indexed again.")
    documents: IfAny[int] = None
    entities: IfAny[int] = None
    has_model: bool = Field(False, description="If false, `ask` quotes the documents and costs nothing.")
    main_entities: IfAny[list[str]] = None
    filter_fields: IfAny[dict[str, list[Any]]] = Field(None, description="For `where`, with some values.")


class CollectionsResult(BaseModel):
    collections: list[CollectionSummary]
    next_offset: NextOffset = None
    note: IfAny[str] = None
