"""The store: which snapshot of each collection is published, and the one step that changes that."""

import json
import os
import shutil
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

from filelock import FileLock
from pydantic import BaseModel

from graphrag_assets.errors import GraphRAGError, StoreDamaged, UsageError
from graphrag_assets.settings import check_collection_name, full_path
from graphrag_assets.store.collection import Collection
from graphrag_assets.store.damage import Survey
from graphrag_assets.store.files import is_disk_full, remove, replace_file
from graphrag_assets.store.location import refuse_url, refuse_windows
from graphrag_assets.store.lock import WriterLock
from graphrag_assets.store.snapshot import Manifest, Snapshot
from graphrag_assets.tables import content_id

FORMAT = 2


class History(BaseModel):
    current: str
    snapshots: list[str]
    """Oldest first."""


class Store:
    def __init__(self, root: str | os.PathLike[str]) -> None:
        refuse_windows()
        refuse_url(root)
        self.root = full_path(root).resolve()
        self.location = str(self.root)
        """What names this store to a user, and to `Store` again."""
        self.catalog = self.root / "index.duckdb"
        self._register = self.root / "graphrag-store.json"
        self.rebuilding: set[str] = set()
        """Collections whose lost snapshot the user has asked to replace. It counts as none."""
        self._locks = self.root / "locks"
        self._location = self.root / "catalogs" / "location"

    def create(self) -> None:
        """Make the store, unless it is there."""
        self.histories()
        try:
            self._locks.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise UsageError(f"Cannot make a store at {self.root}: {error.strerror}.") from None
        if not self._register.exists():
            self.update(lambda histories: None)

    def require(self) -> None:
        if not self._register.is_file():
            raise UsageError(f"There is no index at {self.root}. Build one with `index`, or pass --store.")

    def collection(self, name: str) -> Collection:
        check_collection_name(name)
        folder, lock = self.root / "collections" / name, WriterLock(self._locks, name)
        return Collection(name, folder, lock, on_locked=partial(self.finish_drops, name))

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
            dropping = self.dropping()
            listed = register["collections"].items()
            return {name: History(**history) for name, history in listed if name not in dropping}
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise GraphRAGError(f"{self._register} is damaged ({error}). Restore it from a backup.") from None

    def unpublished(self) -> list[str]:
        """Collections whose first run has not finished."""
        return sorted(self._folders() - set(self.histories()))

    def published(self, name: str) -> Snapshot | None:
        history = self.histories().get(name)
        try:
            return self.collection(name).snapshot(history.current) if history else None
        except StoreDamaged:
            if name in self.rebuilding:
                return None
            # A publish and a prune may have come between the two reads.
            if self.histories().get(name) != history:
                return self.published(name)
            raise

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
            if name in self.rebuilding:
                earlier = [snapshot.id for snapshot in self.collection(name).readable(earlier)]
            others = [snapshot for snapshot in earlier if snapshot != manifest.id]
            histories[name] = History(current=manifest.id, snapshots=[*others, manifest.id])

        self.collection(name).save(manifest)
        self.update(advance)

    def survey(self, only: str | None = None, thorough: bool = False) -> Survey:
        """What readers can use now. Files that a writer erases meanwhile are not taken for damage."""
        while True:
            histories = self.histories()
            found = self._survey(histories, only, thorough)
            now = self.histories()
            if all(now.get(name) == histories.get(name) for name in found.damage):
                return found

    def dropping(self) -> list[str]:
        """Collections whose `drop` has begun and not ended. No reader sees them."""
        return sorted(mark.stem for mark in self._locks.glob("*.dropping"))

    def unfinished_drops(self) -> list[str]:
        """Those, and what an interrupted `drop` of release 0.1 left."""
        return sorted({*self.dropping(), *(folder.name for folder in self.root.glob("dropped/*"))})

    def begin_drop(self, name: str) -> None:
        """The point of no return. It is an empty file, so that a full disk has room for it."""
        self._drop_mark(name).touch()

    def finish_drops(self, locked: str) -> None:
        """Erase what was dropped. The caller holds the lock of the collection `locked`."""
        shutil.rmtree(self.root / "dropped", ignore_errors=True)
        if self._drop_mark(locked).exists():
            self._finish_drop(locked)
        for name in self.dropping():
            # Another collection's trouble must not stop this one. `status` goes on telling of it.
            with suppress(GraphRAGError, OSError), self.collection(name).lock.held():
                if self._drop_mark(name).exists():
                    self._finish_drop(name)

    def refresh_catalog(self) -> bool:
        """Rebuild the catalog if it is out of date. False if it is, and the store cannot be written."""
        self.require()
        file = self._catalog_file(self._statements(self.histories()))
        try:
            if not self._links_to(file) or self.has_moved():
                self.update(lambda histories: None)
        except OSError:
            return self._links_to(file)
        return True

    def has_moved(self) -> bool:
        """Whether the catalog may have been written elsewhere. Its views hold absolute paths."""
        try:
            return self._location.read_bytes() != bytes(self.root)
        except OSError:
            return True

    def update(self, change: Callable[[dict[str, History]], object], freeing: bool = False) -> None:
        """Change what is published. All that can fail comes before the register's atomic replacement.

        A command that is `freeing` a full disk goes on without a catalog. The next command writes one.
        """
        from graphrag_assets.store.catalog import write_catalog

        with FileLock(self._locks / ".store.lock"):
            histories = self.histories()
            change(histories)
            statements = self._statements(histories)
            file = self._catalog_file(statements)
            try:
                if not file.exists():
                    write_catalog(file, statements)
            except OSError as error:
                if not (freeing and is_disk_full(error)):
                    raise
                self._retire_catalogs(file)
                with suppress(OSError):
                    write_catalog(file, statements)
            link = self.root / ".index.duckdb.draft"
            link.unlink(missing_ok=True)
            link.symlink_to(file.relative_to(self.root))
            collections = {name: history.model_dump() for name, history in histories.items()}
            replace_file(self._register, json.dumps({"format": FORMAT, "collections": collections}, indent=1))
            link.replace(self.catalog)
            # An open connection keeps its own file; a log that it left would not fit the new one.
            (self.root / "index.duckdb.wal").unlink(missing_ok=True)
            self._retire_catalogs(file)
            if self.has_moved():
                with suppress(OSError):
                    self._location.write_bytes(bytes(self.root))

    def _retire_catalogs(self, current: Path) -> None:
        from graphrag_assets.store.catalog import retire_catalog

        for old in set(current.parent.glob("index_*.duckdb")) - {current}:
            retire_catalog(old, self.root / "edited-catalogs")

    def _finish_drop(self, name: str) -> None:
        # The files go first, which makes room on a full disk.
        remove(self.collection(name).folder)
        self.update(lambda histories: None, freeing=True)
        self._drop_mark(name).unlink()

    def _drop_mark(self, name: str) -> Path:
        return self._locks / f"{name}.dropping"

    def _folders(self) -> set[str]:
        names = set()
        for folder in self.root.glob("collections/*"):
            # Litter such as .DS_Store is no collection.
            with suppress(UsageError):
                names.add(check_collection_name(folder.name))
        return names - set(self.dropping())

    def _survey(
        self, histories: dict[str, History], only: str | None = None, thorough: bool = False
    ) -> Survey:
        found = Survey()
        for name in [only] if only else sorted(self._folders() | set(histories)):
            found.add(self.collection(name), histories[name].current if name in histories else None, thorough)
        return found

    def _statements(self, histories: dict[str, History]) -> list[str]:
        from graphrag_assets.store.catalog import statements

        found = self._survey(histories)
        return statements(found.snapshots, found.usage, found.damage)

    def _catalog_file(self, statements: list[str]) -> Path:
        return self.root / "catalogs" / f"index_{content_id(*statements)}.duckdb"

    def _links_to(self, file: Path) -> bool:
        return self.catalog.is_symlink() and self.catalog.resolve() == file and file.exists()
