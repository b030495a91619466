"""What the Dagster UI shows of a table and of each materialization."""

from dataclasses import asdict
from typing import Any

import dagster as dg
import polars as pl

from graphrag_assets.analysis.plots import plots
from graphrag_assets.analysis.statistics import level_table
from graphrag_assets.assets.build import Build
from graphrag_assets.llm.spending import Usage
from graphrag_assets.store.snapshot import Output
from graphrag_assets.tables import STATISTICS, Table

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
    if output.asset == STATISTICS.name:
        metadata |= _statistics_metadata(build.collection.read(output))
    elif build.settings.previews and output.rows:
        rows = pl.read_parquet(file, n_rows=_PREVIEW_ROWS, glob=False, hive_partitioning=False).iter_rows(
            named=True
        )
        records = [dg.TableRecord({name: _cell(value) for name, value in row.items()}) for row in rows]
        metadata["preview"] = dg.MetadataValue.table(records)
    return metadata


def _statistics_metadata(statistics: pl.DataFrame) -> dict[str, Any]:
    """Numbers, which Dagster charts from run to run, and this run's plots."""
    components = statistics.filter(measure="components_by_size")
    metadata: dict[str, Any] = {
        "components": int(components["value"].sum()),
        "largest_component": int(max(components["x"], default=0)),
    }
    if levels := level_table(statistics):
        metadata["modularity"] = levels[0]["modularity"]
        metadata["levels"] = dg.MetadataValue.table([dg.TableRecord(dict(level)) for level in levels])
    if drawn := plots(statistics):
        metadata["plots"] = dg.MetadataValue.md("\n\n".join(f"![{plot.title}]({plot.uri})" for plot in drawn))
    return metadata


def _cell(value: object) -> str:
    text = "" if value is None else str(value[:8] if isinstance(value, list) else value)
    return text if len(text) <= _PREVIEW_CHARACTERS else text[:_PREVIEW_CHARACTERS] + "…"
