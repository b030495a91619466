"""The community hierarchy, cut at each level."""

from collections.abc import Iterator

import polars as pl


def partitions(communities: pl.DataFrame) -> Iterator[pl.DataFrame]:
    """From level 0 down, each `entity_id` with its `community_id`, as `communities_at` has them."""
    for level in range(communities["level"].n_unique()):
        standing = (pl.col("level") == level) | ((pl.col("level") < level) & pl.col("is_leaf"))
        yield memberships(communities.filter(standing))


def memberships(communities: pl.DataFrame) -> pl.DataFrame:
    return communities.select(community_id="id", entity_id="entity_ids").explode("entity_id")
