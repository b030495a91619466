"""What a stage is handed besides its tables: settings, the model, and a place to say what it left out."""

import math
from collections.abc import Awaitable, Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

from graphrag_assets.context.kept import Earlier, Kept
from graphrag_assets.errors import GraphRAGError
from graphrag_assets.llm.cache import CachedClient, Unpaid
from graphrag_assets.llm.engine import Engine
from graphrag_assets.llm.errors import JobFailed
from graphrag_assets.llm.limiter import MOST_IN_FLIGHT
from graphrag_assets.llm.task import Task
from graphrag_assets.settings import DEFAULT_STORE, Settings
from graphrag_assets.store.collection import Collection
from graphrag_assets.store.snapshot import Snapshot

ItemT = TypeVar("ItemT")
SharedT = TypeVar("SharedT")
ResultT = TypeVar("ResultT")
Progress = Callable[[str, int, int], None]
"""Told the stage, the jobs done and the jobs known."""
_TOLERATED_FAILURES = 5
# CPU seconds that repay handing work to a running cluster, and starting one.
_WORTH_JOINING, _WORTH_STARTING = 10, 120


@dataclass(frozen=True)
class Place:
    """Where a stage stands in its collection."""

    stage: str = ""
    store: Path = Path(DEFAULT_STORE)
    collection: Collection | None = None
    previous: Snapshot | None = None
    folder: Path = field(default_factory=Path)
    """For files of its own beside the table."""
    progress: Progress = lambda stage, done, total: None
    endpoint: str = ""


class Work:
    def __init__(self, settings: Settings, engine: Engine | None = None, place: Place | None = None) -> None:
        self.settings = settings
        self.engine = engine or Engine(settings)
        self.place = place or Place()
        self.counter = self.engine.client.counter
        self.once = CachedClient(
            self.engine.client, self.engine.reply_cache, self.engine.dry, self.place.endpoint
        )
        self.earlier, self.kept = Earlier(), Kept()
        self.failures: list[dict[str, str | None]] = []
        self.discards: list[dict[str, str | None]] = []
        self.warnings: list[str] = []
        self.notes: dict[str, Any] = {}
        """Shown in Dagster and kept with the output."""
        self._done = self._known = 0

    def fail(self, item: str, document_id: str | None, reason: str) -> None:
        self.failures.append(self._row(item, document_id, reason))

    def discard(self, item: str, document_id: str | None, reason: str) -> None:
        self.discards.append(self._row(item, document_id, reason))

    def warn(self, message: str) -> None:
        if message not in self.warnings:
            self.warnings.append(message)

    def expect(self, jobs: int) -> None:
        """So many more jobs are coming, perhaps in several rounds."""
        self._known = max(self._known, self._done + jobs)
        self.advance(0)

    def advance(self, jobs: int = 1) -> None:
        self._done += jobs
        self.place.progress(self.place.stage, self._done, self._known)

    def job_failed(self, item: str, document_id: str | None, fault: JobFailed) -> None:
        """Record a model job's failure, and stop the run if there are too many."""
        if isinstance(fault, Unpaid):
            return
        self.fail(item, document_id, str(fault))
        share = self.settings.max_failure_share
        if len(self.failures) > max(_TOLERATED_FAILURES, share * self._known):
            raise GraphRAGError(
                f"Over {share:.0%} of the {self._known:,} jobs of {self.place.stage} failed, so nothing is "
                f"published (see max_failure_share). The last, {document_id or item}: {fault}."
            )

    def concurrently(self, items: Sequence[ItemT], job: Callable[[ItemT], Awaitable[None]]) -> None:
        """As many at once as the limiter could ever let through."""
        waiting = iter(items)

        async def take_turns() -> None:
            for item in waiting:
                await job(item)

        self.engine.run([take_turns() for _ in range(min(len(items), MOST_IN_FLIGHT))])

    def each(
        self,
        items: Sequence[ItemT],
        job: Callable[[ItemT], Awaitable[ResultT]],
        describe: Callable[[ItemT], tuple[str, str | None]],
    ) -> list[ResultT | None]:
        """A model job for each item. One that fails gives None, and a failure named by `describe`."""
        results: list[ResultT | None] = [None] * len(items)

        async def attempt(index: int) -> None:
            try:
                results[index] = await job(items[index])
            except JobFailed as fault:
                self.job_failed(*describe(items[index]), fault)
            self.advance()

        self.expect(len(items))
        self.concurrently(range(len(items)), attempt)
        return results

    def ask_packed(
        self, task: Task[Any], jobs: Sequence[str], describe: Callable[[int], str]
    ) -> list[Any | None]:
        """Small jobs that share requests. The reply type has `results`, each with its job's `id`."""
        positions = {job: position for position, job in enumerate(jobs)}
        results: dict[str, Any] = {}

        def settle(job: str, result: object) -> None:
            results[job] = None if isinstance(result, JobFailed) else result
            if isinstance(result, JobFailed):
                self.job_failed(describe(positions[job]), None, result)
            self.advance()

        async def send(pack: list[str]) -> None:
            for job, result in (await self.once.ask_packed(task, pack)).items():
                settle(job, result)

        self.expect(len(positions))
        for job in positions:
            try:
                if kept := self.once.recall_packed(task, job):
                    settle(job, kept)
            except JobFailed as refusal:
                settle(job, refusal)
        self.concurrently(list(self.once.packs([job for job in positions if job not in results])), send)
        return [results[job] for job in jobs]

    def spread(
        self,
        function: Callable[[SharedT, Sequence[ItemT]], ResultT],
        shared: SharedT,
        items: Sequence[ItemT],
        seconds: float,
        threaded: bool = False,
    ) -> Iterator[tuple[Sequence[ItemT], ResultT]]:
        """Batches with their results: on Ray if `seconds` of CPU work repay it, else here."""
        size = max(1, min(2048, math.ceil(3 * len(items) / max(seconds, 1e-9))))
        batches = [items[start : start + size] for start in range(0, len(items), size)]
        cluster = self.engine.cluster
        worth = _WORTH_JOINING if cluster.address else math.inf if threaded else _WORTH_STARTING
        if seconds > worth and not self.engine.dry:
            self.notes["batches_on_ray"] = len(batches)
            results = cluster.spread(function, shared, batches)
        else:
            results = (function(shared, batch) for batch in batches)
        self.expect(len(items))
        for batch, result in zip(batches, results, strict=True):
            yield batch, result
            self.advance(len(batch))

    def _row(self, item: str, document_id: str | None, reason: str) -> dict[str, str | None]:
        return {"stage": self.place.stage, "item": item, "document_id": document_id, "reason": reason}
