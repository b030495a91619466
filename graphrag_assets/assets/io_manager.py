"""The IO manager: an asset's table goes to Parquet, and its readers get the latest one."""

from collections.abc import Iterator
from contextlib import contextmanager

import dagster as dg

from graphrag_assets.assets.build import Build, Draft, disk_errors
from graphrag_assets.assets.metadata import output_metadata, usage_metadata
from graphrag_assets.errors import GraphRAGError
from graphrag_assets.store.snapshot import Output


@contextmanager
def reported(build: Build) -> Iterator[None]:
    """Dagster shows our message without a traceback, and the command line finds the error on the build."""
    try:
        with disk_errors(build.store):
            yield
    except BaseException as error:
        build.error = build.error or error
        if isinstance(error, GraphRAGError):
            facts = {"exit_code": error.exit_code, **usage_metadata(build.engine.client.usage)}
            raise dg.Failure(str(error), facts, allow_retries=False) from None
        raise


class ParquetIOManager(dg.IOManager):
    def __init__(self, build: Build) -> None:
        self._build = build

    def handle_output(self, context: dg.OutputContext, obj: Draft | Output) -> None:
        with reported(self._build):
            output = self._build.write(obj) if isinstance(obj, Draft) else obj
            self._build.collection.stage(output)
            self._build.outputs[output.asset] = output
            context.add_output_metadata(output_metadata(output, self._build))

    def load_input(self, context: dg.InputContext) -> Output:
        """A handle, so that an asset whose inputs are unchanged reads none of them."""
        with reported(self._build):
            return self._build.staged(context.asset_key.path[-1])


@dg.io_manager(required_resource_keys={"build"}, description="Stores each table as immutable Parquet.")
def parquet_io_manager(context: dg.InitResourceContext) -> ParquetIOManager:
    return ParquetIOManager(context.resources.build)
