"""Reading a document's text by range, without holding every document's text."""

import weakref
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache, partial

from graphrag_assets.errors import UsageError
from graphrag_assets.retrieval.derived import per_reader
from graphrag_assets.retrieval.reader import Reader

_KEPT_TEXTS = 4


@dataclass(frozen=True)
class DocumentRange:
    """`text` is the document's from `start_char` up to `end_char`. Offsets count code points."""

    document_id: str
    title: str
    text: str
    start_char: int
    end_char: int
    length: int
    """Of the whole document."""


class Documents:
    def __init__(self, reader: Reader) -> None:
        self._reader = reader

    def row(self, document_id: str) -> int | None:
        return _rows(self._reader).get(document_id)

    def read(self, document_id: str, start: int, characters: int) -> DocumentRange:
        """Up to so many characters from `start`. A range past the end is cut short, and may be empty."""
        if (row := self.row(document_id)) is None:
            raise UsageError(f"No document has the id {document_id!r}. A passage gives its `document_id`.")
        text = _texts(self._reader)(document_id)
        start = min(max(start, 0), len(text))
        end = min(start + max(characters, 0), len(text))
        title = self._reader.documents["title"][row] or ""
        return DocumentRange(document_id, title, text[start:end], start, end, len(text))


@per_reader
def _rows(reader: Reader) -> dict[str, int]:
    return {key: row for row, key in enumerate(reader.documents["id"].to_list())}


@per_reader
def _texts(reader: Reader) -> Callable[[str], str]:
    """A long document is read a page at a time, and is decoded once for all of them."""
    return lru_cache(_KEPT_TEXTS)(partial(Reader.document_text, weakref.proxy(reader)))
