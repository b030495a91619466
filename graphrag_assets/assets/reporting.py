"""How an error of ours fails a step: by the collection's name, with advice that fits its reader."""

import traceback
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict

import dagster as dg

from graphrag_assets.advice import Advice
from graphrag_assets.assets.metadata import run_metadata, usage_metadata
from graphrag_assets.assets.names import PARTITION_TAG
from graphrag_assets.assets.redaction import redacted_with_hint
from graphrag_assets.assets.wording import TRIGGER_TAG, ResourceKey, in_run_config_terms
from graphrag_assets.errors import BatchesWaiting, BudgetReached, GraphRAGError, UsageError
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
            advice = Advice[f"CHANGE_{limits[0].upper()}"]
            error.args = (f"{error} The collection remembers this budget. {advice}",)
        build.error = build.error or error
        if isinstance(error, BatchesWaiting):
            error.details = {**error.details, "usage": asdict(build.spent)}
        elif isinstance(error, GraphRAGError):
            raise failure(error, tags, key, build) from None
        elif isinstance(error, Exception) and not build.settings.previews:
            # Its message could hold anything, such as a row of a table.
            raise dg.Failure(
                f"An unexpected {type(error).__name__}. Its message is left out of Dagster. "
                "The command `graphrag-assets index` prints it.",
                {"traceback": "".join(traceback.format_tb(error.__traceback__))},
            ) from None
        raise


def failure(
    error: GraphRAGError, tags: Mapping[str, str], key: ResourceKey, build: Build | None = None
) -> dg.Failure:
    facts = run_metadata(build, key) if build else usage_metadata(Usage())
    # A wrong setting quotes only the settings.
    message = (
        redacted_with_hint(str(error), build) if build and not isinstance(error, UsageError) else str(error)
    )
    if TRIGGER_TAG not in tags and PARTITION_TAG in tags:
        message = f"Collection {tags[PARTITION_TAG]!r}: {in_run_config_terms(message, key)}"
    return dg.Failure(message, {"exit_code": error.exit_code, **facts}, allow_retries=False)
