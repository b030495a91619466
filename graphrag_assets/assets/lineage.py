"""The edges that Dagster draws, and the versions by which it tells what is stale."""

from functools import cache

import dagster as dg

from graphrag_assets.assets.names import PUBLISHED
from graphrag_assets.indexing.build import Build
from graphrag_assets.indexing.stage import STAGES, Stage
from graphrag_assets.settings import Settings
from graphrag_assets.tables import content_id


def parents(asset: str) -> list[str]:
    """Its inputs, less those that another input implies. An edge for each would hide the graph's shape."""
    inputs = _inputs(asset)
    return [name for name in inputs if not any(name in _ancestors(other) for other in inputs)]


def code_version(stage: Stage) -> str:
    # With a model, so that the prompts count. Which collections have one is not known until a run.
    return stage.code(Settings(model="any"))


def data_version(asset: str, build: Build) -> dg.DataVersion:
    """Dagster compares only along edges, so a version also covers the tables upstream of its asset."""
    names = [asset, *sorted(_ancestors(asset))]
    outputs = [build.outputs.get(name) or build.collection.staged(name) for name in names]
    return dg.DataVersion(content_id([(output.digest, output.failures) for output in outputs if output]))


def _inputs(asset: str) -> list[str]:
    return list(STAGES) if asset == PUBLISHED else STAGES[asset].inputs


@cache
def _ancestors(asset: str) -> frozenset[str]:
    inputs = _inputs(asset)
    return frozenset(inputs).union(*map(_ancestors, inputs))
