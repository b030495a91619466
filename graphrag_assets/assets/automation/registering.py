"""Each collection becomes a partition."""

import logging
from collections.abc import Iterable

import dagster as dg

from graphrag_assets.assets.names import COLLECTIONS, Names
from graphrag_assets.errors import UsageError
from graphrag_assets.settings import check_collection_name, declared_collections
from graphrag_assets.store.store import Store


def register(instance: dg.DagsterInstance, names: Iterable[str], log: logging.Logger) -> list[str]:
    """Gives a sentence on the names that were new, and one for each that cannot be a collection's."""
    new, notes = [], []
    for name in sorted(set(names) - set(instance.get_dynamic_partitions(str(COLLECTIONS.name)))):
        try:
            new.append(check_collection_name(name))
        except UsageError as error:
            log.error(str(error))
            notes.append(str(error))
    if new:
        instance.add_dynamic_partitions(str(COLLECTIONS.name), new)
        notes.insert(0, f"Registered {', '.join(new)}.")
    return notes


def collection_sensor(names: Names) -> dg.SensorDefinition:
    @dg.sensor(
        name=names.of("register_collections"),
        description="Lists the declared and the stored collections as partitions. It starts no run.",
        minimum_interval_seconds=15,
        required_resource_keys={names.of("store")},
        default_status=dg.DefaultSensorStatus.RUNNING,
    )
    def register_collections(context: dg.SensorEvaluationContext) -> dg.SkipReason:
        store: Store = getattr(context.resources, names.of("store"))
        notes = register(context.instance, [*declared_collections(), *store.histories()], context.log)
        return dg.SkipReason(" ".join(notes) or "No collection is new.")

    return register_collections
