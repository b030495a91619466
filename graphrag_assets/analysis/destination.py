"""Putting an export in place: each file whole or not at all, and never over another of the user's files."""

import os
import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import polars as pl

from graphrag_assets.errors import GraphRAGError, UsageError
from graphrag_assets.store.files import sync
from graphrag_assets.store.store import Store

RECEIPT = ".graphrag-assets-export"
"""In an export's folder: the names of the files that exports wrote there, which a later one may replace."""
_STORE_PARTS = {"graphrag-store.json", "index.duckdb", "catalogs", "collections", "locks", "dropped"}


def write_file(out: Path, store: Store, text: Iterable[str]) -> Path:
    target = _resolve(out, store)
    with _explained(out):
        if out.exists() and not out.is_file():
            kind = "a folder" if out.is_dir() else "not an ordinary file"
            raise UsageError(f"{out} is {kind}. Pass --out with the name of a file.")
        with _drafts(target.parent) as drafts:
            with (drafts / target.name).open("w", encoding="utf-8", newline="") as file:
                file.writelines(text)
            _move([drafts / target.name], target.parent)
    return target


def write_folder(out: Path, store: Store, fill: Callable[[Path], None]) -> list[Path]:
    target = _resolve(out, store)
    with _explained(out):
        if target.exists() and not target.is_dir():
            raise UsageError(f"{out} is a file, and this format is a folder of files. Pass another --out.")
        receipt = target / RECEIPT
        ours = set(receipt.read_text("utf-8", "replace").splitlines()) if receipt.is_file() else set()
        with _drafts(target) as drafts:
            fill(drafts)
            names = sorted(file.name for file in drafts.iterdir())
            if theirs := [name for name in names if name not in ours and os.path.lexists(target / name)]:
                raise UsageError(
                    f"{out} already holds {', '.join(theirs)}, not from an earlier export. "
                    "Move what is there, or pass another --out."
                )
            (drafts / RECEIPT).write_text("".join(f"{name}\n" for name in sorted(ours | {*names})), "utf-8")
            # The receipt first, so that an export that dies among the moves can be run again.
            _move([drafts / name for name in (RECEIPT, *names)], target)
    return [target / name for name in names]


def _resolve(out: Path, store: Store) -> Path:
    target = Path(os.path.realpath(out))
    if target.is_relative_to(store.root) and _STORE_PARTS & {*target.relative_to(store.root).parts[:1]}:
        raise UsageError(f"{out} is part of the store. Pass another --out.")
    return target


@contextmanager
def _drafts(folder: Path) -> Iterator[Path]:
    """On the same disk as the target, so that a move is atomic."""
    folder.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix=".draft-", dir=folder) as drafts:
        yield Path(drafts)


def _move(files: list[Path], folder: Path) -> None:
    for file in files:
        sync(file)
        # A file that its owner made private stays so.
        with suppress(FileNotFoundError):
            shutil.copymode(folder / file.name, file)
    for file in files:
        file.replace(folder / file.name)


@contextmanager
def _explained(out: Path) -> Iterator[None]:
    try:
        yield
    except (FileExistsError, NotADirectoryError):
        raise UsageError(f"Cannot write {out}: part of its path is a file. Pass another --out.") from None
    except (OSError, pl.exceptions.ComputeError) as error:
        if not isinstance(error, OSError) and "os error" not in str(error):
            raise
        cause = getattr(error, "strerror", None) or error
        raise GraphRAGError(f"Cannot write {out}: {cause}. Mend that, or pass another --out.") from None
