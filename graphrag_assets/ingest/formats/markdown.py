"""Markdown. The text stays as written, so that offsets point into the user's own file."""

from collections.abc import Iterator
from typing import Any

from markdown_it import MarkdownIt

from graphrag_assets.ingest import limits
from graphrag_assets.ingest.input_file import Document, InputFile
from graphrag_assets.ingest.structure.front_matter import body_start, read_front_matter
from graphrag_assets.ingest.structure.header_lines import header_fields

# A title stands near the top, and parsing a whole book to find it is slow.
_HEAD_CHARS = 20_000
_BLOCKS = MarkdownIt().disable("inline")
_INLINE = MarkdownIt()


def read(file: InputFile) -> Iterator[Document]:
    yield as_document(file, file.text(limit=limits.MAX_TEXT_BYTES))


def as_document(file: InputFile, text: str) -> Document:
    """With the title and metadata that its front matter, its header lines and its first heading give."""
    fields: dict[str, Any] = {}
    try:
        fields = front.fields if (front := read_front_matter(text)) else {}
    except ValueError as error:
        file.warn(f"the front matter {error}, so it gave no title or metadata.")
    head = text[body_start(text) :][:_HEAD_CHARS]
    stated = {name.lower(): name for name in fields}
    key = stated.get("title", "")
    title = fields.pop(key) if key and isinstance(fields[key], str) else None
    fields |= {name: value for name, value in header_fields(head).items() if name not in stated}
    # Under a heading, `Title:` may be a person's.
    if not title and "title" not in stated and not head.lstrip().startswith("#"):
        title = fields.pop("title", None)
    return file.whole(text, title or _heading(head), fields)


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
