"""A local embedder that runs through onnxruntime, without torch."""

import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any

import numpy as np

from graphrag_assets.llm.openai.connection import Vectors


@dataclass
class OnnxEmbedder:
    """It holds its own files, so that a Ray worker needs neither the hub nor a shared disk."""

    tokenizer_json: str
    weights: bytes
    window: int = 256
    """The most tokens that the model reads at once."""
    pools_first_token: bool = False
    """Or else the mean of all."""

    def embed(self, texts: Sequence[str], threads: int = 1) -> Vectors:
        """Rows of unit length, for one text or more. A long text is the mean of its windows."""
        self._encode, self._session  # noqa: B018 - loaded before the threads race to do it
        # A new thread starts with cold caches, which costs a question much of its time.
        with ThreadPoolExecutor(threads) as pool:
            each = pool.map if threads > 1 else map
            return np.array(list(each(self._embed_one, texts)), dtype=np.float32)

    def _embed_one(self, text: str) -> Vectors:
        # One text a run: a quantised model scales by batch, so neighbours would change the result.
        first, *ids, last = self._encode(text).ids
        windows = np.array_split(np.array(ids, dtype=np.int64), max(1, -(-len(ids) // (self.window - 2))))
        total = np.sum([self._pooled(np.concatenate(([first], part, [last]))[None]) for part in windows], 0)
        return np.asarray(total / np.linalg.norm(total))

    def _pooled(self, row: Any) -> Any:
        feed = {"input_ids": row, "attention_mask": np.ones_like(row), "token_type_ids": np.zeros_like(row)}
        wanted = {given.name: feed[given.name] for given in self._session.get_inputs()}
        output = self._session.run(None, wanted)[0][0]
        if output.ndim == 1:  # The model has pooled it.
            return output
        return output[0] if self.pools_first_token else output.sum(axis=0)

    @cached_property
    def _encode(self) -> Any:
        from tokenizers import Tokenizer

        tokenizer: Any = Tokenizer.from_str(self.tokenizer_json)
        if hasattr(tokenizer, "compile"):
            compiled = tokenizer.compile()
            return lambda text: compiled.encode(text, padding=None, truncation=None)
        # Before 1.0, which is what an install with transformers has.
        tokenizer.no_padding()
        tokenizer.no_truncation()
        return tokenizer.encode

    @cached_property
    def _session(self) -> Any:
        os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
        import onnxruntime

        onnxruntime.disable_telemetry_events()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        options.log_severity_level = 3
        return onnxruntime.InferenceSession(self.weights, options, providers=["CPUExecutionProvider"])

    def __getstate__(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}
