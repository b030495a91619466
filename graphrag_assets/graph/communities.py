"""The hierarchy of communities over every component, kept in place from one run to the next."""

import random
from collections import Counter, defaultdict, deque
from collections.abc import Sequence
from typing import Any

import igraph
import numpy as np
import polars as pl

from graphrag_assets.context.context import Context
from graphrag_assets.errors import fix
from graphrag_assets.store.snapshot import Stored
from graphrag_assets.tables import COMMUNITIES, RELATIONSHIPS, content_id

_DRIFT = 0.02
# An entity may move when so much of its edges' weight has changed. One more edge does not unseat a hub.
_UNSETTLED = 1 / 3
_EDGE_COLUMNS = ["id", "source_id", "target_id", "weight"]


def cluster_stored(entities: Stored, relationships: Stored, context: Context) -> pl.DataFrame:
    return find_communities(
        entities.read(["id", "text_unit_ids"]), relationships.read(_EDGE_COLUMNS), context
    )


def find_communities(entities: pl.DataFrame, relationships: pl.DataFrame, context: Context) -> pl.DataFrame:
    settings, previous = context.settings, context.driver.previous
    graph = _graph(relationships)
    if not graph.vcount():
        return COMMUNITIES.frame()
    past = _Past(previous.read(COMMUNITIES.name) if previous else COMMUNITIES.frame())
    free: set[str] | None = None
    if previous and not settings.recluster and previous.settings.seed == settings.seed:
        free = _unsettled(previous.read(RELATIONSHIPS.name, _EDGE_COLUMNS), relationships)

    rows: list[dict[str, Any]] = []
    waiting: deque[tuple[igraph.Graph, dict[str, Any] | None]] = deque([(graph, None)])
    while waiting:
        part, parent = waiting.popleft()
        level, names = parent["level"] + 1 if parent else 0, part.vs["name"]
        membership = _partition(part, past.labels(names, level), free, settings.seed, must_split=bool(parent))
        groups: dict[int, list[int]] = defaultdict(list)
        for node, label in enumerate(membership):
            groups[label].append(node)
        if parent is None:
            _watch_modularity(part, membership, free is not None, context)
        elif len(groups) == 1:
            continue
        else:
            parent["is_leaf"] = False
        for nodes in groups.values():
            members = [names[node] for node in nodes]
            row = {"id": past.id_for(members, level), "level": level, "entity_ids": members, "is_leaf": True}
            rows.append(row := row | {"parent_id": parent and parent["id"], "size": len(members)})
            if len(members) > settings.max_community_size:
                waiting.append((part.induced_subgraph(nodes, "create_from_scratch"), row))
    communities = COMMUNITIES.frame(rows)
    context.diagnostics.notes["levels"] = rows[-1]["level"] + 1
    return COMMUNITIES.conform(communities.drop("rank").join(_ranks(communities, entities), on="id")).sort(
        "level", "id"
    )


def _graph(relationships: pl.DataFrame) -> igraph.Graph:
    names = pl.concat([relationships["source_id"], relationships["target_id"]]).unique().sort()
    ends = [names.search_sorted(relationships[end]).alias(end) for end in ("source_id", "target_id")]
    graph = igraph.Graph(n=len(names), edges=pl.DataFrame(ends).to_numpy())
    graph.vs["name"] = names.to_list()
    graph.es["weight"] = relationships.select(pl.col("weight") / pl.col("weight").max()).to_series().to_list()
    return graph


def _partition(
    graph: igraph.Graph, labels: Sequence[str | None], free: set[str] | None, seed: int, must_split: bool
) -> list[int]:
    if free is not None and 2 * sum(map(bool, labels)) >= len(labels):
        membership = pinned_partition(graph, labels, [name in free for name in graph.vs["name"]], seed)
        if max(membership) > 0 or not must_split:
            return membership
    return fresh_partition(graph, seed)


def _unsettled(old: pl.DataFrame, new: pl.DataFrame) -> set[str]:
    both = old.join(new.select(_EDGE_COLUMNS), on="id", how="full", coalesce=True, suffix="_new")
    weights = pl.col("weight").fill_null(0), pl.col("weight_new").fill_null(0)
    ends = both.select(
        entity=pl.when(pl.col("weight").is_null())
        .then(pl.concat_list("source_id_new", "target_id_new"))
        .otherwise(pl.concat_list("source_id", "target_id")),
        change=(weights[0] - weights[1]).abs(),
        total=pl.max_horizontal(weights),
    )
    sums = ends.explode("entity").group_by("entity").sum()
    return set(sums.filter(pl.col("change") > _UNSETTLED * pl.col("total"))["entity"])


