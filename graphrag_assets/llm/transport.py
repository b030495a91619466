"""One attempt at a call: it is held against the budget, waits for the limiter, is posted, and is billed."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, TypeVar

from graphrag_assets.cluster.threads import in_this_loop
from graphrag_assets.errors import GraphRAGError
from graphrag_assets.llm.budget import Budget, Prices, Usage, writes_cache_unasked
from graphrag_assets.llm.errors import reports_cut_off, wait_hint
from graphrag_assets.llm.limiter import CallResult, Limiters, Limits, LocalLimiters
from graphrag_assets.llm.openai.capabilities import (
    REASONING_HEADROOM,
    Capabilities,
    ServerCapabilities,
    shown_by_reply,
)
from graphrag_assets.llm.openai.connection import Body, Connection, Response
from graphrag_assets.llm.openai.endpoint import Endpoint
from graphrag_assets.nlp.tokens import TokenCounter
from graphrag_assets.settings import Settings
from graphrag_assets.tables import content_id

T = TypeVar("T")
MOST_TIME_OUTS = 4
"""Of one call. Each doubles the time that it gets."""
# A bad key or parameter is refused within this time, so the other calls need not wait for a whole reply.
_HEAD_START_SECONDS = 1.0
# A call's cap is fixed as it joins the limiter's queue, so few may wait there while it can change.
_MOST_QUEUED = 16
# A model that reasons a little would use up a lower cap before it wrote anything.
_SMALLEST_CAP = 512
# The tokens that a server's chat template may add to a prompt.
_TEMPLATE_TOKENS = 32


@dataclass(frozen=True)
class ModelRequest:
    body: Body
    """As `Capabilities.body` takes it."""
    text_tokens: int
    schema_tokens: int = 0
    attempts: int | None = None
    on_text: Callable[[str], None] | None = None
    headroom: int | None = 0
    """How much of the cap is for reasoning. None: the cap is to be sent as it is."""
    time_outs: int = 0
    is_cancelled: Callable[[], bool] | None = None
    """For a caller on another event loop, whose cancellation takes a moment to arrive."""

    @property
    def prompt_tokens(self) -> int:
        return self.text_tokens + self.schema_tokens

    @property
    def cap(self) -> int:
        return int(self.body.get("cap", 0))


async def renew_here(endpoint: Endpoint) -> Endpoint:
    return await asyncio.to_thread(endpoint.renewed)


@dataclass
class Transport:
    """The connections and limiters that clients may share."""

    limiters: Limiters = field(default_factory=LocalLimiters)
    renew: Callable[[Endpoint], Awaitable[Endpoint]] = renew_here
    """Gives the endpoint a fresh token."""
    loop: asyncio.AbstractEventLoop | None = None
    """The event loop that makes the calls, where clients on several loops share them."""
    _connections: dict[Endpoint, Connection] = field(default_factory=dict)

    async def run(self, send: Callable[[ModelRequest], Coroutine[Any, Any, T]], request: ModelRequest) -> T:
        """Send a request from `loop`. Its text comes back on the caller's."""
        if not self.loop:
            return await send(request)
        caller = asyncio.current_task()
        assert caller
        earlier = caller.cancelling()
        request = replace(
            request,
            on_text=request.on_text and in_this_loop(request.on_text),
            is_cancelled=lambda: caller.cancelling() > earlier,
        )
        return await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(send(request), self.loop))

    def connection(self, endpoint: Endpoint) -> Connection:
        if endpoint not in self._connections:
            self._connections[endpoint] = Connection(endpoint)
        return self._connections[endpoint]

    async def close(self) -> None:
        while self._connections:
            await self._connections.popitem()[1].close()


@dataclass(frozen=True)
class Callbacks:
    """What a client tells its owner."""

    on_usage: Callable[[str, Usage], None] = lambda model, usage: None
    on_abandoned: Callable[[str, Usage], None] = lambda model, estimate: None
    """A call timed out or was cancelled. The provider may bill it, and never says how much."""
    on_learnt: Callable[[], None] = lambda: None
    """The client has added to the capabilities that it was given."""
    on_warning: Callable[[str], None] = lambda message: None


