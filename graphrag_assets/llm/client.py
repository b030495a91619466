"""Sending a task and reading its reply, for indexing and for questions. A bad reply is asked for again."""

import asyncio
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from dataclasses import replace
from functools import cached_property, lru_cache

from graphrag_assets.errors import GraphRAGError, UsageError, fix
from graphrag_assets.llm.budget import Budget, Prices, Usage
from graphrag_assets.llm.embedder import Embedder
from graphrag_assets.llm.errors import (
    BrokenOff,
    JobFailed,
    PromptTooLong,
    Refused,
    TooLarge,
    Unreadable,
    check_finish_reason,
    is_cut_off,
)
from graphrag_assets.llm.openai.capabilities import REASONING_HEADROOM, ServerCapabilities
from graphrag_assets.llm.openai.connection import Response
from graphrag_assets.llm.openai.endpoint import Endpoint, endpoint_for
from graphrag_assets.llm.replies.parsing import parse_reply
from graphrag_assets.llm.replies.reasoning import safe_to_show, without_reasoning
from graphrag_assets.llm.retries import Retrier
from graphrag_assets.llm.task import Message, Prompts, Prose, ReplyT, Task
from graphrag_assets.llm.transport import Account, Callbacks, ModelRequest, Sender, Transport
from graphrag_assets.nlp.tokens import TokenCounter
from graphrag_assets.settings import Settings

# A reply that was cut off is asked for again with so many times the cap.
_CAP_GROWTH = 3
# The most replies that one job is paid for.
_TRIES = 6
# Fewer where they break off, since a higher cap or temperature is no cure for that.
_BROKEN_OFF_TRIES = 3
# How long a run that stops waits for the calls that it has paid for.
_DRAIN_SECONDS = 20
# At temperature 0 a model can loop, and asked again it would write the same.
_RETRY_TEMPERATURE = 0.7
# So many replies show a habit of the model's.
_HABIT = 3
Send = Callable[[ModelRequest], Awaitable[tuple[Response, Usage]]]


class Retraction:
    """In a stream: what came before has turned out to be reasoning, and the reply starts again."""


