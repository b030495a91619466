"""A text unit as the per-chunk stages see it: its text, and where in its document that stands."""

import re
from bisect import bisect_right
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any, NamedTuple, Self

import polars as pl

from graphrag_assets.llm.task import tagged
from graphrag_assets.nlp.noise import without_noise
from graphrag_assets.nlp.outline import context_of
from graphrag_assets.nlp.sentences import Span, sentence_spans


class Part(NamedTuple):
    """A stretch with one speaker in one section. It lasts until the next."""

    start: int
    """In the unit's text."""
    speaker: str | None = None
    section: str | None = None


class Unit(NamedTuple):
    id: str
    document_id: str
    title: str
    text: str
    start_char: int
    n_tokens: int
    date: str | None = None
    table_header: str | None = None
    parts: Sequence[Part] = (Part(0),)

    def describe(self) -> tuple[str, str]:
        return self.id, self.document_id

    def place_at(self, offset: int) -> Part:
        return self.parts[bisect_right(self.parts, offset, key=lambda part: part.start) - 1]

    def divided(self, span: Span) -> list[Span]:
        """The span, cut where the speaker or the section changes."""
        cuts = [part.start for part in self.parts if span[0] < part.start < span[1]]
        return [(start, end) for start, end in pairwise([span[0], *cuts, span[1]]) if end > start]

    def spoken(self, span: Span) -> str:
        """The span's text, without the speaker's label that may open it."""
        place, text = self.place_at(span[0]), self.text[span[0] : span[1]].strip()
        if not place.speaker or self.text[place.start : span[0]].strip():
            return text
        return re.sub(rf"(?i)^\W*{re.escape(place.speaker)}(?:\W[^:\n]{{0,60}})?:[*_]*\s*", "", text)

    def context(self, offset: int | None = 0) -> str:
        """A prompt's `{{context}}` for the text from an offset on. None: for passages that carry labels."""
        place = {} if offset is None else self.place_at(offset)._asdict()
        lines = context_of(place | {"date": self.date, "table_header": self.table_header})
        return tagged("context", lines and f"\n{lines}\n")

    def surroundings(self) -> str:
        """What the model is shown beside the text, and so may name."""
        labels = (label for part in self.parts for label in (part.speaker, part.section))
        return "\n".join(dict.fromkeys(filter(None, (self.title, *labels, self.table_header))))

    def values(self) -> dict[str, object]:
        """For a prompt on the whole unit."""
        return {"title": self.title, "context": self.context(), "text": self.text, "offset": 0}

    def halves(self, values: Mapping[str, Any]) -> list[Mapping[str, Any]]:
        """A prompt's values twice, each with half of the text, for a job that proved too large."""
        text, offset = values["text"], values["offset"]
        if len(text) <= 40:
            return []
        cut = _middle(text)
        second = {"text": text[cut:].lstrip()}
        if offset is not None:
            # Someone else may be speaking by then.
            offset += len(text) - len(second["text"])
            second |= {"offset": offset, "context": self.context(offset)}
        return [{**values, "text": text[:cut].rstrip()}, {**values, **second}]

    def without_noise(self) -> Self:
        text = without_noise(self.text)
        if text == self.text:
            return self
        parts = [part._replace(start=len(without_noise(self.text[: part.start]))) for part in self.parts]
        return self._replace(text=text, parts=sorted(parts, key=lambda part: part.start))


def units_of(text_units: pl.DataFrame) -> list[Unit]:
    return [
        Unit(
            row["id"],
            row["document_id"],
            row["title"] or "",
            row["text"],
            row["start_char"],
            row["n_tokens"],
            row["date"],
            row["table_header"],
            _parts(row),
        )
        for row in text_units.iter_rows(named=True)
    ]


def _parts(row: Mapping[str, Any]) -> list[Part]:
    parts = [Part(0, row["speaker"], row["section"])]
    for change in row["outline"] or ():
        part = Part(change["start_char"] - row["start_char"], change["speaker"], change["section"])
        # A new page is no new part.
        if part[1:] != parts[-1][1:]:
            parts.append(part)
    return parts


def _middle(text: str) -> int:
    middle = len(text) // 2
    cuts = [end for _, end in sentence_spans(text)[:-1] if abs(end - middle) < len(text) // 3]
    cuts = cuts or [position for position, character in enumerate(text) if character.isspace()] or [middle]
    return min(cuts, key=lambda position: abs(position - middle))
