"""The setting `fields`: the values that a model is to read out of every document."""

import json
from typing import Annotated, Literal, Self, get_args

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    field_validator,
    model_validator,
)

FieldType = Literal["text", "number", "boolean", "date"]
# The view `document_fields` begins with these columns.
_RESERVED = ("collection", "document_id")
# PostgreSQL's limit, so that the view can be copied there.
_LONGEST_NAME = 63


class DocumentField(BaseModel):
    """A string alone is the description of a text field."""

    model_config = ConfigDict(extra="forbid", frozen=True, str_strip_whitespace=True)
    description: str = Field("", max_length=2000)
    type: FieldType = "text"
    choices: tuple[Annotated[str, Field(min_length=1)], ...] = ()
    many: bool = False

    @field_validator("description")
    @classmethod
    def _as_one_line(cls, description: str) -> str:
        """Laying it out anew in the file must cost nothing, and SQL's comments can hold no null character."""
        return " ".join(description.replace("\0", " ").split())

    @model_validator(mode="before")
    @classmethod
    def _from_description(cls, given: object) -> object:
        if not isinstance(given, str | dict | cls):
            raise ValueError("a field is a description, or a table of description, type, choices and many")
        if given in get_args(FieldType):
            raise ValueError(f'this is read as a description. Write {{ type = "{given}", description = … }}')
        return {"description": given} if isinstance(given, str) else given

    @model_validator(mode="after")
    def _agree(self) -> Self:
        if self.choices and self.type != "text":
            raise ValueError(f"choices are for text, and this field is a {self.type}")
        if len({choice.casefold() for choice in self.choices}) < len(self.choices):
            raise ValueError("two choices are the same, or differ only in letter case")
        if self.many and self.type == "boolean":
            raise ValueError("a boolean has one value, so it cannot take many")
        return self


def _checked_name(name: str) -> str:
    is_plain = f"_{name}".replace(" ", "_").replace("-", "_").isidentifier()
    if not (is_plain and name == name.strip(" -") and 0 < len(name) <= _LONGEST_NAME):
        raise ValueError(f"a field's name is up to {_LONGEST_NAME} letters, digits, '_', '-' and spaces")
    if name.lower() in _RESERVED:
        raise ValueError(f"the view document_fields has its own column {name.lower()}. Choose another name")
    return name


def _distinct(fields: dict[str, DocumentField]) -> dict[str, DocumentField]:
    first: dict[str, str] = {}
    for name in fields:
        if (other := first.setdefault(name.casefold(), name)) != name:
            raise ValueError(f"{other!r} and {name!r} differ only in letter case, which SQL ignores")
    return fields


def _from_json(given: object) -> object:
    """A variable or a flag can only give text."""
    try:
        return json.loads(given) if isinstance(given, str) else given
    except ValueError:
        raise ValueError('it takes a table of fields. As text, write JSON: {"name": "description"}') from None


DocumentFields = Annotated[
    dict[Annotated[str, AfterValidator(_checked_name)], DocumentField],
    BeforeValidator(_from_json),
    AfterValidator(_distinct),
]