class Client:
    """Use it within one event loop, and close it unless its transport is shared."""

    def __init__(
        self,
        settings: Settings,
        counter: TokenCounter | None = None,
        *,
        transport: Transport | None = None,
        budget: Budget | None = None,
        capabilities: ServerCapabilities | None = None,
        callbacks: Callbacks | None = None,
        before_chat: Callable[[], Awaitable[object]] | None = None,
        prompts: Prompts | None = None,
        prices: Prices | None = None,
        endpoints: Mapping[bool, Endpoint] | None = None,
    ) -> None:
        """`capabilities` is what is known of the servers, and the client adds to it.

        A worker is given the last three, which would otherwise come from this machine.
        """
        self.settings = settings
        self.counter = counter or TokenCounter()
        self.prompts = prompts or Prompts(settings.prompts)
        self.prices = prices or Prices(settings)
        self._endpoints, self._before_chat = endpoints or {}, before_chat
        # Instructions and schemas, which every job of a task repeats.
        self._count_fixed = lru_cache(32)(self.counter.count)
        self._account = Account(
            settings,
            self.counter,
            transport or Transport(),
            self.prices,
            budget or Budget(settings.max_tokens, settings.max_cost),
            {} if capabilities is None else capabilities,
            callbacks or Callbacks(),
        )
        self._retriers: dict[tuple[str, bool], Retrier] = {}
        self._needs_headroom: Counter[str] = Counter()
        """By task."""
        self._loops = 0

    @property
    def usage(self) -> Usage:
        """What it has spent."""
        return self._account.usage

    async def ask(self, task: Task[ReplyT], **values: object) -> ReplyT:
        """Fill the task's prompt and send it. Raises JobFailed when this job alone has no usable reply."""
        reply, _ = await self.complete(task, self.prompts.render(task.name, values))
        return reply

    async def complete(
        self, task: Task[ReplyT], messages: list[Message], send: Send | None = None, again: bool = False
    ) -> tuple[ReplyT, Usage]:
        """`send` gives the responses in place of live calls, as for a batch. `again`: a try has failed."""
        request = self.request(task, messages)
        sender, spent = self.retrier(request.body["model"]).sender, Usage()
        own_cap = request.cap
        raised, overran = 0, False
        if not send and self._needs_headroom[task.name] >= _HABIT:
            # This model is wordy: spare it the reply that would be cut off.
            request, raised = _with_higher_cap(request, own_cap), 1
        if again:
            request = self._warmer(request)
        for tries_left in reversed(range(_TRIES)):
            try:
                response, usage = await (send or self.send)(request)
            except PromptTooLong:
                # Some servers count the cap against the context, and the prompt may fit without the headroom.
                had_headroom = sender.capabilities.reasoning_headroom or sender.presumes_reasoning
                if raised or not tries_left or request.headroom is None or not had_headroom:
                    raise
                request = replace(request, headroom=None)
                continue
            spent += usage
            try:
                reply = read_reply(response, task, messages[-1]["content"])
            except TooLarge:
                # A reply that ends far below its cap was cut by something else, which may pass.
                filled = (response.completion_tokens or usage.completion_tokens) > response.cap / 2
                # Less text helps a reply that is too long, but not one that had yet to begin.
                unbegun = request.headroom is not None and not without_reasoning(response.content, "")
                if not tries_left or (filled and raised >= (2 if unbegun else 1)):
                    raise
                overran = overran or (filled and not unbegun)
                if filled or not raised:
                    request, raised = _with_higher_cap(request, response.cap), raised + 1
            except BrokenOff:
                if tries_left <= _TRIES - _BROKEN_OFF_TRIES:
                    raise
            except Unreadable:
                if not tries_left:
                    raise
            else:
                needed = usage.completion_tokens > own_cap + sender.capabilities.reasoning_headroom
                self._needs_headroom[task.name] = max(
                    0, self._needs_headroom[task.name] + (1 if needed else -1)
                )
                if overran and not needed:
                    # The reply would have fitted, so what filled the cap was a loop.
                    self._note_loop(request.body["model"])
                return reply, spent
            request = self._warmer(request)
        raise AssertionError("the last try returns or raises")

    async def send(self, request: ModelRequest) -> tuple[Response, Usage]:
        if self._before_chat:
            await self._before_chat()
        return await self.retrier(request.body["model"]).send(request)

    async def stream(self, task: Task[Prose], messages: list[Message]) -> AsyncIterator[str | Retraction]:
        """A prose reply, piece by piece. If it breaks off, JobFailed follows the pieces that came."""
        request, retrier = self.request(task, messages), self.retrier(self.model(task))
        pieces: asyncio.Queue[str | None] = asyncio.Queue()
        request = replace(request, on_text=pieces.put_nowait, attempts=1)
        unlimited = self.settings.max_tokens is None and self.settings.max_cost is None
        if request.headroom == 0 and unlimited and not retrier.sender.capabilities.answered:
            # What has been shown cannot be asked for again, so an unknown model is taken to reason.
            body = request.body | {"cap": request.cap + REASONING_HEADROOM}
            request = replace(request, body=body, headroom=REASONING_HEADROOM)
        unopened = retrier.sender.capabilities.unopened_reasoning
        sending = asyncio.ensure_future(retrier.send(request))
        sending.add_done_callback(lambda _: pieces.put_nowait(None))
        written = shown = ""
        try:
            while (piece := await pieces.get()) is not None:
                written += piece
                visible = safe_to_show(written, messages[-1]["content"], unopened)
                if not visible.startswith(shown):
                    shown = ""
                    yield Retraction()
                if len(visible) > len(shown):
                    yield visible[len(shown) :]
                    shown = visible
            yield read_reply((await sending)[0], task, messages[-1]["content"]).text[len(shown) :]
        except JobFailed as error:
            # Only a reply of which nothing was shown can be asked for again.
            if shown or isinstance(error, Refused):
                raise
            again = isinstance(error, TooLarge | BrokenOff)
            yield (await self.complete(task, messages, again=again))[0].text
        finally:
            sending.cancel()

    @cached_property
    def embedder(self) -> Embedder:
        retrier = self.retrier(self.settings.embedding_model or "", embeddings=True)
        return Embedder(retrier, self.settings, self.counter)

    def model(self, task: Task[ReplyT]) -> str:
        if model := self.settings.model_for(task.role):
            return model
        raise UsageError(f"The {task.name} task " + fix("needs a model. Pass {model}."))

    def request(self, task: Task[ReplyT], messages: list[Message]) -> ModelRequest:
        effort, temperature = self.settings.reasoning_effort, self.settings.temperature
        headroom = REASONING_HEADROOM if effort not in (None, "none") else 0
        body = {
            "model": self.model(task),
            "messages": messages,
            "temperature": None if temperature == "none" else temperature or 0,
            "reasoning_effort": effort,
            "cap": self.settings.max_output_tokens or task.cap + headroom,
            "schema": task.schema and {"name": task.name, "strict": True, "schema": task.schema},
        }
        *fixed, own = (message["content"] for message in messages)
        tokens = sum(map(self._count_fixed, fixed)) + self.counter.count(own)
        schema_tokens = self._count_fixed(task.schema_text)
        return ModelRequest(
            body, tokens, schema_tokens, headroom=None if self.settings.max_output_tokens else headroom
        )

    async def drain(self, reason: GraphRAGError) -> None:
        """Send nothing more, and give the calls in flight time to land: they are paid for."""
        self._account.halted = self._account.halted or reason
        for _ in range(int(_DRAIN_SECONDS / 0.05)):
            settled = not self._account.in_flight
            await asyncio.sleep(0.05)
            if settled:
                return

    async def close(self) -> None:
        await self._account.transport.close()

    def retrier(self, model: str, embeddings: bool = False) -> Retrier:
        if (model, embeddings) not in self._retriers:
            endpoint = self._endpoints.get(embeddings) or endpoint_for(self.settings, embeddings)
            self._retriers[model, embeddings] = Retrier(Sender(model, endpoint, self._account))
        return self._retriers[model, embeddings]

    def _warmer(self, request: ModelRequest) -> ModelRequest:
        """A temperature that the user has set holds for every try."""
        if self.settings.temperature is not None:
            return request
        return replace(request, body=request.body | {"temperature": _RETRY_TEMPERATURE})

    def _note_loop(self, model: str) -> None:
        self._loops += 1
        if self._loops >= _HABIT and not self.settings.temperature:
            self._account.callbacks.on_warning(
                f"{model} seems to loop at temperature 0, so some jobs are paid for twice. Set temperature "
                "to the value that its maker advises, or to none."
            )


