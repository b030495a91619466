"""What a collection remembers of its settings. It has one record, which is no part of any snapshot."""

from collections.abc import Container
from typing import Any, Literal, Self

from pydantic import BaseModel


class Choice(BaseModel):
    """A setting's value, and where the user gave it. The value "" unsets the setting."""

    value: Any
    origin: Literal["flag", "variable", "file", "snapshot", "journal"]
    """The last two are for formats 1 and 2: a snapshot's setting, and a flag of an unfinished batch build."""
    file: str | None = None
    """The path of the file that it came from."""
    replaced: Any = None
    """What the file or a variable said when a flag overruled it."""


class Record(BaseModel):
    settings: dict[str, Choice] = {}
    endpoints: dict[str, str] = {}
    """By model, the URL at which the user chose to call it."""
    key_endpoints: dict[str, str] = {}
    """By a setting such as `base_url`: what the environment named when the user gave it, or "" for nothing.

    The key of a shell like that one is meant for the setting's URL too.
    """
    published: bool = True
    """Whether a run has published with these settings."""
    in_batches: bool = False
    """A batch build has begun and not published. It spans many runs, so they keep its flags."""

    def without(self, names: Container[str]) -> Self:
        kept = {name: choice for name, choice in self.settings.items() if name not in names}
        return self.model_copy(update={"settings": kept})

    def value(self, name: str) -> Any:
        choice = self.settings.get(name)
        return None if choice is None or choice.value == "" else choice.value
