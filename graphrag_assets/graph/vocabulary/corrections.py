"""The overrides as the stages apply them: names are dropped or retitled, and idle entries get a warning."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import Any

import polars as pl

from graphrag_assets.context.context import Context
from graphrag_assets.graph.resolution.overrides import Lookup, Overrides, read_overrides
from graphrag_assets.graph.vocabulary.glossary import with_glossary
from graphrag_assets.nlp.normalise import comparable, name_key
from graphrag_assets.settings import Settings
from graphrag_assets.store.snapshot import Stored
from graphrag_assets.tables import content_id

_DROPPED = "override: listed under drop"

Tables = Mapping[str, Stored]


def corrected(resolved: pl.DataFrame, text_units: Stored, context: Context) -> pl.DataFrame:
    overrides = read_overrides(context.settings.overrides)
    # The file says anew what is dropped.
    context.kept = replace(context.kept, discards=context.kept.discards.filter(pl.col("reason") != _DROPPED))
    if overrides == Overrides():
        return resolved
    aliases = _with_merge_titles(resolved, overrides)
    if overrides.glossary:
        aliases = with_glossary(aliases, text_units.batches(), overrides)
        _withdraw_discards(aliases.join(resolved, on=["document_id", "name"], how="anti"), context)
    lookup = Lookup(aliases, _listed(overrides), overrides)
    _warn(overrides, lookup, context)
    aliases = _renamed(_without_dropped(aliases, overrides, lookup, context), overrides, lookup)
    _forget_verdicts(resolved, aliases, context)
    return aliases.sort("document_id", "name")


def _listed(overrides: Overrides) -> list[str]:
    lists = (*overrides.merge, *overrides.apart, *overrides.rename, overrides.drop)
    terms = (entry.term for entry in overrides.glossary)
    return [*(name for names in lists for name in names), *terms, *dict(overrides.retype)]


def _warn(overrides: Overrides, lookup: Lookup, context: Context) -> None:
    new_titles = {comparable(title) for _, title in overrides.rename}
    # The first name of a merge is its title, which the text need not have.
    merged = [name for names in overrides.merge for name in names[1:]]
    corrections = {
        "drop": list(overrides.drop),
        "rename": list(dict(overrides.rename)),
        "retype": [name for name, _ in overrides.retype if comparable(name) not in new_titles],
    }
    entries = corrections | {
        "merge": merged,
        "apart": [name for names in overrides.apart for name in names],
        "glossary": [entry.term for entry in overrides.glossary],
    }
    for key, names in entries.items():
        if unknown := [name for name in names if not lookup.entities(name)]:
            context.diagnostics.warn(unmatched(key, map(repr, unknown), "entity_aliases"))
        if key in corrections and (shared := [name for name in names if len(lookup.entities(name)) > 1]):
            context.diagnostics.warn(
                f"In the overrides, {key} is not applied to {listed(map(repr, shared))}: "
                "several entities have that name. Give the title of the one that you mean."
            )


def _with_merge_titles(aliases: pl.DataFrame, overrides: Overrides) -> pl.DataFrame:
    lookup = Lookup(aliases, (name for names in overrides.merge for name in names), overrides)
    titles: dict[str, str] = {}
    for names in overrides.merge:
        if entity_id := next(filter(None, map(lookup.entity, names)), None):
            titles.setdefault(entity_id, names[0])
    return _retitled(aliases, titles, "override: listed under merge")


def _without_dropped(
    aliases: pl.DataFrame, overrides: Overrides, lookup: Lookup, context: Context
) -> pl.DataFrame:
    is_dropped = pl.col("entity_id").is_in(list(filter(None, map(lookup.entity, overrides.drop))))
    for name, document_id in aliases.filter(is_dropped)["name", "document_id"].iter_rows():
        context.diagnostics.discard(name, document_id, _DROPPED)
    return aliases.filter(~is_dropped)


def _renamed(aliases: pl.DataFrame, overrides: Overrides, lookup: Lookup) -> pl.DataFrame:
    """An entity keeps its id, unless it takes the title of another and so joins it."""
    titles = {entity_id: title for name, title in overrides.rename if (entity_id := lookup.entity(name))}
    if not titles:
        return aliases
    others = Lookup(aliases.filter(~pl.col("entity_id").is_in(list(titles))), titles.values(), overrides)
    holders = {comparable(title): min(ids) for title, ids in sorted(others.by_title.items())}
    joins = {id_: holders.setdefault(comparable(title), id_) for id_, title in sorted(titles.items())}
    joined = aliases.with_columns(pl.col("entity_id").replace(joins))
    return _retitled(
        joined, {joins[id_]: title for id_, title in titles.items()}, "override: listed under rename"
    )


def _retitled(aliases: pl.DataFrame, titles: Mapping[str, str], reason: str) -> pl.DataFrame:
    if not titles:
        return aliases
    title = pl.col("entity_id").replace_strict(titles, default=pl.col("title"), return_dtype=pl.String)
    why = pl.when(title == pl.col("title")).then("reason").otherwise(pl.coalesce("reason", pl.lit(reason)))
    return aliases.with_columns(title=title, reason=pl.when(pl.col("name") != title).then(why))


def _withdraw_discards(added: pl.DataFrame, context: Context) -> None:
    """A word that resolution took for no name is one after all, if the glossary has it."""
    uses = set(added["name", "document_id"].iter_rows())
    discards = context.diagnostics.discards
    discards[:] = [row for row in discards if (row["item"], row["document_id"]) not in uses]


def _forget_verdicts(resolved: pl.DataFrame, aliases: pl.DataFrame, context: Context) -> None:
    """Changed rows no longer show what the model merged or told apart, so they are not kept as verdicts."""
    changed = resolved.join(aliases, on=resolved.columns, how="anti", nulls_equal=True)
    groups = resolved.join(changed, on="entity_id", how="semi").group_by("entity_id", "title").agg("name")
    merged = [
        name
        for _, title, names in groups.iter_rows()
        if len(set(map(name_key, [title, *names]))) > 1
        for name in set(names)
    ]
    context.kept = context.kept.without(merged, "name")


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


def listed(entries: Iterable[str]) -> str:
    return ", ".join(dict.fromkeys(entries))


def unmatched(key: str, entries: Iterable[str], view: str) -> str:
    return (
        f"In the overrides, {key} lists {listed(entries)}, which no document yields. "
        f"Check the spelling against the {view} view."
    )


def unmatched_relationships(notes: Mapping[str, Any], rows: int, settings: Settings) -> list[str]:
    idle = [pair for pair, count in notes.get("dropped_relationships", {}).items() if not count]
    return [unmatched("drop_relationships", idle, "relationships")] if idle else []
