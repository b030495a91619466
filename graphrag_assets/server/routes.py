"""What any route can ask for, and the server's own routes: collections, documents, retrieve and query."""

from dataclasses import dataclass
from functools import partial
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Path, Request, Response

from graphrag_assets.query.listing import Selection
from graphrag_assets.query.results import Answer, Step, answer_json
from graphrag_assets.server import limits
from graphrag_assets.server.access import Access
from graphrag_assets.server.errors import ApiError
from graphrag_assets.server.index import ServedIndex
from graphrag_assets.server.registry import Entry
from graphrag_assets.server.responses import STREAMED, AnswerStream, event, json_response, while_connected
from graphrag_assets.server.schemas import (
    Answered,
    Collections,
    CollectionState,
    DocumentsFound,
    DocumentsRequest,
    QueryRequest,
    Retrieved,
    RetrieveRequest,
)
from graphrag_assets.server.service import Service

# Each dependency is async, which spares FastAPI a thread.


async def _service(request: Request) -> Service:
    service: Service = request.app.state.service
    return service


async def _access(request: Request) -> Access:
    access: Access = request.state.access
    return access


async def _index(request: Request, collection: Annotated[str, Path(examples=["default"])]) -> ServedIndex:
    return await (await _service(request)).index(await _access(request), collection)


TheService = Annotated[Service, Depends(_service)]
CallerAccess = Annotated[Access, Depends(_access)]
NamedIndex = Annotated[ServedIndex, Depends(_index)]
"""The index of the path's `{collection}`, if the caller may read it."""
_QUERY_FIELDS = QueryRequest.model_fields.keys() - {"model", "max_tokens", "max_cost"}
"""A request can do without the model and lower the budget, but it cannot name a model or raise a limit."""
router = APIRouter(prefix="/v1/collections", tags=["Questions"])


@router.get("")
async def collections(service: TheService, access: CallerAccess) -> Collections:
    """The collections that the token may read."""
    entries, is_stale = service.registry.entries.items(), service.registry.is_stale
    states = [_state(name, entry, is_stale) for name, entry in entries if access.allows(name)]
    return Collections(collections=states)


@router.post("/{collection}/documents", response_model=DocumentsFound)
async def documents(body: DocumentsRequest, index: NamedIndex, service: TheService) -> Response:
    """An exact list and count of documents, by their fields and a phrase. No model is called."""
    asked = Selection(body.where, body.contains, body.order_by, body.group_by, body.aggregate)
    rows = slice(body.offset, body.offset + body.limit)
    groups = slice(body.group_offset, body.group_offset + limits.MAX_DOCUMENTS)
    found = await service.look_up(partial(index.tools.lister.documents, asked, rows, groups))
    return json_response({"snapshot": index.snapshot, **vars(found)})


@router.post("/{collection}/retrieve", response_model=Retrieved)
async def retrieve(
    body: RetrieveRequest, index: NamedIndex, service: TheService, request: Request
) -> Response:
    """The best passages, by words, meaning and the entity graph."""
    finding = service.retrieve(index, RetrieveRequest.model_fields, **body.model_dump(exclude_none=True))
    passages = await while_connected(request.receive, finding)
    return json_response({"snapshot": index.snapshot, "passages": passages})


@router.post("/{collection}/query", response_model=Answered, responses=STREAMED)
async def query(body: QueryRequest, index: NamedIndex, service: TheService, request: Request) -> Response:
    """An answer with citations."""
    can_raise = body.method in (None, "agent") and index.can_raise(body.max_tokens)
    fields = _QUERY_FIELDS | ({"max_tokens"} if can_raise else set())
    ask = partial(
        service.ask, index, fields, **body.model_dump(exclude_none=True, exclude={"stream", "context"})
    )
    events = QueryEvents(index.snapshot, body.context)
    if body.stream:
        return AnswerStream(ask, events)
    return json_response(events.whole(await while_connected(request.receive, ask())))


@dataclass(frozen=True)
class QueryEvents:
    snapshot: str
    with_context: bool

    def whole(self, answer: Answer) -> dict[str, Any]:
        return answer_json(answer, self.with_context) | {"snapshot": self.snapshot}

    def text(self, piece: str) -> bytes:
        return event({"text": piece}, "text")

    def step(self, step: Step) -> bytes:
        return event(step, "step")

    def answer(self, answer: Answer) -> bytes:
        return event(self.whole(answer), "answer")

    def error(self, error: ApiError) -> bytes:
        return event(error.body, "error")


def _state(name: str, entry: Entry, is_store_stale: bool) -> CollectionState:
    if index := entry.index:
        stale = is_store_stale or (entry.failures and not entry.is_current)
        return CollectionState(name=name, snapshot=index.snapshot, status="stale" if stale else "ready")
    return CollectionState(name=name, snapshot=None, status="unavailable" if entry.failures else "opening")
