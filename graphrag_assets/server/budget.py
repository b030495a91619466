"""The server's daily budget. Each model call takes its share of that, and of its own question's."""

import asyncio
import threading
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from datetime import UTC, datetime, timedelta

from graphrag_assets.llm.budget import Budget, Usage
from graphrag_assets.server.errors import ApiError
from graphrag_assets.server.limits import Limits

_RECHECK_SECONDS = 0.05


class DailyBudget:
    """Each call first sets aside the most that it could use. Calls come from the loops of several threads."""

    def __init__(self, limits: Limits, now: Callable[[], datetime] = lambda: datetime.now(UTC)) -> None:
        self._limits, self._now = limits, now
        self._day, self._spent = now().date(), Usage()
        self._held: list[Usage] = []
        self._lock = threading.Lock()

    def charge(self, usage: Usage) -> None:
        with self._lock:
            self._spent = self._spent_today() + usage

    @asynccontextmanager
    async def hold(self, most: Usage) -> AsyncIterator[None]:
        # The calls in flight will most likely use less than they set aside.
        while not self._set_aside(most):
            await asyncio.sleep(_RECHECK_SECONDS)
        try:
            yield
        except asyncio.CancelledError:
            # The provider may bill a call that was cut off, and never says how much.
            self.charge(most)
            raise
        finally:
            with self._lock:
                self._held.remove(most)

    def _set_aside(self, most: Usage) -> bool:
        with self._lock:
            if not self._allows(total := self._spent_today() + most):
                raise self._refusal()
            if fits := self._allows(sum(self._held, total)):
                self._held.append(most)
            return fits

    def _allows(self, usage: Usage) -> bool:
        """With a limit on cost, a model that has no price is never called."""
        tokens, cost = self._limits.daily_tokens, self._limits.daily_cost
        return usage.tokens <= tokens and (cost is None or (usage.cost or 0) <= cost)

    def _spent_today(self) -> Usage:
        if (day := self._now().date()) != self._day:
            self._day, self._spent = day, Usage()
        return self._spent

    def _refusal(self) -> ApiError:
        now = self._now()
        left = now.replace(hour=0, minute=0, second=0) + timedelta(days=1) - now
        return ApiError(
            429,
            "daily_budget_reached",
            "The next model call could pass the server's daily budget, which starts again at 00:00 UTC.",
            # The second header keeps OpenAI's clients from trying again at once.
            {"Retry-After": str(int(left.total_seconds())), "X-Should-Retry": "false"},
        )


class QuestionBudget(Budget):
    def __init__(self, max_tokens: int | None, max_cost: float | None, daily: DailyBudget) -> None:
        super().__init__(max_tokens, max_cost)
        self._daily = daily

    def charge(self, usage: Usage) -> None:
        super().charge(usage)
        self._daily.charge(usage)

    @asynccontextmanager
    async def hold(self, most: Usage) -> AsyncIterator[None]:
        async with super().hold(most), self._daily.hold(most):
            yield
