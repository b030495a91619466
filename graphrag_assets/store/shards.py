"""How rows are divided into shards: by a prefix of a hash, which gains a bit wherever a shard is too heavy.

A shard's name is that prefix, such as `0110`. It depends on the rows alone, so an update and a fresh build
agree.
"""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import polars as pl

from graphrag_assets.tables import content_id

Sharded = Iterable[tuple[str, pl.DataFrame]]
"""Each shard's name and rows."""
_BITS = 32


def positions(hashes: pl.Series) -> pl.Series:
    """For ids that are hashes already."""
    return hashes.str.head(_BITS // 4).str.to_integer(base=16).alias("position")


def positions_of(keys: pl.Series) -> pl.Series:
    distinct = keys.unique()
    hashes = pl.Series([content_id(key) for key in distinct], dtype=pl.String)
    return keys.replace_strict(distinct, positions(hashes), return_dtype=pl.Int64).alias("position")


def shard_names(places: pl.Series, weights: pl.Series | None, most: int) -> list[str]:
    """Shards that cover every position, in order. Each weighs at most so much, unless one key does not."""
    order = np.argsort(places.to_numpy())
    sorted_places = places.to_numpy()[order]
    before = np.append(0, np.cumsum(np.ones(len(order)) if weights is None else weights.to_numpy()[order]))

    def divide(name: str, low: int, high: int) -> Iterator[str]:
        if before[high] - before[low] <= most or sorted_places[low] == sorted_places[high - 1]:
            yield name
        else:
            middle = int(np.searchsorted(sorted_places, start_of(name + "1")))
            yield from divide(name + "0", low, middle)
            yield from divide(name + "1", middle, high)

    return list(divide("", 0, len(order)))


def shard_of(places: pl.Series, names: Sequence[str]) -> pl.Series:
    """The name of each position's shard."""
    found = np.searchsorted([start_of(name) for name in names], places.to_numpy(), side="right") - 1
    return pl.Series("shard", names, pl.String).gather(found)


def split(frame: pl.DataFrame, places: pl.Series, names: Sequence[str]) -> Sharded:
    """Each shard's rows, in their order. A shard may be empty."""
    groups = frame.with_columns(shard_of(places, names)).partition_by(
        "shard", as_dict=True, include_key=False
    )
    return [(name, groups.get((name,), frame.clear())) for name in names]


def row_hashes(frame: pl.DataFrame, seed: int = 0) -> pl.Series:
    """Their sum, which wraps around, stands for the rows in any order. It holds for one release of Polars."""
    # Mixed again, so that rows which trade values do not keep their sum.
    return frame.hash_rows().hash(seed).alias("hash")


def overlap(one: str, other: str) -> bool:
    return one.startswith(other) or other.startswith(one)


def start_of(name: str) -> int:
    """A shard's first position."""
    return int(name.ljust(_BITS, "0"), 2)
