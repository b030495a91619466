"""Running the reindex job in this process, as the command line does."""

import logging
import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager

import dagster as dg

from graphrag_assets.assets.definitions import asset_definitions
from graphrag_assets.assets.names import COLLECTIONS, JOB, Names
from graphrag_assets.assets.writer import OpenWriter
from graphrag_assets.errors import GraphRAGError
from graphrag_assets.indexing.build import Build
from graphrag_assets.store.snapshot import Snapshot


def run_job(build: Build) -> Snapshot:
    """The run shows in the UI that shares DAGSTER_HOME, if that is set."""
    name = build.collection.name
    resources = {"build": OpenWriter(build), "store": build.store}
    with _instance(build) as instance, _quiet_about_skipped_steps():
        definitions = dg.Definitions.merge(
            asset_definitions(Names(), resources, watched=not instance.is_ephemeral),
            dg.Definitions(loggers={"console": _silent}),
        )
        instance.add_dynamic_partitions(str(COLLECTIONS.name), [name])
        result = definitions.resolve_job_def(JOB).execute_in_process(
            {"loggers": {"console": {}}},
            instance=instance,
            partition_key=name,
            run_id=build.run_id,
            raise_on_error=False,
        )
    if build.error:
        raise (
            KeyboardInterrupt if isinstance(build.error, dg.DagsterExecutionInterruptedError) else build.error
        )
    if not result.success:
        problems = [problem for output in build.outputs.values() for problem in output.problems]
        if problems:
            raise GraphRAGError(f"Nothing is published. {problems[0]}")
        error = next(
            (event.step_failure_data.error for event in result.all_events if event.is_step_failure), None
        )
        if not error or error.cls_name == dg.DagsterExecutionInterruptedError.__name__:
            raise KeyboardInterrupt
        raise GraphRAGError(str(error))
    # The run has just checked its own.
    build.warnings.extend(build.store.survey(but=name).warnings)
    return build.store.snapshot(name)


@contextmanager
def _quiet_about_skipped_steps() -> Iterator[None]:
    """After a step that waits for batches, Dagster would warn on stderr of each check that did not run."""
    logger = logging.getLogger("dagster._core.execution.plan.active")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        yield
    finally:
        logger.setLevel(level)


@dg.logger
def _silent(context: dg.InitLoggerContext) -> logging.Logger:
    logger = logging.Logger("graphrag-assets")
    logger.addHandler(logging.NullHandler())
    return logger


def _instance(build: Build) -> AbstractContextManager[dg.DagsterInstance]:
    """The index does not need Dagster's history, so a run goes on without one that does not open."""
    if home := os.environ.get("DAGSTER_HOME"):
        try:
            instance = dg.DagsterInstance.get()
            # Its storage connects at the first use.
            instance.has_run(build.run_id)
            return instance
        except Exception as error:  # Each kind of storage has errors of its own.
            cause = " ".join(str(error).split())[:300].rstrip(".") or type(error).__name__
            build.warnings.append(
                f"This run is not in Dagster's UI, because the instance at {home} did not open: {cause}. "
                "Unset DAGSTER_HOME to run without it."
            )
    instance = dg.DagsterInstance.ephemeral(settings={"telemetry": {"enabled": False}})
    # Nobody can read this history, and keeping it would take half of Dagster's time.
    setattr(instance.event_log_storage, "store_event", lambda event: None)  # noqa: B010
    return instance
