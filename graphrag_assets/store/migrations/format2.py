"""Formats 1 and 2 had no record of a collection's settings, and kept only the text of a proposal."""

import json
from contextlib import suppress
from typing import Any

from graphrag_assets.errors import StoreDamaged
from graphrag_assets.settings import BUDGET, Choice, Record, Settings
from graphrag_assets.store.collection import Collection
from graphrag_assets.store.store import Store


def settings_record(store: Store, collection: Collection) -> Record:
    """From the snapshots, the state file and the journal of batches."""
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
        is_migrated=True,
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


def proposal_text(collection: Collection, setting: str) -> str | None:
    """What the model proposed for `auto`. The state file had it under the setting's own name."""
    kept: str | list[str] | None = collection.recall(setting)
    return ", ".join(kept) if isinstance(kept, list) else kept


def forget_proposal_text(collection: Collection, setting: str) -> None:
    if collection.recall(setting):
        collection.remember(setting, None)
