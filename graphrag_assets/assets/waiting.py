"""A step that waits for batches ends well and materializes nothing, so Dagster skips what lies downstream."""

from collections.abc import Iterator
from typing import Any

import dagster as dg

from graphrag_assets.assets import gaps
from graphrag_assets.assets.metadata import usage_metadata
from graphrag_assets.assets.names import PUBLISHED, WAITING_TAG, Names
from graphrag_assets.errors import BatchesWaiting
from graphrag_assets.llm.budget import Usage


def waiting_events(
    context: dg.AssetExecutionContext, waiting: BatchesWaiting, names: Names
) -> Iterator[dg.AssetCheckResult]:
    facts: dict[str, Any] = {
        "waiting": str(waiting),
        "exit_code": waiting.exit_code,
        "batches": waiting.details["batches"],
    }
    spent = waiting.details["usage"]
    assert isinstance(spent, dict)
    metadata, name = facts | usage_metadata(Usage(**spent)), context.partition_key
    unchecked, warn = f"Collection {name!r} is not checked yet. {waiting}", dg.AssetCheckSeverity.WARN
    context.log_event(dg.AssetObservation(context.asset_key, str(waiting), metadata, name))
    run, index = context.instance.get_run_by_id(context.run.run_id), names.key(PUBLISHED)
    if run and run.tags.get(WAITING_TAG) != "true":
        # The run will be green, and Dagster says nothing of the assets that it skips.
        context.instance.add_run_tags(run.run_id, {WAITING_TAG: "true"})
        if index != context.asset_key and index in context.job_def.asset_layer.selected_asset_keys:
            context.log_event(dg.AssetObservation(index, str(waiting), metadata, name))
            context.log_event(
                dg.AssetCheckEvaluation(
                    index, gaps.CHECK, False, severity=warn, description=unchecked, partition=name
                )
            )
    # Dagster insists on a result for each check of a step that has run.
    for check in context.selected_asset_check_keys:
        yield dg.AssetCheckResult(check_name=check.name, passed=False, severity=warn, description=unchecked)
