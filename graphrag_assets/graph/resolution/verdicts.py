"""Merging with a model: the rules and the search for similar names only propose, and the model decides."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from copy import deepcopy
from itertools import combinations

import polars as pl

from graphrag_assets.context.context import Context
from graphrag_assets.context.kept import Kept
from graphrag_assets.graph.resolution.candidates import LARGEST_GROUP, candidate_groups, subtitled_pairs
from graphrag_assets.graph.resolution.judging import Candidate, same_things
from graphrag_assets.graph.resolution.neighbours import NameVectors
from graphrag_assets.graph.resolution.overrides import Overrides
from graphrag_assets.graph.resolution.rules import Links, NameGroups, apply_rules
from graphrag_assets.graph.resolution.usages import USE, keyed, spellings
from graphrag_assets.nlp.names.forms import numbers
from graphrag_assets.nlp.names.other_names import DEFINED_ACRONYM

_JUDGED = "model: judged to be the same"
_JUDGED_HERE = "model: judged to be the same in this document"
_STATED = "model: extracted as an alias in this document"
# Stores of formats 1 and 2 have this reason, for a rule that also took ranks off names.
_EARLIER_VARIANT = "rule: differs only by spacing, abbreviation, rank or legal form"
_NOTE = ["name", "type", "context"]

Pair = tuple[str, str]


def join_by_model(
    named: pl.DataFrame,
    usages: pl.DataFrame,
    vectors: NameVectors,
    overrides: Overrides,
    groups: NameGroups,
    canonical: Mapping[str, str],
    pinned: set[str],
    listings: set[str],
    context: Context,
) -> Links:
    """Join the keys that the model takes for one entity, and return those that depend on their document.

    No job rests on another's verdict, so they all go in one round.
    """
    stated = _stated_aliases(named, overrides, pinned)
    trial = deepcopy(groups)
    proposed = apply_rules(_unlinked(usages, stated), trial, pinned, listings, context.driver.memos)
    free = _unlinked(usages, stated | proposed)
    spelt = spellings(free, ["key"])
    names = dict(spelt.iter_rows())

    here = {(key, target) for (_, key), (target, reason) in proposed.items() if reason != DEFINED_ACRONYM}
    by_rule = {(key, other) for key, linked in trial.links.items() for other, _ in linked if key < other}
    subtitled, series = _subtitled(names)
    everywhere = {
        (min(pair), max(pair))
        for pair in (*by_rule, *subtitled, *_aliases_used_elsewhere(stated, names))
        if groups.root(pair[0]) != groups.root(pair[1]) and groups.may_join(*pair)
    }
    joined = [key for key in groups.links if canonical.get(groups.root(key), key) != key]
    similar = candidate_groups(
        _with_rows(spelt.filter(~pl.col("key").is_in(joined)), vectors, overrides),
        vectors,
        lambda one, other: (one, other) not in everywhere and groups.may_join(one, other),
        context.driver.memos,
    )

    earlier = _earlier_entities(context.kept, overrides)
    # An earlier release has settled the names that it knew, and an upgrade must cost nothing.
    agreed = {pair for pair in here if not earlier.get(pair[0], set()).isdisjoint(earlier.get(pair[1], ()))}
    joins = [pair for pair in sorted(everywhere) if len(earlier.get(pair[0], ())) == 1]
    joins = [(one, other) for one, other in joins if earlier[one] == earlier.get(other)]
    pairs = {pair for pair in here if not earlier.keys() >= set(pair)}
    lists = [keys for keys in (*sorted(everywhere), *series, *similar) if not earlier.keys() >= set(keys)]

    asked = usages.filter(pl.col("key").is_in([key for keys in (*pairs, *lists) for key in keys]))
    doubtful = {use: link for use, link in proposed.items() if (use[1], link[0]) in pairs}
    local, usual = _jobs_in_documents(asked, doubtful), _usual_notes(asked, free)
    jobs = [*local.values(), *({key: usual[key] for key in keys} for keys in lists)]
    verdicts = list(same_things(jobs, context))
    judged = {use for use, same in zip(local, verdicts, strict=False) if same}
    joins += _unambiguous(
        [(first, key) for same in verdicts[len(local) :] for first, *others in same for key in others]
    )

    accepted = {
        use: (target, reason if reason == DEFINED_ACRONYM else _JUDGED_HERE)
        for use, (target, reason) in proposed.items()
        if reason == DEFINED_ACRONYM or use in judged or (use[1], target) in agreed
    }
    links = _lent(stated | accepted, groups)
    for one, other in joins:
        groups.join(one, other, _JUDGED)
    return links


def _subtitled(names: Mapping[str, str]) -> tuple[list[Pair], list[list[str]]]:
    """Names with one subtitled form, and names with several, which the model must see side by side."""
    forms: dict[str, list[str]] = defaultdict(list)
    for short, key in sorted(subtitled_pairs(names)):
        forms[short].append(key)
    only = [(short, keys[0]) for short, keys in forms.items() if len(keys) == 1]
    return only, [[short, *keys] for short, keys in forms.items() if 1 < len(keys) < LARGEST_GROUP]


def _unambiguous(judged: Sequence[Pair]) -> list[Pair]:
    """Separate jobs may take `Report` for `Report: 2021` and for `Report: 2022`, and it would chain them."""
    partners: dict[str, list[set[str]]] = defaultdict(list)
    for pair in judged:
        for key, other in (pair, pair[::-1]):
            partners[key].append(set(numbers(other)))
    ambiguous = {
        key
        for key, found in partners.items()
        if any(one - other and other - one for one, other in combinations(found, 2))
    }
    return [pair for pair in judged if ambiguous.isdisjoint(pair)]


def repeat_earlier_merges(usages: pl.DataFrame, overrides: Overrides, groups: NameGroups, kept: Kept) -> None:
    """Merge again what an earlier release merged in the whole collection, and today's rules would not."""
    if not kept:
        return
    known = set(usages["key"])
    merged = kept.rows.filter(pl.col("reason").is_in([_JUDGED, _EARLIER_VARIANT]))
    for name, title, reason in sorted(merged.select("name", "title", "reason").unique().rows()):
        if known.issuperset(keys := (overrides.key(title), overrides.key(name))):
            groups.join(*keys, reason)


