"""Reading and writing the record of a collection's settings."""

import json
from contextlib import suppress
from typing import Any

from graphrag_assets.errors import StoreDamaged
from graphrag_assets.settings import Choice, Record, Settings
from graphrag_assets.store.collection import Collection
from graphrag_assets.store.store import Store

_FILE = "settings.json"


def read_record(store: Store, name: str) -> Record:
    collection = store.collection(name)
    return saved_record(collection) or _migrated(store, collection)


def saved_record(collection: Collection) -> Record | None:
    try:
        return Record.model_validate_json(collection.read_file(_FILE))
    except (FileNotFoundError, NotADirectoryError):
        return None
    except ValueError:
        raise StoreDamaged(
            f"{collection.location}/{_FILE} is damaged. Restore it, or remove it to go on with the settings "
            "of the newest snapshot."
        ) from None


def save_record(collection: Collection, record: Record) -> None:
    """For the collection's writer."""
    if record != saved_record(collection):
        collection.write_file(_FILE, record.model_dump_json(indent=1, exclude_defaults=True).encode())


def _migrated(store: Store, collection: Collection) -> Record:
    """Formats 1 and 2 kept the settings in the snapshots, the state file and the record of batches."""
    history = store.histories().get(collection.name)
    newest: list[Any] = []
    # Not the published one, which a rollback may have taken back to settings that the user had left.
    for snapshot_id in reversed(history.snapshots if history else []):
        if newest := collection.readable([snapshot_id]):
            break
    values = dict(newest[0].manifest.settings) if newest else {}
    called: dict[str, list[str]] = {}
    with suppress(StoreDamaged):
        values |= collection.recall("evaluation") or {}
        called = collection.recall("endpoints") or {}
    begun: dict[str, Any] = {}
    with suppress(FileNotFoundError, NotADirectoryError, ValueError):
        begun = json.loads(collection.read_file("batches.json")).get("build") or {}
    values = begun.get("settings") or values
    # Those formats kept the defaults too, and `previews` was on unless the user switched it off.
    defaults = Settings().model_dump(mode="json") | {"previews": values.get("previews")}
    chosen = {name: value for name, value in values.items() if value != defaults.get(name)}
    return Record(
        settings={name: Choice(value=value, origin="snapshot") for name, value in chosen.items()}
        | {name: Choice(value=value, origin="snapshot") for name, value in begun.get("given", {}).items()},
        endpoints={model: urls[-1] for model, urls in called.items() if urls},
        published=not begun,
        in_batches=bool(begun),
    )
