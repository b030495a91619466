"""One collection's files: its lock, its parts, its snapshots and its reply cache."""

import json
from collections.abc import Callable, Container, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import Any

import polars as pl

from graphrag_assets.errors import StoreDamaged
from graphrag_assets.store.migrations.format1 import read_manifest, read_output
from graphrag_assets.store.parts import encode
from graphrag_assets.store.reply_cache import ReplyCache
from graphrag_assets.store.snapshot import REPLIES, Manifest, Output, Snapshot, Stored
from graphrag_assets.store.storage import SQLITE_CACHE, Storage


class Collection:
    def __init__(self, name: str, storage: Storage, on_locked: Callable[[], None]) -> None:
        self.name, self._storage, self._on_locked = name, storage, on_locked
        self.key = f"collections/{name}"
        self.location = f"{storage.location}/{self.key}"
        self.lock, self.parts = storage.lock(name), storage.parts(self.key)
        # For a store on S3, these are in the local cache.
        self.folder = folder = storage.root / self.key
        self.snapshots = folder / "snapshots"
        self.staging = folder / "staged"
        self.reply_cache = folder / SQLITE_CACHE
        self.state = folder / "state.json"

    @cached_property
    def usage(self) -> Path:
        return self._storage.path(f"{self.key}/usage.parquet")

    @contextmanager
    def writing(self) -> Iterator[None]:
        """Be the collection's only writer, or raise CollectionBusy."""
        with self.lock.held():
            self._on_locked()
            for folder in (self.folder / "parts", self.snapshots, self.staging):
                folder.mkdir(parents=True, exist_ok=True)
            for leftover in self.folder.rglob(".*.draft"):
                leftover.unlink(missing_ok=True)
            self.parts.reset()
            try:
                yield
            finally:
                self.parts.reset()

    def is_being_written(self) -> bool:
        """Asking writes nothing, and does not get in the way of a writer that is starting."""
        return self.lock.is_held()

    def open_cache(self, read_only: bool = False) -> ReplyCache:
        return self._storage.reply_cache(self.key, None if read_only else self.lock)

    def save_usage(self, usage: pl.DataFrame) -> None:
        self.write_file("usage.parquet", encode(usage).data)
        vars(self).pop("usage", None)

    def size(self) -> int:
        return self._storage.size(self.key)

    def has(self, output: Output) -> bool:
        """Whether its parts are there and undamaged."""
        return not self.lost_part(output)

    def lost_part(self, output: Output, thorough: bool = False) -> str | None:
        lost = self.parts.first_lost(output.parts(), thorough)
        return self.parts.where(lost) if lost else None

    def keys_of(self, outputs: Iterable[Output]) -> Iterator[str]:
        """The cached replies that they were built from."""
        for output in outputs:
            for batch in self.stored(output, REPLIES).batches():
                yield from batch["key"]

    def stored(self, output: Output, table: str | None = None) -> Stored:
        return Stored(table or output.asset, output.shards, self.parts)

    def read(
        self, output: Output, table: str | None = None, columns: list[str] | None = None
    ) -> pl.DataFrame:
        return self.stored(output, table).read(columns)

    def stage(self, output: Output) -> None:
        """Make this the asset's latest materialization. Readers do not see it until it is published."""
        self.parts.flush()
        if self.staged(output.asset) != output:
            self.write_file(
                f"staged/{output.asset}.json", output.model_dump_json(exclude_defaults=True).encode()
            )

    def staged(self, asset: str) -> Output | None:
        try:
            return read_output(self.read_file(f"staged/{asset}.json"))
        except (FileNotFoundError, ValueError):
            return None

    def save(self, manifest: Manifest) -> None:
        self.parts.flush()
        self.write_file(
            f"snapshots/{manifest.id}.json", manifest.model_dump_json(exclude_defaults=True).encode()
        )

    def erase_snapshots_but(self, kept: Container[str]) -> None:
        folder = f"{self.key}/snapshots"
        self._storage.erase(f"{folder}/{n}" for n in self._storage.names(folder) if Path(n).stem not in kept)

    def snapshot(self, snapshot_id: str) -> Snapshot:
        file = f"snapshots/{snapshot_id}.json"
        try:
            return Snapshot(self.name, read_manifest(self.read_file(file)), self.parts)
        except (OSError, ValueError):
            raise StoreDamaged(
                f"Collection {self.name!r} is damaged: {self.location}/{file} is lost or cannot be read. "
                f"Restore it, or rebuild with `index SOURCE --collection {self.name}`, "
                f"or run `drop --collection {self.name}`."
            ) from None

    def readable(self, snapshot_ids: Iterable[str]) -> list[Snapshot]:
        """Those of the snapshots whose manifests are whole."""
        found = []
        for snapshot_id in snapshot_ids:
            with suppress(StoreDamaged):
                found.append(self.snapshot(snapshot_id))
        return found

    def recall(self, name: str) -> Any:
        """A choice that was made once and that later runs must keep, published or not."""
        return self._read_state().get(name)

    def remember(self, name: str, value: object) -> None:
        if name not in (state := self._read_state()) or state[name] != value:
            self.replace_state(state | {name: value})

    def replace_state(self, state: Mapping[str, object]) -> None:
        self.write_file("state.json", json.dumps(state, indent=1).encode())

    def state_damage(self) -> str | None:
        try:
            self._read_state()
        except StoreDamaged as error:
            return str(error)
        return None

    def _read_state(self) -> dict[str, Any]:
        try:
            state = json.loads(self.read_file("state.json"))
        except (FileNotFoundError, NotADirectoryError):
            return {}
        except (OSError, ValueError):
            state = None
        if not isinstance(state, dict):
            raise StoreDamaged(
                f"{self.location}/state.json is damaged. `index` writes it again if the published snapshot "
                "has what it held. Otherwise restore it, or remove it: the token counter and any `auto` "
                "entity types are then chosen again, and if they differ, the documents are paid for again."
            )
        return state

    def erase_file(self, file: str) -> None:
        self._storage.erase([f"{self.key}/{file}"])

    def read_file(self, file: str) -> bytes:
        return self._storage.read(f"{self.key}/{file}")

    def write_file(self, file: str, data: bytes) -> None:
        self._storage.write(f"{self.key}/{file}", data)
