"""One run's part in a batch build.

Batches go out in waves, and no stage runs while a wave is out. So a request cannot be submitted twice,
whatever has happened to the documents or the settings meanwhile, and the budget has one wave in flight.
"""

import logging
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from functools import cached_property

import polars as pl

from graphrag_assets.errors import BatchesWaiting, GraphRAGError, fix
from graphrag_assets.indexing.batches.journal import Batch, BatchBuild, Journal
from graphrag_assets.indexing.batches.lifecycle import Lifecycle
from graphrag_assets.indexing.batches.waves import Wave
from graphrag_assets.indexing.coordinator import OnProgress
from graphrag_assets.indexing.outputs import output_of
from graphrag_assets.indexing.plans import by_part
from graphrag_assets.indexing.scheduler import Scheduler
from graphrag_assets.indexing.stage import STAGES, Stage
from graphrag_assets.llm.budget import Usage
from graphrag_assets.llm.client import Client
from graphrag_assets.llm.openai.batch_api import BatchAPI, ProviderError, Unavailable
from graphrag_assets.llm.openai.capabilities import STATE_KEY, Capabilities, load_capabilities
from graphrag_assets.llm.openai.endpoint import endpoint_for
from graphrag_assets.llm.transport import Callbacks
from graphrag_assets.nlp.plurals import counted
from graphrag_assets.settings import Settings
from graphrag_assets.store.snapshot import Output

# A run that waits gives up after so many polls in a row that the provider did not answer.
_FAILED_POLLS = 20


def build_of(journal: Journal, settings: Settings) -> BatchBuild | None:
    """The batch build that this run carries on or begins."""
    return journal.build or (BatchBuild() if settings.batched_models else None)


