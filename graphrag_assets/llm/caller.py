"""All calls to one model: budgeted, paced, retried, and stopped when the server itself is at fault."""

import asyncio
import time
from collections.abc import Callable
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass, field, replace

from tenacity import AsyncRetrying, RetryCallState, retry_if_exception_type, wait_random_exponential

from graphrag_assets.errors import GraphRAGError
from graphrag_assets.llm.budget import Budget, Prices, Usage, writes_cache_unasked
from graphrag_assets.llm.errors import (
    BrokenOff,
    Forbidden,
    JobFailed,
    NoAnswer,
    Rejected,
    Throttled,
    TimedOut,
    TransientError,
    error_of,
    reports_cut_off,
    wait_hint,
)
from graphrag_assets.llm.limiter import CallResult, Limits
from graphrag_assets.llm.openai.connection import Body, Response
from graphrag_assets.llm.openai.dialect import Dialect, Dialects, refusing
from graphrag_assets.llm.openai.endpoint import Endpoint
from graphrag_assets.llm.openai.lessons import lesson_of_refusal, lesson_of_reply
from graphrag_assets.llm.transport import Transport
from graphrag_assets.settings import Settings
from graphrag_assets.tables import content_id
from graphrag_assets.text.tokens import ESTIMATE, TokenCounter

_SUSPICIOUS_STREAK = 6
_HEAD_START_SECONDS = 1.0
_FIRST_CALLS = 4
_MOST_QUEUED = 16
_SMALLEST_CAP = 512
_MOST_TIME_OUTS = 4
_MOST_RENEWALS = 3
_PADDING_WORDS = 200


@dataclass(frozen=True)
class ModelRequest:
    body: Body
    """As `Dialect.body` takes it."""
    text_tokens: int
    schema_tokens: int = 0
    attempts: int | None = None
    on_text: Callable[[str], None] | None = None
    room: int | None = 0
    """How much of the cap is for reasoning. None: the cap is to be sent as it is."""
    time_outs: int = 0

    @property
    def cap(self) -> int:
        return int(self.body.get("cap", 0))


@dataclass
class Account:
    """What the callers of one client share."""

    settings: Settings
    counter: TokenCounter
    transport: Transport
    prices: Prices
    budget: Budget
    on_usage: Callable[[str, Usage], None]
    dialects: Dialects = field(default_factory=dict)
    on_learnt: Callable[[], None] = lambda: None
    on_warning: Callable[[str], None] = lambda message: None
    in_flight: int = 0
    halted: GraphRAGError | None = None


