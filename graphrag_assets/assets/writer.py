"""What our assets share in a run: its Build, open until it has published, and how an error fails a step."""

import traceback
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import asdict, fields
from pathlib import Path
from typing import Any, ClassVar

import dagster as dg
import polars as pl
import tenacity

from graphrag_assets.assets.indexer import logged_progress, outside_event_loop
from graphrag_assets.assets.io_manager import empty_source
from graphrag_assets.assets.messages import (
    ResourceKey,
    for_reader,
    redacted_with_hint,
)
from graphrag_assets.assets.metadata import run_metadata, settings_in_force, usage_metadata
from graphrag_assets.assets.names import (
    JOB,
    PARTITION_TAG,
    PUBLISHED,
    RESUMES_TAG,
    STORE_TAG,
    WAITING_TAG,
    Names,
)
from graphrag_assets.assets.run_config import TRIGGER_TAG
from graphrag_assets.errors import (
    BatchesWaiting,
    BudgetReached,
    CollectionBusy,
    GraphRAGError,
    UsageError,
    fix,
)
from graphrag_assets.indexing.build import Build
from graphrag_assets.indexing.settings_record import remembered_limits
from graphrag_assets.indexing.stage import STAGES
from graphrag_assets.indexing.startup import disk_errors, open_build
from graphrag_assets.llm.budget import Usage
from graphrag_assets.settings import DEFAULT
from graphrag_assets.store.store import Store
from graphrag_assets.tables import DOCUMENTS


class Writer:
    """It takes the lock late and frees it early, so that other assets of the run do not hold it.

    With a process for each step, each opens a Build in its turn, and carries on from the one before.
    """

    _open: ClassVar[dict[str, "Writer"]] = {}
    """By run. Two Builds in one process would share a Ray that either might stop."""
    source: Path
    """The file that stands for the upstream asset, if there is one."""

    def __init__(self, store: Store, given: dict[str, Any], log: dg.DagsterLogManager) -> None:
        self._store, self._given, self._log = store, given, log
        self._stack = ExitStack()
        self._build: Build | None = None
        self._failed = False
        self._waiting: BatchesWaiting | None = None

    @contextmanager
    def step(self, context: dg.AssetExecutionContext, names: Names) -> Iterator[Build]:
        with outside_event_loop():
            try:
                if self._failed:
                    # Dagster would go on with the other branches, and pay for a run that cannot publish.
                    raise GraphRAGError("Not started, because another asset of this run has failed.")
                if self._waiting:
                    raise self._waiting
                is_first = not self._build
                self._build = self._build or self._opened(context, names)
                with reported(self._build, context.run.tags, names.of) as build:
                    if is_first and _reuses_documents(context, names):
                        _require_same_documents(build)
                    yield build
            except BatchesWaiting as waiting:
                self._waiting = waiting
                self.close()
                raise
            except BaseException as error:
                self._failed = True
                self.close()
                if isinstance(error, GraphRAGError):
                    raise failure(error, context.run.tags, names.of) from None
                raise

    def close(self) -> None:
        self._build = None
        with outside_event_loop():
            self._stack.close()

    def finish(self) -> None:
        """At the end of the run, so that the last line of its log says if it is waiting."""
        self.close()
        if self._waiting:
            self._log.warning(str(self._waiting))

    def _opened(self, context: dg.AssetExecutionContext, names: Names) -> Build:
        run, given, stack = context.run, self._given, self._stack
        if PARTITION_TAG not in run.tags:
            raise UsageError("A run builds one collection. Choose its partition.")
        if other := self._open.get(run.run_id):
            if other._store.location == self._store.location:
                raise UsageError(
                    f"Two sets of assets in this run write the collection in {self._store.location}. "
                    "Give each call of build_definitions its own store."
                )
            other.close()
        self._open[run.run_id] = self
        stack.callback(self._open.pop, run.run_id)
        if not names.namespace or run.job_name == names.of(JOB):
            context.instance.add_run_tags(run.run_id, {STORE_TAG: self._store.location})
        if run.parent_run_id and run.tags.get(WAITING_TAG) == "true":
            # A re-execution inherits the tags of its parent.
            context.instance.add_run_tags(run.run_id, {WAITING_TAG: "false"})
        if names.upstream:
            self.source = stack.enter_context(empty_source(names.upstream))
            given = given | {"source": self.source}
        name = run.tags[PARTITION_TAG]
        build = self._in_turn(name, lambda: open_build(self._store, name, given, run.run_id))
        if names.upstream:
            # The stages have the file's name. The collection must not remember it.
            build.settings = build.settings.model_copy(update={"source": None})
        begun = build.batches.journal.build
        if not run.parent_run_id and run.tags.get(RESUMES_TAG) not in (None, begun and begun.id):
            # This would begin a build, with a fresh budget, that nobody asked for.
            raise UsageError("The batch build that this run was to carry on has ended. Launch a new run.")
        carry_on(build)
        rows = settings_in_force(build.settings)
        lines = [f"  {row['setting']} = {row['value']}, from {row['from']}" for row in rows]
        self._log.info("\n".join(["Settings in force (all others have their defaults):", *lines]))
        build.progress = logged_progress(self._log)
        build.batches.tell = lambda line: self._log.info(for_reader(line, run.tags, names.of))
        # Unless the user says otherwise, a sensor does the waiting, and the run gives up its slot.
        build.batches.waits &= build.settings.origin_of("wait") != DEFAULT
        assets, keys = [*STAGES, PUBLISHED], context.job_def.asset_layer.selected_asset_keys
        selected = [asset for asset in assets if names.key(asset) in keys]
        build.selected = None if selected == assets else selected

        @stack.callback
        def warn() -> None:
            for warning in build.warnings:
                self._log.warning(redacted_with_hint(for_reader(warning, run.tags, names.of), build))

        return build

    def _in_turn(self, name: str, opening: Callable[[], AbstractContextManager[Build]]) -> Build:
        def say_once(state: tenacity.RetryCallState) -> None:
            if state.attempt_number == 1:
                self._log.info(f"Waiting for the run or step that is writing {name!r}.")

        patiently = tenacity.Retrying(
            retry=tenacity.retry_if_exception_type(CollectionBusy),
            wait=tenacity.wait_fixed(1),
            before_sleep=say_once,
        )
        return patiently(lambda: self._stack.enter_context(opening()))


