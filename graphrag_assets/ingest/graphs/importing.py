"""The graph's part of the `documents` stage. It is not read again while it and the source stay the same.

Where a paid collection holds an earlier release's reading of it, that stays until the input changes.
"""

import json
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path

import polars as pl

from graphrag_assets.context.context import Context
from graphrag_assets.errors import UsageError, fix, from_stored, to_stored
from graphrag_assets.ingest.graphs.documents import FACTS, Imported, graph_documents
from graphrag_assets.ingest.graphs.reading import Graph, read_graph
from graphrag_assets.ingest.last_table import LastTable
from graphrag_assets.ingest.listing import graph_files
from graphrag_assets.ingest.problems import Problem
from graphrag_assets.ingest.spill import Spill
from graphrag_assets.store.files import file_digest
from graphrag_assets.store.parts import encode
from graphrag_assets.tables import DOCUMENTS, content_id

_REPORT = "graph_report"
_MERGED = "merged_nodes"
"""A column of the report: the graph's digest, while its nodes stay merged as an earlier release had them."""


def import_graph(own: pl.DataFrame, last: LastTable, spill: Spill, context: Context) -> Imported:
    """`own` has the narrow rows of the user's documents."""
    if not (location := context.settings.graph):
        return Imported()
    digests = _digests(location)
    key, report, hashes = _key(digests, own), last.beside(_REPORT), last.fact_hashes()
    digest, earlier = content_id(*digests.values()), _paid_report(context)
    merge_nodes = earlier is not None and earlier.get(_MERGED, digest) == digest
    if key and report is not None and hashes is not None and report["key"][0] == key:
        # Every shard is then as it was, so no text or fact has to be in the spill file.
        facts = pl.concat([FACTS.to_frame(), hashes], how="diagonal")
        problems, warnings = json.loads(report["report"][0], object_hook=from_stored)
        made = last.rows.join(own, on="id", how="anti")
        imported = Imported(made, facts, [Problem(**problem) for problem in problems], warnings)
    else:
        graph = read_graph(location, context.settings, merge_nodes)
        if merge_nodes:
            _refuse_renaming(graph, last)
        held = set() if earlier is None else _unextracted(own, last, graph.path)
        imported = graph_documents(graph, own, spill, held)
    for problem in imported.problems:
        context.diagnostics.fail(problem.item, problem.document_id, problem.reason)
    for warning in imported.warnings:
        context.diagnostics.warn(warning)
    said = json.dumps(to_stored([list(map(asdict, imported.problems)), imported.warnings]))
    columns = {"key": [key], "report": [said], _MERGED: [digest if merge_nodes else ""]}
    context.files[_REPORT] = encode(pl.DataFrame(columns))
    return imported


def _digests(location: Path) -> dict[str, str]:
    with suppress(OSError):  # Reading it will say why.
        return {str(file): file_digest(file) for file in graph_files(location)}
    return {}


def _key(digests: dict[str, str], own: pl.DataFrame) -> str:
    documents = sum(own.select("id", "path", "hash").hash_rows().to_list())
    return content_id(digests, pl.__version__, documents) if digests else ""


def _paid_report(context: Context) -> dict[str, str] | None:
    """The published graph's report, if another reading would cost money that nobody asked to spend."""
    previous = context.driver.previous
    if not previous or context.settings.refresh:
        return None
    if not all(each.pays for each in (previous.settings, context.settings)):
        return None
    table = previous.stored(DOCUMENTS.name)
    part = table.shards[0].parts.get(_REPORT)
    return pl.read_parquet(table.files.get(part)).row(0, named=True) if part else None


def _unextracted(own: pl.DataFrame, last: LastTable, graph_path: str) -> set[str]:
    """The user's documents in which an earlier release let the graph's facts replace extraction."""
    rows = last.rows.filter(pl.col("path") != graph_path)
    if (carrying := last.fact_hashes()) is not None:
        rows = rows.join(carrying, on="id", how="semi")
    facts = pl.col("facts")
    is_replaced = facts.is_not_null() & facts.str.json_path_match("$[0].is_extra").is_null()
    ids = [name for batch in last.batches(rows) for name in batch.filter(is_replaced)["id"]]
    return set(own.join(rows.filter(pl.col("id").is_in(ids)), on="text_hash", how="semi")["id"])


def _refuse_renaming(graph: Graph, last: LastTable) -> None:
    """An earlier release took some files' ids for names. Nothing of such an index is worth keeping."""
    published, names = set(last.rows["id"]), set(graph.names.values())
    for node_id, name in graph.names.items():
        if f"{graph.path}#{node_id}" in published and node_id not in names:
            raise UsageError(
                f"An earlier release took the ids in {graph.path} for names, such as {node_id!r} for "
                f"{name!r}. "
                + fix("To pay for an index with the names, pass {refresh=True} and {allow_removals=True}.")
            )
