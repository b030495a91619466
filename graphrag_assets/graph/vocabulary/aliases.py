"""The table of aliases as the user wants it: with the glossary, less what is dropped, and retitled."""

from collections.abc import Mapping
from dataclasses import replace

import polars as pl

from graphrag_assets.context.context import Context
from graphrag_assets.graph.resolution.overrides import Overrides, read_overrides
from graphrag_assets.graph.vocabulary.glossary import with_glossary
from graphrag_assets.graph.vocabulary.lookup import Lookup
from graphrag_assets.graph.vocabulary.unmatched import listed, unmatched
from graphrag_assets.nlp.normalise import comparable, name_key
from graphrag_assets.store.snapshot import Stored

_DROPPED = "override: listed under drop"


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
