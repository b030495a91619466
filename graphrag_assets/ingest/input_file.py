"""A file as each format's reader receives it, and the documents that it gives back."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

from graphrag_assets.ingest import limits
from graphrag_assets.ingest.decoding import TextStream, decode
from graphrag_assets.ingest.problems import Empty, Problem
from graphrag_assets.ingest.scans import Scans
from graphrag_assets.settings import Settings

STREAM_FROM_BYTES = 2**24


@dataclass(frozen=True, slots=True)
class Document:
    id: str | None
    """None for a table row that the user gave no id."""
    title: str
    text: str
    metadata: Mapping[str, object]
    line: int | None = None
    """Where a table row begins. None for a document that is a whole file."""
    sheet: str | None = None
    """Set where a workbook has several tables, each with ids of its own."""


@dataclass
class InputFile:
    path: str
    location: Path
    settings: Settings
    reads_hidden: bool = False
    """Whether to read hidden rows and columns, to recognise a workbook that the first release stored."""
    text_only: bool = False
    """Whether a table needs a text column, and gives only that as its text."""
    slack_users: Path | None = None
    """For a day of a Slack export: the export's list of users."""
    depth: int = 0
    """How many messages it is attached within."""
    scans: Scans = field(default_factory=Scans)
    warnings: list[str] = field(default_factory=list)
    discards: list[Problem] = field(default_factory=list)
    has_hidden_cells: bool = False
    named_columns: set[str] = field(default_factory=set)
    """The roles, such as `text`, whose column the settings name and this table has."""
    lacking_columns: dict[str, str] = field(default_factory=dict)
    """For each role whose named column this table lacks, a sentence that says so."""
    refused_sheets: dict[str, str] = field(default_factory=dict)
    """Why each was skipped. That is a failure only for a sheet that gave documents before."""

    def text(self, declared_encoding: str | None = None, limit: int | None = None) -> str:
        limits.check_size(self.location.stat().st_size, limit or limits.MAX_FILE_BYTES)
        text, warning, _ = decode(self.location.read_bytes(), self.settings.encoding, declared_encoding)
        if not text or text.isspace():
            raise Empty("The file is empty.")
        self.warn(warning)
        return text

    def lines(self, longest: int | None = None) -> Iterable[str]:
        """They can be gone through more than once. A large file is never in memory whole."""
        if self.location.stat().st_size < STREAM_FROM_BYTES:
            return self.text().split("\n")
        stream = TextStream(self.location, self.settings.encoding, longest or limits.MAX_FILE_BYTES)
        self.warn(stream.warning)
        return stream

    def attached(self, name: str, location: Path) -> "InputFile":
        return InputFile(
            f"{self.path}/{name}", location, self.settings, depth=self.depth + 1, scans=self.scans
        )

    def warn(self, warning: str | None) -> None:
        if warning and warning not in self.warnings:
            self.warnings.append(warning)

    def discard(self, reason: str, line: int | None = None) -> None:
        self.discards.append(self.problem(line, reason))

    def whole(
        self, text: str, title: str | None = None, metadata: Mapping[str, object] | None = None
    ) -> Document:
        """The file as one document."""
        title = (title or "").strip() or PurePosixPath(self.path).stem
        return Document(self.path, title, text, metadata or {})

    def problem(
        self, line: int | None, reason: str, document_id: str | None = None, remains: str = ""
    ) -> Problem:
        return Problem(self.path, line, document_id, reason, remains)
