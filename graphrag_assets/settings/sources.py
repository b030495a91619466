"""Where settings come from, and the order in which those sources apply."""

import difflib
import os
import re
import tomllib
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from pydantic_core import to_jsonable_python

from graphrag_assets.errors import UsageError
from graphrag_assets.settings.fields import (
    BUDGET,
    GIVEN,
    LAST_BUILD,
    ONE_BUILD,
    ONE_RUN,
    Choice,
    Record,
    Settings,
)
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
    collection: str, given: Mapping[str, Any] | None = None, record: Record | None = None
) -> Settings:
    """Apply the collection's record, then the file, the environment and what was given. "" unsets."""
    check_collection_name(collection)
    record, path = record or Record(), config_path()
    shared, collections = _read_config()
    in_file = Choice(value=None, origin="file", file=str(path.resolve()))
    layers = [
        (str(path), in_file, shared),
        (f"[collections.{collection}] of {path}", in_file, collections.get(collection, {})),
        (f"the {_PREFIX}* variables", Choice(value=None, origin="variable"), _from_environment()),
        (GIVEN, Choice(value=None, origin="flag"), _anchored(given or {}, Path.cwd())),
    ]
    choices = _remembered(record, declared=collection in collections or "source" in shared)
    origins = {name: LAST_BUILD for name, choice in choices.items() if choice.value != ""}
    standing: dict[str, Any] = {}
    for origin, kind, layer in layers:
        for name, value in layer.items():
            _check_known(name, origin)
            if kind.origin != "flag":
                standing[name] = to_jsonable_python(value)
            replaced = standing.get(name) if kind.origin == "flag" else None
            choices[name] = kind.model_copy(update={"value": value, "replaced": replaced})
            origins[name] = origin
    for name, flag in record.settings.items():
        if name in standing and origins[name] != GIVEN and _holds(name, flag, standing[name], record):
            held = flag.model_copy(update={"origin": "flag", "replaced": standing[name]})
            choices[name], origins[name] = held, LAST_BUILD
    if origins.get("claims") == LAST_BUILD and not ("model" in choices and choices["model"].value):
        del choices["claims"], origins["claims"]
    try:
        settings = Settings(**{name: choice.value for name, choice in choices.items() if choice.value != ""})
    except ValidationError as error:
        raise UsageError(_explain(error, origins)) from None
    settings._origins, settings._record = origins, _next_record(record, choices, origins, settings)
    return settings


def _holds(name: str, flag: Choice, standing: Any, record: Record) -> bool:
    """Whether an earlier run's flag still overrules the file or a variable, whose value is `standing`."""
    if flag.origin == "journal":
        return record.in_batches
    if flag.replaced != standing:
        # The user has edited the line since.
        return False
    if name in BUDGET and flag.value != "" and not record.in_batches:
        with suppress(TypeError, ValueError):
            return standing == "" or float(flag.value) < float(standing)
    return record.in_batches


def _remembered(record: Record, declared: bool) -> dict[str, Choice]:
    """Without what came from the file in force, which speaks for itself: a value goes when its line goes.

    A run that cannot see that file, as from another directory, keeps its values.
    """
    path = config_path().resolve()

    def is_in_force(file: str) -> bool:
        has_moved = declared and not os.path.exists(file)  # noqa: PTH110 - Path.exists can raise
        return has_moved or (file == str(path) and path.exists())

    return {
        name: choice
        for name, choice in record.settings.items()
        # Another release may have remembered settings that this one does not have.
        if name in Settings.model_fields
        and name not in ONE_RUN
        and (record.in_batches or name not in ONE_BUILD)
        and not (choice.file and is_in_force(choice.file))
    }


def _next_record(
    record: Record, choices: Mapping[str, Choice], origins: Mapping[str, str], settings: Settings
) -> Record:
    values = settings.model_dump(mode="json")
    in_batches = record.in_batches or bool(settings.batched_models)
    kept = {
        name: choice if choice.value == "" else choice.model_copy(update={"value": values[name]})
        for name, choice in choices.items()
        if name not in ONE_RUN and (in_batches or name not in ONE_BUILD)
    }
    # Naming another model than the published one is a new choice, of its endpoint too.
    named = values["model"] if origins.get("model") == GIVEN else None
    is_new = record.published and record.value("model") not in (None, named)
    return Record(
        settings=kept,
        endpoints={model: url for model, url in record.endpoints.items() if not (is_new and model == named)},
        key_endpoints=record.key_endpoints,
        published=record.published and kept == record.settings,
        in_batches=in_batches,
    )


def _explain(error: ValidationError, origins: Mapping[str, str]) -> str:
    problem = error.errors()[0]
    message = problem["msg"].removeprefix("Value error, ")
    if not problem["loc"]:
        return "The settings conflict: " + str(problem.get("ctx", {}).get("error", message)) + "."
    name, origin = ".".join(map(str, problem["loc"])).removesuffix(".[key]"), origins[str(problem["loc"][0])]
    return f"Setting {name} = {problem['input']!r}, from {origin}: {message}."


def _check_known(name: str, origin: str) -> None:
    if name not in Settings.model_fields:
        close = difflib.get_close_matches(name, Settings.model_fields, n=1)
        hint = f"Did you mean {close[0]}?" if close else "docs/reference.md lists the settings."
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
    except (OSError, tomllib.TOMLDecodeError) as error:
        raise UsageError(f"Cannot read {path}: {error}.") from None
    collections = shared.pop("collections", {})
    if not isinstance(collections, dict) or not all(isinstance(own, dict) for own in collections.values()):
        raise UsageError(f"In {path}, declare each collection as a [collections.NAME] table.")
    folder = path.absolute().parent
    return _anchored(shared, folder), {name: _anchored(own, folder) for name, own in collections.items()}
