"""Our messages as Dagster shows them: their fixes name run config, and they hold no text of the documents.

`prune` and `drop` cannot erase Dagster's history. Our messages put other people's words, such as a cell, a
name or a server's reply, in quotes or in parentheses. Unless `previews` is on, Dagster does not get those.
"""

import re
from collections.abc import Callable, Iterable, Mapping
from functools import lru_cache
from pathlib import Path
from typing import Any

from graphrag_assets.advice import Advice
from graphrag_assets.assets.run_config import resource_of
from graphrag_assets.indexing.build import Build
from graphrag_assets.settings import GIVEN, Settings

ResourceKey = Callable[[str], str]
"""From a resource's plain name, such as `build`, to its key in these definitions."""
TRIGGER_TAG = "graphrag/triggered"
"""On the runs that `trigger` launched, whose messages are read on a command line."""
_ADVICE = re.compile(rf"(?:{'|'.join(map(re.escape, Advice))})(?!\w)")
_FLAG = re.compile(
    r"""(?<![^\s(`])(?P<verb>[Pp]ass\ )?(?P<command>`index\ )?
    --(?: set\ (?P<assigned>\w+)=(?P<value>(?:[^\s`]*[^\s`.,;)])?) | (?P<no>no-)?(?P<flag>[a-z][a-z-]*) )
    (?![\w-])(?(command)`)""",
    re.VERBOSE,
)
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
    places: dict[str, str] = {}

    def reword(found: re.Match[str]) -> str:
        name = found["assigned"] or found["flag"].replace("-", "_")
        if name not in Settings.model_fields:
            return found[0]
        places[name] = f"{name} goes under resources > {key(resource_of(name))} > config"
        verb = {"Pass ": "Set ", "pass ": "set "}.get(found["verb"], "")
        if Settings.model_fields[name].annotation is bool and not found["assigned"]:
            name += ": false" if found["no"] else ": true"
        elif found["assigned"] or found["no"]:
            name += ": " + (found["value"] or '""')
        return f"{verb}{'with ' if found['command'] else ''}`{name}`"

    message = _reworded(message, reword)
    return (
        f"{message.removesuffix('.')}. In the run config, {'; '.join(places.values())}."
        if places
        else message
    )


def in_keyword_terms(message: str) -> str:
    def reword(found: re.Match[str]) -> str:
        name = found["assigned"] or found["flag"].replace("-", "_")
        if name not in (*Settings.model_fields, "store", "collection"):
            return found[0]
        field = Settings.model_fields.get(name)
        if found["value"] in ("true", "false"):
            value = found["value"].title()
        elif found["assigned"]:
            value = found["value"] if found["value"].isdecimal() else repr(found["value"])
        elif field and field.annotation is bool:
            value = str(not found["no"])
        else:
            value = "''" if found["no"] else "..."
        return f"{found['verb'] or ''}{'with ' if found['command'] else ''}`{name}={value}`"

    return _reworded(message, reword).replace(GIVEN, "the keywords of build()")


def _reworded(message: str, reword: Callable[[re.Match[str]], str]) -> str:
    """Only within our own advice, so that users' text stays as it is."""
    return _ADVICE.sub(lambda advice: _FLAG.sub(reword, advice[0]), message)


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
