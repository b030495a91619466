"""Shards of a few rows, so that a small corpus has many. Run as a module, this is the command line."""

from contextlib import ExitStack, contextmanager
from unittest.mock import patch

from graphrag_assets.cli import main

LIMITS = {
    "graphrag_assets.ingest.documents.MOST_BYTES": 3000,
    "graphrag_assets.context.memos._PIECE_ROWS": 40,
    "graphrag_assets.indexing.regrouping._IN_MEMORY": 10_000,
    "graphrag_assets.indexing.plans._MOST_NAMES": 40,
    "graphrag_assets.indexing.plans._MOST_MENTIONS": 40,
    "graphrag_assets.indexing.plans._MOST_MEMBERS": 30,
}


@contextmanager
def small_shards():
    """Only the driver divides tables, so workers need not know."""
    with ExitStack() as stack:
        for name, limit in LIMITS.items():
            stack.enter_context(patch(name, limit))
        yield


if __name__ == "__main__":
    with small_shards():
        main()
