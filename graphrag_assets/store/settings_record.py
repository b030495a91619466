"""The record of a collection's settings, and how `index` goes on after losing its manifest or its state."""

from collections.abc import Mapping
from typing import Any

from graphrag_assets.errors import StoreDamaged
from graphrag_assets.settings import Record
from graphrag_assets.store.collection import Collection
from graphrag_assets.store.migrations import format2
from graphrag_assets.store.store import Store

_FILE = "settings.json"


def read_record(store: Store, name: str) -> Record:
    collection = store.collection(name)
    return saved_record(collection) or format2.settings_record(store, collection)


def saved_record(collection: Collection) -> Record | None:
    try:
        return Record.model_validate_json(collection.read_file(_FILE))
    except (FileNotFoundError, NotADirectoryError):
        return None
    except ValueError:
        raise StoreDamaged(
            f"{collection.location}/{_FILE} is damaged. Restore it, or remove it to go on with the settings "
            "of its snapshots."
        ) from None


def save_record(collection: Collection, record: Record) -> None:
    """For the collection's writer."""
    if record != saved_record(collection):
        collection.write_file(_FILE, record.model_dump_json(indent=1, exclude_defaults=True).encode())


def allow_rebuild(store: Store, name: str, given: Mapping[str, Any]) -> list[str]:
    """Let a run replace a snapshot whose manifest is lost. Gives the warnings.

    The user must name the source, so that no unattended run does this. If the manifest was all that held the
    settings, they must name the model too, or its graph would be replaced by the local method's unasked.
    """
    try:
        store.published(name)
    except StoreDamaged:
        collection = store.collection(name)
        knows_the_model = "model" in given or saved_record(collection) or not has_paid(collection)
        if "source" not in given or not knows_the_model:
            raise
        store.rebuilding.add(name)
        return [
            f"The last snapshot of {name!r} is lost or damaged. "
            "This is built as a first run, from the cached replies that are left."
        ]
    return []


def repair_state(store: Store, name: str) -> list[str]:
    """Write a damaged state file again from the published snapshot. For the writer. Gives the warnings."""
    collection = store.collection(name)
    if not collection.state_damage():
        return []
    snapshot = store.published(name)
    # Otherwise the lost choices are recorded nowhere else, and to make them again could cost money.
    if snapshot is None or [kind.lower() for kind in snapshot.settings.entity_types] == ["auto"]:
        return []
    collection.replace_state({"counter": snapshot.manifest.counter} if snapshot.settings.model else {})
    return [
        f"{collection.location}/state.json was damaged, and is written again from the published snapshot. "
        "It no longer says which endpoints the cached replies came from, so the present ones are assumed."
    ]


def has_paid(collection: Collection) -> bool:
    """Whether a chat model may have answered for it."""
    return bool(collection.state_damage() or collection.recall("counter"))
