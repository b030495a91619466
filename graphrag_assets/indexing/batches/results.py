"""A batch's responses, put into the reply cache under their jobs' keys."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from graphrag_assets.errors import GraphRAGError
from graphrag_assets.indexing.batches.journal import Batch, Line
from graphrag_assets.llm.attempts import Attempt, Attempts
from graphrag_assets.llm.budget import Prices, Usage
from graphrag_assets.llm.embedder import pooled, unit_rows
from graphrag_assets.llm.errors import JobFailed, Rejected, TransientError, error_of, reports_cut_off
from graphrag_assets.llm.openai.connection import Response
from graphrag_assets.llm.openai.dialect import Dialect
from graphrag_assets.llm.openai.endpoint import Endpoint
from graphrag_assets.llm.openai.lessons import lesson_of_refusal, lesson_of_reply
from graphrag_assets.nlp.tokens import TokenCounter
from graphrag_assets.store.reply_cache import CacheEntry, ReplyCache


@dataclass
class Results:
    """Keeping one response twice changes nothing, so a collection that was cut short can start again."""

    batch: Batch
    cache: ReplyCache
    counter: TokenCounter
    learn: Callable[[Dialect], Any] = lambda lesson: None
    fatal: GraphRAGError | None = None
    """An error that is no one job's, such as an account without credit."""

    def __post_init__(self) -> None:
        self.usage, self._prices = Usage(), Prices(self.batch.settings, self.batch.endpoint)

    def add(self, line: Line, response: Response, endpoint: Endpoint) -> None:
        response.cap = line.cap
        if reports_cut_off(response):
            response.error, response.finish_reason, response.completion_tokens = "", "length", line.cap
        usage = self._bill(line, response)
        if not (error := error_of(response, self.batch.model, endpoint)):
            if line.cap:
                self.learn(Dialect(reasoning_room=lesson_of_reply(response, "", self.counter).reasoning_room))
            self.keep(line, response, usage)
        elif not isinstance(error, JobFailed):
            self.fatal = error
        elif lesson := self._lesson(line, response, error):
            # The job is not at fault, and the next wave asks in the server's dialect.
            self.learn(lesson)
        else:
            self.fail(line, error)

    def keep(self, line: Line, response: Response, usage: Usage) -> None:
        if self.batch.embeddings:
            self._keep_vectors(line, response, usage)
            return
        reply = Attempt.answered(response, usage)
        if line.members:
            shares = (Attempt(shared=True, pack=line.key, number=n + 1) for n in range(len(line.members)))
            self._append({line.key: reply} | dict(zip(line.members, shares, strict=True)), line.tries)
        else:
            self._append({line.key: reply}, line.tries)

    def fail(self, line: Line, error: JobFailed) -> None:
        attempt = Attempt.failed(error, shared=len(line.members) > 1)
        self._append(dict.fromkeys(line.members or [line.key], attempt), line.tries)

    def _keep_vectors(self, line: Line, response: Response, usage: Usage) -> None:
        vectors = response.vectors
        if vectors is None or not response.has_vectors(len(line.windows or line.members)):
            self.fail(line, TransientError("the server's answer lacks a usable vector for each input"))
        elif line.size not in (None, 4 * vectors.shape[1]):
            self.fatal = GraphRAGError(
                f"{self.batch.model} gave vectors of another width in a batch than in a live call, so the "
                "server means more than one model by that name. None of them was kept."
            )
        else:
            vectors = pooled(unit_rows(vectors), line.windows, len(line.members)).astype("<f4")
            share = usage.prompt_tokens // len(line.members)
            entries = (CacheEntry("vector", row.tobytes(), share, 0, self.batch.endpoint) for row in vectors)
            self._put(dict(zip(line.members, entries, strict=True)))

    def _append(self, attempts: dict[str, Attempt], tries: int) -> None:
        build, known, entries = self.batch.build, self.cache.get_many(list(attempts) if tries else []), {}
        for key, attempt in attempts.items():
            earlier = Attempts.of(known.get(key)).within(build)[:tries]
            entries[key] = Attempts(build, [*earlier, attempt]).entry(self.batch.endpoint)
        self._put(entries)

    def _put(self, entries: dict[str, CacheEntry]) -> None:
        self.cache.recipe = self.batch.recipe
        self.cache.put(entries)

    def _lesson(self, line: Line, response: Response, error: JobFailed) -> Dialect | None:
        if not (isinstance(error, Rejected) or response.status >= 500):
            return None
        shape = self.batch.shapes[line.task]
        caps = {name: line.cap for name in ("max_tokens", "max_completion_tokens") if name in shape}
        return lesson_of_refusal(shape | caps, response)

    def _bill(self, line: Line, response: Response) -> Usage:
        if not response.is_billed:
            return Usage()
        usage = self._prices.of_response(self.batch.model, response, line.prompt_tokens, self.counter)
        self.usage += usage.at_batch_price()
        return usage
