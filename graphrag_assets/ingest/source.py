"""A file or folder to documents, with an account of everything left out.

Files are parsed in batches that a worker can take, or in the driver if one is too large to send.
"""

import io
import threading
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path
from tempfile import NamedTemporaryFile

import polars as pl

from graphrag_assets.context.context import Driver
from graphrag_assets.context.memos import Spread
from graphrag_assets.errors import GraphRAGError, fix
from graphrag_assets.ingest.decoding import check_encoding
from graphrag_assets.ingest.document_ids import unique_in_files, unique_in_source
from graphrag_assets.ingest.input_file import InputFile
from graphrag_assets.ingest.listing import Listing, SourceFile, extension_of
from graphrag_assets.ingest.ocr import Ocr
from graphrag_assets.ingest.parsing import FileReport, ParsedFiles, parse_files, storable_text, unopened
from graphrag_assets.ingest.problems import Problem, about_files
from graphrag_assets.ingest.scans import PICTURES, Scans, State
from graphrag_assets.ingest.spill import NARROW, PLACE, Spill
from graphrag_assets.settings import Settings
from graphrag_assets.store.files import file_digest

_MOST_SENT, _BATCH_BYTES, _BATCH_SECONDS = 2**25, 2**22, 0.5
# Roughly how many bytes are parsed in a CPU second, and what any file costs.
_PACES = {".pdf": 3e5, ".docx": 2e5, ".xlsx": 3e5, ".xlsm": 3e5, ".html": 3e6, ".htm": 3e6, ".xhtml": 3e6}
_PACES |= {".xls": 1e6, ".ods": 1e5, ".eml": 2e6, ".mbox": 2e6, ".msg": 2e6, ".vtt": 3e6, ".srt": 3e6}
_PACES |= dict.fromkeys(PICTURES, 5e6)
_USUAL_PACE, _FILE_SECONDS = 3e7, 1e-4
# A worker gives each batch a thread, and not every parser is safe in two.
_ONE_AT_A_TIME = threading.Lock()


@dataclass(frozen=True)
class Reading:
    documents: pl.DataFrame
    """Narrow rows."""
    problems: list[Problem]
    discards: list[Problem]
    other_files: Counter[str]
    warnings: list[str]
    refused_sheets: list[tuple[str, Problem]]


