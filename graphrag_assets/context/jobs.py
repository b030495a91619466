"""One shard's jobs: running them side by side, counting their progress, and listing what they left out."""

import asyncio
import json
from collections.abc import Awaitable, Callable, Coroutine, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, Self, TypeVar

from graphrag_assets.errors import GraphRAGError, from_stored, to_stored
from graphrag_assets.llm.cache import CachedClient, Unpaid
from graphrag_assets.llm.errors import JobFailed
from graphrag_assets.llm.limiter import MOST_IN_FLIGHT
from graphrag_assets.llm.packs import Packs
from graphrag_assets.llm.task import Task
from graphrag_assets.store.reply_cache import CacheEntry

Row = dict[str, str | None]

ItemT = TypeVar("ItemT")
ResultT = TypeVar("ResultT")
_DECODER = json.JSONDecoder(object_hook=from_stored)


@dataclass
class ItemWork:
    """What the work on one item, such as a text unit or a community, leaves besides its rows."""

    jobs: int = 0
    replies: dict[str, tuple[int, int]] = field(default_factory=dict)
    """By key, their prompt and completion tokens."""
    discards: list[Row] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    notes: dict[str, int] = field(default_factory=dict)
    """What the stage has measured of it, for the work on other items."""

    @classmethod
    def loaded(cls, text: str) -> Self:
        return cls(**_DECODER.decode(text))

    def dumped(self) -> str:
        filled = {name: value for name, value in vars(self).items() if value}
        return json.dumps(to_stored(filled), sort_keys=True)


# Jobs take turns on one event loop, so each task knows its own item.
_WORK: ContextVar[ItemWork | None] = ContextVar("work", default=None)


@dataclass
class Diagnostics:
    stage: str = ""
    failures: list[Row] = field(default_factory=list)
    discards: list[Row] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    notes: dict[str, Any] = field(default_factory=dict)
    """Shown in Dagster and kept with the output. The numbers of a stage's shards are added up."""

    def fail(self, item: str, document_id: str | None, reason: str) -> None:
        self.failures.append(self._row(item, document_id, reason))

    def discard(self, item: str, document_id: str | None, reason: str) -> None:
        self.discards.append(self._row(item, document_id, reason))
        if work := _WORK.get():
            work.discards.append(self.discards[-1])

    def warn(self, message: str) -> None:
        if message not in self.warnings:
            self.warnings.append(message)
        if (work := _WORK.get()) and message not in work.warnings:
            work.warnings.append(message)

    def _row(self, item: str, document_id: str | None, reason: str) -> Row:
        return {"stage": self.stage, "item": item, "document_id": document_id, "reason": reason}


@dataclass
class Progress:
    on_change: Callable[[int, int], None] = lambda done, known: None
    done: int = 0
    known: int = 0

    def expect(self, jobs: int) -> None:
        """So many more jobs are coming, perhaps in several rounds."""
        self.known = max(self.known, self.done + jobs)
        self.advance(0)

    def advance(self, jobs: int = 1) -> None:
        self.done += jobs
        self.on_change(self.done, self.known)


@dataclass
class Jobs:
    cache: CachedClient
    diagnostics: Diagnostics
    progress: Progress
    run: Callable[[Coroutine[Any, Any, Any]], Any]
    """Runs a coroutine on the worker's event loop, and gives its result."""
    on_failure: Callable[[str], None]
    by_item: dict[str, ItemWork] = field(default_factory=dict)

    def __post_init__(self) -> None:
        tokens = self._tokens = dict[str, tuple[int, int]]()

        def note(key: str, entry: CacheEntry) -> None:
            tokens.setdefault(key, (entry.prompt_tokens, entry.completion_tokens))
            if work := _WORK.get():
                work.replies[key] = tokens[key]

        self.cache.on_use = note

    @contextmanager
    def on(self, item: str) -> Iterator[ItemWork]:
        """The replies, discards and warnings that come meanwhile are this item's."""
        token = _WORK.set(work := self.by_item.setdefault(item, ItemWork()))
        try:
            yield work
        finally:
            _WORK.reset(token)

    def repeat(self, item: str, work: ItemWork) -> None:
        """Account for an earlier run's work on an item as if it had been done again."""
        self.by_item[item] = work
        self.progress.known += work.jobs
        self.progress.done += work.jobs
        for key, tokens in work.replies.items():
            self.cache.use(key, CacheEntry("reply", b"", *tokens))
        self.diagnostics.discards += work.discards
        for warning in work.warnings:
            self.diagnostics.warn(warning)

    def failed(self, item: str, document_id: str | None, error: JobFailed) -> None:
        if not isinstance(error, Unpaid):
            self.diagnostics.fail(item, document_id, str(error))
            self.on_failure(f"{document_id or item!r}: " + str(error))

    def concurrently(self, items: Sequence[ItemT], job: Callable[[ItemT], Awaitable[None]]) -> None:
        """As many at once as the limiter could ever let through. The first error ends the rest."""
        waiting = iter(items)

        async def take_turns() -> None:
            for item in waiting:
                await job(item)

        async def together() -> None:
            tasks = [asyncio.create_task(take_turns()) for _ in range(min(len(items), MOST_IN_FLIGHT))]
            try:
                await asyncio.gather(*tasks)
            except GraphRAGError as error:
                await self.cache.client.drain(error)
                raise
            finally:
                for task in tasks:
                    task.cancel()
                await asyncio.gather(*tasks, return_exceptions=True)

        if items:
            self.run(together())
            self.cache.end_round()

    def each(
        self,
        items: Sequence[ItemT],
        job: Callable[[ItemT], Awaitable[ResultT]],
        describe: Callable[[ItemT], tuple[str, str | None]],
    ) -> list[ResultT | None]:
        """A model job for each item, which `describe` names. One that fails gives None, and a failure."""
        results: list[ResultT | None] = [None] * len(items)

        async def attempt(index: int) -> None:
            item, document_id = describe(items[index])
            try:
                with self.on(item) as work:
                    work.jobs += 1
                    results[index] = await job(items[index])
            except JobFailed as error:
                self.failed(item, document_id, error)
            self.progress.advance()

        self.progress.expect(len(items))
        self.concurrently(range(len(items)), attempt)
        return results

    def ask_packed(
        self, task: Task[Any], jobs: Sequence[str], describe: Callable[[int], str], items: Sequence[str] = ()
    ) -> list[Any | None]:
        """Small jobs that share requests, and perhaps the item of each.

        The reply type has `results`, each with its job's `id`.
        """
        positions = {job: position for position, job in enumerate(jobs)}
        packs, results = Packs(self.cache, task), dict[str, Any]()

        def settle(found: dict[str, Any]) -> None:
            for job, result in found.items():
                results[job] = None if isinstance(result, JobFailed) else result
                if isinstance(result, JobFailed):
                    self.failed(describe(positions[job]), None, result)
            self.progress.advance(len(found))

        async def send(pack: list[str]) -> None:
            settle(await packs.ask(pack))

        if jobs:
            self.progress.expect(len(positions))
            settle(self.run(packs.recall(list(positions))))
            self.concurrently(list(packs.divide([job for job in positions if job not in results])), send)
        for item, key in zip(items, map(packs.key, jobs), strict=False):
            with self.on(item) as work:
                work.jobs += 1
                work.replies |= {key: self._tokens[key]} if key in self._tokens else {}
        return [results[job] for job in jobs]
