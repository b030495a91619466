"""Looking things up in the graph. Names match as they do in the SQL macros."""

import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain, islice
from numbers import Integral

import numpy as np
import polars as pl

from graphrag_assets.errors import UsageError
from graphrag_assets.locking import locked_property
from graphrag_assets.retrieval.lists import Lists, Rows
from graphrag_assets.retrieval.reader import Reader

_NEAR_NAMES, _NEAR_CANDIDATES, _NEAR_ENOUGH = 5, 50, 70


@dataclass(frozen=True)
class Entity:
    id: str
    title: str
    type: str
    description: str
    aliases: tuple[str, ...]
    frequency: int
    """The number of text units that mention it."""
    degree: int
    """The number of entities related to it."""
    document_ids: tuple[str, ...] = field(repr=False)
    community_ids: tuple[str, ...]
    """Its communities that have a report, coarsest first."""


@dataclass(frozen=True)
class Neighbour:
    """An entity, and its relationship to the one that was named."""

    id: str
    title: str
    type: str
    """Of the relationship, as are the other fields."""
    description: str
    weight: float
    outgoing: bool
    """The named entity is the source."""
    relationship_id: str


@dataclass(frozen=True)
class Path:
    hops: int
    titles: tuple[str, ...]
    descriptions: tuple[str, ...]
    """Of each relationship along the way."""
    entity_ids: tuple[str, ...]
    relationship_ids: tuple[str, ...]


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


