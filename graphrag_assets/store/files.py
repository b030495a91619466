"""Writing files so that a crash leaves either the old content or the new."""

import hashlib
import os
from pathlib import Path

import polars as pl


def replace_file(path: Path, content: str | pl.DataFrame) -> None:
    draft = path.with_name(f".{path.name}.{os.getpid()}.draft")
    try:
        if isinstance(content, str):
            draft.write_text(content, "utf-8")
        else:
            write_parquet(content, draft)
        sync(draft)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
    sync(path.parent)


def write_parquet(frame: pl.DataFrame, path: Path) -> None:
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


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
