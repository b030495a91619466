"""What the shards need of the overrides file. Only the driver can read it."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

from graphrag_assets.context.context import Context
from graphrag_assets.graph.resolution.overrides import Overrides, read_overrides
from graphrag_assets.graph.vocabulary.lookup import Lookup
from graphrag_assets.nlp.normalise import comparable
from graphrag_assets.store.snapshot import Stored
from graphrag_assets.tables import content_id

Tables = Mapping[str, Stored]


def for_entity_mentions(tables: Tables, context: Context) -> dict[str, Any]:
    return {"glossary": read_overrides(context.settings.overrides).glossary}


def for_relationship_mentions(tables: Tables, context: Context) -> dict[str, Any]:
    """`dropped` has each entry of `drop_relationships`, in words, with its relationship's id."""
    overrides = read_overrides(context.settings.overrides)
    dropped = {}
    if pairs := overrides.drop_relationships:
        entity = _finder(tables, (name for pair in pairs for name in pair), overrides)
        for one, other in pairs:
            dropped[f"{one!r} with {other!r}"] = content_id(*sorted((entity(one) or "", entity(other) or "")))
        context.diagnostics.notes["dropped_relationships"] = dict.fromkeys(dropped, 0)
    return {"glossary": overrides.glossary, "dropped": dropped}


def for_entities(tables: Tables, context: Context) -> dict[str, Any]:
    """`stated` has, by entity id, the `type`, `description` and `aliases` that the user gives."""
    overrides = read_overrides(context.settings.overrides)
    stated: dict[str, dict[str, Any]] = {}
    if names := [*(entry.term for entry in overrides.glossary), *dict(overrides.retype)]:
        entity = _finder(tables, names, overrides)
        for entry in overrides.glossary:
            if id_ := entity(entry.term):
                stated[id_] = {"type": entry.type, "description": entry.description, "aliases": entry.names}
        for name, kind in overrides.retype:
            if id_ := entity(name):
                stated.setdefault(id_, {})["type"] = kind
    return {"stated": stated}


def _finder(tables: Tables, names: Iterable[str], overrides: Overrides) -> Callable[[str], str | None]:
    """An entity's id, by its name from before `rename` or after it."""
    titles = {comparable(name): title for name, title in overrides.rename}
    aliases = tables["entity_aliases"].read(["name", "entity_id", "title"])
    lookup = Lookup(aliases, [*names, *titles.values()], overrides)
    return lambda name: lookup.entity(titles.get(comparable(name), name))
