"""The graph's part of the `documents` stage. It is not read again while it and the source stay the same."""

import json
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path

import polars as pl

from graphrag_assets.context.context import Context
from graphrag_assets.ingest.graphs.documents import FACTS, Imported, graph_documents
from graphrag_assets.ingest.graphs.files import graph_files
from graphrag_assets.ingest.graphs.reading import read_graph
from graphrag_assets.ingest.last_table import LastTable
from graphrag_assets.ingest.problems import Problem
from graphrag_assets.ingest.spill import Spill
from graphrag_assets.store.files import file_digest
from graphrag_assets.store.parts import encode
from graphrag_assets.tables import content_id

_REPORT = "graph_report"


def import_graph(own: pl.DataFrame, last: LastTable, spill: Spill, context: Context) -> Imported:
    """`own` has the narrow rows of the user's documents."""
    if not (location := context.settings.graph):
        return Imported()
    key, report, hashes = _key(location, own), last.beside(_REPORT), last.fact_hashes()
    if key and report is not None and hashes is not None and report["key"][0] == key:
        # Every shard is then as it was, so no text or fact has to be in the spill file.
        facts = pl.concat([FACTS.to_frame(), hashes], how="diagonal")
        problems, warnings = json.loads(report["report"][0])
        made = last.rows.join(own, on="id", how="anti")
        imported = Imported(made, facts, [Problem(**problem) for problem in problems], warnings)
    else:
        imported = graph_documents(read_graph(location, context.settings), own, spill)
    for problem in imported.problems:
        context.diagnostics.fail(problem.item, problem.document_id, problem.reason)
    for warning in imported.warnings:
        context.diagnostics.warn(warning)
    said = json.dumps([imported.problems, imported.warnings], default=asdict)
    context.files[_REPORT] = encode(pl.DataFrame({"key": [key], "report": [said]}))
    return imported


def _key(location: Path, own: pl.DataFrame) -> str:
    with suppress(OSError):  # Reading it will say why.
        digests = [(str(file), file_digest(file)) for file in graph_files(location)]
        documents = sum(own.select("id", "path", "hash").hash_rows().to_list())
        return content_id(digests, pl.__version__, documents)
    return ""
