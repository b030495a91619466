"""What the routes and the MCP tools share: the open indexes, the limits and the budgets."""

import asyncio
from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, TypeVar

from graphrag_assets.errors import BudgetReached, as_field_of, errors_worded, fix, worded
from graphrag_assets.query.loop import OnText
from graphrag_assets.query.results import Answer, Passage
from graphrag_assets.server.access import Access
from graphrag_assets.server.budget import DailySpending
from graphrag_assets.server.errors import SEE_LOG, ApiError, without_secrets
from graphrag_assets.server.index import ServedIndex
from graphrag_assets.server.limits import Limits
from graphrag_assets.server.registry import Registry
from graphrag_assets.store.store import Store

T = TypeVar("T")
_OPENING_SECONDS = 30
_OVER_BUDGET = "The next model call could pass this question's budget. " + fix(
    "Lower {context_tokens}, or choose a cheaper {method}."
)


class Slots:
    """Past the limit a request is refused at once, since a queue would only grow."""

    def __init__(self, most: int, kind: str) -> None:
        self._most, self._kind = most, kind
        self.taken = 0

    @contextmanager
    def one(self) -> Iterator[None]:
        if self.taken >= self._most:
            message = f"The server is at its limit of {self._most} {self._kind} at once. Try again shortly."
            raise ApiError(429, "server_busy", message, {"Retry-After": "1"})
        self.taken += 1
        try:
            yield
        finally:
            self.taken -= 1


class Service:
    """Use it from one event loop, between `start` and `stop`."""

    def __init__(
        self,
        store: Store,
        limits: Limits | None = None,
        settings: Mapping[str, Any] | None = None,
        collections: Sequence[str] = (),
    ) -> None:
        """`settings` are those of `Index.open`. With no `collections`, it serves all."""
        self.limits = limits or Limits()
        self.registry = Registry(store, self._open, collections)
        self.questions = Slots(self.limits.questions, "questions")
        self.retrievals = Slots(self.limits.retrievals, "retrievals")
        self._store, self._settings = store, settings or {}
        self._daily = DailySpending(self.limits, store)

    def start(self) -> None:
        self.registry.start()

    def stop(self) -> None:
        self.registry.stop()

    def names(self, access: Access) -> list[str]:
        return [name for name in self.registry.entries if access.allows(name)]

    async def index(self, access: Access, name: str | None) -> ServedIndex:
        """None means the caller's only collection. One that it may not read is like one that is not there."""
        names = self.names(access)
        if name is None and len(names) == 1:
            [name] = names
        if name not in names or not (entry := self.registry.entries.get(name or "")):
            listed = f"The collections are: {', '.join(names)}." if names else "None is published yet."
            if name is None:
                raise ApiError(400, "invalid_request", f"Name a collection. {listed}")
            raise ApiError(404, "collection_not_found", f"There is no collection {name[:100]!r}. {listed}")
        for _ in range(_OPENING_SECONDS * 20):
            if entry.tried.is_set():
                break
            await asyncio.sleep(0.05)
        if not entry.index:
            state = f"cannot be opened. {SEE_LOG}" if entry.failures else "is still being opened."
            raise ApiError(
                503, "collection_unavailable", f"Collection {name!r} {state}", {"Retry-After": "5"}
            )
        return entry.index

    async def retrieve(
        self, index: ServedIndex, fields: Container[str], question: str, k: int = 5, **options: Any
    ) -> list[Passage]:
        """`Index.retrieve`, within the limits. One that asks the chat model counts as a question."""
        if (chat := bool(options.get("rerank"))) and not index.model:
            raise ApiError(400, "invalid_request", "`rerank` needs a chat model, and this server has none.")
        index.check(options, chat)
        with (self.questions if chat else self.retrievals).one(), _for_caller(fields):
            return await index.aretrieve(question, k, **options)

    async def ask(
        self,
        index: ServedIndex,
        fields: Container[str],
        question: str,
        method: str | None = None,
        on_text: OnText | None = None,
        **options: Any,
    ) -> Answer:
        """`Index.ask`, within the limits. Cancelling it stops its model calls.

        `fields` are the options that the caller is free to choose. A fix that needs any other is left out.
        """
        index.check(options, chat=True)
        with self.questions.one(), _for_caller(fields):
            answer = await index.aask(question, method, on_text=on_text, **options)
        warnings = [without_secrets(worded(warning, as_field_of(fields))) for warning in answer.warnings]
        return replace(answer, warnings=warnings)

    async def look_up(self, read: Callable[[], T]) -> T:
        """What calls no model runs in a thread, and counts as a retrieval."""
        with self.retrievals.one():
            return await asyncio.to_thread(read)

    def _open(self, name: str) -> ServedIndex:
        index = ServedIndex.open(self._store.location, name, **self._settings)
        index.prepare(self.limits, self._daily)
        return index


@contextmanager
def _for_caller(fields: Container[str]) -> Iterator[None]:
    with errors_worded(as_field_of(fields)):
        try:
            yield
        except BudgetReached:
            # The limit is the operator's, so the caller can only ask for less.
            raise BudgetReached(_OVER_BUDGET) from None
