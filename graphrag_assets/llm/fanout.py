"""The transport of an indexing run: Ray async actors on every node, and one limiter for each model."""

import asyncio
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from graphrag_assets.cluster.connection import NAMESPACE, Cluster, mismatch, release, worker_error
from graphrag_assets.errors import GraphRAGError
from graphrag_assets.llm.limiter import CallResult, Limiter, Limits
from graphrag_assets.llm.openai.connection import Body, Response
from graphrag_assets.llm.openai.endpoint import Endpoint
from graphrag_assets.llm.transport import Direct

_SURVEY_SECONDS = 2
_NO_WORKER_SECONDS = 120
_ASYNC = {"num_cpus": 0, "max_concurrency": 10_000}


class Caller:
    """A stateless actor: a request comes in, and its response goes back."""

    def __init__(self) -> None:
        self._direct = Direct()

    async def release(self) -> str:
        import openai  # noqa: F401 - slow, so it must not wait for the first paced call

        return release()

    async def post(self, endpoint: Endpoint, body: Body, seconds: float) -> Response:
        return await self._direct.post(endpoint, body, seconds, None)


@dataclass(eq=False)
class _Worker:
    node: str
    actor: Any
    ready: bool = False
    load: int = 0


class Fanout:
    def __init__(self, cluster: Cluster, workers_per_node: int | None = None) -> None:
        self._cluster = cluster
        self._per_node = workers_per_node
        self._workers: list[_Worker] = []
        self._limiters: dict[str, Any] = {}
        # No other run can join an embedded Ray, so its limiters need be no actors.
        self._own = Direct()
        self._tasks: set[asyncio.Task[None]] = set()
        self._surveyed_at = -float("inf")
        self._broken: GraphRAGError | None = None
        self._turn = 0
        # A few askers keep a limiter busy; more would only leave permits behind if the run died.
        self._asking = asyncio.Semaphore(16)

    async def acquire(self, quota: str, tokens: int, limits: Limits) -> str:
        if not (starting := self._cluster.start()).done():
            await asyncio.wrap_future(starting)
        starting.result()
        from ray.exceptions import RayActorError

        if not self._cluster.address:
            await self._worker()
            return await self._own.acquire(quota, tokens, limits)
        async with self._asking:
            for _ in range(10):
                limiter = self._limiter(quota)
                # A permit must be used at once, or calls would bunch up behind a worker that is starting.
                await self._worker()
                try:
                    return str(await limiter.acquire.remote(tokens, limits))
                except RayActorError as error:
                    failure = error
                    if self._limiters.get(quota) is limiter:
                        del self._limiters[quota]
                    await asyncio.sleep(1)
        raise worker_error(failure)

    async def release(self, quota: str, permit: str, outcome: CallResult) -> None:
        if not self._cluster.address:
            await self._own.release(quota, permit, outcome)
        elif limiter := self._limiters.get(quota):
            limiter.release.remote(permit, outcome)

    async def post(
        self, endpoint: Endpoint, body: Body, seconds: float, on_text: Callable[[str], None] | None
    ) -> Response:
        from ray.exceptions import RayError

        worker = await self._worker()
        worker.load += 1
        try:
            response: Response = await worker.actor.post.remote(endpoint, body, seconds)
            return response
        except RayError:
            self._dismiss(worker)
            return Response(0, error="the Ray worker that made the call was lost")
        finally:
            worker.load -= 1

    async def close(self) -> None:
        for task in self._tasks:
            task.cancel()
        for worker in list(self._workers):
            self._dismiss(worker)
        self._limiters.clear()

    def _limiter(self, quota: str) -> Any:
        """Named, so that all runs on the cluster share it. If it is lost, the next asker makes another."""
        import ray
        from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

        if quota not in self._limiters:
            named = {"name": f"limiter-{quota}", "namespace": NAMESPACE, "get_if_exists": True}
            # It dies with the run that made it, so it lives on that run's node.
            here = NodeAffinitySchedulingStrategy(ray.get_runtime_context().get_node_id(), soft=True)
            actor = ray.remote(Limiter).options(**_ASYNC, **named, scheduling_strategy=here)
            self._limiters[quota] = actor.remote()
        return self._limiters[quota]

    async def _worker(self) -> _Worker:
        """The least busy one; among equals, each in turn."""
        deadline = time.monotonic() + _NO_WORKER_SECONDS
        while True:
            self._survey()
            if self._broken:
                raise self._broken
            if ready := [worker for worker in self._workers if worker.ready]:
                self._turn += 1
                first = self._turn // 2 % len(ready)
                return min(ready[first:] + ready[:first], key=lambda worker: worker.load)
            if time.monotonic() > deadline:
                raise GraphRAGError(f"No Ray node with a CPU gave a worker in {_NO_WORKER_SECONDS} s.")
            await asyncio.sleep(0.05)

    def _survey(self) -> None:
        """Put workers on the nodes that lack them: at the start, as nodes join, and after a loss."""
        if time.monotonic() - self._surveyed_at < _SURVEY_SECONDS:
            return
        import ray
        from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

        self._surveyed_at = time.monotonic()
        for node in ray.nodes():  # type: ignore[no-untyped-call]
            cores = node["Resources"].get("CPU", 0) if node["Alive"] else 0
            wanted = cores and (self._per_node or max(1, min(4, int(cores) // 4)))
            for _ in range(int(wanted) - sum(worker.node == node["NodeID"] for worker in self._workers)):
                place = NodeAffinitySchedulingStrategy(node["NodeID"], soft=False)
                actor = ray.remote(Caller).options(**_ASYNC, scheduling_strategy=place).remote()
                self._workers.append(worker := _Worker(node["NodeID"], actor))
                self._tasks.add(task := asyncio.create_task(self._greet(worker)))
                task.add_done_callback(self._tasks.discard)

    async def _greet(self, worker: _Worker) -> None:
        from ray.exceptions import RayError

        try:
            theirs = await worker.actor.release.remote()
        except RayError as error:
            self._dismiss(worker)
            if "ModuleNotFoundError" in str(error) or "ImportError" in str(error):
                self._broken = worker_error(error)
            return
        if theirs != release():
            self._broken = mismatch(theirs, release())
        worker.ready = True

    def _dismiss(self, worker: _Worker) -> None:
        import ray

        if worker in self._workers:
            self._workers.remove(worker)
            ray.kill(worker.actor)