def _earlier_entities(kept: Kept, overrides: Overrides) -> dict[str, set[str]]:
    """The ids that an earlier release gave to each key that it knew."""
    entities: dict[str, set[str]] = {overrides.key(name): set() for name in kept.ids}
    for name, entity_id in kept.rows.select("name", "entity_id").unique().iter_rows() if kept else ():
        entities[overrides.key(name)].add(entity_id)
    return entities


def _stated_aliases(named: pl.DataFrame, overrides: Overrides, pinned: set[str]) -> Links:
    """The aliases from extraction that have one meaning in their document."""
    meanings: dict[Pair, set[str]] = defaultdict(set)
    for document_id, key, name in named.drop_nulls("alias_of").select(*USE, "alias_of").iter_rows():
        if key not in pinned and key != overrides.key(name):
            meanings[document_id, key].add(overrides.key(name))
    return {use: (min(targets), _STATED) for use, targets in meanings.items() if len(targets) == 1}


def _aliases_used_elsewhere(stated: Links, names: Mapping[str, str]) -> Iterator[Pair]:
    """An alias with one meaning may have it in other documents too, where it is an entity's name."""
    pairs = {(key, target) for (_, key), (target, _) in stated.items() if key in names}
    meanings: dict[str, list[str]] = defaultdict(list)
    for key, target in pairs:
        meanings[key].append(target)
    return ((key, targets[0]) for key, targets in meanings.items() if len(targets) == 1)


def _lent(links: Links, groups: NameGroups) -> Links:
    """The links that no override forbids, and that close no loop."""
    lent: Links = {}
    for (document_id, key), (target, reason) in sorted(links.items()):
        end = target
        while (document_id, end) in lent:
            end = lent[document_id, end][0]
        if end != key and groups.lend(key, end):
            lent[document_id, key] = target, reason
    return lent


def _unlinked(usages: pl.DataFrame, links: Links) -> pl.DataFrame:
    uses = pl.DataFrame(list(links), schema=dict.fromkeys(USE, pl.String), orient="row")
    return usages.join(uses, on=USE, how="anti", maintain_order="left")


def _with_rows(names: pl.DataFrame, vectors: NameVectors, overrides: Overrides) -> pl.DataFrame:
    """Each key with the `row` of one of its spellings' vectors."""
    rows = keyed(vectors.sketches.select("name", "key").with_row_index("row"), overrides)
    return names.join(rows.sort("name").unique("key", keep="first").drop("name"), on="key", how="left")


def _usual_notes(asked: pl.DataFrame, free: pl.DataFrame) -> dict[str, Candidate]:
    """For each key, one note: if possible from a document where it is not short for another name."""
    unlinked = asked.join(free, on=USE, how="semi")
    rows = pl.concat([unlinked, asked.join(unlinked, on="key", how="anti")])
    first = rows.filter(pl.col("rank") == pl.col("rank").min().over("key")).sort("type", "name")
    chosen = first.unique("key", keep="first").drop("name").join(spellings(rows, ["key"]), on="key")
    return {key: Candidate(*note) for key, *note in chosen.select("key", *_NOTE).iter_rows()}


def _jobs_in_documents(asked: pl.DataFrame, proposed: Links) -> dict[Pair, dict[str, Candidate]]:
    """For each use of a short form, its note and the full name's. Each document may mean someone else."""
    rows = [(*use, target) for use, (target, _) in proposed.items()]
    links = pl.DataFrame(rows, dict.fromkeys([*USE, "target"], pl.String), orient="row")
    notes = asked.select(*USE, note=pl.struct(_NOTE))
    both = links.join(notes, on=USE).join(
        notes.rename({"key": "target"}), on=["document_id", "target"], how="left", suffix="_full"
    )
    # A title may be the full name without being in the short form's document.
    titles = asked.filter(pl.col("key").is_in(both.filter(pl.col("note_full").is_null())["target"].implode()))
    usual = _usual_notes(titles, titles)
    return {
        (document_id, key): {target: Candidate(**full) if full else usual[target], key: Candidate(**note)}
        for document_id, key, target, note, full in both.sort(USE).iter_rows()
        if full or target in usual
    }
