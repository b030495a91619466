"""What one run's stages share to reach a model: an event loop, the client, the reply cache and the cluster."""

import asyncio
import logging
from collections.abc import Callable, Coroutine
from typing import Any, TypeVar

from graphrag_assets.cluster.connection import Cluster
from graphrag_assets.embeddings.generations import Generations
from graphrag_assets.errors import GraphRAGError
from graphrag_assets.llm.budget import Usage
from graphrag_assets.llm.client import Client
from graphrag_assets.llm.fanout import Fanout
from graphrag_assets.llm.openai.dialect import dump_dialects, load_dialects
from graphrag_assets.llm.transport import Transport
from graphrag_assets.settings import Settings
from graphrag_assets.store.collection import Collection
from graphrag_assets.store.reply_cache import ReplyCache
from graphrag_assets.text.tokens import TokenCounter

T = TypeVar("T")
_DRAIN_SECONDS = 20


class Engine:
    def __init__(
        self,
        settings: Settings,
        counter: TokenCounter | None = None,
        ledger: ReplyCache | None = None,
        *,
        on_usage: Callable[[str, Usage], None] | None = None,
        transport: Transport | None = None,
        dry: bool = False,
        collection: Collection | None = None,
    ) -> None:
        self.collection = collection
        self.warnings: list[str] = []
        self.reply_cache = ledger or ReplyCache()
        self.cluster = Cluster(settings.ray_address)
        self.dry = dry
        self.client = Client(
            settings,
            counter,
            transport or Fanout(self.cluster, settings.workers),
            on_usage,
            dialects=load_dialects(
                collection.recall("dialects") if collection and not settings.refresh else {}
            ),
            on_learnt=self._remember_dialects,
            on_warning=self._warn,
            before_chat=self._check_embedder if settings.embedding_model else None,
        )
        self.generations = Generations(self.client, collection)
        self._runner = asyncio.Runner()

    def run(self, coroutines: list[Coroutine[Any, Any, T]]) -> None:
        """Run them all. The first error ends the rest."""

        async def together() -> None:
            tasks = [asyncio.create_task(coroutine) for coroutine in coroutines]
            try:
                await asyncio.gather(*tasks)
            except GraphRAGError as error:
                await self.client.drain(error, _DRAIN_SECONDS)
                raise
            finally:
                for task in tasks:
                    task.cancel()
                await asyncio.gather(*tasks, return_exceptions=True)

        if coroutines:
            self._runner.run(together())

    def close(self) -> None:
        try:
            self._runner.run(self.client.close())
            self._runner.close()
        finally:
            self.cluster.stop()
            self.reply_cache.close()

    async def _check_embedder(self) -> None:
        """An embedder that will not do is found before any chat call is paid for."""
        await self.generations.check()

    def _remember_dialects(self) -> None:
        if self.collection and not self.dry:
            self.collection.remember("dialects", dump_dialects(self.client.dialects))

    def _warn(self, message: str) -> None:
        if message not in self.warnings:
            self.warnings.append(message)
            # At once as well: on a slow server the summary may be hours away.
            logging.getLogger("graphrag_assets").warning(message)
