"""Nearest neighbours among embedded names: exact for thousands, by random-hyperplane trees for more."""

from collections.abc import Iterator

import numpy as np
import polars as pl
from numpy.typing import NDArray

Vectors = NDArray[np.float32]
Rows = NDArray[np.intp]

_WIDTH = 256
_EXACT_UP_TO = 8192
_TREES = 16
_LEAF = 512
_DEPTH = 32
_BATCH = 1024


def mutual_neighbours(vectors: pl.Series, k: int, least: float) -> list[tuple[int, int, float]]:
    """Pairs of rows, each among the other's k nearest with a cosine of at least `least`.

    The hyperplanes are fixed, so the result repeats, and more rows change little of it.
    """
    if len(vectors) < 2:
        return []
    points = _narrowed(vectors)
    nearest = np.full((len(points), k), -1, dtype=np.intp)
    cosines = np.full((len(points), k), -np.inf, dtype=np.float32)
    for rows, among in _blocks(points):
        scores = points[rows] @ points[among].T
        # A row is no neighbour of itself, and one that an earlier tree found must not count twice.
        for known in (rows, *nearest[rows].T):
            at = np.searchsorted(among, known).clip(max=len(among) - 1)
            seen = np.flatnonzero(among[at] == known)
            scores[seen, at[seen]] = -np.inf
        each = np.arange(len(rows))
        for _ in range(k):
            best = scores.argmax(axis=1)
            weakest = cosines[rows].argmin(axis=1)
            score = scores[each, best]
            better = (score >= least) & (score > cosines[rows, weakest])
            if not better.any():
                break
            nearest[rows[better], weakest[better]] = among[best[better]]
            cosines[rows[better], weakest[better]] = score[better]
            scores[each, best] = -np.inf
    ones, slots = np.nonzero(nearest > np.arange(len(points))[:, None])
    others = nearest[ones, slots]
    mutual = (nearest[others] == ones[:, None]).any(axis=1)
    found = (ones[mutual].tolist(), others[mutual].tolist(), cosines[ones, slots][mutual].tolist())
    return list(zip(*found, strict=True))


def _narrowed(vectors: pl.Series) -> Vectors:
    """Unit vectors of bounded width. A random projection keeps high cosines to about two hundredths."""
    width = len(vectors[0])
    projection = None
    if width > _WIDTH:
        projection = np.linalg.qr(np.random.default_rng(0).standard_normal((width, _WIDTH)))[0].astype(
            np.float32
        )
    points = np.empty((len(vectors), min(width, _WIDTH)), dtype=np.float32)
    for start in range(0, len(vectors), _BATCH):
        batch = vectors.slice(start, _BATCH).list.to_array(width).to_numpy()
        batch = batch if projection is None else batch @ projection
        points[start : start + _BATCH] = batch / np.linalg.norm(batch, axis=1, keepdims=True).clip(min=1e-9)
    return points


def _blocks(points: Vectors) -> Iterator[tuple[Rows, Rows]]:
    """Rows, and the rows (in rising order) among which to look for their neighbours."""
    everything = np.arange(len(points))
    if len(points) <= _EXACT_UP_TO:
        for start in range(0, len(points), _BATCH):
            yield everything[start : start + _BATCH], everything
        return
    for tree in range(_TREES):
        planes = np.random.default_rng(tree + 1).standard_normal((_DEPTH, points.shape[1]), dtype=np.float32)
        sides = planes @ points.T > 0
        pending = [(everything, 0)]
        while pending:
            rows, depth = pending.pop()
            if len(rows) > _LEAF and depth < _DEPTH:
                side = sides[depth, rows]
                pending += [(rows[side], depth + 1), (rows[~side], depth + 1)]
                continue
            for start in range(0, len(rows), _LEAF):
                yield rows[start : start + _LEAF], rows[start : start + _LEAF]
