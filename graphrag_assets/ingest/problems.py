"""What could not be read or was left out on purpose, and why."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

ENCRYPTED = "The file is encrypted. Save a copy without the password."


@dataclass(frozen=True)
class Problem:
    path: str
    """The file or folder, relative to the source."""
    line: int | None
    """The line, row or page. None when nothing of the file or folder could be read."""
    document_id: str | None
    reason: str
    remains: str = field(default="", compare=False)
    """A broken row as it stands, by which a known document may be recognised."""
    cells: Sequence[str] = field(default=(), compare=False)
    """The same row cut at every separator, to find its id."""
    is_empty: bool = field(default=False, compare=False)
    """It was read and holds no text, so what it held before is removed."""

    @property
    def item(self) -> str:
        return self.path if self.line is None else f"{self.path}:{self.line}"

    def __str__(self) -> str:
        return f"{self.item}: " + self.reason


class Unreadable(Exception):
    """A whole file is refused. The message is the reason that the user sees."""


class Empty(Unreadable):
    """The file is sound, and has no text."""


class LeftOut(Unreadable):
    """The file is sound, and holds nothing to index. It is a discard, and no failure."""


def with_folders(path: str) -> Iterator[str]:
    """The path, and then each folder above it: `a/b/c`, `a/b`, `a`."""
    while path:
        yield path
        path = path.rpartition("/")[0]


def about_files(paths: Sequence[str], warning: str) -> str:
    """One warning that names all of its files. A long list comes last, where a terminal may cut it short."""
    names = ", ".join(paths)
    return (
        f"{names}: " + warning
        if len(paths) <= 3
        else f"{len(paths):,} files: " + warning + f" They are {names}."
    )
