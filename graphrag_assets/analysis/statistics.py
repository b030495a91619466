"""The shape of an index, as one long table: sizes of text units, degrees, components and communities."""

from collections.abc import Iterator

import igraph
import numpy as np
import polars as pl

from graphrag_assets.context.memos import Memos
from graphrag_assets.graph.numbering import graph_of, numbered
from graphrag_assets.store.snapshot import Stored
from graphrag_assets.tables import STATISTICS

_PERCENTILES = {"min": 0.0, "p25": 0.25, "p50": 0.5, "p75": 0.75, "p90": 0.9, "max": 1.0}
_BINS = 12
_ENDS = ["source_id", "target_id"]
Point = tuple[str, str | None, float, float]


def measure_stored(
    text_units: Stored, entities: Stored, relationships: Stored, communities: Stored, memos: Memos
) -> pl.DataFrame:
    units, nodes, edges = map(memos.columns, (text_units, entities, relationships))
    return measure(units, nodes, edges, communities.read())


def measure(
    text_units: pl.DataFrame, entities: pl.DataFrame, relationships: pl.DataFrame, communities: pl.DataFrame
) -> pl.DataFrame:
    ids = entities["id"]
    # An entity is unknown only while an asset waits to be materialized again.
    graph = graph_of(relationships, _ENDS, ids)
    members = communities.with_row_index("community").select("community", "level", "entity_ids")
    members = numbered(members.explode("entity_ids"), ["entity_ids"], ids)
    points = [
        *_text_units(text_units, entities),
        *_counts("entities_by_degree", graph.degree()),
        *_counts("components_by_size", graph.connected_components().sizes()),
        *_levels(graph, members),
    ]
    return pl.DataFrame(points, schema=STATISTICS.schema, orient="row")


def level_table(statistics: pl.DataFrame) -> list[dict[str, float]]:
    """One row per level: its number of communities, their sizes and its modularity."""
    rows: dict[int, dict[str, float]] = {}
    wanted = statistics.filter(pl.col("measure").is_in(["communities", "community_size", "modularity"]))
    for name, label, level, value in wanted.iter_rows():
        row = rows.setdefault(int(level), {"level": int(level)})
        row[f"size {label}" if label else name] = value if name == "modularity" else int(value)
    return list(rows.values())


def _text_units(text_units: pl.DataFrame, entities: pl.DataFrame) -> Iterator[Point]:
    if text_units.is_empty():
        return
    width = _bin_width(text_units.select(pl.col("n_tokens").max() - pl.col("n_tokens").min()).item())
    found = entities.select(id="text_unit_ids").explode("id").group_by("id").len("entities")
    bins = (
        text_units.select("id", start=pl.col("n_tokens") // width * width)
        .join(found, on="id", how="left")
        .group_by("start")
        .agg(pl.len(), pl.col("entities").sum())
        .sort("start")
    )
    for start, units, mentioned in bins.iter_rows():
        label = f"{start}–{start + width - 1}" if width > 1 else str(start)
        yield "text_units_by_tokens", label, start, units
        yield "mean_entities_by_tokens", label, start, round(mentioned / units, 4)


def _bin_width(spread: int) -> int:
    widths = (step * 10**power for power in range(18) for step in (1, 2, 5))
    return int(next(width for width in widths if spread <= width * _BINS))


def _counts(name: str, values: list[int]) -> Iterator[Point]:
    for value, count in pl.Series("x", values, pl.Int64).value_counts().sort("x").iter_rows():
        yield name, None, value, count


def _levels(graph: igraph.Graph, members: pl.DataFrame) -> Iterator[Point]:
    # A leaf's members keep their label at deeper levels. Those in no community have no relationships.
    labels = np.zeros(graph.vcount(), np.int64)
    for (level,), own in members.sort("level").group_by("level", maintain_order=True):
        labels[own["entity_ids"].to_numpy()] = own["community"].to_numpy() + 1
        sizes = np.sort(np.unique_counts(labels[labels > 0]).counts)
        yield "communities", None, level, len(sizes)
        for label, share in _PERCENTILES.items():
            yield "community_size", label, level, int(sizes[round(share * (len(sizes) - 1))])
        yield "modularity", None, level, round(graph.modularity(labels.tolist(), weights="weight"), 4)
