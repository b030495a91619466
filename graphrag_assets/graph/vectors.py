"""Texts to vectors, each computed or paid for once."""

import os
from collections.abc import Callable, Iterator, Sequence

import numpy as np
import polars as pl

from graphrag_assets.errors import GraphRAGError
from graphrag_assets.llm.endpoint import Vectors
from graphrag_assets.llm.faults import JobFailed
from graphrag_assets.llm.minilm import MINILM, MiniLM, load_minilm
from graphrag_assets.llm.spending import Usage
from graphrag_assets.store.ledger import Entry
from graphrag_assets.tables import VECTOR, content_id
from graphrag_assets.work import Work

Describe = Callable[[int], tuple[str, str | None]]
_LOCAL_CHARACTERS_PER_SECOND = 40_000
_LONGEST_INPUT, _BATCH_INPUTS, _BATCH_TOKENS = 7000, 256, 30_000
_BATCH_ATTEMPTS = 2


def embed_texts(texts: Sequence[str], describe: Describe, work: Work) -> pl.Series:
    """A vector for each text, or null where that failed."""
    model = work.settings.embedding_model or MINILM
    keys = [content_id("vector", model, text) for text in texts]
    found: dict[str, bytes] = {}
    missing: dict[str, int] = {}
    for position, key in enumerate(keys):
        if key not in found and key not in missing:
            if entry := work.once.recall(key):
                found[key] = entry.value
            else:
                missing[key] = position

    def keep(positions: Sequence[int], vectors: Vectors, tokens: int = 0) -> None:
        entries = {
            keys[position]: Entry("vector", vector.astype("<f4").tobytes(), tokens // len(positions))
            for position, vector in zip(positions, vectors, strict=True)
        }
        work.once.keep(entries)
        found.update((key, entry.value) for key, entry in entries.items())

    work.notes |= {"embedding_model": model, "embedded": len(missing)}
    if work.settings.embedding_model:
        _from_endpoint(texts, list(missing.values()), keep, describe, work)
    elif missing:
        wanted = [(position, texts[position]) for position in missing.values()]
        seconds = sum(len(text) for _, text in wanted) / _LOCAL_CHARACTERS_PER_SECOND
        for batch, vectors in work.spread(_embed_locally, load_minilm(), wanted, seconds, threaded=True):
            keep([position for position, _ in batch], vectors)
    return _series([found.get(key) for key in keys], model)


def _embed_locally(minilm: MiniLM, batch: Sequence[tuple[int, str]]) -> Vectors:
    # Ray sets this to the cores that it gave the task.
    threads = os.environ.get("OMP_NUM_THREADS", "")
    return minilm.embed(
        [text for _, text in batch], int(threads) if threads.isdigit() else os.cpu_count() or 1
    )


def _from_endpoint(
    texts: Sequence[str],
    positions: list[int],
    keep: Callable[[Sequence[int], Vectors, int], None],
    describe: Describe,
    work: Work,
) -> None:
    async def send(batch: list[tuple[int, str, int]]) -> None:
        try:
            if work.engine.dry:
                raise work.once.owe("embed", Usage(1, sum(tokens for _, _, tokens in batch)))
            attempts = _BATCH_ATTEMPTS if len(batch) > 1 else None
            vectors, usage = await work.engine.client.embed([text for _, text, _ in batch], attempts)
            keep([position for position, _, _ in batch], vectors, usage.prompt_tokens)
        except JobFailed as fault:
            if len(batch) > 1 and not work.engine.dry:
                # One bad input fails its whole request, so halve until it stands alone.
                await send(batch[: len(batch) // 2])
                return await send(batch[len(batch) // 2 :])
            work.job_failed(*describe(batch[0][0]), fault)
        return work.advance(len(batch))

    work.expect(len(texts))
    work.advance(len(texts) - len(positions))
    work.concurrently(list(_batches(texts, positions, work)), send)


def _batches(texts: Sequence[str], positions: list[int], work: Work) -> Iterator[list[tuple[int, str, int]]]:
    batch: list[tuple[int, str, int]] = []
    quota, budget = work.settings.tokens_per_minute or np.inf, work.settings.max_tokens or np.inf
    # A second of the quota, and little enough of the budget for every run to get somewhere.
    total, most = 0, min(_BATCH_TOKENS, quota / 60, budget / 4)
    for position in positions:
        text = texts[position].strip() or "-"
        if (tokens := work.counter.count(text)) > _LONGEST_INPUT:
            text, tokens = work.counter.clip(text, _LONGEST_INPUT), _LONGEST_INPUT
        if batch and (len(batch) == _BATCH_INPUTS or total + tokens > most):
            yield batch
            batch, total = [], 0
        batch.append((position, text, tokens))
        total += tokens
    if batch:
        yield batch


def _series(vectors: Sequence[bytes | None], model: str) -> pl.Series:
    sizes = {len(vector) for vector in vectors if vector}
    if len(sizes) > 1:
        raise GraphRAGError(
            f"{model} has given vectors of different widths, so the server now means another model by that "
            "name. Pass the new model under another name with --embedding-model."
        )
    if not sizes:
        return pl.Series("vector", [None] * len(vectors), VECTOR)
    blank = bytes(sizes.pop())
    matrix = np.frombuffer(b"".join(vector or blank for vector in vectors), "<f4").reshape(len(vectors), -1)
    present = pl.Series([vector is not None for vector in vectors])
    return pl.select(vector=pl.when(present).then(pl.Series(matrix).cast(VECTOR))).to_series()
