"""The check that warns of what a published snapshot lacks, and names it."""

from collections.abc import Mapping
from typing import Any

import dagster as dg

from graphrag_assets.store.snapshot import Manifest

CHECK = "is_complete"
DESCRIPTION = "Warns if a file could not be read or a model job failed. `failed_items` names each one."


def check_gaps(manifest: Manifest, collection: str, shown: Mapping[str, Any]) -> dg.AssetCheckResult:
    """`shown` is the snapshot's metadata."""
    count = manifest.failures
    lacks = f"without {count:,} {'item' if count == 1 else 'items'} that failed" if count else "whole"
    return dg.AssetCheckResult(
        check_name=CHECK,
        passed=not count,
        severity=dg.AssetCheckSeverity.WARN,
        description=f"Collection {collection!r} was published {lacks}.",
        metadata={name: shown[name] for name in ("failures", "failed_items") if name in shown},
    )
