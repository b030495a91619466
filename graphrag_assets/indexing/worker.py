"""A worker takes one shard whole: it renders, looks up the cache, calls, parses, grounds and encodes.

The same class runs on Ray's nodes and, for a little work, in the driver. It needs no disk of the driver's.
"""

import asyncio
import os
import threading
from collections.abc import Callable, Coroutine, Mapping
from concurrent.futures import Future
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar, TypeVarTuple

from graphrag_assets.cluster.link import Link, LocalLink
from graphrag_assets.cluster.threads import DaemonThreads
from graphrag_assets.context.context import Context
from graphrag_assets.context.jobs import Diagnostics, Jobs, Progress
from graphrag_assets.errors import GraphRAGError
from graphrag_assets.indexing.coordinator import Session
from graphrag_assets.indexing.driver_port import DriverPort
from graphrag_assets.indexing.shard import ShardResult, ShardTask, compute_shard
from graphrag_assets.llm.budget import Budget, Prices
from graphrag_assets.llm.cache import CachedClient
from graphrag_assets.llm.client import Client
from graphrag_assets.llm.openai.capabilities import ServerCapabilities
from graphrag_assets.llm.openai.endpoint import Endpoint
from graphrag_assets.llm.task import Prompts
from graphrag_assets.llm.transport import Callbacks, Transport
from graphrag_assets.nlp.tokens import TokenCounter, adopt_vocabulary
from graphrag_assets.settings import Settings

T = TypeVar("T")
Ts = TypeVarTuple("Ts")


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


class Worker:
    def __init__(self, setup: Setup, link: Link[Session]) -> None:
        self._setup, self._is_in_driver = setup, isinstance(link, LocalLink)
        settings, capabilities = setup.settings, dict(setup.capabilities)
        self._driver = driver = DriverPort(link, capabilities)
        self._threads = DaemonThreads()
        self._home = threading.get_ident()
        self._loop: asyncio.AbstractEventLoop | None = None
        if setup.vocabulary:
            adopt_vocabulary(setup.vocabulary)
        if setup.endpoints and not self._is_in_driver:
            import openai  # noqa: F401 - slow, so it must not wait for the first paced call
        self.client = Client(
            settings,
            setup.counter,
            transport=Transport(driver, driver.renew),
            # Without a limit, a trip to the driver would only delay each call.
            budget=Budget(parent=driver if settings.budget else None),
            capabilities=capabilities,
            callbacks=Callbacks(
                on_usage=lambda model, usage: driver.record_call((model, usage)),
                on_learnt=lambda: driver.learn(dict(capabilities)),
                on_warning=driver.warn,
            ),
            before_chat=self._check_embedder if settings.embedding_model else None,
            prompts=setup.prompts,
            prices=setup.prices,
            endpoints=setup.endpoints,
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
        await self._driver.finish_shard()
        return result

    async def call(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """In a thread, which leaves the loop to the model calls. Ctrl-C does not wait for it."""
        return await asyncio.wrap_future(self._threads.submit(partial(function, *arguments)))

    async def drain(self, reason: GraphRAGError) -> None:
        """Send nothing more, and see that what has been paid for reaches the cache."""
        await self.client.drain(reason)
        await self._driver.look_up([])

    async def close(self) -> None:
        self._threads.close()
        await self.client.close()

    def context(
        self, stage: str, shard: str, endpoint: str, run: Callable[[Coroutine[Any, Any, Any]], Any]
    ) -> Context:
        setup, driver, diagnostics = self._setup, self._driver, Diagnostics(stage)
        progress = Progress(lambda done, known: self._on_loop(driver.advance, (shard, done, known)))
        cache = CachedClient(self.client, driver, setup.dry, endpoint, setup.batch_build)
        jobs = Jobs(
            cache, diagnostics, progress, run, lambda why: self._on_loop(driver.job_failed, shard, why)
        )
        threads = (os.cpu_count() or 1) if self._is_in_driver else 1
        return Context(
            setup.settings,
            setup.counter,
            setup.prompts,
            diagnostics,
            progress,
            cache,
            jobs,
            driver,
            threads=threads,
        )

    def _on_loop(self, tell: Callable[[*Ts], None], *arguments: *Ts) -> None:
        """A stage runs in a thread, and the port is for the loop alone."""
        if threading.get_ident() == self._home or not self._loop:
            tell(*arguments)
        else:
            self._loop.call_soon_threadsafe(tell, *arguments)

    async def _check_embedder(self) -> None:
        """An embedder that will not do is found before any chat call is paid for."""
        self._embedder_checked = self._embedder_checked or asyncio.ensure_future(
            self._driver.check_embedder()
        )
        await asyncio.shield(self._embedder_checked)