class OpenWriter:
    """For a caller that has opened the Build itself, and finds the run's error on it."""

    def __init__(self, build: Build) -> None:
        self._build = build

    @contextmanager
    def step(self, context: dg.AssetExecutionContext, names: Names) -> Iterator[Build]:
        if isinstance(self._build.error, BatchesWaiting):
            raise self._build.error
        if self._build.error:
            raise dg.Failure("Not started, because another asset of this run has failed.")
        with reported(self._build, context.run.tags, names.of) as build:
            yield build

    def close(self) -> None:
        """The caller closes the Build, and shows its warnings."""


def _reuses_documents(context: dg.AssetExecutionContext, names: Names) -> bool:
    """Whether the run re-executes one that read the source, and skips that step."""
    documents = names.key(DOCUMENTS.name)

    def reads(run: dg.DagsterRun) -> bool:
        assets, steps = run.asset_selection, run.step_keys_to_execute
        return (not assets or documents in assets) and (
            not steps or documents.to_python_identifier() in steps
        )

    first = context.run.root_run_id and context.instance.get_run_by_id(context.run.root_run_id)
    return bool(first and not names.upstream and reads(first) and not reads(context.run))


def _require_same_documents(build: Build) -> None:
    """Otherwise a document that has since been removed would go to the model, and be published."""
    before = build.staged(DOCUMENTS.name)
    with build.batches.ending_on_errors():
        if build.materialize(STAGES[DOCUMENTS.name]).digest != before.digest:
            build.collection.stage(before)
            raise GraphRAGError(
                "The source has changed since the first run read it, and these steps would use the old "
                "documents. Re-execute all steps of that run. No reply is paid for again."
            )


def carry_on(build: Build) -> None:
    """What the run's earlier steps have spent counts against its budget, and in its totals."""
    earlier = build.cache.usage().filter(pl.col("run_id") == build.run_id)
    for row in earlier.iter_rows(named=True):
        usage = Usage(**{field.name: row[field.name] for field in fields(Usage)})
        build.usage[row["stage"]] = build.usage.get(row["stage"], Usage()) + usage
        build.scheduler.coordinator.budget.charge(usage)
        build.started_at = row["started_at"]


@contextmanager
def reported(build: Build, tags: Mapping[str, str], key: ResourceKey) -> Iterator[Build]:
    """Dagster shows our message, and the command line finds the error on the build."""
    try:
        with disk_errors(build.store):
            yield build
    except BaseException as error:
        if isinstance(error, BudgetReached) and (limits := remembered_limits(build.settings)):
            change = fix(f"To change it, pass {{{limits[0]}}}. To lift it, pass {{{limits[0]}=}}.")
            error.args = (str(error) + " The collection remembers this budget. " + change,)
        build.error = build.error or error
        if isinstance(error, BatchesWaiting):
            error.details = {**error.details, "usage": asdict(build.spent)}
        elif isinstance(error, GraphRAGError):
            raise failure(error, tags, key, build) from None
        elif isinstance(error, Exception) and not build.settings.previews:
            # Its message could hold anything, such as a row of a table.
            raise dg.Failure(
                f"An unexpected {type(error).__name__}. Its message is left out of Dagster. "
                "The command `graphrag-assets index` prints it.",
                {"traceback": "".join(traceback.format_tb(error.__traceback__))},
            ) from None
        raise


def failure(
    error: GraphRAGError, tags: Mapping[str, str], key: ResourceKey, build: Build | None = None
) -> dg.Failure:
    facts = run_metadata(build, key) if build else usage_metadata(Usage())
    message = for_reader(str(error), tags, key)
    # A wrong setting quotes only the settings.
    if build and not isinstance(error, UsageError):
        message = redacted_with_hint(message, build)
    if TRIGGER_TAG not in tags and PARTITION_TAG in tags:
        message = f"Collection {tags[PARTITION_TAG]!r}: {message}"
    return dg.Failure(message, {"exit_code": error.exit_code, **facts}, allow_retries=False)
