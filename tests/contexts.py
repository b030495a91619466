"""A stage's context outside any run, for tests and benchmarks that call one stage function."""

from graphrag_assets.cluster.connection import Cluster
from graphrag_assets.indexing.scheduler import Scheduler


def context_for(settings, **options):
    return Scheduler(settings, Cluster(), **options).context()
