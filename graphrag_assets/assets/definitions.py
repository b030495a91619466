"""The stages as Dagster assets, and the one function that makes their Definitions."""

import time
from collections.abc import Iterator, Mapping
from typing import Any

import dagster as dg

from graphrag_assets.assets import gaps
from graphrag_assets.assets.io_manager import parquet_io_manager
from graphrag_assets.assets.metadata import column_schema, snapshot_metadata
from graphrag_assets.assets.reporting import reported
from graphrag_assets.assets.wording import for_reader
from graphrag_assets.errors import EXIT_WITH_GAPS, GraphRAGError
from graphrag_assets.indexing import (
    checks,
    pipeline,  # noqa: F401 - importing pipeline declares stages
)
from graphrag_assets.indexing.publishing import publish
from graphrag_assets.indexing.stage import STAGES, Stage
from graphrag_assets.tables import DOCUMENTS

COLLECTIONS = dg.DynamicPartitionsDefinition(name="collection")
JOB = "reindex"
DOCUMENTS_KEY = dg.AssetKey(DOCUMENTS.name)
_PUBLISHED = "published_index"
# The UI opens a graph of several groups with all of them collapsed.
_GROUP = "graphrag"


def _asset(stage: Stage) -> dg.AssetsDefinition:
    @dg.asset(
        name=stage.name,
        description=stage.table.grain,
        group_name=_GROUP,
        ins={name: dg.AssetIn() for name in stage.inputs},
        partitions_def=COLLECTIONS,
        metadata={"dagster/column_schema": column_schema(stage.table)},
        kinds={"parquet", "ray"} if stage.role else {"parquet"},
        check_specs=[
            dg.AssetCheckSpec(checks.CHECK, asset=stage.name, description=checks.DESCRIPTION, blocking=True)
        ],
        required_resource_keys={"build"},
    )
    def materialize(
        context: dg.AssetExecutionContext, **inputs: Any
    ) -> Iterator[dg.Output[Any] | dg.AssetCheckResult]:
        started = time.monotonic()
        with reported(context.resources.build, context.run.tags) as build:
            if build.error:
                # Dagster would go on with the other branches, and pay for a run that cannot publish.
                raise GraphRAGError("Not started, because another asset of this run has failed.")
            result = build.materialize(stage)
        yield dg.Output(
            result,
            metadata={"reused": stage.name in build.reused, "seconds": round(time.monotonic() - started, 2)},
        )
        yield dg.AssetCheckResult(passed=not result.problems, description=" ".join(result.problems) or None)

    return materialize


@dg.asset(
    name=_PUBLISHED,
    description="The snapshot that readers see: every table, made visible in DuckDB in one step.",
    group_name=_GROUP,
    # The last stages imply the rest, and an edge from every asset would hide the graph's shape.
    deps=[name for name in STAGES if not any(name in stage.inputs for stage in STAGES.values())],
    partitions_def=COLLECTIONS,
    kinds={"duckdb"},
    check_specs=[dg.AssetCheckSpec(gaps.CHECK, asset=_PUBLISHED, description=gaps.DESCRIPTION)],
    required_resource_keys={"build"},
)
def published_index(context: dg.AssetExecutionContext) -> Iterator[dg.MaterializeResult[None]]:
    with reported(context.resources.build, context.run.tags) as build:
        manifest = publish(build)
        metadata, check = snapshot_metadata(manifest, build), gaps.check_gaps(manifest, build)
    for warning in build.warnings + manifest.warnings:
        context.log.warning(for_reader(warning, context.run.tags))
    exit_code = EXIT_WITH_GAPS if manifest.failures and not build.settings.allow_gaps else 0
    yield dg.MaterializeResult(metadata=metadata | {"exit_code": exit_code}, check_results=[check])


def build_definitions(resources: Mapping[str, object]) -> dg.Definitions:
    """`resources` gives `build`: an open Build, or a resource that opens one for the run's partition."""
    return dg.Definitions(
        assets=[*map(_asset, STAGES.values()), published_index],
        jobs=[dg.define_asset_job(JOB, description="Makes a collection match its source, and publishes it.")],
        resources={"io_manager": parquet_io_manager, **resources},
        # Ray supplies the parallelism. A process for each step costs seconds, and cannot share the lock.
        executor=dg.in_process_executor,
    )
