"""What could not be read, and why."""

from collections.abc import Sequence
from dataclasses import dataclass, field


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

    @property
    def item(self) -> str:
        return self.path if self.line is None else f"{self.path}:{self.line}"

    def __str__(self) -> str:
        return f"{self.item}: {self.reason}"


class Unreadable(Exception):
    """A whole file is refused. The message is the reason that the user sees."""
