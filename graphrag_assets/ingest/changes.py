"""The documents of this run: what the source holds, set against what was last published."""

import polars as pl

from graphrag_assets.errors import GraphRAGError
from graphrag_assets.ingest.comparison import compare_documents
from graphrag_assets.ingest.last_versions import with_last_versions
from graphrag_assets.ingest.source import Reading
from graphrag_assets.tables import DOCUMENTS
from graphrag_assets.work import Work


def current_documents(reading: Reading, work: Work) -> pl.DataFrame:
    previous = work.place.previous
    known = previous.read(DOCUMENTS.name) if previous else DOCUMENTS.frame()
    if reading.documents.is_empty():
        raise GraphRAGError(_why_empty(reading, work))
    documents, problems = with_last_versions(reading, known)
    for problem in problems:
        work.fail(problem.item, problem.document_id, problem.reason)
    for warning in reading.warnings:
        work.warn(warning)
    # A document that only moved is not lost.
    lost = known.join(documents, on="id", how="anti").join(documents, on="text", how="anti")
    if 2 * lost.height > known.height and not work.settings.allow_removals:
        raise GraphRAGError(
            f"This run would remove {lost.height:,} of the collection's {known.height:,} documents, such as "
            f"{lost['id'][0]!r}. If {work.settings.source} is right, pass --allow-removals."
        )
    work.notes["documents"] = {kind: len(ids) for kind, ids in compare_documents(known, documents).items()}
    work.notes["other_files"] = dict(sorted(reading.other_files.items()))
    return documents


def _why_empty(reading: Reading, work: Work) -> str:
    reasons = [f"{problem.item}: {problem.reason}" for problem in reading.problems[:3]]
    if reading.other_files:
        reasons.append(f"Files of types that are not read: {', '.join(sorted(reading.other_files))}.")
    if work.place.previous:
        reasons.append("The published index is left as it is; `drop` removes a collection.")
    return " ".join([f"No documents were found in {work.settings.source}.", *reasons])
