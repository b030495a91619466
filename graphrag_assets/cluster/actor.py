"""The Ray actor that holds a worker, and the link by which the worker calls its driver.

It imports little, so that it can set the process up first.
"""

import asyncio
import ctypes
import gc
import importlib.metadata
import inspect
import itertools
import os
import pickle
from collections.abc import Callable, Iterable
from functools import cache
from typing import Any

from graphrag_assets.errors import GraphRAGError

Message = tuple[int | None, str, tuple[Any, ...]]
"""A number if an answer is wanted, the method's name, and its arguments."""
Answer = tuple[int, Any, BaseException | None]
# Long enough for the jobs that are ready together to share one trip.
_GATHER_SECONDS = 0.003
# There is a worker for each core.
_ONE_CORE = {"POLARS_MAX_THREADS": "1", "OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
# Polars would keep the memory that it frees.
_FRUGAL = {"_RJEM_MALLOC_CONF": "narenas:1,dirty_decay_ms:200,muzzy_decay_ms:0"}


class Link:
    """The worker's end. Use it from one event loop. Messages are served in the order sent."""

    def __init__(self) -> None:
        self._outbox: list[Message] = []
        self._filled = asyncio.Event()
        self._waiting: dict[int, asyncio.Future[Any]] = {}
        self._numbers = itertools.count()

    async def call(self, method: str, *arguments: Any) -> Any:
        number = next(self._numbers)
        answer = self._waiting[number] = asyncio.get_running_loop().create_future()
        self._send((number, method, arguments))
        return await answer

    def notify(self, method: str, *arguments: Any) -> None:
        self._send((None, method, arguments))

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

    def _send(self, message: Message) -> None:
        self._outbox.append(message)
        self._filled.set()


class LocalLink(Link):
    """For a worker in the driver's own process."""

    def __init__(self, service: object) -> None:
        self._service = service

    async def call(self, method: str, *arguments: Any) -> Any:
        result = getattr(self._service, method)(*arguments)
        return await result if inspect.isawaitable(result) else result

    def notify(self, method: str, *arguments: Any) -> None:
        getattr(self._service, method)(*arguments)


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

    async def answer_later(number: int, pending: Any) -> None:
        try:
            answer(number, await pending, None)
        except Exception as error:
            answer(number, None, error)

    try:
        while True:
            for number, method, arguments in await actor.collect.remote():
                try:
                    result = getattr(service, method)(*arguments)
                except Exception as error:
                    on_error(error) if number is None else answer(number, None, error)
                    continue
                if number is not None and inspect.isawaitable(result):
                    running.add(task := asyncio.create_task(answer_later(number, result)))
                    task.add_done_callback(running.discard)
                elif number is not None:
                    answer(number, result, None)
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
        self._link = Link()
        self._worker: Any = None

    async def start(self, drivers: str, factory: bytes) -> str:
        """Gives this node's release. Another release could not be trusted to read the factory."""
        if release() == drivers:
            self._worker = pickle.loads(factory)(self._link)
        return release()

    async def run(self, method: str, *arguments: Any) -> tuple[Any, GraphRAGError | None]:
        """Our errors come back as values, since Ray would wrap them in a traceback."""
        try:
            return await getattr(self._worker, method)(*arguments), None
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
