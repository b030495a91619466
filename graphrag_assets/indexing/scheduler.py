"""Where a run's work is done: on Ray's workers, or in this process when that is quicker than starting Ray."""

import asyncio
import signal
import threading
import time
from collections import deque
from collections.abc import Callable, Coroutine, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from types import FrameType
from typing import Any, TypeVar

from graphrag_assets.cluster.connection import Cluster, RayUnavailable
from graphrag_assets.cluster.link import LocalLink
from graphrag_assets.cluster.pool import Pool
from graphrag_assets.context.context import Context
from graphrag_assets.embeddings.generations import Generations
from graphrag_assets.errors import GraphRAGError, UsageError
from graphrag_assets.indexing.coordinator import Coordinator, Session, SharedLimiter
from graphrag_assets.indexing.shard import ShardResult, ShardTask
from graphrag_assets.indexing.worker import Setup, Worker
from graphrag_assets.llm.budget import Budget, Prices, Usage
from graphrag_assets.llm.limiter import Limiter
from graphrag_assets.llm.openai.capabilities import STATE_KEY, dump_capabilities, load_capabilities
from graphrag_assets.llm.openai.endpoint import Endpoint, endpoint_for
from graphrag_assets.llm.task import Prompts
from graphrag_assets.nlp.tokens import TokenCounter, vocabulary_of
from graphrag_assets.settings import Settings
from graphrag_assets.store.collection import Collection
from graphrag_assets.store.reply_cache import ReplyCache

# The CPU seconds of work that repay starting Ray.
_WORTH_STARTING = 10
# Those that repay handing work to it once it runs.
_WORTH_SENDING = 0.15
# The seconds that a stage runs in the driver before its pace is judged. Its first shards load libraries.
_TRIAL = 2
# The shards that a worker holds at once, so that the next has arrived when one is done.
_SLOTS = 2
# More where they call a model, since those mostly wait.
_WAITING_SLOTS = 4
T = TypeVar("T")


@dataclass
class _Pace:
    """How long the rest of a stage's shards would take in the driver."""

    left: int
    """The shards that the driver has not begun."""
    least: float
    """The seconds that the stage was expected to take. Only a slower pace changes where it runs."""
    _done: int = 0
    _began: float = field(default_factory=time.monotonic)

    @property
    def seconds_left(self) -> float:
        spent = time.monotonic() - self._began
        measured = spent / self._done * self.left if self._done and spent > _TRIAL else 0
        return max(self.least, measured)

    @contextmanager
    def timing(self) -> Iterator[None]:
        self.left -= 1
        yield
        self._done += 1