class Caller:
    def __init__(self, model: str, endpoint: Endpoint, account: Account) -> None:
        self._model, self._endpoint, self._account = model, endpoint, account
        settings = account.settings
        self._quota = content_id(endpoint.url, model)
        self._limits = Limits(
            settings.requests_per_minute, settings.tokens_per_minute, settings.concurrency, settings.timeout
        )
        self._name = content_id(endpoint.shown, model)
        self._told = account.dialects.setdefault(self._name, Dialect())
        if writes_cache_unasked(model):
            self._adopt(Dialect(writes_cache=True))
        self._backoff = wait_random_exponential(settings.retry_wait, 32 * settings.retry_wait)
        # A limiter that replaces a lost one knows nothing of the calls in flight; this does.
        self._slots = asyncio.Semaphore(settings.concurrency or 2**16)
        # A call's cap is fixed as it joins the limiter's queue, so few may wait there while it can change.
        self._queued = asyncio.Semaphore(_MOST_QUEUED)
        self._calls = 0
        self._scouted, self._heard = asyncio.Event(), asyncio.Event()
        self._probing, self._measuring = asyncio.Lock(), asyncio.Lock()
        self._has_worked = False
        self._streak = 0
        self._inflation = 1.25
        self._slowest = 0.0

    @property
    def dialect(self) -> Dialect:
        return self._account.dialects[self._name]

    def learn(self, lesson: Dialect) -> None:
        """From a call that worked, which also bears out what was adopted on the way to it."""
        self._adopt(lesson)
        if self.dialect != self._told:
            self._told = self.dialect
            self._account.on_learnt()

    def _adopt(self, lesson: Dialect) -> None:
        self._account.dialects[self._name] = self.dialect.merged(lesson)

    async def send(self, request: ModelRequest) -> tuple[Response, Usage]:
        """A response with content. Raises JobFailed for this job's own faults, else stops the run."""
        await self._wait_for_scouts(request)
        attempts = request.attempts or self._account.settings.max_attempts

        async def attempt() -> tuple[Response, Usage]:
            nonlocal request
            try:
                return await self._watched_attempt(request)
            except TimedOut:
                request = replace(request, time_outs=request.time_outs + 1)
                raise

        def exhausted(state: RetryCallState) -> bool:
            # Being told to wait is no sign that the job is at fault.
            throttled = state.outcome and isinstance(state.outcome.exception(), Throttled)
            most = 5 * self._account.settings.max_attempts if throttled else attempts
            return state.attempt_number >= most or request.time_outs >= _MOST_TIME_OUTS

        retrying = AsyncRetrying(
            retry=retry_if_exception_type(TransientError), wait=self._backoff, stop=exhausted, reraise=True
        )
        try:
            answer: tuple[Response, Usage] = await retrying(attempt)
            return answer
        except Throttled as fault:
            raise self._halt(
                f"{self._endpoint.shown} keeps refusing calls to {self._model}: {fault}."
            ) from None
        except (TransientError, Rejected) as fault:
            await self._check_server(request, fault)
            raise
        finally:
            self._scouted.set()
            self._heard.set()

    async def _wait_for_scouts(self, request: ModelRequest) -> None:
        """The first call goes ahead, so that a bad key or parameter is met once and not by all.

        Only a few follow until a reply has shown whether the model needs room to reason.
        """
        self._calls += 1
        if self._calls > _FIRST_CALLS and request.cap and not self.dialect.answered:
            await self._heard.wait()
        elif self._calls > 1:
            await self._scouted.wait()

    async def _watched_attempt(self, request: ModelRequest) -> tuple[Response, Usage]:
        if self._probing.locked():
            async with self._probing:
                pass
        try:
            return await self._attempt(request)
        except (TransientError, Rejected) as fault:
            if not isinstance(fault, Throttled):
                self._streak += 1
                if self._streak >= _SUSPICIOUS_STREAK or (
                    isinstance(fault, NoAnswer) and not self._has_worked
                ):
                    await self._check_server(request, fault)
            raise

    async def _check_server(self, request: ModelRequest, fault: JobFailed) -> None:
        """Tell a bad job from a bad server: send the same request with next to no text."""
        async with self._probing:
            settings = self._account.settings
            deadline = time.monotonic() + settings.retry_wait * (240 if self._has_worked else 12)
            tries = rejections = 0
            time_outs = int(isinstance(fault, TimedOut))
            while self._streak:
                try:
                    await self._attempt(replace(_emptied(request), time_outs=time_outs))
                except (TransientError, Rejected) as error:
                    time_outs = min(time_outs + isinstance(error, TimedOut), 2)
                    fault, tries, rejections = error, tries + 1, rejections + isinstance(error, Rejected)
                    patience = 2 if isinstance(error, NoAnswer) and not self._has_worked else 8
                    if rejections > 1 or (tries >= patience and time.monotonic() > deadline):
                        raise self._give_up(fault) from None
                    await asyncio.sleep(settings.retry_wait * min(tries, 8 if self._has_worked else 2))
                except JobFailed:
                    return

    def _give_up(self, fault: JobFailed) -> GraphRAGError:
        if isinstance(fault, Rejected):
            # The server may have changed since it was learnt, so the next run starts afresh.
            self._account.dialects[self._name] = Dialect()
            self.learn(Dialect())
        advice = ""
        if isinstance(fault, Forbidden):
            advice = f" Check {self._endpoint.key_source}, and that it may use this model."
        elif isinstance(fault, TimedOut):
            advice = " If the server is only slow, raise the setting timeout."
        return self._halt(f"Every call to {self._model} fails: {fault}.{advice}")

    def _halt(self, message: str) -> GraphRAGError:
        self._account.halted = self._account.halted or GraphRAGError(message)
        return self._account.halted

    async def _attempt(self, request: ModelRequest) -> tuple[Response, Usage]:
        response, usage, fault = await self._negotiate(request)
        if not isinstance(fault, TransientError | Rejected):
            self._has_worked, self._streak = True, 0
        if isinstance(fault, JobFailed) and request.on_text and response.content:
            # Another try would repeat what has been shown.
            raise BrokenOff(str(fault))
        if fault:
            raise fault if isinstance(fault, JobFailed) else self._halt(str(fault))
        await self._check_nothing_was_dropped(request, response)
        return response, usage

    async def _negotiate(self, request: ModelRequest) -> tuple[Response, Usage, GraphRAGError | None]:
        """Call, and call again for as long as a refusal suggests a change."""
        renewals, doubted = 0, refusing()
        while True:
            response, usage, body, endpoint = await self._call(request, doubted)
            fault = error_of(response, self._model, endpoint)
            if not fault:
                if doubted.refused:
                    self.learn(doubted)
                return response, usage, None
            if response.status == 401 and endpoint.token_command and renewals < _MOST_RENEWALS:
                renewals += 1
                self._endpoint = await self._account.transport.renew(endpoint)
            elif response.content or not (isinstance(fault, Rejected) or response.status >= 500):
                return response, usage, fault
            elif lesson := lesson_of_refusal(body, response):
                self._adopt(lesson)
            elif isinstance(fault, Rejected) and (unnamed := self._doubtful(request, body)):
                doubted = doubted.merged(refusing(unnamed))
            else:
                return response, usage, fault

    def _doubtful(self, request: ModelRequest, body: Body) -> str | None:
        """A parameter that a server may refuse without naming it. Only a success without it proves that."""
        first_embedding = not self._has_worked and not self.dialect.probed and request.text_tokens < 100
        names = ["prompt_cache_options", "stream", *(["encoding_format"] if first_embedding else [])]
        return next((name for name in names if name in body), None)

    async def _call(self, request: ModelRequest, doubted: Dialect) -> tuple[Response, Usage, Body, Endpoint]:
        account, transport = self._account, self._account.transport
        prompt = request.text_tokens + request.schema_tokens
        if self._endpoint.token_command and not self._endpoint.key:
            self._endpoint = await transport.renew(self._endpoint)
        while True:
            async with self._slots, AsyncExitStack() as held:
                async with self._queued:
                    cap, longest = self._cap(request), int(prompt * self._inflation) + 32
                    most = account.prices.usage(self._model, longest, cap, written=longest if cap else 0)
                    # Providers charge the quota with the larger of the prompt and the output cap.
                    charge = max(prompt, cap)
                    await held.enter_async_context(account.budget.hold(most))
                    if account.halted:
                        raise account.halted
                    permit = await transport.acquire(self._quota, charge, self._limits)
                outcome = CallResult("failed")
                account.in_flight += 1
                try:
                    if account.halted:
                        raise account.halted
                    if self._cap(request) > cap:
                        continue
                    endpoint, body = self._endpoint, self._body(request, cap, doubted)
                    response = await self._post(request, endpoint, body)
                    response.cap = cap
                    usage = self._bill(request, response, most)
                    outcome = self._outcome(response, usage, charge)
                    self._observe(request, response)
                    return response, usage, body, endpoint
                finally:
                    account.in_flight -= 1
                    await transport.release(self._quota, permit, outcome)

    def _cap(self, request: ModelRequest) -> int:
        cap = request.cap
        if cap and request.room is not None:
            cap = max(cap + max(0, self.dialect.reasoning_room - request.room), _SMALLEST_CAP)
        return min(cap, self.dialect.largest_cap or cap)

    def _body(self, request: ModelRequest, cap: int, doubted: Dialect) -> Body:
        streamed = cap and (request.on_text or request.time_outs or self.dialect.slow)
        dialect = self.dialect.merged(doubted) if doubted.refused else self.dialect
        return dialect.body(request.body | {"cap": cap, "stream": True if streamed else None})

    async def _post(self, request: ModelRequest, endpoint: Endpoint, body: Body) -> Response:
        if not self._scouted.is_set():
            asyncio.get_running_loop().call_later(_HEAD_START_SECONDS, self._scouted.set)
        timeout = self._account.settings.timeout
        seconds = max(timeout * 2**request.time_outs, 2 * self._slowest)
        if request.time_outs or self.dialect.slow:
            self._limits = replace(self._limits, overtime=timeout * 2**_MOST_TIME_OUTS)
        response = await self._account.transport.post(endpoint, body, seconds, request.on_text)
        if response.timed_out:
            self._account.on_warning(
                f"A call to {self._model} got no reply within the time-out of {timeout:g} s, so it is sent "
                "again with more time. If the server is slow, raise the setting timeout or lower concurrency."
            )
        elif not response.error and response.seconds > timeout / 2:
            self._slowest = min(max(self._slowest, response.seconds), 4 * timeout)
            self.learn(Dialect(slow=True))
        return response

    def _bill(self, request: ModelRequest, response: Response, most: Usage) -> Usage:
        account = self._account
        if response.error and not (response.prompt_tokens or response.content):
            if response.timed_out or reports_cut_off(response):
                # The server may have done the work, and billed it.
                account.budget.charge(most)
            return Usage()
        prompt = request.text_tokens + request.schema_tokens
        sent = response.prompt_tokens or prompt
        received = response.completion_tokens or (
            account.counter.count(response.content) + response.reasoning_tokens
        )
        self._inflation = max(self._inflation, 1.1 * (sent - 32) / max(prompt, 1))
        usage = account.prices.usage(
            self._model, sent, received, cached=response.cached_tokens, written=response.cache_write_tokens
        )
        account.budget.charge(usage)
        account.on_usage(self._model, usage)
        return usage

    def _observe(self, request: ModelRequest, response: Response) -> None:
        """Learn from a reply, before the next call is let through."""
        if reports_cut_off(response):
            response.error, response.finish_reason, response.completion_tokens = "", "length", response.cap
        if not response.error and request.cap:
            prompt = request.body["messages"][-1]["content"]
            self.learn(lesson_of_reply(response, prompt, self._account.counter))
        elif not response.error:
            self.learn(Dialect())

    def _outcome(self, response: Response, usage: Usage, charged: int) -> CallResult:
        headers, hint = response.headers, None
        with suppress(OverflowError):
            hint = wait_hint(headers)
        if response.status == 429:
            wait = 4 * self._account.settings.retry_wait if hint is None else min(hint, 900)
            return CallResult("throttled", wait=wait, headers=headers)
        if response.error:
            return CallResult("timed_out" if response.timed_out else "failed", wait=min(hint or 0, 60))
        work = usage.completion_tokens + usage.prompt_tokens // 10
        return CallResult("answered", response.seconds, work, max(0, usage.tokens - charged), headers=headers)

    async def _check_nothing_was_dropped(self, request: ModelRequest, response: Response) -> None:
        """Some servers cut a prompt to their context without a word."""
        sent, read = request.text_tokens, response.prompt_tokens
        if not (request.cap and read):
            return
        sure, likely = (0.45, 0.6) if self._account.counter.name == ESTIMATE else (0.65, 0.8)
        # Tokenizers differ too, so a smaller shortfall proves nothing. A context's size is a round number.
        is_round = read > 900 and any((read + 8) % step <= 16 for step in (1000, 1024))
        suspect = read < (0.98 if is_round else likely) * sent - 50
        if read < sure * sent - 50 or (suspect and not await self._reads_more(request, read)):
            raise self._halt(
                f"{self._model} read only {read:,} of a prompt's {sent:,} tokens: the server's context is "
                "too small, and it drops text. Raise its length, or lower chunk_size and context_tokens."
            )

    async def _reads_more(self, request: ModelRequest, read: int) -> bool:
        """Whether the server's count grows with the prompt. If it refuses aloud, it drops nothing."""
        async with self._measuring:
            if read >= self.dialect.reads_whole:
                first, *rest = request.body["messages"]
                words = max(_PADDING_WORDS, read // 4)
                messages = [first | {"content": "and " * words + first["content"]}, *rest]
                body = request.body | {"messages": messages, "cap": 16}
                padded = ModelRequest(body, request.text_tokens + words, request.schema_tokens, room=None)
                more = (await self._negotiate(padded))[0].prompt_tokens
                if more and more < read + words // 2:
                    return False
                self.learn(Dialect(reads_whole=read + words // 2 if more else 0))
            return True


def _emptied(request: ModelRequest) -> ModelRequest:
    if "input" in request.body:
        return ModelRequest(request.body | {"input": ["test"]}, 1)
    messages = [{"role": "user", "content": "There is no text. Reply with the shortest JSON that you can."}]
    return replace(request, body=request.body | {"messages": messages}, text_tokens=16, on_text=None)
