"""The sentence behind each relationship that a model found, so that reports can show the source."""

import re
from collections import Counter
from functools import lru_cache
from typing import NamedTuple

import polars as pl

from graphrag_assets.graph.extraction.units import Unit, units_of
from graphrag_assets.nlp.lexicon import FUNCTION
from graphrag_assets.nlp.sentences import sentence_spans
from graphrag_assets.tables import RELATIONSHIP_MENTIONS

# The start of a word, which its inflections share, or two characters of a script that has no blanks.
_TERM = re.compile(r"(?=([\u0e00-\u0e7f\u3040-\u9fff]{2}))|\b([^\W\u0e00-\u0e7f\u3040-\u9fff]{2,6})|(\d)")
_LEAST_SHARE, _LONGEST = 0.25, 600
# A word that the passage lacks, being the model's own, weighs as one that three sentences have.
_ABSENT = 3


class _Sentence(NamedTuple):
    text: str
    speaker: str | None
    terms: set[str]


def with_quotes(mentions: pl.DataFrame, text_units: pl.DataFrame) -> pl.DataFrame:
    """Relationship mentions, with their `document_title`, and `quote` and `speaker` where a sentence fits."""
    wanted = text_units.join(mentions, left_on="id", right_on="text_unit_id", how="semi")
    units = {unit.id: unit for unit in units_of(wanted)}
    rows = []
    for (unit_id,), group in mentions.with_row_index().group_by("text_unit_id"):
        unit = units[str(unit_id)]
        sentences = _sentences(unit)
        spread = Counter(term for sentence in sentences for term in sentence.terms)
        for index, description in group.select("index", "description").iter_rows():
            best = _closest(_terms(description), sentences, spread)
            rows.append((index, unit.title, *(best[:2] if best else (None, None))))
    columns = ["document_title", "quote", "speaker"]
    schema = pl.Schema({"index": pl.Int64(), **dict.fromkeys(columns, pl.String())})
    found = pl.DataFrame(rows, schema, orient="row").sort("index")
    return RELATIONSHIP_MENTIONS.conform(mentions.with_columns(found.select(columns)))


def _sentences(unit: Unit) -> list[_Sentence]:
    spans = (piece for span in sentence_spans(unit.text) for piece in unit.divided(span))
    return [
        _Sentence(text, unit.place_at(start).speaker, _terms(text))
        for start, end in spans
        if len(text := unit.spoken((start, end))) <= _LONGEST
    ]


def _closest(terms: set[str], sentences: list[_Sentence], spread: Counter[str]) -> _Sentence | None:
    """A word counts for less the more sentences have it."""

    def weight(shared: set[str]) -> int:
        return sum(1000 // (spread[term] or _ABSENT) for term in shared)

    best = max(sentences, key=lambda sentence: weight(terms & sentence.terms), default=None)
    shared = terms & best.terms if best else set()
    return best if len(shared) > 1 and weight(shared) >= _LEAST_SHARE * weight(terms) else None


def _terms(text: str) -> set[str]:
    return set().union(*map(_terms_of_word, text.split()))


@lru_cache(2**15)
def _terms_of_word(word: str) -> frozenset[str]:
    return frozenset(map("".join, _TERM.findall(word.casefold()))) - FUNCTION
