"""The Ray actor that holds a worker, and the link by which the worker calls its driver.

It imports little, so that it can set the process up first.
"""

import asyncio
import ctypes
import gc
import importlib.metadata
import itertools
import os
import pickle
from collections.abc import Awaitable, Callable, Coroutine, Iterable
from functools import cache
from typing import Any, Generic, TypeVar, TypeVarTuple

from graphrag_assets.errors import GraphRAGError

Ts = TypeVarTuple("Ts")
R = TypeVar("R")
ServiceT = TypeVar("ServiceT")
Message = tuple[int | None, Callable[..., Any], tuple[Any, ...]]
"""A number if an answer is wanted, a method of the driver's service, and its arguments."""
Answer = tuple[int, Any, BaseException | None]
# Long enough for the jobs that are ready together to share one trip.
_GATHER_SECONDS = 0.003
# There is a worker for each core.
_ONE_CORE = {"POLARS_MAX_THREADS": "1", "OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
# Polars would keep the memory that it frees.
_FRUGAL = {"_RJEM_MALLOC_CONF": "narenas:1,dirty_decay_ms:200,muzzy_decay_ms:0"}


class Link(Generic[ServiceT]):
    """A worker's calls to its driver. Ray has none, so the driver fetches them, many at a time.

    Use it from one event loop. Messages are served in the order sent.
    """

    def __init__(self) -> None:
        self._outbox: list[Message] = []
        self._filled = asyncio.Event()
        self._waiting: dict[int, asyncio.Future[Any]] = {}
        self._numbers = itertools.count()

    def asking(
        self, method: Callable[[ServiceT, *Ts], Awaitable[R]]
    ) -> Callable[[*Ts], Coroutine[Any, Any, R]]:
        """The service's method, as a function that waits for its result."""
        return lambda *arguments: self._ask(method, *arguments)

    def telling(self, method: Callable[[ServiceT, *Ts], None]) -> Callable[[*Ts], None]:
        """The service's method, as a function that returns at once."""
        return lambda *arguments: self._tell(method, *arguments)

    async def collect(self) -> list[Message]:
        await self._filled.wait()
        await asyncio.sleep(_GATHER_SECONDS)
        self._filled.clear()
        messages, self._outbox = self._outbox, []
        return messages

    def deliver(self, answers: Iterable[Answer]) -> None:
        for number, value, error in answers:
            if not (answer := self._waiting.pop(number)).done():
                answer.set_exception(error) if error else answer.set_result(value)

    async def _ask(self, method: Callable[..., Awaitable[Any]], *arguments: Any) -> Any:
        number = next(self._numbers)
        answer = self._waiting[number] = asyncio.get_running_loop().create_future()
        self._send((number, method, arguments))
        return await answer

    def _tell(self, method: Callable[..., None], *arguments: Any) -> None:
        self._send((None, method, arguments))

    def _send(self, message: Message) -> None:
        self._outbox.append(message)
        self._filled.set()


class LocalLink(Link[ServiceT]):
    """For a worker in the driver's own process."""

    def __init__(self, service: ServiceT) -> None:
        self._service = service

    async def _ask(self, method: Callable[..., Awaitable[Any]], *arguments: Any) -> Any:
        return await method(self._service, *arguments)

    def _tell(self, method: Callable[..., None], *arguments: Any) -> None:
        method(self._service, *arguments)


async def serve(actor: Any, service: object, on_error: Callable[[Exception], None]) -> None:
    """The driver's end: answers an actor's calls with the service's methods, until the actor is lost.

    An error that no caller waits for goes to `on_error`. Serving goes on, so that the worker can wind down.
    """
    answers: list[Answer] = []
    running: set[asyncio.Task[None]] = set()

    def answer(number: int, value: Any, error: BaseException | None) -> None:
        if not answers:
            asyncio.get_running_loop().call_later(_GATHER_SECONDS / 3, deliver)
        answers.append((number, value, error))

    def deliver() -> None:
        actor.deliver.remote(answers[:])
        answers.clear()

    async def answer_later(number: int, pending: Awaitable[Any]) -> None:
        try:
            answer(number, await pending, None)
        except Exception as error:
            answer(number, None, error)

    try:
        while True:
            for number, method, arguments in await actor.collect.remote():
                if number is not None:
                    running.add(
                        task := asyncio.create_task(answer_later(number, method(service, *arguments)))
                    )
                    task.add_done_callback(running.discard)
                    continue
                try:
                    method(service, *arguments)
                except Exception as error:
                    on_error(error)
    finally:
        for task in running:
            task.cancel()


@cache
def release() -> str:
    return importlib.metadata.version("graphrag-assets")


class Actor:
    def __init__(self) -> None:
        os.environ.update(_ONE_CORE | _FRUGAL)
        gc.set_threshold(50_000, 20, 100)
        self._link = Link[Any]()
        self._worker: Any = None

    async def start(self, drivers: str, factory: bytes) -> str:
        """Gives this node's release. Another release could not be trusted to read the factory."""
        if release() == drivers:
            self._worker = pickle.loads(factory)(self._link)
        return release()

    async def run(
        self, method: Callable[..., Awaitable[Any]], *arguments: Any
    ) -> tuple[Any, GraphRAGError | None]:
        """Our errors come back as values, since Ray would wrap them in a traceback."""
        try:
            return await method(self._worker, *arguments), None
        except GraphRAGError as error:
            return None, error
        finally:
            release_free_memory()

    async def collect(self) -> list[Message]:
        return await self._link.collect()

    async def deliver(self, answers: Iterable[Answer]) -> None:
        self._link.deliver(answers)


def release_free_memory() -> None:
    """glibc keeps what a shard or a stage has freed until it is told. Elsewhere this does nothing."""
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(0)
