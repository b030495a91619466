"""Lists of rows as compressed sparse matrices, and vocabularies that find a list by its term."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from graphrag_assets.locking import locked_property
from graphrag_assets.nlp.terms import hashes

Mask = NDArray[np.bool_]
Rows = NDArray[np.integer[Any]]
Scores = NDArray[np.floating[Any]]
_LONG = 256
"""Lists of this mean length are quicker to copy whole than item by item."""


@dataclass(frozen=True)
class Lists:
    """A weighted list of rows for each owner."""

    starts: Rows
    rows: Rows
    weights: Scores

    @classmethod
    def of(cls, owners: Rows, rows: Rows, weights: Scores, count: int) -> Self:
        """From one item for each owner and row, in any order."""
        order = np.argsort(owners.astype(np.int64) << 32 | rows.astype(np.int64), kind="stable")
        starts = starts_of(np.bincount(owners, minlength=count))
        return cls(starts, rows[order].astype(np.int32), weights[order].astype(np.float32))

    def __getitem__(self, owner: int) -> tuple[Rows, Scores]:
        part = slice(self.starts[owner], self.starts[owner + 1]) if owner >= 0 else slice(0)
        return self.rows[part], self.weights[part]

    @locked_property
    def sizes(self) -> Rows:
        return np.diff(self.starts)

    @locked_property
    def totals(self) -> Scores:
        return np.diff(np.concatenate([[0], np.cumsum(self.weights, dtype=np.float64)])[self.starts])

    def gather(self, owners: Rows) -> tuple[Rows, Rows, Scores]:
        """Several lists end to end: each item's position in `owners`, its row and its weight."""
        sizes = self.sizes[owners]
        positions = np.arange(len(owners)).repeat(sizes)
        if len(positions) > _LONG * len(owners):
            rows, weights = zip(*map(self.__getitem__, owners.tolist()), strict=True)
            return positions, np.concatenate(rows), np.concatenate(weights)
        places = np.arange(len(positions)) + (self.starts[owners] - sizes.cumsum() + sizes).repeat(sizes)
        return positions, self.rows.take(places), self.weights.take(places)

    def summed(self, owners: Rows, count: int, factors: NDArray[np.float32] | None = None) -> Scores:
        """For each of `count` rows, the sum of its weights in some lists, each list times its factor."""
        sums = np.zeros(count, np.float32)
        if self.sizes[owners].sum() <= _LONG * len(owners):
            positions, rows, weights = self.gather(owners)
            np.add.at(sums, rows, weights if factors is None else weights * factors[positions])
            return sums
        for place, owner in enumerate(owners.tolist()):
            rows, weights = self[owner]
            np.add.at(sums, rows, weights if factors is None else weights * factors[place])
        return sums


@dataclass(frozen=True)
class Vocabulary:
    """A list of rows for each term or name."""

    keys: NDArray[np.uint64]
    lists: Lists
    count: int
    """How many rows there are to be listed."""

    def find(self, keys: Iterable[str]) -> Rows:
        """Each key's owner in `lists`, or -1."""
        return places_in(self.keys, hashes(keys))

    def scores(self, keys: Iterable[str]) -> Scores:
        owners = self.find(dict.fromkeys(keys))
        _, rows, weights = self.lists.gather(owners[owners >= 0])
        return np.bincount(rows, weights, self.count).astype(np.float64)

    def holding(self, keys: Iterable[str]) -> Rows:
        """Find the rows that have every one of the keys."""
        owners = self.find(dict.fromkeys(keys))
        if not len(owners) or (owners < 0).any():
            return np.empty(0, np.int64)
        rows, *others = sorted((self.lists[owner][0] for owner in owners.tolist()), key=len)
        for other in others:
            rows = rows[places_in(other, rows) >= 0]
        return rows

    def rarity(self, keys: Iterable[str]) -> dict[str, float]:
        """Each term's inverse document frequency."""
        distinct = list(dict.fromkeys(keys))
        sizes = (len(self.lists[owner][0]) for owner in self.find(distinct))
        return {
            key: math.log((self.count + 1) / (size + 0.5)) for key, size in zip(distinct, sizes, strict=True)
        }


def starts_of(sizes: Rows) -> Rows:
    """Where each of some lists starts when they lie end to end, and where the last one ends."""
    return np.append(0, np.cumsum(sizes, dtype=np.int64))


def distinct(rows: Rows, count: int) -> tuple[Rows, Rows]:
    """The different rows in order, and each item's place among them. `np.unique` is several times slower."""
    rows, is_found, places = rows.astype(np.intp), np.zeros(count, bool), np.empty(count, np.int32)
    is_found[rows] = True
    [found] = is_found.nonzero()
    places[found] = np.arange(len(found))
    return found, places[rows]


def places_in(keys: Rows, wanted: Rows) -> Rows:
    """Each one's place among sorted keys, or -1."""
    if not len(keys):
        return np.full(len(wanted), -1)
    places = np.minimum(np.searchsorted(keys, wanted), len(keys) - 1)
    return np.where(keys[places] == wanted, places, -1)
