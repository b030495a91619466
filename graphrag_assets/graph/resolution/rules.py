"""The rules over the whole collection, and the groups of names that they and the model join."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from itertools import combinations, groupby

import polars as pl

from graphrag_assets.context.memos import Memos
from graphrag_assets.graph.resolution.overrides import Overrides
from graphrag_assets.nlp.lexicon import GIVEN_NAMES, LEGAL_FORMS, NATIONALITIES, is_common
from graphrag_assets.nlp.names.forms import INCORPORATIONS, PERSON, UNTYPED, Usage, numbers, variant_form
from graphrag_assets.nlp.names.other_names import ACRONYM, DEFINED_ACRONYM, MAY_STATE
from graphrag_assets.nlp.names.short_forms import PERSON_VARIANT, Link, short_forms
from graphrag_assets.nlp.normalise import name_key
from graphrag_assets.nlp.titles import split_qualifier

_MOST_UNEXPLAINED = 10
# Usages that the search for short forms gets through in a CPU second.
_PACE = 3e4

Links = dict[tuple[str, str], Link]
"""What a key means in one document, by document and key, where that is not the key's own group."""

OVERRIDE = "override: listed under merge"
VARIANT = "rule: differs only by spacing, abbreviation or legal form"


class NameGroups:
    """A union-find over name keys that records why each key joined, and refuses what must stay apart."""

    def __init__(self, overrides: Overrides, distinct: Iterable[str] = ()) -> None:
        """No two of the `distinct` keys join, unless the overrides merge them."""
        self._parents: dict[str, str] = {}
        self._apart: dict[str, set[str]] = defaultdict(set)
        self._guarded: dict[str, set[str]] = {}
        self._distinct: set[str] = set()
        """The roots of the groups that hold such a key."""
        self.links: dict[str, list[tuple[str, str]]] = defaultdict(list)
        for one, other in overrides.apart_keys():
            self._keep_apart(one, other)
        for first, *others in overrides.merge:
            for name in others:
                self.join(overrides.key(first), overrides.key(name), OVERRIDE)
        self._distinct = set(map(self.root, distinct))
        for one, other in overrides.apart_keys(overrides.look_alikes):
            self.keep_apart(one, other)

    def keep_apart(self, one: str, other: str) -> None:
        """Let nothing join two keys from now on, unless they are joined already."""
        if self.root(one) != self.root(other):
            self._keep_apart(one, other)

    def root(self, key: str) -> str:
        while (parent := self._parents.get(key)) is not None:
            self._parents[key] = self._parents.get(parent, parent)
            key = self._parents[key]
        return key

    def may_join(self, one: str, other: str) -> bool:
        if not (self._distinct or self._guarded):
            return True
        one, other = self.root(one), self.root(other)
        are_distinct = one != other and one in self._distinct and other in self._distinct
        return not are_distinct and self._admits(one, self._guarded.get(other, set()))

    def join(self, one: str, other: str, reason: str) -> None:
        """Merge two keys in every document, unless an override forbids it."""
        kept, absorbed = sorted((self.root(one), self.root(other)))
        if kept == absorbed or not self.may_join(kept, absorbed):
            return
        self._parents[absorbed] = kept
        if absorbed in self._distinct:
            self._distinct.add(kept)
        if absorbed in self._guarded:
            self._guarded.setdefault(kept, set()).update(self._guarded.pop(absorbed))
        self.links[one].append((other, reason))
        self.links[other].append((one, reason))

    def lend(self, key: str, target: str) -> bool:
        """Let a key mean the target in some document, unless an override forbids it."""
        # What was lent to the key follows it to the target.
        held = set(self._guarded.get(self.root(key), ()))
        if (admitted := self.may_join(target, key)) and held:
            self._guarded.setdefault(self.root(target), set()).update(held)
        return admitted

    def reasons(self, canonical: str) -> dict[str, str]:
        """For each other key of a group, the reason of the merge that leads it towards the canonical key."""
        found = {canonical: ""}
        pending = [canonical]
        while pending:
            for key, reason in self.links.get(pending.pop(), ()):
                if key not in found:
                    found[key] = reason
                    pending.append(key)
        del found[canonical]
        return found

    def _keep_apart(self, one: str, other: str) -> None:
        for key, rival in ((one, other), (other, one)):
            self._apart[key].add(rival)
            self._guarded.setdefault(self.root(key), set()).add(key)

    def _admits(self, root: str, keys: set[str]) -> bool:
        held = self._guarded.get(root, set())
        return all(held.isdisjoint(self._apart[key]) for key in keys)


