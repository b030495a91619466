"""Finding lost and damaged files, so that one collection's trouble does not reach the others."""

from dataclasses import dataclass, field
from pathlib import Path

import polars as pl

from graphrag_assets.errors import StoreDamaged
from graphrag_assets.store.collection import Collection
from graphrag_assets.store.files import UNREADABLE, read_parquet
from graphrag_assets.store.snapshot import Snapshot
from graphrag_assets.tables import USAGE, Table


@dataclass
class Survey:
    """What can be read of the collections, and why the rest cannot."""

    snapshots: list[Snapshot] = field(default_factory=list)
    usage: dict[str, Path] = field(default_factory=dict)
    damage: dict[str, list[str]] = field(default_factory=dict)
    """By collection. Each message names the file and the fix."""

    @property
    def warnings(self) -> list[str]:
        return [message for messages in self.damage.values() for message in messages]

    def add(self, collection: Collection, published: str | None, thorough: bool) -> None:
        """A quick look reads the files that changed since the last publish. A thorough one reads all."""
        name, problems = collection.name, []
        if published:
            try:
                self.snapshots.append(_whole(collection, collection.snapshot(published), thorough))
            except StoreDamaged as error:
                problems.append(f"{error} Until then, the SQL views leave this collection out.")
        if _opens(collection.usage, USAGE, thorough):
            self.usage[name] = collection.usage
        elif not problems and (published or collection.usage.exists()):
            problems.append(lost_usage(collection))
        if problems:
            self.damage[name] = problems


def lost_usage(collection: Collection) -> str:
    return (
        f"{collection.location}/usage.parquet is lost or damaged, so the costs of collection "
        f"{collection.name!r} are not shown. Run `index --collection {collection.name}` to write it again."
    )


def damaged_table(collection: Collection, path: str) -> StoreDamaged:
    return StoreDamaged(
        f"Collection {collection.name!r} is damaged: {path} is lost or has changed. "
        f"Run `index --collection {collection.name}` to rebuild it from the cached replies."
    )


def _whole(collection: Collection, snapshot: Snapshot, thorough: bool) -> Snapshot:
    for output in snapshot.manifest.outputs.values():
        if lost := collection.lost_part(output, thorough):
            raise damaged_table(collection, lost)
    return snapshot


def _opens(path: Path, table: Table, thorough: bool = False) -> bool:
    try:
        if thorough:
            read_parquet(path)
        names = pl.scan_parquet(path, glob=False, hive_partitioning=False).collect_schema().names()
    except UNREADABLE:
        return False
    return set(names) == set(table.schema)