class Scheduler:
    def __init__(
        self,
        settings: Settings,
        cluster: Cluster,
        counter: TokenCounter | None = None,
        cache: ReplyCache | None = None,
        *,
        on_usage: Callable[[str, Usage], None] = lambda model, usage: None,
        dry: bool = False,
        collection: Collection | None = None,
        batch_build: str = "",
    ) -> None:
        """The caller closes the cluster."""
        self.settings, self.dry = settings, dry
        self._collection, self._cluster = collection, cluster
        self._runner = asyncio.Runner()
        self._pool: Pool[Worker] | None = None
        self._ray_is_chosen = bool(settings.ray_address or settings.workers)
        self._ray_failed = False
        remembered = collection.recall(STATE_KEY) if collection and not settings.refresh else {}
        self.coordinator = Coordinator(
            cache or ReplyCache(),
            Budget(settings.max_tokens, settings.max_cost),
            # No other run can join an embedded Ray, so its limiters need be no actors.
            partial(SharedLimiter, self._cluster) if settings.ray_address else lambda quota: Limiter(),
            load_capabilities(remembered),
            on_usage,
            self._remember_capabilities,
        )
        self._setup = Setup(
            settings,
            counter or TokenCounter(),
            Prompts(settings.prompts),
            Prices(settings),
            _endpoints(settings),
            self.coordinator.capabilities,
            dry,
            batch_build,
        )
        self._here = Worker(self._setup, LocalLink(Session(self.coordinator)))
        self.client = self._here.client
        self.coordinator.generations = Generations(self.client, collection)

    def expect_much_work(self) -> None:
        """Start Ray and its workers in the background."""
        self._workers()
        if self._setup.endpoints:
            import openai  # noqa: F401 - slow, and later the workers would wait for the driver's first call

    def context(self, stage: str = "", endpoint: str = "") -> Context:
        """For a stage that sees whole tables, in the driver."""
        context = self._here.context(stage, "", endpoint, self.run)
        context.driver = replace(context.driver, spread=self.spread)
        return context

    def compute(
        self,
        tasks: Sequence[Callable[[], ShardTask]],
        on_result: Callable[[int, ShardResult], None],
        seconds: float,
        waits: bool,
    ) -> int:
        """Each task is loaded when a worker is free for it. Gives how many ran on Ray.

        `seconds` is the least that they may take. If they prove slow here, the rest go to Ray after all.
        """
        pace, slots = _Pace(len(tasks), seconds), _WAITING_SLOTS if waits else _SLOTS
        turns = asyncio.Semaphore(_WAITING_SLOTS if waits else 1)

        async def result_of(task: Callable[[], ShardTask]) -> ShardResult:
            async with turns:
                if not self._repays_ray(pace.seconds_left, waits, pace.left):
                    with pace.timing():
                        return await self._here.compute(task())
            with self._unless_ray_fails():
                return await self._workers().run(slots, Worker.compute, lambda: (task(),))
            return await result_of(task)

        async def one(position: int) -> None:
            on_result(position, await result_of(tasks[position]))

        self.run(self._all([one(position) for position in range(len(tasks))]))
        return pace.left

    def spread(
        self, function: Callable[[Any], Any], items: Iterable[Any], seconds: float, in_threads: bool = False
    ) -> Iterator[Any]:
        """See `Spread`. `in_threads` lets work that stays here use every core, as Polars and NumPy can."""
        on_ray = self._repays_ray(seconds, False, 2)
        if not (on_ray or in_threads):
            yield from map(function, items)
            return

        async def one(item: Any) -> Any:
            if on_ray:
                with self._unless_ray_fails():
                    return await self._workers().run(_SLOTS, Worker.call, lambda: (function, item))
            return await self._here.call(function, item) if in_threads else function(item)

        running: deque[asyncio.Task[Any]] = deque()
        try:
            for item in items:
                running.append(self._runner.get_loop().create_task(one(item)))
                if len(running) > _SLOTS * max(self._pool.size if self._pool else 0, 2):
                    yield self.run(_awaited(running.popleft()))
            while running:
                yield self.run(_awaited(running.popleft()))
        finally:
            for task in running:
                task.cancel()

    def close(self) -> None:
        async def close_all() -> None:
            if self._pool:
                await self._pool.close()
            await self._here.close()
            self.coordinator.limiters.clear()

        try:
            self._runner.run(close_all())
            self._runner.close()
        finally:
            self.coordinator.lookups.close()
            self.coordinator.cache.close()

    def _repays_ray(self, seconds: float, waits: bool, shards: int) -> bool:
        if self.dry or self._ray_failed:
            return False
        if self._ray_is_chosen:
            # The user has said where model calls are to be made.
            return waits or seconds > _WORTH_SENDING
        return shards > 1 and seconds > (_WORTH_SENDING if self._pool else _WORTH_STARTING)

    @contextmanager
    def _unless_ray_fails(self) -> Iterator[None]:
        """Where the user did not ask for Ray, it was only to save time. The caller then does the work."""
        try:
            yield
        except RayUnavailable as error:
            if self._ray_is_chosen:
                raise
            if not self._ray_failed:
                self.coordinator.warnings.append(
                    f"{str(error).rstrip('.')}. The run went on in its own process, which is slower."
                )
            self._ray_failed = True

    def _workers(self) -> Pool[Worker]:
        if not self._pool:
            self._cluster.start()
            self._setup.prices.look_up_all()
            setup = replace(self._setup, vocabulary=vocabulary_of(self._setup.counter))
            factory = partial(Worker, setup)
            self._pool = Pool(self._cluster, self.settings.workers, factory, self.coordinator.session)
        return self._pool

    def run(self, work: Coroutine[Any, Any, Any]) -> Any:
        return run_interruptibly(self._runner.get_loop(), work)

    async def _all(self, works: list[Coroutine[Any, Any, None]]) -> None:
        """The first error ends the rest, once the calls in flight have landed: they are paid for."""
        tasks = list(map(asyncio.create_task, works))
        try:
            await asyncio.gather(*tasks)
        except (GraphRAGError, OSError) as error:
            reason = self.coordinator.halt(error)
            await self._here.drain(reason)
            if self._pool:
                await self._pool.tell_all(Worker.drain, reason)
            raise
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)

    def _remember_capabilities(self) -> None:
        if self._collection and not self.dry:
            self._collection.remember(STATE_KEY, dump_capabilities(self.coordinator.capabilities))


async def _awaited(task: asyncio.Task[Any]) -> Any:
    return await task


def _endpoints(settings: Settings) -> dict[bool, Endpoint]:
    """By whether it is the one for embeddings. A dry run may have none."""
    found: dict[bool, Endpoint] = {}
    for model, embeddings in ((settings.main_chat_model, False), (settings.embedding_model, True)):
        with suppress(UsageError):
            found |= {embeddings: endpoint_for(settings, embeddings)} if model else {}
    return found


def run_interruptibly(loop: asyncio.AbstractEventLoop, work: Coroutine[Any, Any, T]) -> T:
    """What a signal's handler raises cancels the work, and is then raised here.

    Dagster's handler raises an error of its own, which asyncio would hand to whichever task was running.
    """
    task = loop.create_task(work)
    raised: list[BaseException] = []
    numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    handlers = {int(number): found for number in numbers if callable(found := signal.getsignal(number))}

    def handle(number: int, frame: FrameType | None) -> None:
        try:
            handlers[number](number, frame)
        except BaseException as error:
            if raised:
                # A second signal does not wait for the work to wind down.
                raise KeyboardInterrupt from None
            raised.append(error)
            loop.call_soon_threadsafe(task.cancel)

    for number in handlers:
        signal.signal(number, handle)
    try:
        return loop.run_until_complete(task)
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
        if raised:
            raise raised[0] from None
