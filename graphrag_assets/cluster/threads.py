"""Threads that are used again, and that do not keep the process from ending."""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from queue import SimpleQueue
from typing import Any


class DaemonThreads:
    """ThreadPoolExecutor would make Ctrl-C wait for its work. A new thread for each call would cost memory,
    since allocators and tokenizers keep caches for each thread."""

    def __init__(self) -> None:
        self._calls: SimpleQueue[tuple[Future[Any], Callable[[], Any]] | None] = SimpleQueue()
        self._idle = threading.Semaphore(0)

    def submit(self, call: Callable[[], Any]) -> Future[Any]:
        self._calls.put((done := Future[Any](), call))
        if not self._idle.acquire(blocking=False):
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
