"""The documents of this run: what the source holds, set against what was last published."""

import os
from collections import Counter
from pathlib import Path

import polars as pl

from graphrag_assets.context.context import Context
from graphrag_assets.errors import GraphRAGError, fix, joined
from graphrag_assets.ingest.comparison import by_change
from graphrag_assets.ingest.last_table import LastTable
from graphrag_assets.ingest.last_versions import with_last_versions
from graphrag_assets.ingest.listing import Listing
from graphrag_assets.ingest.problems import with_folders
from graphrag_assets.ingest.source import Reading
from graphrag_assets.nlp.plurals import counted

# To delete a folder's only file is an ordinary edit.
_SEVERAL_FILES = 2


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
    documents: pl.DataFrame, graph_paths: list[str], listing: Listing, last: LastTable, context: Context
) -> None:
    """Stop a run that would lose documents which the user may not have meant to remove."""
    settings, known = context.settings, _known(last, context)
    if settings.allow_removals:
        return
    # A document that only moved is not lost.
    lost = known.join(documents, on="id", how="anti").join(documents, on="text_hash", how="anti")
    if settings.source:
        _check_links(lost, listing)
        _check_folders(lost, listing, settings.source)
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
