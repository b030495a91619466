"""A worker takes one shard whole: it renders, looks up the cache, calls, parses, grounds and encodes.

The same class runs on Ray's nodes and, for a little work, in the driver. It needs no disk of the driver's.
"""

import asyncio
import math
import os
import threading
from collections.abc import Callable, Coroutine, Mapping, Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

from graphrag_assets.cluster.actor import Link, LocalLink
from graphrag_assets.cluster.threads import DaemonThreads
from graphrag_assets.context.context import Context
from graphrag_assets.context.jobs import Diagnostics, Jobs, Progress
from graphrag_assets.errors import GraphRAGError
from graphrag_assets.indexing.shard import ShardResult, ShardTask, compute_shard
from graphrag_assets.llm.budget import Budget, Prices, Usage
from graphrag_assets.llm.cache import CachedClient
from graphrag_assets.llm.client import Client
from graphrag_assets.llm.limiter import CallResult, Limits
from graphrag_assets.llm.openai.capabilities import ServerCapabilities
from graphrag_assets.llm.openai.endpoint import Endpoint
from graphrag_assets.llm.task import Prompts
from graphrag_assets.llm.transport import Transport
from graphrag_assets.nlp.tokens import TokenCounter, adopt_vocabulary
from graphrag_assets.settings import Settings

T = TypeVar("T")


@dataclass(frozen=True)
class Setup:
    """All that a worker would otherwise read from the driver's disk or environment."""

    settings: Settings
    counter: TokenCounter
    prompts: Prompts
    prices: Prices
    endpoints: Mapping[bool, Endpoint]
    capabilities: ServerCapabilities
    dry: bool = False
    batch_build: str = ""
    vocabulary: Mapping[str, Any] | None = None


class _DriversBudget(Budget):
    def __init__(self, settings: Settings, link: Link) -> None:
        super().__init__(settings.max_tokens, settings.max_cost)
        self._link = link
        self._is_limited = min(self._max_tokens, self._max_cost) < math.inf

    async def reserve(self, most: Usage) -> None:
        if self._is_limited:
            await self._link.call("reserve", most)

    def free(self, most: Usage) -> None:
        if self._is_limited:
            self._link.notify("free", most)

    def charge(self, usage: Usage) -> None:
        if self._is_limited:
            self._link.notify("charge", usage)


class _DriversLimiters(Transport):
    def __init__(self, link: Link, capabilities: ServerCapabilities) -> None:
        super().__init__()
        self._link, self._capabilities = link, capabilities

    async def acquire(self, quota: str, tokens: int, limits: Limits) -> str:
        permit, news = await self._link.call("acquire", quota, tokens, limits)
        for name, learnt in news.items():
            self._capabilities[name] = self._capabilities.get(name, learnt).merged(learnt)
        return str(permit)

    async def release(self, quota: str, permit: str, outcome: CallResult) -> None:
        self._link.notify("release", permit, outcome)

    async def renew(self, endpoint: Endpoint) -> Endpoint:
        renewed: Endpoint = await self._link.call("renew", endpoint)
        return renewed


class Worker:
    def __init__(self, setup: Setup, link: Link) -> None:
        self._setup, self._link = setup, link
        self._threads = DaemonThreads()
        self._home = threading.get_ident()
        self._loop: asyncio.AbstractEventLoop | None = None
        if setup.vocabulary:
            adopt_vocabulary(setup.vocabulary)
        if setup.endpoints and not isinstance(link, LocalLink):
            import openai  # noqa: F401 - slow, so it must not wait for the first paced call
        settings, capabilities = setup.settings, dict(setup.capabilities)
        self.client = Client(
            settings,
            setup.counter,
            _DriversLimiters(link, capabilities),
            partial(link.notify, "record_call"),
            capabilities=capabilities,
            on_learnt=lambda: link.notify("learn", dict(capabilities)),
            on_warning=partial(link.notify, "warn"),
            before_chat=self._check_embedder if settings.embedding_model else None,
            prompts=setup.prompts,
            prices=setup.prices,
            endpoints=setup.endpoints,
            budget=_DriversBudget(settings, link),
        )
        self._embedder_checked: asyncio.Future[None] | None = None

    async def compute(self, task: ShardTask) -> ShardResult:
        loop = self._loop = asyncio.get_running_loop()
        running: list[Future[Any]] = []

        def run(work: Coroutine[Any, Any, T]) -> T:
            running[:] = [future := asyncio.run_coroutine_threadsafe(work, loop)]
            return future.result()

        context = self.context(task.stage, task.shard, task.endpoint, run)
        try:
            result: ShardResult = await self.call(compute_shard, task, context)
        finally:
            for future in running:
                future.cancel()
        await self._link.call("finish_shard")
        return result

    async def call(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """In a thread, which leaves the loop to the model calls. Ctrl-C does not wait for it."""
        return await asyncio.wrap_future(self._threads.submit(partial(function, *arguments)))

    async def drain(self, reason: GraphRAGError) -> None:
        """Send nothing more, and see that what has been paid for reaches the cache."""
        await self.client.drain(reason)
        await self._link.call("look_up", [])

    async def close(self) -> None:
        self._threads.close()
        await self.client.close()

    def context(
        self, stage: str, shard: str, endpoint: str, run: Callable[[Coroutine[Any, Any, Any]], Any]
    ) -> Context:
        setup, diagnostics = self._setup, Diagnostics(stage)
        progress = Progress(partial(self._tell, "advance", shard))
        cache = CachedClient(self.client, self._link, setup.dry, endpoint, setup.batch_build)
        jobs = Jobs(cache, diagnostics, progress, run, partial(self._tell, "job_failed", shard))
        threads = os.cpu_count() or 1 if isinstance(self._link, LocalLink) else 1
        return Context(
            setup.settings, setup.counter, setup.prompts, diagnostics, progress, cache, jobs, threads=threads
        )

    def _tell(self, method: str, *arguments: Sequence[Any] | int) -> None:
        if threading.get_ident() == self._home or not self._loop:
            self._link.notify(method, *arguments)
        else:
            self._loop.call_soon_threadsafe(self._link.notify, method, *arguments)

    async def _check_embedder(self) -> None:
        """An embedder that will not do is found before any chat call is paid for."""
        self._embedder_checked = self._embedder_checked or asyncio.ensure_future(
            self._link.call("check_embedder")
        )
        await asyncio.shield(self._embedder_checked)
