"""A collection's writer lock. The system frees it when the process dies."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from graphrag_assets.errors import CollectionBusy


def busy(collection: str) -> CollectionBusy:
    return CollectionBusy(f"Another run is writing collection {collection!r}. Try again when it has ended.")


class WriterLock:
    """The writer holds two files. Onlookers test only the second, so they never turn a writer away."""

    def __init__(self, folder: Path, collection: str) -> None:
        self._collection = collection
        self._lock = folder / f"{collection}.lock"
        self._sign = folder / f"{collection}.active"

    @contextmanager
    def held(self) -> Iterator[None]:
        lock = FileLock(self._lock, timeout=0, thread_local=False)
        try:
            lock.acquire()
        except Timeout:
            raise busy(self._collection) from None
        try:
            with FileLock(self._sign, thread_local=False):
                yield
        finally:
            lock.release()

    def confirm(self) -> None:
        """A process cannot lose this lock."""

    def is_held(self) -> bool:
        import fcntl  # Here, so that Windows gets as far as the message that it is not supported.

        try:
            with self._sign.open("rb") as sign:
                fcntl.flock(sign, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
        except FileNotFoundError:
            pass
        return False
