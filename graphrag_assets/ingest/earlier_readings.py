"""An unchanged file stays as an earlier release read it, since a better reading would be paid for again.

A file that has moved takes that reading along. A table keeps its way of being read even when it is edited,
so that its other rows cost nothing.
"""

import unicodedata
from collections.abc import Callable, Collection
from copy import copy
from dataclasses import replace
from datetime import datetime
from pathlib import PurePosixPath
from typing import Any

import polars as pl
from rapidfuzz import fuzz

from graphrag_assets.context.context import Context
from graphrag_assets.context.kept import FIRST_RELEASE, Earlier
from graphrag_assets.errors import fix
from graphrag_assets.ingest.document_ids import unique_in_files
from graphrag_assets.ingest.formats import FORMATS
from graphrag_assets.ingest.input_file import InputFile
from graphrag_assets.ingest.last_table import LastTable
from graphrag_assets.ingest.listing import extension_of
from graphrag_assets.ingest.parsing import FileReport, parse_files
from graphrag_assets.ingest.problems import Problem, about_files
from graphrag_assets.ingest.source import Reading, Source
from graphrag_assets.ingest.spill import NARROW, packed
from graphrag_assets.nlp.plurals import counted
from graphrag_assets.tables import DOCUMENTS

_LAID_OUT = (".docx", ".pdf", ".html", ".htm", ".xhtml")
_PLAIN = (".txt", ".text", ".md", ".markdown")
_TABLE_READERS = ("delimited", "json_records", "parquet", "workbook")
_TABLES_WAIT = (
    "read as an earlier release did, by the text column alone. Reading every field and sheet costs model "
    "calls, so it waits for you: " + fix("pass {refresh=True}.")
)
_REFUSED_TABLE = "An earlier release could not read this table, and reading it costs model calls. " + fix(
    "To take it in, pass {retry_failed=True}."
)
_ALIKE, _LONG_TITLE = 50, 200
_STILL_HELD = (
    "the index still holds hidden rows or columns, which an earlier release read. Removing them can cost "
    "model calls, so it waits for you: "
    + fix("change and save the workbook and index again, or pass {refresh=True}.")
    + " "
    "Then `prune` erases them from the store."
)

Document = dict[str, Any]
_NAME = pl.col("path").str.split("/").list.last()


def with_earlier_readings(source: Source, last: LastTable, context: Context) -> Reading:
    reading = source.reading()
    now = pl.DataFrame(
        list(source.parsed.digests.items()), {"id": pl.String, "basis": pl.String}, orient="row"
    )
    earlier = replace(context.earlier, rows=last.rows)
    # A file that failed then and fails now has no reading to keep.
    failing = set(earlier.failures["item"]) - set(reading.documents["path"].unique())
    presumed = now.filter(pl.col("id").is_in(_seem_unchanged(source, last, earlier, context)))
    bases = pl.concat([earlier.hashes, presumed.with_columns(code=pl.lit(FIRST_RELEASE))])
    earlier = replace(earlier, hashes=bases.filter(~pl.col("id").is_in(list(failing))))
    earlier = with_moved_files(earlier, source, reading.documents, last, _same_document)
    kept = earlier.keep(now, "path", context.settings.retry_failed)
    tables = _earlier_tables(source, last, context)
    edited = tables.keys() - set(kept.ids)
    refused = (tables.keys() - edited) & set(kept.failures["item"]) - set(kept.rows["path"] if kept else ())
    if edited:
        # Nor may a sheet that waits in an unchanged workbook take an id from them.
        edited |= tables.keys() & set(source.parsed.rows.drop_nulls("sheet")["path"].unique())
    source, held = _by_text_column(source, edited - refused, refused, last, context)
    if held or refused:
        reading = source.reading()
    # The next run must still know them for an earlier release's.
    code = pl.col("id").replace_strict({path: tables[path] for path in held}, default=pl.col("code"))
    kept = replace(kept, hashes=kept.hashes.with_columns(code=code)) if held else kept
    # Its failures and discards go through the reading, as those of this run do.
    context.kept = replace(kept, failures=kept.failures.clear(), discards=kept.discards.clear())
    if not kept:
        return _with_tables_named(reading, held)
    fresh = kept.rest(reading.documents, "path")
    # Where a new file has come to share their ids, they need the ids that they were just given.
    contested = kept.rows.join(fresh, on="id", how="semi")["path"].implode()
    rows = kept.rows.filter(~pl.col("path").is_in(contested))
    documents = pl.concat([rows, fresh, reading.documents.filter(pl.col("path").is_in(contested))]).sort("id")
    unread = [
        Problem(path, None, None, _REFUSED_TABLE if path in refused else why)
        for path, why in kept.failures.select("item", "reason").rows()
    ]
    differing = set(_unmatched(documents, reading.documents, ["id", "hash"])) - set(kept.failures["item"])
    # A release that listed a workbook's hidden cells did not read them.
    listed, reports = set(earlier.discards["item"]), [source.parsed.reports[path] for path in differing]
    hiding = {
        report.path
        for report in reports
        if report.has_hidden_cells and listed.isdisjoint(one.item for one in report.discards)
    }
    # What this release would leave out of these files is in the index, so it must not be reported as gone.
    if unreported := hiding | (differing - set(reading.documents["path"].unique())):
        reading = source.reading(unreported)
    if hiding:
        reading.warnings.append(about_files(sorted(hiding), _STILL_HELD))
    if others := sorted(differing - hiding - tables.keys()):
        reading.warnings.append(
            f"This release reads {counted(len(others), 'unchanged file')} differently. "
            + fix("The earlier reading is kept until a file changes, or until you pass {refresh=True}")
            + f": {', '.join(others)}."
        )
    reading = replace(reading, documents=documents, problems=reading.problems + unread)
    return _with_tables_named(reading, held | ((differing - hiding) & tables.keys()))


