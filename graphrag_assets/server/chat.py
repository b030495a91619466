"""OpenAI's chat protocol. A model is a collection, as `NAME` or `NAME:METHOD`."""

import time
import uuid
from functools import partial
from typing import Any, Literal

from fastapi import APIRouter, Request, Response
from pydantic import BaseModel, ConfigDict, Field

from graphrag_assets.evidence.rendering import plain
from graphrag_assets.llm.budget import Usage
from graphrag_assets.query.loop import OnText
from graphrag_assets.query.request import METHODS, default_method
from graphrag_assets.query.results import Answer, OnStep, Step, answer_json
from graphrag_assets.server.access import Access
from graphrag_assets.server.conversation import (
    ChatMessage,
    InertMarkdown,
    footer,
    read_messages,
    reply_to_task,
)
from graphrag_assets.server.errors import ApiError
from graphrag_assets.server.index import ServedIndex
from graphrag_assets.server.limits import MAX_CHAT_MESSAGES
from graphrag_assets.server.responses import STREAMED, AnswerStream, event, json_response, while_connected
from graphrag_assets.server.routes import CallerAccess, TheService
from graphrag_assets.server.schemas import Text
from graphrag_assets.server.service import Service

router = APIRouter(prefix="/v1", tags=["OpenAI's protocol"])
_EXAMPLE: dict[str, Any] = {
    "model": "default",
    "messages": [{"role": "user", "content": "Who built the mill?"}],
}


class StreamOptions(BaseModel):
    include_usage: bool | None = None


class ChatRequest(BaseModel):
    """Other fields, such as `temperature`, `max_tokens` and `tools`, are accepted and have no effect."""

    model_config = ConfigDict(json_schema_extra={"examples": [_EXAMPLE]})
    model: Text = Field(description="`NAME` or `NAME:METHOD`.")
    messages: list[ChatMessage] = Field(min_length=1, max_length=MAX_CHAT_MESSAGES)
    stream: bool | None = None
    stream_options: StreamOptions | None = None
    n: Literal[1] | None = None


class Model(BaseModel):
    id: str
    created: int
    object: str = "model"
    owned_by: str = "graphrag-assets"


class Models(BaseModel):
    data: list[Model]
    object: str = "list"


@router.get("/models")
async def models(service: TheService, access: CallerAccess) -> Models:
    """Each collection that the token may read, alone and with each method."""
    entries = service.registry.entries.items()
    indexes = [entry.index for name, entry in entries if entry.index and access.allows(name)]
    endings = ["", *(f":{method}" for method in METHODS)]
    return Models(data=[_model(index.collection + end, index) for index in indexes for end in endings])


@router.get("/models/{model}")
async def model(model: str, service: TheService, access: CallerAccess) -> Model:
    index, _ = await _find(model, service, access)
    return _model(model, index)


@router.post("/chat/completions", responses=STREAMED)
async def chat_completions(
    body: ChatRequest, service: TheService, access: CallerAccess, request: Request
) -> Response:
    """The answer to the last user message, with its sources beneath. `graphrag` holds them as data."""
    index, method = await _find(body.model, service, access)
    if reply := reply_to_task(body.messages):
        notes: list[str] = []
        ask = partial(_say, Answer(reply, [], method, False, Usage(), [], None, []))
    else:
        arguments, notes = read_messages(body.messages, bool(index.model))
        ask = partial(service.ask, index, (), method=method, **arguments)
    completion = _Completion(body, index.snapshot, notes)
    if body.stream:
        return AnswerStream(ask, completion)
    return json_response(completion.whole(await while_connected(request.receive, ask())))


async def _say(answer: Answer, on_text: OnText | None = None, on_step: OnStep | None = None) -> Answer:
    if on_text:
        on_text(answer.text)
    return answer


async def _find(model: str, service: Service, access: Access) -> tuple[ServedIndex, str]:
    name, colon, method = model.partition(":")
    if name not in (names := service.names(access)) or (colon and method not in METHODS):
        raise ApiError(
            404,
            "model_not_found",
            f"There is no model {model[:100]!r}. A model is COLLECTION or COLLECTION:METHOD. The collections "
            f"are: {', '.join(names) or 'none'}. The methods are: {', '.join(METHODS)}.",
        )
    index = await service.index(access, name)
    return index, method or default_method(index.model)


def _model(name: str, index: ServedIndex) -> Model:
    return Model(id=name, created=int(index.reader.snapshot.manifest.created_at.timestamp()))


class _Completion:
    def __init__(self, request: ChatRequest, snapshot: str, notes: list[str]) -> None:
        self._head = {
            "id": f"chatcmpl-{uuid.uuid4().hex}",
            "created": int(time.time()),
            "model": request.model,
        }
        self._with_usage = bool(request.stream_options and request.stream_options.include_usage)
        self._snapshot, self._notes = snapshot, notes
        self._first, self._markdown = {"role": "assistant"}, InertMarkdown()

    def whole(self, answer: Answer) -> dict[str, Any]:
        content = self._markdown.finish(answer.text + footer(answer, self._notes))
        message = {"role": "assistant", "content": content}
        return self._head | {
            "object": "chat.completion",
            "choices": [{"index": 0, "message": message, "finish_reason": "stop"}],
            "usage": _usage(answer),
            "graphrag": self._as_data(answer),
        }

    def text(self, piece: str) -> bytes:
        return self._delta(self._markdown.feed(piece))

    def step(self, step: Step) -> bytes:
        """Front ends show this field as the model's thinking, apart from the answer."""
        return self._delta("", reasoning_content=f"{InertMarkdown().finish(plain(str(step)))}\n\n")

    def answer(self, answer: Answer) -> bytes:
        last = {"index": 0, "delta": {}, "finish_reason": "stop"}
        return (
            self._delta(self._markdown.finish(footer(answer, self._notes)))
            + self._chunk(choices=[last], graphrag=self._as_data(answer))
            + (self._chunk(choices=[], usage=_usage(answer)) if self._with_usage else b"")
            + b"data: [DONE]\n\n"
        )

    def error(self, error: ApiError) -> bytes:
        return event(error.body)

    def _delta(self, content: str, **more: str) -> bytes:
        delta, self._first = self._first | {"content": content, **more}, {}
        return self._chunk(choices=[{"index": 0, "delta": delta, "finish_reason": None}])

    def _chunk(self, **fields: object) -> bytes:
        return event(self._head | {"object": "chat.completion.chunk", **fields})

    def _as_data(self, answer: Answer) -> dict[str, Any]:
        """Under a name of our own: front ends read `citations` and `sources` in shapes of theirs."""
        return answer_json(answer, with_context=False) | {"snapshot": self._snapshot}


def _usage(answer: Answer) -> dict[str, int]:
    usage = answer.usage
    return {
        "prompt_tokens": usage.prompt_tokens,
        "completion_tokens": usage.completion_tokens,
        "total_tokens": usage.tokens,
    }
