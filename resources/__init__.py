"""The deployment's Dagster resources. Their run config is the top layer of settings."""

from graphrag_assets.assets.resources import (
    BuildResource,
    ClusterResource,
    ModelResource,
    StoreResource,
    build_resources,
)

__all__ = ["BuildResource", "ClusterResource", "ModelResource", "StoreResource", "build_resources"]
