"""Everything that Dagster shows: the assets, the reindex job, and what starts it."""

import dagster as dg

from graphrag_assets.assets.definitions import build_definitions
from jobs.monitoring import fail_dead_runs
from jobs.registering import register_collections
from jobs.schedule import scheduled_reindex
from jobs.watching import source_changed
from resources import build_resources

defs = dg.Definitions.merge(
    build_definitions(build_resources()),
    dg.Definitions(
        sensors=[register_collections, source_changed, fail_dead_runs], schedules=[scheduled_reindex]
    ),
)
