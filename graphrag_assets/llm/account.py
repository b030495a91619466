"""What the calls of one client share, and what each of them is billed."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field

from graphrag_assets.errors import GraphRAGError
from graphrag_assets.llm.budget import Budget, Prices, Usage
from graphrag_assets.llm.errors import (
    reports_cut_off,
    wait_hint,
)
from graphrag_assets.llm.limiter import CallResult
from graphrag_assets.llm.openai.capabilities import ServerCapabilities
from graphrag_assets.llm.openai.connection import Response
from graphrag_assets.llm.request import ModelRequest
from graphrag_assets.llm.transport import Transport
from graphrag_assets.nlp.tokens import TokenCounter
from graphrag_assets.settings import Settings


@dataclass
class Account:
    """What the callers of one client share."""

    settings: Settings
    counter: TokenCounter
    transport: Transport
    prices: Prices
    budget: Budget
    on_usage: Callable[[str, Usage], None]
    capabilities: ServerCapabilities = field(default_factory=dict)
    on_learnt: Callable[[], None] = lambda: None
    on_warning: Callable[[str], None] = lambda message: None
    in_flight: int = 0
    halted: GraphRAGError | None = None

    def halt(self, message: str) -> GraphRAGError:
        """Stop all further calls. The first reason given is the one reported."""
        self.halted = self.halted or GraphRAGError(message)
        return self.halted


class Meter:
    """The cost of one model's calls."""

    def __init__(self, model: str, account: Account) -> None:
        self._model, self._account = model, account
        self._inflation = 1.25
        """How many tokens the server may count for each one that we do."""

    def most(self, request: ModelRequest, cap: int) -> Usage:
        """What the budget must hold for a call."""
        longest = int(request.prompt_tokens * self._inflation) + 32
        return self._account.prices.usage(self._model, longest, cap, written=longest if cap else 0)

    def bill(self, request: ModelRequest, response: Response, most: Usage) -> Usage:
        account = self._account
        if not response.is_billed:
            if response.timed_out or reports_cut_off(response):
                # The server may have done the work, and billed it.
                account.budget.charge(most)
            return Usage()
        prompt = request.prompt_tokens
        usage = account.prices.of_response(self._model, response, prompt, account.counter)
        self._inflation = max(self._inflation, 1.1 * (usage.prompt_tokens - 32) / max(prompt, 1))
        account.budget.charge(usage)
        account.on_usage(self._model, usage)
        return usage

    def outcome(self, response: Response, usage: Usage, charged: int) -> CallResult:
        """What the limiter is told. It has already been `charged` so many tokens."""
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
