"""Paths and text files, as users write them."""

import codecs
import os
from pathlib import Path

from graphrag_assets.errors import UsageError


def full_path(path: str | os.PathLike[str]) -> Path:
    """With `~` expanded. Path.expanduser raises for a name such as `~draft`."""
    return Path(os.path.expanduser(path))  # noqa: PTH111


def saved_text(path: Path) -> str:
    """A file of settings or a prompt: UTF-8, or UTF-16 with a mark, as PowerShell writes it.

    A code page is not guessed, since a wrong guess would go into every prompt.
    """
    raw = path.read_bytes()
    encoding = "utf-16" if raw.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8-sig"
    try:
        return path.read_text(encoding)
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise UsageError(f"Cannot read {path}: line {line} is not UTF-8. Save the file as UTF-8.") from None
