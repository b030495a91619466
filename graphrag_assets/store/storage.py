"""What a store needs of the place that holds its files, and how a folder gives it."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import Protocol

from filelock import FileLock, Timeout

from graphrag_assets.errors import CollectionBusy
from graphrag_assets.store.files import remove, replace_file
from graphrag_assets.store.parts import Parts
from graphrag_assets.store.reply_cache import ReplyCache

SQLITE_CACHE = "ledger.sqlite"
Change = Callable[[bytes | None], bytes | None]
"""From a file's content, or None if there is no file, to its new content, or None to leave it."""
_LOCK_SECONDS = 10


class Lock(Protocol):
    def held(self) -> AbstractContextManager[None]:
        """Or raise CollectionBusy."""

    def is_held(self) -> bool: ...

    def confirm(self) -> None:
        """Raise if another writer has taken it."""


class Storage(Protocol):
    """Keys are relative paths. Trouble with the storage as a whole is never a FileNotFoundError."""

    location: str
    root: Path
    """The folder that holds the files, or this machine's copies of them."""

    def read(self, key: str) -> bytes: ...

    def exists(self, key: str) -> bool: ...

    def path(self, key: str) -> Path:
        """A file on this machine with its present content, if it has any."""

    def write(self, key: str, data: bytes) -> None:
        """Whole or not at all."""

    def modify(self, key: str, change: Change) -> None:
        """Replace a file that others replace too, losing no change. `change` may be called again."""

    def names(self, folder: str) -> list[str]:
        """Of the files and folders in it."""

    def size(self, folder: str) -> int: ...

    def erase(self, keys: Iterable[str]) -> None:
        """Files or folders, if they are there."""

    def lock(self, collection: str) -> Lock: ...

    def parts(self, folder: str) -> Parts: ...

    def reply_cache(self, folder: str, lock: Lock | None) -> ReplyCache:
        """Without the writer's lock, it is only read."""


class FolderStorage:
    def __init__(self, root: Path) -> None:
        self.root, self.location = root, str(root)

    def read(self, key: str) -> bytes:
        return self.path(key).read_bytes()

    def exists(self, key: str) -> bool:
        return self.path(key).is_file()

    def path(self, key: str) -> Path:
        return self.root / key

    def write(self, key: str, data: bytes) -> None:
        if data:
            replace_file(self.path(key), data)
        else:
            # A full disk has room for this.
            self.path(key).touch()

    def modify(self, key: str, change: Change) -> None:
        path = self.path(key)
        with FileLock(self.root / "locks" / f".{path.name}.lock", timeout=_LOCK_SECONDS):
            for leftover in path.parent.glob(f".{path.name}.*.draft"):
                leftover.unlink()
            if (data := change(path.read_bytes() if path.exists() else None)) is not None:
                replace_file(path, data)

    def names(self, folder: str) -> list[str]:
        return [path.name for path in self.path(folder).glob("*")]

    def size(self, folder: str) -> int:
        return folder_size(self.path(folder))

    def erase(self, keys: Iterable[str]) -> None:
        for key in keys:
            remove(self.path(key))

    def lock(self, collection: str) -> Lock:
        return WriterLock(self.root / "locks", collection)

    def parts(self, folder: str) -> Parts:
        return Parts(self.path(folder))

    def reply_cache(self, folder: str, lock: Lock | None) -> ReplyCache:
        path = self.path(folder) / SQLITE_CACHE
        return ReplyCache(path if lock or path.exists() else None, read_only=not lock)


def folder_size(folder: Path) -> int:
    size = 0
    for path in folder.rglob("*"):
        with suppress(OSError):
            size += path.stat().st_size if path.is_file() else 0
    return size


def busy(collection: str) -> CollectionBusy:
    return CollectionBusy(f"Another run is writing collection {collection!r}. Try again when it has ended.")


class WriterLock:
    """A collection's writer lock, which the system frees when the process dies.

    The writer holds two files. Onlookers test only the second, so they never turn a writer away.
    """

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
