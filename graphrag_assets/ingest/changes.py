"""The documents of this run: what the source holds, set against what was last published.

A known document keeps its last version while its file or row cannot be read. An emptied one does not.
Nor does one that a broken row only resembles, since it may have been deleted.
"""

import json
import os
import re
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import polars as pl
from rapidfuzz.distance import Prefix

from graphrag_assets.context.context import Context
from graphrag_assets.errors import GraphRAGError, fix, joined
from graphrag_assets.ingest.last_table import LastTable, by_change
from graphrag_assets.ingest.listing import Listing
from graphrag_assets.ingest.problems import Problem, with_folders
from graphrag_assets.ingest.source import Reading, Source
from graphrag_assets.nlp.plurals import counted
from graphrag_assets.store.snapshot import BASES
from graphrag_assets.tables import DOCUMENTS

READING = ("encoding", "text_column", "title_column", "id_column")
"""The settings that change how a file is read."""
# To delete a folder's only file is an ordinary edit.
_SEVERAL_FILES = 2

_KEPT = "Its last version is kept"
_OWN_ID = pl.col("id").str.strip_prefix(pl.col("path") + "#")
# An id without the path that may qualify it, and without the sheet too.
_ID_FORMS = pl.concat_list(_OWN_ID, _OWN_ID.str.replace("^[^#]*#", "")).alias("own")

_KEY = re.compile(r'"[^"]{1,100}"\s*:')
_FIELD_NAME = re.compile(r"(?:^|\n\n)[^\n:]{1,100}: ")
_ESCAPE = re.compile(r"(?:\\u[0-9a-fA-F]{4})+|\\[nrt]")
_WORD = re.compile(r"\w+")
_CELL_START = re.compile(r'^|[,;\t|"]+')
_SENTENCE_END = re.compile(r"[.!?…。！？؟।]\W{0,3}$")
_MOST_CELLS, _NEIGHBOURS, _SHORTEST_OPENING, _ADDED_WORDS = 200, 4, 20, 0.1


def current_documents(reading: Reading, listing: Listing, last: LastTable, context: Context) -> pl.DataFrame:
    """The source's documents, without those that are made from a graph."""
    if reading.documents.is_empty() and context.settings.source:
        raise GraphRAGError(_why_empty(reading, listing, context))
    documents, problems = with_last_versions(reading, _known(last, context), last.load)
    for problem in problems:
        context.diagnostics.fail(problem.item, problem.document_id, problem.reason)
    for discard in reading.discards:
        context.diagnostics.discard(discard.item, discard.document_id, discard.reason)
    for warning in reading.warnings:
        context.diagnostics.warn(warning)
    context.diagnostics.notes["other_files"] = dict(sorted(reading.other_files.items()))
    return documents


def check_removals(
    documents: pl.DataFrame, graph_paths: list[str], source: Source, last: LastTable, context: Context
) -> None:
    """Stop a run that would lose documents which the user may not have meant to remove."""
    settings, known = context.settings, _known(last, context)
    if settings.allow_removals:
        return
    # A document that only moved is not lost.
    lost = known.join(documents, on="id", how="anti").join(documents, on="text_hash", how="anti")
    if lost.height:
        lost = lost.filter(~pl.col("path").is_in(_read_anew(documents, source, context)))
    if settings.source:
        _check_links(lost, source.listing)
        _check_folders(lost, source.listing, settings.source)
    # The many documents of a graph must not hide the loss of the user's own.
    for among in (pl.lit(True), ~pl.col("path").is_in(graph_paths)):
        gone, total = lost.filter(among), known.filter(among).height
        if 2 * gone.height > total:
            given = [str(path) for path in (settings.source, settings.graph) if path]
            raise GraphRAGError(
                f"This run would remove {gone.height:,} of the collection's {known.height:,} documents, "
                f"such as {gone['id'].min()!r}. If {' with '.join(given)} "
                + fix("is right, pass {allow_removals=True}.")
            )


def _read_anew(documents: pl.DataFrame, source: Source, context: Context) -> list[str]:
    """The unchanged files that still give documents. A better reader may have given those other ids."""
    previous = context.driver.previous
    if not previous or any(
        getattr(previous.settings, name) != getattr(context.settings, name) for name in READING
    ):
        return []
    hashes = replace(previous.stored(DOCUMENTS.name), table=BASES).read()
    same = {
        path
        for path, digest in hashes.select("id", "basis").rows()
        if source.parsed.digests.get(path) == digest
    }
    return [path for path in documents["path"].unique() if path in same]


def _check_links(lost: pl.DataFrame, listing: Listing) -> None:
    links = listing.skipped_links
    behind = [link for path in lost["path"] for link in with_folders(path) if link in links] if links else []
    if behind:
        raise GraphRAGError(
            f"The collection holds {counted(len(behind), 'document')} from links that are not followed, "
            f"such as {min(behind)}. "
            + links[min(behind)]
            + " "
            + fix("To remove those documents, pass {allow_removals=True}.")
        )


