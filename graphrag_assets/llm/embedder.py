"""A hosted embedder: texts go in requests that the server takes, and its limits are learnt once."""

import base64
import hashlib
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from graphrag_assets.llm.errors import Forbidden, JobFailed, NoAnswer, Rejected, TooLarge, TransientError
from graphrag_assets.llm.openai.capabilities import Capabilities, stated_limit
from graphrag_assets.llm.openai.connection import Vectors
from graphrag_assets.llm.retries import Retrier
from graphrag_assets.llm.transport import ModelRequest
from graphrag_assets.nlp.tokens import TokenCounter
from graphrag_assets.settings import Settings

KNOWN_TEXT = "A ferry with 12 passengers left the harbour at dawn."
"""Stores hold the fingerprint of this text's vector, so it must never change."""
# OpenAI's embedders read 8,192 tokens, and our count may be lower than theirs.
_LONGEST_INPUT = 7000
# A request holds at most so many texts, until the server shows a lower limit.
_BATCH_INPUTS = 256
# And so many tokens.
_BATCH_TOKENS = 30_000
# A server that refuses a shorter text than this does not refuse it for its length.
_SHORTEST_WINDOW = 48
# A request of several texts is split after so many errors, since one of its texts may be the cause.
_BATCH_ATTEMPTS = 2
# Stores hold fingerprints of this width.
_FINGERPRINT_WIDTH = 64
# One model on other hardware, or quantised, stays above this; two models do not come near.
_SAME_EMBEDDER = 0.97


@dataclass(frozen=True)
class Input:
    position: int
    text: str
    tokens: int


Deliver = Callable[[Sequence[int], Vectors | JobFailed, int], None]
"""Told some positions, their vectors or why they have none, and the tokens paid."""
Embed = Callable[[Sequence[str], int], Vectors]
"""A local embedder: it takes the texts, and how many threads it may use."""


class EmbedderPort(Protocol):
    """What a shard asks the driver, which alone can reach the collection and the model hub."""

    async def embedder_generation(
        self, samples: Mapping[str, Vectors] | None, /
    ) -> tuple[int, str | None]: ...

    async def local_embedder_digest(self, name: str, /) -> str: ...

    async def local_embedder(self, name: str | None, /) -> Embed | None: ...

    async def embed_locally(self, name: str, texts: Sequence[str], /) -> Vectors: ...


