"""Which files of a source or of an imported graph are to be read. None is opened, so a sensor can poll."""

import fnmatch
import os
import re
import stat
from collections import Counter, deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

from graphrag_assets.errors import UsageError, fix
from graphrag_assets.ingest.formats import readable_types
from graphrag_assets.ingest.problems import Problem
from graphrag_assets.ingest.scans import PICTURES, WHY_UNREAD, ocr_state
from graphrag_assets.settings import Settings

_STORE_MARKER = "graphrag-store.json"
_NO_EXTENSION = "(none)"
_LEADS_OUT = "The link leads out of the source. " + fix("To read it, pass {follow_links=True}.")
_LEADS_TO_EXCLUDED = "The link leads to something that `exclude` names."
# `~$` marks Office's lock files; the others are what Windows and macOS hide in a folder or an archive.
_HIDDEN = re.compile(r"\.|~\$|(__MACOSX|Thumbs\.db|desktop\.ini|\$RECYCLE\.BIN|lost\+found)$", re.IGNORECASE)

_SLACK_USERS, _SLACK_CHANNELS = "users.json", "channels.json"
_SLACK_DAY = re.compile(r"\d{4}-\d\d-\d\d\.json")
# What an export holds beside its channels' folders.
_SLACK_LISTS = re.compile(
    r"(users|org_users|channels|groups|dms|mpims|canvases|lists|integration_logs|file_conversations"
    r"|huddle_transcripts|content_flags)\.json"
)

_GRAPH_FORMATS = (".csv", ".tsv", ".parquet", ".jsonl", ".ndjson", ".json", ".graphml", ".xml")
_READ_TABLES = ("entities", "relationships", "text_units", "documents")
_UNREAD_TABLES = ("communities", "community_reports", "covariates")


@dataclass(frozen=True)
class SourceFile:
    path: str
    """Relative to the source, with forward slashes."""
    size: int
    mtime_ns: int
    location: Path
    slack_users: Path | None = None
    """For a day of a Slack export: the export's list of users."""


@dataclass
class Listing:
    files: list[SourceFile] = field(default_factory=list)
    other_files: Counter[str] = field(default_factory=Counter)
    folders: set[str] = field(default_factory=set)
    """Those below the source that could be read."""
    problems: list[Problem] = field(default_factory=list)
    discards: list[Problem] = field(default_factory=list)
    skipped_links: dict[str, str] = field(default_factory=dict)
    """Why each is not followed, by path."""
    warnings: list[str] = field(default_factory=list)


def list_files(settings: Settings, store: Path) -> Listing:
    """The source's readable files, sorted by path, and an account of the rest."""
    source = settings.source
    if source is None and settings.graph:
        return Listing()
    if source is None:
        raise UsageError("No source is set. Name a file or folder, or set `source` in graphrag.toml.")
    walk = _Walk(settings, store)
    try:
        status = source.stat()
        if stat.S_ISDIR(status.st_mode):
            walk.add_tree(source)
        else:
            walk.add_named_file(source, status)
    except (FileNotFoundError, NotADirectoryError):
        raise UsageError(f"The source {_printable(str(source))} does not exist.") from None
    except OSError as error:
        raise UsageError(f"Cannot read the source {_printable(str(source))}: {error.strerror}.") from None
    walk.listing.files.sort(key=lambda file: file.path)
    walk.listing.problems.sort(key=lambda problem: problem.path)
    return walk.listing


def extension_of(path: str) -> str:
    return PurePosixPath(path).suffix.lower()


