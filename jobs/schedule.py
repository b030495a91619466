"""A run for every declared collection, by the clock."""

import os
from collections.abc import Iterator

import dagster as dg

from graphrag_assets.assets.definitions import JOB
from graphrag_assets.assets.wording import in_run_config_terms
from graphrag_assets.errors import GraphRAGError
from graphrag_assets.indexing.opening import settings_of
from graphrag_assets.settings import declared_collections
from graphrag_assets.store.store import Store
from jobs.registering import register
from jobs.unattended import request_run


@dg.schedule(
    description="Reindexes each collection of graphrag.toml, under its budget. No change, no model call.",
    job_name=JOB,
    cron_schedule=os.environ.get("GRAPHRAG_CRON") or "0 3 * * *",
    execution_timezone="UTC",
    default_status=dg.DefaultScheduleStatus.STOPPED,
)
def scheduled_reindex(
    context: dg.ScheduleEvaluationContext, store: dg.ResourceParam[Store]
) -> Iterator[dg.RunRequest]:
    names = list(declared_collections())
    register(context.instance, names, context.log)
    for name in names:
        try:
            if store.collection(name).is_being_written():
                context.log.info(f"{name!r} is skipped: a run is writing it.")
            else:
                when = context.scheduled_execution_time.isoformat()
                yield request_run(name, settings_of(name, store), when, context.log)
        except GraphRAGError as error:
            context.log.error(f"{name!r} is skipped: {in_run_config_terms(str(error))}")
