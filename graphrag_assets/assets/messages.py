"""Our messages as Dagster shows them: their fixes name run config, and they hold no text of the documents.

`prune` and `drop` cannot erase Dagster's history. Our messages put other people's words, such as a cell, a
name or a server's reply, in quotes or in parentheses. Unless `previews` is on, Dagster does not get those.
"""

import re
from collections.abc import Callable, Iterable, Mapping
from functools import lru_cache
from pathlib import Path
from typing import Any

from graphrag_assets.assets.run_config import TRIGGER_TAG, resource_of
from graphrag_assets.errors import Option, worded
from graphrag_assets.indexing.build import Build
from graphrag_assets.settings import Settings

ResourceKey = Callable[[str], str]
"""From a resource's plain name, such as `build`, to its key in these definitions."""
_QUOTATION = r"""
    (?<!\w)(?P<quote>['"]) (?:\\.|(?!(?P=quote)).)+ (?P=quote)?
    # A line number and a pointer to a setting are ours. So is an HTTP status, though not what follows it.
    | \( (?!(?:line\ \d+|see\ \w+)\)) (?P<status>\d{3}:\ )? (?:.*\)|.*)
"""
_TEXTLESS_NOTES = ("documents", "other_files", "seen_poorly", "embedding_model", "embedder_fingerprint")
_WHERE_TO_READ = "Quoted text is left out of Dagster. The command `graphrag-assets index` prints it."


def for_reader(message: str, tags: Mapping[str, str], key: ResourceKey) -> str:
    """For whoever launched the run that has these tags."""
    return message if TRIGGER_TAG in tags else in_run_config_terms(message, key)


def in_run_config_terms(message: str, key: ResourceKey = str) -> str:
    """Its fixes name settings as YAML, and a last sentence says which resource takes each."""
    places: dict[str, str] = {}

    def as_run_config(option: Option) -> str | None:
        name, value = option
        if name == "store":
            return f"`path` under resources > {key(name)} > config"
        if name not in Settings.model_fields:
            return None
        places[name] = f"{name} goes under resources > {key(resource_of(name))} > config"
        written = str(value).lower() if isinstance(value, bool) else value or "''"
        return f"`{name}`" if value is None else f"`{name}: {written}`"

    text = worded(message, as_run_config)
    return f"{text.removesuffix('.')}. In the run config, {'; '.join(places.values())}." if places else text


def without_quotations(message: str, kept: Iterable[str] = ()) -> str:
    """`kept` are names that stay, whether they are quoted or have quotes or parentheses of their own."""
    names = [form for name in kept for form in (repr(name), name) if name and form in message]
    known = "|".join(map(re.escape, sorted(names, key=len, reverse=True))) or "(?!)"

    def shortened(found: re.Match[str]) -> str:
        if found["kept"]:
            return found[0]
        return "'…'" if found["quote"] else f"({found['status'] or ''}…)"

    return re.sub(rf"(?P<kept>{known}|'')|(?sx:{_QUOTATION})", shortened, message)


def redacted(message: str, build: Build) -> str:
    if build.settings.previews or without_quotations(message) == message:
        return message
    values = [value for value in build.settings.model_dump(mode="json").values() if isinstance(value, str)]
    files = _file_names(build.settings.source, build.run_id) if build.settings.source else []
    return without_quotations(message, [build.collection.name, build.store.location, *values, *files])


def redacted_with_hint(message: str, build: Build) -> str:
    """For a warning or an error, which says where to read the rest."""
    shown = redacted(message, build)
    return shown if shown == message else f"{shown}\n{_WHERE_TO_READ}"


def redacted_notes(notes: Mapping[str, Any], build: Build) -> dict[str, Any]:
    """Any note but a number may hold text, as a proposed domain does."""
    return {
        name: note
        for name, note in notes.items()
        if build.settings.previews or isinstance(note, int | float) or name in _TEXTLESS_NOTES
    }


@lru_cache(maxsize=1)
def _file_names(source: Path, run_id: str) -> list[str]:
    """The source's files, read or not. They are listed once in a run."""
    return [source.name, *(file.relative_to(source).as_posix() for file in source.rglob("*"))]
