"""Plain text."""

from collections.abc import Iterator

from graphrag_assets.ingest import limits
from graphrag_assets.ingest.input_file import Document, InputFile
from graphrag_assets.ingest.structure.header_lines import header_fields


def read(file: InputFile) -> Iterator[Document]:
    text = file.text(limit=limits.MAX_TEXT_BYTES)
    fields = header_fields(text)
    yield file.whole(text, fields.pop("title", None), fields)
