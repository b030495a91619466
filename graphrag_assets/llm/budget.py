"""What calls cost, and the budget that they must stay within."""

import asyncio
import math
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace
from functools import cache
from typing import NamedTuple, Protocol

from graphrag_assets.errors import BudgetReached, UsageError, fix
from graphrag_assets.llm.openai.connection import Response
from graphrag_assets.llm.openai.endpoint import endpoint_for
from graphrag_assets.nlp.tokens import TokenCounter
from graphrag_assets.settings import Settings

# What providers that charge for a cache write ask, as a multiple of plain input.
_CACHE_WRITE = 1.25
# What OpenAI and Azure charge for a batch, as a share of the live price.
_BATCH_PRICE = 0.5
_OPENAI = "https://api.openai.com/v1"


@dataclass(frozen=True)
class Usage:
    calls: int = 0
    prompt_tokens: int = 0
    completion_tokens: int = 0
    cost: float | None = 0.0
    """US dollars, or None where a price is unknown."""

    @property
    def tokens(self) -> int:
        return self.prompt_tokens + self.completion_tokens

    def priced(self) -> "Usage":
        """With an unknown cost as 0, so that it does not make a sum unknown."""
        return replace(self, cost=0.0) if self.cost is None else self

    def at_batch_price(self) -> "Usage":
        return replace(self, cost=self.cost and self.cost * _BATCH_PRICE)

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(
            self.calls + other.calls,
            self.prompt_tokens + other.prompt_tokens,
            self.completion_tokens + other.completion_tokens,
            None if self.cost is None or other.cost is None else self.cost + other.cost,
        )


class _Rates(NamedTuple):
    """Dollars a token."""

    input: float
    output: float
    cached: float
    cache_write: float


class Prices:
    """Prices from the settings, or else the endpoint's list prices in genai-prices. Nothing is fetched."""

    def __init__(self, settings: Settings, url: str | None = None) -> None:
        """`url` is where the calls went, if that is not for the settings to say."""
        self._settings = settings
        self._chat_url, self._embedding_url = url or _url(settings, False), url or _url(settings, True)
        self._known: dict[str, _Rates | None] = {
            model: _Rates(*(rate / 1e6 for rate in (p.input, p.output, p.input, p.input * _CACHE_WRITE)))
            for model, p in settings.prices.items()
        }

    def usage(
        self,
        model: str,
        prompt_tokens: int,
        completion_tokens: int,
        calls: int = 1,
        *,
        cached: int = 0,
        written: int = 0,
    ) -> Usage:
        """`cached` of the prompt's tokens were read from the provider's cache, and `written` went into it."""
        if not calls:
            return Usage()
        if not (rates := self._rates(model)):
            return Usage(calls, prompt_tokens, completion_tokens, None)
        plain = max(0, prompt_tokens - cached - written)
        counts = plain, completion_tokens, cached, written
        cost = sum(rate * count for rate, count in zip(rates, counts, strict=True))
        return Usage(calls, prompt_tokens, completion_tokens, cost)

    def of_response(self, model: str, response: Response, prompt_tokens: int, counter: TokenCounter) -> Usage:
        """Where the server gives no counts, ours stand in."""
        received = response.completion_tokens or counter.count(response.content) + response.reasoning_tokens
        return self.usage(
            model,
            response.prompt_tokens or prompt_tokens,
            received,
            cached=response.cached_tokens,
            written=response.cache_write_tokens,
        )

    def require_all(self) -> None:
        """A cost limit means nothing unless every model has a price."""
        for model in self._models():
            if not self._rates(model):
                raise UsageError(
                    f"A cost limit needs the price of {model!r} at {self._url_of(model)}, which is unknown. "
                    f'Add prices."{model}" = {{ input = 0.5, output = 2 }} (dollars a million) '
                    "to graphrag.toml. " + fix("Or use {max_tokens} in place of {max_cost}.")
                )

    def look_up_all(self) -> None:
        """Now, so that no worker has to load the list of prices."""
        for model in self._models():
            self._rates(model)

    def _rates(self, model: str) -> _Rates | None:
        if model not in self._known:
            self._known[model] = _listed(model, self._url_of(model))
        return self._known[model]

    def _url_of(self, model: str) -> str:
        return self._embedding_url if model == self._settings.embedding_model else self._chat_url

    def _models(self) -> list[str]:
        return list(filter(None, [*self._settings.chat_models, self._settings.embedding_model]))


def writes_cache_unasked(model: str) -> bool:
    """OpenAI's models that charge for cache writes make them by default. Other makers' wait to be asked."""
    rates = _listed(model, _OPENAI) if model.startswith("gpt-") else None
    return bool(rates and rates.cache_write > rates.input)


