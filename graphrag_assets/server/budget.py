"""Keeping the daily budget in step with the store's record, which all the servers of a store share."""

import asyncio
import math
import time
from collections.abc import Callable
from dataclasses import astuple
from datetime import UTC, datetime, timedelta

from graphrag_assets.cluster.threads import DaemonThreads
from graphrag_assets.errors import GraphRAGError
from graphrag_assets.llm.budget import Budget, Usage
from graphrag_assets.query.spending import Recorder, spent_today
from graphrag_assets.server.errors import NO_RETRY, ApiError, log
from graphrag_assets.server.limits import Limits
from graphrag_assets.store.store import Store

# How long a call waits for the store. An outage must not stop the answers.
_SYNC_SECONDS = 2
# So little of the budget may be spent without another sync, which keeps retrievals quick.
_UNSYNCED_SHARE = 0.001
# That holds for so long after a sync.
_UNSYNCED_SECONDS = 1


class DailySpending:
    """`budget` is the parent of each question's, and syncs with the store before each call.

    So a server knows all that the others have spent, except for their latest calls.
    """

    def __init__(
        self, limits: Limits, store: Store, now: Callable[[], datetime] = lambda: datetime.now(UTC)
    ) -> None:
        self.budget = Budget(limits.daily_tokens, limits.daily_cost, before_call=self._before_call)
        self._store, self._now, self._day = store, now, now().date()
        self._recorders: dict[str, Recorder] = {}
        self._threads, self._syncing = DaemonThreads(), asyncio.Lock()
        self._next_sync: asyncio.Task[None] | None = None
        self._synced_at = -math.inf
        self._is_slow = self._is_alone = False

    def recorder(self, collection: str) -> Recorder:
        return self._recorders.setdefault(collection, Recorder(self._store, collection))

    async def _before_call(self, most: Usage) -> None:
        """A call that cannot fit is refused at once, since a busy server always has others in flight."""
        budget = self.budget
        is_recent = time.monotonic() < self._synced_at + _UNSYNCED_SECONDS
        if not is_recent or budget.limit_passed_by(budget.spent + budget.held + most, _UNSYNCED_SHARE):
            # Calls that arrive together share one sync.
            self._next_sync = sync = self._next_sync or asyncio.create_task(self._sync())
            if not self._is_slow:
                _, late = await asyncio.wait([sync], timeout=_SYNC_SECONDS)
                self._is_slow = bool(late)
        self._start_day()
        if budget.limit_passed_by(budget.counted + most.priced()):
            raise self._refusal()

    def _start_day(self) -> None:
        if (day := self._now().date()) != self._day:
            self._day, self.budget.counted, self._synced_at = day, Usage(), -math.inf

    async def _sync(self) -> None:
        async with self._syncing:
            budget, started, day = self.budget, time.monotonic(), self._now().date()
            # From here on, `spent` is what this sync does not cover.
            self._next_sync, budget.spent = None, Usage()
            total, failure = await asyncio.wrap_future(self._threads.submit(self._write_and_read))
            self._start_day()
            if day == self._day:
                # Our own count is the higher where a call has just ended, or was cut off.
                budget.counted = Usage(*map(max, astuple(budget.counted), astuple(total)))
            if failure and not self._is_alone:
                log.warning("The daily budget is not shared with other servers or a restart: %s", failure)
            self._is_alone, self._synced_at = bool(failure), started
            self._is_slow = time.monotonic() > started + _SYNC_SECONDS

    def _write_and_read(self) -> tuple[Usage, str | None]:
        """Write what this server has spent. Gives what all have, and why the store failed, if it did."""
        recorders = list(self._recorders.values())
        for recorder in recorders:
            recorder.write()
        try:
            total = sum((recorder.unwritten_today for recorder in recorders), spent_today(self._store))
        except (GraphRAGError, OSError) as error:
            return Usage(), str(error)
        return total, next(filter(None, (recorder.failure for recorder in recorders)), None)

    def _refusal(self) -> ApiError:
        now = self._now()
        left = now.replace(hour=0, minute=0, second=0) + timedelta(days=1) - now
        return ApiError(
            429,
            "daily_budget_reached",
            "The next model call could pass the server's daily budget, which starts again at 00:00 UTC.",
            {"Retry-After": str(int(left.total_seconds())), **NO_RETRY},
        )
