"""What the workers of a run must agree on, kept in the driver: the budget, the quota and the reply cache."""

import asyncio
import logging
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, cast

from graphrag_assets.cluster.connection import NAMESPACE, Cluster, worker_error
from graphrag_assets.cluster.pool import ASYNC_ACTOR
from graphrag_assets.embeddings.generations import Generations
from graphrag_assets.embeddings.local import OnnxEmbedder, load_embedder
from graphrag_assets.embeddings.model_files import find_model
from graphrag_assets.errors import GraphRAGError
from graphrag_assets.indexing.batches.journal import Queue
from graphrag_assets.indexing.lookups import Lookups
from graphrag_assets.llm.attempts import QueuedRequest, QueuedText
from graphrag_assets.llm.budget import Budget, Usage
from graphrag_assets.llm.embedder import Embed
from graphrag_assets.llm.limiter import CallResult, Limiter, Limiters, Limits
from graphrag_assets.llm.openai.capabilities import Capabilities, ServerCapabilities
from graphrag_assets.llm.openai.connection import Vectors
from graphrag_assets.llm.openai.endpoint import Endpoint
from graphrag_assets.llm.transport import renew_here
from graphrag_assets.store.reply_cache import CacheEntry, ReplyCache

if TYPE_CHECKING:
    from graphrag_assets.store.s3.replies import BucketReplyCache

OnProgress = Callable[[str, int, int], None]
"""Told the stage, the jobs done and the jobs known."""
# So many jobs may fail in any stage, so that one bad chunk does not stop a small collection.
_TOLERATED_FAILURES = 5
# How often a paused run looks whether its replies have been saved.
_LOOK_SECONDS = 0.05
# A pause shorter than a second is a slow upload, and not worth a message.
_SILENT_LOOKS = 20


@dataclass
class Tally:
    """It counts the jobs of one stage over all of its shards, and says when too many have failed."""

    stage: str = ""
    share: float = 1
    """Of the jobs, the most that may fail."""
    on_progress: OnProgress = lambda stage, done, known: None
    _done: Counter[str] = field(default_factory=Counter)
    _known: Counter[str] = field(default_factory=Counter)
    _failed: Counter[str] = field(default_factory=Counter)
    _totals: tuple[int, int] = (0, 0)
    _last_failure: str = ""

    def advance(self, shard: str, done: int, known: int) -> None:
        """Until a shard starts, its rows stand in for its jobs."""
        self._totals = (
            self._totals[0] + done - self._done[shard],
            self._totals[1] + known - self._known[shard],
        )
        self._done[shard], self._known[shard] = done, known
        self.on_progress(self.stage, *self._totals)

    def restart(self, shard: str) -> None:
        self._failed[shard] = 0

    def fail(self, shard: str, reason: str) -> GraphRAGError | None:
        self._failed[shard] += 1
        self._last_failure = reason
        return self.verdict()

    def verdict(self) -> GraphRAGError | None:
        known = self._totals[1]
        if self._failed.total() <= max(_TOLERATED_FAILURES, self.share * known):
            return None
        return GraphRAGError(
            f"Over {self.share:.0%} of the {known:,} jobs of {self.stage} failed, so nothing is "
            f"published (see max_failure_share). The last, " + self._last_failure + "."
        )


