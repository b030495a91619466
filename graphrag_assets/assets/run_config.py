"""Settings as Dagster run config: which resource takes each one. `trigger` writes what the resources read."""

import os
from collections.abc import Mapping
from functools import cache
from typing import Any

from pydantic import TypeAdapter, ValidationError

from graphrag_assets.errors import UsageError
from graphrag_assets.settings import DEFAULT_STORE, Settings

TRIGGER_TAG = "graphrag/triggered"
"""On the runs that `trigger` launched, whose messages are read on a command line."""
_SCALARS = {"string": str, "integer": int, "number": float, "boolean": bool}
_CLUSTER = ("ray_address", "workers")
_MODEL = (
    "base_url",
    "reasoning_effort",
    "temperature",
    "max_output_tokens",
    "embedding_base_url",
    "azure_api_version",
    "requests_per_minute",
    "tokens_per_minute",
    "concurrency",
    "timeout",
    "max_attempts",
    "retry_wait",
    "max_tokens",
    "max_cost",
    "prices",
    "batch",
    "wait",
    "batch_poll_seconds",
    "batch_embeddings",
    "batch_deployments",
)


def chosen_store(given: str | os.PathLike[str] | None) -> str:
    return os.fspath(given or os.environ.get("GRAPHRAG_STORE") or DEFAULT_STORE)


def resource_of(setting: str) -> str:
    if setting in _CLUSTER:
        return "cluster"
    return "model" if setting in _MODEL or setting.endswith("model") else "build"


def config_type(setting: str) -> Any:
    """Dagster knows no paths, tuples, bounds or unions. Settings checks those when the run starts."""
    if setting == "fields":
        # Each is a description or a table.
        return Any
    schema, *others = _schemas()[setting].get("anyOf", [_schemas()[setting]])
    if others and schema["type"] in ("integer", "number"):
        # It also takes a text: "" to unset it, or a word such as the temperature `none`.
        return Any
    if schema["type"] == "array":
        return list[str] if schema["items"]["type"] == "string" else list[int]
    return dict[str, dict[str, float]] if schema["type"] == "object" else _SCALARS[schema["type"]]


@cache
def _schemas() -> dict[str, Any]:
    return dict(Settings.model_json_schema()["properties"])


def run_config(given: Mapping[str, Any], store: str | None = None) -> dict[str, Any]:
    resources: dict[str, Any] = {"store": {"config": {"path": store}}} if store else {}
    for name, value in given.items():
        resources.setdefault(resource_of(name), {"config": {}})["config"][name] = _typed(name, value)
    return {"resources": resources}


def _typed(name: str, value: object) -> object:
    """Run config is typed, and a command line gives text."""
    if name not in Settings.model_fields:
        raise UsageError(f"Unknown setting {name!r}. docs/reference.md lists the settings.")
    if value == "" and config_type(name) in (str, Any):
        return ""
    adapter = TypeAdapter[Any](
        Settings.model_fields[name].rebuild_annotation(), config={"allow_inf_nan": False}
    )
    try:
        return adapter.dump_python(adapter.validate_python(value), mode="json")
    except ValidationError as error:
        raise UsageError(f"Setting {name} = {value!r}: {error.errors()[0]['msg']}.") from None