def apply_rules(
    usages: pl.DataFrame, groups: NameGroups, pinned: set[str], listings: set[str], memos: Memos
) -> Links:
    """Join the keys that seem one entity everywhere, and return those that depend on their document.

    `usages` has `document_id` and the fields of `Usage`, sorted by document and key. A pinned key means the
    same in every document. `listings` are documents of imported rows, where no name is short for another.
    """
    mains = set(usages.filter("is_main").select("document_id", "key").iter_rows())
    titled = {groups.root(key) for _, key in mains}
    links: Links = {}
    roots = {key: groups.root(key) for key in groups.links}
    root = pl.col("key").replace_strict(roots, default=pl.col("key"), return_dtype=pl.String)
    written = usages.filter(~pl.col("document_id").is_in(list(listings))).with_columns(root=root)
    for document_id, key, target, reason in memos.of_groups(
        _short_forms, written, "document_id", _PACE
    ).rows():
        # Two documents under different titles are about two things, however alike the names.
        is_rival = (document_id, key) in mains and groups.root(target) in titled
        if key not in pinned and not is_rival and groups.lend(key, target):
            links[document_id, key] = target, reason
    # Only its own document may say what a title is short for.
    _spread(usages, links, groups, {key for _, key in mains} - {key for _, key in mains & links.keys()})
    _place_qualified_titles(usages, groups, links, pinned)
    return links


def _short_forms(usages: pl.DataFrame) -> pl.DataFrame:
    """What each short form means in its document, and why. Each key comes with the `root` of its group."""
    roots = dict(usages.select("key", "root").iter_rows())
    rows = [
        (document_id, key, *link)
        for document_id, found in _by_document(usages)
        for key, link in short_forms(found, roots.__getitem__).items()
    ]
    return pl.DataFrame(
        rows, dict.fromkeys(["document_id", "key", "target", "reason"], pl.String), orient="row"
    )


def _by_document(usages: pl.DataFrame) -> Iterator[tuple[str, list[Usage]]]:
    columns = ("document_id", "key", "name", "type", "count", "is_main", "context", "units")
    rows = usages.select(*columns, may_be_stated=pl.col("context").str.contains(MAY_STATE)).iter_rows()
    for document_id, found in groupby(rows, key=lambda row: row[0]):
        yield document_id, [Usage(*row[1:]) for row in found]


def join_variants(usages: pl.DataFrame, groups: NameGroups) -> None:
    """Join the spellings of one name, which need no model's verdict."""
    keys = usages.group_by("key").agg(is_person=(pl.col("type") == PERSON).mean() > 0.5).sort("key")
    _keep_firms_apart(usages, groups)
    alike: dict[str, list[tuple[str, bool]]] = defaultdict(list)
    for key, is_person in keys.iter_rows():
        others = alike[variant_form(key)]
        others.append((key, is_person))
        if len(others) == 1:
            continue
        other, other_is_person = next(found for found in others if groups.may_join(found[0], key))
        # "Morgan Stanley & Co." is not a man called Morgan Stanley.
        is_firm = key.rpartition(" ")[2] in LEGAL_FORMS or other.rpartition(" ")[2] in LEGAL_FORMS
        if other != key and not (is_firm and is_person != other_is_person):
            groups.join(other, key, VARIANT)


