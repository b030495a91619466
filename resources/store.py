"""Where the tables go."""

import os

import dagster as dg
from pydantic import Field

from graphrag_assets.settings import DEFAULT_STORE
from graphrag_assets.store.store import Store


class StoreResource(dg.ConfigurableResource[Store]):
    """The folder of Parquet tables, snapshots, paid replies and the DuckDB catalog."""

    path: str | None = Field(None, description=f"Unset: GRAPHRAG_STORE, else ./{DEFAULT_STORE}.")

    def create_resource(self, context: dg.InitResourceContext) -> Store:
        return Store(self.path or os.environ.get("GRAPHRAG_STORE") or DEFAULT_STORE)
