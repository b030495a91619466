"""Reading a reply: keep what is valid, list the rest, and never take the unreadable for the empty."""

import json
import math
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Annotated, Any, get_args, get_origin

from pydantic import BaseModel, BeforeValidator, TypeAdapter, ValidationError
from pydantic.json_schema import SkipJsonSchema

from graphrag_assets.llm.errors import Unreadable
from graphrag_assets.llm.replies.repair import json_values
from graphrag_assets.llm.task import ReplyT

_NUMBER = re.compile(r"(-?\d+(?:[.,]\d+)?(?:e[-+]?\d+)?)(?:\s*(?:/|out of|of)\s*([1-9]\d*))?")
_LONGEST_EXCERPT = 300

Parts = dict[str, Any]
"""What the model gave for each field, not yet validated."""
Skipped = list[tuple[str, str]]
"""What the model wrote, and why it is not used."""
_WORD = re.compile(r"[A-Z]?[a-z]+|[^\W_a-z]+")
# By field: the keys that models write in its place.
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


def _as_text(value: object) -> object:
    if isinstance(value, str):
        # A lone surrogate is valid JSON, and cannot be stored.
        return value.encode(errors="replace").decode().strip()
    return "" if value is None else str(value) if isinstance(value, int | float) else value


Text = Annotated[str, BeforeValidator(_as_text)]
"""A string in a reply, where a sloppy model may put null or a number."""


class Salvageable(BaseModel):
    """A reply that may be used in part. Any other type is read whole or not at all."""

    skipped: SkipJsonSchema[Skipped] = []
    """The model is not asked for this. It is cached with the reply, so every run can report it."""


def on_scale(value: object, top: int) -> float:
    """A mark from 0 to `top`, written as 7, "7 (high)" or "7/10". Raises ValueError if there is none."""
    if isinstance(value, int | float) and not math.isnan(value := min(max(value, 0), top)):
        return float(value)
    if not (match := _NUMBER.search(str(value))):
        raise ValueError("it is not a number")
    number = float(match[1].replace(",", "."))
    return min(max(number * top / float(match[2]) if match[2] else number, 0.0), float(top))


def parse_reply(content: str, reply: type[ReplyT]) -> ReplyT:
    """The valid parts of a reply, with the rest in its `skipped`. Raises Unreadable if too little is left."""
    skipped: Skipped = []
    try:
        if not (values := json_values(content)):
            raise ValueError("it holds no whole JSON object")
        if not (found := [parts for value in values for parts in _parts_in(value, reply, skipped)]):
            raise ValueError(f"it has no {' or '.join(fields_of(reply))}")
        read = _validated(_joined(found, reply, skipped), reply, skipped)
        if skipped:
            raise ValueError(skipped[0][1])
        if isinstance(read, Salvageable) and read.skipped and _is_blank(read.model_dump(exclude={"skipped"})):
            raise ValueError(read.skipped[0][1])
    except (ValueError, RecursionError) as error:
        raise Unreadable(f"the reply is not what was asked for ({_why(error)})") from None
    return read


def _parts_in(
    value: Any, reply: type[BaseModel], skipped: Skipped, is_listed: bool = False
) -> Iterator[Parts]:
    """The reply's fields, wherever they are: in wrappers, under other keys, or as a list's bare items."""
    fields = fields_of(reply)
    if isinstance(value, str) and value.lstrip().startswith(("{", "[", "```")):
        for inner in json_values(value):
            yield from _parts_in(inner, reply, skipped)
    elif isinstance(value, list):
        yield from _parts_in_list(value, reply, skipped)
    elif isinstance(value, dict):
        keys = matched_keys(value, reply)
        home, fit = _home(value, reply)
        # A wrapper may be named like a field: {"results": {"results": [...]}}.
        wrappers = [
            key for key in keys.values() if isinstance(value[key], dict) and value[key].keys() & fields.keys()
        ]
        if home and fit > max(len(keys), 0 if is_listed else 1):
            yield {home: [value]}
            return
        parts = {name: value[key] for name, key in keys.items() if key not in wrappers}
        others = [inner for key, inner in value.items() if key in wrappers or key not in keys.values()]
        lost: Skipped = []
        nested = [found for inner in others if _has_objects(inner) for found in _parts_in(inner, reply, lost)]
        lacks_list = any(field.item and name not in parts for name, field in fields.items())
        if parts and lacks_list and len(lost) > 1 and not nested:
            # What could not be read may be the whole of the missing list.
            raise ValueError(lost[0][1])
        if parts and lacks_list:
            plain = [inner for inner in others if isinstance(inner, list) and not _has_objects(inner)]
            lost += [(_excerpt(inner), "it is a list that was not asked for") for inner in plain if inner]
        skipped += lost
        yield from ([parts] if parts else []) + nested


