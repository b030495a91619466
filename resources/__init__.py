"""Dagster resources. Their run config is the top layer of settings."""

from resources.build import BuildResource
from resources.settings import ClusterResource, ModelResource
from resources.store import StoreResource


def build_resources() -> dict[str, object]:
    parts = {
        "store": StoreResource.configure_at_launch(),
        "model": ModelResource.configure_at_launch(),
        "cluster": ClusterResource.configure_at_launch(),
    }
    return parts | {"build": BuildResource.configure_at_launch(**parts)}
