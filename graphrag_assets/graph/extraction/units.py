"""A text unit as the per-chunk stages see it: its text and its document's title, and nothing more."""

from collections.abc import Mapping
from typing import NamedTuple

import polars as pl

from graphrag_assets.text.sentences import sentence_spans


class Unit(NamedTuple):
    id: str
    document_id: str
    title: str
    text: str
    start_char: int
    n_tokens: int

    def describe(self) -> tuple[str, str]:
        return self.id, self.document_id


def units_of(text_units: pl.DataFrame) -> list[Unit]:
    titled = text_units.with_columns(pl.col("title").fill_null(""))
    return [Unit(*row) for row in titled.select(Unit._fields).iter_rows()]


def halves(values: Mapping[str, object]) -> list[Mapping[str, object]]:
    """A prompt's values twice, each with half of the text, for a job that proved too large."""
    text = str(values["text"])
    middle = len(text) // 2
    cuts = [end for _, end in sentence_spans(text)[:-1] if abs(end - middle) < len(text) // 3]
    cuts = cuts or [position for position, character in enumerate(text) if character.isspace()] or [middle]
    cut = min(cuts, key=lambda position: abs(position - middle))
    return [{**values, "text": part.strip()} for part in (text[:cut], text[cut:])] if len(text) > 40 else []
