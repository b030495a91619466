"""A run for each collection whose batches have ended, so that no run holds a slot while they are out."""

import time

import dagster as dg

from graphrag_assets.assets.automation.registering import register
from graphrag_assets.assets.automation.unattended import request_run
from graphrag_assets.assets.names import JOB, PARTITION_TAG, RESUMES_TAG, Names
from graphrag_assets.assets.wording import in_run_config_terms
from graphrag_assets.errors import GraphRAGError
from graphrag_assets.indexing.batches.collecting import retrieve
from graphrag_assets.indexing.batches.journal import Batch, BatchBuild, Journal
from graphrag_assets.indexing.opening import settings_of
from graphrag_assets.store.store import Store

_RETRY_SECONDS = 3600
"""After a run that died. The build's runs share one budget, so another costs nothing more."""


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
        store: Store = getattr(context.resources, names.of("store"))
        requests, notes = [], []
        for name in sorted([*store.histories(), *store.unpublished()]):
            try:
                journal = Journal(store.collection(name))
                if not (build := journal.build) or not build.waves or build.has_all_tables:
                    continue
                if reason := _why_not_yet(journal, build, context.instance, names):
                    notes.append(f"{name}: {reason}")
                    continue
                register(context.instance, [name], context.log)
                key = f"{build.id}:{build.waves}:{time.time() // _RETRY_SECONDS:.0f}"
                request = request_run(
                    name, settings_of(name, store), key, context.log, {RESUMES_TAG: build.id}
                )
                assets = list(map(names.key, build.assets)) if build.assets else None
                requests.append(request.with_replaced_attrs(asset_selection=assets))
            except GraphRAGError as error:
                context.log.error(note := f"{name}: {in_run_config_terms(str(error), names.of)}")
                notes.append(note)
        said = None if requests else " | ".join(notes) or "No batch is out."
        return dg.SensorResult(run_requests=requests, skip_reason=said)

    return resume_batches


def _why_not_yet(
    journal: Journal, build: BatchBuild, instance: dg.DagsterInstance, names: Names
) -> str | None:
    status, tags = dg.DagsterRunStatus, {PARTITION_TAG: journal.collection.name}
    queued = dg.RunsFilter(job_name=names.of(JOB), statuses=[status.QUEUED, status.STARTING], tags=tags)
    if journal.collection.is_being_written() or instance.get_runs_count(queued):
        return "a run is on it."
    if (last := instance.get_run_by_id(build.runs[-1])) and last.status == status.CANCELED:
        return f"run {last.run_id[:8]} was cancelled. Launch a run to carry on."
    running = sum(map(_is_running, journal.out))
    return f"{running} of {len(journal.out)} batches are still running." if running else None


def _is_running(batch: Batch) -> bool:
    if batch.state != "out":
        return False
    with batch.api() as api:
        return not retrieve(batch, api).has_ended
