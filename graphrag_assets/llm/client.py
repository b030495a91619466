"""The one code path that sends every task, for indexing and for queries."""

import asyncio
from collections.abc import AsyncIterator, Callable, Sequence
from dataclasses import replace
from functools import lru_cache

import numpy as np

from graphrag_assets.errors import GraphRAGError, UsageError
from graphrag_assets.llm.channel import Account, Channel, Request
from graphrag_assets.llm.endpoint import Response, Vectors, endpoint_for
from graphrag_assets.llm.faults import JobFailed, Refused, TooLarge, Unreadable
from graphrag_assets.llm.replies import parse_reply, without_reasoning
from graphrag_assets.llm.spending import Budget, Prices, Usage
from graphrag_assets.llm.task import Message, Prompts, Prose, ReplyT, Task
from graphrag_assets.llm.transport import Direct, Transport
from graphrag_assets.settings import Settings
from graphrag_assets.text.tokens import TokenCounter

_MORE_ROOM = 3
_REASONING_ROOM = 4000
_TRIES = 6


class Client:
    """Use it within one event loop, and close it. `usage` is what it has spent."""

    def __init__(
        self,
        settings: Settings,
        counter: TokenCounter | None = None,
        transport: Transport | None = None,
        on_usage: Callable[[str, Usage], None] | None = None,
    ) -> None:
        self.settings = settings
        self.counter = counter or TokenCounter()
        self.prompts = Prompts(settings.prompts)
        self.prices = Prices(settings)
        self.usage = Usage()
        self._on_usage = on_usage
        # Instructions and schemas, which every job of a task repeats.
        self._count_fixed = lru_cache(32)(self.counter.count)
        budget = Budget(settings.max_tokens, settings.max_cost)
        self._account = Account(
            settings, self.counter, transport or Direct(), self.prices, budget, self._spend
        )
        self._channels: dict[tuple[str, bool], Channel] = {}
        self._needs_room: dict[str, int] = {}

    async def ask(self, task: Task[ReplyT], **values: object) -> ReplyT:
        """Fill the task's prompt and send it. Raises JobFailed when this job alone has no usable reply."""
        reply, _ = await self.complete(task, self.prompts.render(task.name, values))
        return reply

    async def complete(self, task: Task[ReplyT], messages: list[Message]) -> tuple[ReplyT, Usage]:
        request = self.request(task, messages)
        channel, spent = self._channel(request.body["model"]), Usage()
        roomier = replace(request, body=request.body | {"cap": request.cap * _MORE_ROOM})
        if self._needs_room.get(task.name, 0) >= 3:
            # This model reasons, or is wordy: spare it the reply that would be cut off.
            request = roomier
        for tries_left in reversed(range(_TRIES)):
            response, usage = await channel.send(request)
            spent += usage
            try:
                reply = _read(response, task, request)
            except TooLarge:
                # A reply that ends far below its cap was cut by something else, which may pass.
                filled = usage.completion_tokens > request.cap / 2
                if not tries_left or (request is roomier and filled):
                    raise
                request = roomier
            except Unreadable:
                if not tries_left:
                    raise
                if tries_left < _TRIES - 1:
                    # At temperature 0 a third try would be the same again.
                    request = replace(request, body=request.body | {"temperature": 0.5})
            else:
                needed = usage.completion_tokens > roomier.cap / _MORE_ROOM
                self._needs_room[task.name] = max(
                    0, self._needs_room.get(task.name, 0) + (1 if needed else -1)
                )
                return reply, spent
        raise AssertionError("the last try returns or raises")

    async def stream(self, task: Task[Prose], **values: object) -> AsyncIterator[str]:
        """A prose reply, piece by piece. If it breaks off, JobFailed follows the pieces that came."""
        messages = self.prompts.render(task.name, values)
        request = self.request(task, messages)
        pieces: asyncio.Queue[str | None] = asyncio.Queue()
        body = request.body | {"stream": True, "stream_options": {"include_usage": True}}
        streamed = replace(request, body=body, on_text=pieces.put_nowait, attempts=1)
        sending = asyncio.ensure_future(self._channel(self.model(task)).send(streamed))
        sending.add_done_callback(lambda _: pieces.put_nowait(None))
        written, shown = "", 0
        try:
            while (piece := await pieces.get()) is not None:
                written += piece
                if not "<think>".startswith(written.lstrip()):
                    visible = without_reasoning(written, "</think>")
                    if len(visible) > shown:
                        yield visible[shown:]
                        shown = len(visible)
            _read((await sending)[0], task, request)
        except JobFailed as fault:
            # Only a reply of which nothing was shown can be asked for again.
            if shown or isinstance(fault, Refused):
                raise
            yield (await self.complete(task, messages))[0].text
        finally:
            sending.cancel()

    async def embed(self, texts: Sequence[str], attempts: int | None = None) -> tuple[Vectors, Usage]:
        """One request to the embedding endpoint. The rows have unit length."""
        model = self.settings.embedding_model or ""
        body = {"model": model, "input": list(texts), "encoding_format": "base64"}
        request = Request(body, sum(map(self.counter.count, texts)), attempts=attempts)
        response, usage = await self._channel(model, embeddings=True).send(request)
        assert response.vectors is not None
        lengths = np.linalg.norm(response.vectors, axis=1, keepdims=True)
        return response.vectors / np.maximum(lengths, 1e-12), usage

    def model(self, task: Task[ReplyT]) -> str:
        if model := self.settings.model_for(task.role):
            return model
        raise UsageError(f"The {task.name} task needs a model. Pass --model.")

    def request(self, task: Task[ReplyT], messages: list[Message]) -> Request:
        effort = self.settings.reasoning_effort
        room = _REASONING_ROOM if effort not in (None, "none") else 0
        body = {
            "model": self.model(task),
            "messages": messages,
            "temperature": 0,
            "reasoning_effort": effort,
            "cap": self.settings.max_output_tokens or task.cap + room,
            "schema": task.schema and {"name": task.name, "strict": True, "schema": task.schema},
        }
        *fixed, own = (message["content"] for message in messages)
        tokens = sum(map(self._count_fixed, fixed)) + self.counter.count(own)
        return Request(body, tokens, self._count_fixed(task.schema_text))

    async def drain(self, reason: GraphRAGError, seconds: float) -> None:
        """Send nothing more, and give the calls in flight time to land: they are paid for."""
        self._account.halted = self._account.halted or reason
        for _ in range(int(seconds / 0.05)):
            settled = not self._account.in_flight
            await asyncio.sleep(0.05)
            if settled:
                return

    async def close(self) -> None:
        await self._account.transport.close()

    def _channel(self, model: str, embeddings: bool = False) -> Channel:
        if (model, embeddings) not in self._channels:
            endpoint = endpoint_for(self.settings, embeddings)
            self._channels[model, embeddings] = Channel(model, endpoint, self._account)
        return self._channels[model, embeddings]

    def _spend(self, model: str, usage: Usage) -> None:
        self.usage += usage
        if self._on_usage:
            self._on_usage(model, usage)


def _read(response: Response, task: Task[ReplyT], request: Request) -> ReplyT:
    content = response.content
    if response.refusal:
        raise Refused(f"the model refused: {response.refusal[:200]}")
    if response.finish_reason == "content_filter":
        raise Refused("the content filter blocked the reply")
    if task.reply is Prose:
        content = without_reasoning(content, request.body["messages"][-1]["content"])
    cap = f"{request.cap:,}-token output cap"
    if not content.strip():
        raise TooLarge(f"the reply was empty: reasoning may have used up the {cap}. Raise max_output_tokens")
    looped = len(content) - len(content.rstrip()) > 200
    if response.finish_reason == "length" or (looped and not content.rstrip().endswith(("}", "`"))):
        cause = "ran on in blanks up to" if looped else "was cut off at"
        raise TooLarge(f"the reply {cause} the {cap}")
    if task.reply is Prose:
        return task.reply.model_validate({"text": content.strip()})
    return parse_reply(content, task.reply)
