"""The hierarchy of communities over every component, kept in place from one run to the next."""

import random
from collections import Counter, defaultdict, deque
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Any

import igraph
import numpy as np
import polars as pl
from numpy.typing import NDArray

from graphrag_assets.context.context import Context
from graphrag_assets.errors import fix
from graphrag_assets.graph.numbering import graph_of
from graphrag_assets.store.snapshot import Stored
from graphrag_assets.tables import COMMUNITIES, RELATIONSHIPS, content_id

Edges = NDArray[np.int64]
"""The two ends of each, by number."""
_DRIFT = 0.02
# An entity may move when so much of its edges' weight has changed. One more edge does not unseat a hub.
_UNSETTLED = 1 / 3
# Drift is measured again once this share of all weight has changed. Less can hardly move it.
_UNWATCHED = 0.001
_EDGE_COLUMNS = ["id", "source_id", "target_id", "weight"]
_ENDS = ["source_id", "target_id"]


def cluster_stored(entities: Stored, relationships: Stored, context: Context) -> pl.DataFrame:
    settings, memos, previous, changes = context.settings, context.driver.memos, context.driver.previous, None
    if previous and not settings.recluster and previous.settings.seed == settings.seed:
        then, now = previous.stored(RELATIONSHIPS.name).unmoved(), relationships.unmoved()
        changes = _changes(then.without(now).read(_EDGE_COLUMNS), now.without(then).read(_EDGE_COLUMNS))
    return find_communities(memos.columns(entities), memos.columns(relationships), context, changes)


def find_communities(
    entities: pl.DataFrame, relationships: pl.DataFrame, context: Context, changes: pl.DataFrame | None = None
) -> pl.DataFrame:
    """Given the edges' `changes` since the previous snapshot, its communities are kept in place."""
    settings, previous = context.settings, context.driver.previous
    graph = _graph(relationships)
    if not graph.vcount():
        return COMMUNITIES.frame()
    past = _Past(previous.read(COMMUNITIES.name) if previous else COMMUNITIES.frame())
    free: set[str] | None = None
    if previous and changes is not None:
        free = _unsettled(changes, relationships)
        if previous.settings.max_community_size == settings.max_community_size:
            past.find_untouched(changes)

    rows: list[dict[str, Any]] = []
    intact: list[str] = []
    waiting: deque[tuple[igraph.Graph, dict[str, Any] | None]] = deque([(graph, None)])
    while waiting:
        part, parent = waiting.popleft()
        level, names = parent["level"] + 1 if parent else 0, part.vs["name"]
        membership = _partition(part, past.labels(names, level), free, settings.seed, must_split=bool(parent))
        groups: dict[int, list[int]] = defaultdict(list)
        for node, label in enumerate(membership):
            groups[label].append(node)
        if parent is None:
            _watch_modularity(part, membership, _changed_share(changes, relationships), context)
        elif len(groups) == 1:
            continue
        for nodes in groups.values():
            members = [names[node] for node in nodes]
            community = past.id_for(members, level)
            row = {"id": community, "level": level, "entity_ids": members}
            rows.append(row := row | {"parent_id": parent and parent["id"], "size": len(members)})
            if len(members) <= settings.max_community_size:
                continue
            if past.is_intact(community, members, level):
                intact.append(community)
            else:
                waiting.append((part.induced_subgraph(nodes, "create_from_scratch"), row))
    communities = pl.concat([COMMUNITIES.frame(rows), *past.parts_of(intact)])
    communities = communities.with_columns(
        is_leaf=~pl.col("id").is_in(pl.col("parent_id").drop_nulls().implode())
    )
    context.diagnostics.notes["levels"] = communities["level"].n_unique()
    return COMMUNITIES.conform(communities.drop("rank").join(_ranks(communities, entities), on="id")).sort(
        "level", "id"
    )


def _graph(relationships: pl.DataFrame) -> igraph.Graph:
    names = pl.concat([relationships["source_id"], relationships["target_id"]]).unique().sort()
    graph = graph_of(relationships.with_columns(pl.col("weight") / pl.col("weight").max()), _ENDS, names)
    graph.vs["name"] = names.to_list()
    return graph


def _partition(
    graph: igraph.Graph, labels: Sequence[str | None], free: set[str] | None, seed: int, must_split: bool
) -> list[int]:
    if free is not None and 2 * sum(map(bool, labels)) >= len(labels):
        membership = pinned_partition(graph, labels, [name in free for name in graph.vs["name"]], seed)
        if max(membership) > 0 or not must_split:
            return membership
    return fresh_partition(graph, seed)


def _changes(old: pl.DataFrame, new: pl.DataFrame) -> pl.DataFrame:
    """The ends of each edge that has come, gone or changed its weight, and the weight that it has gained."""
    both = old.join(new.select(_EDGE_COLUMNS), on="id", how="full", coalesce=True, suffix="_new")
    return both.filter(pl.col("weight").ne_missing(pl.col("weight_new"))).select(
        *(pl.coalesce(end, f"{end}_new") for end in _ENDS),
        gain=pl.col("weight_new").fill_null(0) - pl.col("weight").fill_null(0),
    )


def _unsettled(changes: pl.DataFrame, new: pl.DataFrame) -> set[str]:
    """An entity's change is set against its edges, each at the greater of its two weights."""
    gain = pl.col("gain")
    changed = pl.concat(changes.select(entity=end, change=gain.abs(), total=(-gain).clip(0)) for end in _ENDS)
    held = (
        new.select(entity=end, change=0.0, total="weight").join(changed, on="entity", how="semi")
        for end in _ENDS
    )
    sums = pl.concat([changed, *held]).group_by("entity").sum()
    return set(sums.filter(pl.col("change") > _UNSETTLED * pl.col("total"))["entity"])


