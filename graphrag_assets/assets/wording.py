"""Advice names flags. A reader in Dagster's UI is given run config, and one in Python keywords."""

import re
from collections.abc import Callable, Mapping

from graphrag_assets.advice import Advice
from graphrag_assets.assets.run_config import resource_of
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
