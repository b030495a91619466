"""The documents of this run: what the source holds, set against what was last published."""

import polars as pl

from graphrag_assets.context.context import Context
from graphrag_assets.errors import GraphRAGError
from graphrag_assets.ingest.comparison import by_change
from graphrag_assets.ingest.last_table import LastTable
from graphrag_assets.ingest.last_versions import with_last_versions
from graphrag_assets.ingest.source import Reading


def current_documents(reading: Reading, last: LastTable, context: Context) -> pl.DataFrame:
    known = last.rows if context.driver.previous else last.rows.clear()
    if reading.documents.is_empty():
        raise GraphRAGError(_why_empty(reading, context))
    documents, problems = with_last_versions(reading, known, last.load)
    for problem in problems:
        context.diagnostics.fail(problem.item, problem.document_id, problem.reason)
    for warning in reading.warnings:
        context.diagnostics.warn(warning)
    # A document that only moved is not lost.
    lost = known.join(documents, on="id", how="anti").join(documents, on="text_hash", how="anti")
    if 2 * lost.height > known.height and not context.settings.allow_removals:
        raise GraphRAGError(
            f"This run would remove {lost.height:,} of the collection's {known.height:,} documents, such as "
            f"{lost['id'].min()!r}. If {context.settings.source} is right, pass --allow-removals."
        )
    context.diagnostics.notes["documents"] = {
        kind: rows.height for kind, rows in by_change(known, documents, ["hash"]).items()
    }
    context.diagnostics.notes["other_files"] = dict(sorted(reading.other_files.items()))
    return documents


def _why_empty(reading: Reading, context: Context) -> str:
    reasons = [f"{problem.item}: {problem.reason}" for problem in reading.problems[:3]]
    if reading.other_files:
        reasons.append(f"Files of types that are not read: {', '.join(sorted(reading.other_files))}.")
    if context.driver.previous:
        reasons.append("The published index is left as it is; `drop` removes a collection.")
    return " ".join([f"No documents were found in {context.settings.source}.", *reasons])
