"""The documents of this run: what the source holds, set against what was last published."""

import polars as pl

from graphrag_assets.errors import GraphRAGError
from graphrag_assets.ingest.comparison import compare_documents
from graphrag_assets.ingest.source import Reading
from graphrag_assets.tables import DOCUMENTS
from graphrag_assets.work import Work


def current_documents(reading: Reading, work: Work) -> pl.DataFrame:
    previous = work.place.previous
    known = previous.read(DOCUMENTS.name) if previous else DOCUMENTS.frame()
    if reading.documents.is_empty():
        raise GraphRAGError(_why_empty(reading, work))
    unread = _in_unread_files(reading, known)
    found = _giving_way(reading.documents, unread, known)
    named = known.filter(pl.col("id").is_in([p.document_id for p in reading.problems if p.document_id]))
    # What could not be read has not been removed.
    kept = pl.concat([unread, named]).unique("id").join(found, on="id", how="anti")
    kept_paths = set(kept["path"])
    for problem in reading.problems:
        note = " Its last version is kept." if problem.path in kept_paths and problem.line is None else ""
        work.fail(problem.item, problem.document_id, problem.reason + note)
    for warning in reading.warnings:
        work.warn(warning)
    documents = pl.concat([found, kept]).sort("id")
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


def _in_unread_files(reading: Reading, known: pl.DataFrame) -> pl.DataFrame:
    readable = set(reading.documents["path"])
    unread = {
        problem.path for problem in reading.problems if problem.line is None or problem.path not in readable
    }
    paths = [
        path
        for path in set(known["path"]) - readable
        if any("/".join(path.split("/")[:depth]) in unread for depth in range(path.count("/") + 2))
    ]
    return known.filter(pl.col("path").is_in(paths))


def _giving_way(found: pl.DataFrame, unread: pl.DataFrame, known: pl.DataFrame) -> pl.DataFrame:
    """An id that an unreadable file also uses stays qualified by its path, as if both had been read."""
    if unread.is_empty():
        return found
    qualifier = pl.col("path") + "#"
    # Without the path, and without the sheet too.
    own = pl.col("id").str.strip_prefix(qualifier)
    forms = pl.concat_list(own, own.str.replace("^[^#]*#", "")).alias("own")
    contested = unread.select(forms).explode("own")["own"].implode()
    before = known.filter(pl.col("id") != own).select("path", forms, before="id").explode("own")
    last = before.sort("before").unique(["path", "own"], keep="first")
    qualified = pl.coalesce("before", qualifier + pl.col("id"))
    return (
        found.join(last, left_on=["path", "id"], right_on=["path", "own"], how="left")
        .with_columns(id=pl.when(pl.col("id").is_in(contested)).then(qualified).otherwise("id"))
        .drop("before")
    )


def _why_empty(reading: Reading, work: Work) -> str:
    reasons = [f"{problem.item}: {problem.reason}" for problem in reading.problems[:3]]
    if reading.other_files:
        reasons.append(f"Files of types that are not read: {', '.join(sorted(reading.other_files))}.")
    if work.place.previous:
        reasons.append("The published index is left as it is; `drop` removes a collection.")
    return " ".join([f"No documents were found in {work.settings.source}.", *reasons])
