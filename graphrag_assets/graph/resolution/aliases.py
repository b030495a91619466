"""The table of aliases, from the overrides, the rules and the model's verdicts, in that order."""

from dataclasses import replace

import polars as pl

from graphrag_assets.context.context import Context
from graphrag_assets.graph.extraction.local.mentions import MAIN
from graphrag_assets.graph.extraction.local.ordinary_words import ordinary_words
from graphrag_assets.graph.resolution.candidates import candidate_groups
from graphrag_assets.graph.resolution.look_alikes import look_alikes
from graphrag_assets.graph.resolution.name_groups import NameGroups
from graphrag_assets.graph.resolution.overrides import Overrides, read_overrides
from graphrag_assets.graph.resolution.rules import Links, apply_rules
from graphrag_assets.graph.resolution.short_forms import UNTYPED
from graphrag_assets.graph.resolution.verdicts import Candidate, same_things
from graphrag_assets.tables import ENTITY_ALIASES, content_id

_USE = ["document_id", "key"]
_JUDGED = "model: judged to be the same"


def resolve_names(
    mentions: pl.DataFrame,
    name_embeddings: pl.DataFrame,
    context: Context,
    text_units: pl.DataFrame | None = None,
) -> pl.DataFrame:
    """One row per spelling of a name in a document. The result does not depend on the order of any rows.

    Given the text units, the local method leaves out the words that they show to be no names, as discards.
    """
    named = mentions.filter(pl.col("target").is_null())
    overrides = replace(
        read_overrides(context.settings.overrides), look_alikes=look_alikes(named, text_units)
    )
    has_model = bool(context.settings.model)
    named = _keyed(named, overrides).with_columns(
        pl.col("type").fill_null(UNTYPED).str.to_lowercase(),
        pl.col("description").fill_null(""),
        is_main=pl.col("strength").eq_missing(MAIN) & (not has_model),
    )
    usages = _usages(_votes(named))
    _warn_of_unknown(overrides, usages, context)
    pinned = {overrides.key(name) for names in overrides.merge for name in names}
    if text_units is not None and not has_model:
        listed = sorted(pinned.union(*overrides.apart_keys(overrides.apart + overrides.look_alikes)))
        dropped = ordinary_words(usages.filter(~pl.col("key").is_in(listed)), text_units)
        for document_id, name, reason in dropped.sort("document_id", "name").iter_rows():
            context.diagnostics.discard(name, document_id, reason)
        gone = _keyed(dropped, overrides)
        named, usages = (
            frame.join(gone, on=_USE, how="anti", maintain_order="left") for frame in (named, usages)
        )
    groups = NameGroups(overrides)
    links = apply_rules(usages, groups, pinned)
    if has_model:
        _ask_model(_unlinked(usages, links), name_embeddings, overrides, groups, context)
    return _aliases(named, usages, links, groups, overrides)


def _warn_of_unknown(overrides: Overrides, usages: pl.DataFrame, context: Context) -> None:
    listed = {overrides.key(name): name for names in overrides.merge + overrides.apart for name in names}
    found = set(usages.filter(pl.col("key").is_in(list(listed)))["key"])
    if unknown := [name for key, name in listed.items() if key not in found]:
        more = f" and {len(unknown) - 3:,} more" if len(unknown) > 3 else ""
        context.diagnostics.warn(
            f"The overrides name {', '.join(map(repr, unknown[:3]))}{more}, which no document yields. "
            "Check the spelling against the entity_aliases view."
        )


def _keyed(frame: pl.DataFrame, overrides: Overrides) -> pl.DataFrame:
    names = frame["name"].unique()
    keys = pl.Series("key", [overrides.key(name) for name in names], dtype=pl.String)
    return frame.join(pl.DataFrame([names, keys]).filter(pl.col("key") != ""), on="name")


def _votes(named: pl.DataFrame) -> pl.DataFrame:
    """A text unit counts once for a key, in however many ways it spells it."""
    name, unit = pl.col("name"), pl.col("text_unit_id")
    is_alone = unit.is_null() | ~pl.struct(unit, "key").is_duplicated()
    ranked = named.filter(~is_alone).sort(
        ~pl.col("is_main"), name == name.str.to_uppercase(), -name.str.len_chars().cast(pl.Int64), name
    )
    return pl.concat([named.filter(is_alone), ranked.unique(["text_unit_id", "key"], keep="first")])


def _commonest(frame: pl.DataFrame, by: list[str], column: str, last: pl.Expr) -> pl.DataFrame:
    """The most frequent value in each group; one for which `last` holds only if there is no other."""
    counted = frame.group_by(*by, column).len()
    ranked = counted.sort(last, "len", column, descending=[False, True, False])
    return ranked.unique(by, keep="first").drop("len")


def _spellings(frame: pl.DataFrame, by: list[str]) -> pl.DataFrame:
    name = pl.col("name")
    is_shouted = (name == name.str.to_uppercase()) & name.str.contains(r"\p{Lu}{6}|\p{Lu}{2} \p{Lu}{2}")
    return _commonest(frame, by, "name", is_shouted | name.str.contains(r"_|['’]s$"))


