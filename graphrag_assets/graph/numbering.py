"""A graph whose nodes are numbers, for the steps that need all of it."""

import igraph
import polars as pl


def numbered(rows: pl.DataFrame, columns: list[str], ids: pl.Series) -> pl.DataFrame:
    """These columns give each id's position among `ids`. A row with any other id is left out."""
    numbers = pl.col(columns).cast(pl.Enum(ids), strict=False).to_physical().cast(pl.Int64)
    return rows.with_columns(numbers).drop_nulls(columns)


def graph_of(edges: pl.DataFrame, ends: list[str], ids: pl.Series) -> igraph.Graph:
    """A node for each id. The edges have their `weight`, if there is such a column."""
    edges = numbered(edges, ends, ids)
    graph = igraph.Graph(n=len(ids), edges=edges.select(ends).to_numpy(order="c"))
    if "weight" in edges.columns:
        graph.es["weight"] = edges["weight"].to_list()
    return graph