@dataclass
class Coordinator:
    cache: ReplyCache
    budget: Budget
    limiters: Limiters
    capabilities: ServerCapabilities
    on_usage: Callable[[str, Usage], None]
    on_learnt: Callable[[], None]
    tally: Tally = field(default_factory=Tally)
    """Of the stage that is running."""
    generations: Generations | None = None
    queue: Queue = field(default_factory=Queue)
    warnings: list[str] = field(default_factory=list)
    halted: GraphRAGError | None = None
    probers: dict[str, tuple["Session", asyncio.Event]] = field(default_factory=dict)
    """By quota: the worker that calls first, so that a bad key or parameter is not met by all of them."""
    claims: dict[str, asyncio.Event] = field(default_factory=dict)
    """The keys of the jobs that some worker is on."""
    _pausing: asyncio.Lock = field(default_factory=asyncio.Lock)

    @cached_property
    def lookups(self) -> Lookups:
        return Lookups(self.cache)

    @contextmanager
    def session(self) -> Iterator["Session"]:
        session = Session(self)
        try:
            yield session
        finally:
            session.abandon()

    async def permit(self, quota: str, tokens: int, limits: Limits) -> str:
        """No call starts while replies cannot be saved, since a run that then ended would lose them all."""
        while True:
            permit = await self.limiters.acquire(quota, tokens, limits)
            if self.halted or not (self.cache.is_remote and self._bucket_cache.is_behind):
                return permit
            # Other runs on the cluster may have use for it.
            self.limiters.release(quota, permit, CallResult("failed"))
            await self._pause()

    @property
    def _bucket_cache(self) -> "BucketReplyCache":
        return cast("BucketReplyCache", self.cache)

    async def _pause(self) -> None:
        cache, log, looks = self._bucket_cache, logging.getLogger("graphrag_assets"), 0
        async with self._pausing:
            while cache.is_behind and not self.halted:
                cache.raise_trouble()
                if (looks := looks + 1) == _SILENT_LOOKS:
                    log.warning(
                        f"Model calls are paused until their replies can be saved to {cache.location}."
                    )
                await asyncio.sleep(_LOOK_SECONDS)
            if looks >= _SILENT_LOOKS and not self.halted:
                log.warning(f"The replies are saved to {cache.location}, and model calls go on.")


class Session:
    """It answers one worker's `DriverPort`, and knows what the worker holds, in case the worker is lost."""

    def __init__(self, coordinator: Coordinator) -> None:
        self._run = coordinator
        self._reserved: list[Usage] = []
        self._permits: dict[str, str] = {}
        self._claims: set[str] = set()
        self._told: ServerCapabilities = {}

    async def look_up(self, keys: Sequence[str]) -> dict[str, CacheEntry]:
        return await self._run.lookups.look_up(keys)

    async def claim(self, key: str) -> CacheEntry | None:
        while key in self._run.claims:
            await self._run.claims[key].wait()
        self._run.claims[key] = asyncio.Event()
        self._claims.add(key)
        try:
            return (await self.look_up([key])).get(key)
        except Exception:
            self.unclaim(key)
            raise

    def unclaim(self, key: str) -> None:
        self._claims.discard(key)
        self._run.claims.pop(key).set()

    def save(self, entries: Mapping[str, CacheEntry]) -> None:
        self._run.cache.put(entries)

    def enqueue(self, items: Sequence[QueuedRequest | QueuedText]) -> None:
        self._run.queue.add(self._run.tally.stage, self._run.cache.recipe, items)

    async def reserve(self, most: Usage) -> None:
        await self._run.budget.reserve(most)
        self._reserved.append(most)

    def free(self, most: Usage) -> None:
        self._reserved.remove(most)
        self._run.budget.free(most)

    def charge(self, usage: Usage) -> None:
        self._run.budget.charge(usage)

    def record_call(self, model: str, usage: Usage) -> None:
        self._run.on_usage(model, usage)

    async def acquire(self, quota: str, tokens: int, limits: Limits) -> tuple[str, ServerCapabilities]:
        """A permit, and what other workers have learnt since the last."""
        prober, heard = self._run.probers.setdefault(quota, (self, asyncio.Event()))
        if prober is not self:
            await heard.wait()
        permit = await self._run.permit(quota, tokens, limits)
        self._permits[permit] = quota
        if self._run.halted:
            self.release(permit, CallResult("failed"))
            raise self._run.halted
        news = {
            name: known for name, known in self._run.capabilities.items() if self._told.get(name) is not known
        }
        self._told |= news
        return permit, news

    def release(self, permit: str, outcome: CallResult) -> None:
        quota = self._permits.pop(permit)
        self._run.probers[quota][1].set()
        self._run.limiters.release(quota, permit, outcome)

    async def renew(self, endpoint: Endpoint) -> Endpoint:
        return await renew_here(endpoint)

    def learn(self, capabilities: ServerCapabilities) -> None:
        for name, learnt in capabilities.items():
            # A blank one says that the server has changed, and that all must be learnt again.
            known = self._run.capabilities.get(name, learnt) if learnt != Capabilities() else learnt
            self._run.capabilities[name] = known.merged(learnt)
        self._run.on_learnt()

    def warn(self, message: str) -> None:
        if message not in self._run.warnings:
            self._run.warnings.append(message)
            # At once as well: on a slow server the summary may be hours away.
            logging.getLogger("graphrag_assets").warning(message)

    def advance(self, shard: str, done: int, known: int) -> None:
        self._run.tally.advance(shard, done, known)

    def job_failed(self, shard: str, reason: str) -> None:
        self._run.halted = self._run.halted or self._run.tally.fail(shard, reason)

    async def finish_shard(self) -> None:
        """Its answer shows that all the earlier messages have been served."""
        self._stop_probing()
        if self._run.halted:
            raise self._run.halted

    async def check_embedder(self) -> None:
        assert self._run.generations
        await self._run.generations.check()

    async def embedder_generation(self, samples: Mapping[str, Vectors] | None) -> tuple[int, str | None]:
        """With `samples`, the served embedder's, which becomes the collection's. Without, the kept one."""
        assert self._run.generations
        if samples is not None:
            await self._run.generations.settle(samples)
        return self._run.generations.current, self._run.generations.fingerprint

    async def local_embedder_digest(self, name: str) -> str:
        return find_model(name).digest

    async def local_embedder(self, name: str | None) -> Embed | None:
        """None for one that needs torch. Workers send their texts to `embed_locally` instead."""
        embedder = load_embedder(name)
        return embedder.embed if isinstance(embedder, OnnxEmbedder) else None

    async def embed_locally(self, name: str, texts: Sequence[str]) -> Vectors:
        return await asyncio.to_thread(load_embedder(name).embed, texts)

    def abandon(self) -> None:
        """A lost worker's calls may have been billed, so they count against the budget in full."""
        for most in self._reserved[:]:
            self.charge(most)
            self.free(most)
        for key in list(self._claims):
            self.unclaim(key)
        for permit in list(self._permits):
            self.release(permit, CallResult("failed"))
        self._stop_probing()

    def _stop_probing(self) -> None:
        for prober, heard in self._run.probers.values():
            if prober is self:
                heard.set()


