"""What the Dagster UI shows of a table and of each materialization."""

from dataclasses import asdict
from typing import Any

import dagster as dg
import polars as pl

from graphrag_assets.assets.build import Build
from graphrag_assets.llm.spending import Usage
from graphrag_assets.store.snapshot import Output
from graphrag_assets.tables import Table

_PREVIEW_ROWS, _PREVIEW_CHARACTERS = 5, 120


def column_schema(table: Table) -> dg.TableSchema:
    return dg.TableSchema(
        [dg.TableColumn(column.name, str(column.dtype), column.meaning) for column in table.columns]
    )


def usage_metadata(usage: Usage) -> dict[str, Any]:
    return asdict(usage) | {"cost": "unknown" if usage.cost is None else round(usage.cost, 6)}


def output_metadata(output: Output, build: Build) -> dict[str, Any]:
    file = build.collection.outputs / output.folder / f"{output.asset}.parquet"
    metadata: dict[str, Any] = {
        "dagster/row_count": output.rows,
        "path": dg.MetadataValue.path(file),
        "failures": output.failures,
        "discards": output.discards,
        **usage_metadata(build.usage.get(output.asset, Usage())),
        **{name: note for name, note in output.notes.items() if name != "worth"},
    }
    if output.warnings:
        metadata["warnings"] = " ".join(output.warnings)
    if build.settings.previews and output.rows:
        rows = pl.read_parquet(file, n_rows=_PREVIEW_ROWS, glob=False, hive_partitioning=False).iter_rows(
            named=True
        )
        records = [dg.TableRecord({name: _cell(value) for name, value in row.items()}) for row in rows]
        metadata["preview"] = dg.MetadataValue.table(records)
    return metadata


def _cell(value: object) -> str:
    text = "" if value is None else str(value[:8] if isinstance(value, list) else value)
    return text if len(text) <= _PREVIEW_CHARACTERS else text[:_PREVIEW_CHARACTERS] + "…"
