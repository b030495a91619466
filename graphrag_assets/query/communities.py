"""Looking up communities and their reports. An `int` that stands for a community is a row of `table`."""

from dataclasses import dataclass, field

import numpy as np
import polars as pl

from graphrag_assets.analysis.communities import listed_communities, traced_findings
from graphrag_assets.errors import NotFound, UsageError
from graphrag_assets.locking import locked_property
from graphrag_assets.query.graph import Graph, grouped
from graphrag_assets.query.names import NameSearch
from graphrag_assets.retrieval.lists import Lists, Rows
from graphrag_assets.retrieval.reader import Reader

NO_COMMUNITY = -1
"""The parent of a community at the top, and the community of an entity that is in none."""


@dataclass(frozen=True)
class Finding:
    summary: str
    explanation: str
    text_unit_ids: tuple[str, ...]


@dataclass(frozen=True)
class Report:
    community_id: str
    level: int
    parent_id: str | None
    size: int
    """The number of its entities."""
    title: str
    summary: str
    rating: float
    findings: tuple[Finding, ...] = field(repr=False)
    full_content: str = field(repr=False)
    """The whole report as Markdown."""

    def __str__(self) -> str:
        return self.full_content


class Communities:
    def __init__(self, reader: Reader, graph: Graph) -> None:
        self._reader, self._graph = reader, graph

    @locked_property
    def table(self) -> pl.DataFrame:
        """With their reports, the coarsest and largest first."""
        return listed_communities(self._reader.communities, self._reader.reports, self._reader.entities)

    def row(self, community_id: str) -> int:
        if community_id not in self._rows:
            raise _no_community(community_id)
        return self._rows[community_id]

    def report(self, community_id: str) -> Report:
        reader = self._reader
        if not isinstance(community_id, str):
            raise UsageError(f"A community's id is a string, not {community_id!r}.")
        for row in reader.reports.filter(pl.col("community_id") == community_id).iter_rows(named=True):
            findings = tuple(
                Finding(found["summary"], found["explanation"], tuple(found["text_unit_ids"]))
                for found in row.pop("findings")
            )
            return Report(
                **{k: v for k, v in row.items() if k in Report.__dataclass_fields__}, findings=findings
            )
        if community_id in reader.communities["id"]:
            raise NotFound(
                f"Community {community_id} has no report. Either it has one entity, or `report_levels` "
                "leaves out its level, or its report is listed in `failures`.",
                "report",
            )
        raise _no_community(community_id)

    def reports_in(self, community_id: str | None) -> pl.DataFrame:
        """The reports on its children, the largest first. For None, the broadest reports of any level."""
        reports = self._reader.reports
        is_broadest = ~pl.col("parent_id").is_in(pl.col("community_id").implode()).fill_null(False)
        inside = reports.filter(parent_id=community_id) if community_id else reports.filter(is_broadest)
        return inside.sort("size", "community_id", descending=[True, False])

    def search(self, words: str) -> Rows:
        """The communities whose titles hold these words, or parts of words."""
        return self._names.find(words)

    def children(self, community: int) -> Rows:
        """Those of `NO_COMMUNITY` are the communities at the top."""
        return self._children[community + 1][0]

    def members(self, community: int) -> Rows:
        """Its entities, the best connected first."""
        return self._members[community][0]

    def leaf_of(self, entity: int) -> int:
        """The smallest community that it is in."""
        return int(self._leaves[entity])

    def lineage(self, community: int) -> list[int]:
        """From the top down to this community."""
        return [] if community == NO_COMMUNITY else [*self.lineage(int(self._parents[community])), community]

    def findings(self, community: int) -> pl.DataFrame:
        """Each with the ends of the relationship that it quotes, if any."""
        findings, lists = self._findings
        return findings[lists[community][0]]

    @locked_property
    def _rows(self) -> dict[str, int]:
        return {key: row for row, key in enumerate(self.table["id"].to_list())}

    @locked_property
    def _parents(self) -> Rows:
        return np.array([self._rows.get(key, NO_COMMUNITY) for key in self.table["parent_id"]], int)

    @locked_property
    def _children(self) -> Lists:
        return grouped(np.arange(self.table.height), self._parents + 1, self.table.height + 1)

    @locked_property
    def _members(self) -> Lists:
        members = self.table.select(id="entity_ids").with_row_index("community").explode("id")
        entities = self._reader.entities.select("id").with_row_index("entity")[self._graph.best_connected]
        pairs = entities.join(members, on="id", maintain_order="left")
        return grouped(pairs["entity"].to_numpy(), pairs["community"].to_numpy(), self.table.height)

    @locked_property
    def _leaves(self) -> Rows:
        leaves = np.full(self._reader.entities.height, NO_COMMUNITY)
        # A finer community comes later in the table.
        np.maximum.at(leaves, self._members.rows, np.arange(self.table.height).repeat(self._members.sizes))
        return leaves

    @locked_property
    def _findings(self) -> tuple[pl.DataFrame, Lists]:
        findings = traced_findings(self.table, self._reader.relationships, self._reader.units)
        owners = np.array([self._rows[key] for key in findings["community_id"]], int)
        return findings, grouped(np.arange(len(owners)), owners, self.table.height)

    @locked_property
    def _names(self) -> NameSearch:
        return NameSearch(self.table.select(pl.concat_list("title")).to_series())


def _no_community(community_id: str) -> NotFound:
    return NotFound(
        f"No community has the id {community_id!r}. An entity lists its `community_ids`.", "community"
    )
