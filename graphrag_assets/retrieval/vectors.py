"""The vectors of a table's rows, in 16 bits. A few are scanned, and many get an approximate index.

The index is Faiss's RaBitQ, with one bit for each dimension. It only proposes rows, whose cosines are then
computed exactly. It takes one pass over the vectors and no random choice, so it is made when they are read
and never stored: an edit or an erasure has nothing to rebuild, and the same question finds the same rows.
"""

from importlib import import_module
from typing import Any

import numpy as np

from graphrag_assets.embeddings.quantisation import STEP, Codes, from_codes
from graphrag_assets.llm.openai.connection import Vectors
from graphrag_assets.retrieval.lists import Mask, Rows, Scores

SHORTLIST = 1000
"""So many rows are proposed. It is far more than are wanted, since one bit gives only a rough cosine."""
_MOST_SCANNED = 100_000_000
"""So many components take about 30 ms to scan: 65,000 vectors of 1,536 dimensions."""
_BLOCK = 2**17
"""So many components are widened to 32 bits at a time, which keeps them in the processor's cache."""
_ADDED = 8192
"""So many vectors go into the index at a time, which bounds the memory."""


class VectorIndex:
    """A row of zeros has no vector, and its cosine with anything is 0."""

    def __init__(self, codes: Codes) -> None:
        self._codes = codes
        self.known: Mask = np.asarray(codes.any(axis=1))
        self._count = np.count_nonzero(self.known)
        self._centre = (codes.sum(axis=0, dtype=np.int64) * STEP / max(self._count, 1)).astype(np.float32)
        self._index = self._indexed() if codes.size > _MOST_SCANNED else None

    def __getitem__(self, rows: int | Rows) -> Vectors:
        return from_codes(self._codes[rows])

    @property
    def is_exact(self) -> bool:
        return self._index is None

    def mean_cosine(self, vector: Vectors) -> float:
        """With all the vectors. It is 0 for a lone vector, which would otherwise be no better than usual."""
        return float(np.vecdot(self._centre, vector)) if self._count > 1 else 0.0

    def similarities(self, vector: Vectors) -> Scores:
        """Each row's cosine with a vector. With an index, all but the nearest rows get the mean."""
        if self.is_exact:
            return self.cosines(vector)
        scores, rows = self.known * np.float32(self.mean_cosine(vector)), self.nearest(vector, self.known)
        scores[rows] = self.cosines(vector, rows)
        return scores

    def cosines(self, vector: Vectors, rows: Rows | None = None) -> Scores:
        """Exactly, for some rows or for all."""
        scores = np.zeros(len(self._codes if rows is None else rows), np.float32)
        size = max(_BLOCK // max(len(vector), 1), 1)
        for start in range(0, len(scores) if vector.any() else 0, size):
            part = slice(start, start + size)
            # A matrix product would wake a BLAS thread, which then spins for longer than the scan takes.
            scores[part] = np.vecdot(self._codes[part if rows is None else rows[part]], vector, dtype="f4")
        return scores * STEP

    def nearest(self, vector: Vectors, allowed: Mask) -> Rows:
        """Allowed rows that include those nearest to a vector. If they are few enough to scan, all."""
        allowed = allowed & self.known & bool(vector.any())
        count = np.count_nonzero(allowed)
        if self._index is None or count * len(vector) <= _MOST_SCANNED:
            return np.flatnonzero(allowed)
        faiss = import_module("faiss")
        bits = np.packbits(allowed, bitorder="little")
        only = None if count == len(allowed) else faiss.SearchParameters(sel=faiss.IDSelectorBitmap(bits))
        [rows] = self._index.search(vector[None], SHORTLIST, params=only)[1]
        return np.asarray(rows[rows >= 0])

    def _indexed(self) -> Any:
        faiss = import_module("faiss")
        index = faiss.IndexRaBitQFastScan(self._codes.shape[1], faiss.METRIC_INNER_PRODUCT)
        # All that it learns is the mean of what it is given.
        index.train(self._centre[None])
        for start in range(0, len(self._codes), _ADDED):
            index.add(from_codes(self._codes[start : start + _ADDED]))
        return index
