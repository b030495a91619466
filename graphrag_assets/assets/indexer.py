"""One run from start to summary: what the `index` command and `graphrag_assets.build` both do."""

import asyncio
import logging
import os
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import asdict
from typing import Any, NamedTuple

from graphrag_assets.assets.run_config import chosen_store
from graphrag_assets.errors import GraphRAGError, UsageError, as_keyword, errors_worded, worded
from graphrag_assets.fields.table import FIELD_COUNTS
from graphrag_assets.indexing.build import Build
from graphrag_assets.indexing.coordinator import OnProgress
from graphrag_assets.indexing.startup import open_build
from graphrag_assets.store.snapshot import Snapshot
from graphrag_assets.store.store import Store

COUNTED = {
    "text_units": "text unit",
    "entities": "entity",
    "relationships": "relationship",
    "claims": "claim",
    "communities": "community",
    "community_reports": "report",
}
_LOG_SECONDS = 10


class Indexed(NamedTuple):
    summary: dict[str, Any]
    build: Build
    snapshot: Snapshot


def build(
    source: str | os.PathLike[str] | None = None,
    *,
    store: str | os.PathLike[str] | None = None,
    collection: str | None = None,
    **settings: Any,
) -> dict[str, Any]:
    """Make a collection match a file or folder, as the `index` command does. Gives what its `--json` prints.

    Other keywords are the settings of docs/reference.md, and all defaults are those of the command.
    A run that leaves something out still publishes, and counts it under "failures".
    Raises `UsageError`, `BudgetReached` or another `GraphRAGError` if nothing is published.
    With `batch=True` it waits for the batches. With `wait=False` too, it raises `BatchesWaiting`.
    """
    if source == "":
        raise UsageError("The source is an empty string. Name a file or folder.")
    if collection is None:
        collection = os.environ.get("GRAPHRAG_COLLECTION") or "default"
    given = {"source": source if source is None else os.fspath(source)} | settings
    progress = nullcontext(logged_progress(logging.getLogger("graphrag_assets")))
    with errors_worded(as_keyword):
        summary = run_index(chosen_store(store), collection, given, progress).summary
    return summary | {"warnings": [worded(warning, as_keyword) for warning in summary["warnings"]]}


def run_index(
    store: str,
    collection: str,
    given: Mapping[str, Any],
    progress: AbstractContextManager[OnProgress],
    started: float | None = None,
    tell: Callable[[str], None] | None = None,
) -> Indexed:
    """An error or an interrupt that ends the run has what was spent in its `details`.

    `tell` is given a line for each batch, which otherwise goes to the log.
    """
    started = started or time.monotonic()
    given = {name: value for name, value in given.items() if value is not None}
    with outside_event_loop(), open_build(Store(store), collection, given) as opened:
        # Only now, so that a wrong setting is refused without the wait for Dagster.
        from graphrag_assets.assets.job import run_job

        opened.batches.tell = tell or opened.batches.tell
        try:
            with progress as opened.progress:
                snapshot = run_job(opened)
        except (GraphRAGError, KeyboardInterrupt) as error:
            vars(error)["details"] = {**getattr(error, "details", {}), "usage": asdict(opened.spent)}
            if isinstance(error, KeyboardInterrupt) and opened.batches.journal.out:
                opened.batches.tell("The batches go on at the provider. The next run collects them.")
            raise
        summary = _summarise(opened, snapshot)
    return Indexed(summary | {"seconds": round(time.monotonic() - started, 1)}, opened, snapshot)


def _summarise(build: Build, snapshot: Snapshot) -> dict[str, Any]:
    outputs = snapshot.manifest.outputs
    optional = {"fields": outputs["field_values"].notes.get(FIELD_COUNTS), "evaluation": build.evaluation}
    return {
        "collection": snapshot.collection,
        "snapshot": snapshot.id,
        "published": not build.previous or build.previous.id != snapshot.id,
        "run_id": build.run_id,
        "model": build.settings.model,
        "documents": outputs["documents"].notes["documents"],
        "other_files": outputs["documents"].notes["other_files"],
        "rows": {name: outputs[name].rows for name in COUNTED},
        "entities_alone": outputs["entities"].notes["alone"],
        "usage": asdict(build.spent),
        "usage_by_stage": {stage: asdict(usage) for stage, usage in build.usage.items()},
        "failures": snapshot.manifest.failures,
        "discards": sum(output.discards for output in outputs.values()),
        "warnings": build.warnings + snapshot.manifest.warnings,
    } | {name: value for name, value in optional.items() if value}


def logged_progress(log: logging.Logger) -> OnProgress:
    last = time.monotonic()

    def progress(stage: str, done: int, total: int) -> None:
        nonlocal last
        if done and time.monotonic() - last > _LOG_SECONDS:
            last = time.monotonic()
            log.info(f"{stage}: {done:,} of {total:,}")

    return progress


@contextmanager
def outside_event_loop() -> Iterator[None]:
    """Set the caller's loop aside, so that ours can run. It is blocked until we return in any case.

    A second thread would do too, but an interrupt would not reach it, and it would go on spending.
    """
    loop = asyncio._get_running_loop()
    if loop is None:
        yield
        return
    if task := asyncio.current_task():
        asyncio._leave_task(loop, task)
    asyncio._set_running_loop(None)
    try:
        yield
    finally:
        asyncio.set_event_loop(loop)
        asyncio._set_running_loop(loop)
        if task:
            asyncio._enter_task(loop, task)
