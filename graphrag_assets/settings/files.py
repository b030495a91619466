"""Paths and text files, as users write them."""

import os
from pathlib import Path


def full_path(path: str | os.PathLike[str]) -> Path:
    """With `~` expanded. Path.expanduser raises for a name such as `~draft`."""
    return Path(os.path.expanduser(path))  # noqa: PTH111


def saved_text(path: Path) -> str:
    """A file of settings or a prompt, in whichever way Notepad saved it."""
    raw = path.read_bytes()
    try:
        text = raw.decode("utf-16" if raw[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig")
    except UnicodeError:
        text = raw.decode("cp1252")
    return text.replace("\r\n", "\n").replace("\r", "\n")