class Source:
    def __init__(
        self,
        listing: Listing,
        settings: Settings,
        driver: Driver,
        spill: Spill,
        before: ParsedFiles,
        ocr: Ocr | None = None,
    ) -> None:
        """Parses the files that are not as they were before."""
        if settings.encoding:
            check_encoding(settings.encoding)
        self._settings, self._spread, self.spill = settings, driver.spread, spill
        self.listing, self._ocr = listing, ocr
        digests, users, users_digest = {}, {}, cache(file_digest)
        for file in self.listing.files:
            with suppress(OSError):  # Parsing it will say why.
                digests[file.path] = file_digest(file.location)
                users[file.path] = users_digest(file.slack_users) if file.slack_users else None
        self._states = {
            file.path: ocr.state_of(file, digests.get(file.path)) for file in listing.files if ocr
        }
        same = {
            path: report
            for path, report in before.reports.items()
            if (digests.get(path), users.get(path)) == (before.digests[path], report.slack_users)
            and not (settings.retry_failed and report.problems)
            and _stays_as_scanned(report.ocr, self._states.get(path))
        }
        changed = [file for file in self.listing.files if file.path not in same]
        reports, rows = self._parse(changed)
        for file in changed:
            # What was parsed may then not be what was hashed.
            reports[file.path].is_repeatable &= not _was_touched(file)
            reports[file.path].slack_users = users.get(file.path)
        rows = pl.concat([before.rows.filter(pl.col("path").is_in(list(same))), rows])
        self.parsed = ParsedFiles(digests, same | reports, rows)
        if ocr:
            ocr.keep([key for report in self.parsed.reports.values() for key in report.scans])

    def _parse(self, files: Sequence[SourceFile]) -> tuple[dict[str, FileReport], pl.DataFrame]:
        """A file that names pictures is parsed again, with what OCR finds in them."""
        ocr, states, tools = self._ocr, self._states, (self._settings, self.spill, self._spread)
        reports, rows = parse_all(files, *tools, lambda path: Scans(states.get(path, "off")))
        scanned = [file for file in files if reports[file.path].scans]
        if not (ocr and scanned):
            return reports, rows
        ocr.recognise({file: reports[file.path].scans for file in scanned if states[file.path] == "on"})
        again, more = parse_all(
            scanned, *tools, lambda path: Scans(states[path], ocr.look_up(reports[path].scans))
        )
        return reports | again, pl.concat([rows.filter(~pl.col("path").is_in(list(again))), more])

    def reading(self, unreported: Collection[str] = ()) -> Reading:
        """Of the `unreported` files, only broken rows are reported."""
        reports = _with_columns_checked([self.parsed.reports[file.path] for file in self.listing.files])
        rows = self.parsed.rows.filter(pl.col("path").is_in([one.path for one in reports if one.documents]))
        reports = [
            FileReport(report.path, problems=[problem for problem in report.problems if problem.line])
            if report.path in unreported
            else report
            for report in reports
        ]
        problems = self.listing.problems + [problem for report in reports for problem in report.problems]
        return Reading(
            documents=unique_in_source(rows).select(NARROW.names()),
            problems=sorted(problems, key=lambda problem: (problem.path, problem.line or 0)),
            discards=self.listing.discards + [one for report in reports for one in report.discards],
            other_files=self.listing.other_files,
            warnings=self.listing.warnings + _grouped_warnings(self.listing, reports),
            refused_sheets=[
                (sheet, Problem(report.path, None, None, storable_text(f"Sheet {sheet!r}: " + reason)))
                for report in reports
                for sheet, reason in report.refused_sheets.items()
            ],
        )

    def with_hidden_cells(self) -> pl.DataFrame:
        """The documents as they would be if no row or column were hidden."""
        hiding = [file for file in self.listing.files if self.parsed.reports[file.path].has_hidden_cells]
        files = (InputFile(file.path, file.location, self._settings, reads_hidden=True) for file in hiding)
        whole, _ = unique_in_files(parse_files(files, self.spill.file)[1], self.spill)
        others = self.parsed.rows.filter(~pl.col("path").is_in([file.path for file in hiding]))
        return unique_in_source(pl.concat([others, whole])).select(NARROW.names())

    def spilled(self, rows: pl.DataFrame) -> pl.DataFrame:
        """Rows of files that were not parsed in this run, with a place in the spill file after all."""
        paths = set(rows["path"].unique())
        files = [file for file in self.listing.files if file.path in paths]
        _, parsed = self._parse(files)
        placed = rows.drop(PLACE).join(parsed.select("hash", *PLACE).unique("hash"), on="hash", how="left")
        if (gone := placed.filter(pl.col("offset").is_null())).height:
            raise GraphRAGError(
                f"{gone['path'][0]} no longer gives the documents that it gave. "
                + fix("Run again if it was being written, or pass {refresh=True} to read every file afresh.")
            )
        return placed


def _stays_as_scanned(then: State | None, now: State | None) -> bool:
    """What OCR has read stays read until the user turns it off."""
    return then in (None, now) or (then == "on" and now != "off")


def _was_touched(file: SourceFile) -> bool:
    try:
        status = file.location.stat()
    except OSError:
        return True
    return (status.st_size, status.st_mtime_ns) != (file.size, file.mtime_ns)


