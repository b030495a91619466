"""Everything that Dagster shows: the assets, their resources, the reindex job, and what starts it."""

import dagster as dg

from graphrag_assets.assets.automation.batches import batch_sensor
from graphrag_assets.assets.automation.runs import collection_sensor, dead_run_sensor
from graphrag_assets.assets.automation.triggers import reindex_schedule, source_sensor
from graphrag_assets.assets.definitions import asset_definitions
from graphrag_assets.assets.names import Names


def code_location(names: Names, resources: dict[str, object]) -> dg.Definitions:
    parts = [
        asset_definitions(names, resources),
        dg.Definitions(sensors=[collection_sensor(names), dead_run_sensor(names), batch_sensor(names)]),
    ]
    # When to run an asset of the user's is for the user to say.
    if not names.upstream:
        parts.append(dg.Definitions(sensors=[source_sensor(names)], schedules=[reindex_schedule(names)]))
    return dg.Definitions.merge(*parts)
