"""Which embedder a model's name stands for, so that the vectors of two are never mixed.

Each embedder that a collection has met under one name is a generation, known by the fingerprint of its
vector for a known text. Kept vectors are keyed by generation.
"""

import asyncio
from collections.abc import Mapping
from functools import cached_property

from pydantic import BaseModel

from graphrag_assets.errors import GraphRAGError, fix
from graphrag_assets.llm.client import Client
from graphrag_assets.llm.embedder import KNOWN_TEXT, fingerprint_of, same_embedder
from graphrag_assets.llm.errors import JobFailed
from graphrag_assets.llm.openai.connection import Vectors
from graphrag_assets.store.collection import Collection


class _History(BaseModel):
    fingerprints: list[str | None] = [None]
    """None: that generation has no vectors yet, or only those of a release that took no fingerprint."""
    current: int = 0


class Generations:
    def __init__(self, client: Client, collection: Collection | None) -> None:
        self._client, self._collection = client, collection
        self._model = client.settings.embedding_model
        self._served: str | GraphRAGError | None = None
        self._checking = asyncio.Lock()
        self._agrees: dict[tuple[str, int, str], bool] = {}

    @property
    def current(self) -> int:
        return self._history.current

    @property
    def fingerprint(self) -> str | None:
        return self._history.fingerprints[self.current]

    def agrees_with(self, other: Collection, assume: bool) -> bool:
        """Whether its vectors of this generation are this embedder's. `assume` is for one not yet asked."""
        if not (ours := self.fingerprint):
            return assume
        if (asked := (other.name, self.current, ours)) not in self._agrees:
            known = _History.model_validate(other.recall(f"embedder {self._model}") or {}).fingerprints
            theirs = known[self.current] if self.current < len(known) else None
            self._agrees[asked] = bool(theirs and same_embedder(ours, theirs))
        return self._agrees[asked]

    async def check(self) -> str:
        """The fingerprint of the embedder that is served now. The server is asked once in a run."""
        async with self._checking:
            if self._served is None:
                try:
                    self._served = fingerprint_of((await self._embed([KNOWN_TEXT]))[0])
                    if self.fingerprint and not same_embedder(self.fingerprint, self._served):
                        self._require_refresh()
                    if not self._has_embedded():
                        await self._client.embedder.probe()
                except GraphRAGError as error:
                    self._served = error
        if isinstance(self._served, GraphRAGError):
            raise self._served
        return self._served

    async def settle(self, samples: Mapping[str, Vectors]) -> None:
        """Make the served embedder's generation the current one, before any of its vectors is kept.

        `samples` are kept vectors by their texts, which stand in for a fingerprint that was never taken.
        """
        served, history = await self.check(), self._history
        if self.fingerprint and same_embedder(self.fingerprint, served):
            return
        if not self.fingerprint and (not samples or await self._gives_any(samples)):
            history.fingerprints[history.current] = served
        else:
            self._require_refresh()
            met = (
                n for n, known in enumerate(history.fingerprints) if known and same_embedder(known, served)
            )
            history.current = next(met, len(history.fingerprints))
            if history.current == len(history.fingerprints):
                history.fingerprints.append(served)
        if self._collection:
            self._collection.remember(f"embedder {self._model}", history.model_dump())

    @cached_property
    def _history(self) -> _History:
        kept = self._collection and self._collection.recall(f"embedder {self._model}")
        return _History.model_validate(kept or {})

    def _has_embedded(self) -> bool:
        """Then the model has done the whole job before, and an update need not pay for probes."""
        staged = self._collection.staged("embeddings") if self._collection else None
        return bool(staged and staged.notes.get("embedding_model") == self._model)

    async def _gives_any(self, samples: Mapping[str, Vectors]) -> bool:
        pairs = zip(samples.values(), await self._embed(list(samples)), strict=True)
        return any(same_embedder(fingerprint_of(kept), fingerprint_of(fresh)) for kept, fresh in pairs)

    async def _embed(self, texts: list[str]) -> Vectors:
        try:
            return await self._client.embedder.embed(texts)
        except JobFailed as fault:
            raise GraphRAGError(f"{self._model} could not embed a test text: {fault}.") from None

    def _require_refresh(self) -> None:
        if not self._client.settings.refresh:
            raise GraphRAGError(
                f"{self._model} now gives other vectors than those that this collection holds, so the server "
                f"means another model by that name. "
                + fix("Serve the old one, or index with {refresh=True} to embed everything again.")
            )
