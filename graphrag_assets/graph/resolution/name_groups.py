"""Groups of names that mean one entity, within the limits that the user's overrides set."""

from collections import defaultdict
from collections.abc import Iterable

from graphrag_assets.graph.resolution.overrides import Overrides

OVERRIDE = "override: listed under merge"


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