def _with_tables_named(reading: Reading, paths: Collection[str]) -> Reading:
    if paths:
        reading.warnings.append(about_files(sorted(paths), _TABLES_WAIT))
    return reading


def _earlier_tables(source: Source, last: LastTable, context: Context) -> dict[str, str]:
    """The tables that an earlier release read or refused, each with the code that did."""
    earlier, previous, digests = context.earlier, context.driver.previous, source.parsed.digests
    if not (previous and earlier.table):
        return {}
    known, failed = set(last.rows["path"].unique()), set(earlier.failures["item"])
    codes = dict(earlier.hashes.select("id", "code").iter_rows())
    if (code := previous.manifest.outputs[DOCUMENTS.name].code) != earlier.code:
        codes = dict.fromkeys(known | failed, code) | codes  # Not all of those have a hash.
    moved = {
        basis: codes[path]
        for path, basis in earlier.hashes.select("id", "basis").rows()
        if path not in digests
    }
    codes |= {
        path: moved[digest] for path, digest in digests.items() if digest in moved and path not in known
    }
    retried = failed - known if context.settings.retry_failed else set()
    return {
        path: code
        for path, code in codes.items()
        if path in digests and path not in retried and FORMATS.get(extension_of(path)) in _TABLE_READERS
    }


def _by_text_column(
    source: Source, edited: Collection[str], refused: Collection[str], last: LastTable, context: Context
) -> tuple[Source, set[str]]:
    """The source with these tables read as they were before, and the edited ones for which that matters.

    The refused ones give no documents, so that they take no id from another table.
    """
    parsed = source.parsed
    files = [
        InputFile(file.path, file.location, context.settings, text_only=True)
        for file in source.listing.files
        if file.path in edited and not file.slack_users
    ]
    if not (files or refused):
        return source, set()
    reports, rows = parse_files(files, source.spill.file)
    rows, repeats = unique_in_files(rows, source.spill)
    held = set(
        _unmatched(rows, parsed.rows.filter(pl.col("path").is_in(list(edited))), ["path", "id", "text_hash"])
    )
    # A table that is broken for now keeps its last version, and with it the way in which that was read.
    known = set(last.rows["path"].unique())
    held |= {report.path for report in reports if not report.documents and report.path in known}
    held &= {file.path for file in files}
    changed = {report.path: report for report in reports if report.path in held}
    for problem in repeats:
        if problem.path in held:
            changed[problem.path].problems.append(problem)
    changed |= {path: FileReport(path) for path in refused}
    others = parsed.rows.filter(~pl.col("path").is_in(list(changed)))
    rows = pl.concat([others, rows.filter(pl.col("path").is_in(list(held)))])
    source = copy(source)  # What is cached must stay this release's reading.
    source.parsed = replace(parsed, reports={**parsed.reports, **changed}, rows=rows)
    return source, held


def _unmatched(one: pl.DataFrame, other: pl.DataFrame, key: list[str]) -> pl.Series:
    """The paths of the documents that only one side has."""
    return pl.concat([one.join(other, key, "anti"), other.join(one, key, "anti")])["path"].unique()


def _seem_unchanged(source: Source, last: LastTable, earlier: Earlier, context: Context) -> list[str]:
    """Of the files that an earlier release kept no hash of. Their text and age must tell.

    The first release hashed no file, and the second none that failed. In doubt, a file has been edited.
    """
    previous = context.driver.previous
    if not (previous and earlier.table) or previous.manifest.outputs[DOCUMENTS.name].code == earlier.code:
        return []
    published = previous.manifest.created_at.timestamp()
    old_files = {file.path for file in source.listing.files if file.mtime_ns / 1e9 < published}
    then, key = last.rows, ["path", "id"]
    known = set(then["path"].unique())
    failed = old_files & set(earlier.failures["item"]) - known - set(earlier.hashes["id"])
    if not earlier.unhashed_since:
        return list(failed)
    documents = source.with_hidden_cells()
    edited = set(_unmatched(then, documents, key))
    differing = documents.filter(~pl.col("path").is_in(list(edited))).join(then, [*key, "hash"], "anti")
    for before in last.batches(differing):
        after = source.spill.load(differing.join(before, on="id", how="semi"))
        for old, new in zip(
            *(rows.sort("id").iter_rows(named=True) for rows in (before, after)), strict=True
        ):
            path = old["path"]
            if not _same_document(old, new, path in old_files):
                edited.add(path)
    return [*(known - edited), *failed]


