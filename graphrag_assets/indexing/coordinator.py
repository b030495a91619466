"""What the workers of a run must agree on, kept in the driver: the budget, the quota and the reply cache."""

import asyncio
import logging
from collections.abc import Callable, Coroutine, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, cast

from graphrag_assets.embeddings.generations import Generations
from graphrag_assets.embeddings.local import load_embedder
from graphrag_assets.embeddings.model_files import find_model
from graphrag_assets.embeddings.onnx import OnnxEmbedder
from graphrag_assets.errors import GraphRAGError
from graphrag_assets.indexing.batches.queue import Queue
from graphrag_assets.indexing.lookups import Lookups
from graphrag_assets.indexing.tally import Tally
from graphrag_assets.llm.attempts import QueuedRequest, QueuedText
from graphrag_assets.llm.budget import Budget, Usage
from graphrag_assets.llm.limiter import CallResult, Limits
from graphrag_assets.llm.openai.connection import Vectors
from graphrag_assets.llm.openai.dialect import Dialects
from graphrag_assets.llm.openai.endpoint import Endpoint
from graphrag_assets.llm.transport import Transport
from graphrag_assets.store.reply_cache import CacheEntry, ReplyCache

if TYPE_CHECKING:
    from graphrag_assets.store.s3.replies import BucketReplyCache

# A pause shorter than a second is a slow upload, and not worth a message.
_LOOK_SECONDS, _SILENT_LOOKS = 0.05, 20


@dataclass
class Coordinator:
    cache: ReplyCache
    budget: Budget
    limiters: Transport
    dialects: Dialects
    on_usage: Callable[[str, Usage], None]
    on_learnt: Callable[[], None]
    tally: Tally = field(default_factory=Tally)
    """Of the stage that is running."""
    generations: Generations | None = None
    queue: Queue = field(default_factory=Queue)
    warnings: list[str] = field(default_factory=list)
    halted: GraphRAGError | None = None
    scouts: dict[str, tuple["Session", asyncio.Event]] = field(default_factory=dict)
    """By quota: the worker that calls first, so that a bad key or parameter is not met by all of them."""
    claims: dict[str, asyncio.Event] = field(default_factory=dict)
    """The keys of the jobs that some worker is on."""
    tasks: set[asyncio.Task[None]] = field(default_factory=set)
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

    def soon(self, work: Coroutine[Any, Any, None]) -> None:
        self.tasks.add(task := asyncio.create_task(work))
        task.add_done_callback(self.tasks.discard)

    async def permit(self, quota: str, tokens: int, limits: Limits) -> str:
        """No call starts while replies cannot be saved, since a run that then ended would lose them all."""
        while True:
            permit = await self.limiters.acquire(quota, tokens, limits)
            if self.halted or not (self.cache.is_remote and self._bucket_cache.is_behind):
                return permit
            # Other runs on the cluster may have use for it.
            await self.limiters.release(quota, permit, CallResult("failed"))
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
    """One worker's calls to the driver. It knows what the worker holds, in case the worker is lost."""

    def __init__(self, coordinator: Coordinator) -> None:
        self._run = coordinator
        self._reserved: list[Usage] = []
        self._permits: dict[str, str] = {}
        self._claims: set[str] = set()
        self._told: Dialects = {}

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

    async def acquire(self, quota: str, tokens: int, limits: Limits) -> tuple[str, Dialects]:
        """A permit, and what other workers have learnt since the last."""
        scout, heard = self._run.scouts.setdefault(quota, (self, asyncio.Event()))
        if scout is not self:
            await heard.wait()
        permit = await self._run.permit(quota, tokens, limits)
        self._permits[permit] = quota
        if self._run.halted:
            self.release(permit, CallResult("failed"))
            raise self._run.halted
        news = {
            name: known for name, known in self._run.dialects.items() if self._told.get(name) is not known
        }
        self._told |= news
        return permit, news

    def release(self, permit: str, outcome: CallResult) -> None:
        quota = self._permits.pop(permit)
        self._run.scouts[quota][1].set()
        self._run.soon(self._run.limiters.release(quota, permit, outcome))

    async def renew(self, endpoint: Endpoint) -> Endpoint:
        return await self._run.limiters.renew(endpoint)

    def learn(self, dialects: Dialects) -> None:
        for name, learnt in dialects.items():
            # A blank one says that the server has changed, and that all must be learnt again.
            known = self._run.dialects.get(name, learnt) if learnt != type(learnt)() else learnt
            self._run.dialects[name] = known.merged(learnt)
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
        self._stop_scouting()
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

    def local_embedder_digest(self, name: str) -> str:
        return find_model(name).digest

    def local_embedder(self, name: str | None) -> OnnxEmbedder | None:
        """None for one that needs torch. Workers send their texts to `embed_locally` instead."""
        embedder = load_embedder(name)
        return embedder if isinstance(embedder, OnnxEmbedder) else None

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
        self._stop_scouting()

    def _stop_scouting(self) -> None:
        for scout, heard in self._run.scouts.values():
            if scout is self:
                heard.set()
