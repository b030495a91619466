"""A distributed GraphRAG indexer. `build` makes an index, and `Index` reads it."""

from importlib import import_module
from typing import TYPE_CHECKING

from graphrag_assets.errors import BatchesWaiting, BudgetReached, GraphRAGError, UsageError

if TYPE_CHECKING:
    from graphrag_assets.assets.indexer import build
    from graphrag_assets.query.index import Index
    from graphrag_assets.query.results import Answer, Citation, Passage, Step

__all__ = [
    "Answer",
    "BatchesWaiting",
    "BudgetReached",
    "Citation",
    "GraphRAGError",
    "Index",
    "Passage",
    "Step",
    "UsageError",
    "build",
]
_HOMES = {"Index": "query.index", "build": "assets.indexer"}


def __getattr__(name: str) -> object:
    # On first use, so that the command line starts without Polars.
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES.get(name, 'query.results')}"), name)
