"""Looking up entities, relationships and claims. Names match as they do in the SQL macros.

An `int` is a row of the reader's table. Entities are listed from the best connected, and relationships from
the strongest.
"""

import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain, islice
from numbers import Integral

import numpy as np
import polars as pl

from graphrag_assets.errors import NotFound, UsageError
from graphrag_assets.locking import locked_property
from graphrag_assets.query.names import NameSearch
from graphrag_assets.retrieval.lists import Lists, Rows, starts_of
from graphrag_assets.retrieval.reader import Reader

_NEAR_NAMES = 5
"""An error suggests so many names."""
_NEAR_CANDIDATES = 50
"""So many spellings are ranked for that, since one entity may have several."""
_NEAR_ENOUGH = 70
"""The least similarity, out of 100, of a name that is worth suggesting."""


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

    def row(self, entity_id: str) -> int:
        try:
            return int(self._reader.entity_rows([entity_id])[0])
        except KeyError:
            raise NotFound(f"No entity has the id {entity_id!r}.", "entity") from None

    @locked_property
    def best_connected(self) -> Rows:
        """Every entity."""
        reader = self._reader
        entities = reader.entities.select("id", "degree").with_columns(frequency=reader.entity_units.sizes)
        order = pl.arg_sort_by("degree", "frequency", "id", descending=[True, True, False])
        return entities.select(order).to_series().to_numpy().astype(np.int64)

    def in_order(self, entities: Rows) -> Rows:
        """Each of them once."""
        return self.best_connected[np.unique(self._ranks[entities])]

    def search(self, words: str) -> Rows:
        """The entities whose names hold these words, or parts of words."""
        return self.best_connected[self._names.find(words)]

    def units_of(self, entity: int) -> Rows:
        """The text units that mention it, starting with those that are about it."""
        units, about = self._reader.entity_units[entity]
        return units[np.argsort(-about, kind="stable")]

    def entities_in(self, units: Rows) -> Rows:
        return self.in_order(self._reader.unit_entities.gather(units)[1])

    def claims_of(self, entity: int) -> Rows:
        """By date."""
        return self._claims[entity][0]

    def relationships_of(self, entity: int) -> Rows:
        relationships: Rows = self._ends[entity][0] // 2
        return relationships

    def ends_of(self, relationships: Rows) -> Rows:
        """A row of source and target for each."""
        return self._entity_at.reshape(-1, 2).take(relationships, axis=0)

    def relationship(self, entity: int, other: int) -> int:
        if not len(found := self.between(np.array([entity]), np.array([other]))):
            raise NotFound("Those two entities have no relationship.", "relationship")
        return int(found[0])

    def between(self, entities: Rows, others: Rows) -> Rows:
        """The relationships of those pairs that have one. The cost does not grow with a hub's degree."""
        keys, ranks = self._pairs
        wanted = _pair_keys(entities, others)
        places = np.searchsorted(keys, wanted)
        inside = places < len(keys)
        found: Rows = ranks[places[inside][keys[places[inside]] == wanted[inside]]]
        return self._strongest[np.sort(found)]

    def strongest_first(self, relationships: Rows) -> Rows:
        """Each of them once."""
        return self._strongest[np.unique(self._strengths[relationships])]

    def _named(self, name: str) -> list[int]:
        """The entities with this id or title, in any case; if there are none, those with this alias."""
        if not isinstance(name, str) or not name.strip():
            raise UsageError(f"Give an entity's name or id, not {name!r}.")
        key = unicodedata.normalize("NFC", name).encode(errors="replace").decode().lower()
        found = self._spellings.filter(key=key).filter(pl.col("is_alias") == pl.col("is_alias").min())
        if found.is_empty():
            near = ", ".join(map(repr, self._near(key)))
            hint = f" The nearest names are {near}." if near else ""
            raise NotFound(f"No entity is named {name!r}.{hint}", "entity")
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
        sides = [self._rows_of(self._reader.relationships[side]) for side in ("source_id", "target_id")]
        return np.column_stack(sides).ravel()

    def _rows_of(self, ids: pl.Series) -> Rows:
        """By a join, since a large graph has millions of ends."""
        entities = self._reader.entities.select("id").with_row_index("row")
        rows = ids.to_frame("id").join(entities, on="id", maintain_order="left")["row"]
        return rows.to_numpy().astype(np.int64)

    @locked_property
    def _ends(self) -> Lists:
        """Each entity's ends."""
        ends = np.column_stack([2 * self._strongest, 2 * self._strongest + 1]).ravel()
        return grouped(ends, self._entity_at[ends], self._reader.entities.height)

    @locked_property
    def _ranks(self) -> Rows:
        """Each entity's place in `best_connected`."""
        return np.argsort(self.best_connected)

    @locked_property
    def _strongest(self) -> Rows:
        """Every relationship."""
        order = pl.arg_sort_by("weight", "id", descending=[True, False])
        return self._reader.relationships.select(order).to_series().to_numpy().astype(np.int64)

    @locked_property
    def _strengths(self) -> Rows:
        """Each relationship's place in `_strongest`."""
        return np.argsort(self._strongest)

    @locked_property
    def _pairs(self) -> tuple[Rows, Rows]:
        """A sorted key for the ends of each relationship, and that relationship's place in `_strongest`."""
        keys = _pair_keys(*self.ends_of(self._strongest).T)
        order = np.argsort(keys)
        return keys[order], order

    @locked_property
    def _names(self) -> NameSearch:
        spellings = self._reader.entities.select(pl.concat_list("title", "aliases")).to_series()
        return NameSearch(spellings.gather(self.best_connected))

    @locked_property
    def _claims(self) -> Lists:
        reader = self._reader
        claims = reader.claims.with_row_index("row").sort("start_date", "id")
        return grouped(claims["row"].to_numpy(), self._rows_of(claims["subject_id"]), reader.entities.height)

    def _distances(self, goals: list[int], starts: list[int], max_hops: int) -> Rows:
        """Each entity's hops from the nearest goal, or -1. The search ends once it has every start."""
        hops, front = np.full(self._reader.entities.height, -1), np.array(goals)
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


def grouped(rows: Rows, owners: Rows, count: int) -> Lists:
    """Given each row's owner, each owner's rows, in the order in which they came."""
    starts = starts_of(np.bincount(owners, minlength=count))
    return Lists(starts, rows[np.argsort(owners, kind="stable")], np.zeros(len(rows), np.float32))


def _pair_keys(entities: Rows, others: Rows) -> Rows:
    keys: Rows = np.minimum(entities, others).astype(np.int64) << 32 | np.maximum(entities, others)
    return keys


def _count(name: str, value: int, least: int) -> int:
    if not isinstance(value, Integral) or value < least:
        raise UsageError(f"{name} must be a whole number of {least} or more, not {value!r}.")
    return int(value)