class _Walk:
    def __init__(self, settings: Settings, store: Path) -> None:
        self.listing = Listing()
        self._types, self._ocr = readable_types(settings), ocr_state(settings)
        self._include = globs(settings.include) if settings.include else None
        self._exclude = globs(settings.exclude) if settings.exclude else None
        self._follows_links, self._root = settings.follow_links, Path()
        self._store = Path(os.path.realpath(store))
        self._graph = {file.name: file for file in graph_files(settings.graph)} if settings.graph else {}
        self._slack_exports: set[Path] = set()
        self._seen: set[Path] = set()
        self._folders: deque[tuple[Path, str]] = deque()

    def add_named_file(self, location: Path, status: os.stat_result) -> None:
        path = _printable(location.name)
        self._add_file(location, path, status)
        if self.listing.other_files.keys() & PICTURES:
            self._refuse(path, self.listing.discards[0].reason)
        elif self.listing.other_files:
            reason = f"This type of file is not read. The types are {' '.join(self._types)}. "
            self._refuse(path, reason + "If it is text, add its extension to `text_extensions`.")

    def add_tree(self, source: Path) -> None:
        root = self._root = source.resolve()
        if not self._scan(root, ""):
            raise UsageError(f"The source {source} is a store. Keep the documents in a folder of their own.")
        while self._folders:
            location, path = self._folders.popleft()
            try:
                real = location.resolve()
                if real in self._seen or real in root.parents:
                    self.listing.warnings.append(f"{path}: skipped, as a link back to a folder already read.")
                else:
                    self._scan(real, f"{path}/")
            except OSError as error:
                self._refuse(path, f"The folder cannot be read: {error.strerror}.")

    def _scan(self, folder: Path, prefix: str) -> bool:
        """Add a folder's entries, unless it is a store."""
        if folder == self._store:
            return False
        with os.scandir(folder) as scan:
            entries = sorted(scan, key=lambda entry: entry.name)
        if any(entry.name == _STORE_MARKER for entry in entries):
            return False
        self._seen.add(folder)
        if {_SLACK_USERS, _SLACK_CHANNELS} <= {
            entry.name for entry in entries if entry.is_file(follow_symlinks=False)
        } and any(folder.glob("*/????-??-??.json")):
            self._slack_exports.add(folder)
        self.listing.folders.add(prefix.removesuffix("/"))
        for entry in entries:
            path = prefix + _printable(entry.name)
            if not _HIDDEN.match(entry.name) and not (self._exclude and self._exclude.match(path)):
                self._add_entry(entry, path)
        return True

    def _add_entry(self, entry: os.DirEntry[str], path: str) -> None:
        is_included = not self._include or self._include.match(path)
        if entry.is_symlink() and (reason := self._why_not_followed(entry.path)):
            # Path.is_dir would raise where the target may not be looked at.
            if is_included or not extension_of(path) or os.path.isdir(entry.path):  # noqa: PTH112
                self.listing.skipped_links[path] = reason
                self._discard(path, reason)
            return
        try:
            status = entry.stat()
        except OSError as error:
            # Without an extension, it may be a link to a folder that is not mounted.
            if is_included or not extension_of(path):
                what = "The link leads nowhere" if entry.is_symlink() else "The file cannot be read"
                self._refuse(path, f"{what}: {error.strerror}.")
            return
        if not stat.S_ISDIR(status.st_mode):
            if is_included:
                self._add_file(Path(entry.path), path, status)
        elif entry.is_symlink():
            # Links come last, so that a folder with two paths is listed under its own.
            self._folders.append((Path(entry.path), path))
        else:
            self._folders.appendleft((Path(entry.path), path))

    def _why_not_followed(self, link: str) -> str | None:
        target = Path(os.path.realpath(link))
        if not target.is_relative_to(self._root):
            return None if self._follows_links else _LEADS_OUT
        inside = _printable(target.relative_to(self._root).as_posix())
        return _LEADS_TO_EXCLUDED if self._exclude and self._exclude.match(inside) else None

    def _add_file(self, location: Path, path: str, status: os.stat_result) -> None:
        extension, graph = extension_of(path), self._graph.get(location.name)
        if graph and graph.samefile(location):
            return
        if extension not in self._types:
            self.listing.other_files[extension or _NO_EXTENSION] += 1
            kind = f"of the type {extension}" if extension else "without an extension"
            picture = extension in PICTURES and "This is a picture. " + WHY_UNREAD[self._ocr]
            self._discard(path, picture or f"Files {kind} are not read.")
        elif location.parent in self._slack_exports and _SLACK_LISTS.fullmatch(location.name):
            self._discard(path, "This describes a Slack export, and holds none of its messages.")
        elif not stat.S_ISREG(status.st_mode):
            self._refuse(path, "This is a pipe, socket or device, not a file.")
        else:
            if "\\x" in path and _printable(str(location)) != str(location):
                self.listing.warnings.append(f"{path}: the name is not UTF-8, so its odd bytes are escaped.")
            export = location.parent.parent
            is_slack_day = export in self._slack_exports and _SLACK_DAY.fullmatch(location.name)
            users = export / _SLACK_USERS if is_slack_day else None
            self.listing.files.append(SourceFile(path, status.st_size, status.st_mtime_ns, location, users))

    def _refuse(self, path: str, reason: str) -> None:
        self.listing.problems.append(Problem(path, None, None, reason))

    def _discard(self, path: str, reason: str) -> None:
        self.listing.discards.append(Problem(path, None, None, reason))


def globs(patterns: Sequence[str]) -> re.Pattern[str]:
    """Matches a path that a pattern names, or that lies in a folder that one names."""
    forms = set()
    for given in patterns:
        pattern = given.removeprefix("./").strip("/")
        anywhere = ("", "*/") if "/" not in given.rstrip("/") else ("",)
        # `**/` also stands for no folder at all, and brackets may be part of a name.
        for form in (pattern, pattern.replace("**/", ""), pattern.replace("[", "[[]")):
            forms |= {before + form + after for before in anywhere for after in ("", "/*")}
    return re.compile("|".join(map(fnmatch.translate, sorted(forms))) or "(?!)", re.IGNORECASE)


def _printable(name: str) -> str:
    return name if name.isascii() else os.fsencode(name).decode(errors="backslashreplace")


def graph_files(graph: Path) -> list[Path]:
    try:
        if tables := microsoft_tables(graph):
            return list(tables.values())
        if graph.is_dir():
            raise UsageError(
                f"The graph {graph} is a folder without Microsoft GraphRAG's entities.parquet and "
                "relationships.parquet. Name its output folder, or one file of triples."
            )
        if not graph.exists():
            raise UsageError(f"The graph {graph} does not exist.")
    except OSError as error:
        raise UsageError(f"Cannot read the graph {graph}: {error.strerror}.") from None
    if graph.suffix.lower() not in _GRAPH_FORMATS or not graph.is_file():
        raise UsageError(f"The graph {graph} is not a file of these types: {' '.join(_GRAPH_FORMATS)}.")
    return [graph]


def microsoft_tables(graph: Path) -> dict[str, Path]:
    """By table, if the path is Microsoft GraphRAG's project folder, its output folder or a table there."""
    is_folder = graph.is_dir()
    for folder in (graph, graph / "output") if is_folder else (graph.parent,):
        # Before version 2, the names had a prefix.
        for prefix in ("", "create_final_"):
            paths = {name: folder / f"{prefix}{name}.parquet" for name in (*_READ_TABLES, *_UNREAD_TABLES)}
            if is_folder or graph in paths.values():
                found = {name: path for name, path in paths.items() if path.is_file()}
                if found.keys() >= {"entities", "relationships"} and (is_folder or graph.exists()):
                    return found
    return {}
