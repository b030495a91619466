"""A worker's calls to its driver. Ray has none, so the driver fetches them, many in one trip."""

import asyncio
import itertools
import time
from collections.abc import Awaitable, Callable, Coroutine, Iterable, Sequence
from typing import Any, Generic, TypeVar, TypeVarTuple

Ts = TypeVarTuple("Ts")
ItemT = TypeVar("ItemT")
R = TypeVar("R")
ServiceT = TypeVar("ServiceT")
Message = tuple[int | None, Callable[..., Any], tuple[Any, ...]]
"""A number if an answer is wanted, a method of the driver's service, and its arguments."""
Answer = tuple[int, Any, BaseException | None]
# Long enough for the jobs that are ready together to travel together.
_GATHER_SECONDS = 0.001
# The longest that a busy worker lets its messages pile up.
_BUSY_SECONDS = 0.05
# Between two trips, over all workers. A trip costs the driver more than several calls' messages do, so
# more workers must mean fuller trips and not more of them.
_TRIP_SECONDS = 0.003


class Link(Generic[ServiceT]):
    """Use it from one event loop. All that a trip tells the driver is served before anything that it asks."""

    def __init__(self) -> None:
        self._outbox: list[Message] = []
        self._batches: dict[Callable[..., None], list[Any]] = {}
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

    def batching(self, method: Callable[[ServiceT, Sequence[ItemT]], None]) -> Callable[[ItemT], None]:
        """A function that takes one item and returns at once. The method gets a whole trip's items."""
        return lambda item: self._add(method, item)

    async def exchange(self, answers: Iterable[Answer]) -> list[Message]:
        """One trip: it brings the answers that are ready, and leaves with the next messages."""
        self.deliver(answers)
        await self._filled.wait()
        await _until_idle()
        self._filled.clear()
        messages, self._outbox, self._batches = self._outbox, [], {}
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

    def _add(self, method: Callable[..., None], item: Any) -> None:
        if method not in self._batches:
            self._tell(method, self._batches.setdefault(method, []))
        self._batches[method].append(item)

    def _send(self, message: Message) -> None:
        self._outbox.append(message)
        self._filled.set()


async def _until_idle() -> None:
    """A loop that has work to get on with loses nothing by a later trip, and makes it a fuller one."""
    deadline, used = time.monotonic() + _BUSY_SECONDS, _GATHER_SECONDS
    while used > _GATHER_SECONDS / 2 and time.monotonic() < deadline:
        before = time.thread_time()
        await asyncio.sleep(_GATHER_SECONDS)
        used = time.thread_time() - before


class LocalLink(Link[ServiceT]):
    """For a worker in the driver's own process."""

    def __init__(self, service: ServiceT) -> None:
        self._service = service

    async def _ask(self, method: Callable[..., Awaitable[Any]], *arguments: Any) -> Any:
        return await method(self._service, *arguments)

    def _tell(self, method: Callable[..., None], *arguments: Any) -> None:
        method(self._service, *arguments)

    def _add(self, method: Callable[..., None], item: Any) -> None:
        method(self._service, [item])


class Leases(Generic[ItemT, R]):
    """Jobs that wait for the same kind of thing ask for it in one block, first come first served.

    A block holds only what jobs are waiting for, so nothing lies idle here while another worker needs it.
    """

    def __init__(
        self, lease: Callable[[list[ItemT]], Awaitable[Sequence[R]]], give_back: Callable[[ItemT, R], None]
    ) -> None:
        """`lease` grants the first item, and as many more as it can without waiting."""
        self._lease, self._give_back = lease, give_back
        self._waiting: list[tuple[ItemT, asyncio.Future[R]]] = []
        self._asking: asyncio.Task[None] | None = None

    async def take(self, item: ItemT) -> R:
        grant: asyncio.Future[R] = asyncio.get_running_loop().create_future()
        self._waiting.append((item, grant))
        if not self._asking or self._asking.done():
            self._asking = asyncio.create_task(self._ask())
        try:
            return await grant
        except asyncio.CancelledError:
            if not (grant.cancelled() or grant.exception()):
                self._give_back(item, grant.result())
            raise

    async def _ask(self) -> None:
        while self._ungranted():
            await asyncio.sleep(_GATHER_SECONDS)
            block = self._ungranted()
            try:
                results = await self._lease([item for item, _ in block]) if block else []
            except Exception as error:
                for _, grant in block:
                    if not grant.done():
                        grant.set_exception(error)
            else:
                for (item, grant), result in zip(block, results, strict=False):
                    self._give_back(item, result) if grant.cancelled() else grant.set_result(result)

    def _ungranted(self) -> list[tuple[ItemT, asyncio.Future[R]]]:
        self._waiting = [(item, grant) for item, grant in self._waiting if not grant.done()]
        return self._waiting[:]


class Attendant:
    """The driver's end of one actor's link: it answers the actor's calls with the service's methods."""

    def __init__(self, actor: Any, service: object, on_error: Callable[[Exception], None]) -> None:
        """`on_error` gets an error that no caller waits for. Serving goes on, so the worker can stop."""
        self._actor, self._service, self._on_error = actor, service, on_error
        self._answers: list[Answer] = []
        self._answering: set[asyncio.Task[None]] = set()
        self._is_on_trip = False

    async def serve(self, trips: asyncio.Lock) -> None:
        """Until the actor is lost. Attendants that share `trips` take turns."""
        try:
            while True:
                self._is_on_trip = True
                messages = await self._actor.exchange.remote(self._take_answers())
                self._is_on_trip = False
                for message in messages:
                    self._handle(*message)
                async with trips:
                    await asyncio.sleep(_TRIP_SECONDS)
        finally:
            for task in self._answering:
                task.cancel()

    def _handle(self, number: int | None, method: Callable[..., Any], arguments: tuple[Any, ...]) -> None:
        if number is not None:
            task = asyncio.create_task(self._answer(number, method(self._service, *arguments)))
            self._answering.add(task)
            task.add_done_callback(self._answering.discard)
            return
        try:
            method(self._service, *arguments)
        except Exception as error:
            self._on_error(error)

    async def _answer(self, number: int, pending: Awaitable[Any]) -> None:
        try:
            answer: Answer = number, await pending, None
        except Exception as error:
            answer = number, None, error
        self._answers.append(answer)
        # A trip lasts until the worker has something to say, so an answer cannot wait for the next.
        if self._is_on_trip and len(self._answers) == 1:
            asyncio.get_running_loop().call_later(_GATHER_SECONDS, self._deliver)

    def _deliver(self) -> None:
        if self._answers:
            self._actor.deliver.remote(self._take_answers())

    def _take_answers(self) -> list[Answer]:
        answers, self._answers = self._answers, []
        return answers
