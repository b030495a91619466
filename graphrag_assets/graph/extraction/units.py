"""A text unit as the per-chunk stages see it: its text, and where in its document that stands."""

import re
from bisect import bisect_right
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple, Self

import polars as pl

from graphrag_assets.evidence.sentences import Sentence, numbered, sentences_of
from graphrag_assets.llm.task import tagged
from graphrag_assets.nlp.noise import without_noise
from graphrag_assets.nlp.outline import context_of
from graphrag_assets.nlp.sentences import Span

MARK = re.compile(r"<(\d+)>")
"""A sentence's number in a prompt. `numbered` breaks whatever in a document looks like one."""
# In characters. A job on less text than this is not too large for its length.
_SHORTEST_HALVED = 40


class Part(NamedTuple):
    """A stretch with one speaker in one section. It lasts until the next."""

    start: int
    """In the unit's text."""
    speaker: str | None = None
    section: str | None = None


@dataclass(frozen=True)
class Unit:
    id: str
    document_id: str
    title: str
    text: str
    start_char: int
    n_tokens: int
    date: str | None = None
    table_header: str | None = None
    parts: Sequence[Part] = (Part(0),)
    original: str | None = None
    """The text as it is stored, if noise was taken out of `text`."""

    @cached_property
    def sentences(self) -> list[Sentence]:
        """Those that a model can point at. A prompt numbers them from 1."""
        turns = [{"start_char": self.start_char + part.start, "speaker": part.speaker} for part in self.parts]
        return sentences_of(turns[0] | {"text": self.text, "outline": turns[1:]})

    def describe(self) -> tuple[str, str]:
        return self.id, self.document_id

    def place_at(self, offset: int) -> Part:
        return self.parts[bisect_right(self.parts, offset, key=lambda part: part.start) - 1]

    def divided(self, span: Span) -> list[Span]:
        """The span, cut where the speaker or the section changes."""
        cuts = [part.start for part in self.parts if span[0] < part.start < span[1]]
        return [(start, end) for start, end in pairwise([span[0], *cuts, span[1]]) if end > start]

    def spoken(self, span: Span, with_numbers: bool = False) -> str:
        """The span's text, without the speaker's label that may open it."""
        place = self.place_at(span[0])
        text = (
            numbered(self.text, self.sentences, *span) if with_numbers else self.text[slice(*span)]
        ).strip()
        if not place.speaker or self.text[place.start : span[0]].strip():
            return text
        label = rf"(?i)^(<\d+>)?\W*{re.escape(place.speaker)}(?:\W[^:\n]{{0,60}})?:[*_]*\s*"
        return re.sub(label, r"\1", text)

    def stored_spans(self, spans: Iterable[Span]) -> list[dict[str, int]] | None:
        """A mention's `spans`, which count in the stored text. A span that noise ran through is left out."""
        stored = []
        for start, end in spans:
            # Taking noise out only ever moves text towards the start.
            at = start if self.original is None else self.original.find(self.text[start:end], start)
            if at >= 0:
                stored.append({"start_in_unit": at, "end_in_unit": at + end - start})
        return stored or None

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
        return {"title": self.title, "context": self.context(), "text": numbered(self.text, self.sentences)}

    def halves(self, values: Mapping[str, Any]) -> list[Mapping[str, Any]]:
        """A prompt's values twice, each with half of the text, for a job that proved too large."""
        text = values["text"]
        if len(text) <= _SHORTEST_HALVED:
            return []
        cut = _middle(text)
        second = {"text": text[cut:].lstrip()}
        begun = [int(mark[1]) for mark in MARK.finditer(text) if mark.start() <= cut]
        if begun and not values.get("is_labelled"):
            # Someone else may be speaking by then.
            second["context"] = self.context(self.sentences[begun[-1] - 1].start)
        return [{**values, "text": text[:cut].rstrip()}, {**values, **second}]

    def without_noise(self) -> Self:
        text = without_noise(self.text)
        if text == self.text:
            return self
        parts = [part._replace(start=len(without_noise(self.text[: part.start]))) for part in self.parts]
        return replace(self, text=text, parts=sorted(parts, key=lambda part: part.start), original=self.text)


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
    cuts = [mark.start() for mark in MARK.finditer(text) if abs(mark.start() - middle) < len(text) // 3]
    cuts = cuts or [position for position, character in enumerate(text) if character.isspace()] or [middle]
    return min(cuts, key=lambda position: abs(position - middle))
