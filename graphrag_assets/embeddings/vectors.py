"""Texts to vectors, each computed or paid for once."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl

from graphrag_assets.context.context import Context
from graphrag_assets.embeddings.local import MINILM, named_embedder
from graphrag_assets.embeddings.quantisation import Codes, from_codes, narrowed, pack, to_codes, unpack
from graphrag_assets.errors import GraphRAGError
from graphrag_assets.llm.attempts import Attempts, QueuedText, next_window
from graphrag_assets.llm.budget import Usage
from graphrag_assets.llm.embedder import Embed, Input, batches, inputs_of, width_of
from graphrag_assets.llm.errors import JobFailed
from graphrag_assets.llm.openai.capabilities import Capabilities
from graphrag_assets.llm.openai.connection import Vectors
from graphrag_assets.store.reply_cache import CacheEntry
from graphrag_assets.tables import VECTOR, content_id

Describe = Callable[[int], tuple[str, str | None]]
_LOCAL_BATCH = 128
_LOCAL: dict[str, Embed | None] = {}
"""By the name in their cache keys. None for one that only the driver runs."""


class _Kept:
    """The vectors that the reply cache has for some texts, from the collection's current embedder."""

    def __init__(self, texts: Sequence[str], embedder: tuple[int, str | None], context: Context) -> None:
        self.texts, self._cache = texts, context.cache
        named = named_embedder(context.settings)
        self.model = context.settings.embedding_model or named or MINILM
        self.identity = (
            context.jobs.run(context.embedders.local_embedder_digest(named)) if named else self.model
        )
        self.embedder = generation, self.fingerprint = embedder
        # The first generation has the keys of the releases that knew no other.
        self._keys = [
            content_id("vector", self.identity, text, *[generation] * bool(generation)) for text in texts
        ]
        self._width = width_of(self.fingerprint) if self.fingerprint else None
        self._found: dict[str, Codes] = {}
        self._entries = context.jobs.run(self._cache.look_up(list(dict.fromkeys(self._keys))))
        missing: dict[str, int] = {}
        for position, key in enumerate(self._keys):
            if key not in self._found and key not in missing:
                entry = self._entries.get(key)
                # Under `refresh` a fingerprint says if another endpoint's vectors hold. A dry run has none.
                entry = self._cache.use(key, entry) if self._cache.dry else entry
                codes = unpack(entry.value) if entry and entry.kind == "vector" else None
                # An earlier release kept vectors of the wrong width before it refused them.
                if codes is not None and self._width in (None, len(codes)):
                    self._found[key] = codes
                else:
                    missing[key] = position
        self.missing = list(missing.values())

    def samples(self) -> dict[str, Vectors]:
        """The shortest text of each width."""
        pairs = sorted(zip(self.texts, self._keys, strict=True), key=lambda pair: -len(pair[0]))
        by_size = {len(self._found[key]): (text, key) for text, key in pairs if key in self._found}
        return {text: from_codes(self._found[key]) for text, key in by_size.values()}

    def queued(self, item: Input) -> QueuedText:
        """Raises JobFailed if batches have tried it often enough."""
        key, cache = self._keys[item.position], self._cache
        made = Attempts.of(self._entries.get(key)).within(cache.build)
        window = next_window(made, item.tokens, cache.client.settings.max_attempts)
        return QueuedText(key, item, len(made), window, self._width and 4 * self._width)

    def is_mixed(self) -> bool:
        return len(set(map(len, self._found.values()))) > 1

    def add(self, positions: Sequence[int], vectors: Vectors, tokens: int = 0) -> None:
        if self._width not in (None, vectors.shape[1]):
            raise GraphRAGError(
                f"{self.model} changed the width of its vectors during the run, so the server means more "
                "than one model by that name. None of the other model's vectors was kept."
            )
        fresh = {self._keys[at]: codes for at, codes in zip(positions, to_codes(vectors), strict=True)}
        share = tokens // len(positions)
        self._cache.keep({key: CacheEntry("vector", pack(codes), share) for key, codes in fresh.items()})
        self._found |= fresh

    async def adopt(self) -> None:
        """Note the cached vectors as used. Those of the same embedder at another endpoint move here."""
        unnoted = {key: self._entries[key] for key in self._found.keys() - self._cache.keys}
        if moved := {key: entry for key, entry in unnoted.items() if not self._cache.use(key, entry)}:
            self._cache.keep(moved)

    def series(self, narrow: bool) -> pl.Series:
        width = max(map(len, self._found.values()), default=0)
        if not width:
            return pl.Series("vector", [None] * len(self._keys), VECTOR)
        present = pl.Series([len(self._found.get(key, ())) == width for key in self._keys])
        codes = np.zeros((len(self._keys), width), np.int16)
        for position in present.arg_true():
            codes[position] = self._found[self._keys[position]]
        rows = pl.Series("vector", from_codes(narrowed(codes) if narrow else codes)).cast(VECTOR)
        return rows if present.all() else pl.select(vector=pl.when(present).then(rows)).to_series()


