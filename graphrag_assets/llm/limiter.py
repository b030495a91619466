"""One model's limiter: even pacing under its quotas, and as many calls in flight as do any good.

It is plain asyncio. The runs on a cluster share one as a Ray actor; an embedded run or a query holds its own.
"""

import asyncio
import math
import time
import uuid
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Literal, Protocol

MOST_IN_FLIGHT = 2048
"""The ceiling of one model's calls, which keeps the connections within what a process can open."""
# The calls in flight at the start, which even a small local server can take.
_FIRST_WINDOW = 4
# How long a call is taken to last, when a quota says how many may start.
_TYPICAL_SECONDS = 4
# Timers fire late. So much of the schedule may be made up, which keeps the rate at the quota.
_CATCH_UP_SECONDS = 0.25
# A block of permits may run so far ahead of the schedule, which is too little for a provider to notice.
_BLOCK_SECONDS = 0.05


@dataclass(frozen=True)
class Limits:
    requests_per_minute: float | None = None
    tokens_per_minute: float | None = None
    concurrency: int | None = None
    timeout: float = 300
    overtime: float = 0
    """How much longer than the time-out a slow server's call may take."""


@dataclass(frozen=True)
class CallResult:
    kind: Literal["answered", "throttled", "timed_out", "failed"]
    seconds: float = 0
    work: int = 0
    """The tokens that the time was spent on."""
    extra_tokens: int = 0
    """What the call used beyond what it was charged."""
    wait: float = 0
    headers: dict[str, str] = field(default_factory=dict)


class Limiter:
    def __init__(self) -> None:
        self._limits = Limits()
        self._learnt = {"requests": math.inf, "tokens": math.inf}
        self._window = float(_FIRST_WINDOW)
        self._opened = False
        self._cut_at = -math.inf
        self._fastest = self._fastest_per_token = math.inf
        self._next_start = self._paused_until = -math.inf
        self._in_flight: dict[str, float] = {}
        self._queue = asyncio.Lock()
        self._changed = asyncio.Event()

    async def acquire(self, calls: Sequence[int], limits: Limits) -> list[str]:
        """Permits for the first of these calls, once its turn has come, and for those that may go with it.

        Each call is given as its tokens. Askers are served in the order that they came.
        """
        async with self._queue:
            self._limits = limits
            self._open_to_quota(calls[0])
            while (wait := self._wait()) > 0:
                self._changed.clear()
                with suppress(TimeoutError):
                    async with asyncio.timeout(wait):
                        await self._changed.wait()
            now, permits = time.monotonic(), []
            if now - self._next_start >= _CATCH_UP_SECONDS:
                # After a lull there is nothing to make up, and the schedule starts afresh.
                self._next_start = now
            for tokens in calls:
                permits.append(permit := uuid.uuid4().hex)
                self._in_flight[permit] = now
                self._next_start += self._gap(tokens)
                if self._is_full or self._next_start > now + _BLOCK_SECONDS:
                    break
            return permits

    def release(self, outcomes: Mapping[str, CallResult]) -> None:
        """By permit."""
        was_busy = len(self._in_flight) >= self._window / 2
        for permit, outcome in outcomes.items():
            self._land(permit, outcome, was_busy)
        self._changed.set()

    def _land(self, permit: str, outcome: CallResult, was_busy: bool) -> None:
        now = time.monotonic()
        started = self._in_flight.pop(permit, now)
        self._learn_quotas(outcome.headers)
        self._next_start += 60 * outcome.extra_tokens / self._quota("tokens")
        self._paused_until = max(self._paused_until, now + outcome.wait)
        if outcome.kind == "answered":
            if self._was_queued(outcome):
                self._window = max(self._window - 1, min(self._window, 2))
            elif was_busy:
                # Doubles each round trip, until the server has pushed back once.
                step = 1 if self._cut_at == -math.inf else max(0.1, 2 / self._window)
                self._window = min(self._window + step, MOST_IN_FLIGHT)
        elif outcome.kind != "failed" and started > self._cut_at:
            # Calls that were sent before the last cut say nothing about the new window.
            self._window = max(1, min(self._window, len(self._in_flight) + 1) / 2)
            self._cut_at = now

    @property
    def _is_full(self) -> bool:
        return len(self._in_flight) >= (self._limits.concurrency or int(self._window))

    def _wait(self) -> float:
        now = time.monotonic()
        if self._is_full:
            # The oldest permit lapses if its holder has died.
            permit, started = next(iter(self._in_flight.items()))
            if (left := started + self._limits.timeout + self._limits.overtime + 30 - now) > 0:
                return left
            del self._in_flight[permit]
        return max(self._next_start, self._paused_until) - now

    def _quota(self, unit: str) -> float:
        given = self._limits.requests_per_minute if unit == "requests" else self._limits.tokens_per_minute
        return min(given or math.inf, self._learnt[unit])

    def _gap(self, tokens: int) -> float:
        return 60 * max(1 / self._quota("requests"), tokens / self._quota("tokens"))

    def _open_to_quota(self, tokens: int) -> None:
        """A known quota vouches for the server, so there is no need to feel the way up to it."""
        if not self._opened and (gap := self._gap(tokens)):
            self._opened = True
            if self._cut_at == -math.inf:
                self._window = max(self._window, min(_TYPICAL_SECONDS / gap, 256))

    def _learn_quotas(self, headers: dict[str, str]) -> None:
        for unit in self._learnt:
            with suppress(KeyError, ValueError):
                if (limit := float(headers[f"x-ratelimit-limit-{unit}"])) > 0:
                    self._learnt[unit] = limit

    def _was_queued(self, outcome: CallResult) -> bool:
        """Whether the call took longer than its size explains, as when a server works off a queue."""
        work = max(outcome.work, 1)
        self._fastest = min(self._fastest, outcome.seconds)
        self._fastest_per_token = min(self._fastest_per_token, outcome.seconds / work)
        expected = self._fastest + self._fastest_per_token * work
        return outcome.seconds > min(1.5 * expected + 0.1, max(self._limits.timeout / 3, expected))


class Limiters(Protocol):
    """A limiter for each quota: in this process, or behind a worker's port to its driver."""

    async def acquire(self, quota: str, tokens: int, limits: Limits) -> str: ...

    def release(self, quota: str, permit: str, outcome: CallResult) -> None: ...


class LocalLimiters:
    def __init__(self) -> None:
        self._limiters: defaultdict[str, Limiter] = defaultdict(Limiter)

    async def acquire(self, quota: str, tokens: int, limits: Limits) -> str:
        [permit] = await self._limiters[quota].acquire([tokens], limits)
        return permit

    def release(self, quota: str, permit: str, outcome: CallResult) -> None:
        self._limiters[quota].release({permit: outcome})
