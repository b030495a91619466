"""How far one shard has got."""

from collections.abc import Callable
from dataclasses import dataclass


@dataclass
class Progress:
    on_change: Callable[[int, int], None] = lambda done, known: None
    done: int = 0
    known: int = 0

    def expect(self, jobs: int) -> None:
        """So many more jobs are coming, perhaps in several rounds."""
        self.known = max(self.known, self.done + jobs)
        self.advance(0)

    def advance(self, jobs: int = 1) -> None:
        self.done += jobs
        self.on_change(self.done, self.known)
