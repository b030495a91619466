"""Texts to vectors, each computed or paid for once."""

import os
from collections.abc import Callable, Sequence

import numpy as np
import polars as pl

from graphrag_assets.embeddings.minilm import MINILM, MiniLM, load_minilm
from graphrag_assets.errors import GraphRAGError
from graphrag_assets.llm.budget import Usage
from graphrag_assets.llm.embedder import Input, batches, inputs_of, width_of
from graphrag_assets.llm.errors import JobFailed
from graphrag_assets.llm.openai.connection import Vectors
from graphrag_assets.llm.openai.dialect import Dialect
from graphrag_assets.store.reply_cache import CacheEntry
from graphrag_assets.tables import VECTOR, content_id
from graphrag_assets.work import Work

Describe = Callable[[int], tuple[str, str | None]]
_LOCAL_CHARACTERS_PER_SECOND = 40_000


class _Kept:
    """The vectors that the reply cache has for some texts, from the collection's current embedder."""

    def __init__(self, texts: Sequence[str], work: Work) -> None:
        self.texts, self._work = texts, work
        self.model = work.settings.embedding_model or MINILM
        generations = work.engine.generations
        self.fingerprint = generations.fingerprint
        # The first generation has the keys of the releases that knew no other.
        generation = [generations.current] if generations.current else []
        self._keys = [content_id("vector", self.model, text, *generation) for text in texts]
        self._size = 4 * width_of(self.fingerprint) if self.fingerprint else None
        self._found: dict[str, bytes] = {}
        # Under `refresh` a fingerprint says if another endpoint's vectors still hold. A dry run has none.
        look_up = work.once.recall if work.engine.dry else work.engine.reply_cache.get
        missing: dict[str, int] = {}
        for position, key in enumerate(self._keys):
            if key not in self._found and key not in missing:
                entry = look_up(key)
                # An earlier release kept vectors of the wrong width before it refused them.
                if entry and self._size in (None, len(entry.value)):
                    self._found[key] = entry.value
                else:
                    missing[key] = position
        self.missing = list(missing.values())

    def samples(self) -> dict[str, Vectors]:
        """The shortest text of each width."""
        pairs = sorted(zip(self.texts, self._keys, strict=True), key=lambda pair: -len(pair[0]))
        by_size = {len(self._found[key]): (text, key) for text, key in pairs if key in self._found}
        return {text: np.frombuffer(self._found[key], "<f4") for text, key in by_size.values()}

    def is_mixed(self) -> bool:
        return len(set(map(len, self._found.values()))) > 1

    def add(self, positions: Sequence[int], vectors: Vectors, tokens: int = 0) -> None:
        if self._size not in (None, 4 * vectors.shape[1]):
            raise GraphRAGError(
                f"{self.model} changed the width of its vectors during the run, so the server means more "
                "than one model by that name. None of the other model's vectors was kept."
            )
        entries = {
            self._keys[position]: CacheEntry(
                "vector", vector.astype("<f4").tobytes(), tokens // len(positions)
            )
            for position, vector in zip(positions, vectors, strict=True)
        }
        self._work.once.keep(entries)
        self._found.update((key, entry.value) for key, entry in entries.items())

    def use(self) -> pl.Series:
        once = self._work.once
        for key in self._found.keys() - once.keys:
            if not once.recall(key) and (entry := once.reply_cache.get(key)):
                once.keep({key: entry})
        size = max(map(len, self._found.values()), default=0)
        vectors = [self._found.get(key, b"") for key in self._keys]
        if not size:
            return pl.Series("vector", [None] * len(vectors), VECTOR)
        matrix = np.frombuffer(b"".join(vector.ljust(size, b"\0") for vector in vectors), "<f4")
        rows = pl.Series(matrix.reshape(len(vectors), -1)).cast(VECTOR)
        present = pl.Series([len(vector) == size for vector in vectors])
        return pl.select(vector=pl.when(present).then(rows)).to_series()


def embed_texts(texts: Sequence[str], describe: Describe, work: Work) -> pl.Series:
    """A vector for each text, or null where that failed."""
    kept, engine = _Kept(texts, work), work.engine
    if work.settings.embedding_model:
        if not engine.dry and (kept.missing or kept.is_mixed() or (texts and work.settings.refresh)):
            before = engine.generations.current, kept.fingerprint
            engine.run([engine.generations.settle({} if kept.fingerprint else kept.samples())])
            if before != (engine.generations.current, engine.generations.fingerprint):
                kept = _Kept(texts, work)
        _from_endpoint(kept, describe, work)
    elif kept.missing:
        wanted = [(position, texts[position]) for position in kept.missing]
        seconds = sum(len(text) for _, text in wanted) / _LOCAL_CHARACTERS_PER_SECOND
        for batch, vectors in work.spread(_embed_locally, load_minilm(), wanted, seconds, threaded=True):
            kept.add([position for position, _ in batch], vectors)
    work.notes |= {"embedding_model": kept.model, "embedded": len(kept.missing)}
    if kept.fingerprint:
        work.notes["embedder_fingerprint"] = kept.fingerprint
    return kept.use()


def _embed_locally(minilm: MiniLM, batch: Sequence[tuple[int, str]]) -> Vectors:
    # Ray sets this to the cores that it gave the task.
    threads = os.environ.get("OMP_NUM_THREADS", "")
    return minilm.embed(
        [text for _, text in batch], int(threads) if threads.isdigit() else os.cpu_count() or 1
    )


def _from_endpoint(kept: _Kept, describe: Describe, work: Work) -> None:
    def deliver(positions: Sequence[int], vectors: Vectors | JobFailed, tokens: int) -> None:
        if isinstance(vectors, JobFailed):
            work.job_failed(*describe(positions[0]), vectors)
        else:
            kept.add(positions, vectors, tokens)
        work.advance(len(positions))

    async def send(batch: list[Input]) -> None:
        await work.engine.client.embedder.send(batch, deliver)

    work.expect(len(kept.texts))
    work.advance(len(kept.texts) - len(kept.missing))
    inputs = inputs_of({position: kept.texts[position] for position in kept.missing}, work.counter)
    if work.engine.dry:
        for batch in batches(inputs, work.settings, Dialect()):
            work.once.owe("embed", Usage(1, sum(item.tokens for item in batch)))
            work.advance(len(batch))
    elif inputs:
        work.concurrently(work.engine.client.embedder.batches(inputs), send)
