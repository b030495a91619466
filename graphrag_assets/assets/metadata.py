"""What the Dagster UI shows of a table and of each materialization."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict
from typing import Any

import dagster as dg
import polars as pl

from graphrag_assets.analysis.plots import plots
from graphrag_assets.analysis.statistics import level_table
from graphrag_assets.assets.messages import ResourceKey, in_run_config_terms, redacted, redacted_notes
from graphrag_assets.errors import GraphRAGError
from graphrag_assets.fields.table import FIELD_COUNTS
from graphrag_assets.indexing.build import Build
from graphrag_assets.indexing.startup import disk_errors
from graphrag_assets.ingest.last_table import compare_documents
from graphrag_assets.llm.budget import Usage
from graphrag_assets.settings import BUDGET, DEFAULT, Settings
from graphrag_assets.store.snapshot import Manifest, Output, Stored
from graphrag_assets.tables import DISCARDS, DOCUMENTS, FAILURES, STATISTICS, Table

_PREVIEW_ROWS, _PREVIEW_CHARACTERS = 5, 120
_LISTED_ROWS = 100
_COUNTED_ROWS = 10_000
"""Of the failures, and of the discards. To read them all could mean many downloads."""
_CHANGES = ("removed", "changed", "added")
_ALWAYS_SHOWN = ("model", *BUDGET)


def column_schema(table: Table) -> dg.TableSchema:
    return dg.TableSchema(
        [dg.TableColumn(column.name, str(column.dtype), column.meaning) for column in table.columns]
    )


def usage_metadata(usage: Usage) -> dict[str, Any]:
    return asdict(usage) | {"cost": "unknown" if usage.cost is None else round(usage.cost, 6)}


def run_metadata(build: Build, key: ResourceKey) -> dict[str, Any]:
    """What the run spent and under which settings, whether it published or failed."""
    spent = {"This run": build.spent}
    with suppress(GraphRAGError), disk_errors(build.store):
        runs = build.cache.usage().select(list(asdict(Usage())))
        spent["The collection, in all its runs"] = sum((Usage(*row) for row in runs.iter_rows()), Usage())
    rows = [{"spent by": who, **_readable(usage)} for who, usage in spent.items()]
    metadata: dict[str, Any] = {
        "spending": _table(rows),
        "settings": _table(settings_in_force(build.settings)),
    }
    for prefix, usage in zip(("", "total_"), spent.values(), strict=False):
        metadata |= {prefix + name: figure for name, figure in usage_metadata(usage).items()}
    if build.warnings:
        metadata["warnings"] = _warnings(build.warnings, build, key)
    return metadata


def _warnings(warnings: Sequence[str], build: Build, key: ResourceKey) -> str:
    return " ".join(redacted(in_run_config_terms(warning, key), build) for warning in warnings)


def _readable(usage: Usage) -> dict[str, str]:
    return {
        "calls": f"{usage.calls:,}",
        "prompt tokens": f"{usage.prompt_tokens:,}",
        "completion tokens": f"{usage.completion_tokens:,}",
        "cost": "unknown" if usage.cost is None else f"${usage.cost:,.4f}",
    }


def snapshot_metadata(manifest: Manifest, build: Build, key: ResourceKey) -> dict[str, Any]:
    return {
        "snapshot": manifest.id,
        "published": not build.previous or build.previous.id != manifest.id,
        **run_metadata(build, key),
        **_left_out_metadata(list(manifest.outputs.values()), build, key),
        **_changes_metadata(manifest.outputs[DOCUMENTS.name], build),
        "catalog": dg.MetadataValue.path(build.store.catalog_hint),
    }


def _left_out_metadata(outputs: Sequence[Output], build: Build, key: ResourceKey) -> dict[str, Any]:
    """How many items failed or were discarded, and why. Rows that read the same are listed once."""
    metadata: dict[str, Any] = {}
    advice = {reason: reason for output in outputs for shard in output.shards for reason in shard.advice}
    for table, label in ((FAILURES, "failed_items"), (DISCARDS, "discarded_items")):
        total = metadata[table.name] = sum(getattr(output, table.name) for output in outputs)
        stored = [build.collection.stored(output, table.name) for output in outputs]
        counts = Counter(_left_out(row, build) for row in _first_rows(stored, _COUNTED_ROWS))
        listed = list(counts.items())[:_LISTED_ROWS]
        rows = [
            {
                "item": redacted(item, build),
                "reason": redacted(in_run_config_terms(advice.get(reason, reason), key), build),
                "document": document,
                "asset": asset,
                "count": count,
            }
            for (item, reason, document, asset), count in listed
        ]
        if rows:
            metadata[label] = _table(rows, more=total - sum(count for _, count in listed))
    return metadata


def _left_out(row: dict[str, Any], build: Build) -> tuple[str, str, str, str]:
    if build.settings.previews:
        return _cell(row["item"]), row["reason"], _cell(row["document_id"]), row["stage"]
    # The first stage's items are files. A later one's are names, claims and findings.
    return row["item"] if row["stage"] == DOCUMENTS.name else "", row["reason"], "", row["stage"]


def _changes_metadata(documents: Output, build: Build) -> dict[str, Any]:
    """The documents that differ from the last snapshot's. The store keeps only their number."""
    last = build.previous.manifest.outputs.get(documents.asset) if build.previous else None
    if not build.settings.previews or (last and last.digest == documents.digest):
        return {}
    ids = _changed_ids(last if last and build.collection.has(last) else None, documents, build)
    kinds = [kind for kind in _CHANGES if ids.get(kind)]
    rows = [{"document": _cell(name), "change": kind} for kind in kinds for name in ids[kind][:_LISTED_ROWS]]
    more = sum(len(ids[kind]) for kind in kinds) - len(rows)
    return {"changed_documents": _table(rows, more)} if rows else {}