def _with_columns_checked(reports: Sequence[FileReport]) -> list[FileReport]:
    """In a mixed folder, a column's flag is meant for the tables that have it. If none has, it is a slip."""
    matched = {role for report in reports for role in report.named_columns}

    def checked(report: FileReport) -> FileReport:
        if slips := [reason for role, reason in report.lacking_columns.items() if role not in matched]:
            problem = Problem(report.path, None, None, storable_text(slips[0]))
            return replace(report, documents=0, problems=[problem])
        lacks = [
            f"lacks the column that {role}_column names, so the usual names were tried."
            for role in report.lacking_columns
            if report.documents and role not in report.named_columns
        ]
        return replace(report, warnings=report.warnings + lacks) if lacks else report

    return list(map(checked, reports))


def _grouped_warnings(listing: Listing, reports: Sequence[FileReport]) -> list[str]:
    """One line for each kind, so that a thousand legacy files do not bury the summary."""
    paths = defaultdict(list)
    for path, reason in sorted(listing.skipped_links.items()):
        paths["skipped. " + reason].append(path)
    for report in reports:
        for warning in report.warnings:
            paths[warning].append(report.path)
    return [about_files(names, warning) for warning, names in paths.items()]


def parse_all(
    files: Sequence[SourceFile],
    settings: Settings,
    spill: Spill,
    spread: Spread,
    scans_of: Callable[[str], Scans],
) -> tuple[dict[str, FileReport], pl.DataFrame]:
    """The reports by path, and the documents, with ids that are unique in each file or sheet."""
    here = (
        InputFile(file.path, file.location, settings, slack_users=file.slack_users, scans=scans_of(file.path))
        for file in files
        if not _is_sent(file)
    )
    reports, rows = parse_files(here, spill.file)
    frames, sent = [rows], list(filter(_is_sent, files))
    batches = list(_batches(sent))

    def contents(batch: Sequence[SourceFile]) -> dict[str, tuple[bytes, Scans]]:
        found = {}
        for file in batch:
            try:
                found[file.path] = file.location.read_bytes(), scans_of(file.path)
            except OSError as error:
                reports.append(unopened(file.path, error))
        return found

    seconds = sum(map(_seconds, sent)) if len(batches) > 1 else 0
    for parsed, rows, data in spread(partial(_parse_batch, settings), map(contents, batches), seconds):
        reports.extend(parsed)
        frames.append(rows.with_columns(pl.col("offset") + spill.file.tell()))
        spill.file.write(data)
    by_path = {report.path: report for report in reports}
    rows, repeats = unique_in_files(pl.concat(frames), spill)
    for problem in repeats:
        by_path[problem.path].problems.append(problem)
    return by_path, rows


def _parse_batch(
    settings: Settings, contents: dict[str, tuple[bytes, Scans]]
) -> tuple[list[FileReport], pl.DataFrame, bytes]:
    def files() -> Iterator[InputFile]:
        for path, (data, scans) in contents.items():
            with NamedTemporaryFile(prefix="graphrag-", suffix=extension_of(path)) as copy:
                copy.write(data)
                copy.flush()
                yield InputFile(path, Path(copy.name), settings, scans=scans)

    with _ONE_AT_A_TIME:
        reports, rows = parse_files(files(), sink := io.BytesIO())
    return reports, rows, sink.getvalue()


def _is_sent(file: SourceFile) -> bool:
    # A small Parquet file may unpack to any size, and a day of Slack needs a second file.
    return file.size <= _MOST_SENT and extension_of(file.path) != ".parquet" and not file.slack_users


def _seconds(file: SourceFile) -> float:
    return _FILE_SECONDS + file.size / _PACES.get(extension_of(file.path), _USUAL_PACE)


def _batches(files: Sequence[SourceFile]) -> Iterator[list[SourceFile]]:
    batch: list[SourceFile] = []
    size, seconds = 0, 0.0
    for file in files:
        batch.append(file)
        size, seconds = size + file.size, seconds + _seconds(file)
        if size >= _BATCH_BYTES or seconds >= _BATCH_SECONDS:
            yield batch
            batch, size, seconds = [], 0, 0.0
    if batch:
        yield batch
