"""The check that warns of what a published snapshot lacks, and names it."""

import dagster as dg

from graphrag_assets.assets.metadata import left_out_metadata
from graphrag_assets.indexing.build import Build
from graphrag_assets.store.snapshot import Manifest

CHECK = "is_complete"
DESCRIPTION = "Warns if a file could not be read or a model job failed. `failed_items` names each one."


def check_gaps(manifest: Manifest, build: Build) -> dg.AssetCheckResult:
    count = manifest.failures
    lacks = f"without {count:,} {'item' if count == 1 else 'items'} that failed" if count else "whole"
    return dg.AssetCheckResult(
        passed=not count,
        severity=dg.AssetCheckSeverity.WARN,
        description=f"Collection {build.collection.name!r} was published {lacks}.",
        metadata={"failures": count, **left_out_metadata(list(manifest.outputs.values()), build)},
    )
