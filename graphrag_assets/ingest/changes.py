"""The documents of this run: what the source holds, set against what was last published."""

import polars as pl

from graphrag_assets.context.context import Context
from graphrag_assets.errors import GraphRAGError
from graphrag_assets.ingest.comparison import by_change
from graphrag_assets.ingest.last_table import LastTable
from graphrag_assets.ingest.last_versions import with_last_versions
from graphrag_assets.ingest.source import Reading


def current_documents(reading: Reading, last: LastTable, context: Context) -> pl.DataFrame:
    """The source's documents, without those that are made from a graph."""
    if reading.documents.is_empty() and context.settings.source:
        raise GraphRAGError(_why_empty(reading, context))
    documents, problems = with_last_versions(reading, _known(last, context), last.load)
    for problem in problems:
        context.diagnostics.fail(problem.item, problem.document_id, problem.reason)
    for warning in reading.warnings:
        context.diagnostics.warn(warning)
    context.diagnostics.notes["other_files"] = dict(sorted(reading.other_files.items()))
    return documents


def check_removals(
    documents: pl.DataFrame, graph_paths: list[str], last: LastTable, context: Context
) -> None:
    settings, known = context.settings, _known(last, context)
    # A document that only moved is not lost.
    lost = known.join(documents, on="id", how="anti").join(documents, on="text_hash", how="anti")
    # The many documents of a graph must not hide the loss of the user's own.
    for counted in (pl.lit(True), ~pl.col("path").is_in(graph_paths)):
        gone, total = lost.filter(counted), known.filter(counted).height
        if 2 * gone.height > total and not settings.allow_removals:
            given = [str(path) for path in (settings.source, settings.graph) if path]
            raise GraphRAGError(
                f"This run would remove {gone.height:,} of the collection's {known.height:,} documents, "
                f"such as {gone['id'].min()!r}. If {' with '.join(given)} is right, "
                "pass --allow-removals."
            )


def with_other_facts(hashes: pl.DataFrame, last: LastTable) -> pl.Series:
    """The ids of the documents that are known to carry other facts than they did."""
    if (before := last.fact_hashes()) is None:
        return hashes["id"].clear()
    both = pl.concat([hashes, before])
    return both.filter(~both.is_duplicated())["id"].unique()


def note_changes(documents: pl.DataFrame, new_facts: pl.Series, last: LastTable, context: Context) -> None:
    now = documents.with_columns(new_facts=pl.col("id").is_in(new_facts.implode()))
    groups = by_change(_known(last, context).with_columns(new_facts=False), now, ["hash", "new_facts"])
    context.diagnostics.notes["documents"] = {kind: rows.height for kind, rows in groups.items()}


def _known(last: LastTable, context: Context) -> pl.DataFrame:
    return last.rows if context.driver.previous else last.rows.clear()


def _why_empty(reading: Reading, context: Context) -> str:
    reasons = [f"{problem.item}: {problem.reason}" for problem in reading.problems[:3]]
    if reading.other_files:
        reasons.append(f"Files of types that are not read: {', '.join(sorted(reading.other_files))}.")
    if context.driver.previous:
        reasons.append("The published index is left as it is; `drop` removes a collection.")
    return " ".join([f"No documents were found in {context.settings.source}.", *reasons])
