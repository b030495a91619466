"""What a collection remembers of its settings. It has one record, which is no part of any snapshot."""

from typing import Any, Literal

from pydantic import BaseModel


class Choice(BaseModel):
    """A setting's value, and where the user gave it. The value "" unsets the setting."""

    value: Any
    origin: Literal["flag", "variable", "file", "snapshot"]
    """`snapshot`: the collection had no record, so the origin is not known."""
    file: str | None = None
    """The path of the file that it came from."""
    replaced: Any = None
    """What the file or a variable said when a flag overruled it."""


class Record(BaseModel):
    settings: dict[str, Choice] = {}
    endpoints: dict[str, str] = {}
    """By model, the URL at which the user chose to call it."""
    key_endpoint: str | None = None
    """The URL that the environment named when the user gave `base_url`. Its key was meant for both."""
    published: bool = True
    """Whether a run has published with these settings."""
    in_batches: bool = False
    """A batch build has begun and not published. It spans many runs, so they keep its flags."""

    def value(self, name: str) -> Any:
        choice = self.settings.get(name)
        return None if choice is None or choice.value == "" else choice.value
