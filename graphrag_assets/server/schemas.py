"""The bodies of the server's own routes, which are also its OpenAPI description."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from graphrag_assets.llm.budget import Usage
from graphrag_assets.query.listing import Aggregate, DocumentRow
from graphrag_assets.query.phrases import LONGEST_PHRASE
from graphrag_assets.query.request import METHODS
from graphrag_assets.query.results import Citation, Passage, Step
from graphrag_assets.server import limits


def _encodable(value: object) -> object:
    """A front end that cuts text inside an emoji sends half of a surrogate pair."""
    return value.encode(errors="replace").decode() if isinstance(value, str) else value


Text = Annotated[str, BeforeValidator(_encodable)]
Question = Annotated[
    str,
    Field(min_length=1, max_length=limits.MAX_QUESTION_CHARACTERS, examples=["What are the main themes?"]),
    BeforeValidator(_encodable),
]


class RequestBody(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _without_nulls(cls, body: object) -> object:
        """Generated clients send null for each option that is not set."""
        if not isinstance(body, dict):
            return body
        return {
            name: value for name, value in body.items() if value is not None or name not in cls.model_fields
        }


class EarlierTurn(BaseModel):
    role: Annotated[Text, Field(max_length=40, examples=["user"])]
    content: Text


class Search(RequestBody):
    """Options that are left out or null get the defaults of `Index`."""

    question: Question
    where: dict[str, Any] | None = Field(
        None,
        description="Only passages that match. A field takes a value, a list, or `$gt`, `$gte`, `$lt`, "
        "`$lte`, `$ne` and `$in`.",
        examples=[{"date": {"$gte": "2024-01-01"}}],
    )
    history: list[EarlierTurn] | None = Field(
        None, max_length=limits.MAX_HISTORY_TURNS, description="The earlier turns, oldest first."
    )
    relevance_budget: int | None = Field(
        None,
        ge=1,
        le=limits.MAX_RELEVANCE_BUDGET,
        description="For lazy search and `rerank`: the most passages that the model tests.",
    )


class RetrieveRequest(Search):
    model_config = ConfigDict(json_schema_extra={"examples": [{"question": "Who built the mill?", "k": 5}]})
    k: int = Field(5, ge=1, le=limits.MAX_K, description="The number of passages.")
    rerank: bool = Field(False, description="Let the chat model choose. The request counts as a question.")


class QueryRequest(Search):
    model_config = ConfigDict(json_schema_extra={"examples": [{"question": "Who built the mill?"}]})
    method: Text | None = Field(
        None,
        max_length=40,
        description="By default `agent`, or `local` without a model.",
        json_schema_extra={"enum": list(METHODS)},
    )
    stream: bool = Field(False, description="Send events: `step` and `text`, then `answer` or `error`.")
    context: bool = Field(False, description="Also give the records that were used.")
    style: Text | None = Field(None, max_length=2000, description="The answer's length and form.")
    level: int | None = Field(None, ge=0, le=100, description="Global: read this level's reports.")
    exhaustive: bool | None = Field(None, description="Global: read every report of a level.")
    context_tokens: int | None = Field(
        None, ge=500, le=limits.MAX_CONTEXT_TOKENS, description="Most context in one call."
    )
    max_steps: int | None = Field(None, ge=1, le=limits.MAX_STEPS, description="Agent: the most steps.")
    model: Text | None = Field(None, description='`""` calls no model. The server chooses any other.')
    max_tokens: int | None = Field(None, ge=0, description="This question's budget, up to the server's.")
    max_cost: float | None = Field(None, ge=0, description="The same, in US dollars.")


class DocumentsRequest(RequestBody):
    model_config = ConfigDict(json_schema_extra={"examples": [{"contains": "lock file", "limit": 20}]})
    where: dict[str, Any] | None = Field(None, description="Only documents that match, as for `retrieve`.")
    contains: Text | None = Field(
        None, max_length=LONGEST_PHRASE, description="A phrase, in any letter case. `*` at an end opens it."
    )
    order_by: Text | None = Field(None, description="A field. With `-` before it, the highest comes first.")
    group_by: Text | None = Field(None, description="A field, or `year` or `month`.")
    aggregate: Text | None = Field(None, description="A field of numbers, for their sum, mean, min and max.")
    limit: int = Field(100, ge=0, le=limits.MAX_DOCUMENTS, description="The number of rows.")
    offset: int = Field(0, ge=0)
    group_offset: int = Field(0, ge=0, description=f"A reply has up to {limits.MAX_DOCUMENTS:,} groups.")


class DocumentsFound(BaseModel):
    snapshot: str
    total: int = Field(description="All the documents that match.")
    rows: list[DocumentRow]
    groups: list[tuple[Any, int]] = Field(description="Each value with its count, the largest first.")
    group_count: int
    aggregate: Aggregate | None
    group_aggregates: list[Aggregate] = Field(description="Beside each of `groups`.")
    warnings: list[str]


class Retrieved(BaseModel):
    snapshot: str
    passages: list[Passage]


class Answered(BaseModel):
    """What `query --json` gives, and the snapshot that answered."""

    model_config = ConfigDict(extra="allow")
    answer: str = Field(description="Markdown, in which `[1]` stands for the citation of that number.")
    citations: list[Citation]
    method: str
    extractive: bool = Field(description="It is quoted from the index, and no model wrote it.")
    refused: bool = Field(description="It says that no answer to the question was found.")
    usage: Usage
    warnings: list[str]
    coverage: dict[str, float] | None
    steps: list[Step]
    snapshot: str


class CollectionState(BaseModel):
    name: str
    snapshot: str | None = Field(description="The one that answers now.")
    status: Literal["ready", "opening", "stale", "unavailable"] = Field(
        description="`stale`: the store or its published snapshot cannot be read, so the last one answers."
    )


class Collections(BaseModel):
    collections: list[CollectionState]


class ErrorDetail(BaseModel):
    message: str
    type: str
    code: str


class Error(BaseModel):
    error: ErrorDetail
