"""The daily budget, which the servers of a store share. Each call also counts towards its question's."""

import asyncio
import math
import threading
import time
from collections.abc import AsyncIterator, Callable
from concurrent.futures import Future
from contextlib import asynccontextmanager
from dataclasses import astuple, replace
from datetime import UTC, datetime, timedelta

from graphrag_assets.cluster.threads import DaemonThreads
from graphrag_assets.errors import GraphRAGError
from graphrag_assets.llm.budget import Budget, Usage
from graphrag_assets.query.spending import Recorder, spent_today
from graphrag_assets.server.errors import NO_RETRY, ApiError, log
from graphrag_assets.server.limits import Limits
from graphrag_assets.store.store import Store

_RECHECK_SECONDS = 0.05
_SYNC_SECONDS = 2
"""How long a call waits for the store. An outage must not stop the answers."""
_UNSYNCED_SHARE, _UNSYNCED_SECONDS = 0.001, 1
"""So little of the budget may be spent so soon after a sync without another, which keeps retrievals quick."""


class DailyBudget:
    """Each call first syncs with the store's record, and then sets aside the most that it could use.

    So a server knows all that the others have spent, except for their latest calls. Calls come from the
    loops of several threads.
    """

    def __init__(
        self, limits: Limits, store: Store, now: Callable[[], datetime] = lambda: datetime.now(UTC)
    ) -> None:
        self._limits, self._store, self._now = limits, store, now
        self._day, self._spent, self._unsynced = now().date(), Usage(), Usage()
        self._held: list[Usage] = []
        self._recorders: dict[str, Recorder] = {}
        self._lock, self._syncing = threading.Lock(), threading.Lock()
        self._threads = DaemonThreads()
        self._next_sync: Future[None] | None = None
        self._synced_at = -math.inf
        self._is_slow = self._is_alone = False

    def recorder(self, collection: str) -> Recorder:
        with self._lock:
            return self._recorders.setdefault(collection, Recorder(self._store, collection))

    def charge(self, usage: Usage) -> None:
        usage = replace(usage, cost=usage.cost or 0)
        with self._lock:
            self._spent = self._spent_today() + usage
            self._unsynced += usage

    @asynccontextmanager
    async def hold(self, most: Usage) -> AsyncIterator[None]:
        await self._catch_up(most)
        # The calls in flight will most likely use less than they set aside.
        while not self._set_aside(most):
            await asyncio.sleep(_RECHECK_SECONDS)
            await self._catch_up(most)
        try:
            yield
        except asyncio.CancelledError:
            # The provider may bill a call that was cut off, and never says how much.
            self.charge(most)
            raise
        finally:
            with self._lock:
                self._held.remove(most)

    async def _catch_up(self, most: Usage) -> None:
        """Calls that arrive together share one sync."""
        with self._lock:
            is_recent = time.monotonic() < self._synced_at + _UNSYNCED_SECONDS
            if is_recent and self._allows(sum(self._held, self._unsynced + most), _UNSYNCED_SHARE):
                return
            self._next_sync = sync = self._next_sync or self._threads.submit(self._sync)
        if not self._is_slow:
            _, late = await asyncio.wait([asyncio.wrap_future(sync)], timeout=_SYNC_SECONDS)
            self._is_slow = bool(late)

    def _sync(self) -> None:
        """Write what this server has spent, and read what all have."""
        with self._syncing:
            started = time.monotonic()
            with self._lock:
                self._next_sync, self._unsynced = None, Usage()
                day, recorders = self._now().date(), list(self._recorders.values())
            for recorder in recorders:
                recorder.write()
            failure = next(filter(None, (recorder.failure for recorder in recorders)), None)
            try:
                total = sum((recorder.unwritten_today for recorder in recorders), spent_today(self._store))
            except (GraphRAGError, OSError) as error:
                total, failure = Usage(), str(error)
            with self._lock:
                if day == self._now().date():
                    # Our own count is the higher where a call has just ended, or was cut off.
                    self._spent = Usage(*map(max, astuple(self._spent_today()), astuple(total)))
            if failure and not self._is_alone:
                log.warning("The daily budget is not shared with other servers or a restart: %s", failure)
            self._is_alone, self._synced_at = bool(failure), started
            self._is_slow = time.monotonic() > started + _SYNC_SECONDS

    def _set_aside(self, most: Usage) -> bool:
        with self._lock:
            if not self._allows(total := self._spent_today() + most):
                raise self._refusal()
            if fits := self._allows(sum(self._held, total)):
                self._held.append(most)
            return fits

    def _allows(self, usage: Usage, share: float = 1) -> bool:
        """With a limit on cost, a model that has no price is never called."""
        tokens, cost = self._limits.daily_tokens, self._limits.daily_cost
        return usage.tokens <= share * tokens and (cost is None or (usage.cost or 0) <= share * cost)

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
            {"Retry-After": str(int(left.total_seconds())), **NO_RETRY},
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
