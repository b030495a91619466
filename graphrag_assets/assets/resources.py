"""The resources. Their fields are settings, derived from the one model that declares them."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import dagster as dg
from pydantic import Field, create_model

from graphrag_assets.assets.run_config import chosen_store, config_type, resource_of
from graphrag_assets.assets.writer import Writer
from graphrag_assets.settings import DEFAULT_STORE, Settings
from graphrag_assets.store.store import Store


class SettingsResource(dg.ConfigurableResource[Any]):
    def given(self) -> dict[str, Any]:
        """Only what the run config sets. The variables, graphrag.toml and the last build give the rest."""
        return self.model_dump(include=set(Settings.model_fields), exclude_none=True)


def with_settings_of(resource: str) -> type[SettingsResource]:
    fields: dict[str, Any] = {
        name: (config_type(name) | None, Field(None, description=field.description))
        for name, field in Settings.model_fields.items()
        if resource_of(name) == resource
    }
    return create_model(f"{resource.title()}Settings", __base__=SettingsResource, **fields)


class ModelResource(with_settings_of("model")):  # type: ignore[misc]
    """The models, their quota and the run's budget. The key comes only from the environment."""


class ClusterResource(with_settings_of("cluster")):  # type: ignore[misc]
    """The Ray cluster to join, with RAY_AUTH_TOKEN from the environment. Without one, Ray starts embedded."""


class StoreResource(dg.ConfigurableResource[Store]):
    """The folder or s3:// URL of the Parquet tables, snapshots and cached replies."""

    path: str | None = Field(None, description=f"Unset: GRAPHRAG_STORE, else ./{DEFAULT_STORE}.")

    def create_resource(self, context: dg.InitResourceContext) -> Store:
        return Store(chosen_store(self.path))


class BuildResource(with_settings_of("build")):  # type: ignore[misc]
    """One run on one collection: how its source is read and its graph is built. It holds the lock."""

    store: dg.ResourceDependency[Store]
    model: dg.ResourceDependency[ModelResource]
    cluster: dg.ResourceDependency[ClusterResource]

    @contextmanager
    def yield_for_execution(self, context: dg.InitResourceContext) -> Iterator[Writer]:
        assert context.log
        own = {setting: value for setting, value in self.given().items() if setting != "model"}
        given = own | self.model.given() | self.cluster.given()
        writer = Writer(self.store, given, context.log)
        try:
            yield writer
        finally:
            writer.finish()


def build_resources(store: str | None = None) -> dict[str, object]:
    parts = {
        "store": StoreResource(path=store) if store else StoreResource.configure_at_launch(),
        "model": ModelResource.configure_at_launch(),
        "cluster": ClusterResource.configure_at_launch(),
    }
    return parts | {"build": BuildResource.configure_at_launch(**parts)}