def _parts_in_list(values: list[Any], reply: type[BaseModel], skipped: Skipped) -> Iterator[Parts]:
    lists = [name for name, field in fields_of(reply).items() if field.item]
    if lists and not _has_objects(values):
        # One string, where objects were asked for, is as likely an apology as a name.
        if len(values) != 1 or not fields_of(reply)[lists[0]].item_type:
            yield {lists[0]: values}
        return
    items: Parts = {}
    for value in values:
        found = list(_parts_in(value, reply, skipped, is_listed=True)) if _has_objects(value) else []
        if not found:
            skipped.append((_excerpt(value), f"it is none of the {' or '.join(lists)} that were asked for"))
        for parts in found:
            for name, part in parts.items():
                items[name] = [*items.get(name, []), *_listed(part)] if name in lists else part
    if items:
        yield items


def _home(value: dict[str, Any], reply: type[BaseModel]) -> tuple[str | None, int]:
    """The list whose items this object is most like, and how many fields it has of theirs."""
    best: tuple[str | None, int] = None, 0
    for name, field in fields_of(reply).items():
        if field.item_type:
            keys = matched_keys(value, field.item_type)
            first = next(iter(fields_of(field.item_type)))
            if (first in value or (first in keys and len(keys) > 1)) and len(keys) > best[1]:
                best = name, len(keys)
    return best


def _joined(found: list[Parts], reply: type[BaseModel], skipped: Skipped) -> Parts:
    """Several objects as one. A later one adds to an earlier one or revises it, and never empties it."""
    if len(found) == 1:
        return found[0]
    fields, joined = fields_of(reply), dict[str, Any]()
    for parts in [parts for parts in found if not _is_blank(parts)] or found:
        restates = any(not fields[name].item and name in joined for name in parts)
        for name, part in parts.items():
            if name in joined and _is_blank(part) and fields[name].item:
                continue
            if name in joined and fields[name].item:
                earlier, later = (_items(each, fields[name]) for each in (joined[name], part))
                restated = {_identity(item, fields[name]) for item in later}
                gone = [item for item in earlier if _identity(item, fields[name]) not in restated]
                if restates or (len(gone) < len(earlier) and len(later) >= len(gone)):
                    skipped += [(_excerpt(item), "the reply's later version leaves it out") for item in gone]
                    gone = []
                part = gone + later
            joined[name] = part
    return joined


def _identity(item: Any, field: ReplyField) -> str:
    """What two versions of one item share: the id, or else the fields that it cannot be without."""
    if not (field.item_type and isinstance(item, dict)):
        return str(item)
    keys, fields = matched_keys(item, field.item_type), fields_of(field.item_type)
    names = (
        ["id"] if "id" in fields else [name for name in fields if fields[name].is_required] or list(fields)
    )
    return str([item[keys[name]] for name in names if name in keys])


def _validated(parts: Parts, kind: type[ReplyT], outer: Skipped) -> ReplyT:
    """Raises ValueError if a required field is unusable. The nearest Salvageable lists what is skipped."""
    skipped: Skipped = []
    values: dict[str, Any] = {}
    for name, field in fields_of(kind).items():
        if field.item and (name in parts or field.is_required):
            values[name] = _valid_items(parts.get(name), name, field, skipped)
        elif name in parts:
            try:
                values[name] = _valid_scalar(parts[name], name, field, skipped)
            except ValueError as error:
                if field.is_required:
                    raise ValueError(f"{name}: {_why(error)}") from None
                skipped.append((_excerpt(parts[name]), f"the reply's {name} is unreadable ({_why(error)})"))
    if issubclass(kind, Salvageable):
        values["skipped"] = outer + skipped
        outer.clear()
    else:
        outer += skipped
    return kind.model_validate(values)