def _changed_share(changes: pl.DataFrame | None, relationships: pl.DataFrame) -> float | None:
    return (
        None if changes is None else float(changes["gain"].abs().sum()) / float(relationships["weight"].sum())
    )


def _watch_modularity(
    graph: igraph.Graph, membership: list[int], changed: float | None, context: Context
) -> None:
    """`changed` is the share of the weight that has changed, or None for a fresh clustering."""
    notes, previous = context.diagnostics.notes, context.driver.previous
    ours = notes["modularity"] = round(graph.modularity(membership, weights="weight"), 4)
    if changed is None or not previous:
        notes["unwatched"] = 0
        return
    last = previous.manifest.outputs[COMMUNITIES.name].notes
    unwatched = last.get("unwatched", 1) + changed
    if unwatched > _UNWATCHED:
        unwatched, fresh = (
            0,
            graph.modularity(fresh_partition(graph, context.settings.seed), weights="weight"),
        )
    else:
        fresh = last.get("fresh_modularity", last["modularity"])
    notes |= {"fresh_modularity": round(fresh, 4), "unwatched": unwatched}
    if fresh - ours > _DRIFT:
        context.diagnostics.warn(
            f"Communities have drifted: modularity is {ours:.3f}, and a fresh clustering gives "
            f"{fresh:.3f}. " + fix("Index with {recluster=True} when you can afford new reports.")
        )


def _ranks(communities: pl.DataFrame, entities: pl.DataFrame) -> pl.DataFrame:
    """One level at a time, and in integers, since every mention takes part."""
    units = entities.select(entity=pl.int_range(pl.len(), dtype=pl.UInt32), unit="text_unit_ids").explode(
        "unit"
    )
    units = units.with_columns(pl.col("unit").hash())
    numbers = entities.select(entity_ids="id").with_row_index("entity")
    ranks = []
    for level in communities.partition_by("level"):
        members = (
            level.select("entity_ids").with_row_index().explode("entity_ids").join(numbers, on="entity_ids")
        )
        counts = (
            members.select("index", "entity")
            .join(units, on="entity")
            .group_by("index")
            .agg(rank=pl.n_unique("unit"))
        )
        ranks.append(level.select("id").with_row_index().join(counts, on="index").drop("index"))
    return pl.concat(ranks)


class _Past:
    """The last published hierarchy."""

    def __init__(self, communities: pl.DataFrame) -> None:
        self._communities, self._untouched = communities, set[str]()
        self._sizes: dict[str, int] = dict(communities.select("id", "size").iter_rows())
        self._labels: dict[int, dict[str, str]] = defaultdict(dict)
        for community, level, members in communities.select("id", "level", "entity_ids").iter_rows():
            self._labels[level].update(dict.fromkeys(members, community))

    def labels(self, names: Sequence[str], level: int) -> list[str | None]:
        return list(map(self._labels[level].get, names))

    def find_untouched(self, changes: pl.DataFrame) -> None:
        """Note the communities within which no edge has changed."""
        self._untouched = set(self._sizes)
        for level in self._labels:
            sources, targets = (self.labels(changes[end].to_list(), level) for end in _ENDS)
            self._untouched -= {one for one, other in zip(sources, targets, strict=True) if one == other}

    def is_intact(self, community: str, members: Sequence[str], level: int) -> bool:
        """Whether it has the members and the edges that it had, and so needs no dividing again."""
        if community not in self._untouched or self._sizes[community] != len(members):
            return False
        return set(self.labels(members, level)) == {community}

    def parts_of(self, communities: Sequence[str]) -> Iterator[pl.DataFrame]:
        """Their rows, level by level."""
        while communities:
            yield (parts := self._communities.filter(pl.col("parent_id").is_in(communities)))
            communities = parts["id"].to_list()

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
        found = graph.community_leiden("modularity", weights="weight", n_iterations=3)
        return _connected(_edges(graph), found.membership)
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
    edges = _edges(graph)
    has_fellow = np.zeros(len(labels), dtype=bool)
    has_fellow[edges[membership[edges[:, 0]] == membership[edges[:, 1]]]] = True
    fixed = has_fellow & ~np.array(free, dtype=bool)
    if fixed.all():
        return _connected(edges, membership.tolist())
    import leidenalg

    # The fixed nodes of a community act as one, so the work is on a small graph.
    _, merged = np.unique(
        np.where(fixed, membership, len(labels) + np.arange(len(labels))), return_inverse=True
    )
    small = igraph.Graph(n=merged.max() + 1, edges=merged[edges])
    small.es["weight"] = graph.es["weight"]
    small.simplify(loops=False, combine_edges="sum")
    _, firsts = np.unique(merged, return_index=True)
    partition = leidenalg.ModularityVertexPartition(
        small, initial_membership=membership[firsts].tolist(), weights="weight"
    )
    optimiser = leidenalg.Optimiser()
    optimiser.set_rng_seed(seed)
    optimiser.optimise_partition(partition, n_iterations=2, is_membership_fixed=fixed[firsts].tolist())
    return _connected(edges, np.array(partition.membership)[merged].tolist())


def _edges(graph: igraph.Graph) -> Edges:
    return np.fromiter(chain.from_iterable(graph.get_edgelist()), np.int64).reshape(-1, 2)


def _connected(edges: Edges, membership: Sequence[int]) -> list[int]:
    """Split any community that has fallen into pieces, as pinning and removals can make it."""
    sources, targets = np.asarray(membership)[edges.T]
    inside = igraph.Graph(n=len(membership), edges=edges[sources == targets])
    return list(inside.connected_components().membership)
