"""How an error of ours fails a step: by the collection's name, with advice that fits its reader."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict

import dagster as dg

from graphrag_assets.assets.metadata import run_metadata, usage_metadata
from graphrag_assets.assets.names import PARTITION_TAG
from graphrag_assets.assets.wording import TRIGGER_TAG, ResourceKey, in_run_config_terms
from graphrag_assets.errors import BatchesWaiting, BudgetReached, GraphRAGError
from graphrag_assets.indexing.build import Build
from graphrag_assets.indexing.opening import disk_errors
from graphrag_assets.indexing.remembering import remembered_limits
from graphrag_assets.llm.budget import Usage


@contextmanager
def reported(build: Build, tags: Mapping[str, str], key: ResourceKey) -> Iterator[Build]:
    """Dagster shows our message, and the command line finds the error on the build."""
    try:
        with disk_errors(build.store):
            yield build
    except BaseException as error:
        if isinstance(error, BudgetReached) and (limits := remembered_limits(build.settings)):
            error.args = (
                f"{error} The collection remembers this budget. To change it, pass "
                f"--{limits[0].replace('_', '-')}. To lift it, pass --set {limits[0]}=",
            )
        build.error = build.error or error
        if isinstance(error, BatchesWaiting):
            error.details = {**error.details, "usage": asdict(build.spent)}
        elif isinstance(error, GraphRAGError):
            raise failure(error, tags, key, build) from None
        raise


def failure(
    error: GraphRAGError, tags: Mapping[str, str], key: ResourceKey, build: Build | None = None
) -> dg.Failure:
    facts = run_metadata(build, key) if build else usage_metadata(Usage())
    message = str(error)
    if TRIGGER_TAG not in tags and PARTITION_TAG in tags:
        message = f"Collection {tags[PARTITION_TAG]!r}: {in_run_config_terms(message, key)}"
    return dg.Failure(message, {"exit_code": error.exit_code, **facts}, allow_retries=False)
