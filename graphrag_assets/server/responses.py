"""JSON and event streams, whose work stops when the client hangs up."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any, Protocol, TypeVar

from pydantic_core import to_json
from starlette.requests import ClientDisconnect
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from graphrag_assets.query.results import Answer, Step
from graphrag_assets.server.errors import ApiError, api_error

T = TypeVar("T")
STREAMED: dict[int | str, dict[str, Any]] = {200: {"content": {"text/event-stream": {}}}}
"""For the OpenAPI description of a route that can also stream."""
_STATUS_SECONDS = 2
"""A stream's status waits so long for the first text, so that a refusal can still be an HTTP error."""
_PING_SECONDS = 10


def json_response(content: object) -> Response:
    return Response(_json(content), media_type="application/json")


def error_response(error: ApiError) -> Response:
    return Response(_json(error.body), error.status, error.headers, "application/json")


def event(data: object, name: str = "") -> bytes:
    return (f"event: {name}\n".encode() if name else b"") + b"data: " + _json(data, True) + b"\n\n"


def _json(content: object, ascii_only: bool = False) -> bytes:
    """Some readers of a stream end a line at U+2028 too, so events are ASCII."""
    return to_json(content, inf_nan_mode="null", ensure_ascii=ascii_only)


async def while_connected(receive: Receive, work: Coroutine[Any, Any, T]) -> T:
    """For a request whose body has been read. The server itself cancels nothing when a client leaves."""

    async def listen() -> None:
        while (await receive())["type"] != "http.disconnect":
            pass
        task.cancel()

    task, listener = asyncio.create_task(work), asyncio.create_task(listen())
    try:
        return await task
    except asyncio.CancelledError:
        if listener.done():
            raise ClientDisconnect from None
        raise
    finally:
        listener.cancel()


class Events(Protocol):
    """How a protocol writes an answer as server-sent events."""

    def text(self, piece: str) -> bytes: ...

    def step(self, step: Step) -> bytes: ...

    def answer(self, answer: Answer) -> bytes: ...

    def error(self, error: ApiError) -> bytes: ...


class AnswerStream(Response):
    def __init__(self, ask: Callable[..., Awaitable[Answer]], events: Events) -> None:
        """`ask` takes `on_text` and `on_step`."""
        super().__init__()
        self._ask, self._events = ask, events

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        pieces: asyncio.Queue[str | Step | None] = asyncio.Queue()
        # Apart from the sending, so that a client that stops reading holds no slot for a question.
        asking = asyncio.ensure_future(self._ask(on_text=pieces.put_nowait, on_step=pieces.put_nowait))
        asking.add_done_callback(lambda _: pieces.put_nowait(None))
        try:
            await while_connected(receive, self._stream(asking, pieces, send))
        finally:
            asking.cancel()

    async def _stream(
        self, asking: "asyncio.Future[Answer]", pieces: "asyncio.Queue[str | Step | None]", send: Send
    ) -> None:
        piece = await _next(pieces, _STATUS_SECONDS)
        if piece is None:
            asking.result()
        # The second header keeps nginx from holding the stream back.
        headers = [(b"content-type", b"text/event-stream; charset=utf-8"), (b"x-accel-buffering", b"no")]
        await send({"type": "http.response.start", "status": 200, "headers": headers})
        while piece is not None:
            if isinstance(piece, Step):
                body = self._events.step(piece)
            else:
                # A comment keeps proxies from closing a stream that is silent for long.
                body = self._events.text(piece) if piece else b": waiting\n\n"
            await send({"type": "http.response.body", "body": body, "more_body": True})
            piece = await _next(pieces, _PING_SECONDS)
        try:
            body = self._events.answer(asking.result())
        except Exception as error:
            body = self._events.error(api_error(error))
        await send({"type": "http.response.body", "body": body})


async def _next(pieces: "asyncio.Queue[str | Step | None]", seconds: float) -> str | Step | None:
    """Empty if none comes in time."""
    try:
        async with asyncio.timeout(seconds):
            return await pieces.get()
    except TimeoutError:
        return ""