class Batches:
    def __init__(
        self,
        journal: Journal,
        build: BatchBuild | None,
        scheduler: Scheduler,
        on_spent: Callable[[str, str, Usage], None],
    ) -> None:
        self.journal, self._build, self._scheduler, self._on_spent = journal, build, scheduler, on_spent
        self._settings, self._run = scheduler.settings, scheduler.coordinator
        self.tell: Callable[[str], None] = logging.getLogger("graphrag_assets").info
        self.waits = self._settings.wait
        self._lifecycle: Lifecycle | None = None

    def start(self, run_id: str, started_at: datetime, progress: OnProgress) -> None:
        """Before the run's first stage: join the build, and see its last wave in."""
        if self._lifecycle:
            return
        self._lifecycle = Lifecycle(
            self.journal,
            self._run.cache,
            self._scheduler.client.counter,
            run_id,
            started_at,
            self._warn,
            self.tell,
            self._learn,
            self._billed,
            self._run.budget.charge,
        )
        self._lifecycle.resume()
        if self._build:
            self._join(self._build, run_id)
        if self.journal.out and not self._settings.batched_models:
            self.tell("Cancelling the batches that are out. What they have finished is kept.")
        elif self.journal.out and self.waits:
            self.tell(
                "Carrying on the batch build that an earlier run began. "
                + fix("{batch=False} would cancel it.")
            )
        self._wait(progress)

    def send(self, assets: list[str] | None, progress: OnProgress) -> None:
        """Submit what the stages have enqueued, and return when it is in the cache."""
        assert self._build and self._lifecycle and self._run.generations
        try:
            if self._settings.embedding_model and not self._build.waves:
                # An embedder that will not do is found before any chat call is paid for.
                self._scheduler.run(self._run.generations.check())
            earlier = self._build.assets if self._build.waves else []
            self._build.assets = None if earlier is None or assets is None else sorted({*earlier, *assets})
            self._build.has_all_tables = False
            Wave(self._lifecycle, self._scheduler, self._client, self.waits).submit()
        finally:
            self._run.queue.clear()
        if self.journal.out and all(batch.id for batch in self.journal.out):
            self._pause()
        self._wait(progress)

    def begin_with(self, reading: str, documents: str) -> None:
        """The journal gets this with the next wave."""
        if self._build:
            self._build.documents = reading, documents

    def began_with(self, reading: str, documents: str) -> bool:
        """Whether this run is to carry on with those documents. One that waits can finish any."""
        pinned = self._build and self._build.waves and self._build.documents == (reading, documents)
        return bool(pinned and self._settings.batched_models and not self.waits)

    def note_staged(self, asset: str, selected: list[str] | None) -> None:
        """A build that is not to publish ends with its last table."""
        if not (build := self.journal.build):
            return
        wanted = build.assets if build.waves else selected
        if [name for name in STAGES if wanted is None or name in wanted][-1:] == [asset]:
            build.has_all_tables = True
            self.journal.save()
            if wanted and set(wanted) <= set(STAGES):
                self.end()

    @contextmanager
    def ending_on_errors(self) -> Iterator[None]:
        """As after a live run that fails, the next starts its budget afresh, and asks again."""
        try:
            yield
        except GraphRAGError as error:
            if self._lifecycle and not isinstance(error, ProviderError):
                with suppress(GraphRAGError, OSError):
                    self.end()
            raise

    def end(self) -> None:
        if self.journal.build and not self.journal.out:
            self.journal.build = None
            self.journal.save()

    def close(self) -> None:
        self._run.queue.clear()
        if "_client" in vars(self):
            self._scheduler.run(self._client.close())

    @cached_property
    def _client(self) -> Client:
        run = self._run
        return Client(
            self._settings,
            self._scheduler.client.counter,
            budget=run.budget,
            capabilities=run.capabilities,
            callbacks=Callbacks(on_usage=run.on_usage, on_learnt=run.on_learnt, on_warning=self._warn),
        )

    def _join(self, build: BatchBuild, run_id: str) -> None:
        settings = self._settings
        if not self.journal.out:
            self._require_routes()
        if build.waves and settings.refresh:
            # The build's first run has learnt them afresh.
            self._run.capabilities |= load_capabilities(self.journal.collection.recall(STATE_KEY))
        spent = self._run.cache.usage().filter(pl.col("run_id").is_in(build.runs), pl.col("run_id") != run_id)
        for row in spent.select("calls", "prompt_tokens", "completion_tokens", "cost").iter_rows():
            self._run.budget.charge(Usage(*row))
        self._run.budget.charge(sum(build.lost.values(), Usage()))
        build.runs = [*spent["run_id"].unique().sort(), run_id]
        self.journal.build = build
        self.journal.save()
        if settings.model:
            self.journal.collection.remember("counter", self._scheduler.client.counter.name)

    def _require_routes(self) -> None:
        settings, seen = self._settings, set()
        for model in settings.batched_models:
            embeddings = model == settings.embedding_model
            if (endpoint := endpoint_for(settings, embeddings)) not in seen:
                seen.add(endpoint)
                advice = (
                    fix("To make embedding calls live, pass {batch_embeddings=False}.")
                    if embeddings and settings.chat_models
                    else fix("To make live calls instead, pass {batch=False}.")
                )
                with BatchAPI(endpoint, settings.retry_wait) as api:
                    api.require_routes(advice)

    def _wait(self, progress: OnProgress) -> None:
        assert self._lifecycle
        wave, failed_polls = self.journal.out, 0
        # Whoever asks for live calls does not want to wait a day. What has been done is still collected.
        cancel = not self._settings.batched_models
        while self.journal.out:
            try:
                for batch in self.journal.out:
                    self._lifecycle.advance(batch, cancel)
                failed_polls = 0
            except Unavailable as error:
                failed_polls += 1
                if not self.waits or failed_polls >= _FAILED_POLLS:
                    error.args = (f"{error} The batches are not lost: the next run carries on.",)
                    raise
            if out := self.journal.out:
                total = sum(batch.requests for batch in wave)
                progress(f"{wave[0].stage} (batch)", total - sum(b.requests - b.done for b in out), total)
                self._pause()

    def _pause(self) -> None:
        if self.waits:
            time.sleep(self._settings.batch_poll_seconds)
            return
        out = self.journal.out
        stages, requests = dict.fromkeys(batch.stage for batch in out), sum(batch.requests for batch in out)
        waiting = BatchesWaiting(
            f"Waiting for {counted(requests, 'request')} of {' and '.join(stages)}, in "
            f"{counted(len(out), 'batch')}. Nothing is published yet; the next run carries on."
        )
        waiting.details = {"batches": [batch.described() for batch in out]}
        raise waiting

    def _billed(self, batch: Batch, usage: Usage) -> None:
        if usage.calls:
            self._run.budget.charge(usage)
            self._on_spent(batch.stage, batch.model, usage)

    def _learn(self, batch: Batch, learnt: Capabilities) -> None:
        if learnt != Capabilities() and batch.model in self._settings.batched_models:
            self._client.retrier(batch.model, batch.embeddings).sender.learn(learnt)

    def _warn(self, message: str) -> None:
        if message not in self._run.warnings:
            self._run.warnings.append(message)


def stages_ahead(
    draft: Output, selected: Collection[str], settings: Settings, staged: Callable[[str], Output]
) -> Iterator[tuple[Stage, dict[str, Output]]]:
    """The later stages that can send requests in the wave of a stage that is waiting.

    Each comes with inputs that give only requests which it will also make in its turn.
    """
    names = list(STAGES)
    unfinished = [name for name in names[names.index(draft.asset) :] if name in selected]
    for stage in (STAGES[name] for name in unfinished[1:]):
        if stage.model(settings) not in settings.batched_models:
            continue
        inputs = {name: staged(name) for name in stage.inputs if name not in unfinished}
        if draft.asset in stage.drafts:
            inputs[draft.asset] = draft
        if stage.plan is by_part:
            # It takes each table alone, so it can begin with those that are ready.
            inputs = {
                name: inputs.get(name) or output_of(name, [], recipe="", inputs={}) for name in stage.inputs
            }
        if len(inputs) == len(stage.inputs):
            yield stage, inputs
