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


def titled_units(text_units: pl.DataFrame, documents: pl.DataFrame) -> list[Unit]:
    titles = documents.select(document_id="id", title=pl.col("title").fill_null(""))
    joined = text_units.join(titles, on="document_id", maintain_order="left")
    return [Unit(*row) for row in joined.select(Unit._fields).iter_rows()]


def halves(values: Mapping[str, object]) -> list[Mapping[str, object]]:
    """A prompt's values twice, each with half of the text, for a job that proved too large."""
    text = str(values["text"])
    middle = len(text) // 2
    cuts = [end for _, end in sentence_spans(text)[:-1] if abs(end - middle) < len(text) // 3]
    cuts = cuts or [position for position, character in enumerate(text) if character.isspace()] or [middle]
    cut = min(cuts, key=lambda position: abs(position - middle))
    return [{**values, "text": part.strip()} for part in (text[:cut], text[cut:])] if len(text) > 40 else []
