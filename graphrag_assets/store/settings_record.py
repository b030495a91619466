"""Reading and writing the record of a collection's settings."""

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