def _valid_items(part: Any, name: str, field: ReplyField, skipped: Skipped) -> list[Any]:
    assert field.item
    if not field.item_type:
        with suppress(ValidationError):
            return list(field.adapter.validate_python(part))
    kept, lost = [], Skipped()
    for item in _items(part, field):
        try:
            if field.item_type:
                kept.append(_valid_object(item, field.item_type, skipped))
            else:
                kept.append(field.item.validate_python(item))
        except ValueError as error:
            lost.append((_excerpt(item), f"one of the reply's {name} is unreadable ({_why(error)})"))
    if len(lost) > 1 and not kept:
        # Not a slip, but another format. Another try may do better, and a failure is plain to see.
        raise ValueError(lost[0][1])
    skipped += lost
    return kept


def _valid_object(item: Any, kind: type[BaseModel], outer: Skipped) -> BaseModel:
    fields = fields_of(kind)
    if isinstance(item, str):
        item = {next(iter(fields)): item}
    if not (isinstance(item, dict) and (keys := matched_keys(item, kind))):
        raise ValueError(f"it has no {next(iter(fields))}")
    if item.keys() == fields.keys():
        with suppress(ValidationError):
            return kind.model_validate(item)
    if missing := [name for name, field in fields.items() if field.is_required and name not in keys]:
        raise ValueError(f"it has no {missing[0]}")
    skipped = [
        (_excerpt({key: value}), "it is nested where nothing was asked for")
        for key, value in item.items()
        if key not in keys.values() and isinstance(value, list) and _has_objects(value)
    ]
    read = _validated({name: item[key] for name, key in keys.items()}, kind, skipped)
    outer += skipped
    return read


def _valid_scalar(part: Any, name: str, field: ReplyField, skipped: Skipped) -> Any:
    rest = []
    if isinstance(part, dict) and "name" in part:
        part = part["name"]
    elif isinstance(part, list) and all(isinstance(each, str) and each.endswith(".") for each in part):
        part = " ".join(part)
    elif isinstance(part, list):
        part, *rest = part
    value = field.adapter.validate_python(part)
    if rest:
        skipped.append((_excerpt(rest), f"the reply gave more than one {name}, and the first is kept"))
    return value


def _items(part: Any, field: ReplyField) -> list[Any]:
    """A list's items, also where they are keyed by their first field: {"Oslo": {"type": "place"}}."""
    if field.item_type and isinstance(part, dict) and all(isinstance(each, dict) for each in part.values()):
        first = next(iter(fields_of(field.item_type)))
        return [{first: key} | each for key, each in part.items()]
    return _listed(part)


def _listed(part: Any) -> list[Any]:
    return part if isinstance(part, list) else [] if part in (None, "") else [part]


def _has_objects(value: Any) -> bool:
    if isinstance(value, list):
        return any(isinstance(each, list) or _has_objects(each) for each in value)
    return isinstance(value, dict) or (
        isinstance(value, str) and value.lstrip().startswith(("{", "[{", "```"))
    )


def _is_blank(value: Any) -> bool:
    if isinstance(value, dict | list):
        return all(map(_is_blank, value.values() if isinstance(value, dict) else value))
    return not (value.strip(" .…") if isinstance(value, str) else value)


def _excerpt(value: Any) -> str:
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return text[:_LONGEST_EXCERPT].encode(errors="replace").decode()


def _why(error: Exception) -> str:
    if isinstance(error, ValidationError):
        first = error.errors()[0]
        return ": ".join([*map(str, first["loc"]), first["msg"].removeprefix("Value error, ")])
    return "it is nested too deeply" if isinstance(error, RecursionError) else str(error)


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
