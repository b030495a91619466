"""The fields of a reply type, and which of them a model's own keys stand for."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Annotated, Any, get_args, get_origin

from pydantic import BaseModel, TypeAdapter

_WORD = re.compile(r"[A-Z]?[a-z]+|[^\W_a-z]+")
_SYNONYMS = {
    "name": ("entity", "title", "label", "text", "id"),
    "source": ("from", "head", "subject", "src", "entity 1"),
    "target": ("to", "tail", "object", "dst", "tgt", "entity 2"),
    "type": ("relation", "relationship", "predicate", "category", "kind", "label"),
    "description": ("desc", "summary", "text", "claim"),
    "strength": ("weight",),
    "quote": ("source text", "evidence"),
    "summary": ("title", "finding", "description"),
    "explanation": ("description", "detail", "text"),
    "text": ("description", "point", "statement"),
    "id": ("job",),
}


@dataclass(frozen=True)
class ReplyField:
    adapter: TypeAdapter[Any]
    is_required: bool
    item: TypeAdapter[Any] | None
    """Of a list, its items."""
    item_type: type[BaseModel] | None
    """Of a list of objects, their type."""


@cache
def fields_of(kind: type[BaseModel]) -> dict[str, ReplyField]:
    """The fields that the model is asked for."""
    fields = {}
    for name in kind.model_json_schema()["properties"]:
        info = kind.model_fields[name]
        whole: Any = Annotated[info.annotation, *info.metadata] if info.metadata else info.annotation
        item = get_args(info.annotation)[0] if get_origin(info.annotation) is list else None
        is_object = isinstance(item, type) and issubclass(item, BaseModel)
        fields[name] = ReplyField(
            TypeAdapter(whole), info.is_required(), item and TypeAdapter(item), item if is_object else None
        )
    return fields


def matched_keys(given: Mapping[str, Any], kind: type[BaseModel]) -> dict[str, str]:
    """Each field's key: its own name, or a near one such as `Relations` or `entity_name`."""
    fields = fields_of(kind)
    keys = {name: name for name in fields if name in given}
    near = [
        (distance, name, key)
        for key in given
        if key not in fields
        for name, field in fields.items()
        if (distance := _distance(key, name)) is not None
        and (distance < 2 or isinstance(given[key], list) == bool(field.item))
    ]
    for _, name, key in sorted(near, key=lambda match: match[0]):
        if name not in keys and key not in keys.values():
            keys[name] = key
    return keys


@lru_cache(maxsize=4096)
def _distance(key: str, name: str) -> int | None:
    said, meant = (" ".join(_WORD.findall(text)).lower().removesuffix("s") for text in (key, name))
    signs = (
        said == meant,
        len(said) > 5 and meant.startswith(said),
        said in _SYNONYMS.get(name, ()),
        said.endswith(f" {meant}"),
        said.startswith(f"{meant} "),
    )
    return signs.index(True) if any(signs) else None
