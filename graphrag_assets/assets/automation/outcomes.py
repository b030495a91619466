"""What became of the run that the source sensor asked for."""

from contextlib import suppress

import dagster as dg

from graphrag_assets.assets.names import JOB, PARTITION_TAG, PUBLISHED, Names
from graphrag_assets.errors import GraphRAGError
from graphrag_assets.indexing.batches.journal import Journal
from graphrag_assets.store.store import Store
from graphrag_assets.tables import DOCUMENTS

SOURCE_TAG = "graphrag/source"
"""The fingerprint of the source that a run was asked to index."""


def outcome(name: str, fingerprint: str, instance: dg.DagsterInstance, store: Store, names: Names) -> str:
    tags = {PARTITION_TAG: name, SOURCE_TAG: fingerprint}
    for record in instance.get_run_records(dg.RunsFilter(job_name=names.of(JOB), tags=tags), limit=1):
        run = record.dagster_run
        if not run.is_finished:
            return f"changed, and run {run.run_id[:8]} is indexing it."
        with suppress(GraphRAGError):
            if Journal(store.collection(name)).out:
                return "changed, and waiting for batches."
        if not _published_since(record.create_timestamp.timestamp(), name, instance, store, names):
            return (
                f"a change is waiting, because run {run.run_id[:8]} {_ending(run, instance)} "
                "The sensor does not try again until the files change: launch a run to carry on."
            )
    return "unchanged."


def _published_since(
    when: float, name: str, instance: dg.DagsterInstance, store: Store, names: Names
) -> bool:
    def materialized(key: dg.AssetKey) -> bool:
        events = dg.AssetRecordsFilter(key, asset_partitions=[name], after_timestamp=when)
        return bool(instance.fetch_materializations(events, limit=1).records)

    if materialized(names.key(DOCUMENTS.name)) and materialized(names.key(PUBLISHED)):
        return True
    # A command may have published without this instance.
    manifest = snapshot.manifest if (snapshot := store.published(name)) else None
    return bool(manifest and manifest.created_at.timestamp() > when and not instance.has_run(manifest.run_id))


def _ending(run: dg.DagsterRun, instance: dg.DagsterInstance) -> str:
    if run.status == dg.DagsterRunStatus.CANCELED:
        return "was cancelled."
    kinds = dg.DagsterEventType
    endings = {kinds.ASSET_CHECK_EVALUATION, kinds.STEP_FAILURE, kinds.RUN_FAILURE}
    for entry in instance.all_logs(run.run_id, of_type=endings):
        event = entry.get_dagster_event()
        if event.is_step_failure:
            failure = event.step_failure_data
            ours = failure.user_failure_data
            cause = ours.description if ours else failure.error_display_string.partition("\n")[0]
            return f"failed. {cause}"
        if event.is_job_failure:
            return f"failed. {event.message}"
        if not (check := event.asset_check_evaluation_data).passed:
            return f"failed. {check.description}"
    return "ended without publishing."
