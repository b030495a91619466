"""Nearest neighbours among embedded names: exact for thousands, by sorted bit sketches for more.

An HNSW index repeats its result only when built on one thread, and must be built anew on every update. For
15,000 vectors, usearch 2.26 then took 4 to 12 times as long as this, and found fewer of the close pairs.
"""

from collections.abc import Iterator
from functools import partial

import numpy as np
import polars as pl
from numpy.typing import NDArray

from graphrag_assets.context.memos import Spread, in_turn

Vectors = NDArray[np.floating]
Rows = NDArray[np.intp]

_WIDTH = 256
_LARGEST = np.iinfo(np.int8).max
_EXACT_UP_TO = 8192
_BATCH = 512
_BITS, _SORTED_BITS = 256, 32
_ORDERINGS, _WINDOW = 48, 16
# The orderings are so many tasks for the workers, who get through so many rows of one in a CPU second.
_TASKS, _PACE = 8, 3e6
# About two standard deviations of the share of bits in which two sketches differ.
_SLACK = 0.05


def mutual_neighbours(
    vectors: pl.Series, rows: Rows, k: int, least: float, spread: Spread = in_turn
) -> list[tuple[int, int, float]]:
    """Pairs of places in `rows`, each among the other's k nearest with a cosine of at least `least`.

    The hyperplanes are fixed, so the result repeats, and more rows change little of it.
    """
    if len(rows) < 2:
        return []
    is_exact = len(rows) <= _EXACT_UP_TO
    points = _narrowed(vectors, rows, np.float32 if is_exact else np.float16)
    found = _nearest(points, k) if is_exact else _sketched(points, least, spread)
    codes = pl.Series(dtype=pl.Int64)
    for ones, others in found:
        codes.append(pl.Series(np.minimum(ones, others) * len(points) + np.maximum(ones, others)))
    ones, others = np.divmod(codes.unique().sort().to_numpy(), len(points))
    pairs = pl.DataFrame({"one": ones, "other": others, "cosine": _cosines(points, ones, others)})
    pairs = pairs.filter(pl.col("cosine") >= least, pl.col("one") != pl.col("other"))
    chosen = (
        pl.concat([pairs, pairs.select(one="other", other="one", cosine="cosine")])
        .sort("one", -pl.col("cosine"), "other")
        .filter(pl.int_range(pl.len()).over("one") < k)
    )
    mutual = chosen.join(chosen, left_on=["one", "other"], right_on=["other", "one"], how="semi")
    return list(mutual.filter(pl.col("one") < pl.col("other")).sort("one", "other").iter_rows())


def narrowed(embeddings: pl.DataFrame) -> pl.DataFrame:
    """With each `vector` in a byte for each dimension, and no longer of unit length. It saves memory."""
    if embeddings.is_empty():
        return embeddings
    points = _narrowed(embeddings["vector"], np.arange(embeddings.height), np.float32)
    scaled = points * (_LARGEST / np.abs(points).max(axis=1, keepdims=True).clip(min=1e-9))
    return embeddings.with_columns(vector=pl.Series(scaled.round().astype(np.int8)).arr.to_list())


def _narrowed(vectors: pl.Series, rows: Rows, dtype: type[np.floating]) -> Vectors:
    """Unit vectors of bounded width. Earlier releases stored wider ones, which are projected at random."""
    width = len(vectors[0])
    projection = None
    if width > _WIDTH:
        projection = np.random.default_rng(0).standard_normal((width, _WIDTH), dtype=np.float32)
    # Gathering the rows first would copy every vector. Unwanted ones go to a place past the end.
    places = np.full(len(vectors), len(rows))
    places[rows] = np.arange(len(rows))
    points = np.empty((len(rows) + 1, min(width, _WIDTH)), dtype=dtype)
    for start in range(0, len(vectors), _BATCH):
        batch = vectors.slice(start, _BATCH).list.to_array(width).to_numpy().astype(np.float32)
        batch = batch if projection is None else batch @ projection
        lengths = np.linalg.norm(batch, axis=1, keepdims=True).clip(min=1e-9)
        points[places[start : start + _BATCH]] = batch / lengths
    return points[:-1]


def _nearest(points: Vectors, k: int) -> Iterator[tuple[Rows, Rows]]:
    for start in range(0, len(points), _BATCH):
        scores = points[start : start + _BATCH] @ points.T
        each = np.arange(len(scores))
        scores[each, each + start] = -np.inf
        for _ in range(k):
            best = scores.argmax(axis=1)
            scores[each, best] = -np.inf
            yield each + start, best


def _sketched(points: Vectors, least: float, spread: Spread) -> Iterator[tuple[Rows, Rows]]:
    """Sort the rows by a few of their bits, and pair each with the likest of those that follow it.

    A bit tells the side of a hyperplane, so two sketches differ in proportion to the angle between them.
    """
    random = np.random.default_rng(1)
    planes = random.standard_normal((points.shape[1], _BITS), dtype=np.float32)
    starts = range(0, len(points), _BATCH)
    sketches = np.concatenate([np.packbits(points[at : at + _BATCH] @ planes > 0, axis=1) for at in starts])
    most = int(_BITS * (np.arccos(least) / np.pi + _SLACK))
    orderings = np.array([random.choice(_BITS, _SORTED_BITS, replace=False) for _ in range(_ORDERINGS)])
    seconds = _ORDERINGS * len(points) / _PACE
    return spread(partial(_followers, sketches, most), np.array_split(orderings, _TASKS), seconds)


def _followers(sketches: NDArray[np.uint8], most: int, orderings: Rows) -> tuple[Rows, Rows]:
    """For each ordering's bits, the pairs of a row and a follower that differ in fewer than `most` bits."""
    columns, ones, others = np.ascontiguousarray(sketches.T), [], []
    for bits in orderings.tolist():
        keys = np.zeros(len(sketches), np.uint64)
        for bit in bits:
            keys = (keys << 1) | ((columns[bit // 8] >> (7 - bit % 8)) & 1)
        # With the row's number in its low half, a plain sort does the work of a stable one, and faster.
        order = (
            np.sort((keys << 32) | np.arange(len(keys), dtype=np.uint64)).astype(np.uint32).astype(np.intp)
        )
        words = np.ascontiguousarray(sketches.view(np.uint64).take(order, axis=0).T)
        # A distance and its step in one number, so that the least of them holds both.
        best = np.full(len(order), most * _WINDOW, dtype=np.uint16)
        for step in range(1, _WINDOW + 1):
            distance = np.bitwise_count(words[:, step:] ^ words[:, :-step]).sum(axis=0, dtype=np.uint16)
            np.minimum(best[:-step], distance * _WINDOW + (step - 1), out=best[:-step])
        near = np.flatnonzero(best < most * _WINDOW)
        ones.append(order[near])
        others.append(order[near + best[near] % _WINDOW + 1])
    return np.concatenate(ones), np.concatenate(others)


def _cosines(points: Vectors, ones: Rows, others: Rows) -> Vectors:
    cosines = np.empty(len(ones), dtype=np.float32)
    for start in range(0, len(ones), _BATCH):
        batch = slice(start, start + _BATCH)
        cosines[batch] = np.einsum("ij,ij->i", points[ones[batch]], points[others[batch]], dtype=np.float32)
    return cosines.round(4)
