"""Plain text."""

from collections.abc import Iterator

from graphrag_assets.ingest import limits
from graphrag_assets.ingest.input_file import Document, InputFile


def read(file: InputFile) -> Iterator[Document]:
    yield file.whole(file.text(limit=limits.MAX_TEXT_BYTES))