def embed_texts(
    texts: Sequence[str], describe: Describe, context: Context, narrow: bool = False
) -> pl.Series:
    """A rounded vector for each text, or null where that failed. `narrow` bounds its width."""
    if not texts:
        return pl.Series("vector", [], VECTOR)

    def embedder(samples: Mapping[str, Vectors] | None) -> Any:
        return context.jobs.run(context.embedders.embedder_generation(samples))

    kept, settings = _Kept(texts, embedder(None), context), context.settings
    if settings.embedding_model:
        if not context.cache.dry and (kept.missing or kept.is_mixed() or settings.refresh):
            served = embedder({} if kept.fingerprint else kept.samples())
            kept = kept if served == kept.embedder else _Kept(texts, served, context)
        _from_endpoint(kept, describe, context)
    elif kept.missing:
        _locally(kept, context)
    context.jobs.run(kept.adopt())
    context.diagnostics.notes |= {"embedding_model": kept.model, "embedded": len(kept.missing)}
    if kept.fingerprint:
        context.diagnostics.notes["embedder_fingerprint"] = kept.fingerprint
    return kept.series(narrow)


def _locally(kept: _Kept, context: Context) -> None:
    async def add(positions: Sequence[int], vectors: Vectors) -> None:
        kept.add(positions, vectors)

    name = named_embedder(context.settings)
    if kept.identity not in _LOCAL:
        # From the driver, since a worker may reach neither the hub nor its cache.
        _LOCAL[kept.identity] = context.jobs.run(context.embedders.local_embedder(name))
    embedder = _LOCAL[kept.identity]
    context.progress.expect(len(kept.missing))
    for start in range(0, len(kept.missing), _LOCAL_BATCH):
        positions = kept.missing[start : start + _LOCAL_BATCH]
        texts = [kept.texts[at] for at in positions]
        if embedder:
            vectors = embedder(texts, context.threads)
        else:
            assert name
            vectors = context.jobs.run(context.embedders.embed_locally(name, texts))
        context.jobs.run(add(positions, vectors))
        context.progress.advance(len(positions))


def _from_endpoint(kept: _Kept, describe: Describe, context: Context) -> None:
    def deliver(positions: Sequence[int], vectors: Vectors | JobFailed, tokens: int) -> None:
        if isinstance(vectors, JobFailed):
            context.jobs.failed(*describe(positions[0]), vectors)
        else:
            kept.add(positions, vectors, tokens)
        context.progress.advance(len(positions))

    async def send(batch: list[Input]) -> None:
        await context.cache.client.embedder.send(batch, deliver)

    async def enqueue() -> None:
        queued = []
        for item in inputs:
            try:
                queued.append(kept.queued(item))
            except JobFailed as error:
                deliver([item.position], error, 0)
        context.cache.enqueue(queued)

    context.progress.expect(len(kept.texts))
    context.progress.advance(len(kept.texts) - len(kept.missing))
    inputs = inputs_of({position: kept.texts[position] for position in kept.missing}, context.counter)
    if context.cache.dry:
        for batch in batches(inputs, context.settings, Capabilities()):
            context.cache.owe("embed", Usage(1, sum(item.tokens for item in batch)))
            context.progress.advance(len(batch))
    elif context.cache.enqueues and context.settings.batch_embeddings:
        context.jobs.run(enqueue())
    elif inputs:
        context.jobs.concurrently(context.cache.client.embedder.batches(inputs), send)
