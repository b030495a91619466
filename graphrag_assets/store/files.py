"""Writing files so that a crash leaves either the old content or the new."""

import errno
import hashlib
import os
import shutil
import threading
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import BinaryIO

import polars as pl

UNREADABLE = (OSError, pl.exceptions.PolarsError, pl.exceptions.PanicException)
"""What reading a lost or damaged Parquet file raises."""


def replace_file(path: Path, content: str | bytes | pl.DataFrame, durably: bool = True) -> None:
    """Unless it is done `durably`, the caller syncs the file and its folder."""
    draft = path.with_name(f".{path.name}.{os.getpid()}-{threading.get_native_id()}.draft")
    try:
        if isinstance(content, str):
            draft.write_text(content, "utf-8")
        elif isinstance(content, bytes):
            draft.write_bytes(content)
        else:
            write_parquet(content, draft)
        if durably:
            sync(draft)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
    if durably:
        sync(path.parent)


def write_parquet(frame: pl.DataFrame, path: Path | BinaryIO) -> None:
    # One chunk and fixed row groups, so that equal rows give equal bytes.
    frame.rechunk().write_parquet(path, row_group_size=16_384)


def read_parquet(path: Path, columns: list[str] | None = None) -> pl.DataFrame:
    return pl.read_parquet(path, columns=columns, glob=False, hive_partitioning=False)


def sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def remove(path: Path) -> None:
    """Whatever is there, if anything. This needs no free space."""
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def is_disk_full(error: OSError) -> bool:
    return error.errno in (errno.ENOSPC, errno.EDQUOT)


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


class OpenFiles(ExitStack):
    """Holds files open, so that a reader can finish with them though a prune erases them meanwhile."""

    def __init__(self) -> None:
        super().__init__()
        import resource

        # A collection has many parts, and the usual soft limit is 1,024.
        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, 65_536)), hard))
        self._room = os.sysconf("SC_OPEN_MAX") // 4 if Path("/dev/fd").is_dir() else 0

    def keep(self, path: Path) -> Path:
        """A path that stays good until the exit. When descriptors run short, the file's own."""
        if not self._room:
            return path
        self._room -= 1
        return Path(f"/dev/fd/{self.enter_context(path.open('rb')).fileno()}")
