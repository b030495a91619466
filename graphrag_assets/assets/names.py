"""What one set of our assets calls its parts in Dagster."""

from collections.abc import Sequence
from dataclasses import dataclass

import dagster as dg

COLLECTIONS = dg.DynamicPartitionsDefinition(name="collection")
"""One partition for each collection."""
JOB, PUBLISHED = "reindex", "published_index"
PARTITION_TAG = "dagster/partition"
STORE_TAG = "graphrag/store"
"""On a run that does nothing but index: the store in which it holds or awaits its collection's lock."""
RESUMES_TAG = "graphrag/resumes"
"""On a run that is only to carry on a batch build: that build's id."""
WAITING_TAG = "graphrag/waiting_for_batches"
"""It is "true" on a run that ended while batches were out."""


@dataclass(frozen=True)
class Names:
    """The defaults are those of our own deployment, which shares its definitions with nobody."""

    key_prefix: Sequence[str] = ()
    namespace: str = ""
    """Comes before the name of each resource, job, sensor and schedule."""
    upstream: dg.AssetKey | None = None
    """The user's asset that gives the documents, in place of a source."""

    def key(self, asset: str) -> dg.AssetKey:
        return dg.AssetKey([*self.key_prefix, asset])

    def of(self, name: str) -> str:
        return f"{self.namespace}_{name}" if self.namespace else name
