"""Files to documents that Parquet can store. A bad file or row is a problem, and the rest is read.

What each file gave is kept beside the table, so that an unchanged file is not parsed again.
"""

import json
import math
import pickle
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from datetime import date, time
from importlib import import_module
from tempfile import SpooledTemporaryFile
from typing import IO, Any, Self

import polars as pl

from graphrag_assets.errors import from_stored, to_stored
from graphrag_assets.ingest import limits
from graphrag_assets.ingest.document_ids import id_by_content
from graphrag_assets.ingest.formats import STREAMED, readable_types
from graphrag_assets.ingest.formats.captions import as_transcript
from graphrag_assets.ingest.input_file import Document, InputFile
from graphrag_assets.ingest.listing import extension_of
from graphrag_assets.ingest.problems import Empty, LeftOut, Problem, Unreadable
from graphrag_assets.ingest.scans import State
from graphrag_assets.ingest.spill import NARROW, NOWHERE, PLACE, packed

PARSED = pl.Schema({**NARROW, "line": pl.Int64(), "sheet": pl.String(), "has_id": pl.Boolean()})
"""A document with its place in its file. Its id is not yet unique."""
_ROWS_AT_ONCE, _PROBLEM_BYTES = 20_000, 2**22
# A file of any type may be emptied to a line end or a byte-order mark.
_BLANK_FILE_BYTES, _BLANKS = 64, b" \t\r\n\xef\xbb\xbf"

FILES, ROWS = "source_files", "source_rows"

_ENCODER = json.JSONEncoder(ensure_ascii=False, sort_keys=True)
_UNPRINTABLE = re.compile(r"\x1b\[[\d;]*m|[\x00-\x08\x0e-\x1b\x7f]")


@dataclass
class FileReport:
    """All that parsing a file gave, other than its documents. See `InputFile`."""

    path: str
    documents: int = 0
    problems: list[Problem] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    discards: list[Problem] = field(default_factory=list)
    has_hidden_cells: bool = False
    named_columns: list[str] = field(default_factory=list)
    lacking_columns: dict[str, str] = field(default_factory=dict)
    refused_sheets: dict[str, str] = field(default_factory=dict)
    slack_users: str | None = None
    """A hash of the list of users that it was read with."""
    scans: list[str] = field(default_factory=list)
    """The keys of the pictures whose text it asked for."""
    ocr: State | None = None
    """The state of OCR, if it met such a picture."""
    is_repeatable: bool = True
    """Whether the same bytes would surely give the same again."""


class _Mishap(Unreadable):
    """The cause may lie outside the file, as a lack of memory or of permission does."""


def parse_files(files: Iterable[InputFile], sink: IO[bytes]) -> tuple[list[FileReport], pl.DataFrame]:
    """The documents' contents are appended to the sink."""
    rows = _Rows(sink)
    reports = [_parse(file, rows) for file in files]
    refused = [report.path for report in reports if not report.documents]
    return reports, rows.frame().filter(~pl.col("path").is_in(refused))


def unopened(path: str, error: OSError) -> FileReport:
    return FileReport(path, problems=[Problem(path, None, None, _cannot_read(error))], is_repeatable=False)


class _Rows:
    def __init__(self, sink: IO[bytes]) -> None:
        self._sink, self._offset = sink, sink.tell()
        self._frames: list[pl.DataFrame] = []
        self._waiting: list[tuple[Any, ...]] = []

    def add(self, file: InputFile, document: Document, metadata: str) -> None:
        title, text = storable_title(document.title), storable_text(document.text)
        name = storable_text(document.id) if document.id else id_by_content(file.path, title, text)
        # Cut only now, because a row without an id is known by its whole title.
        if len(title) > limits.MAX_TITLE_CHARACTERS:
            title = title[: limits.MAX_TITLE_CHARACTERS - 1].rstrip() + "…"
            file.warn(f"a title was cut to {limits.MAX_TITLE_CHARACTERS} characters.")
        data, *measures = packed(title, metadata, text)
        place = self._offset, len(data), document.line, document.sheet
        self._waiting.append((name, file.path, *measures, *place, bool(document.id)))
        self._offset += self._sink.write(data)
        if len(self._waiting) == _ROWS_AT_ONCE:
            self._flush()

    def frame(self) -> pl.DataFrame:
        self._flush()
        return pl.concat(self._frames)

    def _flush(self) -> None:
        self._frames.append(pl.DataFrame(self._waiting, PARSED, orient="row"))
        self._waiting = []


def _parse(file: InputFile, rows: _Rows) -> FileReport:
    report, broken, emptied = FileReport(file.path), 0, 0
    # With the wrong text column, every row of a large table is a problem that holds its text.
    with SpooledTemporaryFile(_PROBLEM_BYTES) as waiting:
        try:
            for item in _items(file):
                if isinstance(item, Problem):
                    pickle.dump(item, waiting)
                    broken, emptied = broken + 1, emptied + item.is_empty
                else:
                    rows.add(file, *item)
                    report.documents += 1
            waiting.seek(0)
            # Where some rows are emptied and others broken, each must be judged alone.
            if not report.documents and emptied in (0, broken):
                why = _why_nothing(pickle.load(waiting) if broken else None, broken)
                raise Empty(why) if emptied == broken else Unreadable(why)
            report.problems = [pickle.load(waiting) for _ in range(broken)]
        except LeftOut as reason:
            file.discard(str(reason))
        except Unreadable as error:
            problem = file.problem(None, storable_text(str(error)))
            report.documents, report.problems = 0, [replace(problem, is_empty=isinstance(error, Empty))]
            report.is_repeatable = not isinstance(error, _Mishap)
    report.warnings = list(dict.fromkeys(map(storable_text, file.warnings)))
    report.discards = [replace(one, reason=storable_text(one.reason)) for one in file.discards]
    report.scans, report.ocr = file.scans.keys, file.scans.state if file.scans.is_needed else None
    report.has_hidden_cells = file.has_hidden_cells
    report.named_columns = sorted(file.named_columns)
    report.lacking_columns, report.refused_sheets = file.lacking_columns, file.refused_sheets
    return report