def _same_document(old: dict[str, Any], new: dict[str, Any], is_old: bool) -> bool:
    title = old["title"] or ""
    same_title = title == new["title"] or len(title) > _LONG_TITLE
    if extension_of(old["path"]) in _PLAIN:
        return bool(old["text"] == new["text"])  # Its title and metadata come from its text.
    if extension_of(old["path"]) not in _LAID_OUT:
        return same_title and (old["text"], old["metadata"]) == (new["text"], new["metadata"])
    if is_old:
        return fuzz.token_set_ratio(old["text"], new["text"]) >= _ALIKE
    return same_title and _letters(old["text"]) == _letters(new["text"])


def _letters(text: str) -> str:
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKC", text)))


def with_moved_files(
    earlier: Earlier,
    source: Source,
    documents: pl.DataFrame,
    last: LastTable,
    seems_same: Callable[[Document, Document, bool], bool],
) -> Earlier:
    """With rows and bases under the new paths, for the files that this release reads differently.

    `seems_same` judges two readings where no hash was kept, given whether the file is older than they are.
    """
    moves = _moves(earlier, source, documents, last)
    old_rows = last.rows.join(moves, on="path", how="semi")
    new_rows = documents.join(moves, left_on="path", right_on="to", how="semi").drop_nulls("offset")
    differing = old_rows.join(new_rows, on="hash", how="anti")["path"].implode()
    if (moves := moves.filter(pl.col("path").is_in(differing))).is_empty():
        return earlier
    before = _by_path(last.load(old_rows.join(moves, on="path", how="semi")))
    after = _by_path(source.spill.load(new_rows.join(moves, left_on="path", right_on="to", how="semi")))
    old_files, rows, bases = _older(source, earlier.unhashed_since), [], []
    for path, to, code in moves.iter_rows():
        old, new = before[path], after.get(to, [])
        if earlier.unhashed_since:
            same = len(old) == len(new) and all(map(seems_same, old, new, [to in old_files] * len(old)))
        else:
            # A title may come from the file's name.
            renamed = PurePosixPath(path).name != PurePosixPath(to).name
            same = not renamed or [one["title"] for one in old] == [one["title"] for one in new]
        for one in old if same else ():
            data, *measures = packed(one["title"] or "", one["metadata"] or "", one["text"])
            name = to + one["id"].removeprefix(path) if one["id"].startswith(path) else one["id"]
            rows.append((name, to, *measures, source.spill.add(data), len(data)))
        bases += [(to, source.parsed.digests[to], code)] if same else []
    return replace(
        earlier,
        rows=pl.concat([earlier.rows, pl.DataFrame(rows, NARROW, orient="row")]),
        hashes=pl.concat([earlier.hashes, pl.DataFrame(bases, earlier.hashes.schema, orient="row")]),
    )


def _moves(earlier: Earlier, source: Source, documents: pl.DataFrame, last: LastTable) -> pl.DataFrame:
    """`path`, `to` and the `code` that read it. A file is known by its hash or, failing that, by its name."""
    digests = source.parsed.digests
    gone = last.rows.select("path").unique().filter(~pl.col("path").is_in(list(digests)))
    come = documents.select("path").unique().join(last.rows, on="path", how="anti")
    come = come.filter(pl.col("path").is_in(list(digests)))
    if earlier.unhashed_since:
        gone, come = (
            gone.with_columns(basis=_NAME, code=pl.lit(FIRST_RELEASE)),
            come.with_columns(basis=_NAME),
        )
    else:
        gone = gone.join(earlier.hashes, left_on="path", right_on="id")
        come = come.with_columns(basis=pl.col("path").replace(digests))
    gone, come = (
        files.sort(_NAME, "path").with_columns(copy=pl.int_range(pl.len()).over("basis"))
        for files in (gone, come)
    )
    return gone.join(come, on=["basis", "copy"]).select("path", to="path_right", code="code")


def _by_path(documents: pl.DataFrame) -> dict[str, list[Document]]:
    return {str(path): rows.to_dicts() for (path,), rows in documents.sort("id").group_by("path")}


def _older(source: Source, than: datetime | None) -> set[str]:
    return {file.path for file in source.listing.files if than and file.mtime_ns / 1e9 < than.timestamp()}