def _keep_firms_apart(usages: pl.DataFrame, groups: NameGroups) -> None:
    """Two legal forms are two firms if they are of different countries, or if one passage has both."""
    firms = (
        usages.filter(pl.col("key").str.extract(r" (\w+)$").is_in(list(INCORPORATIONS)))
        .group_by("key")
        .agg(pl.col("units").explode())
    )
    alike: dict[str, list[tuple[str, set[int]]]] = defaultdict(list)
    for key, units in firms.iter_rows():
        alike[variant_form(key)].append((key, set(units)))
    for found in alike.values():
        for (one, units), (other, others) in combinations(found, 2):
            (law, form), (other_law, other_form) = (INCORPORATIONS[key.split()[-1]] for key in (one, other))
            if law != other_law or (form != other_form and not units.isdisjoint(others)):
                groups.keep_apart(one, other)


def _spread(usages: pl.DataFrame, links: Links, groups: NameGroups, titles: set[str]) -> None:
    """An acronym or a person's name that has one full form in the whole collection has it everywhere."""
    meanings: dict[str, dict[str, Link]] = defaultdict(dict)
    for (_, key), link in links.items():
        meanings[key].setdefault(groups.root(link[0]), link)
    support = Counter(key for _, key in links)
    uses = dict(usages.filter(pl.col("key").is_in(list(meanings)))["key"].value_counts().iter_rows())
    for key, found in sorted(meanings.items()):
        target, reason = min(found.values())
        is_telling = reason in (ACRONYM, DEFINED_ACRONYM) or (
            reason == PERSON_VARIANT and len(key.split()[0]) > 1 and key not in titles
        )
        # One document does not speak for the many that use a name without explaining it.
        is_borne_out = support[key] > 1 or uses[key] <= _MOST_UNEXPLAINED
        if len(found) == 1 and is_borne_out and is_telling and numbers(key) == numbers(target):
            groups.join(key, target, reason)


def _place_qualified_titles(usages: pl.DataFrame, groups: NameGroups, links: Links, pinned: set[str]) -> None:
    """Take "Body Count" for "Body Count (1987 film)". Among namesakes, its sentence must tell which."""
    titles: dict[str, dict[str, set[str]]] = defaultdict(dict)
    kinds: dict[str, str] = {}
    bracketed = usages.filter(pl.col("name").str.ends_with(")"))
    for key, name, kind in bracketed.select("key", "name", "type").iter_rows():
        bare, qualifier = split_qualifier(name)
        if qualifier and name_key(bare) != key and name_key(bare) not in pinned:
            titles[name_key(bare)][key] = set(name_key(qualifier).split())
            kinds[key] = kind
    bare_uses = usages.filter(pl.col("key").is_in(list(titles)))
    # A document under the bare title is about yet another namesake.
    titled = {groups.root(key) for key in usages.filter("is_main")["key"]}
    unplaced: dict[str, list[tuple[str, str, str]]] = defaultdict(list)
    for document_id, key, kind, context in (
        bare_uses.filter(~pl.col("is_main")).select("document_id", "key", "type", "context").iter_rows()
    ):
        if (document_id, key) not in links:
            unplaced[key].append((document_id, kind, context))
    reason = "rule: the title without its qualifier"
    for key, qualified in sorted(titles.items()):
        only = next(iter(qualified)) if len(qualified) == 1 and groups.root(key) not in titled else None
        if only and not (is_common(key) or key in GIVEN_NAMES or key in NATIONALITIES):
            # The city of Paris is not "Paris (1926 film)".
            clashes = sum(kind not in (UNTYPED, kinds[only]) for _, kind, _ in unplaced[key])
            if kinds[only] == UNTYPED or 2 * clashes <= len(unplaced[key]):
                groups.join(key, only, reason)
                continue
        for document_id, kind, context in unplaced[key]:
            said = set(name_key(context).split())
            fitting = [target for target, qualifier in qualified.items() if qualifier <= said]
            if not fitting and only and kind == kinds[only] != UNTYPED:
                fitting = [only]
            if len(fitting) == 1 and (document_id, fitting[0]) not in links and groups.lend(key, fitting[0]):
                links[document_id, key] = fitting[0], reason