@dataclass
class Account:
    """What the calls of one client share, whichever model they go to."""

    settings: Settings
    counter: TokenCounter
    transport: Transport
    prices: Prices
    budget: Budget
    capabilities: ServerCapabilities
    callbacks: Callbacks
    usage: Usage = field(default_factory=Usage)
    in_flight: int = 0
    halted: GraphRAGError | None = None

    def halt(self, message: str) -> GraphRAGError:
        """Stop all further calls. The first reason given is the one reported."""
        self.halted = self.halted or GraphRAGError(message)
        return self.halted


class Exchange(NamedTuple):
    endpoint: Endpoint
    body: Body
    response: Response
    usage: Usage


class Sender:
    """It makes each attempt at one model, in the form that the model's server is known to take."""

    def __init__(self, model: str, endpoint: Endpoint, account: Account) -> None:
        self.model, self.endpoint, self.account = model, endpoint, account
        settings = account.settings
        self._quota = content_id(endpoint.url, model)
        self._limits = Limits(
            settings.requests_per_minute, settings.tokens_per_minute, settings.concurrency, settings.timeout
        )
        has_quota = settings.requests_per_minute or settings.tokens_per_minute
        self.presumes_reasoning = bool(has_quota) and not settings.budget
        """Until its first reply. No quota then goes unused, but a budget would have to hold the headroom."""
        self.head_start_over = asyncio.Event()
        """The first call has been out for long enough to be refused."""
        self._name = content_id(endpoint.shown, model)
        self._told = account.capabilities.setdefault(self._name, Capabilities())
        if writes_cache_unasked(model):
            self.assume(Capabilities(writes_cache=True))
        # A limiter that replaces a lost one knows nothing of the calls in flight; this does.
        self._slots = asyncio.Semaphore(settings.concurrency or 2**16)
        self._queued = asyncio.Semaphore(_MOST_QUEUED)
        self._slowest = 0.0
        self._inflation = 1.25
        """How many tokens the server may count for each one that we do."""

    async def send(self, request: ModelRequest, doubted: Capabilities) -> Exchange:
        """An error of the server's is in the response. What `doubted` refuses is left out this once."""
        account, limiters = self.account, self.account.transport.limiters
        while True:
            async with self._slots, AsyncExitStack() as held:
                async with self._queued:
                    cap, most = self.cap(request), self.most(request)
                    # Providers charge the quota with the larger of the prompt and the output cap.
                    charge = max(request.prompt_tokens, cap)
                    await held.enter_async_context(account.budget.hold(most))
                    self._require_wanted(request)
                    permit = await limiters.acquire(self._quota, charge, self._limits)
                outcome = CallResult("failed")
                account.in_flight += 1
                try:
                    self._require_wanted(request)
                    if self.cap(request) > cap:
                        continue
                    endpoint, body = self.endpoint, self._body(request, cap, doubted)
                    response = await self._post(request, endpoint, body, most)
                    response.cap = cap
                    usage = self._bill(request, response, most)
                    outcome = self._outcome(response, usage, charge)
                    self._observe(request, response)
                    return Exchange(endpoint, body, response, usage)
                finally:
                    account.in_flight -= 1
                    limiters.release(self._quota, permit, outcome)

    @property
    def capabilities(self) -> Capabilities:
        return self.account.capabilities[self._name]

    def assume(self, guess: Capabilities) -> None:
        """Use it from now on, and report it once a call has worked."""
        self.account.capabilities[self._name] = self.capabilities.merged(guess)

    def learn(self, learnt: Capabilities) -> None:
        """Note what a call that worked has shown. That call also bears out what was assumed."""
        self.assume(learnt)
        if self.capabilities != self._told:
            self._told = self.capabilities
            self.account.callbacks.on_learnt()

    def forget(self) -> None:
        self.account.capabilities[self._name] = Capabilities()
        self.learn(Capabilities())

    def cap(self, request: ModelRequest) -> int:
        """The request's output cap, with the headroom that this model needs."""
        cap, known = request.cap, self.capabilities
        if cap and request.headroom is not None:
            presumed = self.presumes_reasoning and not known.answered
            headroom = REASONING_HEADROOM if presumed else known.reasoning_headroom
            cap = max(cap + max(0, headroom - request.headroom), _SMALLEST_CAP)
        return min(cap, known.largest_cap or cap)

    def most(self, request: ModelRequest) -> Usage:
        """What the budget must hold for a call."""
        cap, longest = self.cap(request), int(request.prompt_tokens * self._inflation) + _TEMPLATE_TOKENS
        return self.account.prices.usage(self.model, longest, cap, written=longest if cap else 0)

    def batch_body(self, request: ModelRequest) -> Body:
        return self.capabilities.body(request.body | {"cap": self.cap(request)})

    def _require_wanted(self, request: ModelRequest) -> None:
        if self.account.halted:
            raise self.account.halted
        if request.is_cancelled and request.is_cancelled():
            raise asyncio.CancelledError

    def _body(self, request: ModelRequest, cap: int, doubted: Capabilities) -> Body:
        streamed = cap and (request.on_text or request.time_outs or self.capabilities.slow)
        known = self.capabilities.merged(doubted) if doubted.refused else self.capabilities
        return known.body(request.body | {"cap": cap, "stream": True if streamed else None})

    async def _post(self, request: ModelRequest, endpoint: Endpoint, body: Body, most: Usage) -> Response:
        if not self.head_start_over.is_set():
            asyncio.get_running_loop().call_later(_HEAD_START_SECONDS, self.head_start_over.set)
        timeout, received = self.account.settings.timeout, list[str]()
        seconds = max(timeout * 2**request.time_outs, 2 * self._slowest)
        if request.time_outs or self.capabilities.slow:
            self._limits = replace(self._limits, overtime=timeout * 2**MOST_TIME_OUTS)

        def on_text(text: str) -> None:
            received.append(text)
            if request.on_text:
                request.on_text(text)

        try:
            response = await self.account.transport.connection(endpoint).post(body, seconds, on_text)
        except asyncio.CancelledError:
            self._abandon(request, "".join(received), most)
            raise
        if response.timed_out:
            self.account.callbacks.on_warning(
                f"A call to {self.model} got no reply within the time-out of {timeout:g} s, so it is sent "
                "again with more time. If the server is slow, raise the setting timeout or lower concurrency."
            )
        elif not response.error and response.seconds > timeout / 2:
            self._slowest = min(max(self._slowest, response.seconds), 4 * timeout)
            self.learn(Capabilities(slow=True))
        return response

    def _abandon(self, request: ModelRequest, received: str, most: Usage) -> None:
        """The server may have done the work, and billed it."""
        account = self.account
        account.budget.charge(most)
        estimate = account.prices.usage(self.model, request.text_tokens, account.counter.count(received))
        account.callbacks.on_abandoned(self.model, estimate)

    def _bill(self, request: ModelRequest, response: Response, most: Usage) -> Usage:
        account, prompt = self.account, request.prompt_tokens
        if not response.is_billed:
            if response.timed_out:
                self._abandon(request, "", most)
            elif reports_cut_off(response):
                account.budget.charge(most)
            return Usage()
        usage = account.prices.of_response(self.model, response, prompt, account.counter)
        counted = usage.prompt_tokens - _TEMPLATE_TOKENS
        self._inflation = max(self._inflation, 1.1 * counted / max(prompt, 1))
        account.budget.charge(usage)
        account.usage += usage
        account.callbacks.on_usage(self.model, usage)
        return usage

    def _outcome(self, response: Response, usage: Usage, charged: int) -> CallResult:
        """What the limiter is told. It has already been `charged` so many tokens."""
        headers, hint = response.headers, None
        with suppress(OverflowError):
            hint = wait_hint(headers)
        if response.status == 429:
            wait = 4 * self.account.settings.retry_wait if hint is None else min(hint, 900)
            return CallResult("throttled", wait=wait, headers=headers)
        if response.error:
            return CallResult("timed_out" if response.timed_out else "failed", wait=min(hint or 0, 60))
        work = usage.completion_tokens + usage.prompt_tokens // 10
        return CallResult("answered", response.seconds, work, max(0, usage.tokens - charged), headers=headers)

    def _observe(self, request: ModelRequest, response: Response) -> None:
        """Learn from a reply, before the next call is let through."""
        if reports_cut_off(response):
            response.error, response.finish_reason, response.completion_tokens = "", "length", response.cap
        if not response.error and request.cap:
            prompt = request.body["messages"][-1]["content"]
            self.learn(shown_by_reply(response, prompt, self.account.counter))
        elif not response.error:
            self.learn(Capabilities())
