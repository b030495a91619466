"""A store's other collections: the replies that they can lend, and the erased documents that they hold."""

import sqlite3
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext, suppress

import polars as pl

from graphrag_assets.errors import GraphRAGError
from graphrag_assets.store.collection import Collection
from graphrag_assets.store.files import UNREADABLE
from graphrag_assets.store.reply_cache import CacheEntry, ReplyCache
from graphrag_assets.store.snapshot import Output, Snapshot
from graphrag_assets.store.store import Store
from graphrag_assets.tables import DOCUMENTS, content_id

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


def copies_of(
    store: Store, collection: Collection, erased: Sequence[Snapshot], kept: Sequence[Snapshot]
) -> dict[str, list[str]]:
    """By sibling, its documents that only the erased snapshots have, in any snapshot or unfinished run.

    A copy has the same text, or is another version of a document that is gone from the same source.
    """
    if not (erased and (siblings := store.siblings(collection.name))):
        return {}
    before, after = (list(_documents(collection, snapshots)) for snapshots in (erased, kept))
    texts = {text for *_, text in before} - {text for *_, text in after}
    staying = {name for _, name, _ in after}
    places = {(source, name) for source, name, _ in before if name not in staying}
    copies, histories = {}, store.histories()
    for sibling in siblings if texts else ():
        snapshots = sibling.readable(histories[sibling.name].snapshots if sibling.name in histories else [])
        held = _documents(sibling, snapshots, sibling.staged(DOCUMENTS.name))
        copies[sibling.name] = sorted(
            {n for source, n, text in held if text in texts or (source, n) in places}
        )
    return {name: documents for name, documents in copies.items() if documents}


def _documents(
    collection: Collection, snapshots: Sequence[Snapshot], staged: Output | None = None
) -> Iterator[tuple[object, str, str]]:
    """The source, the id and a hash of the text of each. Damage does not hold up an erasure."""
    outputs = [(s.manifest.settings.get("source"), s.manifest.outputs[DOCUMENTS.name]) for s in snapshots]
    outputs += [(None, staged)] if staged else []
    for source, part in {
        (source, part) for source, output in outputs for part in output.parts(DOCUMENTS.name)
    }:
        with suppress(*UNREADABLE, *_TROUBLE):
            rows = pl.read_parquet(collection.parts.get(part), columns=["id", "text"])
            yield from (
                (source or collection.name, name, content_id(text)) for name, text in rows.iter_rows()
            )
