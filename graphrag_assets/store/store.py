"""The store: which snapshot of each collection is published, and the one step that changes that."""

import json
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

import polars as pl
from filelock import FileLock
from pydantic import BaseModel

from graphrag_assets.errors import GraphRAGError, StoreDamaged, UsageError, fix
from graphrag_assets.settings import check_collection_name, full_path
from graphrag_assets.store.collection import Collection
from graphrag_assets.store.damage import Survey
from graphrag_assets.store.files import is_disk_full
from graphrag_assets.store.location import bucket_of, refuse_windows
from graphrag_assets.store.migrations.format1 import DROPPED
from graphrag_assets.store.question_usage import QuestionUsage
from graphrag_assets.store.snapshot import Manifest, Snapshot
from graphrag_assets.store.storage import FolderStorage, Storage
from graphrag_assets.tables import content_id

if TYPE_CHECKING:
    from graphrag_assets.store.s3.storage import BucketStorage

FORMAT = 3
_REGISTER = "graphrag-store.json"


class History(BaseModel):
    current: str
    snapshots: list[str]
    """Oldest first."""


class Store:
    def __init__(self, root: str | os.PathLike[str]) -> None:
        refuse_windows()
        self._bucket = self._open_bucket(*named) if (named := bucket_of(root)) else None
        self._storage: Storage = self._bucket or FolderStorage(full_path(root).resolve())
        self.location = self._storage.location
        """What names this store to a user, and to `Store` again."""
        self.root = self._storage.root
        """Its folder. For a store on S3, that of this machine's copies."""
        self.catalog = self.root / "index.duckdb"
        self.rebuilding: set[str] = set()
        """Collections whose lost snapshot the user has asked to replace. It counts as none."""
        self._locks = self.root / "locks"
        self._catalog_home = self.root / "catalogs" / "location"

    @property
    def catalog_hint(self) -> str:
        """Where an analyst finds the catalog."""
        return "the file that `status --download` writes" if self._bucket else str(self.catalog)

    @property
    def question_usage(self) -> QuestionUsage:
        return QuestionUsage(self._storage, lambda: {*self.histories(), *self._folders()})

    def record_questions(self, rows: pl.DataFrame) -> None:
        """Add to `question_usage`. The register stays as it is, and so does the store's format."""
        # A store that was deleted is not made again.
        if self._storage.exists(_REGISTER) and self.question_usage.add(rows) and not self._bucket:
            # Until now the catalog's view had no file to read. If this fails, `status` mends it.
            with suppress(GraphRAGError, OSError):
                self._rewrite_catalog()

    def create(self) -> None:
        """Make the store, or mark an older one as of this format, so that no earlier release writes to it."""
        self.histories()
        if self._bucket:
            self._bucket.prepare_copies(_REGISTER)
        try:
            self._locks.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise UsageError(f"Cannot make a store at {self.root}: {error.strerror}.") from None
        if (
            not self._storage.exists(_REGISTER)
            or json.loads(self._storage.read(_REGISTER))["format"] < FORMAT
        ):
            self.update(lambda histories: None)

    def require(self) -> None:
        if not self._storage.exists(_REGISTER):
            raise UsageError(
                f"There is no index at {self.location}. Build one with `index`"
                + fix(", or pass {store}")
                + "."
            )
        if self._bucket:
            self._bucket.prepare_copies(_REGISTER)

    def collection(self, name: str) -> Collection:
        return Collection(check_collection_name(name), self._storage, partial(self.finish_drops, name))

    def siblings(self, name: str) -> list[Collection]:
        """The other collections, published or not."""
        return [self.collection(other) for other in sorted(self._folders() - {name})]

    def histories(self) -> dict[str, History]:
        try:
            register = json.loads(self._storage.read(_REGISTER))
            if register["format"] > FORMAT:
                raise GraphRAGError(
                    f"The store at {self.location} has format {register['format']}, newer than this "
                    f"release's {FORMAT}. Upgrade graphrag-assets."
                )
            dropping = self.dropping()
            listed = register["collections"].items()
            return {name: History(**history) for name, history in listed if name not in dropping}
        except (FileNotFoundError, NotADirectoryError, IsADirectoryError):
            return {}
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise GraphRAGError(
                f"{self.location}/{_REGISTER} is damaged ({error}). Restore it from a backup."
            ) from None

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
        hint = (
            f"The store has: {others}. " + fix("Pass {collection}.") if others else "Build it with `index`."
        )
        raise UsageError(f"Collection {name!r} has no published index in {self.location}. " + hint)

    def publish(self, name: str, manifest: Manifest) -> None:
        def advance(histories: dict[str, History]) -> None:
            earlier = histories[name].snapshots if name in histories else []
            if name in self.rebuilding:
                earlier = [snapshot.id for snapshot in self.collection(name).readable(earlier)]
            others = [snapshot for snapshot in earlier if snapshot != manifest.id]
            histories[name] = History(current=manifest.id, snapshots=[*others, manifest.id])

        self.collection(name).save(manifest)
        self.update(advance, writer=name)

    def survey(self, only: str | None = None, thorough: bool = False, but: str | None = None) -> Survey:
        """What readers can use now. Files that a writer erases meanwhile are not taken for damage."""
        while True:
            histories = self.histories()
            found = self._survey(histories, only, thorough, but)
            now = self.histories()
            if all(now.get(name) == histories.get(name) for name in found.damage):
                return found

    def dropping(self) -> list[str]:
        """Collections whose `drop` has begun and not ended. No reader sees them."""
        return sorted(Path(mark).stem for mark in self._storage.names("locks") if mark.endswith(".dropping"))

    def unfinished_drops(self) -> list[str]:
        """Those, and what an interrupted `drop` of an earlier release left."""
        return sorted({*self.dropping(), *self._storage.names(DROPPED)})

    def begin_drop(self, name: str) -> None:
        """The point of no return. It is an empty file, so that a full disk has room for it."""
        self._storage.write(_drop_mark(name), b"")

    def finish_drops(self, locked: str) -> None:
        """Erase what was dropped. The caller holds the lock of the collection `locked`."""
        with suppress(OSError):
            self._storage.erase([DROPPED] if self._storage.names(DROPPED) else [])
        if self._storage.exists(_drop_mark(locked)):
            self._finish_drop(locked)
        for name in self.dropping():
            # Another collection's trouble must not stop this one. `status` goes on telling of it.
            with suppress(GraphRAGError, OSError), self.collection(name).lock.held():
                if self._storage.exists(_drop_mark(name)):
                    self._finish_drop(name)

    def refresh_catalog(self) -> bool:
        """Rebuild the catalog if it is out of date. False if it is, and the store cannot be written."""
        self.require()
        if self._bucket:
            # Its catalog needs a copy of every table, so only `download` writes it.
            return True
        file = self._catalog_file(self._statements(self.histories()))
        try:
            if not self._links_to(file) or self.has_moved():
                self._rewrite_catalog()
        except OSError:
            return self._links_to(file)
        return True

    def download(self) -> None:
        """For a store on S3: copy the published tables to this machine, and write the catalog over them."""
        self.require()
        if self._bucket:
            try:
                self._rewrite_catalog()
            except OSError as error:
                raise GraphRAGError(f"Cannot copy {self.location} to {self.root}: {error}.") from None

    def edited_catalogs(self) -> list[Path]:
        """Those in which an analyst has made tables, which may hold anything. No command erases them."""
        from graphrag_assets.store.catalog import is_edited

        in_use = filter(is_edited, self.root.glob("catalogs/index_*.duckdb"))
        return sorted([*in_use, *self.root.glob("edited-catalogs/*.duckdb")])

    def has_moved(self) -> bool:
        """Whether the catalog may have been written elsewhere. Its views hold absolute paths."""
        try:
            return self._catalog_home.read_bytes() != bytes(self.root)
        except OSError:
            return True

    def update(
        self, change: Callable[[dict[str, History]], object], freeing: bool = False, writer: str | None = None
    ) -> None:
        """Change what is published. All that can fail comes before the register's atomic replacement.

        `writer` is the collection whose lock must still be held. A command that is `freeing` a full disk
        goes on without a catalog. The next command writes one.
        """

        def changed() -> dict[str, History]:
            change(histories := self.histories())
            return histories

        if self._bucket:
            self._bucket.swap(_REGISTER, lambda: _register(changed()), writer)
        else:
            with FileLock(self._locks / ".store.lock"), self._new_catalog(histories := changed(), freeing):
                self._storage.write(_REGISTER, json.dumps(_register(histories), indent=1).encode())

    def _rewrite_catalog(self) -> None:
        with FileLock(self._locks / ".store.lock"), self._new_catalog(self.histories()):
            pass

    @contextmanager
    def _new_catalog(self, histories: dict[str, History], freeing: bool = False) -> Iterator[None]:
        """It is written on entry, and takes the old one's place on exit."""
        from graphrag_assets.store.catalog import write_catalog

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
        yield
        link.replace(self.catalog)
        # An open connection keeps its own file; a log that it left would not fit the new one.
        (self.root / "index.duckdb.wal").unlink(missing_ok=True)
        self._retire_catalogs(file)
        if self.has_moved():
            with suppress(OSError):
                self._catalog_home.write_bytes(bytes(self.root))

    def _open_bucket(self, name: str, prefix: str) -> "BucketStorage":
        if not find_spec("obstore"):
            raise UsageError("A store on S3 needs the extra `s3`. Install graphrag-assets[s3].")
        from graphrag_assets.store.s3.storage import BucketStorage

        return BucketStorage(name, prefix, on_lease=lambda: self.update(lambda histories: None))

    def _retire_catalogs(self, current: Path) -> None:
        from graphrag_assets.store.catalog import retire_catalog

        for old in set(current.parent.glob("index_*.duckdb")) - {current}:
            retire_catalog(old, self.root / "edited-catalogs")

    def _finish_drop(self, name: str) -> None:
        # The files go first, which makes room on a full disk.
        self._storage.erase([self.collection(name).key])
        self.update(lambda histories: None, freeing=True, writer=name)
        # Failing that, the next question's record does it.
        with suppress(GraphRAGError, OSError):
            self.question_usage.forget_dropped()
        self._storage.erase([_drop_mark(name)])

    def _folders(self) -> set[str]:
        names = set()
        for folder in self._storage.names("collections"):
            # Litter such as .DS_Store is no collection.
            with suppress(UsageError):
                names.add(check_collection_name(folder))
        return names - set(self.dropping())

    def _survey(
        self,
        histories: dict[str, History],
        only: str | None = None,
        thorough: bool = False,
        but: str | None = None,
    ) -> Survey:
        found = Survey()
        for name in [only] if only else sorted({*self._folders(), *histories} - {but or ""}):
            found.add(self.collection(name), histories[name].current if name in histories else None, thorough)
        return found

    def _statements(self, histories: dict[str, History]) -> list[str]:
        from graphrag_assets.store.catalog import statements

        found = self._survey(histories)
        return statements(found.snapshots, found.usage, found.damage, questions=self.question_usage.path())

    def _catalog_file(self, statements: list[str]) -> Path:
        return self.root / "catalogs" / f"index_{content_id(*statements)}.duckdb"

    def _links_to(self, file: Path) -> bool:
        return self.catalog.is_symlink() and self.catalog.resolve() == file and file.exists()


def _register(histories: dict[str, History]) -> dict[str, object]:
    return {"format": FORMAT, "collections": {name: one.model_dump() for name, one in histories.items()}}


def _drop_mark(name: str) -> str:
    return f"locks/{name}.dropping"