def _watch_modularity(graph: igraph.Graph, membership: list[int], pinned: bool, context: Context) -> None:
    ours = context.diagnostics.notes["modularity"] = round(graph.modularity(membership, weights="weight"), 4)
    if pinned:
        fresh = graph.modularity(fresh_partition(graph, context.settings.seed), weights="weight")
        context.diagnostics.notes["fresh_modularity"] = round(fresh, 4)
        if fresh - ours > _DRIFT:
            context.diagnostics.warn(
                f"Communities have drifted: modularity is {ours:.3f}, and a fresh clustering gives "
                f"{fresh:.3f}. " + fix("Index with {recluster=True} when you can afford new reports.")
            )


def _ranks(communities: pl.DataFrame, entities: pl.DataFrame) -> pl.DataFrame:
    units = entities.select(entity_ids="id", unit="text_unit_ids").explode("unit")
    members = communities.select("id", "entity_ids").explode("entity_ids")
    return members.join(units, on="entity_ids").group_by("id").agg(rank=pl.col("unit").n_unique())


class _Past:
    """The last published hierarchy."""

    def __init__(self, communities: pl.DataFrame) -> None:
        self._sizes: dict[str, int] = dict(communities.select("id", "size").iter_rows())
        self._labels: dict[int, dict[str, str]] = defaultdict(dict)
        for community, level, members in communities.select("id", "level", "entity_ids").iter_rows():
            self._labels[level].update(dict.fromkeys(members, community))

    def labels(self, names: Sequence[str], level: int) -> list[str | None]:
        return list(map(self._labels[level].get, names))

    def id_for(self, members: Sequence[str], level: int) -> str:
        """A predecessor's id if most of each is in the other, which only one successor can claim."""
        for label, shared in Counter(filter(None, self.labels(members, level))).most_common(1):
            if 2 * shared > max(len(members), self._sizes[label]):
                return label
        fresh = content_id(level, *members)
        while fresh in self._sizes:
            fresh = content_id(fresh)
        return fresh


def fresh_partition(graph: igraph.Graph, seed: int) -> list[int]:
    igraph.set_random_number_generator(random.Random(seed))
    try:
        return _connected(
            graph, graph.community_leiden("modularity", weights="weight", n_iterations=3).membership
        )
    finally:
        igraph.set_random_number_generator(random)


def pinned_partition(
    graph: igraph.Graph, labels: Sequence[str | None], free: Sequence[bool], seed: int
) -> list[int]:
    """Nodes keep their labels, but for the free, the unlabelled, and those cut off from their fellows."""
    numbers: dict[object, int] = {}
    membership = np.array(
        [numbers.setdefault(label or node, len(numbers)) for node, label in enumerate(labels)]
    )
    edges = np.array(graph.get_edgelist(), dtype=np.int64).reshape(-1, 2)
    has_fellow = np.zeros(len(labels), dtype=bool)
    has_fellow[edges[membership[edges[:, 0]] == membership[edges[:, 1]]]] = True
    fixed = has_fellow & ~np.array(free, dtype=bool)
    if fixed.all():
        return _connected(graph, membership.tolist())
    import leidenalg

    partition = leidenalg.ModularityVertexPartition(
        graph, initial_membership=membership.tolist(), weights="weight"
    )
    optimiser = leidenalg.Optimiser()
    optimiser.set_rng_seed(seed)
    optimiser.optimise_partition(partition, n_iterations=2, is_membership_fixed=fixed.tolist())
    return _connected(graph, partition.membership)


def _connected(graph: igraph.Graph, membership: Sequence[int]) -> list[int]:
    """Split any community that has fallen into pieces, as pinning and removals can make it."""
    crossing = igraph.VertexClustering(graph, membership).crossing()
    inside = [edge for edge, crosses in enumerate(crossing) if not crosses]
    return list(graph.subgraph_edges(inside, delete_vertices=False).connected_components().membership)
