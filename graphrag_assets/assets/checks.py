"""The results of the checks on `published_index`: what a snapshot lacks, its scores, or that it waits."""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

import dagster as dg

from graphrag_assets.assets.messages import redacted
from graphrag_assets.assets.metadata import usage_metadata
from graphrag_assets.assets.names import PUBLISHED, WAITING_TAG, Names
from graphrag_assets.errors import BatchesWaiting
from graphrag_assets.indexing.build import Build
from graphrag_assets.llm.budget import Usage
from graphrag_assets.nlp.plurals import counted
from graphrag_assets.store.snapshot import Manifest

if TYPE_CHECKING:
    from graphrag_assets.indexing.gate import Gate

IS_COMPLETE = "is_complete"
_SHOWN = ("failures", "failed_items", "discards", "discarded_items")
MEETS_THRESHOLDS = "meets_thresholds"
DESCRIPTIONS = {
    IS_COMPLETE: "Warns if a file or a model job failed, or batches are out. It also lists the discards.",
    MEETS_THRESHOLDS: "Given `evaluation_questions`, holds back what misses `evaluation_thresholds`.",
}
_MISSES_SHOWN = 50


def check_gaps(manifest: Manifest, collection: str, shown: Mapping[str, Any]) -> dg.AssetCheckResult:
    """`shown` is the snapshot's metadata."""
    discards = sum(output.discards for output in manifest.outputs.values())
    lacks = f"{counted(manifest.failures, 'failure')} and {counted(discards, 'discard')}"
    return dg.AssetCheckResult(
        check_name=IS_COMPLETE,
        passed=not manifest.failures,
        severity=dg.AssetCheckSeverity.WARN,
        description=f"Collection {collection!r} was published with {lacks}.",
        metadata={"collection": collection} | {name: shown[name] for name in _SHOWN if name in shown},
    )


def check_quality(gate: "Gate | None", build: Build, held_back: bool = False) -> dg.AssetCheckResult:
    metadata: dict[str, Any] = {"collection": build.collection.name}
    verdict = gate.verdict if gate else "Nothing was evaluated: evaluation_questions is not set."
    if gate and gate.report:
        [side] = gate.report.candidates
        metadata |= {name: float(estimate.value) for name, estimate in side.measures.items()}
        # By line, since the event log outlives the questions' text.
        misses = {f"line {miss.line}": miss.reasons for miss in side.misses[:_MISSES_SHOWN]}
        metadata |= {"misses": len(side.misses), "missed": dg.MetadataValue.json(misses)}
    return dg.AssetCheckResult(
        check_name=MEETS_THRESHOLDS,
        passed=not gate or gate.passed,
        severity=dg.AssetCheckSeverity.ERROR if held_back else dg.AssetCheckSeverity.WARN,
        description=f"Collection {build.collection.name!r}: {redacted(verdict, build)}",
        metadata=metadata,
    )


def waiting_events(
    context: dg.AssetExecutionContext, waiting: BatchesWaiting, names: Names
) -> Iterator[dg.AssetCheckResult]:
    """A step that waits for batches ends well and materializes nothing, so Dagster skips what follows it."""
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
                    index, IS_COMPLETE, False, severity=warn, description=unchecked, partition=name
                )
            )
    # Dagster insists on a result for each check of a step that has run.
    for check in context.selected_asset_check_keys:
        yield dg.AssetCheckResult(check_name=check.name, passed=False, severity=warn, description=unchecked)
