"""What the source sensor and the schedule share: they start runs that nobody watches."""

import logging
from collections.abc import Mapping

import dagster as dg

from graphrag_assets.settings import Settings


def request_run(
    name: str, settings: Settings, key: str, log: logging.Logger, tags: Mapping[str, str] | None = None
) -> dg.RunRequest:
    paid = settings.model or settings.embedding_model
    if paid and not settings.budget:
        log.warning(f"{name!r} uses {paid} with no budget. Set max_tokens or max_cost in graphrag.toml.")
    # A retry would get a fresh budget, even where the instance retries runs by default.
    tags = {"dagster/max_retries": "0", **(tags or {})}
    return dg.RunRequest(run_key=f"{name}:{key}", partition_key=name, tags=tags)
