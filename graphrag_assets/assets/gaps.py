"""The check that warns of what a published snapshot lacks, and names it."""

from collections.abc import Mapping
from typing import Any

import dagster as dg

from graphrag_assets.nlp.plurals import counted
from graphrag_assets.store.snapshot import Manifest

CHECK = "is_complete"
DESCRIPTION = "Warns if a file or a model job failed, or batches are out. It also lists the discards."
_SHOWN = ("failures", "failed_items", "discards", "discarded_items")


def check_gaps(manifest: Manifest, collection: str, shown: Mapping[str, Any]) -> dg.AssetCheckResult:
    """`shown` is the snapshot's metadata."""
    discards = sum(output.discards for output in manifest.outputs.values())
    lacks = f"{counted(manifest.failures, 'failure')} and {counted(discards, 'discard')}"
    return dg.AssetCheckResult(
        check_name=CHECK,
        passed=not manifest.failures,
        severity=dg.AssetCheckSeverity.WARN,
        description=f"Collection {collection!r} was published with {lacks}.",
        metadata={"collection": collection} | {name: shown[name] for name in _SHOWN if name in shown},
    )
