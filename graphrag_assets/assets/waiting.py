"""A step that waits for batches ends well and materializes nothing, so Dagster skips what lies downstream."""

from collections.abc import Iterator
from typing import Any

import dagster as dg

from graphrag_assets.assets.metadata import usage_metadata
from graphrag_assets.errors import BatchesWaiting
from graphrag_assets.llm.budget import Usage


def waiting_events(
    context: dg.AssetExecutionContext, waiting: BatchesWaiting
) -> Iterator[dg.AssetCheckResult]:
    facts: dict[str, Any] = {
        "waiting": str(waiting),
        "exit_code": waiting.exit_code,
        "batches": waiting.details["batches"],
    }
    spent = waiting.details["usage"]
    assert isinstance(spent, dict)
    context.log_event(
        dg.AssetObservation(
            context.asset_key,
            partition=context.partition_key,
            metadata=facts | usage_metadata(Usage(**spent)),
        )
    )
    # Dagster insists on a result for each check of a step that has run.
    yield dg.AssetCheckResult(
        passed=False, severity=dg.AssetCheckSeverity.WARN, description=f"Not checked yet. {waiting}"
    )