def _usages(named: pl.DataFrame) -> pl.DataFrame:
    """One row per key in a document, with its usual spelling and type and one of its descriptions."""
    description = pl.col("description")
    # A description that may define an acronym or another name comes first.
    defines = description.str.contains(r"\( ?\p{Lu}\S*\p{Lu}|known as")
    counted = (
        named.sort(~defines, description == "", description)
        .group_by(_USE)
        .agg(pl.col("is_main").any(), count=pl.len(), context=description.first())
    )
    types = _commonest(named, _USE, "type", pl.col("type") == UNTYPED)
    return counted.join(_spellings(named, _USE), on=_USE).join(types, on=_USE).sort(_USE)


def _link_table(links: Links) -> pl.DataFrame:
    columns = dict.fromkeys([*_USE, "target", "link_reason"], pl.String)
    return pl.DataFrame([(*use, *link) for use, link in links.items()], schema=columns, orient="row")


def _unlinked(usages: pl.DataFrame, links: Links) -> pl.DataFrame:
    return usages.join(_link_table(links), on=_USE, how="anti")


def _canonical_keys(usages: pl.DataFrame, groups: NameGroups, overrides: Overrides) -> dict[str, str]:
    """The key that names each group, by its root.

    It is the one that the user listed first, else a document's title, else the one in most documents: so
    the large entities, whose ids matter most, keep them as documents come and go.
    """
    order: dict[str, int] = {}
    for names in overrides.merge:
        for name in names:
            order.setdefault(overrides.key(name), len(order))
    merged = usages.filter(pl.col("key").is_in(list(groups.links)))
    ranked = merged.group_by("key").agg(pl.col("is_main").any(), pl.len()).rows()
    ranked.sort(key=lambda row: (order.get(row[0], len(order)), -row[1], -row[2], -len(row[0]), row[0]))
    canonical: dict[str, str] = {}
    for key, *_ in ranked:
        canonical.setdefault(groups.root(key), key)
    return canonical


def _ask_model(
    usages: pl.DataFrame,
    name_embeddings: pl.DataFrame,
    overrides: Overrides,
    groups: NameGroups,
    context: Context,
) -> None:
    settled = _repeat_earlier_verdicts(usages, overrides, groups, context)
    canonical = _canonical_keys(usages, groups, overrides)
    spellings = _spellings(usages, ["key"]).iter_rows()
    names = {key: name for key, name in spellings if canonical.get(groups.root(key), key) == key}
    rows = _keyed(name_embeddings.select("name").with_row_index(), overrides).sort("key", "name")
    rows = rows.filter(pl.col("key").is_in(list(names)), pl.col("key").is_first_distinct())
    embedded = pl.DataFrame([rows["key"], name_embeddings["vector"].gather(rows["index"])])
    found = [g for g in candidate_groups(names, embedded, groups.may_join) if not settled.issuperset(g)]

    asked = usages.filter(pl.col("key").is_in([key for group in found for key in group]))
    best: dict[str, tuple[bool, str, str, str]] = {}
    for key, kind, told in asked.select("key", "type", "context").iter_rows():
        # The least hash: a new document seldom displaces it, so the job stays the same and is not paid again.
        choice = (not told, content_id(told), kind, told)
        best[key] = min(best.get(key, choice), choice)
    candidates = {key: Candidate(names[key], kind, told) for key, (_, _, kind, told) in best.items()}
    for first, *others in same_things(found, candidates, context):
        for key in others:
            groups.join(first, key, _JUDGED)


def _repeat_earlier_verdicts(
    usages: pl.DataFrame, overrides: Overrides, groups: NameGroups, context: Context
) -> set[str]:
    """Merge again what the model merged for an earlier release. Gives the keys that it had before it."""
    if not context.kept:
        return set()
    known = set(usages["key"])
    for name, title in (
        context.kept.rows.filter(reason=_JUDGED).select("name", "title").unique().sort("name").rows()
    ):
        if known.issuperset(keys := (overrides.key(title), overrides.key(name))):
            groups.join(*keys, _JUDGED)
    return set(map(overrides.key, context.kept.ids))


def _aliases(
    named: pl.DataFrame, usages: pl.DataFrame, links: Links, groups: NameGroups, overrides: Overrides
) -> pl.DataFrame:
    canonical = _canonical_keys(usages, groups, overrides)
    reasons = {key: reason for chosen in canonical.values() for key, reason in groups.reasons(chosen).items()}
    titles = dict(_spellings(_votes(named), ["key"]).iter_rows())
    rows = []
    for document_id, name, key in named.select("document_id", "name", "key").unique().iter_rows():
        target, reason = links.get((document_id, key), (key, reasons.get(key)))
        while (document_id, target) in links:
            target = links[document_id, target][0]
        entity = canonical.get(groups.root(target), target)
        if entity == key:
            reason = None if name == titles[entity] else "rule: the same normalised name"
        rows.append((document_id, name, content_id(entity), titles[entity], reason))
    return pl.DataFrame(rows, schema=ENTITY_ALIASES.schema, orient="row").sort("document_id", "name")
