"""Each model's limiter as a named Ray actor, so that all the runs on a cluster share one quota."""

import asyncio
from typing import Any

from graphrag_assets.cluster.connection import NAMESPACE, Cluster, worker_error
from graphrag_assets.cluster.pool import ASYNC_ACTOR
from graphrag_assets.llm.limiter import CallResult, Limiter, Limits
from graphrag_assets.llm.transport import Transport


class SharedLimiters(Transport):
    def __init__(self, cluster: Cluster) -> None:
        super().__init__()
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

    async def release(self, quota: str, permit: str, outcome: CallResult) -> None:
        if actor := self._actors.get(quota):
            actor.release.remote(permit, outcome)

    async def close(self) -> None:
        self._actors.clear()
        await super().close()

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
