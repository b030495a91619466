"""The store: which snapshot of each collection is published, and the one step that changes that."""

import json
import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from filelock import FileLock
from pydantic import BaseModel

from graphrag_assets.errors import GraphRAGError, UsageError
from graphrag_assets.settings import check_collection_name, full_path
from graphrag_assets.store.collection import Collection
from graphrag_assets.store.files import replace_file
from graphrag_assets.store.lock import WriterLock
from graphrag_assets.store.snapshot import Manifest, Snapshot
from graphrag_assets.tables import content_id

FORMAT = 1


class History(BaseModel):
    current: str
    snapshots: list[str]
    """Oldest first."""


class Store:
    def __init__(self, root: str | os.PathLike[str]) -> None:
        self.root = full_path(root).resolve()
        self.catalog = self.root / "index.duckdb"
        self._register = self.root / "graphrag-store.json"

    def create(self) -> None:
        """Make the store, unless it is there."""
        self.histories()
        try:
            (self.root / "locks").mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise UsageError(f"Cannot make a store at {self.root}: {error.strerror}.") from None
        if not self._register.exists():
            self.update(lambda histories: None)

    def require(self) -> None:
        if not self._register.is_file():
            raise UsageError(f"There is no index at {self.root}. Build one with `index`, or pass --store.")

    def collection(self, name: str) -> Collection:
        check_collection_name(name)
        return Collection(name, self.root / "collections" / name, WriterLock(self.root / "locks", name))

    def histories(self) -> dict[str, History]:
        if not self._register.is_file():
            return {}
        try:
            register = json.loads(self._register.read_bytes())
            if register["format"] > FORMAT:
                raise GraphRAGError(
                    f"The store at {self.root} has format {register['format']}, newer than this release's "
                    f"{FORMAT}. Upgrade graphrag-assets."
                )
            return {name: History(**history) for name, history in register["collections"].items()}
        except (ValueError, KeyError, TypeError) as error:
            raise GraphRAGError(f"{self._register} is damaged ({error}). Restore it from a backup.") from None

    def unpublished(self) -> list[str]:
        """Collections whose first run has not finished."""
        return sorted({folder.name for folder in self.root.glob("collections/*")} - set(self.histories()))

    def published(self, name: str) -> Snapshot | None:
        history = self.histories().get(name)
        return self.collection(name).snapshot(history.current) if history else None

    def snapshot(self, name: str) -> Snapshot:
        """The published snapshot of a collection that must exist."""
        check_collection_name(name)
        self.require()
        if snapshot := self.published(name):
            return snapshot
        others = ", ".join(sorted(self.histories()))
        hint = f"The store has: {others}. Pass --collection." if others else "Build it with `index`."
        raise UsageError(f"Collection {name!r} has no published index in {self.root}. {hint}")

    def publish(self, name: str, manifest: Manifest) -> None:
        def advance(histories: dict[str, History]) -> None:
            earlier = histories[name].snapshots if name in histories else []
            others = [snapshot for snapshot in earlier if snapshot != manifest.id]
            histories[name] = History(current=manifest.id, snapshots=[*others, manifest.id])

        self.collection(name).save(manifest)
        self.update(advance)

    def refresh_catalog(self) -> None:
        """Rebuild the catalog if the store was moved or copied. A read-only store is left alone."""
        self.require()
        with suppress(OSError):
            if not self._links_to(self._catalog_file(self.catalog_statements())):
                self.update(lambda histories: None)

    def catalog_statements(self, histories: dict[str, History] | None = None) -> list[str]:
        from graphrag_assets.store.catalog import statements

        histories = self.histories() if histories is None else histories
        snapshots = [self.collection(name).snapshot(histories[name].current) for name in sorted(histories)]
        usage = {path.parent.name: path for path in sorted(self.root.glob("collections/*/usage.parquet"))}
        return statements(snapshots, usage)

    def update(self, change: Callable[[dict[str, History]], object]) -> None:
        """Change what is published. All that can fail comes before the register's atomic replacement."""
        from graphrag_assets.store.catalog import retire_catalog, write_catalog

        with FileLock(self.root / "locks" / ".store.lock"):
            histories = self.histories()
            change(histories)
            statements = self.catalog_statements(histories)
            file = self._catalog_file(statements)
            if not file.exists():
                write_catalog(file, statements)
            link = self.root / ".index.duckdb.draft"
            link.unlink(missing_ok=True)
            link.symlink_to(file.relative_to(self.root))
            collections = {name: history.model_dump() for name, history in histories.items()}
            replace_file(self._register, json.dumps({"format": FORMAT, "collections": collections}, indent=1))
            link.replace(self.catalog)
            # An open connection keeps its own file; a log that it left would not fit the new one.
            (self.root / "index.duckdb.wal").unlink(missing_ok=True)
            for old in set(file.parent.glob("index_*.duckdb")) - {file}:
                retire_catalog(old, self.root / "edited-catalogs")

    def _catalog_file(self, statements: list[str]) -> Path:
        return self.root / "catalogs" / f"index_{content_id(*statements)}.duckdb"

    def _links_to(self, file: Path) -> bool:
        return self.catalog.is_symlink() and self.catalog.resolve() == file and file.exists()
