"""Nearest neighbours among embedded names: exact for thousands, by sorted bit sketches for more.

An HNSW index repeats its result only when built on one thread, and must be built anew on every update. For
15,000 vectors, usearch 2.26 then took 4 to 12 times as long as this, and found fewer of the close pairs.
"""

from collections.abc import Iterator

import numpy as np
import polars as pl
from numpy.typing import NDArray

Vectors = NDArray[np.float32]
Rows = NDArray[np.intp]

_WIDTH = 256
_LARGEST = np.iinfo(np.int8).max
_EXACT_UP_TO = 8192
_BATCH = 512
_BITS, _SORTED_BITS = 256, 32
_ORDERINGS, _WINDOW = 48, 16
# About two standard deviations of the share of bits in which two sketches differ.
_SLACK = 0.05


def mutual_neighbours(vectors: pl.Series, rows: Rows, k: int, least: float) -> list[tuple[int, int, float]]:
    """Pairs of places in `rows`, each among the other's k nearest with a cosine of at least `least`.

    The hyperplanes are fixed, so the result repeats, and more rows change little of it.
    """
    if len(rows) < 2:
        return []
    points = _narrowed(vectors, rows)
    found = _nearest(points, k) if len(points) <= _EXACT_UP_TO else _sketched(points, least)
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
    """With each `vector` as the search sees it, in a byte for each dimension. Its length does not matter."""
    if embeddings.is_empty():
        return embeddings
    points = _narrowed(embeddings["vector"], np.arange(embeddings.height))
    scaled = points * (_LARGEST / np.abs(points).max(axis=1, keepdims=True).clip(min=1e-9))
    return embeddings.with_columns(vector=pl.Series(scaled.round().astype(np.int8)).arr.to_list())


def _narrowed(vectors: pl.Series, rows: Rows) -> Vectors:
    """Unit vectors of bounded width. A random projection keeps high cosines to a few hundredths."""
    width = len(vectors[0])
    projection = None
    if width > _WIDTH:
        projection = np.random.default_rng(0).standard_normal((width, _WIDTH), dtype=np.float32)
    # Gathering the rows first would copy every vector. Unwanted ones go to a place past the end.
    places = np.full(len(vectors), len(rows))
    places[rows] = np.arange(len(rows))
    points = np.empty((len(rows) + 1, min(width, _WIDTH)), dtype=np.float32)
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


def _sketched(points: Vectors, least: float) -> Iterator[tuple[Rows, Rows]]:
    """Sort the rows by a few of their bits, and pair each with the likest of those that follow it.

    A bit tells the side of a hyperplane, so two sketches differ in proportion to the angle between them.
    """
    random = np.random.default_rng(1)
    planes = random.standard_normal((points.shape[1], _BITS), dtype=np.float32)
    sides = np.concatenate([points[at : at + _BATCH] @ planes > 0 for at in range(0, len(points), _BATCH)])
    sketches = np.packbits(sides, axis=1).view(np.uint64)
    most = int(_BITS * (np.arccos(least) / np.pi + _SLACK))
    for _ in range(_ORDERINGS):
        bits = sides.take(random.choice(_BITS, _SORTED_BITS, replace=False), axis=1)
        order = np.argsort(np.packbits(bits, axis=1).view(">u4").ravel(), kind="stable")
        words = np.ascontiguousarray(sketches[order].T)
        # A distance and its step in one number, so that the least of them holds both.
        best = np.full(len(order), most * _WINDOW, dtype=np.uint16)
        for step in range(1, _WINDOW + 1):
            distance = np.bitwise_count(words[:, step:] ^ words[:, :-step]).sum(axis=0, dtype=np.uint16)
            np.minimum(best[:-step], distance * _WINDOW + (step - 1), out=best[:-step])
        near = np.flatnonzero(best < most * _WINDOW)
        yield order[near], order[near + best[near] % _WINDOW + 1]


def _cosines(points: Vectors, ones: Rows, others: Rows) -> Vectors:
    cosines = np.empty(len(ones), dtype=np.float32)
    for start in range(0, len(ones), _BATCH):
        batch = slice(start, start + _BATCH)
        cosines[batch] = np.einsum("ij,ij->i", points[ones[batch]], points[others[batch]])
    return cosines.round(4)
