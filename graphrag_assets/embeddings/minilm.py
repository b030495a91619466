"""The local embedder: MiniLM through onnxruntime."""

import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from graphrag_assets.errors import GraphRAGError
from graphrag_assets.llm.openai.connection import Vectors

if TYPE_CHECKING:
    from tokenizers import CompiledTokenizer

MINILM = "Xenova/all-MiniLM-L6-v2"
# Kept vectors are keyed by the name alone, so another revision needs another name.
_REVISION = "751bff37182d3f1213fa05d7196b954e230abad9"
WIDTH = 384
_WINDOW = 254


@dataclass
class MiniLM:
    """It holds its own files, so that a Ray worker needs neither the hub nor a shared disk."""

    tokenizer_json: str
    weights: bytes

    def embed(self, texts: Sequence[str], threads: int = 1) -> Vectors:
        """Rows of unit length. A long text is the mean of its windows."""
        self._tokenizer, self._session  # noqa: B018 - loaded before the threads race to do it
        with ThreadPoolExecutor(threads) as pool:
            rows = list(pool.map(self._embed_one, texts))
        return np.array(rows, dtype=np.float32).reshape(len(texts), WIDTH)

    def _embed_one(self, text: str) -> Vectors:
        # One text a run: the quantised model scales by batch, so neighbours would change the result.
        first, *ids, last = self._tokenizer.encode(text, padding=None, truncation=None).ids
        total = np.zeros(WIDTH, dtype=np.float32)
        for window in np.array_split(np.array(ids, dtype=np.int64), max(1, -(-len(ids) // _WINDOW))):
            row = np.concatenate(([first], window, [last]))[None]
            feed = {
                "input_ids": row,
                "attention_mask": np.ones_like(row),
                "token_type_ids": np.zeros_like(row),
            }
            total += self._session.run(None, feed)[0][0].sum(axis=0)
        return total / np.linalg.norm(total)

    @cached_property
    def _tokenizer(self) -> "CompiledTokenizer":
        from tokenizers import Tokenizer

        return Tokenizer.from_str(self.tokenizer_json).compile()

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
        return {"tokenizer_json": self.tokenizer_json, "weights": self.weights}


@cache
def load_minilm() -> MiniLM:
    return MiniLM(_file("tokenizer.json").read_text("utf-8"), _file("onnx/model_quantized.onnx").read_bytes())


def _file(name: str) -> Path:
    """From the cache without any request; from the hub only the first time."""
    from huggingface_hub import get_hf_file_metadata, hf_hub_download, hf_hub_url, try_to_load_from_cache

    if isinstance(cached := try_to_load_from_cache(MINILM, name, revision=_REVISION), str):
        return Path(cached)
    try:
        # The download itself would retry aloud for half a minute.
        get_hf_file_metadata(hf_hub_url(MINILM, name, revision=_REVISION))
        return Path(str(hf_hub_download(MINILM, name, revision=_REVISION)))
    except Exception as error:
        raise GraphRAGError(
            f"The embedding model {MINILM} is not cached, and the model hub cannot be reached "
            f"({type(error).__name__}). Connect once, set HF_HOME to a cache that holds it, "
            "or pass --embedding-model."
        ) from None
