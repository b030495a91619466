"""What is known about each community: its entities, its edges and its claims, by row number."""

from collections import defaultdict
from dataclasses import dataclass, field

import numpy as np
import polars as pl
from numpy.typing import NDArray

Rows = NDArray[np.uint32]


@dataclass(eq=False)
class Community:
    id: str
    level: int
    rank: int
    members: Rows
    edges: Rows
    """Those with both ends inside, in falling order of the ends' degrees."""
    outer_edges: Rows
    """Those that lead out of it, and that it is the one to report."""
    children: list["Community"] = field(default_factory=list)


def reporting_end() -> pl.Expr:
    """The end whose community reports a relationship. It is the less connected, to which it means more."""
    source, target = pl.col("source_degree"), pl.col("target_degree")
    # A shard holds the reporting end, and may lack the other.
    is_source = (source <= target).fill_null(target.is_null())
    return pl.when(is_source).then("source_id").otherwise("target_id")


class Subgraphs:
    def __init__(
        self, communities: pl.DataFrame, entities: pl.DataFrame, relationships: pl.DataFrame
    ) -> None:
        self.entities = entities.rechunk()
        numbered = entities.select("id", "degree").with_row_index("row")
        for end in ("source", "target"):
            renamed = numbered.rename({"id": f"{end}_id", "degree": f"{end}_degree", "row": f"{end}_row"})
            relationships = relationships.join(renamed, on=f"{end}_id", how="left")
        prominence = pl.sum_horizontal("source_degree", "target_degree")
        self.relationships = relationships.sort(prominence, "weight", "id", descending=True).rechunk()
        # An end that is in another shard gets the row after the last, which is in no community.
        self.sources: Rows = self.relationships["source_row"].fill_null(entities.height).to_numpy()
        self.targets: Rows = self.relationships["target_row"].fill_null(entities.height).to_numpy()
        by_source = self.relationships.select(reporting_end() == pl.col("source_id")).to_series().to_numpy()
        self.reporters: Rows = np.where(by_source, self.sources, self.targets)
        self.communities: list[Community] = []
        """The deepest first, so that parts come before their wholes."""
        children: dict[str | None, list[Community]] = defaultdict(list)
        for level in communities["level"].unique().sort(descending=True):
            at_level = communities.filter(level=level)
            for community, parent in zip(self._level(at_level, numbered), at_level["parent_id"], strict=True):
                community.children = children.pop(community.id, [])
                children[parent].append(community)
                self.communities.append(community)

    def _level(self, communities: pl.DataFrame, numbered: pl.DataFrame) -> list[Community]:
        placed = (
            communities.with_row_index("place")
            .select("place", id="entity_ids")
            .explode("id")
            .join(numbered, on="id")
        )
        home = np.full(self.entities.height + 1, -1)
        home[placed["row"].to_numpy()] = placed["place"].to_numpy()
        inside = np.where(home[self.sources] == home[self.targets], home[self.sources], -1)
        leaving = np.where(inside < 0, home[self.reporters], -1)
        members, edges, outer = (_rows_by_place(rows, communities.height) for rows in (home, inside, leaving))
        return [
            Community(row[0], row[1], row[2], members[place], edges[place], outer[place])
            for place, row in enumerate(communities.select("id", "level", "rank").iter_rows())
        ]


def _rows_by_place(places: NDArray[np.int64], count: int) -> list[Rows]:
    order = np.argsort(places, kind="stable").astype(np.uint32)
    return np.split(order, np.searchsorted(places[order], np.arange(count)))[1:]
