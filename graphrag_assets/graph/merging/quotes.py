"""The evidence of relationships: its offsets in the documents, and the quote that reports show."""

from collections import Counter
from collections.abc import Sequence
from functools import cached_property

import polars as pl

from graphrag_assets.graph.extraction.units import Unit, units_of
from graphrag_assets.nlp.sentences import Span
from graphrag_assets.nlp.terms import terms

# The share of a statement's words that a sentence must have, where no model pointed at it.
_LEAST_SHARE = 0.25
# A word that the passage lacks, being the model's own, weighs as one that three sentences have.
_ABSENT = 3


def with_evidence(mentions: pl.DataFrame, text_units: pl.DataFrame) -> pl.DataFrame:
    """Mentions, with their `spans` as offsets in the document.

    Extraction stores offsets in the text unit, so that its rows stay true when an edit moves the unit.
    """
    starts = text_units.select(text_unit_id="id", unit_start="start_char")
    spans = mentions.select("text_unit_id", "spans").with_row_index().explode("spans").drop_nulls()
    start, end = (pl.col("unit_start") + pl.col(side) for side in ("start_in_unit", "end_in_unit"))
    evidence = (
        spans.unnest("spans")
        .join(starts, on="text_unit_id", maintain_order="left")
        .group_by("index")
        .agg(evidence=pl.struct("text_unit_id", start_char=start, end_char=end))
    )
    return (
        mentions.with_row_index().join(evidence, on="index", how="left", maintain_order="left").drop("index")
    )


def with_merged_evidence(relationships: pl.DataFrame, mentions: pl.DataFrame) -> pl.DataFrame:
    """Each relationship, with the `evidence` of all its mentions."""
    entries = mentions.select("evidence", id="relationship_id").explode("evidence").drop_nulls()
    ordered = entries.unnest("evidence").unique().sort(pl.all())
    merged = ordered.group_by("id").agg(evidence=pl.struct(pl.exclude("id")))
    return relationships.drop("evidence", strict=False).join(
        merged, on="id", how="left", maintain_order="left"
    )


def with_quotes(mentions: pl.DataFrame, text_units: pl.DataFrame) -> pl.DataFrame:
    """Relationship mentions, with their `document_title`, and `quote` and `speaker` where a sentence fits."""
    wanted = text_units.join(mentions, left_on="id", right_on="text_unit_id", how="semi")
    units = {unit.id: (unit, Quotes(unit)) for unit in units_of(wanted)}
    rows = []
    for unit_id, description, evidence in mentions.select("text_unit_id", "description", "evidence").rows():
        unit, quotes = units[unit_id]
        pointed = [
            (run["start_char"] - unit.start_char, run["end_char"] - unit.start_char) for run in evidence or ()
        ]
        span = quotes.best(description, pointed)
        rows.append((unit.title, span and unit.spoken(span), span and unit.place_at(span[0]).speaker))
    schema = dict.fromkeys(["document_title", "quote", "speaker"], pl.String)
    return mentions.with_columns(pl.DataFrame(rows, schema, orient="row"))


class Quotes:
    """Chooses one quote of a text unit for a statement."""

    def __init__(self, unit: Unit) -> None:
        self._unit = unit

    def best(self, statement: str, pointed: Sequence[Span]) -> Span | None:
        """One of the runs that the model pointed at. If it gave none, the sentence that fits, if any does."""
        if len(pointed) == 1:
            return pointed[0]
        wanted = _terms(statement)
        spans = {span: _terms(self._unit.spoken(span)) for span in pointed} or self._sentences
        best = max(spans, key=lambda span: self._weight(wanted & spans[span]), default=None)
        shared = wanted & spans[best] if best else set()
        fits = len(shared) > 1 and self._weight(shared) >= _LEAST_SHARE * self._weight(wanted)
        return best if pointed or fits else None

    def _weight(self, found: set[str]) -> int:
        """A word counts for less the more sentences have it."""
        return sum(1000 // (self._spread[term] or _ABSENT) for term in found)

    @cached_property
    def _sentences(self) -> dict[Span, set[str]]:
        spans = [(sentence.start, sentence.end) for sentence in self._unit.sentences]
        return {span: _terms(self._unit.spoken(span)) for span in spans}

    @cached_property
    def _spread(self) -> Counter[str]:
        return Counter(term for found in self._sentences.values() for term in found)


def _terms(text: str) -> set[str]:
    return set(terms(text))
