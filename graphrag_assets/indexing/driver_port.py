"""All that a worker may ask of its driver, or tell it. What each model call needs travels in blocks."""

from functools import partial

from graphrag_assets.cluster.link import Leases, Link
from graphrag_assets.indexing.coordinator import TAKEN, Claim, Session
from graphrag_assets.llm.budget import Usage
from graphrag_assets.llm.limiter import CallResult, Limits
from graphrag_assets.llm.openai.capabilities import ServerCapabilities
from graphrag_assets.store.reply_cache import CacheEntry


class DriverPort:
    """Each function takes its type from the `Session` method that answers it."""

    def __init__(self, link: Link[Session], capabilities: ServerCapabilities) -> None:
        """What other workers learn of the servers is added to `capabilities`."""
        self._capabilities = capabilities
        # As a `CachePort`.
        self.look_up = link.asking(Session.look_up)
        self._claims = Leases(link.asking(Session.claim), self._give_back_claim)
        self._claim_in_turn = link.asking(Session.claim_in_turn)
        self.unclaim = link.batching(Session.unclaim)
        self.save = link.batching(Session.save)
        self.enqueue = link.telling(Session.enqueue)
        # As a `ParentBudget`.
        self._budget = Leases(link.asking(Session.reserve), lambda most, _: self.free(most))
        self.free = link.batching(Session.free)
        self.charge = link.batching(Session.charge)
        # As `Limiters`.
        self._permits: dict[str, Leases[tuple[int, Limits], str]] = {}
        self._acquire = link.asking(Session.acquire)
        self._release = link.batching(Session.release)
        # As an `EmbedderPort`.
        self.embedder_generation = link.asking(Session.embedder_generation)
        self.local_embedder_digest = link.asking(Session.local_embedder_digest)
        self.local_embedder = link.asking(Session.local_embedder)
        self.embed_locally = link.asking(Session.embed_locally)
        # For the client.
        self.renew = link.asking(Session.renew)
        self.check_embedder = link.asking(Session.check_embedder)
        self.record_call = link.batching(Session.record_calls)
        self.learn = link.telling(Session.learn)
        self.warn = link.telling(Session.warn)
        # For a shard's progress.
        self.advance = link.batching(Session.advance)
        self.job_failed = link.telling(Session.job_failed)
        self.finish_shard = link.asking(Session.finish_shard)

    async def claim(self, key: str) -> CacheEntry | None:
        """A job whose key is taken waits apart, so that it does not hold up the block."""
        claim = await self._claims.take(key)
        return await self._claim_in_turn(key) if claim == TAKEN else claim

    async def reserve(self, most: Usage) -> None:
        await self._budget.take(most)

    async def acquire(self, quota: str, tokens: int, limits: Limits) -> str:
        if quota not in self._permits:
            self._permits[quota] = Leases(
                partial(self._lease_permits, quota),
                lambda _, permit: self.release(quota, permit, CallResult("failed")),
            )
        return await self._permits[quota].take((tokens, limits))

    def release(self, quota: str, permit: str, outcome: CallResult) -> None:
        self._release((permit, outcome))

    async def _lease_permits(self, quota: str, calls: list[tuple[int, Limits]]) -> list[str]:
        _, latest_limits = calls[-1]
        permits, news = await self._acquire(quota, [tokens for tokens, _ in calls], latest_limits)
        for name, learnt in news.items():
            self._capabilities[name] = self._capabilities.get(name, learnt).merged(learnt)
        return permits

    def _give_back_claim(self, key: str, claim: Claim) -> None:
        if claim != TAKEN:
            self.unclaim(key)
