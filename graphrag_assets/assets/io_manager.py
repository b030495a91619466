"""Tables to and from users' assets. The IO manager gives them ours, and one of theirs may give documents."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, get_args, get_origin

import dagster as dg
import polars as pl
import pyarrow as pa

from graphrag_assets.assets.messages import in_run_config_terms, without_quotations
from graphrag_assets.assets.names import PUBLISHED
from graphrag_assets.errors import GraphRAGError, Message, UsageError, parts_of
from graphrag_assets.store.parts import scan
from graphrag_assets.store.snapshot import Stored
from graphrag_assets.store.store import Store


def _scan(table: Stored) -> pl.LazyFrame:
    return scan(table.paths(), table.schema) if table.parts else table.schema.to_frame().lazy()


_LOADERS: dict[object, Callable[[Stored], object]] = {
    Any: Stored.read,
    pl.DataFrame: Stored.read,
    pl.LazyFrame: _scan,
    pa.Table: lambda table: table.read().to_arrow(),
}


class ParquetIOManager(dg.IOManager):
    def __init__(self, store: Store) -> None:
        self._store = store

    def handle_output(self, context: dg.OutputContext, obj: None) -> None:
        """A stage has stored its parts by now, shard by shard."""

    def load_input(self, context: dg.InputContext) -> object:
        try:
            return self._load(context)
        except GraphRAGError as error:
            raise dg.Failure(in_run_config_terms(str(error))) from None

    def _load(self, context: dg.InputContext) -> object:
        asset, collections = context.asset_key.path[-1], context.asset_partition_keys
        if asset == PUBLISHED:
            raise UsageError(f"{asset} is no table. Name it in `deps`, and read it through IndexResource.")
        wanted = context.dagster_type.typing_type
        by_collection = get_origin(wanted) is dict
        load = _LOADERS.get(get_args(wanted)[1] if by_collection else wanted)
        if load is None:
            raise UsageError(
                f"{asset} cannot be loaded as {context.dagster_type.display_name}. Annotate the input "
                f"{context.name!r} as a polars.DataFrame, a polars.LazyFrame or a pyarrow.Table."
            )
        if by_collection:
            return {name: load(self._latest(asset, name)) for name in collections}
        if len(collections) != 1:
            raise UsageError(
                f"The input {context.name!r} spans {len(collections)} collections. Partition its asset by "
                "COLLECTIONS, or annotate it as dict[str, polars.DataFrame] for a table from each."
            )
        return load(self._latest(asset, collections[0]))

    def _latest(self, asset: str, name: str) -> Stored:
        """The asset's last materialization, which in a run comes before the snapshot that will hold it."""
        collection = self._store.collection(name)
        output = collection.staged(asset)
        if output is None and (snapshot := self._store.published(name)):
            output = snapshot.manifest.outputs.get(asset)
        if output is None or not collection.has(output):
            raise GraphRAGError(f"{asset} of {name!r} has not been built, or is lost. Materialize it first.")
        if output.problems:
            problem = without_quotations(output.problems[0])
            raise GraphRAGError(f"{asset} of {name!r} has failed its check. {problem}")
        # On S3, this erases the copies of what was pruned elsewhere.
        self._store.require()
        return collection.stored(output)


def parquet_io_manager(store: str) -> dg.IOManagerDefinition:
    """`store` is the key of the store's resource."""
    return dg.IOManagerDefinition(
        lambda context: ParquetIOManager(getattr(context.resources, store)),
        required_resource_keys={store},
        description="Loads a table as a Polars DataFrame, a LazyFrame or an Arrow table, by the annotation.",
    )


@contextmanager
def empty_source(asset: dg.AssetKey) -> Iterator[Path]:
    """The file's name is each document's `path`, so it is the same in every run."""
    with TemporaryDirectory() as folder:
        source = Path(folder, f"{asset.to_python_identifier()}.parquet")
        source.touch()
        yield source


@contextmanager
def filled(source: Path, asset: dg.AssetKey, rows: Any) -> Iterator[None]:
    """The asset's rows are read as a Parquet file, so the rules for table files hold."""
    named = f"the asset {asset.to_user_string()}"
    try:
        _write(rows, source, named)
        yield
    except GraphRAGError as error:
        error.args = (Message([part.replace(str(source), named) for part in parts_of(str(error))]),)
        raise
    finally:
        source.write_bytes(b"")


def _write(rows: Any, file: Path, named: str) -> None:
    try:
        if isinstance(rows, str | bytes):
            # Polars would make a row of each character.
            raise TypeError("it has no rows")
        frame = rows if isinstance(rows, pl.LazyFrame) else pl.DataFrame(rows, infer_schema_length=None)
        frame.lazy().sink_parquet(file)
    except (TypeError, ValueError, pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        cause = without_quotations(str(error).partition("\n")[0].rstrip("."))
        raise UsageError(
            f"The {type(rows).__name__} that {named} gave cannot be read as a table ({cause}). "
            "Give a Polars, Arrow or pandas table with the columns id, title and text."
        ) from None
