"""One run on one collection: it computes the stages that changed, and counts the cost."""

from collections.abc import Iterable, Mapping
from datetime import UTC, datetime
from functools import cached_property
from typing import Any

from graphrag_assets.cluster.actor import release_free_memory
from graphrag_assets.cluster.connection import Cluster
from graphrag_assets.context.context import Driver
from graphrag_assets.context.memos import Narrow
from graphrag_assets.errors import GraphRAGError
from graphrag_assets.indexing import upgrades
from graphrag_assets.indexing.batches.batches import Batches, build_of, stages_ahead
from graphrag_assets.indexing.batches.journal import Journal
from graphrag_assets.indexing.coordinator import OnProgress, Tally
from graphrag_assets.indexing.endpoints import Endpoints
from graphrag_assets.indexing.outputs import StageRun, add_up, output_of, reviewed
from graphrag_assets.indexing.scheduler import Scheduler
from graphrag_assets.indexing.settings_record import RecordWriter
from graphrag_assets.indexing.shard import ENQUEUED
from graphrag_assets.indexing.stage import STAGES, Stage
from graphrag_assets.llm.budget import Usage
from graphrag_assets.nlp.tokens import TokenCounter
from graphrag_assets.settings import Settings
from graphrag_assets.settings.fields import SELECTION
from graphrag_assets.store.collection import Collection
from graphrag_assets.store.reply_cache import ReplyCache
from graphrag_assets.store.snapshot import Output, Snapshot, Stored
from graphrag_assets.store.store import Store
from graphrag_assets.tables import COMMUNITIES, DOCUMENTS, TEXT_UNITS, content_id

_GENERATION = "embedder_generation"
_BUILT_ON = ("documents", "relationships", "communities")
_SELECTION = "selection"
_BEHIND = "The source has changed since this batch build began. The next build will take the changes in."


