"""Work that the tests do without, or do once. It must be imported before Polars and NumPy."""

import os
import shutil
from functools import cache
from importlib import import_module
from pathlib import Path
from unittest.mock import patch

import tests.startup.sitecustomize  # noqa: F401 - for this process too

# As in a Ray worker. Commands that run in a process of their own keep every thread.
with patch.dict(os.environ, POLARS_MAX_THREADS="1", OPENBLAS_NUM_THREADS="1"):
    import_module("numpy")
    import_module("polars").thread_pool_size()

from graphrag_assets.embeddings.local import OnnxEmbedder
from graphrag_assets.store import catalog


def start_processes_quickly(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).with_name("startup")), prepend=os.pathsep)


def write_the_empty_catalog_once(monkeypatch, folder):
    """Every new store begins with the same one, which takes an eighth of a small build."""
    write, empty = catalog.write_catalog, catalog.statements([], {})

    @cache
    def first():
        write(folder / "empty.duckdb", empty)
        return folder / "empty.duckdb"

    def write_or_copy(path, script):
        if script != empty:
            return write(path, script)
        path.parent.mkdir(exist_ok=True)
        shutil.copy(first().with_suffix(".sha256"), path.with_suffix(".sha256"))
        return shutil.copy(first(), path)

    monkeypatch.setattr(catalog, "write_catalog", write_or_copy)


def embed_each_text_once(monkeypatch):
    """A local embedder meets the same few corpora in hundreds of tests."""
    embed = OnnxEmbedder._embed_one

    def remembering(embedder, text):
        vectors = vars(embedder).setdefault("vectors", {})
        if text not in vectors:
            vectors[text] = embed(embedder, text)
        return vectors[text]

    monkeypatch.setattr(OnnxEmbedder, "_embed_one", remembering)
