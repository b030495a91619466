"""Progress as an occasional line in a log."""

import logging
import time

from graphrag_assets.indexing.coordinator import OnProgress

_LOG_SECONDS = 10


def logged_progress(log: logging.Logger) -> OnProgress:
    last = time.monotonic()

    def progress(stage: str, done: int, total: int) -> None:
        nonlocal last
        if done and time.monotonic() - last > _LOG_SECONDS:
            last = time.monotonic()
            log.info(f"{stage}: {done:,} of {total:,}")

    return progress
