"""Reading and writing the record of a collection's settings."""

import json
from contextlib import suppress
from typing import Any

from graphrag_assets.errors import StoreDamaged
from graphrag_assets.settings import BUDGET, Choice, Record, Settings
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
            "of its snapshots."
        ) from None


def save_record(collection: Collection, record: Record) -> None:
    """For the collection's writer."""
    if record != saved_record(collection):
        collection.write_file(_FILE, record.model_dump_json(indent=1, exclude_defaults=True).encode())


def _migrated(store: Store, collection: Collection) -> Record:
    """Formats 1 and 2 kept the settings in the snapshots, the state file and the record of batches."""
    values = _of_snapshots(store, collection)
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
    settings = {name: Choice(value=value, origin="snapshot") for name, value in chosen.items()}
    for name, value in begun.get("given", {}).items():
        # The journal listed `batch` among the flags wherever it came from.
        settings[name] = Choice(value=value, origin="snapshot" if name == "batch" else "journal")
    return Record(
        settings=settings,
        # Of several, it is not known which the user meant. No environment matches them all, so they must say.
        endpoints={model: " and ".join(urls) for model, urls in called.items() if urls},
        published=not begun,
        in_batches=bool(begun),
    )


def _of_snapshots(store: Store, collection: Collection) -> dict[str, Any]:
    """The published one's settings, which a rollback may have restored. A newer one's limits hold too."""
    if not (history := store.histories().get(collection.name)):
        return {}
    found = collection.readable([history.current, history.snapshots[-1]])
    if not (found := found or collection.readable(history.snapshots)[-1:]):
        return {}
    values, newest = dict(found[0].manifest.settings), found[-1].manifest.settings
    values["exclude"] = list(dict.fromkeys([*values.get("exclude", []), *newest.get("exclude", [])]))
    values["include"] = newest.get("include") or values.get("include", [])
    values |= {name: None for name in ("model", "embedding_model") if not newest.get(name)}
    for name in BUDGET:
        values[name] = min((one[name] for one in (values, newest) if one.get(name) is not None), default=None)
    return values
