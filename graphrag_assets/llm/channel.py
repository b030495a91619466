"""All calls to one model: budgeted, paced, retried, and stopped when the server itself is at fault."""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace

from tenacity import AsyncRetrying, RetryCallState, retry_if_exception_type, wait_random_exponential

from graphrag_assets.errors import GraphRAGError
from graphrag_assets.llm.dialect import Dialect
from graphrag_assets.llm.endpoint import Body, Endpoint, Response
from graphrag_assets.llm.faults import (
    JobFailed,
    NoAnswer,
    Passing,
    Rejected,
    Throttled,
    fault_of,
    wait_hint,
)
from graphrag_assets.llm.limiter import Limits, Outcome
from graphrag_assets.llm.spending import Budget, Prices, Usage
from graphrag_assets.llm.transport import Transport
from graphrag_assets.settings import Settings
from graphrag_assets.tables import content_id
from graphrag_assets.text.tokens import ESTIMATE, TokenCounter

_SUSPICIOUS_STREAK = 6
_HEAD_START_SECONDS = 1.0


@dataclass(frozen=True)
class Request:
    body: Body
    """As `Dialect.body` takes it."""
    text_tokens: int
    schema_tokens: int = 0
    attempts: int | None = None
    on_text: Callable[[str], None] | None = None

    @property
    def cap(self) -> int:
        return int(self.body.get("cap", 0))


@dataclass
class Account:
    """What the channels of one client share."""

    settings: Settings
    counter: TokenCounter
    transport: Transport
    prices: Prices
    budget: Budget
    on_usage: Callable[[str, Usage], None]
    in_flight: int = 0
    halted: GraphRAGError | None = None


