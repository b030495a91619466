"""What an asset wrote, and a published set of such outputs."""

from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

import polars as pl
from pydantic import BaseModel

from graphrag_assets.errors import GraphRAGError
from graphrag_assets.settings import Settings
from graphrag_assets.store.files import read_parquet
from graphrag_assets.tables import DISCARDS, FAILURES

REPLIES = "replies"
"""Beside each table: the reply cache keys that it was built from."""


class Output(BaseModel):
    """One asset's immutable folder of Parquet files, and what it was computed from."""

    asset: str
    folder: str
    digest: str
    """Of the table alone, so that other failures or discards do not redo what lies downstream."""
    recipe: str
    """A hash of `code` and `choices`."""
    code: str = ""
    """A hash of the stage's code and prompts. Empty if the first release wrote it."""
    choices: dict[str, Any] | None = None
    """The settings that it depends on."""
    earlier: int = 0
    """The rows that it kept from an earlier release."""
    inputs: dict[str, str]
    rows: int
    failures: int
    discards: int
    problems: list[str] = []
    """What the blocking checks found."""
    warnings: list[str] = []
    notes: dict[str, Any] = {}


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


@dataclass(frozen=True)
class Snapshot:
    collection: str
    manifest: Manifest
    outputs_folder: Path

    @property
    def id(self) -> str:
        return self.manifest.id

    @property
    def settings(self) -> Settings:
        """What it was built with, less any setting of a later release."""
        return Settings(**{k: v for k, v in self.manifest.settings.items() if k in Settings.model_fields})

    def folder(self, asset: str) -> Path:
        return self.outputs_folder / self.manifest.outputs[asset].folder

    def files(self, table: str) -> list[Path]:
        """A table is one file, except for those that every asset adds to."""
        shared = table in (FAILURES.name, DISCARDS.name, REPLIES)
        assets = [asset for asset in self.manifest.outputs if shared or asset == table]
        return [self.folder(asset) / f"{table}.parquet" for asset in assets]

    def read(self, table: str, columns: list[str] | None = None) -> pl.DataFrame:
        try:
            return pl.concat([read_parquet(path, columns) for path in self.files(table)])
        except (OSError, pl.exceptions.ComputeError):
            raise GraphRAGError(
                f"Snapshot {self.id} of {self.collection!r} has lost its {table} table, or it is damaged. "
                "If it was pruned, open the index again; otherwise run `index`."
            ) from None
