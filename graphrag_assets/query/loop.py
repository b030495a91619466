"""Where questions run: each in a thread of a pool, with an event loop that lasts as long as it does.

So sync calls work inside a notebook, and a search method may compute for as long as it needs. Model calls go
to one more thread, so all questions of a process share connections, rate limits and budgets.
"""

import asyncio
import inspect
import os
import queue
import selectors
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import Future, wait
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar

from graphrag_assets.cluster.threads import DaemonThreads, in_this_loop
from graphrag_assets.llm.transport import Transport

T = TypeVar("T")
OnText = Callable[[str], object]
OnPiece = Callable[[Any], object]
"""It takes what a job streams, such as text and steps."""
Job = Callable[[OnPiece | None], Coroutine[Any, Any, T]]
# Of each pool. Computing mostly holds the GIL, so more threads at once only get in each other's way.
_COMPUTING = 2
# How long the process's exit waits for questions to end, and then for their calls.
_CLOSING_SECONDS = 2


class _TurnSelector(selectors.DefaultSelector):
    """While an event loop waits here, as for a model, another has its turn to compute."""

    def __init__(self, turns: threading.Semaphore) -> None:
        super().__init__()
        self._turns = turns

    def select(self, timeout: float | None = None) -> list[tuple[selectors.SelectorKey, int]]:
        if timeout == 0:
            return super().select(0)
        self._turns.release()
        try:
            return super().select(timeout)
        finally:
            self._turns.acquire()


class QuestionPool:
    """It runs up to `most` jobs at once. Few of them compute, so that no pool takes most of the processor."""

    def __init__(self, most: int) -> None:
        self._most = most
        self._reset()
        # A fork keeps no thread.
        os.register_at_fork(after_in_child=self._reset)

    def submit(self, job: Callable[[], Coroutine[Any, Any, T]]) -> Future[T]:
        """Cancelling the future cancels the job, even once it has begun."""
        outcome = Future[T]()
        self._threads.submit(partial(self._run, job, outcome))
        return outcome

    def cancel_all(self) -> list[Future[None]]:
        """Gives a future for the end of each job that had begun."""
        running = self._running.copy()
        for outcome in running:
            outcome.cancel()
        return list(running.values())

    def _run(self, job: Callable[[], Coroutine[Any, Any, T]], outcome: Future[T]) -> None:
        ended = self._running[outcome] = Future()
        try:
            with self._turns, asyncio.Runner(loop_factory=self._new_loop) as runner:
                runner.run(_settle(job, outcome))
        except Exception as error:  # Such as too many open files for another loop.
            if not outcome.done():
                outcome.set_exception(error)
        finally:
            del self._running[outcome]
            ended.set_result(None)

    def _new_loop(self) -> asyncio.AbstractEventLoop:
        return asyncio.SelectorEventLoop(_TurnSelector(self._turns))

    def _reset(self) -> None:
        self._threads, self._turns = DaemonThreads(self._most), threading.Semaphore(_COMPUTING)
        self._running: dict[Future[Any], Future[None]] = {}


async def _settle(job: Callable[[], Coroutine[Any, Any, T]], outcome: Future[T]) -> None:
    if outcome.cancelled():
        return
    task = asyncio.create_task(job())
    outcome.add_done_callback(in_this_loop(lambda _: task.cancel()))
    await asyncio.wait([task])
    if task.cancelled():
        outcome.cancel()
        return
    error = task.exception()
    if outcome.set_running_or_notify_cancel():
        outcome.set_exception(error) if error else outcome.set_result(task.result())


# Retrievals have pools of their own, and never queue behind an answer.
LOCAL_RETRIEVALS = QuestionPool(_COMPUTING)
# These wait for an endpoint. A job's loop holds three open files, and some systems allow only 1,024.
HOSTED_RETRIEVALS = QuestionPool(64)
ANSWERS = QuestionPool(128)


def run(pool: QuestionPool, job: Job[T], on_piece: OnPiece | None = None) -> T:
    """Wait for a job. What it streams reaches `on_piece` in the caller's thread."""
    pieces: queue.SimpleQueue[object] = queue.SimpleQueue()
    future = pool.submit(partial(job, on_piece and pieces.put))
    future.add_done_callback(lambda _: pieces.put(None))
    try:
        while (piece := _next(pieces)) is not None and on_piece:
            on_piece(piece)
        return future.result()
    finally:
        future.cancel()
        # An error's traceback holds this frame, and the future holds the error.
        del future


def _next(pieces: "queue.SimpleQueue[object]") -> object:
    """Polars' handler of Ctrl-C has the system resume a wait that has no time limit."""
    while True:
        with suppress(queue.Empty):
            return pieces.get(timeout=1)


async def arun(pool: QuestionPool, job: Job[T], on_piece: OnPiece | None = None) -> T:
    """Await a job. What it streams reaches `on_piece`, which may be async, in the caller's loop."""
    pieces: asyncio.Queue[object] = asyncio.Queue()
    submitted = pool.submit(partial(job, on_piece and in_this_loop(pieces.put_nowait)))
    future = asyncio.wrap_future(submitted)
    future.add_done_callback(lambda _: pieces.put_nowait(None))
    try:
        while (piece := await pieces.get()) is not None and on_piece:
            if inspect.isawaitable(shown := on_piece(piece)):
                await shown
        return await future
    finally:
        future.cancel()
        submitted.cancel()
        del future, submitted


_transports: dict[int, Transport] = {}
"""By process, since a fork keeps no thread."""


def shared_transport() -> Transport:
    """The one for all questions of this process."""
    if os.getpid() not in _transports:
        loop = asyncio.new_event_loop()
        if _transports.setdefault(os.getpid(), Transport(loop=loop)).loop is loop:
            threading.Thread(target=loop.run_forever, name="graphrag-model-calls", daemon=True).start()
        else:
            loop.close()
    return _transports[os.getpid()]


def stop_questions() -> None:
    """For the process's exit: cancel those that are under way, and close the connections."""
    pools = LOCAL_RETRIEVALS, HOSTED_RETRIEVALS, ANSWERS
    wait([ended for pool in pools for ended in pool.cancel_all()], _CLOSING_SECONDS)
    if (transport := _transports.get(os.getpid())) and transport.loop:
        wait([asyncio.run_coroutine_threadsafe(_close(transport), transport.loop)], _CLOSING_SECONDS)


async def _close(transport: Transport) -> None:
    """A call records what it may have cost as it is cancelled."""
    calls = asyncio.all_tasks() - {asyncio.current_task()}
    for call in calls:
        call.cancel()
    await asyncio.gather(*calls, return_exceptions=True)
    await transport.close()
