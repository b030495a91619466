"""A known document keeps its last version while its file or row cannot be read. An emptied one does not."""

from collections.abc import Callable
from dataclasses import replace

import polars as pl

from graphrag_assets.ingest.missing_rows import MissingRows
from graphrag_assets.ingest.problems import Problem, with_folders
from graphrag_assets.ingest.source import Reading

_KEPT = "Its last version is kept"
_OWN_ID = pl.col("id").str.strip_prefix(pl.col("path") + "#")
# An id without the path that may qualify it, and without the sheet too.
_ID_FORMS = pl.concat_list(_OWN_ID, _OWN_ID.str.replace("^[^#]*#", "")).alias("own")


def with_last_versions(
    reading: Reading, known: pl.DataFrame, load: Callable[[pl.DataFrame], pl.DataFrame] = lambda rows: rows
) -> tuple[pl.DataFrame, list[Problem]]:
    """The documents, and the problems, which say where a last version stands in.

    If the known rows are narrow, `load` gives their documents.
    """
    problems, unread = list(reading.problems), _in_unread_files(reading, known)
    for sheet, problem in reading.refused_sheets:
        named = pl.col("metadata").str.json_path_match("$.sheet") == sheet
        on_sheet = load(known.filter(path=problem.path)).filter(named)
        if (rows := known.join(on_sheet, on="id", how="semi")).height:
            problems.append(problem)
            unread = pl.concat([unread, rows])
    found = _with_qualified_ids(reading.documents, unread, known)
    missing = known.join(found, on="id", how="anti").join(unread, on="id", how="anti")
    kept, unread_paths = set(), set(unread["path"].unique())
    broken_files = missing.filter(
        pl.col("path").is_in([problem.path for problem in problems if problem.remains])
    )
    by_path = {path: MissingRows(load(rows)) for (path,), rows in broken_files.group_by("path")}
    for place, problem in enumerate(problems):
        if problem.line is None and not problem.is_empty and problem.path in unread_paths:
            problems[place] = replace(problem, reason=problem.reason + f" {_KEPT}.")
        elif problem.remains and (gone := by_path.get(problem.path)) and (known_id := gone.find(problem)):
            kept.add(known_id)
            reason = problem.reason + f" {_KEPT}, as the document {known_id!r}."
            problems[place] = replace(problem, document_id=known_id, reason=reason)
    is_kept = pl.col("id").is_in(list(kept)) | pl.col("id").is_in(unread["id"].implode())
    last = known.filter(is_kept).join(found, on="id", how="anti")
    return pl.concat([found, last]).sort("id"), problems


def _in_unread_files(reading: Reading, known: pl.DataFrame) -> pl.DataFrame:
    readable = set(reading.documents["path"].unique())
    unread = {problem.path for problem in reading.problems if problem.line is None and not problem.is_empty}
    paths = [path for path in set(known["path"].unique()) - readable if unread & set(with_folders(path))]
    return known.filter(pl.col("path").is_in(paths))


def _with_qualified_ids(found: pl.DataFrame, unread: pl.DataFrame, known: pl.DataFrame) -> pl.DataFrame:
    """An id that an unreadable table also uses stays qualified by its path, as if both had been read."""
    if unread.is_empty():
        return found
    contested = unread.select(_ID_FORMS).explode("own")["own"].implode()
    before = known.join(unread, on="id", how="anti").filter(pl.col("id") != _OWN_ID)
    forms = before.select("path", _ID_FORMS, before="id").explode("own")
    last = forms.sort("before").unique(["path", "own"], keep="first")
    qualified = pl.coalesce("before", pl.col("path") + "#" + pl.col("id"))
    return (
        found.join(last, left_on=["path", "id"], right_on=["path", "own"], how="left")
        .with_columns(id=pl.when(pl.col("id").is_in(contested)).then(qualified).otherwise("id"))
        .drop("before")
    )