class Embedder:
    def __init__(self, retrier: Retrier, settings: Settings, counter: TokenCounter) -> None:
        self._retrier, self._sender = retrier, retrier.sender
        self._settings, self._counter = settings, counter

    async def embed(self, texts: Sequence[str]) -> Vectors:
        """Rows of unit length. Raises JobFailed if any text has none."""
        rows: dict[int, Vectors] = {}

        def deliver(positions: Sequence[int], vectors: Vectors | JobFailed, _: int) -> None:
            if isinstance(vectors, JobFailed):
                raise vectors
            rows.update(zip(positions, vectors, strict=True))

        await self.send(inputs_of(dict(enumerate(texts)), self._counter), deliver)
        return np.stack([rows[position] for position in range(len(texts))])

    def batches(self, inputs: Sequence[Input]) -> list[list[Input]]:
        return list(batches(inputs, self._settings, self._sender.capabilities))

    async def probe(self) -> None:
        """Meet the server's limits with a long input and a full batch, unless that has been done."""
        # Under a small budget the first real batches find them.
        if self._sender.capabilities.probed or (self._settings.max_tokens or math.inf) < _BATCH_TOKENS:
            return
        size = min(self._settings.unit_size, _LONGEST_INPUT)
        long = self._counter.clip(f"{KNOWN_TEXT} " * (size // 8), size)
        for texts in ([long], ["a"] * _BATCH_INPUTS):
            await self.send(inputs_of(dict(enumerate(texts)), self._counter), lambda *_: None, probing=True)
        self._sender.learn(Capabilities(probed=True))

    async def send(self, inputs: Sequence[Input], deliver: Deliver, probing: bool = False) -> bool:
        """True if every input got its vector. One bad input does not take the others with it."""
        whole, capabilities = True, self._sender.capabilities
        for batch in self.batches(inputs):
            if self._sender.capabilities != capabilities:
                whole &= await self.send(batch, deliver, probing)
                continue
            try:
                vectors, tokens = await self._request(batch, capabilities.input_tokens, probing)
            except JobFailed as error:
                recover = self._in_parts if len(batch) > 1 else self._in_windows
                whole &= await recover(batch, error, deliver, probing)
            else:
                deliver([item.position for item in batch], vectors, tokens)
        return whole

    async def _in_parts(self, batch: list[Input], error: JobFailed, deliver: Deliver, probing: bool) -> bool:
        before, may_be_limit = self._sender.capabilities, _may_be_limit(error, probing)
        stated = stated_limit(str(error), 8, len(batch)) if may_be_limit and not before.probed else None
        size = stated or -(-len(batch) // 2)
        parts = [batch[start : start + size] for start in range(0, len(batch), size)]
        whole = all([await self.send(part, deliver, probing) for part in parts])
        if whole and may_be_limit and self._sender.capabilities.input_tokens == before.input_tokens:
            # No one input caused it, so it was their number; or, if that has been tried, their sum.
            tokens = max(sum(item.tokens for item in part) for part in parts)
            self._sender.learn(
                Capabilities(batch_tokens=tokens) if before.probed else Capabilities(batch_inputs=size)
            )
        return whole

    async def _in_windows(
        self, batch: list[Input], error: JobFailed, deliver: Deliver, probing: bool
    ) -> bool:
        [item] = batch
        limit = item.tokens
        while shorter := shorter_window(error, limit, probing):
            limit = shorter
            try:
                vectors, tokens = await self._request(batch, limit, probing)
            except JobFailed as again:
                error = again
            else:
                self._sender.learn(Capabilities(input_tokens=limit))
                deliver([item.position], vectors, tokens)
                return True
        deliver([item.position], error, 0)
        return False

    async def _request(self, batch: list[Input], limit: int | None, probing: bool) -> tuple[Vectors, int]:
        """A text that is over the limit gets the mean of its windows, so that all of it can be found."""
        windows = windows_of(batch, limit, self._counter)
        # A limit is remembered, so a probe must not take a transient error for one.
        attempts = 3 * _BATCH_ATTEMPTS if probing else _BATCH_ATTEMPTS if len(batch) > 1 else None
        parts, tokens = [], 0
        for part in self.batches(windows):
            response, usage = await self._retrier.send(embedding_request(self._settings, part, attempts))
            assert response.vectors is not None
            parts.append(unit_rows(response.vectors))
            tokens += usage.prompt_tokens
        return pooled(np.concatenate(parts), [(w.position, w.tokens) for w in windows], len(batch)), tokens


def embedding_request(
    settings: Settings, inputs: Sequence[Input], attempts: int | None = None
) -> ModelRequest:
    texts = [item.text for item in inputs]
    body = {"model": settings.embedding_model, "input": texts, "encoding_format": "base64"}
    return ModelRequest(body, sum(item.tokens for item in inputs), attempts=attempts)


def windows_of(batch: Sequence[Input], limit: int | None, counter: TokenCounter) -> list[Input]:
    """Each has the position of its text in the batch."""
    windows = []
    for position, item in enumerate(batch):
        rest, tokens = item.text, item.tokens
        while limit and tokens > limit:
            even = tokens // -(-tokens // limit)
            start = counter.clip(rest, min(limit, even + limit // 10)) or rest[:1]
            if (blank := start.rfind(" ")) > len(start) // 2:
                start = start[:blank]
            windows.append(Input(position, start, counter.count(start)))
            rest = rest[len(start) :].lstrip()
            tokens = counter.count(rest)
        if rest:
            windows.append(Input(position, rest, tokens))
    return windows


def pooled(vectors: Vectors, windows: Sequence[tuple[int, int]], texts: int) -> Vectors:
    """A vector for each text. `windows` gives each row's text, by position, and its tokens."""
    if len(vectors) == texts:
        return vectors
    sums = np.zeros((texts, vectors.shape[1]), np.float32)
    for (position, tokens), vector in zip(windows, vectors, strict=True):
        sums[position] += tokens * vector
    return unit_rows(sums)


def shorter_window(error: JobFailed, limit: int, probing: bool = False) -> int | None:
    """What to try after an input of so many tokens met this error, if its length may be the cause."""
    if not _may_be_limit(error, probing) or limit < 2 * _SHORTEST_WINDOW:
        return None
    # The server counts in its own tokens, which may be smaller than ours.
    stated = stated_limit(str(error), limit // 8, limit)
    return max(stated * 3 // 4 if stated else limit // 2, _SHORTEST_WINDOW)


def inputs_of(texts: dict[int, str], counter: TokenCounter) -> list[Input]:
    inputs = []
    for position, given in texts.items():
        text = given.strip() or "-"
        if (tokens := counter.count(text)) > _LONGEST_INPUT:
            text, tokens = counter.clip(text, _LONGEST_INPUT), _LONGEST_INPUT
        inputs.append(Input(position, text, tokens))
    return inputs


def batches(inputs: Sequence[Input], settings: Settings, capabilities: Capabilities) -> Iterator[list[Input]]:
    quota, budget = settings.tokens_per_minute or math.inf, settings.max_tokens or math.inf
    # A second of the quota, and little enough of the budget for every run to get somewhere.
    most_tokens = min(capabilities.batch_tokens or _BATCH_TOKENS, quota / 60, budget / 4)
    most_inputs = capabilities.batch_inputs or _BATCH_INPUTS
    batch: list[Input] = []
    count = total = 0
    for item in inputs:
        windows = -(-item.tokens // (capabilities.input_tokens or _LONGEST_INPUT))
        if batch and (count + windows > most_inputs or total + item.tokens > most_tokens):
            yield batch
            batch, count, total = [], 0, 0
        batch.append(item)
        count, total = count + windows, total + item.tokens
    if batch:
        yield batch


def fingerprint_of(vector: Vectors) -> str:
    """The width and a fixed random projection, which keeps the angle between two vectors."""
    bits = hashlib.shake_128(b"fingerprint").digest(len(vector) * _FINGERPRINT_WIDTH // 8)
    signs = np.unpackbits(np.frombuffer(bits, np.uint8)).reshape(_FINGERPRINT_WIDTH, -1) * 2.0 - 1
    projected = signs @ vector
    small = np.round(127 * projected / max(np.abs(projected).max(), 1e-12)).astype(np.int8)
    return f"{len(vector)}:{base64.b64encode(small.tobytes()).decode()}"


def width_of(fingerprint: str) -> int:
    return int(fingerprint.partition(":")[0])


def same_embedder(first: str, second: str) -> bool:
    """By the fingerprints of their vectors for one text."""
    rows = [np.frombuffer(base64.b64decode(told.partition(":")[2]), np.int8) for told in (first, second)]
    one, other = unit_rows(np.array(rows, np.float32))
    return first == second or (width_of(first) == width_of(second) and float(one @ other) > _SAME_EMBEDDER)


def _may_be_limit(error: JobFailed, probing: bool) -> bool:
    """Servers word their limits in many ways, and some answer them with a bare 500."""
    kinds = (TooLarge, Rejected, TransientError) if probing else (TooLarge, Rejected)
    return isinstance(error, kinds) and not isinstance(error, Forbidden | NoAnswer)


def unit_rows(vectors: Vectors) -> Vectors:
    unit: Vectors = vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-12)
    return unit
