"""A run for every declared collection, by the clock."""

import os
from collections.abc import Iterator

import dagster as dg

from graphrag_assets.assets.automation.registering import register
from graphrag_assets.assets.automation.unattended import request_run
from graphrag_assets.assets.names import JOB, Names
from graphrag_assets.assets.wording import in_run_config_terms
from graphrag_assets.errors import GraphRAGError
from graphrag_assets.indexing.opening import settings_of
from graphrag_assets.settings import declared_collections
from graphrag_assets.store.store import Store


def reindex_schedule(names: Names) -> dg.ScheduleDefinition:
    @dg.schedule(
        name=names.of("scheduled_reindex"),
        description="Reindexes each collection of graphrag.toml, under its budget. No change, no model call.",
        job_name=names.of(JOB),
        cron_schedule=os.environ.get("GRAPHRAG_CRON") or "0 3 * * *",
        execution_timezone="UTC",
        required_resource_keys={names.of("store")},
        default_status=dg.DefaultScheduleStatus.STOPPED,
    )
    def scheduled_reindex(context: dg.ScheduleEvaluationContext) -> Iterator[dg.RunRequest]:
        store: Store = getattr(context.resources, names.of("store"))
        declared = list(declared_collections())
        register(context.instance, declared, context.log)
        for name in declared:
            try:
                if store.collection(name).is_being_written():
                    context.log.info(f"{name!r} is skipped: a run is writing it.")
                else:
                    when = context.scheduled_execution_time.isoformat()
                    yield request_run(name, settings_of(name, store), when, context.log)
            except GraphRAGError as error:
                context.log.error(f"{name!r} is skipped: {in_run_config_terms(str(error), names.of)}")

    return scheduled_reindex