class Channel:
    def __init__(self, model: str, endpoint: Endpoint, account: Account) -> None:
        self._model, self._endpoint, self._account = model, endpoint, account
        settings = account.settings
        self._quota = content_id(endpoint.url, model)
        self._limits = Limits(
            settings.requests_per_minute, settings.tokens_per_minute, settings.concurrency, settings.timeout
        )
        self._dialect = Dialect()
        self._backoff = wait_random_exponential(settings.retry_wait, 32 * settings.retry_wait)
        # A limiter that replaces a lost one knows nothing of the calls in flight; this does.
        self._slots = asyncio.Semaphore(settings.concurrency or 2**16)
        self._scouted: asyncio.Event | None = None
        self._probing = asyncio.Lock()
        self._has_worked = False
        self._streak = 0
        self._inflation = 1.25

    async def send(self, request: Request) -> tuple[Response, Usage]:
        """A response with content. Raises JobFailed for this job's own faults, else stops the run."""
        scout = await self._wait_for_scout()
        attempts = request.attempts or self._account.settings.max_attempts

        def exhausted(state: RetryCallState) -> bool:
            # Being told to wait is no sign that the job is at fault.
            throttled = state.outcome and isinstance(state.outcome.exception(), Throttled)
            return state.attempt_number >= (
                5 * self._account.settings.max_attempts if throttled else attempts
            )

        retrying = AsyncRetrying(
            retry=retry_if_exception_type(Passing), wait=self._backoff, stop=exhausted, reraise=True
        )
        try:
            answer: tuple[Response, Usage] = await retrying(self._watched_attempt, request)
            return answer
        except Throttled as fault:
            raise self._halt(
                f"{self._endpoint.shown} keeps refusing calls to {self._model}: {fault}."
            ) from None
        except (Passing, Rejected) as fault:
            await self._check_server(request, fault)
            raise
        finally:
            if scout:
                scout.set()

    async def _wait_for_scout(self) -> asyncio.Event | None:
        """The first call goes ahead, so that a bad key or parameter is met once and not by all."""
        if self._scouted is None:
            self._scouted = asyncio.Event()
            return self._scouted
        await self._scouted.wait()
        return None

    async def _watched_attempt(self, request: Request) -> tuple[Response, Usage]:
        if self._probing.locked():
            async with self._probing:
                pass
        try:
            return await self._attempt(request)
        except (Passing, Rejected) as fault:
            if not isinstance(fault, Throttled):
                self._streak += 1
                if self._streak >= _SUSPICIOUS_STREAK or (
                    isinstance(fault, NoAnswer) and not self._has_worked
                ):
                    await self._check_server(request, fault)
            raise

    async def _check_server(self, request: Request, fault: JobFailed) -> None:
        """Tell a bad job from a bad server: send the same request with next to no text."""
        async with self._probing:
            settings = self._account.settings
            deadline = time.monotonic() + settings.retry_wait * (240 if self._has_worked else 12)
            tries = rejections = 0
            while self._streak:
                try:
                    await self._attempt(_emptied(request))
                except (Passing, Rejected) as error:
                    fault, tries, rejections = error, tries + 1, rejections + isinstance(error, Rejected)
                    patience = 2 if isinstance(error, NoAnswer) and not self._has_worked else 8
                    if rejections > 1 or (tries >= patience and time.monotonic() > deadline):
                        raise self._halt(f"Every call to {self._model} fails: {fault}.") from None
                    await asyncio.sleep(settings.retry_wait * min(tries, 8 if self._has_worked else 2))
                except JobFailed:
                    return

    def _halt(self, message: str) -> GraphRAGError:
        self._account.halted = self._account.halted or GraphRAGError(message)
        return self._account.halted

    async def _attempt(self, request: Request) -> tuple[Response, Usage]:
        while True:
            response, usage, body = await self._call(request)
            fault = fault_of(response, self._model, self._endpoint.shown)
            if not (isinstance(fault, Rejected) and self._dialect.adapt(body, response.error)):
                break
        if not isinstance(fault, Passing | Rejected):
            self._has_worked, self._streak = True, 0
        if fault:
            raise fault if isinstance(fault, JobFailed) else self._halt(str(fault))
        self._check_nothing_was_dropped(request, response)
        return response, usage

    async def _call(self, request: Request) -> tuple[Response, Usage, Body]:
        account, transport = self._account, self._account.transport
        prompt = request.text_tokens + request.schema_tokens
        most = account.prices.usage(self._model, int(prompt * self._inflation) + 32, request.cap)
        # Providers charge the quota with the larger of the prompt and the output cap.
        charge = max(prompt, request.cap)
        async with self._slots, account.budget.hold(most):
            if account.halted:
                raise account.halted
            permit = await transport.acquire(self._quota, charge, self._limits)
            outcome = Outcome("failed")
            account.in_flight += 1
            try:
                if account.halted:
                    raise account.halted
                if self._scouted and not self._scouted.is_set():
                    asyncio.get_running_loop().call_later(_HEAD_START_SECONDS, self._scouted.set)
                body = self._dialect.body(request.body)
                response = await transport.post(self._endpoint, body, request.on_text)
                usage = self._bill(request, response, most)
                outcome = self._outcome(response, usage, charge)
                return response, usage, body
            finally:
                account.in_flight -= 1
                await transport.release(self._quota, permit, outcome)

    def _bill(self, request: Request, response: Response, most: Usage) -> Usage:
        account = self._account
        if response.error:
            if response.timed_out:
                # The server may have done the work, and billed it.
                account.budget.charge(most)
            return Usage()
        prompt = request.text_tokens + request.schema_tokens
        sent = response.prompt_tokens or prompt
        received = response.completion_tokens or account.counter.count(response.content)
        self._inflation = max(self._inflation, 1.1 * (sent - 32) / max(prompt, 1))
        usage = account.prices.usage(self._model, sent, received)
        account.budget.charge(usage)
        account.on_usage(self._model, usage)
        return usage

    def _outcome(self, response: Response, usage: Usage, charged: int) -> Outcome:
        headers, hint = response.headers, None
        with suppress(OverflowError):
            hint = wait_hint(headers)
        if response.status == 429:
            wait = 4 * self._account.settings.retry_wait if hint is None else min(hint, 900)
            return Outcome("throttled", wait=wait, headers=headers)
        if response.error:
            return Outcome("timed_out" if response.timed_out else "failed", wait=min(hint or 0, 60))
        work = usage.completion_tokens + usage.prompt_tokens // 10
        return Outcome("answered", response.seconds, work, max(0, usage.tokens - charged), headers=headers)

    def _check_nothing_was_dropped(self, request: Request, response: Response) -> None:
        """Some servers cut a prompt to their context without a word."""
        sent, read = request.text_tokens, response.prompt_tokens
        share = 0.45 if self._account.counter.name == ESTIMATE else 0.65
        if "messages" in request.body and read and read < share * sent - 50:
            raise self._halt(
                f"{self._model} read only {read:,} of a prompt's {sent:,} tokens: the server's context is "
                "too small, and it drops text. Raise its length, or lower chunk_size and context_tokens."
            )


def _emptied(request: Request) -> Request:
    if "input" in request.body:
        return Request(request.body | {"input": ["test"]}, 1)
    messages = [{"role": "user", "content": "There is no text. Reply with the shortest JSON that you can."}]
    body = request.body | {"messages": messages, "stream": None, "stream_options": None}
    return replace(request, body=body, text_tokens=16, on_text=None)
