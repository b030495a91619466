"""Running a coroutine so that Ctrl-C and SIGTERM always reach its caller."""

import asyncio
import signal
import threading
from collections.abc import Coroutine
from types import FrameType
from typing import Any, TypeVar

T = TypeVar("T")


def run_interruptibly(loop: asyncio.AbstractEventLoop, work: Coroutine[Any, Any, T]) -> T:
    """What a signal's handler raises cancels the work, and is then raised here.

    Dagster's handler raises an error of its own, which asyncio would hand to whichever task was running.
    """
    task = loop.create_task(work)
    raised: list[BaseException] = []
    numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    handlers = {int(number): found for number in numbers if callable(found := signal.getsignal(number))}

    def handle(number: int, frame: FrameType | None) -> None:
        try:
            handlers[number](number, frame)
        except BaseException as error:
            if raised:
                # A second signal does not wait for the work to wind down.
                raise KeyboardInterrupt from None
            raised.append(error)
            loop.call_soon_threadsafe(task.cancel)

    for number in handlers:
        signal.signal(number, handle)
    try:
        return loop.run_until_complete(task)
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
        if raised:
            raise raised[0] from None
