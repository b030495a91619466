"""The evaluation that a collection remembers, so that what one run held back the next does not publish."""

from collections.abc import Mapping
from typing import Any

from graphrag_assets.settings import Settings
from graphrag_assets.store.collection import Collection

_STATE = "evaluation"


def evaluation_settings(settings: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in settings.items() if name.startswith("evaluation_")}


def remember_evaluation(collection: Collection, settings: Settings) -> None:
    """At the start of a run, since it may never publish. Needs the lock."""
    if settings.evaluation_questions or collection.recall(_STATE):
        collection.remember(_STATE, evaluation_settings(settings.model_dump(mode="json")))


def remembered_evaluation(collection: Collection) -> dict[str, Any]:
    """These settings are newer than the published snapshot's."""
    return {} if collection.state_damage() else collection.recall(_STATE) or {}
