"""Where settings come from, and the order in which those sources apply."""

import difflib
import os
import re
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from graphrag_assets.errors import UsageError
from graphrag_assets.settings.fields import BUDGET, GIVEN, LAST_BUILD, Settings
from graphrag_assets.settings.files import full_path, saved_text

CONFIG_FILE = "graphrag.toml"
_PREFIX = "GRAPHRAG_"
_PATHS = ("source", "graph", "prompts", "overrides", "evaluation_questions")


def check_collection_name(name: str) -> str:
    if not re.fullmatch(r"\w[\w.-]{0,62}", name) or name.endswith("."):
        raise UsageError(
            f"{name!r} cannot name a collection. Use up to 63 letters, digits, '_', '-' and '.', "
            "starting with a letter or digit."
        )
    return name


def config_path() -> Path:
    return Path(os.environ.get(f"{_PREFIX}CONFIG") or CONFIG_FILE)


def declared_collections() -> dict[str, dict[str, Any]]:
    """Each collection of `graphrag.toml`, with the file's shared settings beneath its own. Unchecked."""
    shared, collections = _read_config()
    return {name: shared | own for name, own in collections.items()}


def resolve_settings(
    collection: str, given: Mapping[str, Any] | None = None, last: Mapping[str, Any] | None = None
) -> Settings:
    """Apply the last build's settings, then the file, the environment and what was given. "" unsets."""
    check_collection_name(collection)
    shared, collections = _read_config()
    layers = [
        # Another release may have remembered settings that this one does not have.
        (LAST_BUILD, {name: value for name, value in (last or {}).items() if name in Settings.model_fields}),
        (str(config_path()), shared),
        (f"[collections.{collection}] of {config_path()}", collections.get(collection, {})),
        (f"the {_PREFIX}* variables", _from_environment()),
        (GIVEN, _anchored(given or {}, Path.cwd())),
    ]
    values: dict[str, Any] = {}
    origins: dict[str, str] = {}
    for origin, layer in layers:
        for name, value in layer.items():
            _check_known(name, origin)
            values[name], origins[name] = value, origin
    for name in _outlived(values, origins):
        del values[name], origins[name]
    try:
        settings = Settings(**{name: value for name, value in values.items() if value != ""})
    except ValidationError as error:
        raise UsageError(_explain(error, origins)) from None
    settings._origins = origins
    return settings


def _outlived(values: Mapping[str, Any], origins: Mapping[str, str]) -> list[str]:
    """Remembered settings that went with a model. Whoever names the model afresh also chooses its budget."""
    names = [] if values.get("model") else ["claims"]
    paid = "model" if values.get("model") else "embedding_model"
    if not values.get(paid) or origins[paid] != LAST_BUILD:
        names += BUDGET
    return [name for name in names if origins.get(name) == LAST_BUILD]


def _explain(error: ValidationError, origins: Mapping[str, str]) -> str:
    problem = error.errors()[0]
    message = problem["msg"].removeprefix("Value error, ")
    if not problem["loc"]:
        return f"The settings conflict: {message}."
    name, origin = ".".join(map(str, problem["loc"])), origins[str(problem["loc"][0])]
    return f"Setting {name} = {problem['input']!r}, from {origin}: {message}."


def _check_known(name: str, origin: str) -> None:
    if name not in Settings.model_fields:
        close = difflib.get_close_matches(name, Settings.model_fields, n=1)
        hint = f"Did you mean {close[0]}?" if close else "docs/configuration.md lists the settings."
        raise UsageError(f"Unknown setting {name!r} in {origin}. {hint}")


def _anchored(values: Mapping[str, Any], folder: Path) -> dict[str, Any]:
    """Paths become absolute, so that they mean the same to a later run from another directory."""
    return {
        name: os.path.normpath(folder / full_path(value))
        if value and isinstance(value, str | Path) and _is_path(name, value, folder)
        else value
        for name, value in values.items()
        if value is not None
    }


def _is_path(name: str, value: str | Path, folder: Path) -> bool:
    if name != "local_embedder":
        return name in _PATHS
    # Or else it is a name on the model hub.
    return isinstance(value, Path) or value.startswith((".", "~")) or (folder / value).is_dir()


def _from_environment() -> dict[str, Any]:
    # Other tools use this prefix too (GRAPHRAG_API_KEY), so only near misses of our names are refused.
    found = {
        name.removeprefix(_PREFIX).lower(): value
        for name, value in os.environ.items()
        if name.startswith(_PREFIX) and value
    }
    ours = {
        name: value
        for name, value in found.items()
        if difflib.get_close_matches(name, Settings.model_fields, n=1, cutoff=0.9)
    }
    return _anchored(ours, Path.cwd())


def _read_config() -> tuple[dict[str, Any], dict[str, dict[str, Any]]]:
    path = config_path()
    if not path.exists() and not os.environ.get(f"{_PREFIX}CONFIG"):
        return {}, {}
    try:
        shared = tomllib.loads(saved_text(path))
    except (OSError, UnicodeError, tomllib.TOMLDecodeError) as error:
        raise UsageError(f"Cannot read {path}: {error}.") from None
    collections = shared.pop("collections", {})
    if not isinstance(collections, dict) or not all(isinstance(own, dict) for own in collections.values()):
        raise UsageError(f"In {path}, declare each collection as a [collections.NAME] table.")
    folder = path.absolute().parent
    return _anchored(shared, folder), {name: _anchored(own, folder) for name, own in collections.items()}
