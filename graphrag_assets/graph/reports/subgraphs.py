"""What is known about each community: its entities and edges by row number, and where those come from."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from graphrag_assets.nlp.sentences import one_line
from graphrag_assets.store.shards import row_hashes
from graphrag_assets.tables import RELATIONSHIPS, content_id

Rows = NDArray[np.uint32]

Evidence = Sequence[Mapping[str, Any]]
"""As the tables hold it: a `text_unit_id`, a `start_char` and an `end_char` for each run of sentences."""
MENTION_COLUMNS = [
    "relationship_id",
    "source_id",
    "text_unit_id",
    "document_title",
    "date",
    "speaker",
    "quote",
    "strength",
    "evidence",
]
# The strength or the rating of what no model has rated.
MIDDLING = 5.0
_MOST_DOCUMENTS, _MOST_QUOTES, _LONGEST_TITLE = 5, 4, 120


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

    def hashes(self, mentions: pl.DataFrame, ranked_claims: pl.DataFrame) -> pl.DataFrame:
        """For each community's `id`, hashes of all that a report on it may be written from."""
        # A report shows neither an entity's text units nor its row.
        entities = row_hashes(self.entities.drop("text_unit_ids")).to_numpy().copy()
        np.add.at(entities, ranked_claims["row"].to_numpy(), row_hashes(ranked_claims.drop("row")).to_numpy())
        stated = pl.DataFrame([mentions["relationship_id"].alias("id"), row_hashes(mentions)])
        relationships = self.relationships.select(RELATIONSHIPS.schema.names())
        edges = row_hashes(
            relationships.join(stated.group_by("id").sum(), on="id", how="left", maintain_order="left")
        ).to_numpy()
        found: dict[str, str] = {}
        for each in self.communities:
            own = entities[each.members].sum(), edges[each.edges].sum(), edges[each.outer_edges].sum()
            parts = sorted(found[child.id] for child in each.children)
            found[each.id] = content_id(each.id, each.level, each.rank, *own, *parts)
        return pl.DataFrame(list(found.items()), {"id": pl.String, "hash": pl.String}, orient="row")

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


class Quotation(NamedTuple):
    line: str
    text_unit_id: str
    evidence: Evidence


class Sources:
    def __init__(self, subgraphs: Subgraphs, relationship_mentions: pl.DataFrame) -> None:
        rows = subgraphs.relationships.select(relationship_id="id").with_row_index("edge")
        mentions = relationship_mentions.select(MENTION_COLUMNS).join(
            rows, on="relationship_id", maintain_order="left"
        )
        self._evidence = mentions["evidence"]
        self._documents: dict[int, list[str]] = defaultdict(list)
        self._quotations: dict[int, tuple[float, str, str, str, str, int]] = {}
        label = cache(_label)
        columns = ("edge", "document_title", "date", "speaker", "quote", "strength", "text_unit_id")
        for row, (edge, title, date, speaker, quote, strength, unit_id) in enumerate(
            mentions.select(columns).rows()
        ):
            if document := label(title, date):
                self._documents[edge].append(document)
            if quote:
                line = _line(document, speaker, quote)
                ranked = -(strength or 0), content_id(line), line, document, unit_id, row
                self._quotations[edge] = min(ranked, self._quotations.get(edge, ranked))

    def documents(self, community: Community) -> list[str]:
        """Those that state most of its relationships, by title."""
        counts = Counter(
            chain.from_iterable(filter(None, map(self._documents.get, community.edges.tolist())))
        )
        main = sorted(sorted(counts, key=lambda document: (-counts[document], document))[:_MOST_DOCUMENTS])
        return main + ["and others"] * (len(counts) > len(main))

    def quotations(self, community: Community) -> list[Quotation]:
        """For its strongest relationships, and from as many documents as may be."""
        ranked = sorted(filter(None, map(self._quotations.get, community.edges.tolist())))
        turns: Counter[str] = Counter()
        waits: dict[tuple[str, str], tuple[int, int]] = {}
        for _, _, line, document, unit_id, row in ranked:
            if (line, unit_id) not in waits:
                waits[line, unit_id] = turns[document], row
                turns[document] += 1
        first = sorted(waits.items(), key=lambda item: item[1][0])[:_MOST_QUOTES]
        return [
            Quotation(*place, self._evidence[row : row + 1].to_list()[0] or ()) for place, (_, row) in first
        ]


def _label(title: str | None, date: str | None) -> str:
    return ", ".join(filter(None, (one_line(title or "")[:_LONGEST_TITLE], date)))


def _line(document: str, speaker: str | None, quote: str) -> str:
    origin = f" from {document}" if document else ""
    voice = f", spoken by {speaker}" if speaker else ""
    return f"Quotation{origin}{voice}: {one_line(quote)}"
