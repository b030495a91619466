"""Where a run looks for a reply before it pays: in its own cache, then in the other collections' caches."""

import asyncio
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from graphrag_assets.embeddings.generations import Generations
from graphrag_assets.settings import Settings
from graphrag_assets.store.collection import Collection
from graphrag_assets.store.reply_cache import CacheEntry, ReplyCache
from graphrag_assets.store.siblings import Siblings

_THREADS = 32


class Lookups:
    def __init__(self, cache: ReplyCache) -> None:
        self._cache, self._threads = cache, ThreadPoolExecutor(_THREADS)
        self._siblings: Siblings | None = None
        self._dry = False

    def borrow_from(
        self,
        siblings: Sequence[Collection],
        settings: Settings,
        endpoints: Mapping[str, str],
        generations: Generations,
        dry: bool,
    ) -> None:
        """`endpoints` are this run's, by model. One name can mean another model at another endpoint."""

        def fits(sibling: Collection, entry: CacheEntry) -> bool:
            if entry.kind == "scan":
                return True
            chat_model = next(iter(settings.chat_models), None)
            model = settings.embedding_model if entry.kind == "vector" else chat_model
            if not model:
                return entry.kind == "vector" and not entry.endpoint
            same_server = bool(entry.endpoint) and entry.endpoint == endpoints.get(model)
            return same_server and (entry.kind != "vector" or generations.agrees_with(sibling, assume=dry))

        self._siblings, self._dry = Siblings(siblings, fits) if siblings else None, dry

    async def look_up(self, keys: Sequence[str]) -> dict[str, CacheEntry]:
        """What is borrowed is copied, so each collection can be pruned or dropped without the others."""
        in_thread = partial(asyncio.get_running_loop().run_in_executor, self._threads)
        cache = self._cache
        found = await in_thread(cache.get_many, keys) if cache.is_remote and keys else cache.get_many(keys)
        if self._siblings and (missing := [key for key in keys if key not in found]):
            borrowed = await in_thread(self._siblings.look_up, missing)
            if borrowed and not self._dry:
                cache.put(borrowed)
            found |= borrowed
        return found

    def close(self) -> None:
        self._threads.shutdown(cancel_futures=True)
        if self._siblings:
            self._siblings.close()