def _url(settings: Settings, embeddings: bool) -> str:
    try:
        return endpoint_for(settings, embeddings).shown
    except UsageError:
        # A dry run needs no endpoint.
        model = settings.embedding_model if embeddings else settings.main_chat_model
        return settings.base_url or settings.record.endpoints.get(model or "", _OPENAI)


@cache
def _listed(model: str, url: str) -> _Rates | None:
    """Hosts charge differently for one model, so its name alone gives no price."""
    import genai_prices

    def rate(**tokens: int) -> float:
        price = genai_prices.calc_price(genai_prices.Usage(**tokens), model, provider_api_url=url.lower())
        return float(price.input_price + price.output_price) / 1000

    try:
        return _Rates(
            rate(input_tokens=1000),
            rate(output_tokens=1000),
            rate(input_tokens=1000, cache_read_tokens=1000),
            rate(input_tokens=1000, cache_write_tokens=1000),
        )
    except LookupError:
        return None


class ParentBudget(Protocol):
    """A `Budget`, or a worker's port to the one in its driver."""

    async def reserve(self, most: Usage, /) -> None: ...

    def free(self, most: Usage, /) -> None: ...

    def charge(self, usage: Usage, /) -> None: ...


class Budget:
    """Each call first sets aside the most that it could use, so those in flight cannot pass the limit.

    A call must also fit the `parent`, and counts there too: a question's parent is the server's day, and a
    worker's is the run. Calls use a budget from one event loop.
    """

    def __init__(
        self,
        max_tokens: int | None = None,
        max_cost: float | None = None,
        parent: ParentBudget | None = None,
        *,
        advice: str = "",
        before_call: Callable[[Usage], Awaitable[None]] | None = None,
    ) -> None:
        """`advice` ends a refusal. `before_call` may bring `counted` up to date, or refuse the call."""
        self._max_tokens = math.inf if max_tokens is None else max_tokens
        self._max_cost = math.inf if max_cost is None else max_cost
        self._parent, self._advice, self._before_call = parent, advice, before_call
        self.spent = Usage()
        """What has been charged."""
        self.counted = Usage()
        """What counts against the limits: `spent`, and what was spent elsewhere. An unknown cost is 0."""
        self.held = Usage()
        """What the calls in flight have set aside."""
        self.refusal: BudgetReached | None = None
        """The last one, which its caller may have caught or reworded."""
        self._freed = asyncio.Event()

    @asynccontextmanager
    async def hold(self, most: Usage) -> AsyncIterator[None]:
        await self.reserve(most)
        try:
            yield
        finally:
            self.free(most)

    async def reserve(self, most: Usage) -> None:
        """Wait while calls are in flight, since they will most likely use less than they have set aside."""
        while True:
            if self._before_call:
                await self._before_call(most)
            if self.allows(most):
                break
            if not self.held.calls:
                self.refusal = self.reached(most)
                raise self.reached(most)
            self._freed.clear()
            await self._freed.wait()
        self.held += most.priced()
        try:
            if self._parent:
                await self._parent.reserve(most)
        except BaseException:
            self._release(most)
            raise

    def free(self, most: Usage) -> None:
        self._release(most)
        if self._parent:
            self._parent.free(most)

    def charge(self, usage: Usage) -> None:
        self.spent += usage
        self.count(usage)
        if self._parent:
            self._parent.charge(usage)

    def count(self, usage: Usage) -> None:
        """Count against the limits what was spent elsewhere, such as by the build before an evaluation."""
        self.counted += usage.priced()

    def allows(self, most: Usage) -> bool:
        return not self.limit_passed_by(self.counted + self.held + most.priced())

    def limit_passed_by(self, total: Usage, share: float = 1) -> str | None:
        """The limit, in words, if `total` is more than this share of it."""
        if total.tokens > share * self._max_tokens:
            return f"{self._max_tokens:,} tokens"
        return f"${self._max_cost:g}" if (total.cost or 0) > share * self._max_cost else None

    def reached(self, most: Usage) -> BudgetReached:
        limit = self.limit_passed_by(self.counted + self.held + most.priced())
        step = "run it again" if self.counted.calls else "raise the budget"
        advice = self._advice or f"Nothing was published; {step} to carry on."
        return BudgetReached(
            f"Stopped at the budget of {limit}, after {self.counted.tokens:,} tokens: "
            f"the next call could use {most.tokens:,}. " + advice
        )

    def _release(self, most: Usage) -> None:
        self.held += Usage(-most.calls, -most.prompt_tokens, -most.completion_tokens, -(most.cost or 0))
        self._freed.set()
