"""The embedders that run on this machine: MiniLM, or the one that `local_embedder` names."""

import os
import threading
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, fields
from functools import cache, cached_property, lru_cache
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from graphrag_assets.embeddings.model_files import ModelFiles, find_model
from graphrag_assets.errors import GraphRAGError, UsageError, fix
from graphrag_assets.llm.embedder import KNOWN_TEXT
from graphrag_assets.llm.openai.connection import Vectors
from graphrag_assets.settings import Settings

MINILM = "Xenova/all-MiniLM-L6-v2"
# Kept vectors are keyed by the name alone, so another revision needs another name.
_REVISION = "751bff37182d3f1213fa05d7196b954e230abad9"


@dataclass
class OnnxEmbedder:
    """It runs without torch, and holds its files, so a Ray worker needs neither the hub nor a shared disk."""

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
        # The extras that bring transformers hold tokenizers below 1.0.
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


class TorchEmbedder:
    """It runs through sentence-transformers, an optional extra."""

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


LocalEmbedder = OnnxEmbedder | TorchEmbedder


def named_embedder(settings: Settings) -> str | None:
    """None where MiniLM or a hosted embedder is used."""
    return None if settings.embedding_model or settings.local_embedder == MINILM else settings.local_embedder


def uses_minilm(settings: Settings) -> bool:
    """Then only English is embedded. An embedder that the user chose is trusted on every language."""
    return not settings.embedding_model and not named_embedder(settings)


def load_embedder(name: str | None) -> LocalEmbedder:
    return _loaded(name, find_model(name)) if name else load_minilm()


@lru_cache(maxsize=2)
def _loaded(name: str, files: ModelFiles) -> LocalEmbedder:
    try:
        embedder: LocalEmbedder
        if files.onnx:
            tokenizer = (files.folder / "tokenizer.json").read_text("utf-8")
            weights = (files.folder / files.onnx).read_bytes()
            embedder = OnnxEmbedder(tokenizer, weights, files.window, files.pooling == "cls")
        else:
            embedder = TorchEmbedder(files.folder)
        embedder.embed([KNOWN_TEXT])
    except ImportError as error:
        raise UsageError(
            f"The local_embedder {name} has no ONNX file that can run by itself, so it needs "
            f"sentence-transformers ({error}). Install graphrag-assets[sentence-transformers]."
        ) from None
    except Exception as error:  # Each library has its own errors for a damaged or unsuitable model.
        raise UsageError(f"The local_embedder {name} cannot embed a text: {error}") from None
    return embedder


@cache
def load_minilm() -> OnnxEmbedder:
    """The default embedder reads only English."""
    tokenizer, weights = _minilm_file("tokenizer.json"), _minilm_file("onnx/model_quantized.onnx")
    return OnnxEmbedder(tokenizer.read_text("utf-8"), weights.read_bytes())


def _minilm_file(name: str) -> Path:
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
            f"({type(error).__name__}). "
            + fix("Connect once, set HF_HOME to a cache that holds it, or pass {embedding_model}.")
        ) from None
