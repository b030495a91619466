"""The settings of a run and their origins, as its log and its metadata show them."""

import json
import re

from graphrag_assets.settings import BUDGET, DEFAULT, Settings

_ALWAYS_SHOWN = ("model", *BUDGET)


def settings_in_force(settings: Settings) -> list[dict[str, str]]:
    """The model, the budget, and every setting that is not left to its default."""
    values = settings.model_dump(mode="json")
    chosen = [name for name in values if settings.origin_of(name) != DEFAULT]
    return [
        {"setting": name, "value": _shown(values[name]), "from": settings.origin_of(name)}
        for name in dict.fromkeys([*_ALWAYS_SHOWN, *chosen])
    ]


def _shown(value: object) -> str:
    if not isinstance(value, str):
        return "unset" if value is None else json.dumps(value, ensure_ascii=False)
    # An address may carry a password or a key.
    return re.sub(r"^(\w+://)(?:[^/]*@)?([^?]*).*", r"\1\2", value)
