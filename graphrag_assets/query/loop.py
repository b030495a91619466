"""The one event loop on which every question runs.

It has its own thread, so that sync calls work inside a notebook, and so that all questions of a process
share connections and rate limits, whichever thread or loop asks them.
"""

import asyncio
import atexit
import inspect
import os
import queue
import threading
from collections.abc import Callable, Coroutine
from contextlib import suppress
from typing import Any, TypeVar

from graphrag_assets.llm.transport import Transport

T = TypeVar("T")
OnText = Callable[[str], object]
Job = Callable[[Transport, OnText | None], Coroutine[Any, Any, T]]
_starting = threading.Lock()
# By process, since a fork keeps no thread.
_running: dict[int, tuple[asyncio.AbstractEventLoop, Transport]] = {}


def run(job: Job[T], on_text: OnText | None = None) -> T:
    """Wait for a job. Its text reaches `on_text` in the caller's thread."""
    loop, transport = _loop()
    pieces: queue.SimpleQueue[str | None] = queue.SimpleQueue()
    future = asyncio.run_coroutine_threadsafe(job(transport, on_text and pieces.put), loop)
    future.add_done_callback(lambda _: pieces.put(None))
    try:
        while (piece := pieces.get()) is not None and on_text:
            on_text(piece)
        return future.result()
    finally:
        future.cancel()


async def arun(job: Job[T], on_text: OnText | None = None) -> T:
    """Await a job. Its text reaches `on_text`, which may be async, in the caller's loop."""
    loop, transport = _loop()
    caller = asyncio.get_running_loop()
    pieces: asyncio.Queue[str | None] = asyncio.Queue()

    def put(piece: str) -> None:
        caller.call_soon_threadsafe(pieces.put_nowait, piece)

    future = asyncio.wrap_future(asyncio.run_coroutine_threadsafe(job(transport, on_text and put), loop))
    future.add_done_callback(lambda _: pieces.put_nowait(None))
    try:
        while (piece := await pieces.get()) is not None and on_text:
            if inspect.isawaitable(shown := on_text(piece)):
                await shown
        return await future
    finally:
        future.cancel()


def _loop() -> tuple[asyncio.AbstractEventLoop, Transport]:
    with _starting:
        if os.getpid() not in _running:
            loop = asyncio.new_event_loop()
            threading.Thread(target=loop.run_forever, name="graphrag-questions", daemon=True).start()
            _running[os.getpid()] = loop, Transport()
        return _running[os.getpid()]


@atexit.register
def _close() -> None:
    if running := _running.get(os.getpid()):
        loop, transport = running
        with suppress(TimeoutError):
            asyncio.run_coroutine_threadsafe(transport.close(), loop).result(2)