def _with_higher_cap(request: ModelRequest, cap: int) -> ModelRequest:
    """With a multiple of the cap that it was sent with, which held whatever headroom the sender added."""
    headroom = (
        None if request.headroom is None else max(0, request.headroom + cap - request.cap) * _CAP_GROWTH
    )
    return replace(request, body=request.body | {"cap": cap * _CAP_GROWTH}, headroom=headroom)


def read_reply(response: Response, task: Task[ReplyT], prompt: str) -> ReplyT:
    content = response.content
    if response.refusal:
        raise Refused(f"the model refused ({response.refusal[:200]})")
    check_finish_reason(response)
    if task.reply is Prose:
        content = without_reasoning(content, prompt)
    cap = f"{response.cap:,}-token output cap"
    if not content.strip():
        raise TooLarge(f"the reply was empty: reasoning may have used up the {cap}. Raise max_output_tokens")
    looped = len(content) - len(content.rstrip()) > 200
    if is_cut_off(response) or (looped and not content.rstrip().endswith(("}", "`"))):
        cause = "ran on in blanks up to" if looped else "was cut off at"
        raise TooLarge(f"the reply {cause} the {cap}")
    if task.reply is Prose:
        return task.reply.model_validate({"text": content.strip()})
    return parse_reply(content, task.reply)
