"""One budget for all the questions of an evaluation, which run on several event loops."""

import asyncio
import threading

from graphrag_assets.advice import Advice
from graphrag_assets.errors import BudgetReached
from graphrag_assets.llm.budget import Budget, Usage

_POLL_SECONDS = 0.02


class SharedBudget(Budget):
    def __init__(self, max_tokens: int | None, max_cost: float | None) -> None:
        super().__init__(max_tokens, max_cost)
        self._lock = threading.Lock()
        self.spent = Usage()
        self.stop: BudgetReached | None = None

    def carry_on(self, earlier: Usage) -> None:
        """What a build has spent counts against the limits, and not in `spent`."""
        super().charge(earlier)

    def charge(self, usage: Usage) -> None:
        with self._lock:
            super().charge(usage)
            self.spent += usage

    async def reserve(self, most: Usage) -> None:
        while True:
            with self._lock:
                if not (limit := self._passed_by(most)):
                    self._change(most, +1)
                    return
                if not self._holders:
                    message = (
                        f"Stopped at the budget of {limit}: the next call could use {most.tokens:,} tokens. "
                        f"{Advice.RAISE_THE_BUDGET}"
                    )
                    # A question rewords the error that it gets.
                    self.stop = BudgetReached(message)
                    raise BudgetReached(message)
            await asyncio.sleep(_POLL_SECONDS)

    def free(self, most: Usage) -> None:
        with self._lock:
            self._change(most, -1)


class Tab(Budget):
    """One candidate's use of the shared budget."""

    def __init__(self, shared: SharedBudget) -> None:
        super().__init__(None, None)
        self.shared, self.spent = shared, Usage()
        self._lock = threading.Lock()

    def charge(self, usage: Usage) -> None:
        self.shared.charge(usage)
        with self._lock:
            self.spent += usage

    async def reserve(self, most: Usage) -> None:
        await self.shared.reserve(most)

    def free(self, most: Usage) -> None:
        self.shared.free(most)
