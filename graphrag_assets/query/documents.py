"""Looking up documents. Their text is read by range, and is never held for all of them."""

import json
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from graphrag_assets.errors import NotFound
from graphrag_assets.locking import locked_property
from graphrag_assets.query.graph import grouped
from graphrag_assets.retrieval.lists import Lists, Rows
from graphrag_assets.retrieval.reader import Reader

_KEPT_TEXTS = 4
"""A long document is read a page at a time, and is decoded once for all of them."""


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
        self._text = lru_cache(_KEPT_TEXTS)(reader.document_text)

    def row(self, document_id: str) -> int:
        if document_id not in self._rows:
            raise NotFound(
                f"No document has the id {document_id!r}. A passage gives its `document_id`.", "document"
            )
        return self._rows[document_id]

    def read(self, document_id: str, start: int, characters: int) -> DocumentRange:
        """Up to so many characters from `start`. A range past the end is cut short, and may be empty."""
        title = self._reader.documents["title"][self.row(document_id)] or ""
        text = self._text(document_id)
        start = min(max(start, 0), len(text))
        end = min(start + max(characters, 0), len(text))
        return DocumentRange(document_id, title, text[start:end], start, end, len(text))

    def metadata(self, document_id: str) -> dict[str, Any]:
        return dict(json.loads(self._reader.documents["metadata"][self.row(document_id)] or "{}"))

    def units_in(self, document_id: str, start: int, end: int) -> Rows:
        """The text units that overlap a range of it."""
        own = self._units[self.row(document_id)][0]
        starts, ends = (
            self._reader.units[side].gather(own).to_numpy() for side in ("start_char", "end_char")
        )
        overlapping: Rows = own[(starts < max(end, start + 1)) & (ends > start)]
        return overlapping

    @locked_property
    def _rows(self) -> dict[str, int]:
        return {key: row for row, key in enumerate(self._reader.documents["id"].to_list())}

    @locked_property
    def _units(self) -> Lists:
        owners = self._reader.unit_documents
        return grouped(np.arange(len(owners)), owners, self._reader.documents.height)
