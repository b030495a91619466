"""The check that scores a snapshot on the user's questions before it is published."""

from typing import Any

import dagster as dg

from graphrag_assets.assets.redaction import redacted
from graphrag_assets.evaluation.scores import MEASURES
from graphrag_assets.indexing.build import Build
from graphrag_assets.indexing.gate import Gate

CHECK = "meets_thresholds"
DESCRIPTION = "With `evaluation_questions`: holds back a snapshot that misses `evaluation_thresholds`."
_MISSES_SHOWN = 50


def scores(gate: Gate) -> dict[str, Any]:
    """For the partition. Not the evaluation's own cost and time, which would pass for the run's."""
    if not gate.report:
        return {}
    [side] = gate.report.candidates
    return {
        name: float(estimate.value) for name, estimate in side.measures.items() if MEASURES[name].is_share
    }


def check_quality(gate: Gate, build: Build, held_back: bool = False) -> dg.AssetCheckResult:
    metadata: dict[str, Any] = {"collection": build.collection.name}
    if gate.report:
        [side] = gate.report.candidates
        metadata |= {name: float(estimate.value) for name, estimate in side.measures.items()}
        # By line, since the event log outlives the questions' text.
        misses = {f"line {miss.line}": miss.reasons for miss in side.misses[:_MISSES_SHOWN]}
        metadata |= {"misses": len(side.misses), "missed": dg.MetadataValue.json(misses)}
    return dg.AssetCheckResult(
        check_name=CHECK,
        passed=gate.passed,
        severity=dg.AssetCheckSeverity.ERROR if held_back else dg.AssetCheckSeverity.WARN,
        description=f"Collection {build.collection.name!r}: {redacted(gate.verdict, build)}",
        metadata=metadata,
    )
