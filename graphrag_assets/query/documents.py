"""Looking up documents. Their text is read by range, and is never held for all of them."""

from dataclasses import dataclass
from functools import lru_cache
from itertools import groupby, zip_longest
from typing import Any, NamedTuple

import numpy as np
from rapidfuzz.distance import Indel

from graphrag_assets.errors import NotFound, UsageError
from graphrag_assets.locking import locked_property
from graphrag_assets.nlp.outline import place_at
from graphrag_assets.nlp.sentences import Span, one_line, sentence_spans
from graphrag_assets.query.graph import grouped
from graphrag_assets.retrieval.lists import Lists, Rows
from graphrag_assets.retrieval.reader import Reader, own_metadata

_KEPT_TEXTS = 4
"""A long document is read a page at a time, and is decoded once for all of them."""
_LONGEST_CHANGE = 1000
"""In characters, on each side. A longer change is given as several."""
_MOST_COMPARED = 2_000_000
"""In characters. Aligning takes memory in the product of the two lengths."""
_MOST_SENTENCES = 30_000
"""The same for a text of short lines."""


class Change(NamedTuple):
    """What stands in each of two documents. A span is empty where the other has text that this one lacks."""

    first: Span
    second: Span


class Section(NamedTuple):
    start_char: int
    section: str | None
    date: str | None
    page: int | None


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
        self._changes = lru_cache(_KEPT_TEXTS)(changes_between)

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
        return own_metadata(self._reader.documents.row(self.row(document_id), named=True))

    def outline(self, document_id: str) -> list[Section]:
        """Where each section begins. A document without headings is divided by its dates or its pages."""
        units = self._reader.units[self._units[self.row(document_id)][0]].sort("start_char")
        places = {
            start: place_at(unit, start)
            for unit in units.iter_rows(named=True)
            for start in (unit["start_char"], *(change["start_char"] for change in unit["outline"] or ()))
        }
        sections = [Section(at, own.section, own.date, own.page) for at, own in sorted(places.items())]
        has_headings = any(each.section for each in sections)
        runs = groupby(sections, lambda each: (each.section, each.date, has_headings or each.page))
        return [next(run) for _, run in runs]

    def changes(self, first_id: str, second_id: str) -> list[Change]:
        """The sentences that differ by more than their line breaks, in order."""
        for key in (first_id, second_id):
            if (length := self.read(key, 0, 0).length) > _MOST_COMPARED:
                raise UsageError(
                    f"{key!r} has {length:,} characters. Up to {_MOST_COMPARED:,} can be compared."
                )
        return self._changes(self._text(first_id), self._text(second_id))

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


def changes_between(first: str, second: str) -> list[Change]:
    texts, numbers = (first, second), dict[str, int]()
    spans = [_sentences(text) for text in texts]
    if (most := max(map(len, spans))) > _MOST_SENTENCES:
        raise UsageError(f"One document has {most:,} sentences. Up to {_MOST_SENTENCES:,} can be compared.")
    old, new = (
        [numbers.setdefault(one_line(text[start:end]), len(numbers)) for start, end in own]
        for text, own in zip(texts, spans, strict=True)
    )
    changes, i, j = [], 0, 0
    # The last block is empty, and stands at the ends of both.
    for a, b, size in Indel.editops(old, new).as_matching_blocks():
        gaps = (spans[0][a - 1][1] if a else 0, spans[1][b - 1][1] if b else 0)
        for before, after in zip_longest(_pieces(spans[0][i:a]), _pieces(spans[1][j:b])):
            changes.append(Change(before or (gaps[0], gaps[0]), after or (gaps[1], gaps[1])))
        i, j = a + size, b + size
    return changes


def _sentences(text: str) -> list[Span]:
    """One that is too long to show is cut."""
    return [
        (at, min(at + _LONGEST_CHANGE, end))
        for start, end in sentence_spans(text)
        for at in range(start, end, _LONGEST_CHANGE)
    ]


def _pieces(sentences: list[Span]) -> list[Span]:
    """Neighbours, joined for as long as they fit."""
    pieces: list[Span] = []
    for start, end in sentences:
        fits = pieces and end - pieces[-1][0] <= _LONGEST_CHANGE
        pieces.append((pieces.pop()[0] if fits else start, end))
    return pieces
