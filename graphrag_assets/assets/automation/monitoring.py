"""Failing the runs whose process has died, which would hold their places in the queue for ever."""

import time

import dagster as dg
from pydantic import TypeAdapter

from graphrag_assets.assets.names import PARTITION_TAG, STORE_TAG, Names
from graphrag_assets.store.store import Store

GRACE_SECONDS = 120
"""A live run is without the lock for a moment as it starts and as it ends."""
_CURSOR = TypeAdapter(dict[str, float])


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
