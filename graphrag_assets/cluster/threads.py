"""A pool of threads that does not keep the process from ending, and calls from threads into a loop."""

import asyncio
import sys
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from queue import SimpleQueue
from typing import Any, TypeVarTuple

Ts = TypeVarTuple("Ts")


class DaemonThreads:
    """ThreadPoolExecutor would make Ctrl-C wait for its work. A new thread for each call would cost memory,
    since allocators and tokenizers keep caches for each thread."""

    def __init__(self, most: int = sys.maxsize) -> None:
        self._calls: SimpleQueue[tuple[Future[Any], Callable[[], Any]] | None] = SimpleQueue()
        self._idle, self._unstarted = threading.Semaphore(0), threading.Semaphore(most)

    def submit(self, call: Callable[[], Any]) -> Future[Any]:
        self._calls.put((done := Future[Any](), call))
        if not self._idle.acquire(blocking=False) and self._unstarted.acquire(blocking=False):
            threading.Thread(target=self._serve, daemon=True).start()
        return done

    def close(self) -> None:
        self._calls.put(None)

    def _serve(self) -> None:
        while call := self._calls.get():
            self._run(*call)
            # Or an idle thread would hold its last shard in memory.
            del call
        self.close()

    def _run(self, done: Future[Any], call: Callable[[], Any]) -> None:
        try:
            result = call() if done.set_running_or_notify_cancel() else None
        except BaseException as error:
            self._idle.release()
            done.set_exception(error)
        else:
            self._idle.release()
            if not done.cancelled():
                done.set_result(result)


def in_this_loop(call: Callable[[*Ts], object]) -> Callable[[*Ts], None]:
    """The same call, for other threads to make. It does nothing once the running loop has closed."""
    loop = asyncio.get_running_loop()

    def forwarded(*arguments: *Ts) -> None:
        with suppress(RuntimeError):
            loop.call_soon_threadsafe(call, *arguments)

    return forwarded
