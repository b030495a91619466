"""A run for each collection whose batches have ended, so that no run holds a slot while they are out."""

import math
import time
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta

import dagster as dg

from graphrag_assets.assets.automation.runs import (
    GRACE_SECONDS,
    ending,
    latest_run,
    published_since,
    register,
    request_run,
    started_here,
)
from graphrag_assets.assets.messages import in_run_config_terms
from graphrag_assets.assets.names import JOB, PARTITION_TAG, RESUMES_TAG, STORE_TAG, WAITING_TAG, Names
from graphrag_assets.errors import GraphRAGError
from graphrag_assets.indexing.batches.journal import Batch, BatchBuild, Journal
from graphrag_assets.indexing.batches.lifecycle import retrieve
from graphrag_assets.indexing.startup import settings_of
from graphrag_assets.nlp.plurals import counted
from graphrag_assets.store.store import Store

_WAVE_TAG = "graphrag/wave"
_RETRY_MINUTES = (0, 1, 2, 5, 15, 30)
"""After each try at a wave. The build's runs share one budget, so another costs nothing more."""
_RESULTS_KEPT = timedelta(days=30)
"""How long a provider keeps the results of a batch."""


def batch_sensor(names: Names) -> dg.SensorDefinition:
    @dg.sensor(
        name=names.of("resume_batches"),
        description="Carries on a batch build, under its budget, once its batches end. It begins none.",
        job_name=names.of(JOB),
        minimum_interval_seconds=30,
        required_resource_keys={names.of("store")},
        default_status=dg.DefaultSensorStatus.RUNNING,
    )
    def resume_batches(context: dg.SensorEvaluationContext) -> dg.SensorResult:
        own: Store = getattr(context.resources, names.of("store"))
        requests, notes = [], []
        for location, name in _collections(own, context, names):
            is_own = location == own.location
            label = name if is_own else f"{name}, in the store {location}"
            try:
                found = _next_run(own if is_own else Store(location), name, context, names)
            except GraphRAGError as error:
                context.log.error(found := in_run_config_terms(str(error), names.of))
            if isinstance(found, dg.RunRequest):
                config = {} if is_own else {"resources": {names.of("store"): {"config": {"path": location}}}}
                requests.append(found.with_replaced_attrs(run_config=config))
            elif found:
                notes.append(f"{label}: {found}")
        if requests and notes:
            # A tick that starts a run can have no skip reason.
            context.log.info(" | ".join(notes))
        said = None if requests else " | ".join(notes) or "No batch is out."
        return dg.SensorResult(run_requests=requests, skip_reason=said)

    return resume_batches


def _collections(own: Store, context: dg.SensorEvaluationContext, names: Names) -> list[tuple[str, str]]:
    """By store and name: our store's, and those that a run left waiting in the store of its run config."""
    since = datetime.now(UTC) - _RESULTS_KEPT
    waiting = dg.RunsFilter(job_name=names.of(JOB), tags={WAITING_TAG: "true"}, created_after=since)
    found = {
        (run.tags[STORE_TAG], run.tags[PARTITION_TAG])
        for run in context.instance.get_runs(waiting)
        if STORE_TAG in run.tags and started_here(run, context)
    }
    return sorted(found | {(own.location, name) for name in [*own.histories(), *own.unpublished()]})


def _next_run(
    store: Store, name: str, context: dg.SensorEvaluationContext, names: Names
) -> dg.RunRequest | str:
    """The run to start, or why there is none. That is empty if the collection has no batch build."""
    instance, journal = context.instance, Journal(store.collection(name))
    if not (build := journal.build) or not build.waves:
        return _why_ended(store, name, instance, names)
    tags = {RESUMES_TAG: build.id, _WAVE_TAG: str(build.waves)}
    tries = instance.get_run_records(dg.RunsFilter(tags=tags))
    if reason := _why_not_yet(journal, build, tries, instance, names):
        return reason
    register(instance, [name], context.log)
    key = f"{build.id}:{build.waves}:{len(tries)}"
    request = request_run(name, settings_of(name, store), key, context.log, tags)
    assets = list(map(names.key, build.assets)) if build.assets else None
    return request.with_replaced_attrs(asset_selection=assets)


def _why_ended(store: Store, name: str, instance: dg.DagsterInstance, names: Names) -> str:
    last = latest_run(instance, names, {PARTITION_TAG: name, STORE_TAG: store.location})
    if not (last and RESUMES_TAG in last.dagster_run.tags and last.dagster_run.is_failure):
        return ""
    if published_since(last, instance, store, names):
        return ""
    return (
        f"the batch build has stopped, because {ending(last.dagster_run, instance)} Launch a run to carry on."
    )


def _why_not_yet(
    journal: Journal,
    build: BatchBuild,
    tries: Sequence[dg.RunRecord],
    instance: dg.DagsterInstance,
    names: Names,
) -> str:
    """`tries` are the runs that were started for this wave, the latest first."""
    status, tags = dg.DagsterRunStatus, {PARTITION_TAG: journal.collection.name}
    queued = dg.RunsFilter(job_name=names.of(JOB), statuses=[status.QUEUED, status.STARTING], tags=tags)
    last = tries[0].dagster_run if tries else None
    seconds = time.time() - tries[0].update_timestamp.timestamp() if tries else 0
    is_starting = last and not last.is_finished and seconds < GRACE_SECONDS
    if is_starting or journal.collection.is_being_written() or instance.get_runs_count(queued):
        return "a run is on it."
    for run in (last, instance.get_run_by_id(build.runs[-1])):
        if run and run.status == status.CANCELED:
            return f"{ending(run, instance)} Launch a run to carry on."
    if running := sum(map(_is_running, journal.out)):
        return f"{running} of {len(journal.out)} batches are still running."
    if last and (minutes := _RETRY_MINUTES[: len(tries)][-1] - seconds / 60) > 0:
        return f"{ending(last, instance)} The next try is in {counted(math.ceil(minutes), 'minute')}."
    return ""


def _is_running(batch: Batch) -> bool:
    if batch.state != "out":
        return False
    with batch.api() as api:
        return not retrieve(batch, api).has_ended
