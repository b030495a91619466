"""One collection's folder: its lock, its assets' outputs, its snapshots and its ledger."""

import json
import shutil
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import polars as pl

from graphrag_assets.errors import StoreDamaged
from graphrag_assets.store.files import file_digest, read_parquet, remove, replace_file, sync, write_parquet
from graphrag_assets.store.lock import WriterLock
from graphrag_assets.store.snapshot import REPLIES, Manifest, Output, Snapshot
from graphrag_assets.tables import content_id


def _digests(folder: Path) -> dict[str, str]:
    try:
        return {path.name: file_digest(path) for path in sorted(folder.glob("[!.]*"))}
    except (FileNotFoundError, IsADirectoryError, PermissionError):
        return {}


class Collection:
    def __init__(self, name: str, folder: Path, lock: WriterLock, on_locked: Callable[[], None]) -> None:
        self.name = name
        self.folder = folder
        self.outputs = folder / "outputs"
        self.snapshots = folder / "snapshots"
        self.staging = folder / "staged"
        self.reply_cache = folder / "ledger.sqlite"
        self.usage = folder / "usage.parquet"
        self.state = folder / "state.json"
        self.lock = lock
        self._on_locked = on_locked
        self._whole: set[str] = set()

    @contextmanager
    def writing(self) -> Iterator[None]:
        """Be the collection's only writer, or raise CollectionBusy."""
        with self.lock.held():
            self._on_locked()
            for folder in (self.outputs, self.snapshots, self.staging):
                folder.mkdir(parents=True, exist_ok=True)
            self.clear_drafts()
            for leftover in self.folder.rglob(".*.draft"):
                leftover.unlink()
            yield

    def is_being_written(self) -> bool:
        """Asking writes nothing, and does not get in the way of a writer that is starting."""
        return self.lock.is_held()

    def clear_drafts(self) -> None:
        for draft in self.outputs.glob("draft-*"):
            shutil.rmtree(draft)

    def new_draft(self) -> Path:
        draft = self.outputs / f"draft-{uuid.uuid4().hex}"
        draft.mkdir(parents=True)
        return draft

    def seal(self, asset: str, draft: Path, tables: Mapping[str, pl.DataFrame]) -> tuple[str, str]:
        """Write the tables and name the draft by its content. Gives that name and the main table's digest."""
        for name, frame in tables.items():
            write_parquet(frame, draft / f"{name}.parquet")
        digests = _digests(draft)
        folder = self.outputs / f"{asset}-{content_id(digests)}"
        if _digests(folder) == digests:
            shutil.rmtree(draft)
        else:
            remove(folder)
            for path in (*draft.iterdir(), draft):
                sync(path)
            draft.rename(folder)
            sync(self.outputs)
        self._whole.add(folder.name)
        return folder.name, content_id(digests[f"{asset}.parquet"])

    def has(self, output: Output) -> bool:
        """Whether its files are there and undamaged. A folder is named by its content."""
        if output.folder not in self._whole:
            self._whole.add(f"{output.asset}-{content_id(_digests(self.outputs / output.folder))}")
        return output.folder in self._whole

    def keys_of(self, outputs: Iterable[Output]) -> Iterator[str]:
        """The reply cache's entries that they were built from."""
        for output in outputs:
            yield from self.read(output, REPLIES)["key"]

    def read(
        self, output: Output, table: str | None = None, columns: list[str] | None = None
    ) -> pl.DataFrame:
        return read_parquet(self.outputs / output.folder / f"{table or output.asset}.parquet", columns)

    def stage(self, output: Output) -> None:
        """Make this the asset's latest materialization. Readers do not see it until it is published."""
        if self.staged(output.asset) != output:
            replace_file(self.staging / f"{output.asset}.json", output.model_dump_json(indent=1))

    def staged(self, asset: str) -> Output | None:
        path = self.staging / f"{asset}.json"
        try:
            return Output.model_validate_json(path.read_bytes())
        except (FileNotFoundError, ValueError):
            return None

    def save(self, manifest: Manifest) -> None:
        replace_file(self.snapshots / f"{manifest.id}.json", manifest.model_dump_json(indent=1))

    def snapshot(self, snapshot_id: str) -> Snapshot:
        path = self.snapshots / f"{snapshot_id}.json"
        try:
            return Snapshot(self.name, Manifest.model_validate_json(path.read_bytes()), self.outputs)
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
