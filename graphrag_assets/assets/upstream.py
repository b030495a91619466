"""Documents from a user's asset. They are read as a Parquet file, so the rules for table files hold."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import dagster as dg
import polars as pl

from graphrag_assets.assets.redaction import without_quotations
from graphrag_assets.errors import GraphRAGError, UsageError


@contextmanager
def empty_source(asset: dg.AssetKey) -> Iterator[Path]:
    """The file's name is each document's `path`, so it is the same in every run."""
    with TemporaryDirectory() as folder:
        source = Path(folder, f"{asset.to_python_identifier()}.parquet")
        source.touch()
        yield source


@contextmanager
def filled(source: Path, asset: dg.AssetKey, rows: Any) -> Iterator[None]:
    named = f"the asset {asset.to_user_string()}"
    try:
        _write(rows, source, named)
        yield
    except GraphRAGError as error:
        error.args = (str(error).replace(str(source), named),)
        raise
    finally:
        source.write_bytes(b"")


def _write(rows: Any, file: Path, named: str) -> None:
    try:
        frame = rows if isinstance(rows, pl.LazyFrame) else pl.DataFrame(rows, infer_schema_length=None)
        frame.lazy().sink_parquet(file)
    except (TypeError, ValueError, pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        cause = without_quotations(str(error).partition("\n")[0].rstrip("."))
        raise UsageError(
            f"The {type(rows).__name__} that {named} gave cannot be read as a table ({cause}). "
            "Give a Polars, Arrow or pandas table with the columns id, title and text."
        ) from None
