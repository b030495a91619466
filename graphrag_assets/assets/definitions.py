"""The stages as Dagster assets, with their edges and versions, and the job that runs them."""

import time
import warnings
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from functools import cache
from typing import Any, TypedDict

import dagster as dg

from graphrag_assets.assets.checks import DESCRIPTIONS, check_gaps, check_quality, waiting_events
from graphrag_assets.assets.io_manager import filled, parquet_io_manager
from graphrag_assets.assets.messages import for_reader, redacted, redacted_with_hint
from graphrag_assets.assets.metadata import column_schema, output_metadata, snapshot_metadata
from graphrag_assets.assets.names import COLLECTIONS, JOB, PUBLISHED, Names
from graphrag_assets.errors import EXIT_WITH_GAPS, BatchesWaiting
from graphrag_assets.indexing import (
    pipeline,  # noqa: F401 - importing pipeline declares stages
    shard,
)
from graphrag_assets.indexing.build import Build
from graphrag_assets.indexing.publication import open_gate, publish
from graphrag_assets.indexing.stage import STAGES, Stage
from graphrag_assets.settings import Settings
from graphrag_assets.store.store import FORMAT
from graphrag_assets.tables import DOCUMENTS, content_id


def asset_definitions(names: Names, resources: Mapping[str, object], watched: bool = True) -> dg.Definitions:
    """`resources` gives `build` and `store`. A run that is not `watched` gathers nothing for the UI."""
    assets = [*(_table(stage, names, watched) for stage in STAGES.values()), _published(names, watched)]
    job = dg.define_asset_job(
        names.of(JOB),
        assets,
        description="Makes a collection match its source, and publishes it.",
        # Ray supplies the parallelism, and a process for each step costs seconds.
        executor_def=dg.in_process_executor,
    )
    named = {**resources, "io_manager": parquet_io_manager(names.of("store"))}
    return dg.Definitions(assets, jobs=[job], resources={names.of(key): named[key] for key in named})


class _Declaration(TypedDict):
    key: dg.AssetKey
    deps: list[dg.AssetKey]
    op_tags: dict[str, str]
    group_name: str
    partitions_def: dg.DynamicPartitionsDefinition
    io_manager_key: str
    required_resource_keys: set[str]


def _declaration(asset: str, names: Names) -> _Declaration:
    return {
        "key": names.key(asset),
        # Edges give the order alone. A stage finds its inputs in the store, and reads only what it needs.
        "deps": [names.key(name) for name in parents(asset)],
        # Where a selection skips an asset, and so an edge, a process still takes the rest in order.
        "op_tags": {"dagster/priority": str([PUBLISHED, *reversed(STAGES)].index(asset) + 1)},
        # The UI opens a graph of several groups with all of them collapsed.
        "group_name": names.namespace or "graphrag",
        "partitions_def": COLLECTIONS,
        "io_manager_key": names.of("io_manager"),
        "required_resource_keys": {names.of("build")},
    }


def _check(asset: dg.AssetKey, name: str, description: str, blocking: bool = False) -> dg.AssetCheckSpec:
    # With partitions, Dagster keeps a result for each collection. It warns that this is a preview.
    with warnings.catch_warnings(action="ignore", category=dg.PreviewWarning):
        return dg.AssetCheckSpec(
            name, asset=asset, description=description, blocking=blocking, partitions_def=COLLECTIONS
        )


