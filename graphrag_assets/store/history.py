"""Going back, reclaiming space and removing a collection."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field

from graphrag_assets.errors import GraphRAGError, StoreDamaged, UsageError
from graphrag_assets.store.collection import Collection
from graphrag_assets.store.damage import damaged_table
from graphrag_assets.store.files import is_disk_full, remove
from graphrag_assets.store.proposals import forget_unused
from graphrag_assets.store.settings_record import read_record, save_record
from graphrag_assets.store.siblings import copies_of
from graphrag_assets.store.snapshot import Snapshot
from graphrag_assets.store.store import History, Store


@dataclass(frozen=True)
class Pruned:
    snapshots: list[str]
    replies: int
    """Replies and vectors erased from the reply cache."""
    bytes: int
    unfinished: int
    """Those kept for a run that has not published yet."""
    copies: dict[str, list[str]] = field(default_factory=dict)
    """By the name of another collection, the erased documents that it holds."""


def snapshots_of(store: Store, name: str) -> list[Snapshot]:
    """Oldest first, without those whose manifests are damaged."""
    return store.collection(name).readable(history_of(store, name).snapshots)


def history_of(store: Store, name: str) -> History:
    """Of a collection that must exist, and may be damaged."""
    while not (history := store.histories().get(name)):
        store.snapshot(name)
    return history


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
    history_of(store, name)
    collection = store.collection(name)
    with _disk_errors(store, "rollback"), collection.writing():
        target = predecessor(store, store.snapshot(name)) if to is None else find_snapshot(store, name, to)
        if target is None:
            current = history_of(store, name).current
            raise UsageError(f"Snapshot {current} of {name!r} has no earlier one to go back to.")
        if lost := _lost_part(collection, target):
            raise StoreDamaged(f"Cannot go back to snapshot {target.id}: {lost} is lost or has changed.")

        def point(histories: dict[str, History]) -> None:
            histories[name].current = target.id

        store.update(point, writer=name)
        _restage(collection, target)
    return target


def prune(store: Store, name: str, keep: int = 1, unfinished: bool = False) -> Pruned:
    """Keep the published snapshot and the newest others, `keep` in all, and erase what only the rest used."""
    store.snapshot(name)
    collection = store.collection(name)
    with _disk_errors(store, "prune"), collection.writing():
        size, kept = collection.size(), _worth_keeping(store, collection, keep)
        kept_ids = {snapshot.id for snapshot in kept}
        dropped = [
            snapshot for snapshot in history_of(store, name).snapshots[::-1] if snapshot not in kept_ids
        ]
        if history_of(store, name).snapshots[-1] in dropped:
            # Until the settings have a record, they are read from the snapshots.
            save_record(collection, read_record(store, name))
        copies = copies_of(store, collection, collection.readable(dropped), kept)
        outputs = [output for snapshot in kept for output in snapshot.manifest.outputs.values()]

        def forget(histories: dict[str, History]) -> None:
            histories[name].snapshots = [old for old in histories[name].snapshots if old in kept_ids]

        def erase_files() -> None:
            collection.erase_snapshots_but(kept_ids)
            collection.parts.erase_all_but(
                part for output in outputs for part in output.parts() + output.memos
            )

        # First the register, so that a crash leaves only spare files. On a full disk it has to come second.
        try:
            store.update(forget, writer=name)
        except OSError as error:
            if not is_disk_full(error):
                raise
            erase_files()
            store.update(forget, freeing=True, writer=name)
        erase_files()
        _restage(collection, kept[0])
        with _cache_errors(collection), closing(collection.open_cache()) as cache:
            keys = collection.keys_of(outputs)
            erased, waiting = cache.erase_all_but(keys, unfinished), cache.unsettled()
            if not cache.is_remote:
                # A bucket's form of the cache, if the store was copied from one. A folder cannot sift it.
                remove(collection.folder / "replies")
        forget_unused(collection, kept, unfinished=bool(waiting))
        return Pruned(dropped, erased, max(0, size - collection.size()), waiting, copies)


def rolled_back(store: Store, name: str, keep: int) -> list[str]:
    """The snapshots that are newer than the published one, and that `prune` would erase."""
    if not (history := store.histories().get(name)):
        return []
    newest_first = history.snapshots[: history.snapshots.index(history.current) : -1]
    return [snapshot.id for snapshot in store.collection(name).readable(newest_first)[keep - 1 :]]


def require_collection(store: Store, name: str) -> None:
    """Published or not, and in whatever state."""
    store.require()
    if name not in (*store.histories(), *store.unpublished(), *store.unfinished_drops()):
        store.snapshot(name)


def drop(store: Store, name: str) -> tuple[int, dict[str, list[str]]]:
    """Remove a collection, whatever state its files are in. Gives the bytes freed, and the copies."""
    require_collection(store, name)
    collection = store.collection(name)
    with _disk_errors(store, "drop"), collection.lock.held():
        size, history = collection.size(), store.histories().get(name)
        copies = copies_of(store, collection, collection.readable(history.snapshots if history else []), [])
        store.begin_drop(name)
        store.finish_drops(name)
    return size, copies


def _worth_keeping(store: Store, collection: Collection, keep: int) -> list[Snapshot]:
    """The published snapshot first. A damaged one cannot say which replies it needs, so nothing is erased."""
    current = store.snapshot(collection.name)
    others = [other for other in snapshots_of(store, collection.name)[::-1] if other.id != current.id]
    if lost := _lost_part(collection, current):
        raise StoreDamaged(f"Nothing is erased. {damaged_table(collection, lost)}")
    for position, other in enumerate(others[: keep - 1], 1):
        if lost := _lost_part(collection, other):
            raise StoreDamaged(
                f"Nothing is erased. Snapshot {other.id} is damaged: {lost} is lost or has changed. "
                f"Restore it, or erase that snapshot too with --keep {position}."
            )
    return [current, *others[: keep - 1]]


def _lost_part(collection: Collection, snapshot: Snapshot) -> str | None:
    outputs = snapshot.manifest.outputs.values()
    return next(filter(None, (collection.lost_part(output, thorough=True) for output in outputs)), None)


def _restage(collection: Collection, snapshot: Snapshot) -> None:
    """An asset that is materialized alone then builds on what readers see."""
    for output in snapshot.manifest.outputs.values():
        collection.stage(output)


@contextmanager
def _disk_errors(store: Store, command: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        fix = "Free a megabyte on its disk" if is_disk_full(error) else "Check its disk and permissions"
        raise GraphRAGError(
            f"`{command}` could not finish in {store.location}: {error}. {fix}, and run `{command}` again."
        ) from None


@contextmanager
def _cache_errors(collection: Collection) -> Iterator[None]:
    try:
        yield
    except sqlite3.DatabaseError as error:
        if isinstance(error, sqlite3.OperationalError):
            size = collection.reply_cache.stat().st_size if collection.reply_cache.exists() else 0
            fix = (
                f"That takes up to {size / 1e6 + 1:,.0f} MB of free space. Run `prune` again with that free."
            )
        else:
            fix = "The file is damaged. Restore it, or remove it and pay again."
        raise GraphRAGError(
            f"The old snapshots are erased, but their replies could not be erased from "
            f"{collection.reply_cache}: {error}. {fix}"
        ) from None
