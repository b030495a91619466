"""The reply caches of a store's other collections, so that none pays for what another has."""

import sqlite3
import threading
from collections.abc import Callable, Sequence
from contextlib import nullcontext, suppress

from graphrag_assets.errors import GraphRAGError
from graphrag_assets.store.collection import Collection
from graphrag_assets.store.reply_cache import CacheEntry, ReplyCache

# A sibling's trouble costs at most the price of the replies that it would have lent.
_TROUBLE = (GraphRAGError, OSError, sqlite3.Error, ValueError, TypeError)


class Siblings:
    """They are opened at the first miss, and only read."""

    def __init__(
        self, collections: Sequence[Collection], fits: Callable[[Collection, CacheEntry], bool]
    ) -> None:
        self._collections, self._fits = collections, fits
        self._caches: dict[str, ReplyCache | None] = {}
        self._one_at_a_time = threading.Lock()

    def look_up(self, keys: Sequence[str]) -> dict[str, CacheEntry]:
        found: dict[str, CacheEntry] = {}
        for sibling in self._collections:
            with suppress(*_TROUBLE):
                if (missing := [key for key in keys if key not in found]) and (cache := self._cache(sibling)):
                    # From Python 3.12, threads that share an SQLite connection spoil each other's queries.
                    with nullcontext() if cache.is_remote else self._one_at_a_time:
                        held = cache.get_many(missing)
                    found |= {key: entry for key, entry in held.items() if self._fits(sibling, entry)}
        return found

    def close(self) -> None:
        for cache in filter(None, self._caches.values()):
            cache.close()

    def _cache(self, sibling: Collection) -> ReplyCache | None:
        with self._one_at_a_time:
            if sibling.name not in self._caches:
                self._caches[sibling.name] = None
                self._caches[sibling.name] = sibling.open_cache(read_only=True)
            return self._caches[sibling.name]