def _table(stage: Stage, names: Names, watched: bool) -> dg.AssetsDefinition:
    given = names.upstream if stage.table is DOCUMENTS else None

    @dg.asset(
        **_declaration(stage.name, names),
        description=stage.table.grain,
        ins={"rows": dg.AssetIn(given)} if given else {},
        code_version=code_version(stage),
        metadata={"dagster/column_schema": column_schema(stage.table)},
        kinds={"parquet", "ray"} if stage.role else {"parquet"},
        check_specs=[_check(names.key(stage.name), shard.CHECK, shard.DESCRIPTION, blocking=True)],
        output_required=False,
    )
    def materialize(
        context: dg.AssetExecutionContext, **inputs: Any
    ) -> Iterator[dg.MaterializeResult[Any] | dg.AssetCheckResult]:
        writer = getattr(context.resources, names.of("build"))
        try:
            with writer.step(context, names) as build, ExitStack() as stack:
                started = time.monotonic()
                if stage.table is DOCUMENTS:
                    # A bad question file stops the run now, and not when all is paid for.
                    open_gate(build)
                if given:
                    stack.enter_context(filled(writer.source, given, inputs["rows"]))
                output = build.materialize(stage)
                seconds = round(time.monotonic() - started, 2)
                metadata = {"reused": stage.name in build.reused, "seconds": seconds}
                metadata |= output_metadata(output, build, names.of) if watched else {}
                version = data_version(stage.name, build)
        except BatchesWaiting as waiting:
            yield from waiting_events(context, waiting, names)
            return
        yield dg.MaterializeResult(metadata=metadata, data_version=version)
        problems = " ".join(redacted(problem, build) for problem in output.problems)
        yield dg.AssetCheckResult(passed=not problems, description=problems or None)

    return materialize


def _published(names: Names, watched: bool) -> dg.AssetsDefinition:
    @dg.asset(
        **_declaration(PUBLISHED, names),
        description="The snapshot that readers see: every table, made visible in DuckDB in one step.",
        code_version=f"format {FORMAT}",
        kinds={"duckdb"},
        check_specs=[
            _check(names.key(PUBLISHED), name, description) for name, description in DESCRIPTIONS.items()
        ],
        output_required=False,
    )
    def published_index(
        context: dg.AssetExecutionContext,
    ) -> Iterator[dg.MaterializeResult[None] | dg.AssetCheckResult]:
        writer = getattr(context.resources, names.of("build"))
        gate = None
        try:
            with writer.step(context, names) as build:
                gate = open_gate(build)
                manifest = publish(build, gate.approve) if gate else publish(build)
                metadata = snapshot_metadata(manifest, build, names.of) if watched else {}
        except BatchesWaiting as waiting:
            yield from waiting_events(context, waiting, names)
            return
        except dg.Failure:
            if gate and not gate.passed:
                check = check_quality(gate, build, held_back=True)
                # Nothing is materialized, so only an observation puts the scores on the partition.
                facts = {"held_back": check.description} | gate.scores
                context.log_event(dg.AssetObservation(context.asset_key, None, facts, context.partition_key))
                yield check
            raise
        writer.close()
        for warning in manifest.warnings:
            context.log.warning(redacted_with_hint(for_reader(warning, context.run.tags, names.of), build))
        exit_code = EXIT_WITH_GAPS if manifest.failures and not build.settings.allow_gaps else 0
        yield dg.MaterializeResult(
            metadata=metadata | (gate.scores if gate else {}) | {"exit_code": exit_code},
            check_results=[
                check_gaps(manifest, build.collection.name, metadata),
                check_quality(gate, build),
            ],
            data_version=dg.DataVersion(manifest.id),
        )

    return published_index


def parents(asset: str) -> list[str]:
    """Its inputs, less those that another input implies. An edge for each would hide the graph's shape."""
    inputs = _inputs(asset)
    return [name for name in inputs if not any(name in _ancestors(other) for other in inputs)]


def code_version(stage: Stage) -> str:
    # With a model, so that the prompts count. Which collections have one is not known until a run.
    return stage.code(Settings(model="any"))


def data_version(asset: str, build: Build) -> dg.DataVersion:
    """Dagster compares only along edges, so a version also covers the tables upstream of its asset."""
    names = [asset, *sorted(_ancestors(asset))]
    outputs = [build.outputs.get(name) or build.collection.staged(name) for name in names]
    return dg.DataVersion(content_id([(output.digest, output.failures) for output in outputs if output]))


def _inputs(asset: str) -> list[str]:
    return list(STAGES) if asset == PUBLISHED else STAGES[asset].inputs


@cache
def _ancestors(asset: str) -> frozenset[str]:
    inputs = _inputs(asset)
    return frozenset(inputs).union(*map(_ancestors, inputs))
