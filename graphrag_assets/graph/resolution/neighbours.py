"""Nearest neighbours among embedded names: exact for thousands, by sorted bit sketches for more.

An HNSW index repeats its result only when built on one thread, and must be built anew on every update. For
15,000 vectors, usearch 2.26 then took 4 to 12 times as long as this, and found fewer of the close pairs.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from graphrag_assets.context.memos import Memos, Spread
from graphrag_assets.llm.embedder import unit_rows
from graphrag_assets.nlp.normalise import name_key
from graphrag_assets.store.parts import decode, encode
from graphrag_assets.store.snapshot import Stored
from graphrag_assets.tables import NAME_EMBEDDINGS, content_id

Vectors = NDArray[np.floating]
Rows = NDArray[np.intp]

_WIDTH = 256
_EXACT_UP_TO = 8192
_BATCH = 512
_BITS, _SORTED_BITS = 256, 32
_ORDERINGS, _WINDOW = 48, 16
# The orderings are so many tasks for the workers, who get through so many rows of one in a CPU second.
_TASKS, _PACE = 8, 3e6
# About two standard deviations of the share of bits in which two sketches differ.
_SLACK = 0.05
# The memo of the pairs that were compared, each by a hash of its two vectors.
_COSINES = pl.Schema({"pair": pl.UInt64, "cosine": pl.Float32})


@dataclass(frozen=True)
class NameVectors:
    """The search needs only the sketches. It reads vectors for the pairs that no earlier run has compared."""

    sketches: pl.DataFrame
    """Each `name` with its plain `key`, its `sketch` and a `hash` of its vector."""
    sizes: Sequence[int]
    """How many rows each piece of the table has."""
    read: Callable[[Sequence[int]], Iterator[pl.DataFrame]]
    """Gives those pieces."""

    @classmethod
    def of(cls, embeddings: pl.DataFrame) -> Self:
        return cls(_sketches(embeddings), [embeddings.height], lambda pieces: (embeddings for _ in pieces))

    @classmethod
    def stored(cls, table: Stored, memos: Memos) -> Self:
        def read(pieces: Sequence[int]) -> Iterator[pl.DataFrame]:
            return (decode([path], table.schema) for path in table.files.paths(parts[at] for at in pieces))

        parts = table.parts
        sketches = memos.of_parts(_sketches, table, NAME_EMBEDDINGS.schema)
        return cls(sketches, [part.rows for part in parts], read)

    def points(self, rows: Rows, dtype: type[np.floating]) -> Vectors:
        order, starts = np.argsort(rows), np.cumsum([0, *self.sizes])
        by_piece = np.split(order, np.searchsorted(rows[order], starts[1:-1]))
        pieces = [at for at, own in enumerate(by_piece) if len(own)]
        points = np.empty((0, 0), dtype)
        for at, piece in zip(pieces, self.read(pieces), strict=True):
            found = _points(piece["vector"].gather(rows[by_piece[at]] - starts[at]))
            points = points if len(points) else np.empty((len(rows), found.shape[1]), dtype)
            points[by_piece[at]] = found
        return points


def mutual_neighbours(
    vectors: NameVectors, rows: Rows, k: int, least: float, memos: Memos
) -> list[tuple[int, int, float]]:
    """Pairs of places in `rows`, each among the other's k nearest with a cosine of at least `least`.

    The hyperplanes are fixed, so the result repeats, and more rows change little of it.
    """
    if len(rows) < 2:
        return []
    if len(rows) <= _EXACT_UP_TO:
        points = vectors.points(rows, np.float32)
        pairs = _distinct(_nearest(points, k))
        pairs = pairs.with_columns(cosine=_cosines(points, *pairs.to_numpy().T))
    else:
        sketches = vectors.sketches["sketch"].gather(rows).to_numpy()
        pairs = _compared(_distinct(_sketched(sketches, least, memos.spread)), vectors, rows, memos)
    pairs = pairs.filter(pl.col("cosine") >= least, pl.col("one") != pl.col("other"))
    chosen = (
        pl.concat([pairs, pairs.select(one="other", other="one", cosine="cosine")])
        .sort("one", -pl.col("cosine"), "other")
        .filter(pl.int_range(pl.len()).over("one") < k)
    )
    mutual = chosen.join(chosen, left_on=["one", "other"], right_on=["other", "one"], how="semi")
    return list(mutual.filter(pl.col("one") < pl.col("other")).sort("one", "other").iter_rows())


def _distinct(found: Iterator[tuple[Rows, Rows]]) -> pl.DataFrame:
    pairs = (pl.DataFrame({"one": np.minimum(*pair), "other": np.maximum(*pair)}) for pair in found)
    return pl.concat(pairs).unique()


def _compared(pairs: pl.DataFrame, vectors: NameVectors, rows: Rows, memos: Memos) -> pl.DataFrame:
    """The pairs, with their `cosine`."""
    hashes = vectors.sketches["hash"].gather(rows)
    ends = pl.DataFrame([hashes.gather(pairs[end]).alias(end) for end in pairs.columns])
    pairs = pairs.with_columns(pair=ends.hash_rows())
    key = content_id(memos.recipe, pl.__version__, "cosines")
    known = decode(memos.recall([key]).values(), _COSINES)
    due = pairs.join(known, on="pair", how="anti")
    wanted, places = np.unique(due.select("one", "other").to_numpy(), return_inverse=True)
    cosines = _cosines(vectors.points(rows[wanted], np.float16), *places.reshape(-1, 2).T)
    pairs = pl.concat([pairs.join(known, on="pair"), due.with_columns(cosine=cosines)])
    memos.keep(key, encode(pairs.select(_COSINES.names()).unique().sort("pair")))
    return pairs.drop("pair")


def _sketches(embeddings: pl.DataFrame) -> pl.DataFrame:
    """A bit tells the side of a hyperplane, so sketches differ in proportion to the angle between them."""
    bits = np.zeros((0, _BITS), bool)
    if embeddings.height:
        points = _points(embeddings["vector"])
        bits = points @ _planes(points.shape[1]) > 0
    keys = pl.Series(list(map(name_key, embeddings["name"])), dtype=pl.String)
    sketches = pl.Series(np.packbits(bits, axis=1), dtype=pl.Array(pl.UInt8, _BITS // 8))
    return embeddings.select("name", key=keys, sketch=sketches, hash=pl.col("vector").hash())


def _points(vectors: pl.Series) -> Vectors:
    """Unit vectors of bounded width. Earlier releases stored wider ones, which are projected at random."""
    points = vectors.list.to_array(width := len(vectors[0])).to_numpy()
    return unit_rows(points @ _projection(width) if width > _WIDTH else points)


@cache
def _projection(width: int) -> Vectors:
    return np.random.default_rng(0).standard_normal((width, _WIDTH), dtype=np.float32)


@cache
def _planes(width: int) -> Vectors:
    return np.random.default_rng(1).standard_normal((width, _BITS), dtype=np.float32)


def _nearest(points: Vectors, k: int) -> Iterator[tuple[Rows, Rows]]:
    for start in range(0, len(points), _BATCH):
        scores = points[start : start + _BATCH] @ points.T
        each = np.arange(len(scores))
        scores[each, each + start] = -np.inf
        for _ in range(k):
            best = scores.argmax(axis=1)
            scores[each, best] = -np.inf
            yield each + start, best


def _sketched(sketches: NDArray[np.uint8], least: float, spread: Spread) -> Iterator[tuple[Rows, Rows]]:
    """Sort the rows by a few of their bits, and pair each with the likest of those that follow it."""
    random = np.random.default_rng(2)
    most = int(_BITS * (np.arccos(least) / np.pi + _SLACK))
    orderings = np.array([random.choice(_BITS, _SORTED_BITS, replace=False) for _ in range(_ORDERINGS)])
    seconds = _ORDERINGS * len(sketches) / _PACE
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
