"""A file or folder to the `documents` table, with an account of everything left out."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from graphrag_assets.ingest import limits
from graphrag_assets.ingest.decoding import check_encoding
from graphrag_assets.ingest.document_ids import Entry, identify
from graphrag_assets.ingest.formats import reader_for
from graphrag_assets.ingest.input_file import Document, InputFile
from graphrag_assets.ingest.listing import Listing, SourceFile, extension_of, list_files
from graphrag_assets.ingest.problems import Problem, Unreadable
from graphrag_assets.ingest.storable import metadata_json, storable_text, storable_title
from graphrag_assets.settings import Settings
from graphrag_assets.tables import DOCUMENTS

__all__ = ["Listing", "Problem", "Reading", "SourceFile", "list_files", "read_source"]


@dataclass(frozen=True)
class Reading:
    documents: pl.DataFrame
    problems: list[Problem]
    other_files: Counter[str]
    warnings: list[str]
    refused_sheets: list[tuple[str, Problem]]


def read_source(settings: Settings, store: Path) -> Reading:
    """Read every file of the source. A bad file or row is a problem, and the rest is read."""
    if settings.encoding:
        check_encoding(settings.encoding)
    listing = list_files(settings, store)
    files = [InputFile(listed.path, listed.location, settings) for listed in listing.files]
    results = [_read_file(file) for file in files]

    # In a mixed folder, a column's flag is meant for the tables that have it. If none has, it is a slip.
    matched = {role for file in files for role in file.named_columns}
    entries: list[Entry] = []
    problems = list(listing.problems)
    for file, (found, failed) in zip(files, results, strict=True):
        if slips := [reason for role, reason in file.lacking_columns.items() if role not in matched]:
            found, failed = [], [file.problem(None, slips[0])]
        elif found:
            file.warnings += [
                f"lacks the column that --{role}-column names, so the usual names were tried."
                for role in file.lacking_columns
                if role not in file.named_columns
            ]
        entries += found
        problems += failed

    entries, repeats = identify(entries)
    # Cut only now, because a row without an id is known by its whole title.
    entries = [_with_short_title(entry) for entry in entries]
    entries.sort(key=lambda entry: entry.id)
    columns = {name: [getattr(entry, name) for entry in entries] for name in DOCUMENTS.schema}
    return Reading(
        documents=pl.DataFrame(columns, schema=DOCUMENTS.schema),
        problems=sorted(problems + repeats, key=lambda problem: (problem.path, problem.line or 0)),
        other_files=listing.other_files,
        warnings=listing.warnings + _grouped_warnings(files),
        refused_sheets=[
            (sheet, file.problem(None, storable_text(f"Sheet {sheet!r}: {reason}")))
            for file in files
            for sheet, reason in file.refused_sheets.items()
        ],
    )


def _read_file(file: InputFile) -> tuple[list[Entry], list[Problem]]:
    extension = extension_of(file.path)
    read = reader_for(extension)
    entries, problems = [], []
    try:
        size = file.location.stat().st_size
        if not size:
            raise Unreadable("The file is empty.")
        limits.check_size(size, limits.MAX_FILE_BYTES)
        for count, item in enumerate(read(file), 1):
            limits.check_rows(count)
            if isinstance(item, Document):
                entries.append(_entry(file, item))
            else:
                document_id = item.document_id and storable_text(item.document_id)
                problems.append(
                    file.problem(item.line, storable_text(item.reason), document_id, item.remains)
                )
        if not entries:
            raise Unreadable(_why_nothing(problems))
    except Unreadable as error:
        reason = str(error)
    except (PermissionError, FileNotFoundError) as error:
        reason = f"The file cannot be read: {error.strerror}."
    except Exception as error:  # Parsers meet a damaged file with errors of every type.
        detail = " ".join(str(error).split())[:200].rstrip(".") or type(error).__name__
        reason = f"The file is damaged, or is not {extension} at all ({detail})."
    else:
        return entries, problems
    return [], [file.problem(None, storable_text(reason))]


def _entry(file: InputFile, document: Document) -> Entry:
    title = storable_title(document.title)
    if len(title) > limits.MAX_TITLE_CHARACTERS:
        file.warnings.append(f"a title was cut to {limits.MAX_TITLE_CHARACTERS} characters.")
    return Entry(
        id=storable_text(document.id or ""),
        title=title,
        text=storable_text(document.text),
        metadata=metadata_json(document.metadata),
        path=file.path,
        line=document.line,
        sheet=document.sheet,
    )


def _with_short_title(entry: Entry) -> Entry:
    if len(entry.title) <= limits.MAX_TITLE_CHARACTERS:
        return entry
    return entry._replace(title=entry.title[: limits.MAX_TITLE_CHARACTERS - 1].rstrip() + "…")


def _why_nothing(problems: Sequence[Problem]) -> str:
    if not problems:
        return "The table has no rows."
    first = problems[0]
    others = f" Nor could the other {len(problems) - 1:,} be read." if len(problems) > 1 else ""
    return f"Line {first.line}: {first.reason}{others}"


def _grouped_warnings(files: Sequence[InputFile]) -> list[str]:
    """One line for each kind, so that a thousand legacy files do not bury the summary."""
    paths = defaultdict(list)
    for file in files:
        for warning in dict.fromkeys(file.warnings):
            paths[storable_text(warning)].append(file.path)
    return [
        ", ".join(names[:3]) + (f" and {len(names) - 3:,} more" if len(names) > 3 else "") + f": {warning}"
        for warning, names in paths.items()
    ]
