"""What became of the runs that a sensor asked for."""

from collections.abc import Mapping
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
    asked = latest_run(instance, names, {PARTITION_TAG: name, SOURCE_TAG: fingerprint})
    if not asked or published_since(asked, instance, store, names):
        return "unchanged."
    # Later runs may have carried on its batch build.
    run = (latest_run(instance, names, {PARTITION_TAG: name}) or asked).dagster_run
    if not run.is_finished:
        return f"changed, and run {run.run_id[:8]} is indexing it."
    with suppress(GraphRAGError):
        if Journal(store.collection(name)).out:
            return "changed, and waiting for batches."
    return (
        f"a change is waiting, because {ending(run, instance)} "
        "The sensor does not try again until the files change: launch a run to carry on."
    )


def latest_run(instance: dg.DagsterInstance, names: Names, tags: Mapping[str, str]) -> dg.RunRecord | None:
    found = instance.get_run_records(dg.RunsFilter(job_name=names.of(JOB), tags=tags), limit=1)
    return found[0] if found else None


def published_since(record: dg.RunRecord, instance: dg.DagsterInstance, store: Store, names: Names) -> bool:
    """Whether this run or a later one has read the source, and that has been published."""
    run, name = record.dagster_run, record.dagster_run.tags[PARTITION_TAG]
    # A re-execution builds on the steps of the first run.
    first = instance.get_run_record_by_id(run.root_run_id) if run.root_run_id else None
    when = (first or record).create_timestamp.timestamp()

    def materialized(key: dg.AssetKey) -> bool:
        events = dg.AssetRecordsFilter(key, asset_partitions=[name], after_timestamp=when)
        return bool(instance.fetch_materializations(events, limit=1).records)

    if materialized(names.key(DOCUMENTS.name)) and materialized(names.key(PUBLISHED)):
        return True
    # A command may have published without this instance.
    manifest = snapshot.manifest if (snapshot := store.published(name)) else None
    return bool(manifest and manifest.created_at.timestamp() > when and not instance.has_run(manifest.run_id))


def ending(run: dg.DagsterRun, instance: dg.DagsterInstance) -> str:
    """Of a run that did not publish."""
    if run.status == dg.DagsterRunStatus.FAILURE:
        return f"run {run.run_id[:8]} failed. {_cause(run, instance)}".strip()
    how = "was cancelled" if run.status == dg.DagsterRunStatus.CANCELED else "ended without publishing"
    return f"run {run.run_id[:8]} {how}."


def _cause(run: dg.DagsterRun, instance: dg.DagsterInstance) -> str | None:
    kinds = dg.DagsterEventType
    endings = {kinds.ASSET_CHECK_EVALUATION, kinds.STEP_FAILURE, kinds.RUN_FAILURE}
    for entry in instance.all_logs(run.run_id, of_type=endings):
        event = entry.get_dagster_event()
        if event.is_step_failure:
            failure = event.step_failure_data
            ours = failure.user_failure_data
            return ours.description if ours else failure.error_display_string.partition("\n")[0]
        if event.is_job_failure:
            return event.message
        check = event.asset_check_evaluation_data
        if not check.passed and check.severity == dg.AssetCheckSeverity.ERROR:
            return check.description
    return ""
