"""All calls to one model: budgeted, paced, retried, and stopped when the server itself fails."""

import asyncio
import time
from contextlib import AsyncExitStack
from dataclasses import replace

from tenacity import AsyncRetrying, RetryCallState, retry_if_exception_type, wait_random_exponential

from graphrag_assets.errors import GraphRAGError
from graphrag_assets.llm.account import Account, Meter
from graphrag_assets.llm.budget import Usage, writes_cache_unasked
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
)
from graphrag_assets.llm.limiter import CallResult, Limits
from graphrag_assets.llm.openai.capabilities import (
    REASONING_HEADROOM,
    Capabilities,
    refusing,
    shown_by_refusal,
    shown_by_reply,
)
from graphrag_assets.llm.openai.connection import Body, Response
from graphrag_assets.llm.openai.endpoint import Endpoint
from graphrag_assets.llm.request import ModelRequest, emptied
from graphrag_assets.llm.truncation import TruncationCheck
from graphrag_assets.tables import content_id

_SUSPICIOUS_STREAK = 6
_HEAD_START_SECONDS = 1.0
_FIRST_CALLS = 4
_MOST_QUEUED = 16
_SMALLEST_CAP = 512
_MOST_TIME_OUTS = 4
_MOST_RENEWALS = 3


class Caller:
    def __init__(self, model: str, endpoint: Endpoint, account: Account) -> None:
        self._model, self._endpoint, self._account = model, endpoint, account
        settings = account.settings
        self._quota = content_id(endpoint.url, model)
        self._limits = Limits(
            settings.requests_per_minute, settings.tokens_per_minute, settings.concurrency, settings.timeout
        )
        has_quota = settings.requests_per_minute or settings.tokens_per_minute
        self.presumes_reasoning = bool(has_quota) and not settings.budget
        """Until its first reply. No quota then goes unused, but a budget would have to hold the headroom."""
        self._name = content_id(endpoint.shown, model)
        self._told = account.capabilities.setdefault(self._name, Capabilities())
        if writes_cache_unasked(model):
            self._adopt(Capabilities(writes_cache=True))
        self._backoff = wait_random_exponential(settings.retry_wait, 32 * settings.retry_wait)
        # A limiter that replaces a lost one knows nothing of the calls in flight; this does.
        self._slots = asyncio.Semaphore(settings.concurrency or 2**16)
        # A call's cap is fixed as it joins the limiter's queue, so few may wait there while it can change.
        self._queued = asyncio.Semaphore(_MOST_QUEUED)
        self._calls = 0
        self._scouted, self._heard = asyncio.Event(), asyncio.Event()
        self._probing = asyncio.Lock()
        self._has_worked = False
        self._streak = 0
        self._slowest = 0.0
        self._meter = Meter(model, account)
        self._truncation = TruncationCheck(
            model, account, self._negotiate, lambda: self.capabilities, self.learn
        )

    @property
    def capabilities(self) -> Capabilities:
        return self._account.capabilities[self._name]

    def learn(self, learnt: Capabilities) -> None:
        """From a call that worked, which also bears out what was adopted on the way to it."""
        self._adopt(learnt)
        if self.capabilities != self._told:
            self._told = self.capabilities
            self._account.on_learnt()

    def _adopt(self, learnt: Capabilities) -> None:
        self._account.capabilities[self._name] = self.capabilities.merged(learnt)

    async def send(self, request: ModelRequest) -> tuple[Response, Usage]:
        """A response with content. Raises JobFailed for this job's own errors, else stops the run."""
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
            # Being told to wait is no sign of a bad job.
            throttled = state.outcome and isinstance(state.outcome.exception(), Throttled)
            most = 5 * self._account.settings.max_attempts if throttled else attempts
            return state.attempt_number >= most or request.time_outs >= _MOST_TIME_OUTS

        retrying = AsyncRetrying(
            retry=retry_if_exception_type(TransientError), wait=self._backoff, stop=exhausted, reraise=True
        )
        try:
            answer: tuple[Response, Usage] = await retrying(attempt)
            return answer
        except Throttled as error:
            raise self._account.halt(
                f"{self._endpoint.shown} keeps refusing calls to {self._model}: {error}."
            ) from None
        except (TransientError, Rejected) as error:
            await self._check_server(request, error)
            raise
        finally:
            self._scouted.set()
            self._heard.set()

    async def _wait_for_scouts(self, request: ModelRequest) -> None:
        """The first call goes ahead, so that a bad key or parameter is met once and not by all.

        Without headroom to reason, only a few follow until a reply has shown whether the model needs it.
        """
        self._calls += 1
        may_be_cut_off = request.cap and not (self.capabilities.answered or self.presumes_reasoning)
        if self._calls > _FIRST_CALLS and may_be_cut_off:
            await self._heard.wait()
        elif self._calls > 1:
            await self._scouted.wait()

    async def _watched_attempt(self, request: ModelRequest) -> tuple[Response, Usage]:
        if self._probing.locked():
            async with self._probing:
                pass
        try:
            return await self._attempt(request)
        except (TransientError, Rejected) as error:
            if not isinstance(error, Throttled):
                self._streak += 1
                if self._streak >= _SUSPICIOUS_STREAK or (
                    isinstance(error, NoAnswer) and not self._has_worked
                ):
                    await self._check_server(request, error)
            raise

    async def _check_server(self, request: ModelRequest, error: JobFailed) -> None:
        """Tell a bad job from a bad server: send the same request with next to no text."""
        async with self._probing:
            settings = self._account.settings
            deadline = time.monotonic() + settings.retry_wait * (240 if self._has_worked else 12)
            tries = rejections = 0
            time_outs = int(isinstance(error, TimedOut))
            while self._streak:
                try:
                    await self._attempt(replace(emptied(request), time_outs=time_outs))
                except (TransientError, Rejected) as again:
                    time_outs = min(time_outs + isinstance(again, TimedOut), 2)
                    tries, rejections = tries + 1, rejections + isinstance(again, Rejected)
                    patience = 2 if isinstance(again, NoAnswer) and not self._has_worked else 8
                    if rejections > 1 or (tries >= patience and time.monotonic() > deadline):
                        raise self._give_up(again) from None
                    await asyncio.sleep(settings.retry_wait * min(tries, 8 if self._has_worked else 2))
                except JobFailed:
                    return

    def _give_up(self, error: JobFailed) -> GraphRAGError:
        if isinstance(error, Rejected):
            # The server may have changed since it was learnt, so the next run starts afresh.
            self._account.capabilities[self._name] = Capabilities()
            self.learn(Capabilities())
        advice = ""
        if isinstance(error, Forbidden):
            advice = f" Check {self._endpoint.key_source}, and that it may use this model."
        elif isinstance(error, TimedOut):
            advice = " If the server is only slow, raise the setting timeout."
        return self._account.halt(f"Every call to {self._model} fails: {error}.{advice}")

    async def _attempt(self, request: ModelRequest) -> tuple[Response, Usage]:
        response, usage, error = await self._negotiate(request)
        if not isinstance(error, TransientError | Rejected):
            self._has_worked, self._streak = True, 0
        if isinstance(error, JobFailed) and request.on_text and response.content:
            # Another try would repeat what has been shown.
            raise BrokenOff(str(error))
        if error:
            raise error if isinstance(error, JobFailed) else self._account.halt(str(error))
        await self._truncation.check(request, response)
        return response, usage

    async def _negotiate(self, request: ModelRequest) -> tuple[Response, Usage, GraphRAGError | None]:
        """Call, and call again for as long as a refusal suggests a change."""
        renewals, doubted = 0, refusing()
        while True:
            response, usage, body, endpoint = await self._call(request, doubted)
            error = error_of(response, self._model, endpoint)
            if not error:
                if doubted.refused:
                    self.learn(doubted)
                return response, usage, None
            if response.status == 401 and endpoint.token_command and renewals < _MOST_RENEWALS:
                renewals += 1
                self._endpoint = await self._account.transport.renew(endpoint)
            elif response.content or not (isinstance(error, Rejected) or response.status >= 500):
                return response, usage, error
            elif learnt := shown_by_refusal(body, response):
                self._adopt(learnt)
            elif isinstance(error, Rejected) and (unnamed := self._doubtful(request, body)):
                doubted = doubted.merged(refusing(unnamed))
            else:
                return response, usage, error

    def _doubtful(self, request: ModelRequest, body: Body) -> str | None:
        """A parameter that a server may refuse without naming it. Only a success without it proves that."""
        first_embedding = not self._has_worked and not self.capabilities.probed and request.text_tokens < 100
        names = ["prompt_cache_options", "stream", *(["encoding_format"] if first_embedding else [])]
        return next((name for name in names if name in body), None)

    async def _call(
        self, request: ModelRequest, doubted: Capabilities
    ) -> tuple[Response, Usage, Body, Endpoint]:
        account, transport = self._account, self._account.transport
        if self._endpoint.token_command and not self._endpoint.key:
            self._endpoint = await transport.renew(self._endpoint)
        while True:
            async with self._slots, AsyncExitStack() as held:
                async with self._queued:
                    cap = self.cap(request)
                    most = self._meter.most(request, cap)
                    # Providers charge the quota with the larger of the prompt and the output cap.
                    charge = max(request.prompt_tokens, cap)
                    await held.enter_async_context(account.budget.hold(most))
                    if account.halted:
                        raise account.halted
                    permit = await transport.acquire(self._quota, charge, self._limits)
                outcome = CallResult("failed")
                account.in_flight += 1
                try:
                    if account.halted:
                        raise account.halted
                    if self.cap(request) > cap:
                        continue
                    endpoint, body = self._endpoint, self._body(request, cap, doubted)
                    response = await self._post(request, endpoint, body)
                    response.cap = cap
                    usage = self._meter.bill(request, response, most)
                    outcome = self._meter.outcome(response, usage, charge)
                    self._observe(request, response)
                    return response, usage, body, endpoint
                finally:
                    account.in_flight -= 1
                    await transport.release(self._quota, permit, outcome)

    def cap(self, request: ModelRequest) -> int:
        cap = request.cap
        if cap and request.headroom is not None:
            presumed = self.presumes_reasoning and not self.capabilities.answered
            headroom = REASONING_HEADROOM if presumed else self.capabilities.reasoning_headroom
            cap = max(cap + max(0, headroom - request.headroom), _SMALLEST_CAP)
        return min(cap, self.capabilities.largest_cap or cap)

    def most(self, request: ModelRequest) -> Usage:
        return self._meter.most(request, self.cap(request))

    def batch_body(self, request: ModelRequest) -> Body:
        return self.capabilities.body(request.body | {"cap": self.cap(request)})

    def _body(self, request: ModelRequest, cap: int, doubted: Capabilities) -> Body:
        streamed = cap and (request.on_text or request.time_outs or self.capabilities.slow)
        capabilities = self.capabilities.merged(doubted) if doubted.refused else self.capabilities
        return capabilities.body(request.body | {"cap": cap, "stream": True if streamed else None})

    async def _post(self, request: ModelRequest, endpoint: Endpoint, body: Body) -> Response:
        if not self._scouted.is_set():
            asyncio.get_running_loop().call_later(_HEAD_START_SECONDS, self._scouted.set)
        timeout = self._account.settings.timeout
        seconds = max(timeout * 2**request.time_outs, 2 * self._slowest)
        if request.time_outs or self.capabilities.slow:
            self._limits = replace(self._limits, overtime=timeout * 2**_MOST_TIME_OUTS)
        response = await self._account.transport.post(endpoint, body, seconds, request.on_text)
        if response.timed_out:
            self._account.on_warning(
                f"A call to {self._model} got no reply within the time-out of {timeout:g} s, so it is sent "
                "again with more time. If the server is slow, raise the setting timeout or lower concurrency."
            )
        elif not response.error and response.seconds > timeout / 2:
            self._slowest = min(max(self._slowest, response.seconds), 4 * timeout)
            self.learn(Capabilities(slow=True))
        return response

    def _observe(self, request: ModelRequest, response: Response) -> None:
        """Learn from a reply, before the next call is let through."""
        if reports_cut_off(response):
            response.error, response.finish_reason, response.completion_tokens = "", "length", response.cap
        if not response.error and request.cap:
            prompt = request.body["messages"][-1]["content"]
            self.learn(shown_by_reply(response, prompt, self._account.counter))
        elif not response.error:
            self.learn(Capabilities())
