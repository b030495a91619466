"""A local embedder that runs through sentence-transformers, an optional extra."""

import threading
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path

import numpy as np

from graphrag_assets.llm.openai.connection import Vectors


class TorchEmbedder:
    def __init__(self, folder: Path) -> None:
        from sentence_transformers import SentenceTransformer
        from transformers.utils.logging import disable_progress_bar

        disable_progress_bar()
        self._model = SentenceTransformer(str(folder), local_files_only=True, trust_remote_code=False)
        # Its tokenizer cannot be shared, and torch takes every core anyway.
        self._lock = threading.Lock()

    def embed(self, texts: Sequence[str]) -> Vectors:
        """Rows of unit length, for one text or more. A long text is the mean of its windows."""
        with self._lock:
            windows = [self._windows(text) for text in texts]
            flat = [window for own in windows for window in own]
            rows = self._model.encode(flat, normalize_embeddings=True, show_progress_bar=False)
        starts = np.cumsum([0, *map(len, windows)])[:-1]
        totals = np.add.reduceat(np.asarray(rows, np.float32), starts)
        return np.asarray(totals / np.linalg.norm(totals, axis=1, keepdims=True), np.float32)

    def _windows(self, text: str) -> list[str]:
        """The library would drop all that follows the first."""
        tokenizer, most = self._model.tokenizer, self._model.max_seq_length
        if not getattr(tokenizer, "is_fast", False):
            return [text]
        found = tokenizer(text, add_special_tokens=False, return_offsets_mapping=True, verbose=False)
        offsets = found["offset_mapping"]
        count = -(-len(offsets) // (most - 2))
        cuts = [offsets[len(offsets) * place // count][0] for place in range(1, count)]
        return [text[start:end] for start, end in pairwise([0, *cuts, len(text)])]
