"""One level of Leiden: afresh with igraph, or with leidenalg around nodes that are pinned in place."""

import random
from collections.abc import Sequence

import igraph
import numpy as np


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
