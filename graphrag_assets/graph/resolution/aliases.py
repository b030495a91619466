"""The table of aliases, from the overrides, the rules and the model's verdicts, in that order."""

from collections.abc import Collection
from dataclasses import replace
from functools import partial

import polars as pl

from graphrag_assets.context.context import Context
from graphrag_assets.context.kept import Kept
from graphrag_assets.graph.resolution.known_names import with_known_names
from graphrag_assets.graph.resolution.neighbours import NameVectors
from graphrag_assets.graph.resolution.overrides import Overrides, read_overrides
from graphrag_assets.graph.resolution.rules import Links, NameGroups, apply_rules, join_variants
from graphrag_assets.graph.resolution.senses import find_namesakes, in_doubt
from graphrag_assets.graph.resolution.usages import (
    USE,
    apart_by_case,
    keyed,
    look_alikes,
    named_rows,
    passages_with_look_alikes,
    spellings,
    usages_of,
    votes,
)
from graphrag_assets.graph.resolution.verdicts import join_by_model, repeat_earlier_merges
from graphrag_assets.graph.vocabulary.corrections import corrected
from graphrag_assets.nlp.extraction.corpus_checks import (
    CONCEPT,
    ordinary_words,
    plural_concepts,
    singulars,
    unsupported_concepts,
)
from graphrag_assets.nlp.normalise import name_key
from graphrag_assets.store.shards import Sharded, positions_of, split
from graphrag_assets.store.snapshot import Stored
from graphrag_assets.tables import ENTITY_ALIASES, content_id

_ROW = ["document_id", "name"]
# All that is needed of the mentions once the names are joined.
_OF_SENSES = [*_ROW, "key", "type", "description", "definition", "is_main", "is_imported"]
# Bytes of mentions whose names are read in a CPU second.
_PACE = 3e6


def resolve_names(
    mentions: pl.DataFrame,
    name_embeddings: pl.DataFrame,
    context: Context,
    text_units: pl.DataFrame | None = None,
) -> pl.DataFrame:
    """One row per spelling of a name in a document. The result does not depend on the order of any rows.

    Given the text units, the local method leaves out the words that they show to be no names, as discards.
    """
    named = named_rows(mentions, bool(context.settings.model))
    return _resolved(named, NameVectors.of(name_embeddings), context, text_units)


def _resolved(
    named: pl.DataFrame, vectors: NameVectors, context: Context, text_units: pl.DataFrame | None
) -> pl.DataFrame:
    has_model = bool(context.settings.model)
    own = read_overrides(context.settings.overrides)
    overrides = replace(
        own, apart=own.apart + apart_by_case(named, own), look_alikes=look_alikes(named, text_units)
    )
    named = keyed(named, overrides)
    pinned = {overrides.key(name) for names in overrides.merge for name in names}
    protected = pinned.union(
        named.filter("is_imported")["key"], *overrides.apart_keys(overrides.apart + overrides.look_alikes)
    )
    is_open = ~pl.col("key").is_in(list(protected))
    if not has_model:
        weak = _discarded(unsupported_concepts(named.filter(is_open)), context)
        named = named.join(weak, on=_ROW, how="anti")
    voted = votes(named)
    usages = usages_of(voted)
    if text_units is not None and not (has_model or context.settings.name_extractor):
        words = _discarded(ordinary_words(usages.filter(is_open), text_units), context)
        gone = named.join(words, on=_ROW, how="semi")
        named, voted, usages = (
            frame.join(gone, on=USE, how="anti", maintain_order="left") for frame in (named, voted, usages)
        )
    # Only a node that an imported graph gave an id of its own has a weight.
    groups = NameGroups(overrides, named.drop_nulls("weight")["key"])
    if not has_model:
        for singular, plural in plural_concepts(usages):
            groups.join(singular, plural, "rule: singular and plural")
    listings = set(named.filter("is_row")["document_id"])
    join_variants(usages, groups)
    if has_model:
        repeat_earlier_merges(usages, overrides, groups, context.kept)
        heads = _canonical_keys(usages, groups, overrides, context.kept)
        found = join_by_model(named, usages, vectors, overrides, groups, heads, pinned, listings, context)
    else:
        found = apply_rules(usages, groups, pinned, listings, context.driver.memos)
    links = _link_table(found)
    canonical = _canonical_keys(usages, groups, overrides, context.kept)
    titles = spellings(voted, ["key"]).select(entity="key", title="name")
    del voted, usages
    named = _with_entities(named.select(_OF_SENSES), titles, links, groups, canonical)
    aliases = _aliases(named, find_namesakes(_open_to_senses(named, pinned, context), context))
    if not context.kept:
        return aliases
    listed = [overrides.key(name) for names in own.merge + own.apart for name in names]
    overridden = named.filter(pl.col("key").is_in(listed))["name"].unique().to_list()
    return as_resolved_earlier(aliases, context.kept.rows, overridden)


