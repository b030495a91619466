"""What batches have returned for one job, and its replay.

A batch's response is cached as it came, under its job's key. The stage then runs again, and the client is
handed those responses in place of live ones. So one piece of code parses, repairs and splits for both.
"""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Self

from graphrag_assets.llm.budget import Usage
from graphrag_assets.llm.client import Send
from graphrag_assets.llm.embedder import Input, shorter_window
from graphrag_assets.llm.errors import Forbidden, JobFailed, PromptTooLong, Refused, Rejected, TransientError
from graphrag_assets.llm.openai.connection import Response
from graphrag_assets.llm.transport import ModelRequest
from graphrag_assets.store.reply_cache import CacheEntry

MOST_TRIES = 5
"""Of a request that meets transient errors. Each may take a day."""
# A subclass comes before its parent.
_ERRORS: dict[str, type[JobFailed]] = {
    "refused": Refused,
    "too long": PromptTooLong,
    "forbidden": Forbidden,
    "rejected": Rejected,
    "transient": TransientError,
}


@dataclass(frozen=True)
class Attempt:
    content: str = ""
    finish_reason: str | None = None
    refusal: str | None = None
    cap: int = 0
    prompt_tokens: int = 0
    completion_tokens: int = 0
    error: str = ""
    kind: str = ""
    """Of the error."""
    shared: bool = False
    """The request held other jobs too, so its error may be one of theirs."""
    pack: str = ""
    """The key of the reply that this job shares with others, as the job with this `number`."""
    number: int = 0

    @classmethod
    def answered(cls, response: Response, usage: Usage) -> Self:
        said = response.content, response.finish_reason, response.refusal
        return cls(*said, response.cap, usage.prompt_tokens, usage.completion_tokens)

    @classmethod
    def failed(cls, error: JobFailed, shared: bool) -> Self:
        kind = next((name for name, known in _ERRORS.items() if isinstance(error, known)), "rejected")
        return cls(error=str(error), kind=kind, shared=shared)

    @property
    def failure(self) -> JobFailed | None:
        return _ERRORS[self.kind](self.error) if self.kind else None

    @property
    def usage(self) -> Usage:
        return Usage(1, self.prompt_tokens, self.completion_tokens)

    @property
    def response(self) -> Response:
        return Response(
            200,
            content=self.content,
            finish_reason=self.finish_reason,
            refusal=self.refusal,
            completion_tokens=self.completion_tokens,
            cap=self.cap,
        )


@dataclass(frozen=True)
class Attempts:
    build: str = ""
    """The batch build that made them. Its failures stand until it ends; a later build asks again."""
    made: Sequence[Attempt] = ()

    @classmethod
    def of(cls, entry: CacheEntry | None) -> Self:
        if not entry or entry.kind != "attempts":
            return cls()
        kept = json.loads(entry.value)
        return cls(kept["build"], [Attempt(**attempt) for attempt in kept["made"]])

    def entry(self, endpoint: str) -> CacheEntry:
        return CacheEntry("attempts", json.dumps(asdict(self)).encode(), endpoint=endpoint)

    def within(self, build: str) -> Sequence[Attempt]:
        return self.made if build == self.build else ()


def may_be_packed(made: Sequence[Attempt]) -> bool:
    """Not after a second error or a bad reply. To find the job at fault by halving would take days."""
    return [attempt.kind for attempt in made] in ([], ["transient"])


def next_window(made: Sequence[Attempt], tokens: int, max_attempts: int) -> int | None:
    """The length to cut a text to for its next try, if any. Raises its last error if it gets no more."""
    window, tries = None, min(max_attempts, MOST_TRIES)
    for failure in filter(None, (attempt.failure for attempt in made if not attempt.shared)):
        if isinstance(failure, TransientError):
            if not (tries := tries - 1):
                raise failure
        elif not (window := shorter_window(failure, window or tokens)):
            raise failure
    return window


class Replay:
    """It stands in for the retrier: it gives the responses that are known, and passes later requests on."""

    def __init__(self, made: Sequence[Attempt], max_attempts: int, otherwise: Send) -> None:
        self._own = (attempt for attempt in made if not attempt.shared)
        self._tries, self._otherwise = min(max_attempts, MOST_TRIES), otherwise

    async def send(self, request: ModelRequest) -> tuple[Response, Usage]:
        for tries, attempt in enumerate(self._own, 1):
            if not (failure := attempt.failure):
                return attempt.response, attempt.usage
            if not isinstance(failure, TransientError) or tries >= self._tries:
                raise failure
        return await self._otherwise(request)


@dataclass(frozen=True)
class QueuedRequest:
    key: str
    task: str
    request: ModelRequest
    tries: int
    """How many of the job's earlier attempts this one follows."""
    members: Sequence[str] = ()
    """The keys of the jobs that are packed into it."""


@dataclass(frozen=True)
class QueuedText:
    """The driver puts these into requests, since it alone knows the embedder's limits."""

    key: str
    input: Input
    tries: int
    window: int | None
    """The most tokens in one input, if the server has found the text too long."""
    size: int | None
    """The bytes that its vector must have."""