class Graph:
    def __init__(self, reader: Reader) -> None:
        self._reader = reader

    def entity(self, name: str) -> Entity:
        reader, rows = self._reader, self._named(name)
        rows = [row for row in rows if reader.entity_titles[row] == name] or rows
        if len(rows) > 1:
            meant = reader.entities[rows[:_NEAR_NAMES]].select("title", "id").iter_rows()
            listed = ", ".join(f"{title!r} (id {key})" for title, key in meant)
            raise UsageError(f"{name!r} names {len(rows):,} entities. Give one's title or id: {listed}.")
        found, units = reader.entities.row(rows[0], named=True), reader.entity_units[rows[0]][0]
        reports = reader.reports.filter(pl.col("entity_ids").list.contains(found["id"])).sort("level")
        return Entity(
            **{column: found[column] for column in ("id", "title", "type", "description", "degree")},
            aliases=tuple(found["aliases"]),
            frequency=len(units),
            document_ids=tuple(reader.documents["id"].gather(reader.unit_documents[units]).unique().sort()),
            community_ids=tuple(reports["community_id"]),
        )

    def neighbours(self, name: str, limit: int | None) -> list[Neighbour]:
        count = None if limit is None else _count("limit", limit, 1)
        entities, relationships = self._reader.entities, self._reader.relationships
        ends = self._ends.gather(np.array(self._named(name)))[1]
        others = self._entity_at[ends ^ 1]
        found = (
            relationships.select("type", "description", "weight", relationship_id="id")[ends // 2]
            .with_columns(*entities.select("id", "title")[others], outgoing=ends % 2 == 0)
            .sort("weight", "title", "relationship_id", descending=[True, False, False])
        )
        return [Neighbour(**row) for row in found[:count].iter_rows(named=True)]

    def paths(self, source: str, target: str, max_hops: int, limit: int) -> list[Path]:
        """Listing every walk explodes at a hub, so measure distances from the far end and step closer."""
        max_hops, limit = _count("max_hops", max_hops, 0), _count("limit", limit, 1)
        starts, titles = self._named(source), self._reader.entity_titles
        hops = self._distances(self._named(target), starts, max_hops)
        reached = sorted((row for row in starts if hops[row] >= 0), key=lambda row: (hops[row], titles[row]))
        return list(islice(chain.from_iterable(self._descents(row, hops) for row in reached), limit))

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
            raise UsageError(
                f"Community {community_id} has no report. Either it has one entity, or `report_levels` "
                "leaves out its level, or its report is listed in `failures`."
            )
        raise UsageError(f"No community has the id {community_id!r}. An entity lists its `community_ids`.")

    def _named(self, name: str) -> list[int]:
        """The entities with this id or title, in any case; if there are none, those with this alias."""
        if not isinstance(name, str) or not name.strip():
            raise UsageError(f"Give an entity's name or id, not {name!r}.")
        key = unicodedata.normalize("NFC", name).encode(errors="replace").decode().lower()
        found = self._spellings.filter(key=key).filter(pl.col("is_alias") == pl.col("is_alias").min())
        if found.is_empty():
            near = ", ".join(map(repr, self._near(key)))
            raise UsageError(
                f"No entity is named {name!r}." + (f" The nearest names are {near}." if near else "")
            )
        return found["row"].unique().sort().to_list()

    def _near(self, key: str) -> list[str]:
        from rapidfuzz import fuzz, process

        names = self._spellings.filter(~pl.col("is_id"))
        found = process.extract(
            key, names["key"].to_list(), scorer=fuzz.WRatio, limit=_NEAR_CANDIDATES, score_cutoff=_NEAR_ENOUGH
        )
        # Any short name is found somewhere inside a long one, unless it has to be a whole word there.
        likely = [one for one in found if key in one[0] or fuzz.token_set_ratio(key, one[0]) >= _NEAR_ENOUGH]
        rows = (names["row"][place] for _, _, place in likely or found)
        return list(dict.fromkeys(self._reader.entity_titles[row] for row in rows))[:_NEAR_NAMES]

    @locked_property
    def _spellings(self) -> pl.DataFrame:
        """The best connected entities come first, and so win among equally near names."""
        entities = self._reader.entities.with_row_index("row").sort("degree", "id", descending=True)
        columns = {"id": entities, "title": entities, "aliases": entities.explode("aliases")}
        return pl.concat(
            rows.select(
                "row",
                key=pl.col(column).str.normalize("NFC").str.to_lowercase(),
                is_id=column == "id",
                is_alias=column == "aliases",
            ).drop_nulls()
            for column, rows in columns.items()
        )

    @locked_property
    def _entity_at(self) -> Rows:
        """The entity at each end. Ends 2n and 2n + 1 are the source and the target of relationship n."""
        reader = self._reader
        sides = [
            reader.entity_rows(reader.relationships[side].to_list()) for side in ("source_id", "target_id")
        ]
        return np.column_stack(sides).ravel()

    @locked_property
    def _ends(self) -> Lists:
        """Each entity's ends."""
        count = len(self._entity_at)
        return Lists.of(self._entity_at, np.arange(count), np.ones(count), self._reader.names.count)

    def _distances(self, goals: list[int], starts: list[int], max_hops: int) -> Rows:
        """Each entity's hops from the nearest goal, or -1. The search ends once it has every start."""
        hops, front = np.full(self._reader.names.count, -1), np.array(goals)
        for distance in range(max_hops + 1):
            hops[front] = distance
            if not len(front) or hops[starts].min() >= 0:
                break
            beyond = self._entity_at[self._ends.gather(front)[1] ^ 1]
            front = np.unique(beyond[hops[beyond] < 0])
        return hops

    def _descents(self, start: int, hops: Rows) -> Iterator[Path]:
        """The shortest paths from an entity, in the order of their titles. No step is a dead end."""
        waiting: list[tuple[list[int], list[int]]] = [([start], [])]
        while waiting:
            entities, relationships = waiting.pop()
            if not hops[entities[-1]]:
                yield self._path(entities, relationships)
                continue
            ends = self._ends[entities[-1]][0]
            ends = ends[hops[self._entity_at[ends ^ 1]] == hops[entities[-1]] - 1]
            others = self._entity_at[ends ^ 1]
            for place in self._reader.entity_titles.gather(others).arg_sort(descending=True):
                waiting.append(([*entities, int(others[place])], [*relationships, int(ends[place]) // 2]))

    def _path(self, entities: Sequence[int], relationships: Sequence[int]) -> Path:
        def values(table: pl.DataFrame, column: str, rows: Sequence[int]) -> tuple[str, ...]:
            return tuple(table[column][row] for row in rows)

        nodes, edges = self._reader.entities, self._reader.relationships
        return Path(
            len(relationships),
            values(nodes, "title", entities),
            values(edges, "description", relationships),
            values(nodes, "id", entities),
            values(edges, "id", relationships),
        )


def _count(name: str, value: int, least: int) -> int:
    if not isinstance(value, Integral) or value < least:
        raise UsageError(f"{name} must be a whole number of {least} or more, not {value!r}.")
    return int(value)