class SharedLimiters:
    """Each model's limiter is a named Ray actor, so that all the runs on a cluster share one quota."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._actors: dict[str, Any] = {}
        # A few askers keep a limiter busy; more would only leave permits behind if the run died.
        self._asking = asyncio.Semaphore(16)

    async def acquire(self, quota: str, tokens: int, limits: Limits) -> str:
        if not (starting := self._cluster.start()).done():
            await asyncio.wrap_future(starting)
        starting.result()
        from ray.exceptions import RayActorError

        async with self._asking:
            for _ in range(10):
                actor = self._actor(quota)
                try:
                    return str(await actor.acquire.remote(tokens, limits))
                except RayActorError as error:
                    failure = error
                    if self._actors.get(quota) is actor:
                        del self._actors[quota]
                    await asyncio.sleep(1)
        raise worker_error(failure)

    def release(self, quota: str, permit: str, outcome: CallResult) -> None:
        if actor := self._actors.get(quota):
            actor.release.remote(permit, outcome)

    def close(self) -> None:
        self._actors.clear()

    def _actor(self, quota: str) -> Any:
        """If it is lost, the next asker makes another."""
        import ray
        from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

        if quota not in self._actors:
            named = {"name": f"limiter-{quota}", "namespace": NAMESPACE, "get_if_exists": True}
            # It dies with the run that made it, so it lives on that run's node.
            here = NodeAffinitySchedulingStrategy(ray.get_runtime_context().get_node_id(), soft=True)
            actor = ray.remote(Limiter).options(**ASYNC_ACTOR, **named, scheduling_strategy=here)
            self._actors[quota] = actor.remote()
        return self._actors[quota]