def _changed_ids(last: Output | None, documents: Output, build: Build) -> dict[str, list[str]]:
    """One group of shards at a time, and only those that differ. A shard may have split or merged."""
    new = build.collection.stored(documents)
    if last is None:
        return {"added": new.read(["id"])["id"].sort().to_list()}
    old = build.collection.stored(last)
    ids: dict[str, list[str]] = defaultdict(list)
    names = {*old.names, *new.names}
    for prefix in names:
        if any(prefix[:length] in names for length in range(len(prefix))):
            continue
        before, after = (side.only(n for n in side.names if n.startswith(prefix)) for side in (old, new))
        if before.parts != after.parts:
            found = compare_documents(before.read(), after.read())
            for kind in _CHANGES:
                ids[kind] += found[kind]
    return {kind: sorted(found) for kind, found in ids.items()}


def _new_parts(output: Output, build: Build) -> Stored:
    """Those that the last snapshot lacks. To read any other could mean a download."""
    table = output.asset
    last = build.previous.manifest.outputs.get(table) if build.previous else None
    old = set(last.parts(table)) if last else set()
    shards = [shard for shard in output.shards if shard.parts.get(table) not in old]
    return Stored(table, shards, build.collection.parts)


def _first_rows(tables: Sequence[Stored], most: int) -> list[dict[str, Any]]:
    """No part is fetched beyond those that hold them."""
    rows: list[dict[str, Any]] = []
    for table in tables:
        for part in table.parts:
            if len(rows) < most:
                [file] = table.files.paths([part])
                rows += pl.read_parquet(
                    file, n_rows=most - len(rows), glob=False, hive_partitioning=False
                ).to_dicts()
    return rows


def _table(rows: Sequence[dict[str, Any]], more: int = 0) -> dg.TableMetadataValue:
    """`more` were not listed. Empty columns are left out, and the schema keeps the rest in order."""
    columns = [name for name in rows[0] if any(row[name] for row in rows)]
    if more:
        rows = [*rows, dict.fromkeys(columns, "") | {columns[0]: f"And {more:,} more."}]
    schema = dg.TableSchema([dg.TableColumn(name) for name in columns])
    return dg.MetadataValue.table(
        [dg.TableRecord({name: row[name] for name in columns}) for row in rows], schema
    )


def output_metadata(output: Output, build: Build, key: ResourceKey) -> dict[str, Any]:
    metadata: dict[str, Any] = {
        "dagster/row_count": output.rows,
        "path": dg.MetadataValue.path(f"{build.collection.location}/parts/{output.asset}"),
        **_left_out_metadata([output], build, key),
        **(_changes_metadata(output, build) if output.asset == DOCUMENTS.name else {}),
        **usage_metadata(build.usage.get(output.asset, Usage())),
        **{name: note for name, note in redacted_notes(output.notes, build).items() if name != "worth"},
    }
    if output.warnings:
        metadata["warnings"] = _warnings(output.warnings, build, key)
    if counts := output.notes.get(FIELD_COUNTS):
        # The names are the user's own, so this table holds no text of the documents.
        metadata[FIELD_COUNTS] = _table([{"field": name, **own} for name, own in counts.items()])
    if output.asset == STATISTICS.name:
        metadata |= _statistics_metadata(build.collection.read(output))
    elif build.settings.previews and (rows := _first_rows([_new_parts(output, build)], _PREVIEW_ROWS)):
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


def settings_in_force(settings: Settings) -> list[dict[str, str]]:
    """The model, the budget, and every setting that is not left to its default."""
    values = settings.model_dump(mode="json")
    chosen = [name for name in values if settings.origin_of(name) != DEFAULT]
    return [
        {"setting": name, "value": _shown(values[name]), "from": settings.origin_of(name)}
        for name in dict.fromkeys([*_ALWAYS_SHOWN, *chosen])
    ]


def _shown(value: object) -> str:
    if not isinstance(value, str):
        return "unset" if value is None else json.dumps(value, ensure_ascii=False)
    # An address may carry a password or a key.
    return re.sub(r"^(\w+://)(?:[^/]*@)?([^?]*).*", r"\1\2", value)
