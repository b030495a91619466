"""Parts: immutable files that are named by their content, and so are shared by the snapshots that agree."""

import hashlib
import io
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import filterfalse
from pathlib import Path
from typing import NamedTuple

import polars as pl
from pydantic import BaseModel

from graphrag_assets.errors import StoreDamaged
from graphrag_assets.store.files import replace_file, sync, write_parquet

FOLDERS = ("parts", "outputs")
"""The second holds the tables of format 1."""
CHECKED = "parts/.checked"
"""Written at each publish. The parts that are older were whole then."""


class Part(BaseModel, frozen=True):
    file: str
    """Relative to the collection's folder."""
    rows: int
    bytes: int | None = None
    """Unknown for a file of format 1, which is not named by its content either."""


class Blob(NamedTuple):
    """A part's content, on its way to or from a worker."""

    data: bytes
    rows: int = 0
    suffix: str = ".parquet"


class DamagedPart(OSError):
    pass


def encode(frame: pl.DataFrame) -> Blob:
    write_parquet(frame, buffer := io.BytesIO())
    return Blob(buffer.getvalue(), frame.height)


def scan(source: bytes | Path | list[Path], schema: pl.Schema) -> pl.LazyFrame:
    """A column or a field that is newer than a part is null there."""
    return pl.scan_parquet(
        source,
        schema=schema,
        missing_columns="insert",
        extra_columns="ignore",
        cast_options=pl.ScanCastOptions(missing_struct_fields="insert", extra_struct_fields="ignore"),
        glob=False,
        hive_partitioning=False,
    )


def decode(
    files: Iterable[bytes | Path | list[Path]], schema: pl.Schema, columns: Sequence[str] | None = None
) -> pl.DataFrame:
    """Parts as one frame. A list of paths is read in one scan, which is quicker than one for each."""
    wanted = pl.Schema({name: schema[name] for name in columns or schema})
    frames = [scan(file, wanted).collect() for file in files if file != []]
    return pl.concat(frames) if frames else wanted.to_frame()


class Parts:
    """One collection's parts. Given a `scratch` folder, new ones go there and the store is not written."""

    def __init__(self, folder: Path, scratch: Path | None = None) -> None:
        self._folder, self._scratch = folder, scratch
        self._checked_file = folder / CHECKED
        self._whole: set[str] = set()
        self._unsynced: list[Path] = []

    def with_scratch(self, scratch: Path) -> "Parts":
        return Parts(self._folder, scratch)

    def name(self, asset: str, blob: Blob) -> Part:
        file = f"parts/{asset}/{_digest(blob.data)}{blob.suffix}"
        return Part(file=file, rows=blob.rows, bytes=len(blob.data))

    def put(self, asset: str, blob: Blob) -> Part:
        part = self.name(asset, blob)
        # A file of that name may be what a power cut left of an unfinished run's.
        if not self.readable([part]):
            path = (self._scratch or self._folder) / part.file
            path.parent.mkdir(parents=True, exist_ok=True)
            replace_file(path, blob.data, durably=False)
            self._whole.add(part.file)
        self._unsynced += [] if self._scratch else [self._folder / part.file]
        return part

    def flush(self) -> None:
        """Wait until the new parts are stored."""
        for path in (*self._unsynced, *{path.parent for path in self._unsynced}):
            sync(path)
        self._unsynced.clear()

    def reset(self) -> None:
        """Forget what was seen, and stop what is under way. For when the writer changes."""
        self._whole.clear()
        self._unsynced.clear()
        vars(self).pop("_checked_at", None)

    def first_lost(self, parts: Iterable[Part], thorough: bool = False) -> Part | None:
        return next((part for part in parts if not self.has(part, thorough)), None)

    def has(self, part: Part, thorough: bool = False) -> bool:
        """Whether it is there and whole. One that is untouched since the last publish is not read."""
        if part.file not in self._whole:
            try:
                status = self._path(part).stat()
                if thorough or status.st_size != part.bytes or status.st_ctime_ns >= self._checked_at:
                    self.get(part)
            except OSError:
                return False
            self._whole.add(part.file)
        return True

    def get(self, part: Part) -> bytes:
        data = (path := self._path(part)).read_bytes()
        if part.bytes is not None and not is_whole(part.file, data):
            raise DamagedPart(f"{path} is damaged")
        if part.bytes is None and not data.endswith(b"PAR1"):
            raise DamagedPart(f"{path} is cut short")
        return data

    def readable(self, parts: Iterable[Part]) -> dict[Part, bytes]:
        """The contents of those that are whole, for a caller that can do without the rest."""
        present, found = list(filter(self.has, parts)), {}
        with suppress(StoreDamaged):
            self.paths(present)
        for part in present:
            with suppress(OSError, StoreDamaged):
                found[part] = self.get(part)
        return found

    def paths(self, parts: Iterable[Part]) -> list[Path]:
        """Files on this machine, for DuckDB and for mapping into memory."""
        return list(map(self._path, parts))

    def where(self, part: Part) -> str:
        """For a message."""
        return str(self._folder / part.file)

    def mark_checked(self, memos: Sequence[Part]) -> None:
        """A run checks the tables, but only the memos that it uses. A damaged one must not pass for whole."""
        if not self._scratch:
            for part in filterfalse(self.has, memos):
                self._path(part).unlink(missing_ok=True)
            self._checked_file.touch()

    def erase_all_but(self, parts: Iterable[Part]) -> None:
        kept = set(map(self._path, parts))
        for folder in FOLDERS:
            for path in sorted((self._folder / folder).rglob("*"), reverse=True):
                if path.is_dir():
                    if not any(path.iterdir()):
                        path.rmdir()
                elif path not in kept and path != self._checked_file:
                    path.unlink()

    @cached_property
    def _checked_at(self) -> int:
        """The time of the last publish. If that gets out of date, more parts are read, and none is missed."""
        try:
            return self._checked_file.stat().st_mtime_ns
        except FileNotFoundError:
            return 0

    def _path(self, part: Part) -> Path:
        if self._scratch and (path := self._scratch / part.file).exists():
            return path
        return self._folder / part.file


def is_whole(file: str, data: bytes) -> bool:
    return _digest(data) == Path(file).name.partition(".")[0]


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:32]
