"""The Ray actor that holds a worker. It imports little, so that it can set the process up first."""

import ctypes
import gc
import importlib.metadata
import os
import pickle
from collections.abc import Awaitable, Callable, Iterable
from functools import cache
from typing import Any

from graphrag_assets.cluster.link import Answer, Link, Message
from graphrag_assets.errors import GraphRAGError

# There is a worker for each core.
_ONE_CORE = {"POLARS_MAX_THREADS": "1", "OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
# Polars would keep the memory that it frees. It reads this as it is imported.
_FRUGAL = {"_RJEM_MALLOC_CONF": "narenas:1,dirty_decay_ms:200,muzzy_decay_ms:0"}


@cache
def release() -> str:
    return importlib.metadata.version("graphrag-assets")


class Actor:
    def __init__(self) -> None:
        os.environ.update(_ONE_CORE | _FRUGAL)
        gc.set_threshold(50_000, 20, 100)
        self._link = Link[Any]()
        self._worker: Any = None

    async def start(self, drivers: str, factory: bytes) -> str:
        """Gives this node's release. Another release could not be trusted to read the factory."""
        if release() == drivers:
            self._worker = pickle.loads(factory)(self._link)
        return release()

    async def run(
        self, method: Callable[..., Awaitable[Any]], *arguments: Any
    ) -> tuple[Any, GraphRAGError | None]:
        """Our errors come back as values, since Ray would wrap them in a traceback."""
        try:
            return await method(self._worker, *arguments), None
        except GraphRAGError as error:
            return None, error
        finally:
            release_free_memory()

    async def exchange(self, answers: Iterable[Answer]) -> list[Message]:
        return await self._link.exchange(answers)

    async def deliver(self, answers: Iterable[Answer]) -> None:
        self._link.deliver(answers)


def release_free_memory() -> None:
    """glibc keeps what a shard or a stage has freed until it is told. Elsewhere this does nothing."""
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(0)
