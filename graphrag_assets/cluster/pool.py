"""Workers on every node that has a CPU. Work that is lost with a node is done again on another."""

import asyncio
import pickle
import threading
import time
from collections.abc import Awaitable, Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Generic, TypeVar, TypeVarTuple, cast

from graphrag_assets.cluster.actor import Actor, release
from graphrag_assets.cluster.connection import Cluster, RayUnavailable, worker_error
from graphrag_assets.cluster.link import Attendant, Link
from graphrag_assets.errors import GraphRAGError

Ts = TypeVarTuple("Ts")
R = TypeVar("R")
WorkerT = TypeVar("WorkerT")
ServiceT = TypeVar("ServiceT")
ASYNC_ACTOR = {"num_cpus": 0, "max_concurrency": 10_000}
# How often the pool looks for nodes that have joined.
_SURVEY_SECONDS = 2
# How long a run waits for its first worker, which an autoscaler may have to start.
_NO_WORKER_SECONDS = 300
# Work is kept back for a worker that is starting, but for no longer than this.
_STARTING_SECONDS = 20
# Each worker takes its own memory, so a large node does not get one for every core.
_MOST_PER_NODE = 16
# A job that loses so many workers is probably what kills them.
_MOST_LOSSES = 5


@dataclass(eq=False)
class _Member:
    node: str
    actor: Any
    born: float
    started: Any
    """The answer to its `start`."""
    attended: bool = False
    ready: bool = False
    load: int = 0


class Pool(Generic[WorkerT]):
    def __init__(
        self,
        cluster: Cluster,
        per_node: int | None,
        factory: Callable[[Link[ServiceT]], WorkerT],
        service: Callable[[], AbstractContextManager[ServiceT]],
    ) -> None:
        """`factory` makes a worker, on its node. `service` is what answers it, for as long as it lives."""
        self._cluster, self._per_node = cluster, per_node
        self._factory, self._service = pickle.dumps(factory), service
        self._members: list[_Member] = []
        self._tasks: set[asyncio.Task[None]] = set()
        self._surveyed_at, self._closed = -float("inf"), False
        self._queue, self._changed = asyncio.Lock(), asyncio.Event()
        self._trips, self._recruiting = asyncio.Lock(), threading.Lock()
        # At once, in the thread that starts Ray, so that workers load while the driver does other things.
        cluster.start().add_done_callback(lambda start: None if start.exception() else self._recruit())

    @cached_property
    def _broken(self) -> asyncio.Future[None]:
        return asyncio.get_running_loop().create_future()

    @property
    def size(self) -> int:
        return len(self._members)

    async def run(
        self, slots: int, method: Callable[[WorkerT, *Ts], Awaitable[R]], arguments: Callable[[], tuple[*Ts]]
    ) -> R:
        """A worker's method, once one has fewer than `slots` calls. The arguments are made only then."""
        from ray.exceptions import RayError, RayTaskError

        for _ in range(_MOST_LOSSES):
            member = await self._take(slots)
            try:
                call = asyncio.ensure_future(member.actor.run.remote(method, *arguments()))
                await asyncio.wait([call, self._broken], return_when=asyncio.FIRST_COMPLETED)
                result, error = (call if call.done() else self._broken).result() or (None, None)
            except RayTaskError:
                raise
            except RayError as lost:
                failure = lost
                self._dismiss(member)
            else:
                if error:
                    raise error
                return cast(R, result)
            finally:
                member.load -= 1
                self._changed.set()
        raise worker_error(failure)

    async def tell_all(self, method: Callable[[WorkerT, *Ts], Awaitable[None]], *arguments: *Ts) -> None:
        calls = [member.actor.run.remote(method, *arguments) for member in self._members if member.ready]
        await asyncio.gather(*calls, return_exceptions=True)

    async def close(self) -> None:
        with self._recruiting:
            self._closed = True
        for member in list(self._members):
            self._dismiss(member)
        for task in (tasks := list(self._tasks)):
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        if self._broken.done():
            self._broken.exception()

    async def _take(self, slots: int) -> _Member:
        """The least busy worker. One that is about to be ready counts, or the first would take everything."""
        await self._cluster.started()
        async with self._queue:
            deadline = time.monotonic() + _NO_WORKER_SECONDS
            while not self._broken.done():
                self._survey()
                now = time.monotonic()
                counted = [m for m in self._members if m.ready or now - m.born < _STARTING_SECONDS]
                best = min(counted, key=lambda member: (member.load, not member.ready), default=None)
                if best and best.ready and best.load < slots:
                    best.load += 1
                    return best
                if any(member.ready for member in counted):
                    deadline = now + _NO_WORKER_SECONDS
                elif now > deadline:
                    # For every caller, or each would wait as long again.
                    self._break(
                        RayUnavailable(f"No Ray node with a CPU gave a worker in {_NO_WORKER_SECONDS} s.")
                    )
                self._changed.clear()
                await asyncio.wait([changed := asyncio.create_task(self._changed.wait())], timeout=0.5)
                changed.cancel()
        raise self._broken.exception() or AssertionError

    def _survey(self) -> None:
        self._recruit()
        for member in self._members:
            if not member.attended:
                member.attended = True
                self._tasks.add(task := asyncio.create_task(self._attend(member)))
                task.add_done_callback(self._tasks.discard)

    def _recruit(self) -> None:
        """Put workers on the nodes that lack them: at the start, as nodes join, and after a loss."""
        import ray
        from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

        with self._recruiting:
            if self._closed or time.monotonic() - self._surveyed_at < _SURVEY_SECONDS:
                return
            self._surveyed_at = time.monotonic()
            for node in ray.nodes():  # type: ignore[no-untyped-call]
                cores = node["Resources"].get("CPU", 0) if node["Alive"] else 0
                wanted = cores and (self._per_node or max(1, min(_MOST_PER_NODE, int(cores))))
                for _ in range(int(wanted) - sum(member.node == node["NodeID"] for member in self._members)):
                    place = NodeAffinitySchedulingStrategy(node["NodeID"], soft=False)
                    actor: Any = ray.remote(Actor).options(**ASYNC_ACTOR, scheduling_strategy=place).remote()
                    started = actor.start.remote(release(), self._factory)
                    self._members.append(_Member(node["NodeID"], actor, time.monotonic(), started))

    async def _attend(self, member: _Member) -> None:
        from ray.exceptions import RayError, RayTaskError

        try:
            if (theirs := await member.started) != release():
                raise GraphRAGError(
                    f"A Ray node has graphrag-assets {theirs}, and this machine {release()}. "
                    "Install the same on both."
                )
            member.ready = True
            self._changed.set()
            with self._service() as service:
                await Attendant(member.actor, service, self._break).serve(self._trips)
        except RayError as error:
            cannot_import = "ModuleNotFoundError" in str(error) or "ImportError" in str(error)
            if cannot_import or isinstance(error, RayTaskError):
                self._break(worker_error(error))
            self._dismiss(member)
        except Exception as error:
            self._break(error)
            self._dismiss(member)

    def _break(self, error: Exception) -> None:
        if not self._broken.done():
            self._broken.set_exception(error)

    def _dismiss(self, member: _Member) -> None:
        import ray

        if member in self._members:
            self._members.remove(member)
            ray.kill(member.actor)
