"""The open index of each collection, kept in step with the store by threads of its own."""

import gc
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import count

from graphrag_assets.errors import GraphRAGError, UsageError, as_flag, worded
from graphrag_assets.server.errors import log
from graphrag_assets.server.index import ServedIndex
from graphrag_assets.store.store import Store

POLL_SECONDS = 1.0
_LONGEST_RETRY_SECONDS = 30
_OPENING_AT_ONCE = 4
_POLLS_FOR_A_SWEEP = 30
_STALE_SECONDS = 10
"""A poll of a store that does not answer takes a minute to fail."""


@dataclass
class Entry:
    published: str
    """The snapshot that the store named last."""
    index: ServedIndex | None = None
    """A request takes this once, and so finishes on one snapshot."""
    opening: bool = False
    failures: int = 0
    retry_at: float = 0
    tried: threading.Event = field(default_factory=threading.Event)

    @property
    def is_current(self) -> bool:
        return bool(self.index and self.index.snapshot == self.published)


class Registry:
    """Its threads are daemons, so that a store that does not answer cannot keep the process from ending."""

    def __init__(self, store: Store, open_index: Callable[[str], ServedIndex], only: Sequence[str]) -> None:
        self.entries: dict[str, Entry] = {}
        self._store, self._open_index, self._only = store, open_index, only
        self._stopped = threading.Event()
        self._openers = threading.Semaphore(_OPENING_AT_ONCE)
        self._retired = self._has_failed = False
        self._polled_at = time.monotonic()

    @property
    def is_stale(self) -> bool:
        """Whether the store cannot be read, so that it may have newer snapshots than the open ones."""
        return self._has_failed or time.monotonic() > self._polled_at + _STALE_SECONDS

    def start(self) -> None:
        """Returns once every collection has been opened, or has failed to."""
        self._poll()
        for entry in self.entries.values():
            entry.tried.wait()
        self._polled_at = time.monotonic()
        threading.Thread(target=self._watch, name="graphrag-watch", daemon=True).start()

    def stop(self) -> None:
        self._stopped.set()

    def _watch(self) -> None:
        polls = count(1)
        while not self._stopped.wait(POLL_SECONDS):
            try:
                self._poll()
                if next(polls) % _POLLS_FOR_A_SWEEP == 0:
                    # For a store on S3, this erases the copies of what was pruned or dropped.
                    with suppress(UsageError):
                        self._store.require()
            except Exception as error:
                if not self._has_failed:
                    log.warning("The store cannot be read, so the open snapshots stay in use: %s", error)
                self._has_failed = True
            else:
                if self._has_failed:
                    log.info("The store can be read again.")
                self._has_failed, self._polled_at = False, time.monotonic()
            if self._retired:
                # An index is a few objects that hold much memory, which the collector does not see.
                self._retired = False
                gc.collect()

    def _poll(self) -> None:
        entries = {}
        for name, history in sorted(self._store.histories().items()):
            if self._only and name not in self._only:
                continue
            entry = entries[name] = self.entries.get(name) or Entry(history.current)
            if entry.published != history.current:
                entry.published, entry.failures, entry.retry_at = history.current, 0, 0
            if not (entry.opening or entry.is_current) and time.monotonic() >= entry.retry_at:
                entry.opening = True
                threading.Thread(target=self._open, args=(name, entry), daemon=True).start()
        for name in self.entries.keys() - entries.keys():
            log.info("Collection %r is gone from the store.", name)
            self._retired = True
        self.entries = entries

    def _open(self, name: str, entry: Entry) -> None:
        try:
            with self._openers:
                index = self._open_index(name)
        except Exception as error:
            if not entry.failures:
                kept = f", so snapshot {entry.index.snapshot} stays in use" if entry.index else ""
                expected = isinstance(error, GraphRAGError | OSError)
                cause = worded(str(error), as_flag)
                log.error("Collection %r cannot be opened%s: %s", name, kept, cause, exc_info=not expected)
            entry.retry_at = time.monotonic() + min(POLL_SECONDS * entry.failures, _LONGEST_RETRY_SECONDS)
            entry.failures += 1
        else:
            earlier, entry.index, entry.failures = entry.index, index, 0
            self._retired |= earlier is not None
            log.info("Collection %r is at snapshot %s.", name, index.snapshot)
        finally:
            entry.opening = False
            entry.tried.set()
