"""The jobs of one stage, over all of its shards: how many are done, and whether too many have failed."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field

from graphrag_assets.errors import GraphRAGError

OnProgress = Callable[[str, int, int], None]
"""Told the stage, the jobs done and the jobs known."""
_TOLERATED_FAILURES = 5


@dataclass
class Tally:
    stage: str = ""
    share: float = 1
    """Of the jobs, the most that may fail."""
    on_progress: OnProgress = lambda stage, done, known: None
    _done: Counter[str] = field(default_factory=Counter)
    _known: Counter[str] = field(default_factory=Counter)
    _failed: Counter[str] = field(default_factory=Counter)
    _totals: tuple[int, int] = (0, 0)
    _last_failure: str = ""

    def advance(self, shard: str, done: int, known: int) -> None:
        """Until a shard starts, its rows stand in for its jobs."""
        self._totals = (
            self._totals[0] + done - self._done[shard],
            self._totals[1] + known - self._known[shard],
        )
        self._done[shard], self._known[shard] = done, known
        self.on_progress(self.stage, *self._totals)

    def restart(self, shard: str) -> None:
        self._failed[shard] = 0

    def fail(self, shard: str, reason: str) -> GraphRAGError | None:
        self._failed[shard] += 1
        self._last_failure = reason
        return self.verdict()

    def verdict(self) -> GraphRAGError | None:
        known = self._totals[1]
        if self._failed.total() <= max(_TOLERATED_FAILURES, self.share * known):
            return None
        return GraphRAGError(
            f"Over {self.share:.0%} of the {known:,} jobs of {self.stage} failed, so nothing is "
            f"published (see max_failure_share). The last, {self._last_failure}."
        )
