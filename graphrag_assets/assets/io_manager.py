"""The IO manager: an asset's table goes to Parquet, and its readers get the latest one."""

from collections.abc import Mapping

import dagster as dg

from graphrag_assets.assets.metadata import output_metadata
from graphrag_assets.assets.reporting import reported
from graphrag_assets.errors import GraphRAGError
from graphrag_assets.indexing.build import Build
from graphrag_assets.store.snapshot import Output


class ParquetIOManager(dg.IOManager):
    def __init__(self, build: Build | GraphRAGError, tags: Mapping[str, str]) -> None:
        self._build, self._tags = build, tags

    def handle_output(self, context: dg.OutputContext, obj: Output) -> None:
        with reported(self._build, self._tags) as build:
            context.add_output_metadata(output_metadata(obj, build))

    def load_input(self, context: dg.InputContext) -> Output:
        """A handle, so that an asset whose inputs are unchanged reads none of them."""
        with reported(self._build, self._tags) as build:
            return build.staged(context.asset_key.path[-1])


@dg.io_manager(required_resource_keys={"build"}, description="Stores each table as immutable Parquet.")
def parquet_io_manager(context: dg.InitResourceContext) -> ParquetIOManager:
    return ParquetIOManager(context.resources.build, context.run.tags if context.run else {})
