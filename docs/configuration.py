"""Rewrite the table of settings that ends docs/configuration.md: `python -m docs.configuration`."""

import json
from pathlib import Path

from graphrag_assets.settings import Settings

PAGE = Path(__file__).with_suffix(".md")
_HEADER = "| Setting | Default | Meaning |\n|---|---|---|\n"


def page() -> str:
    defaults = Settings().model_dump(mode="json")
    rows = [
        f"| `{name}` | {_shown(defaults[name])} | {field.description} |\n"
        for name, field in Settings.model_fields.items()
    ]
    return PAGE.read_text("utf-8").partition(_HEADER)[0] + _HEADER + "".join(rows)


def _shown(default: object) -> str:
    return "" if default in (None, [], {}) else f"`{json.dumps(default)}`"


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")
