"""The embedder that runs on this machine: MiniLM, or the one that `local_embedder` names."""

from functools import lru_cache

from graphrag_assets.embeddings.minilm import MINILM, load_minilm
from graphrag_assets.embeddings.model_files import ModelFiles, find_model
from graphrag_assets.embeddings.onnx import OnnxEmbedder
from graphrag_assets.embeddings.sentence_transformer import TorchEmbedder
from graphrag_assets.errors import UsageError
from graphrag_assets.llm.embedder import KNOWN_TEXT
from graphrag_assets.settings import Settings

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
