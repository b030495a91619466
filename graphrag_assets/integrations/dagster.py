"""Our assets among your own. docs/serving.md has an example."""

import os
import re
from collections.abc import Sequence
from typing import Any

import dagster as dg
from pydantic import Field

from graphrag_assets.assets.code_location import code_location
from graphrag_assets.assets.names import COLLECTIONS, PUBLISHED, Names
from graphrag_assets.assets.resources import build_resources
from graphrag_assets.assets.run_config import chosen_store
from graphrag_assets.errors import UsageError
from graphrag_assets.indexing.stage import STAGES
from graphrag_assets.query.index import Index
from graphrag_assets.settings import DEFAULT_STORE

__all__ = ["COLLECTIONS", "IndexResource", "build_definitions"]


def build_definitions(
    store: str | os.PathLike[str] | None = None,
    *,
    documents: dg.AssetKey | dg.AssetsDefinition | str | Sequence[str] | None = None,
    key_prefix: str | Sequence[str] | None = None,
) -> dg.Definitions:
    """The assets, with their job, sensors and resources, to merge with your own Definitions.

    `store` is a folder or an s3:// URL. Unset: GRAPHRAG_STORE, else ./graphrag-store.
    `documents` is an asset of yours, partitioned by `COLLECTIONS`, that gives a table of `id`, `title`,
    `text` and metadata. Without it, the sources are those of graphrag.toml.
    `key_prefix` goes before each asset's key. With "kg", every other name starts with `graphrag_kg_`.
    """
    prefix = [key_prefix] if key_prefix and isinstance(key_prefix, str) else list(key_prefix or ())
    if isinstance(documents, dg.AssetsDefinition):
        documents = documents.key
    upstream = None if documents is None else dg.AssetKey.from_coercible(documents)
    names = Names(prefix, re.sub(r"\W", "_", "_".join(["graphrag", *prefix])), upstream)
    if upstream and upstream in map(names.key, [*STAGES, PUBLISHED]):
        raise UsageError(
            f"Your asset {upstream.to_user_string()} has the key of one of ours. Pass another key_prefix."
        )
    return code_location(names, build_resources(None if store is None else os.fspath(store)))


class IndexResource(dg.ConfigurableResource["IndexResource"]):
    """Reads what a store has published. It takes no lock, so it works while a run is writing."""

    store: str | None = Field(None, description=f"Unset: GRAPHRAG_STORE, else ./{DEFAULT_STORE}.")

    def open(self, collection: str = "default", **options: Any) -> Index:
        """The collection's snapshot as it is now. The options are those of `Index.open`."""
        return Index.open(chosen_store(self.store), collection, **options)
