"""Building where an event loop is already running, as in a notebook."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def outside_event_loop() -> Iterator[None]:
    """Set the caller's loop aside, so that ours can run. It is blocked until we return in any case.

    A second thread would do too, but an interrupt would not reach it, and it would go on spending.
    """
    loop = asyncio._get_running_loop()
    if loop is None:
        yield
        return
    if task := asyncio.current_task():
        asyncio._leave_task(loop, task)
    asyncio._set_running_loop(None)
    try:
        yield
    finally:
        asyncio.set_event_loop(loop)
        asyncio._set_running_loop(loop)
        if task:
            asyncio._enter_task(loop, task)
