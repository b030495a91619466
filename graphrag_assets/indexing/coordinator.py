"""What the workers of a run must agree on, kept in the driver: the budget, the quota and the reply cache."""

import asyncio
import logging
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, Final, Literal, cast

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
from graphrag_assets.llm.limiter import CallResult, Limiter, Limits
from graphrag_assets.llm.openai.capabilities import Capabilities, ServerCapabilities
from graphrag_assets.llm.openai.connection import Vectors
from graphrag_assets.llm.openai.endpoint import Endpoint
from graphrag_assets.llm.transport import renew_here
from graphrag_assets.store.reply_cache import CacheEntry, ReplyCache

if TYPE_CHECKING:
    from graphrag_assets.store.s3.replies import BucketReplyCache

OnProgress = Callable[[str, int, int], None]
"""Told the stage, the jobs done and the jobs known."""
TAKEN: Final = "taken"
Claim = CacheEntry | None | Literal["taken"]
"""What the cache has for a key that the asker now holds, or that another job holds the key."""
# So many jobs may fail in any stage, so that one bad chunk does not stop a small collection.
_TOLERATED_FAILURES = 5
# How often a paused run looks whether its replies have been saved.
_LOOK_SECONDS = 0.05
# A pause shorter than a second is a slow upload, and not worth a message.
_SILENT_LOOKS = 20
# A lost limiter is made again so often, a second apart, before the run gives up.
_LIMITER_TRIES = 10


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
    new_limiter: Callable[[str], "Limiter | SharedLimiter"]
    capabilities: ServerCapabilities
    on_usage: Callable[[str, Usage], None]
    on_learnt: Callable[[], None]
    tally: Tally = field(default_factory=Tally)
    """Of the stage that is running."""
    generations: Generations | None = None
    queue: Queue = field(default_factory=Queue)
    warnings: list[str] = field(default_factory=list)
    halted: GraphRAGError | None = None
    limiters: dict[str, "Limiter | SharedLimiter"] = field(default_factory=dict)
    """By quota."""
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

    def halt(self, error: GraphRAGError | OSError) -> GraphRAGError:
        """Start no more calls. Gives the first reason."""
        if isinstance(error, OSError):
            error = GraphRAGError(f"A read or write failed: {error}. The published index is as it was.")
        self.halted = self.halted or error
        return self.halted

    @contextmanager
    def halting_on_disk_errors(self) -> Iterator[None]:
        """For writes between a reply's arrival and its caching: to raise there would lose a paid reply."""
        try:
            yield
        except OSError as error:
            self.halt(error)

    async def permits(self, quota: str, calls: Sequence[int], limits: Limits) -> list[str]:
        """No call starts while replies cannot be saved, since a run that then ended would lose them all."""
        if quota not in self.limiters:
            self.limiters[quota] = self.new_limiter(quota)
        while True:
            permits = await self.limiters[quota].acquire(calls, limits)
            if not (self.halted or (self.cache.is_remote and self._bucket_cache.is_behind)):
                return permits
            # Other runs on the cluster may have use for them.
            self.limiters[quota].release(_unused(permits))
            if self.halted:
                raise self.halted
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
        self._reserved: Counter[Usage] = Counter()
        self._permits: dict[str, str] = {}
        self._claims: set[str] = set()
        self._told: ServerCapabilities = {}

    async def look_up(self, keys: Sequence[str]) -> dict[str, CacheEntry]:
        return await self._run.lookups.look_up(keys)

    async def claim(self, keys: Sequence[str]) -> list[Claim]:
        """Of equal keys, the first is claimed."""
        free: dict[str, int] = {}
        for position, key in enumerate(keys):
            if key not in self._run.claims:
                self._run.claims[key], free[key] = asyncio.Event(), position
        self._claims.update(free)
        try:
            found = await self.look_up(list(free))
        except Exception:
            self.unclaim(list(free))
            raise
        return [found.get(key) if free.get(key) == position else TAKEN for position, key in enumerate(keys)]

    async def claim_in_turn(self, key: str) -> CacheEntry | None:
        while key in self._run.claims:
            await self._run.claims[key].wait()
        [claim] = await self.claim([key])
        assert claim != TAKEN
        return claim

    def unclaim(self, keys: Sequence[str]) -> None:
        for key in keys:
            self._claims.discard(key)
            self._run.claims.pop(key).set()

    def save(self, batch: Sequence[Mapping[str, CacheEntry]]) -> None:
        self._run.cache.put({key: entry for entries in batch for key, entry in entries.items()})

    def enqueue(self, items: Sequence[QueuedRequest | QueuedText]) -> None:
        self._run.queue.add(self._run.tally.stage, self._run.cache.recipe, items)

    async def reserve(self, calls: Sequence[Usage]) -> list[Usage]:
        """It waits until the first call fits the budget, and adds the next ones for as long as they fit."""
        reserved: list[Usage] = []
        for most in calls:
            if reserved and not self._run.budget.allows(most):
                break
            await self._run.budget.reserve(most)
            reserved.append(most)
        self._reserved.update(reserved)
        return reserved

    def free(self, calls: Sequence[Usage]) -> None:
        self._reserved -= Counter(calls)
        for most in calls:
            self._run.budget.free(most)

    def charge(self, calls: Sequence[Usage]) -> None:
        for usage in calls:
            self._run.budget.charge(usage)

    def record_calls(self, calls: Sequence[tuple[str, Usage]]) -> None:
        totals: defaultdict[str, Usage] = defaultdict(Usage)
        for model, usage in calls:
            totals[model] += usage
        for model, total in totals.items():
            with self._run.halting_on_disk_errors():
                self._run.on_usage(model, total)

    async def acquire(
        self, quota: str, calls: Sequence[int], limits: Limits
    ) -> tuple[list[str], ServerCapabilities]:
        """A block of permits, and what other workers have learnt since the last."""
        prober, heard = self._run.probers.setdefault(quota, (self, asyncio.Event()))
        if prober is not self:
            await heard.wait()
        try:
            permits = await self._run.permits(quota, calls, limits)
        except GraphRAGError:
            heard.set()
            raise
        self._permits |= dict.fromkeys(permits, quota)
        news = {
            name: known for name, known in self._run.capabilities.items() if self._told.get(name) is not known
        }
        self._told |= news
        return permits, news

    def release(self, outcomes: Sequence[tuple[str, CallResult]]) -> None:
        by_quota: defaultdict[str, dict[str, CallResult]] = defaultdict(dict)
        for permit, outcome in outcomes:
            by_quota[self._permits.pop(permit)][permit] = outcome
        for quota, landed in by_quota.items():
            self._run.probers[quota][1].set()
            self._run.limiters[quota].release(landed)

    async def renew(self, endpoint: Endpoint) -> Endpoint:
        return await renew_here(endpoint)

    def learn(self, capabilities: ServerCapabilities) -> None:
        for name, learnt in capabilities.items():
            # A blank one says that the server has changed, and that all must be learnt again.
            known = self._run.capabilities.get(name, learnt) if learnt != Capabilities() else learnt
            self._run.capabilities[name] = known.merged(learnt)
        with self._run.halting_on_disk_errors():
            self._run.on_learnt()

    def warn(self, message: str) -> None:
        if message not in self._run.warnings:
            self._run.warnings.append(message)
            # At once as well: on a slow server the summary may be hours away.
            logging.getLogger("graphrag_assets").warning(message)

    def advance(self, steps: Sequence[tuple[str, int, int]]) -> None:
        latest = {shard: (done, known) for shard, done, known in steps}
        for shard, (done, known) in latest.items():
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
        reserved = list(self._reserved.elements())
        self.charge(reserved)
        self.free(reserved)
        self.unclaim(list(self._claims))
        self.release(list(_unused(self._permits).items()))
        self._stop_probing()

    def _stop_probing(self) -> None:
        for prober, heard in self._run.probers.values():
            if prober is self:
                heard.set()


