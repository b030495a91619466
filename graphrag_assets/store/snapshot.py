"""What an asset wrote, and a published set of such outputs."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any

import polars as pl
from pydantic import BaseModel, BeforeValidator, InstanceOf, PlainSerializer

from graphrag_assets.errors import GraphRAGError, from_stored, to_stored
from graphrag_assets.settings import Settings
from graphrag_assets.store.files import UNREADABLE
from graphrag_assets.store.parts import Part, Parts, decode
from graphrag_assets.store.shards import positions_of, shard_of
from graphrag_assets.tables import DISCARDS, FAILURES, TABLES

REPLIES = "replies"
"""Beside each table: the keys of the cached replies that it was built from."""
BASES = "bases"
"""Beside a paid table: a hash of what each item was made from, and of the code that made it."""
MEMOS = "memos"
"""The folder of the parts that only save the next run time."""
IN_UNITS = "in_units"
"""Among a shard's memos: its table, with evidence by offsets in the text units."""
SCHEMAS = {name: table.schema for name, table in TABLES.items()} | {
    REPLIES: pl.Schema({"key": pl.String}),
    BASES: pl.Schema({"id": pl.String, "basis": pl.String, "code": pl.String}),
}
_SHARED = (FAILURES.name, DISCARDS.name, REPLIES)
_BATCH_BYTES = 2 * 2**20
StoredMessage = Annotated[
    InstanceOf[str], BeforeValidator(from_stored), PlainSerializer(to_stored, when_used="json")
]
"""A string that keeps its fixes in JSON."""


class Shard(BaseModel):
    name: str
    key: str = ""
    """A hash of all that it was computed from. While that stays the same, so does the shard.

    It is empty if the part may be an earlier release's.
    """
    moved: str = ""
    """It changes, and the key does not, when a text unit that it cites moves in its document."""
    parts: dict[str, Part] = {}
    """The asset's table, by its name, and what is kept beside it. An empty table has no part."""
    memos: dict[str, Part] = {}
    """What spares the next run work. They are erased with the shard, and losing one is no damage."""
    notes: dict[str, Any] = {}
    warnings: list[StoredMessage] = []
    problems: list[str] = []
    advice: list[StoredMessage] = []
    """Reasons of its failures and discards that have a fix. Their rows hold the command line's wording."""
    earlier: int = 0


class Output(BaseModel):
    """One asset's parts, and what they were computed from."""

    asset: str
    shards: list[Shard]
    digest: str
    """Of the table alone, so that other failures or discards do not redo what lies downstream."""
    recipe: str
    """A hash of `code` and `choices`."""
    code: str = ""
    """A hash of the stage's code and prompts."""
    choices: dict[str, Any] | None = None
    """The settings that it depends on."""
    inputs: dict[str, str]
    rows: int
    failures: int
    discards: int
    earlier: int = 0
    """The rows that it kept from an earlier release, or the items, in a shard where those have no rows."""
    problems: list[str] = []
    """What the blocking checks found."""
    warnings: list[StoredMessage] = []
    notes: dict[str, Any] = {}

    def parts(self, table: str | None = None) -> list[Part]:
        """Of one table, or all."""
        return [part for shard in self.shards for name, part in shard.parts.items() if table in (None, name)]

    @property
    def memos(self) -> list[Part]:
        return [part for shard in self.shards for part in shard.memos.values()]


@dataclass(frozen=True)
class Stored:
    """A table of one output. Nothing is read until it is asked for."""

    table: str
    shards: Sequence[Shard]
    files: Parts

    @property
    def schema(self) -> pl.Schema:
        return SCHEMAS[self.table]

    @property
    def names(self) -> list[str]:
        return [shard.name for shard in self.shards]

    @property
    def parts(self) -> list[Part]:
        return [shard.parts[self.table] for shard in self.shards if self.table in shard.parts]

    @property
    def is_uniform(self) -> bool:
        """Whether one release wrote all its parts. One that is kept from another may lack a column."""
        return self.table not in _SHARED and all(shard.key for shard in self.shards)

    def only(self, names: Iterable[str]) -> "Stored":
        shards = [self._by_name[name] for name in sorted(set(names)) if name in self._by_name]
        return Stored(self.table, shards, self.files)

    def of_documents(self, ids: pl.Series) -> "Stored":
        """For a table that is sharded by document: the shards that hold these."""
        return self.only(shard_of(positions_of(ids), self.names))

    def unmoved(self) -> "Stored":
        """For a reader that needs no offsets: parts that stay the same when evidence moves, if any."""
        shards = [
            Shard(name=shard.name, parts={self.table: memo})
            if (memo := shard.memos.get(IN_UNITS)) and self.files.has(memo)
            else shard
            for shard in self.shards
        ]
        return Stored(self.table, shards, self.files)

    def without(self, other: "Stored") -> "Stored":
        """The shards whose part the other lacks."""
        same = set(other.parts)
        shards = [shard for shard in self.shards if shard.parts.get(self.table) not in same]
        return Stored(self.table, shards, self.files)

    def paths(self) -> list[Path]:
        return self.files.paths(self.parts)

    def read(self, columns: Sequence[str] | None = None) -> pl.DataFrame:
        return decode([self.paths()], self.schema, columns)

    def batches(self, columns: Sequence[str] | None = None) -> Iterator[pl.DataFrame]:
        """A few parts at a time. There is always at least one batch."""
        waiting: list[Path] = []
        size = 0
        for part, path in zip(self.parts, self.paths(), strict=True):
            if size > _BATCH_BYTES:
                yield decode([waiting], self.schema, columns)
                waiting, size = [], 0
            waiting.append(path)
            size += part.bytes or 0
        yield decode([waiting], self.schema, columns)

    @cached_property
    def _by_name(self) -> dict[str, Shard]:
        return {shard.name: shard for shard in self.shards}


class Manifest(BaseModel):
    id: str
    parent: str | None
    created_at: datetime
    run_id: str
    settings: dict[str, Any]
    counter: str
    outputs: dict[str, Output]

    @property
    def failures(self) -> int:
        return sum(output.failures for output in self.outputs.values())

    @property
    def warnings(self) -> list[str]:
        return [text for output in self.outputs.values() for text in output.warnings]

    @property
    def parts(self) -> list[Part]:
        return [part for output in self.outputs.values() for part in output.parts()]


@dataclass(frozen=True)
class Snapshot:
    collection: str
    manifest: Manifest
    parts: Parts

    @property
    def id(self) -> str:
        return self.manifest.id

    @property
    def settings(self) -> Settings:
        """What it was built with, less any setting of a later release."""
        return Settings(**{k: v for k, v in self.manifest.settings.items() if k in Settings.model_fields})

    def stored(self, table: str) -> Stored:
        """A table is one asset's, except for those that every asset adds to."""
        shared = table in _SHARED
        outputs = [output for asset, output in self.manifest.outputs.items() if shared or asset == table]
        return Stored(table, [shard for output in outputs for shard in output.shards], self.parts)

    def files(self, table: str) -> list[Path]:
        return self.stored(table).paths()

    def read(self, table: str, columns: Sequence[str] | None = None) -> pl.DataFrame:
        try:
            return self.stored(table).read(columns)
        except UNREADABLE:
            raise GraphRAGError(
                f"Snapshot {self.id} of {self.collection!r} has lost its {table} table, or it is damaged. "
                "If it was pruned, open the index again; otherwise run `index`."
            ) from None
