"""Each collection becomes a partition."""

import logging
from collections.abc import Iterable

import dagster as dg

from graphrag_assets.assets.definitions import COLLECTIONS
from graphrag_assets.errors import UsageError
from graphrag_assets.settings import check_collection_name, declared_collections
from graphrag_assets.store.store import Store


def register(instance: dg.DagsterInstance, names: Iterable[str], log: logging.Logger) -> list[str]:
    """Gives the names that were new."""
    new = []
    for name in sorted(set(names) - set(instance.get_dynamic_partitions(str(COLLECTIONS.name)))):
        try:
            new.append(check_collection_name(name))
        except UsageError as error:
            log.error(str(error))
    if new:
        instance.add_dynamic_partitions(str(COLLECTIONS.name), new)
    return new


@dg.sensor(
    description="Lists the collections of graphrag.toml and of the store as partitions. It starts no run.",
    minimum_interval_seconds=15,
    default_status=dg.DefaultSensorStatus.RUNNING,
)
def register_collections(
    context: dg.SensorEvaluationContext, store: dg.ResourceParam[Store]
) -> dg.SkipReason:
    new = register(context.instance, [*declared_collections(), *store.histories()], context.log)
    return dg.SkipReason(f"Registered {', '.join(new)}." if new else "No collection is new.")