class SharedLimiter:
    """A model's limiter as a named Ray actor, so that all the runs on a cluster share one quota."""

    def __init__(self, cluster: Cluster, quota: str) -> None:
        self._cluster, self._quota = cluster, quota
        self._actor: Any = None
        # A run has one place in the limiter's queue, so runs take turns however many workers each has.
        self._asking = asyncio.Lock()

    async def acquire(self, calls: Sequence[int], limits: Limits) -> list[str]:
        await self._cluster.started()
        from ray.exceptions import RayActorError

        async with self._asking:
            for _ in range(_LIMITER_TRIES):
                self._actor = self._actor or self._found_or_made()
                block = asyncio.ensure_future(self._actor.acquire.remote(calls, limits))
                try:
                    return list(await asyncio.shield(block))
                except asyncio.CancelledError:
                    block.add_done_callback(self._give_back)
                    raise
                except RayActorError as error:
                    failure, self._actor = error, None
                    await asyncio.sleep(1)
        raise worker_error(failure)

    def release(self, outcomes: Mapping[str, CallResult]) -> None:
        if self._actor:
            self._actor.release.remote(outcomes)

    def _give_back(self, block: asyncio.Future[list[str]]) -> None:
        """Its worker was lost while it waited, and the block may be the limiter's whole window."""
        if not (block.cancelled() or block.exception()):
            self.release(_unused(block.result()))

    def _found_or_made(self) -> Any:
        import ray
        from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

        named = {"name": f"limiter-{self._quota}", "namespace": NAMESPACE, "get_if_exists": True}
        # It dies with the run that made it, so it lives on that run's node.
        here = NodeAffinitySchedulingStrategy(ray.get_runtime_context().get_node_id(), soft=True)
        return ray.remote(Limiter).options(**ASYNC_ACTOR, **named, scheduling_strategy=here).remote()


def _unused(permits: Iterable[str]) -> dict[str, CallResult]:
    return dict.fromkeys(permits, CallResult("failed"))
