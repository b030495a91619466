"""YAML or TOML at the top of a Markdown file. It is metadata, and only its long texts are also chunked."""

import json
import re
import tomllib
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import yaml

from graphrag_assets.ingest import limits

MAX_CHARACTERS = 200_000
"""PyYAML takes a few seconds for so many."""
_LONGEST_LABEL = 120
"""The search index holds shorter values of metadata by itself."""
_FRONT_MATTER = re.compile(
    r"\s*+(?:---[ \t]*\n(?P<yaml>.*?\n)(?:---|\.\.\.)|\+\+\+[ \t]*\n(?P<toml>.*?\n)\+\+\+)[ \t]*(?:\n|\Z)",
    re.DOTALL,
)
# tomllib gives no offsets. In valid TOML, this finds each comment, key and string.
_TOML_TOKEN = re.compile(
    r"#.*|(?<![\w.-])(?P<key>[\w.-]++|\"[^\"\n]*+\")[ \t]*=[ \t]*"
    r"|(?P<string>\"{3}(?:\\[\s\S]|[^\\])*?\"{3,5}|'{3}[\s\S]*?'{3,5}|\"(?:\\.|[^\"\\])*+\"|'[^']*+')"
)
# tomllib takes quadratic memory for a key such as `a.a.a...`.
_DEEP_KEY = re.compile(rf"""(?:\.[ \t]*+(?:[\w-]++|"[^"\n]*+"|'[^'\n]*+')[ \t]*+){{{limits.MAX_NESTING}}}""")


class LongText(NamedTuple):
    start: int
    end: int
    name: str


class FrontMatter(NamedTuple):
    fields: dict[str, Any]
    long_texts: list[LongText]
    """In order. Each begins with its key, if it stands right after that."""
    end: int


def read_front_matter(text: str) -> FrontMatter | None:
    """Raises ValueError if there is some, and it is not plain YAML or TOML within the limits."""
    if not (front := _FRONT_MATTER.match(text)):
        return None
    is_yaml = front["yaml"] is not None
    source, offset = front["yaml" if is_yaml else "toml"], front.start("yaml" if is_yaml else "toml")
    if len(source) > MAX_CHARACTERS:
        raise ValueError(f"is over the limit of {MAX_CHARACTERS:,} characters")
    try:
        fields, strings = _yaml(source) if is_yaml else _toml(source)
        if limits.nests_too_deeply(fields):
            raise RecursionError
    except (yaml.YAMLError, ValueError, RecursionError):
        raise ValueError(f"is not plain {'YAML' if is_yaml else 'TOML'}") from None
    # Titles are searched as titles.
    long_texts = [
        LongText(offset + start, offset + end, name)
        for start, end, name, value in strings
        if _is_long_text(value) and name.lower() != "title"
    ]
    return FrontMatter(fields, long_texts, front.end()) if fields else None


def body_start(text: str) -> int:
    """After the front matter, whether or not that can be read."""
    return front.end() if (front := _FRONT_MATTER.match(text)) else 0


def stored_front_matter(document: Mapping[str, Any]) -> FrontMatter | None:
    """Of a row of `documents`, if its reader made metadata of it. Otherwise it is text like any other."""
    try:
        front = read_front_matter(document["text"]) if document["id"] == document["path"] else None
    except ValueError:
        return None
    if not front:
        return None
    metadata = json.loads(document["metadata"] or "{}")
    return front if all(name in metadata or name.lower() == "title" for name in front.fields) else None


_String = tuple[int, int, str, str]
"""Its start and end, the name of its field, and its value."""


def _yaml(source: str) -> tuple[dict[str, Any], Iterator[_String]]:
    depth = 0
    for event in yaml.parse(source, yaml.BaseLoader):
        depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
        # A few lines of aliases can expand to gigabytes of JSON.
        if depth > limits.MAX_NESTING or isinstance(event, yaml.AliasEvent):
            raise yaml.YAMLError
    # This loader builds only strings, lists and dicts, so `007` and `no` stay as typed.
    loader = yaml.BaseLoader(source)
    if not isinstance(root := loader.get_single_node(), yaml.MappingNode):
        return {}, iter(())
    return loader.construct_document(root), _yaml_strings(root, "", 0)


def _yaml_strings(node: yaml.Node, name: str, start: int) -> Iterator[_String]:
    if isinstance(node, yaml.MappingNode):
        for key, value in node.value:
            yield from _yaml_strings(
                value, f"{name}.{key.value}" if name else key.value, key.start_mark.index
            )
    elif isinstance(node, yaml.SequenceNode):
        for item in node.value:
            yield from _yaml_strings(item, name, item.start_mark.index)
    else:
        yield start, node.end_mark.index, name, node.value


def _toml(source: str) -> tuple[dict[str, Any], Iterator[_String]]:
    if _DEEP_KEY.search(source):
        raise RecursionError
    return tomllib.loads(source), _toml_strings(source)


def _toml_strings(source: str) -> Iterator[_String]:
    key = None
    for token in _TOML_TOKEN.finditer(source):
        if token["key"]:
            key = token
        elif token["string"] and key:
            start = key.start() if key.end() == token.start() else token.start()
            yield start, token.end(), key["key"].strip('"'), token["string"].strip("\"'")


def _is_long_text(value: str) -> bool:
    """An address or a hash is no text."""
    return len(value) > _LONGEST_LABEL and (len(value.split(maxsplit=1)) > 1 or not value.isascii())
