"""One snapshot, arranged once so that each request reads only the rows that it shows.

Entities are numbered from the best-connected, relationships from the strongest, and communities from the
coarsest and largest. So every list of rows is in the order in which the page shows it.
"""

import numpy as np
import polars as pl

from graphrag_assets.analysis.explorer.communities import listed_communities
from graphrag_assets.analysis.explorer.findings import traced_findings
from graphrag_assets.locking import locked_property
from graphrag_assets.query.documents import Documents
from graphrag_assets.retrieval.lists import Lists, Rows
from graphrag_assets.retrieval.reader import Reader
from graphrag_assets.server.errors import ApiError
from graphrag_assets.server.page.names import NameSearch


class Lookups:
    def __init__(self, reader: Reader) -> None:
        self.reader, self.documents = reader, Documents(reader)
        entities = (
            reader.entities.with_row_index("stored")
            .with_columns(frequency=reader.entity_units.sizes)
            .sort("degree", "frequency", "id", descending=[True, True, False])
        )
        self.entity_of_stored: Rows = np.argsort(entities["stored"].to_numpy())
        self._entity_ids = entities.select("id").with_row_index("row").sort("id")
        self.communities = listed_communities(reader.communities, reader.reports, entities)
        self._community_rows = {key: row for row, key in enumerate(self.communities["id"].to_list())}
        count = self.communities.height
        self.parents = np.array(
            [self._community_rows.get(key, -1) for key in self.communities["parent_id"]], int
        )
        # The communities at the top are the children of the row after the last.
        self.children = _grouped(self.parents % (count + 1), count + 1)

        members = self.communities.select("entity_ids").with_row_index("row").explode("entity_ids")
        owners, rows = members["row"].to_numpy().astype(int), self._entity_rows(members["entity_ids"])
        self.members = Lists.of(owners, rows, np.zeros(len(rows)), count)
        self.leaves = np.full(entities.height, -1)
        np.maximum.at(self.leaves, rows, owners)
        colours = np.full(entities.height, -1)
        is_top = self.parents[owners] < 0
        colours[rows[is_top]] = self.communities["colour"].to_numpy()[owners[is_top]]
        self.entities = entities.with_columns(colour=pl.Series(colours).replace(-1, None))

    def entity(self, key: str) -> int:
        ids = self._entity_ids["id"]
        if (place := int(ids.search_sorted(key))) == len(ids) or ids[place] != key:
            raise not_found("entity")
        return int(self._entity_ids["row"][place])

    def community(self, key: str) -> int:
        if key not in self._community_rows:
            raise not_found("community")
        return self._community_rows[key]

    def relationship(self, entity: int, other: int) -> int:
        if not len(found := self.between(np.array([entity]), np.array([other]))):
            raise not_found("relationship")
        return int(found[0])

    def lineage(self, community: int) -> list[int]:
        """From the top down to this community. -1 has none."""
        return [*self.lineage(int(self.parents[community])), community] if community >= 0 else []

    def between(self, entities: Rows, others: Rows) -> Rows:
        """The relationships of those pairs that have one. Its cost does not grow with a hub's degree."""
        keys, rows = self._pairs
        wanted = _pair_keys(entities, others)
        places = np.searchsorted(keys, wanted)
        inside = places < len(keys)
        return np.sort(rows[places[inside][keys[places[inside]] == wanted[inside]]])

    def mentioned(self, units: Rows) -> Rows:
        """The entities of some text units."""
        return np.unique(self.entity_of_stored[self.reader.unit_entities.gather(units)[1]])

    def units_in(self, document_id: str, start: int, end: int) -> Rows:
        """The text units that overlap a range of a document."""
        if (document := self.documents.row(document_id)) is None:
            raise not_found("document")
        own = self._document_units[document][0]
        starts, ends = (self.reader.units[side].gather(own).to_numpy() for side in ("start_char", "end_char"))
        overlapping: Rows = own[(starts < max(end, start + 1)) & (ends > start)]
        return overlapping

    @locked_property
    def relationships(self) -> pl.DataFrame:
        """`source` and `target` are rows of `entities`."""
        rows = self.reader.relationships.with_row_index("stored").select(
            "stored", "id", "source_id", "target_id", "type", "weight"
        )
        ends = {end: self._entity_rows(rows[f"{end}_id"]) for end in ("source", "target")}
        return (
            rows.with_columns(**ends)
            .sort("weight", "id", descending=[True, False])
            .drop("id", "source_id", "target_id")
        )

    @locked_property
    def entity_relationships(self) -> Lists:
        ends = np.concatenate([self.relationships[end].to_numpy() for end in ("source", "target")])
        rows = np.tile(np.arange(self.relationships.height), 2)
        return Lists.of(ends, rows, np.zeros(len(rows)), self.entities.height)

    @locked_property
    def claims(self) -> tuple[pl.DataFrame, Lists]:
        """The claims by date, and those of each entity."""
        claims = self.reader.claims.sort("start_date", "id")
        return claims, _grouped(self._entity_rows(claims["subject_id"]), self.entities.height)

    @locked_property
    def findings(self) -> tuple[pl.DataFrame, Lists]:
        """The findings, and those of each community."""
        findings = traced_findings(self.communities, self.reader.relationships, self.reader.units)
        owners = np.array([self._community_rows[key] for key in findings["community_id"]], int)
        return findings, _grouped(owners, self.communities.height)

    @locked_property
    def entity_names(self) -> NameSearch:
        return NameSearch(self.entities.select(pl.concat_list("title", "aliases")).to_series())

    @locked_property
    def community_names(self) -> NameSearch:
        return NameSearch(self.communities.select(pl.concat_list("title")).to_series())

    @locked_property
    def _document_units(self) -> Lists:
        return _grouped(self.reader.unit_documents, self.reader.documents.height)

    @locked_property
    def _pairs(self) -> tuple[Rows, Rows]:
        keys = _pair_keys(self.relationships["source"].to_numpy(), self.relationships["target"].to_numpy())
        order = np.argsort(keys)
        return keys[order], order

    def _entity_rows(self, ids: pl.Series) -> Rows:
        rows = ids.to_frame("id").join(self._entity_ids, on="id", maintain_order="left")["row"]
        return rows.to_numpy().astype(np.int64)


def not_found(noun: str) -> ApiError:
    return ApiError(404, f"{noun}_not_found", f"The index has no such {noun}.")


def _grouped(owners: Rows, count: int) -> Lists:
    """Given each row's owner, each owner's rows."""
    return Lists.of(owners, np.arange(len(owners)), np.zeros(len(owners)), count)


def _pair_keys(entities: Rows, others: Rows) -> Rows:
    keys: Rows = np.minimum(entities, others).astype(np.int64) << 32 | np.maximum(entities, others)
    return keys
