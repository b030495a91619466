"""One collection's folder: its lock, its parts, its snapshots and its reply cache."""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import polars as pl

from graphrag_assets.errors import StoreDamaged
from graphrag_assets.store.files import replace_file
from graphrag_assets.store.lock import WriterLock
from graphrag_assets.store.parts import Parts
from graphrag_assets.store.reply_cache import ReplyCache
from graphrag_assets.store.snapshot import REPLIES, Manifest, Output, Snapshot, Stored


class Collection:
    def __init__(self, name: str, folder: Path, lock: WriterLock, on_locked: Callable[[], None]) -> None:
        self.name = name
        self.folder = folder
        self.parts = Parts(folder)
        self.snapshots = folder / "snapshots"
        self.staging = folder / "staged"
        self.reply_cache = folder / "ledger.sqlite"
        self.usage = folder / "usage.parquet"
        self.state = folder / "state.json"
        self.lock = lock
        self._on_locked = on_locked

    @contextmanager
    def writing(self) -> Iterator[None]:
        """Be the collection's only writer, or raise CollectionBusy."""
        with self.lock.held():
            self._on_locked()
            for folder in (self.folder / "parts", self.snapshots, self.staging):
                folder.mkdir(parents=True, exist_ok=True)
            for leftover in self.folder.rglob(".*.draft"):
                leftover.unlink()
            yield

    def is_being_written(self) -> bool:
        """Asking writes nothing, and does not get in the way of a writer that is starting."""
        return self.lock.is_held()

    def open_cache(self, read_only: bool = False) -> ReplyCache:
        return ReplyCache(None if read_only and not self.reply_cache.exists() else self.reply_cache)

    def save_usage(self, usage: pl.DataFrame) -> None:
        replace_file(self.usage, usage)

    def has(self, output: Output) -> bool:
        """Whether its parts are there and undamaged."""
        return not self.lost_part(output)

    def lost_part(self, output: Output, thorough: bool = False) -> Path | None:
        lost = (part for part in output.parts() if not self.parts.has(part, thorough))
        return next((self.folder / part.file for part in lost), None)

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
        if self.staged(output.asset) != output:
            replace_file(self.staging / f"{output.asset}.json", output.model_dump_json(exclude_defaults=True))

    def staged(self, asset: str) -> Output | None:
        path = self.staging / f"{asset}.json"
        try:
            return Output.model_validate_json(path.read_bytes())
        except (FileNotFoundError, ValueError):
            return None

    def save(self, manifest: Manifest) -> None:
        replace_file(self.snapshots / f"{manifest.id}.json", manifest.model_dump_json(exclude_defaults=True))

    def snapshot(self, snapshot_id: str) -> Snapshot:
        path = self.snapshots / f"{snapshot_id}.json"
        try:
            return Snapshot(self.name, Manifest.model_validate_json(path.read_bytes()), self.parts)
        except (OSError, ValueError):
            raise StoreDamaged(
                f"Collection {self.name!r} is damaged: {path} is lost or cannot be read. Restore it, or "
                f"rebuild with `index SOURCE --collection {self.name}`, naming its model and settings again, "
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
        self.replace_state(self._read_state() | {name: value})

    def replace_state(self, state: Mapping[str, object]) -> None:
        replace_file(self.state, json.dumps(state, indent=1))

    def state_damage(self) -> str | None:
        try:
            self._read_state()
        except StoreDamaged as error:
            return str(error)
        return None

    def _read_state(self) -> dict[str, Any]:
        try:
            state = json.loads(self.state.read_bytes())
        except (FileNotFoundError, NotADirectoryError):
            return {}
        except (OSError, ValueError):
            state = None
        if not isinstance(state, dict):
            raise StoreDamaged(
                f"{self.state} is damaged. `index` writes it again if the published snapshot has what it "
                "held. Otherwise restore it, or remove it: the token counter and any `auto` entity types are "
                "then chosen again, and if they differ, the documents are paid for again."
            )
        return state
