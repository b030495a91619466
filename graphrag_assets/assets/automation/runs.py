"""The runs that nobody watches: their partitions, their requests, their outcomes, and failing dead ones."""

import logging
import time
from collections.abc import Iterable, Mapping
from contextlib import suppress

import dagster as dg
from pydantic import TypeAdapter

from graphrag_assets.assets.names import COLLECTIONS, JOB, PARTITION_TAG, PUBLISHED, STORE_TAG, Names
from graphrag_assets.errors import GraphRAGError, UsageError
from graphrag_assets.indexing.batches.journal import Journal
from graphrag_assets.settings import Settings, check_collection_name, declared_collections
from graphrag_assets.store.store import Store
from graphrag_assets.tables import DOCUMENTS

GRACE_SECONDS = 120
"""A live run is without the lock for a moment as it starts and as it ends."""
_CURSOR = TypeAdapter(dict[str, float])
SOURCE_TAG = "graphrag/source"
"""The fingerprint of the source that a run was asked to index."""


def register(instance: dg.DagsterInstance, names: Iterable[str], log: logging.Logger) -> list[str]:
    """Gives a sentence on the names that were new, and one for each that cannot be a collection's."""
    new, notes = [], []
    for name in sorted(set(names) - set(instance.get_dynamic_partitions(str(COLLECTIONS.name)))):
        try:
            new.append(check_collection_name(name))
        except UsageError as error:
            log.error(str(error))
            notes.append(str(error))
    if new:
        instance.add_dynamic_partitions(str(COLLECTIONS.name), new)
        notes.insert(0, f"Registered {', '.join(new)}.")
    return notes


def collection_sensor(names: Names) -> dg.SensorDefinition:
    @dg.sensor(
        name=names.of("register_collections"),
        description="Lists the declared and the stored collections as partitions. It starts no run.",
        minimum_interval_seconds=15,
        required_resource_keys={names.of("store")},
        default_status=dg.DefaultSensorStatus.RUNNING,
    )
    def register_collections(context: dg.SensorEvaluationContext) -> dg.SkipReason:
        store: Store = getattr(context.resources, names.of("store"))
        notes = register(context.instance, [*declared_collections(), *store.histories()], context.log)
        return dg.SkipReason(" ".join(notes) or "No collection is new.")

    return register_collections


def request_run(
    name: str, settings: Settings, key: str, log: logging.Logger, tags: Mapping[str, str] | None = None
) -> dg.RunRequest:
    paid = settings.main_chat_model or settings.embedding_model
    if paid and not settings.budget:
        log.warning(f"{name!r} uses {paid} with no budget. Set max_tokens or max_cost in graphrag.toml.")
    # A retry would get a fresh budget, even where the instance retries runs by default.
    tags = {"dagster/max_retries": "0", **(tags or {})}
    return dg.RunRequest(run_key=f"{name}:{key}", partition_key=name, tags=tags)


def dead_run_sensor(names: Names) -> dg.SensorDefinition:
    @dg.sensor(
        name=names.of("fail_dead_runs"),
        description="Fails a run whose process has died, which frees the queue. It starts no run.",
        minimum_interval_seconds=60,
        default_status=dg.DefaultSensorStatus.RUNNING,
    )
    def fail_dead_runs(context: dg.SensorEvaluationContext) -> dg.SkipReason:
        # Dagster cannot tell, with the default launcher. A live run holds or awaits a lock.
        instance, now = context.instance, time.time()
        before, unlocked_since, dead = _CURSOR.validate_json(context.cursor or "{}"), {}, []
        for run in instance.get_runs(dg.RunsFilter(statuses=[dg.DagsterRunStatus.STARTED])):
            if STORE_TAG not in run.tags or not started_here(run, context):
                continue
            if Store(run.tags[STORE_TAG]).collection(run.tags[PARTITION_TAG]).is_being_written():
                continue
            unlocked_since[run.run_id] = before.get(run.run_id, now)
            if now - unlocked_since[run.run_id] > GRACE_SECONDS:
                instance.report_run_failed(
                    run, "The run's process has died. Its replies are kept for the next."
                )
                dead.append(run.run_id[:8])
        context.update_cursor(_CURSOR.dump_json(unlocked_since).decode())
        return dg.SkipReason(f"Marked as failed: {', '.join(dead)}." if dead else "No run has died.")

    return fail_dead_runs


def started_here(run: dg.DagsterRun, context: dg.SensorEvaluationContext) -> bool:
    """Another code location may have another disk, whose locks cannot be seen from here."""
    here, origin = context.code_location_origin, run.remote_job_origin
    return not (here and origin) or origin.location_name == here.location_name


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
