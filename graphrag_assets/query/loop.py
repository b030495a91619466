"""The event loops on which questions run, each in a thread of its own.

So sync calls work inside a notebook, and a search method may compute for as long as it needs:

- Retrievals have their own loops, and never queue behind an answer that is being worked out.
- Answers have theirs. One that waits for a model takes up no thread.
- One loop does nothing but talk to models, so all questions of a process share connections and rate limits.
"""

import asyncio
import inspect
import os
import queue
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import Future, wait
from contextlib import closing, suppress
from typing import Any, TypeVar

from graphrag_assets.llm.limiter import CallResult, Limits
from graphrag_assets.llm.openai.connection import Body, Response
from graphrag_assets.llm.openai.endpoint import Endpoint
from graphrag_assets.llm.transport import Transport

T = TypeVar("T")
OnText = Callable[[str], object]
Job = Callable[[Transport, OnText | None], Coroutine[Any, Any, T]]
_CLOSING_SECONDS = 2


async def _cancel_others() -> None:
    others = asyncio.all_tasks() - {asyncio.current_task()}
    for task in others:
        task.cancel()
    await asyncio.gather(*others, return_exceptions=True)


class Loops:
    """Up to `most` loops, started as they are needed. A job goes to the one that has the fewest.

    Busy threads share the GIL evenly. So while jobs queue at `gives_way_to`, all new ones go to one loop.
    """

    def __init__(self, name: str, most: int, gives_way_to: "Loops | None" = None) -> None:
        self._name, self._most, self._gives_way_to = name, most, gives_way_to
        self._forget()
        # A fork keeps no thread.
        os.register_at_fork(after_in_child=self._forget)

    @property
    def has_queue(self) -> bool:
        with self._lock:
            return sum(self._jobs.values()) > self._most

    def submit(self, job: Coroutine[Any, Any, T]) -> Future[T]:
        most = 1 if self._gives_way_to and self._gives_way_to.has_queue else self._most
        with self._lock:
            if len(self._jobs) < most and all(self._jobs.values()):
                self._jobs[self._start()] = 0
            loop = min(list(self._jobs)[:most], key=self._jobs.__getitem__)
            self._jobs[loop] += 1
        future = asyncio.run_coroutine_threadsafe(_in_turn(job, self._turns[loop]), loop)
        future.add_done_callback(lambda _: self._count_done(loop))
        return future

    def stop(self, last: Callable[[], Coroutine[Any, Any, None]] = _cancel_others) -> None:
        """Run a last job on each loop, and wait a little for it."""
        ends = [asyncio.run_coroutine_threadsafe(last(), loop) for loop in list(self._jobs)]
        wait(ends, _CLOSING_SECONDS)

    def _count_done(self, loop: asyncio.AbstractEventLoop) -> None:
        with self._lock:
            self._jobs[loop] -= 1

    def _start(self) -> asyncio.AbstractEventLoop:
        loop = asyncio.new_event_loop()
        self._turns[loop] = asyncio.Lock()
        threading.Thread(target=loop.run_forever, name=f"graphrag-{self._name}", daemon=True).start()
        return loop

    def _forget(self) -> None:
        self._lock = threading.Lock()
        self._jobs: dict[asyncio.AbstractEventLoop, int] = {}
        self._turns: dict[asyncio.AbstractEventLoop, asyncio.Lock] = {}


async def _in_turn(job: Coroutine[Any, Any, T], turn: asyncio.Lock) -> T:
    """Jobs start one at a time. A loop would run all that are ready before it handed back any result."""
    with closing(job):
        async with turn:
            # A job that was cancelled while it queued ends here.
            await asyncio.sleep(0)
        return await job


# Most of a retrieval holds the GIL, so more threads than this only get in each other's way.
RETRIEVALS = Loops("retrievals", 2)
ANSWERS = Loops("answers", 4, gives_way_to=RETRIEVALS)
_MODEL_CALLS = Loops("model-calls", 1)


def run(loops: Loops, job: Job[T], on_text: OnText | None = None) -> T:
    """Wait for a job. Its text reaches `on_text` in the caller's thread."""
    pieces: queue.SimpleQueue[str | None] = queue.SimpleQueue()
    future = loops.submit(job(_transport(), on_text and pieces.put))
    future.add_done_callback(lambda _: pieces.put(None))
    try:
        while (piece := _next(pieces)) is not None and on_text:
            on_text(piece)
        return future.result()
    finally:
        future.cancel()
        # An error's traceback holds this frame, and the future holds the error.
        del future


def _next(pieces: "queue.SimpleQueue[str | None]") -> str | None:
    """Polars' handler of Ctrl-C has the system resume a wait that has no time limit."""
    while True:
        with suppress(queue.Empty):
            return pieces.get(timeout=1)


async def arun(loops: Loops, job: Job[T], on_text: OnText | None = None) -> T:
    """Await a job. Its text reaches `on_text`, which may be async, in the caller's loop."""
    pieces: asyncio.Queue[str | None] = asyncio.Queue()
    submitted = loops.submit(job(_transport(), on_text and _in_this_loop(pieces.put_nowait)))
    future = asyncio.wrap_future(submitted)
    future.add_done_callback(lambda _: pieces.put_nowait(None))
    try:
        while (piece := await pieces.get()) is not None and on_text:
            if inspect.isawaitable(shown := on_text(piece)):
                await shown
        return await future
    finally:
        future.cancel()
        submitted.cancel()
        del future, submitted


class _SharedTransport(Transport):
    """Called from any loop, it does its work on the loop for model calls."""

    async def acquire(self, quota: str, tokens: int, limits: Limits) -> str:
        acquire, handed = super().acquire, Future[str]()

        async def hand_over() -> None:
            permit = await acquire(quota, tokens, limits)
            if handed.set_running_or_notify_cancel():
                handed.set_result(permit)
            else:
                await self.release(quota, permit, CallResult("failed"))

        waiting = _MODEL_CALLS.submit(hand_over())
        try:
            await asyncio.wrap_future(waiting)
        except asyncio.CancelledError:
            # The permit may be on its way, and one that is lost blocks a call until it lapses.
            if not handed.cancel():
                await self.release(quota, handed.result(), CallResult("failed"))
            raise
        return handed.result()

    async def release(self, quota: str, permit: str, outcome: CallResult) -> None:
        _MODEL_CALLS.submit(super().release(quota, permit, outcome))

    async def post(
        self, endpoint: Endpoint, body: Body, seconds: float, on_text: Callable[[str], None] | None
    ) -> Response:
        posting = super().post(endpoint, body, seconds, on_text and _in_this_loop(on_text))
        return await asyncio.wrap_future(_MODEL_CALLS.submit(posting))


def _in_this_loop(call: Callable[[str], None]) -> Callable[[str], None]:
    """The same call, for other threads to make."""
    loop = asyncio.get_running_loop()

    def forwarded(text: str) -> None:
        loop.call_soon_threadsafe(call, text)

    return forwarded


_transports: dict[int, Transport] = {}


def _transport() -> Transport:
    return _transports.setdefault(os.getpid(), _SharedTransport())


def stop_questions() -> None:
    """For the process's exit: cancel those that are under way, and close the connections."""
    RETRIEVALS.stop()
    ANSWERS.stop()
    _MODEL_CALLS.stop(_transport().close)
