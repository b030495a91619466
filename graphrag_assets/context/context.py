"""The separate things that a stage may use. It gets one context for each shard."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import polars as pl

from graphrag_assets.context.jobs import Diagnostics, Jobs, Progress
from graphrag_assets.context.kept import Earlier, Kept
from graphrag_assets.context.memos import Memos, Spread, in_turn
from graphrag_assets.context.reuse import Reuse
from graphrag_assets.llm.cache import CachedClient
from graphrag_assets.llm.embedder import EmbedderPort
from graphrag_assets.llm.task import Prompts
from graphrag_assets.nlp.tokens import TokenCounter
from graphrag_assets.settings import DEFAULT_STORE, Settings
from graphrag_assets.store.collection import Collection
from graphrag_assets.store.parts import Blob
from graphrag_assets.store.snapshot import Snapshot


@dataclass(frozen=True)
class Driver:
    """What only the driver can reach. It is there for a stage that sees whole tables."""

    store: Path = Path(DEFAULT_STORE)
    collection: Collection | None = None
    previous: Snapshot | None = None
    spread: Spread = in_turn
    recipe: str = ""
    """A hash of the stage's code and settings."""
    memos: Memos = field(default_factory=Memos)


@dataclass
class Context:
    settings: Settings
    counter: TokenCounter
    prompts: Prompts
    diagnostics: Diagnostics
    progress: Progress
    cache: CachedClient
    jobs: Jobs
    embedders: EmbedderPort
    shared: Mapping[str, Any] = field(default_factory=dict)
    """What the stage's `prepare` settled for all of its shards."""
    earlier: Earlier = field(default_factory=Earlier)
    kept: Kept = field(default_factory=Kept)
    reuse: Reuse | None = None
    files: dict[str, Blob] = field(default_factory=dict)
    """Parts of the stage's own, to be stored beside its table."""
    driver: Driver = field(default_factory=Driver)
    threads: int = 1
    """How many cores the shard may use."""

    def unchanged(self, inputs: pl.DataFrame, column: str) -> Kept:
        """The items that need no work, with their last rows, in which `column` names the item.

        `inputs` has all that the items depend on, in any number of rows for each `id`. Work on an item that
        asks a model or discards something must be done under `Jobs.on`. A shard may call this once.
        """
        return self.reuse.unchanged(inputs, column) if self.reuse else Kept()

    def share(self, shared: Mapping[str, Any]) -> None:
        self.shared, cache = shared, self.cache
        cache.domain, cache.former, cache.erased = (
            shared.get("domain"),
            shared.get("former", ()),
            shared.get("erased", ()),
        )