def _discarded(dropped: pl.DataFrame, context: Context) -> pl.DataFrame:
    for document_id, name, reason in dropped.sort(_ROW).iter_rows():
        context.diagnostics.discard(name, document_id, reason)
    return dropped


def _link_table(links: Links) -> pl.DataFrame:
    """Each link, followed to its end."""
    rows = []
    for (document_id, key), (target, reason) in links.items():
        while (document_id, target) in links:
            target = links[document_id, target][0]
        rows.append((document_id, key, target, reason))
    return pl.DataFrame(rows, schema=dict.fromkeys([*USE, "meant", "link_reason"], pl.String), orient="row")


def _canonical_keys(
    usages: pl.DataFrame, groups: NameGroups, overrides: Overrides, kept: Kept
) -> dict[str, str]:
    """The key that names each group, by its root.

    It is the one that the user listed first, else one that named an earlier release's entity, else a
    document's title, else the one in most documents: so the large entities, whose ids matter most, keep
    them as documents come and go.
    """
    order: dict[str, int] = {}
    for names in overrides.merge:
        for name in names:
            order.setdefault(overrides.key(name), len(order))
    merged = usages.filter(pl.col("key").is_in(list(groups.links)))
    ranked = merged.group_by("key").agg(pl.col("is_main").any(), pl.len()).rows()
    plurals = {key for key in groups.links if groups.root(key) in map(groups.root, singulars(key))}
    ranked.sort(key=lambda row: (-row[1], row[0] in plurals, -row[2], -len(row[0]), row[0]))
    earlier = set(kept.rows["entity_id"].unique()) if kept else set()
    ranked.sort(key=lambda row: (order.get(row[0], len(order)), content_id(row[0]) not in earlier))
    canonical: dict[str, str] = {}
    for key, *_ in ranked:
        canonical.setdefault(groups.root(key), key)
    return canonical


def _with_entities(
    named: pl.DataFrame,
    titles: pl.DataFrame,
    links: pl.DataFrame,
    groups: NameGroups,
    canonical: dict[str, str],
) -> pl.DataFrame:
    """The mentions, each with the key of its `entity`, that one's `title`, and the `reason`."""
    reasons = {key: reason for chosen in canonical.values() for key, reason in groups.reasons(chosen).items()}
    heads = {key: canonical.get(groups.root(key), key) for key in groups.links}
    key, meant = pl.col("key"), pl.coalesce("meant", "key")
    reason = (
        pl.when(pl.col("entity") != key)
        .then(pl.coalesce("link_reason", key.replace_strict(reasons, default=None, return_dtype=pl.String)))
        .when(pl.col("name") != pl.col("title"))
        .then(pl.lit("rule: the same normalised name"))
    )
    # A join would copy every column.
    return (
        named.hstack(named.select(USE).join(links, on=USE, how="left", maintain_order="left").drop(USE))
        .with_columns(entity=meant.replace_strict(heads, default=meant, return_dtype=pl.String))
        .with_columns(title=pl.col("entity").replace_strict(*titles, default=None, return_dtype=pl.String))
        .drop_nulls("title")
        .with_columns(reason=reason)
    )


