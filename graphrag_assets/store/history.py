"""Going back, reclaiming space and removing a collection."""

import shutil
from dataclasses import dataclass
from pathlib import Path

from graphrag_assets.errors import UsageError
from graphrag_assets.store.collection import Collection
from graphrag_assets.store.ledger import Ledger
from graphrag_assets.store.snapshot import Snapshot
from graphrag_assets.store.store import History, Store


@dataclass(frozen=True)
class Pruned:
    snapshots: list[str]
    replies: int
    """Replies and vectors erased from the ledger."""
    bytes: int
    unfinished: int
    """Those kept for a run that has not published yet."""


def snapshots_of(store: Store, name: str) -> list[Snapshot]:
    """Oldest first."""
    store.snapshot(name)
    return [store.collection(name).snapshot(snapshot) for snapshot in store.histories()[name].snapshots]


def find_snapshot(store: Store, name: str, prefix: str) -> Snapshot:
    known = snapshots_of(store, name)
    matches = [snapshot for snapshot in known if prefix and snapshot.id.startswith(prefix)]
    if len(matches) != 1:
        problem = "more than one snapshot" if matches else "no snapshot"
        raise UsageError(f"{name!r} has {problem} {prefix!r}. It has: {', '.join(s.id for s in known)}.")
    return matches[0]


def predecessor(store: Store, snapshot: Snapshot) -> Snapshot | None:
    """The snapshot that this one replaced, unless that was pruned."""
    parent = snapshot.manifest.parent
    return next((other for other in snapshots_of(store, snapshot.collection) if other.id == parent), None)


def rollback(store: Store, name: str, to: str | None = None) -> Snapshot:
    store.snapshot(name)
    collection = store.collection(name)
    with collection.writing():
        current = store.snapshot(name)
        target = find_snapshot(store, name, to) if to is not None else predecessor(store, current)
        if target is None:
            raise UsageError(f"Snapshot {current.id} of {name!r} has no earlier one to go back to.")

        def point(histories: dict[str, History]) -> None:
            histories[name].current = target.id

        store.update(point)
        _restage(collection, target)
    return target


def prune(store: Store, name: str, keep: int = 1, unfinished: bool = False) -> Pruned:
    """Keep the published snapshot and the newest others, `keep` in all, and erase what only the rest used."""
    store.snapshot(name)
    collection = store.collection(name)
    with collection.writing():
        size, current, known = folder_size(collection.folder), store.snapshot(name), snapshots_of(store, name)
        others = [snapshot for snapshot in reversed(known) if snapshot.id != current.id]
        kept, dropped = [current, *others[: keep - 1]], [snapshot.id for snapshot in others[keep - 1 :]]

        def forget(histories: dict[str, History]) -> None:
            histories[name].snapshots = [snapshot.id for snapshot in known if snapshot.id not in dropped]

        # First the register, so that a crash leaves spare files and never a snapshot that lacks some.
        store.update(forget)
        _restage(collection, current)
        outputs = {
            output.folder: output for snapshot in kept for output in snapshot.manifest.outputs.values()
        }
        for file in collection.snapshots.iterdir():
            if file.stem not in {snapshot.id for snapshot in kept}:
                file.unlink()
        for folder in collection.outputs.iterdir():
            if folder.name not in outputs:
                _remove(folder, collection.outputs / f"draft-{folder.name}")
        ledger = Ledger(collection.ledger)
        try:
            keys = collection.keys_of(outputs.values())
            erased, waiting = ledger.erase_all_but(keys, unfinished), ledger.unsettled()
        finally:
            ledger.close()
        return Pruned(dropped, erased, max(0, size - folder_size(collection.folder)), waiting)


def drop(store: Store, name: str) -> int:
    """Remove a collection, published or not. Gives the bytes freed."""
    store.require()
    collection = store.collection(name)
    if not collection.folder.exists() and name not in store.histories():
        store.snapshot(name)
    with collection.writing():
        size = folder_size(collection.folder)

        def forget(histories: dict[str, History]) -> None:
            histories.pop(name, None)

        store.update(forget)
        _remove(collection.folder, store.root / "dropped" / name)
        # Again, without its usage.
        store.update(forget)
    return size


def folder_size(folder: Path) -> int:
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())


def _restage(collection: Collection, snapshot: Snapshot) -> None:
    """An asset that is materialized alone then builds on what readers see."""
    for output in snapshot.manifest.outputs.values():
        collection.stage(output)


def _remove(folder: Path, aside: Path) -> None:
    """Moved aside first, so that a crash leaves no half of it under its own name."""
    shutil.rmtree(aside, ignore_errors=True)
    aside.parent.mkdir(exist_ok=True)
    shutil.rmtree(folder.rename(aside))
