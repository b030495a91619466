"""Markdown. The text stays as written, so that offsets point into the user's own file."""

import re
from collections.abc import Iterator
from pathlib import PurePosixPath
from typing import Any

import yaml
from markdown_it import MarkdownIt

from graphrag_assets.ingest import limits
from graphrag_assets.ingest.formats import FORMATS
from graphrag_assets.ingest.input_file import Document, InputFile

# A title stands near the top, and parsing a whole book to find it is slow.
_HEAD_CHARS = 20_000
_SHORT_FRONT_MATTER = 1000
_FRONT_MATTER = re.compile(r"\s*---[ \t]*\n(.*?\n)(?:---|\.\.\.)[ \t]*(?:\n|\Z)", re.DOTALL)
_BLOCKS = MarkdownIt().disable("inline")
_INLINE = MarkdownIt()


def read(file: InputFile) -> Iterator[Document]:
    text = file.text(limit=limits.MAX_TEXT_BYTES)
    head = text[:_HEAD_CHARS]
    properties: dict[str, Any] = {}
    if front := _FRONT_MATTER.match(head):
        try:
            properties = _properties(front[1])
        except yaml.YAMLError:
            file.warnings.append("the front matter is not plain YAML, so it gave no title or metadata.")
        head = head[front.end() :]
    key = next(
        (key for key, value in properties.items() if key.lower() == "title" and isinstance(value, str)), None
    )
    title = properties.pop(key) if key else None
    yield file.whole(text, title or _heading(head), properties)


def is_markdown(path: str) -> bool:
    return FORMATS.get(PurePosixPath(path).suffix.lower()) == "markdown"


def body_start(text: str) -> int:
    """After the front matter, if `read` made metadata of it. One that holds much of the content stays."""
    front = _FRONT_MATTER.match(text, 0, _HEAD_CHARS)
    if not front or len(front[1]) > _SHORT_FRONT_MATTER or not text[front.end() :].strip():
        return 0
    try:
        return front.end() if _properties(front[1]) else 0
    except yaml.YAMLError:
        return 0


def _properties(source: str) -> dict[str, Any]:
    depth = 0
    for event in yaml.parse(source, yaml.BaseLoader):
        depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
        # A few lines of aliases can expand to gigabytes of JSON.
        if depth > limits.MAX_NESTING or isinstance(event, yaml.AliasEvent):
            raise yaml.YAMLError
    # This loader builds only strings, lists and dicts, so `007` and `no` stay as typed.
    properties = yaml.load(source, yaml.BaseLoader)
    return properties if isinstance(properties, dict) else {}


def _heading(head: str) -> str | None:
    """The first heading, if it is of the top level or opens the file; others name only a section."""
    tokens = _BLOCKS.parse(head)
    for position, token in enumerate(tokens):
        if token.type == "heading_open" and token.level == 0:
            if token.tag != "h1" and position > 0:
                return None
            parts = _INLINE.parseInline(tokens[position + 1].content)[0].children or []
            return "".join(
                " " if part.type == "softbreak" else part.content
                for part in parts
                if part.type in ("text", "code_inline", "softbreak")
            )
    return None