def _open_to_senses(named: pl.DataFrame, pinned: set[str], context: Context) -> pl.DataFrame:
    """The mentions that may be of a namesake, each with the `topic` of its document."""
    is_settled = pl.col("key").is_in(list(pinned)) | pl.col("name").is_in(context.kept.ids.implode())
    is_term = (pl.col("type") == CONCEPT) & (not context.settings.model)
    topics = named.filter("is_main").group_by("document_id").agg(topic=pl.col("name").min())
    named = in_doubt(named, bool(context.settings.model))
    return (
        named.join(named.filter(is_settled), on="entity", how="anti")
        .join(named.filter("is_imported"), on=["entity", "document_id"], how="anti")
        .filter(~is_term)
        .join(topics, on="document_id", how="left")
    )


def _aliases(named: pl.DataFrame, namesakes: pl.DataFrame) -> pl.DataFrame:
    """A namesake's key is that of its title, so it is one with any entity that already has that name."""
    rows = named.select(*_ROW, "entity", "title", "reason").unique(_ROW)
    keys = {title: name_key(title) for title in namesakes["sense_title"].unique()}
    titles = dict(rows.filter(pl.col("entity").is_in(list(keys.values()))).select("entity", "title").rows())
    own = pl.col("sense_title").replace_strict(keys, default=None, return_dtype=pl.String)
    namesakes = namesakes.with_columns(sense=own).with_columns(
        sense_title=pl.col("sense").replace_strict(
            titles, default=pl.col("sense_title").min().over("sense"), return_dtype=pl.String
        )
    )
    rows = rows.join(namesakes, on=["entity", "document_id"], how="left").select(
        *_ROW,
        entity=pl.coalesce("sense", "entity"),
        title=pl.coalesce("sense_title", "title"),
        reason=pl.coalesce("sense_reason", "reason"),
    )
    entities = rows["entity"].unique()
    ids = pl.DataFrame([entities, pl.Series("entity_id", list(map(content_id, entities)), dtype=pl.String)])
    return ENTITY_ALIASES.conform(rows.join(ids, on="entity")).sort(_ROW)


def stored_named_rows(mentions: Stored, context: Context, columns: list[str] | None = None) -> pl.DataFrame:
    step = partial(named_rows, has_model=bool(context.settings.model))
    return context.driver.memos.of_parts(step, mentions, mentions.schema, _PACE, only=columns)


def resolve_stored(
    mentions: Stored, name_embeddings: Stored, text_units: Stored, context: Context
) -> Sharded:
    named = stored_named_rows(mentions, context)
    vectors = NameVectors.stored(name_embeddings, context.driver.memos)
    all_units = text_units
    if context.settings.model:
        text_units = text_units.of_documents(passages_with_look_alikes(named)["document_id"])
    texts = text_units.read(["id", "document_id", "text"])
    aliases = with_known_names(_resolved(named, vectors, context, texts), named, texts, context)
    aliases = corrected(aliases, all_units, context)
    return split(aliases, positions_of(aliases["document_id"]), mentions.names)


def as_resolved_earlier(
    aliases: pl.DataFrame, earlier: pl.DataFrame, listed: Collection[str]
) -> pl.DataFrame:
    """Today's aliases, with the earlier rows that still hold. `listed` are the names in the overrides.

    A row gives way to an override, to a name that is new in its document, and when its entity's name is gone.
    """
    then = earlier.select(*_ROW, old_id="entity_id", old_title="title", old_reason="reason")
    rows = aliases.join(then, on=_ROW, how="left", maintain_order="left")
    name, old_id, old_title = map(pl.col, ("name", "old_id", "old_title"))
    is_overridden = name.is_in(list(listed)) | pl.col("old_reason").fill_null("").str.starts_with("override:")
    is_named = (name == old_title) | old_title.str.starts_with(name + " (")
    holds = (
        old_id.is_not_null().all().over("document_id", "entity_id")
        & ~is_overridden.any().over("entity_id")
        & ~is_overridden.any().over("old_id")
        & is_named.any().over("old_id")
    )
    rows = rows.with_columns(holds=holds).with_columns(
        pl.when("holds").then(old).otherwise(new).alias(new)
        for new, old in (("entity_id", "old_id"), ("reason", "old_reason"))
    )
    title = pl.when("holds").then(old_title).min().over("entity_id")
    return rows.with_columns(title=pl.coalesce(title, "title")).select(aliases.columns)
