"""What the source sensor and the schedule share: they start runs that nobody watches."""

import logging

import dagster as dg

from graphrag_assets.errors import GraphRAGError
from graphrag_assets.settings import Settings
from graphrag_assets.store.store import Store


def is_being_written(name: str, store: Store) -> bool:
    collection = store.collection(name)
    if not collection.folder.exists():
        return False
    try:
        with collection.writing():
            return False
    except GraphRAGError:
        return True


def request_run(name: str, settings: Settings, key: str, log: logging.Logger) -> dg.RunRequest:
    paid = settings.model or settings.embedding_model
    if paid and settings.max_tokens is None and settings.max_cost is None:
        log.warning(f"{name!r} uses {paid} with no budget. Set max_tokens or max_cost in graphrag.toml.")
    # A retry would get a fresh budget, even where the instance retries runs by default.
    return dg.RunRequest(run_key=f"{name}:{key}", partition_key=name, tags={"dagster/max_retries": "0"})