class Build:
    def __init__(
        self,
        store: Store,
        collection: Collection,
        previous: Snapshot | None,
        settings: Settings,
        record_writer: RecordWriter,
        counter: TokenCounter,
        cache: ReplyCache,
        cluster: Cluster,
        run_id: str,
        dry: bool,
    ) -> None:
        self.store, self.collection, self.previous = store, collection, previous
        self.settings, self.counter, self.cache, self.run_id, self.dry = settings, counter, cache, run_id, dry
        self.record_writer = record_writer
        self.started_at = datetime.now(UTC)
        self.progress: OnProgress = lambda stage, done, total: None
        self.outputs: dict[str, Output] = {}
        self.reused: set[str] = set()
        self.usage: dict[str, Usage] = {}
        """By stage."""
        self.has_published = False
        self.error: BaseException | None = None
        self.evaluation: dict[str, Any] | None = None
        """The scores on `evaluation_questions`."""
        self.selected: list[str] | None = None
        """The assets that the run is to materialize, if not all."""
        self._drafts: dict[str, Output] = {}
        self._narrow: dict[str, Narrow] = {}
        self.endpoints = Endpoints(collection, settings)
        batch_build = build_of(journal := Journal(collection), settings)
        self.scheduler = Scheduler(
            settings,
            cluster,
            counter,
            cache,
            on_usage=self._record_calls,
            dry=dry,
            collection=collection,
            batch_build=batch_build.id if batch_build else "",
        )
        self.batches = Batches(journal, batch_build, self.scheduler, self._count)
        coordinator = self.scheduler.coordinator
        assert coordinator.generations
        coordinator.lookups.borrow_from(
            store.siblings(collection.name), settings, self.endpoints.now, coordinator.generations, dry
        )
        self.warnings = coordinator.warnings
        self.warnings += [] if settings.refresh else self.endpoints.warnings()

    @property
    def spent(self) -> Usage:
        return sum(self.usage.values(), Usage())

    def materialize_all(self, stages: Iterable[Stage] | None = None) -> None:
        """In order, without Dagster. A failed check stops a real run."""
        for stage in STAGES.values() if stages is None else stages:
            if (problems := self.materialize(stage).problems) and not self.dry:
                raise GraphRAGError(f"Nothing is published. {problems[0]}")

    def materialize(self, stage: Stage) -> Output:
        """Bring one asset up to date with its inputs. Readers do not see it until it is published."""
        inputs = {name: self.staged(name) for name in stage.inputs}
        with self.batches.ending_on_errors():
            if not self.dry:
                self.record_writer.begin(self.settings)
                self.batches.start(self.run_id, self.started_at, self.progress)
            if inputs:
                self.require_selection()
            self.progress(stage.name, 0, 0)
            if output := self._reusable(stage, inputs):
                self.reused.add(stage.name)
            elif stage.table is DOCUMENTS and not self.dry:
                output = self._documents(stage)
            else:
                output = self._compute_in_waves(stage, inputs)
        if not self.dry:
            self.collection.stage(output)
            if output.problems:
                self.batches.end()
            self.batches.note_staged(stage.name, self.selected)
        self.outputs[stage.name] = output
        return output

    def staged(self, asset: str) -> Output:
        output = self.outputs.get(asset) or self.collection.staged(asset)
        if output is None or not output.code or not self.collection.has(output):
            raise GraphRAGError(
                f"{asset} of {self.collection.name!r} has not been built. Materialize it first."
            )
        return output

    def require_selection(self) -> None:
        """A run that does not read the source must not go on with files that its settings leave out."""
        documents = self.outputs.get(DOCUMENTS.name) or self.collection.staged(DOCUMENTS.name)
        if documents and documents.notes.get(_SELECTION, self._selection) != self._selection:
            raise GraphRAGError(
                f"The documents of {self.collection.name!r} were read under another include, exclude or "
                "follow_links. Materialize documents and all that is downstream."
            )

    @property
    def _selection(self) -> str:
        return content_id(self.settings.model_dump(mode="json", include=SELECTION))

    def recipe(self, stage: Stage) -> str:
        """Everything but the input tables that the output depends on."""
        return content_id(stage.code(self.settings), sorted(self._choices(stage).items()))

    def changed_choices(self, stage: Stage, output: Output) -> dict[str, tuple[Any, Any]]:
        return upgrades.changed_choices(stage, output, self.previous, self.settings, self.counter.name)

    def is_current(self, stage: Stage, output: Output) -> bool:
        """Whether this run's settings, and either this release or the rule on upgrades, allow the output."""
        same_code = output.code == stage.code(self.settings) and not output.earlier
        allowed = same_code or upgrades.is_held(stage, self.settings)
        return allowed and not self.changed_choices(stage, output)

    def save_usage(self) -> None:
        """From the reply cache, so that a killed run's spending shows up after the next."""
        self.collection.save_usage(self.cache.usage())

    def _known(self, stage: Stage) -> list[Output]:
        published = self.previous.manifest.outputs.get(stage.name) if self.previous else None
        outputs = filter(None, (published, self.collection.staged(stage.name)))
        return [output for output in outputs if output.code and self._has_same_embedder(stage, output)]

    def _has_same_embedder(self, stage: Stage, output: Output) -> bool:
        """After a rollback or an unfinished refresh, its vectors may be another model's."""
        return bool(output.notes.get(_GENERATION, 0) == self._generation(stage))

    def _generation(self, stage: Stage) -> int:
        generations = self.scheduler.coordinator.generations
        return generations.current if generations and stage.embeds else 0

    def _reusable(self, stage: Stage, inputs: Mapping[str, Output]) -> Output | None:
        """An earlier output of the same inputs and recipe, with no failures to ask for again."""
        if not inputs or self.settings.refresh or (stage.table is COMMUNITIES and self.settings.recluster):
            return None
        if upgrades.dates_again(stage, self.previous, self.settings):
            return None
        wanted = {name: output.digest for name, output in inputs.items()}
        for output in self._known(stage):
            fits = not (output.failures or output.problems) and output.inputs == wanted
            if fits and self.is_current(stage, output) and self.collection.has(output):
                return output.model_copy(update={"choices": self._choices(stage)})
        return None

    def _documents(self, stage: Stage) -> Output:
        with self.record_writer.reading_the_source(self.settings):
            output = self._compute(stage, {})
        output.notes[_SELECTION] = self._selection
        # A batch build that does not wait keeps the documents that it began with, or a source that changes
        # during every wave would hold it at extraction.
        reading = content_id(
            output.recipe, self._selection, str(self.settings.source), str(self.settings.graph)
        )
        staged = self.collection.staged(stage.name)
        if staged and self.batches.began_with(reading, staged.digest) and self.collection.has(staged):
            self.warnings += [_BEHIND] if staged.digest != output.digest else []
            return staged
        self.batches.begin_with(reading, output.digest)
        return output

    def _compute_in_waves(self, stage: Stage, inputs: Mapping[str, Output]) -> Output:
        """Once, or in a batch build, again after each wave until it has nothing more to ask."""
        while True:
            output = self._drafts[stage.name] = self._compute(stage, inputs)
            release_free_memory()
            if ENQUEUED not in output.notes:
                return output
            self._enqueue_ahead(output)
            self.batches.send(self.selected, self.progress)

    def _enqueue_ahead(self, draft: Output) -> None:
        assert self.batches.journal.build
        foreseen = self.batches.journal.build.foreseen
        for stage, inputs in stages_ahead(draft, self.selected or STAGES, self.settings, self.staged):
            work = content_id(self.recipe(stage), [output.digest for output in inputs.values()])
            if work not in foreseen and not self._reusable(stage, inputs):
                output = self._drafts[stage.name] = self._compute(stage, inputs)
                foreseen += [] if ENQUEUED in output.notes else [work]

    def _compute(self, stage: Stage, inputs: Mapping[str, Output]) -> Output:
        settings, parts, recipe = self.settings, self.collection.parts, self.recipe(stage)
        self.cache.recipe = recipe
        self.scheduler.coordinator.tally = Tally(stage.name, settings.max_failure_share, self.progress)
        last = self.previous.manifest.outputs.get(stage.name) if self.previous else None
        past = self.previous if last and self._has_same_embedder(stage, last) else None
        run = StageRun(
            stage,
            recipe,
            self.endpoints.now.get(stage.model(settings) or "", ""),
            self.scheduler,
            parts,
            Driver(self.store.root, self.collection, self._past),
            upgrades.EarlierResults(stage, past, settings, self.counter.name),
            [*self._known(stage), *filter(None, [self._drafts.pop(stage.name, None)])],
            list(self.outputs.values()),
            self._narrow,
        )
        tables = {name: self.collection.stored(output) for name, output in inputs.items()}
        shards, notes = run.shards(tables, self._text_units(inputs) if stage.in_units else None)
        self.cache.flush()
        output = output_of(
            stage.name,
            shards,
            recipe=recipe,
            code=stage.code(settings),
            choices=self._choices(stage),
            inputs={name: output.digest for name, output in inputs.items()},
        )
        output.notes = add_up([output.notes, notes])
        if generation := self._generation(stage):
            output.notes[_GENERATION] = generation
        return reviewed(stage, output, self.scheduler, parts)

    def _text_units(self, inputs: Mapping[str, Output]) -> Stored:
        """Those by which the inputs' evidence was placed."""
        units = self.staged(TEXT_UNITS.name)
        for name, output in inputs.items():
            if output.rows and output.inputs.get(TEXT_UNITS.name, units.digest) != units.digest:
                raise GraphRAGError(f"{name} was built from other text_units. Materialize it first.")
        return self.collection.stored(units)

    @cached_property
    def _past(self) -> Snapshot | None:
        """The published snapshot, if the tables that an update builds on can still be read."""
        outputs = self.previous.manifest.outputs if self.previous else {}
        for name in _BUILT_ON:
            if name in outputs and (outputs[name].problems or not self.collection.has(outputs[name])):
                self.warnings.append(
                    f"The last snapshot's {name} table is lost or damaged, so this was built as a first run, "
                    "from the replies that are kept."
                )
                return None
        return self.previous

    def _choices(self, stage: Stage) -> dict[str, Any]:
        return stage.choices(self.settings, self.counter.name)

    def _record_calls(self, model: str, usage: Usage) -> None:
        is_first, stage = not self.usage, self.scheduler.coordinator.tally.stage
        spent = usage.calls, usage.prompt_tokens, usage.completion_tokens, usage.cost
        self.cache.add_calls(self.run_id, self.started_at, stage, model, spent)
        self._count(stage, model, usage)
        if is_first and self.settings.model:
            self.collection.remember("counter", self.counter.name)

    def _count(self, stage: str, model: str, usage: Usage) -> None:
        self.usage[stage] = self.usage.get(stage, Usage()) + usage
        self.endpoints.record_call(model)
