"""The order in which passages are tested: community by community, and then down into the fruitful ones."""

from collections import deque
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from graphrag_assets.query.methods.lazy.candidates import Ranking
from graphrag_assets.retrieval.derived import per_reader
from graphrag_assets.retrieval.reader import Reader, Rows

PASSAGES_OF_VISIT = 3
_BARREN = 3
"""So many communities in a row without a relevant passage end a level. Twice as many end the search."""


@dataclass(frozen=True)
class Visit:
    units: list[int]
    """The community's passages, the best first."""
    level: int
    tested: Sequence[int] = ()


class Traversal:
    """For one subquery."""

    def __init__(self, ranking: Ranking, reader: Reader) -> None:
        self._scores, self._reader = ranking.scores, reader
        self._waiting = deque(self._divided([Visit(ranking.units.tolist(), -1)]))
        self._visited: list[Visit] = []
        self._fruitful: list[Visit] = []
        self._barren = 0

    def visit(self, taken: Collection[int]) -> list[int]:
        """The best passages of the next community that are not taken yet. Empty when the search is over."""
        while True:
            if self._fruitful and (self._barren >= _BARREN or not self._waiting):
                self._descend(taken)
            if not self._waiting or self._barren >= 2 * _BARREN:
                return []
            community = self._waiting.popleft()
            untested = [unit for unit in community.units if unit not in taken][:PASSAGES_OF_VISIT]
            # What another subquery found here counts too.
            known = [unit for unit in community.units[:PASSAGES_OF_VISIT] if unit in taken]
            if untested:
                self._visited.append(Visit(community.units, community.level, known + untested))
                return untested

    def learn(self, relevant: Collection[int]) -> None:
        """After the passages of its visits have been tested."""
        for visit in self._visited:
            if any(unit in relevant for unit in visit.tested):
                self._fruitful.append(visit)
                self._barren = 0
            else:
                self._barren += 1
        self._visited = []

    def _descend(self, taken: Collection[int]) -> None:
        """The communities of the level above that are still unvisited wait behind these."""
        rest = (Visit([u for u in each.units if u not in taken], each.level) for each in self._fruitful)
        if parts := self._divided(rest):
            self._waiting.extendleft(reversed(parts))
            self._barren = 0
        self._fruitful = []

    def _divided(self, communities: Iterable[Visit]) -> list[Visit]:
        """Their sub-communities, ranked by their best passages."""
        parts = []
        for community in communities:
            homes: dict[int, list[int]] = {}
            for unit in community.units:
                homes.setdefault(self._home(unit, community.level + 1), []).append(unit)
            parts += [Visit(units, community.level + 1) for units in homes.values()]
        return sorted(parts, key=lambda part: -self._scores[part.units[:PASSAGES_OF_VISIT]].sum())

    def _home(self, unit: int, level: int) -> int:
        """The community with most of its entities. Where it has none, its document stands in for one."""
        reader, levels = self._reader, _memberships(self._reader)
        entities = reader.unit_entities[unit][0]
        if level < len(levels) and len(members := entities[levels[level][entities] >= 0]):
            # An entity that is everywhere would make one community the home of every passage.
            weights = 1 / np.log(1 + reader.entity_units.sizes[members])
            communities, places = np.unique(levels[level][members], return_inverse=True)
            return int(communities[np.bincount(places, weights).argmax()])
        return -1 - int(reader.unit_documents[unit])


@per_reader
def _memberships(reader: Reader) -> list[Rows]:
    """For each level, each entity's community, or -1."""
    members = reader.communities.select("level", "entity_ids").with_row_index("row").explode("entity_ids")
    levels = []
    for _, own in members.drop_nulls().sort("level").group_by("level", maintain_order=True):
        rows = np.full(reader.names.count, -1, np.int32)
        rows[reader.entity_rows(own["entity_ids"])] = own["row"].to_numpy()
        levels.append(rows)
    return list(levels)