def _items(file: InputFile) -> Iterator[tuple[Document, str] | Problem]:
    """Each document comes with its metadata as JSON."""
    with _damage_reported(file):
        for item in read_file(file):
            yield _within_limits(file, item) if isinstance(item, Document) else _storable(item)


def read_file(file: InputFile) -> Iterator[Document | Problem]:
    """By the reader of its type. Whatever goes wrong is raised as `Unreadable`."""
    extension = extension_of(file.path)
    module = "slack" if file.slack_users else readable_types(file.settings)[extension]
    read = import_module(f"graphrag_assets.ingest.formats.{module}").read
    with _damage_reported(file):
        size = file.location.stat().st_size
        if size <= _BLANK_FILE_BYTES and not file.location.read_bytes().strip(_BLANKS):
            raise Empty("The file is empty.")
        if extension not in STREAMED:
            limits.check_size(size, limits.MAX_FILE_BYTES)
        for item in read(file):
            yield as_transcript(item) if module in ("plain", "word") and isinstance(item, Document) else item


@contextmanager
def _damage_reported(file: InputFile) -> Iterator[None]:
    try:
        yield
    except Unreadable:
        raise
    except (PermissionError, FileNotFoundError) as error:
        raise _Mishap(_cannot_read(error)) from None
    except MemoryError:
        raise _Mishap("There is not enough memory to read the file. Split it.") from None
    except Exception as error:  # Parsers meet a damaged file with errors of every type.
        said = str(error).replace(str(file.location), file.path)
        detail = " ".join(said.split())[:200].rstrip(".") or type(error).__name__
        raise _Mishap(
            f"The file is damaged, or is not {extension_of(file.path)} at all ({detail})."
        ) from None


def _within_limits(file: InputFile, document: Document) -> tuple[Document, str] | Problem:
    metadata = metadata_json(document.metadata)
    try:
        limits.check_text(document.text)
        limits.check_text(metadata, "metadata")
    except Unreadable as error:
        if document.line is None:
            raise
        return _storable(file.problem(document.line, str(error), document.id, document.text))
    return document, metadata


def _storable(problem: Problem) -> Problem:
    return replace(
        problem,
        document_id=problem.document_id and storable_text(problem.document_id),
        reason=storable_text(problem.reason),
        remains=problem.remains[: limits.MAX_TEXT_BYTES],
        cells=(),
    )


def _cannot_read(error: OSError) -> str:
    return f"The file cannot be read: {error.strerror}."


def _why_nothing(first: Problem | None, count: int) -> str:
    if not first:
        return "The table has no rows."
    others = f" Nor could the other {count - 1:,} be read." if count > 1 else ""
    return f"Line {first.line}: " + first.reason + f"{others}"


@dataclass(frozen=True)
class ParsedFiles:
    digests: Mapping[str, str] = field(default_factory=dict)
    """By path, as are the reports."""
    reports: Mapping[str, FileReport] = field(default_factory=dict)
    rows: pl.DataFrame = field(default_factory=PARSED.to_frame)

    @classmethod
    def from_frames(cls, files: pl.DataFrame, rows: pl.DataFrame) -> Self:
        reports = {}
        for path, text in files.select("path", "report").iter_rows():
            fields = json.loads(text, object_hook=from_stored)
            for kind in ("problems", "discards"):
                fields[kind] = [Problem(**problem) for problem in fields[kind]]
            reports[path] = FileReport(**fields)
        digests = dict(files.select("path", "digest").iter_rows())
        return cls(digests, reports, rows.with_columns(NOWHERE).select(PARSED.names()))

    def frames(self) -> dict[str, pl.DataFrame]:
        paths = sorted(path for path in self.digests if self.reports[path].is_repeatable)
        files = [(path, self.digests[path], _as_json(self.reports[path])) for path in paths]
        rows = self.rows.filter(pl.col("path").is_in(paths)).drop(PLACE)
        return {
            FILES: pl.DataFrame(files, dict.fromkeys(("path", "digest", "report"), pl.String), orient="row"),
            ROWS: rows.sort("path", "sheet", "id", "has_id"),
        }


def _as_json(report: FileReport) -> str:
    return json.dumps(to_stored(vars(report)), default=lambda problem: to_stored(vars(problem)))


def storable_text(text: str) -> str:
    """UTF-8 has no lone surrogates. Each becomes one U+FFFD, so that offsets hold."""
    try:
        text.encode()
    except UnicodeEncodeError:
        return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    return text


def storable_title(title: str) -> str:
    """One line without colour codes or control characters, because a title also names an entity."""
    return storable_text(" ".join(_UNPRINTABLE.sub("", title).split()))


def metadata_json(metadata: Mapping[str, object]) -> str:
    """Keys are sorted, so that moving a column changes no document."""
    return storable_text(_ENCODER.encode(_plain(metadata))) if metadata else "{}"


def _plain(value: object) -> object:
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if isinstance(value, Mapping):
        return {str(key): _plain(member) for key, member in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(member) for member in value]
    if isinstance(value, date | time):
        return value.isoformat()
    return value.decode(errors="backslashreplace") if isinstance(value, bytes) else str(value)
