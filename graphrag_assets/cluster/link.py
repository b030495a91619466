"""Calls from a worker to its driver. Ray has none, so the driver fetches them, many at a time."""

import asyncio
import inspect
import itertools
from collections.abc import Callable, Iterable
from typing import Any

Message = tuple[int | None, str, tuple[Any, ...]]
"""A number if an answer is wanted, the method's name, and its arguments."""
Answer = tuple[int, Any, BaseException | None]
# Long enough for the jobs that are ready together to share one trip.
_GATHER_SECONDS = 0.003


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