def _check_folders(lost: pl.DataFrame, listing: Listing, source: Path) -> None:
    """A share that is not mounted looks like an empty folder."""
    # A file that is still there was emptied or excluded.
    gone = [path for path in lost["path"].unique() if not os.path.lexists(source / path)]
    losses = Counter(folder for path in gone for folder in with_folders(path) if folder in listing.folders)
    in_use = {folder for file in listing.files for folder in with_folders(file.path)} if losses else set()
    for folder, count in sorted(losses.items()):
        if count >= _SEVERAL_FILES and folder not in in_use:
            raise GraphRAGError(
                f"The folder {source / folder} has lost all of its {count:,} indexed files. If it is a share "
                f"or a disk, mount it. " + fix("To remove those documents, pass {allow_removals=True}.")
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


def _why_empty(reading: Reading, listing: Listing, context: Context) -> str:
    reasons = [f"{problem.item}: " + problem.reason for problem in reading.problems[:3]]
    reasons += [f"{path}: " + reason for path, reason in sorted(listing.skipped_links.items())[:1]]
    if reading.other_files:
        reasons.append(f"Files of types that are not read: {', '.join(sorted(reading.other_files))}.")
    settings = context.settings
    for name in ("include", "exclude"):
        if patterns := getattr(settings, name):
            reasons.append(f"The setting {name} is {', '.join(patterns)}, from {settings.origin_of(name)}.")
    if context.driver.previous:
        reasons.append("The published index is left as it is; `drop` removes a collection.")
    return joined(" ", [f"No documents were found in {context.settings.source}.", *reasons])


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


class _Row(NamedTuple):
    wording: str
    id: str
    other_cells: str
    is_complete: bool
    """Its text is whole sentences, so that words after it do not make it another text."""


class MissingRows:
    def __init__(self, documents: pl.DataFrame) -> None:
        self._rows: list[_Row] = []
        self._by_own_id: dict[str, list[str]] = defaultdict(list)
        for row in documents.iter_rows(named=True):
            own = row["id"].removeprefix(f"{row['path']}#")
            # Only an id that its path qualifies may be qualified by a sheet too.
            for form in {own, own.split("#", 1)[-1] if own != row["id"] else own}:
                self._by_own_id[form].append(row["id"])
            wording, others = _wording(row["text"]), f"{own} {row['title']} {row['metadata']}"
            ends = _SENTENCE_END.search(row["text"].rstrip()[-4:])
            self._rows.append(
                _Row(wording, row["id"], others, bool(ends) and len(wording) >= _SHORTEST_OPENING)
            )
            # A record's text names its fields, and its row does not.
            if _FIELD_NAME.match(row["text"]):
                self._rows.append(_Row(_wording(_FIELD_NAME.sub(" ", row["text"])), row["id"], others, False))
        self._rows.sort()

    def find(self, problem: Problem) -> str | None:
        """By the row's id if that can be read, else by its words."""
        if problem.document_id is None:
            return self._by_words(problem.remains)
        named = self._by_own_id.get(problem.document_id, [])
        if len(named) == 1:
            return named[0]
        # Sheets may share an id, and a stray cell may stand where the id was looked for.
        found = self._by_words(problem.remains)
        cells = {cell.strip() for cell in _CELL_START.split(problem.remains)}
        return found if any(found in self._by_own_id.get(cell, ()) for cell in cells) else None

    def _by_words(self, remains: str) -> str | None:
        whole: dict[_Row, int] = {}
        cut_short: set[str] = set()
        for cell in islice(_CELL_START.finditer(remains), _MOST_CELLS):
            onwards = _wording(remains[cell.end() :])
            place = bisect_left(self._rows, (onwards,))
            for row in self._rows[max(0, place - _NEIGHBOURS) : place + _NEIGHBOURS]:
                shared = Prefix.similarity(row.wording, onwards)
                is_whole = shared == len(row.wording) > 0
                if is_whole or shared == len(onwards) >= _SHORTEST_OPENING:
                    rest = f"{_wording(remains[: cell.end()])} {onwards[shared:]}"
                    added = (Counter(rest.split()) - Counter(_wording(row.other_cells).split())).total()
                    stands_alone = row.is_complete and not onwards[shared : shared + 1].strip()
                    if is_whole and (stands_alone or added <= _ADDED_WORDS * len(row.wording.split())):
                        whole[row] = added
                    elif not added:
                        cut_short.add(row.id)
        if whole:
            return min(whole, key=whole.__getitem__).id
        return cut_short.pop() if len(cut_short) == 1 else None


def _wording(text: str) -> str:
    """The words alone, the same whether they are quoted for CSV, escaped for JSON or neither."""
    text = _ESCAPE.sub(lambda escape: json.loads(f'"{escape[0]}"'), _KEY.sub(" ", text))
    return " ".join(_WORD.findall(text))
