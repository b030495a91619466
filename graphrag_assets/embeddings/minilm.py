"""The default local embedder: MiniLM, which reads only English."""

from functools import cache
from pathlib import Path

from graphrag_assets.advice import Advice
from graphrag_assets.embeddings.onnx import OnnxEmbedder
from graphrag_assets.errors import GraphRAGError

MINILM = "Xenova/all-MiniLM-L6-v2"
# Kept vectors are keyed by the name alone, so another revision needs another name.
_REVISION = "751bff37182d3f1213fa05d7196b954e230abad9"


@cache
def load_minilm() -> OnnxEmbedder:
    tokenizer, weights = _file("tokenizer.json"), _file("onnx/model_quantized.onnx")
    return OnnxEmbedder(tokenizer.read_text("utf-8"), weights.read_bytes())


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
            f"({type(error).__name__}). {Advice.USE_A_HOSTED_EMBEDDER}"
        ) from None
