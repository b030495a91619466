"""A run for each collection whose batches have ended, so that no run holds a slot while they are out."""

import time

import dagster as dg

from graphrag_assets.assets.automation.registering import register
from graphrag_assets.assets.automation.unattended import request_run
from graphrag_assets.assets.names import JOB, PARTITION_TAG, Names
from graphrag_assets.assets.wording import in_run_config_terms
from graphrag_assets.errors import GraphRAGError
from graphrag_assets.indexing.batches.collecting import retrieve
from graphrag_assets.indexing.batches.journal import Batch, Journal
from graphrag_assets.indexing.opening import settings_of
from graphrag_assets.store.store import Store

_RETRY_SECONDS = 3600
"""After a run that failed to collect. The build's runs share one budget, so another costs nothing more."""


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
                uncollected = [batch for batch in journal.batches if batch.state != "collected"]
                if not (journal.build and uncollected):
                    continue
                if journal.collection.is_being_written() or _has_run(name, context.instance, names):
                    notes.append(f"{name}: a run is on it.")
                elif running := sum(map(_is_running, uncollected)):
                    notes.append(f"{name}: {running} of {len(uncollected)} batches are still running.")
                else:
                    register(context.instance, [name], context.log)
                    key = f"{uncollected[-1].token}:{time.time() // _RETRY_SECONDS:.0f}"
                    assets = journal.build.assets and list(map(names.key, journal.build.assets))
                    request = request_run(name, settings_of(name, store), key, context.log)
                    requests.append(request.with_replaced_attrs(asset_selection=assets))
            except GraphRAGError as error:
                context.log.error(note := f"{name}: {in_run_config_terms(str(error), names.of)}")
                notes.append(note)
        reason = None if requests else " | ".join(notes) or "No batch is out."
        return dg.SensorResult(run_requests=requests, skip_reason=reason)

    return resume_batches


def _is_running(batch: Batch) -> bool:
    if batch.state != "out":
        return False
    with batch.api() as api:
        return not retrieve(batch, api).has_ended


def _has_run(name: str, instance: dg.DagsterInstance, names: Names) -> bool:
    """One that is yet to take the lock. A started run that lacks it has died, or is about to end."""
    waiting = [dg.DagsterRunStatus.QUEUED, dg.DagsterRunStatus.STARTING]
    runs = dg.RunsFilter(job_name=names.of(JOB), statuses=waiting, tags={PARTITION_TAG: name})
    return bool(instance.get_runs_count(runs))
