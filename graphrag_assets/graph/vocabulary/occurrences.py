"""Where a text has the glossary's names."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

import polars as pl
import regex

from graphrag_assets.graph.extraction.units import Unit, units_of
from graphrag_assets.graph.resolution.overrides import Term
from graphrag_assets.nlp.lexicon import FUNCTION
from graphrag_assets.nlp.sentences import Span, one_line

_GAP = r"[\s‐‑–-]+"
# In a script without spaces, a name may touch the next word.
_LETTER = r"[[\p{L}\p{N}\p{M}]--[\p{Han}\p{Hiragana}\p{Katakana}ー\p{Thai}\p{Hangul}]]"
_IS_LETTER = regex.compile(_LETTER, regex.V1).match


class Occurrence(NamedTuple):
    start: int
    end: int
    name: str
    """As the text spells it."""
    term: Term


def occurrences(
    text_units: pl.DataFrame, glossary: Sequence[Term]
) -> Iterator[tuple[Unit, list[Occurrence]]]:
    """Each text unit that has a term, with its occurrences. Of two that overlap, the longer counts."""
    listed = [(name, term) for term in glossary for name in term.names]
    by_form: dict[str, list[tuple[str, Term]]] = defaultdict(list)
    for form, entry in zip(_folded(pl.Series([name for name, _ in listed])), listed, strict=True):
        by_form[form].append(entry)
    # One pass for all the names tells which few are worth a closer look in each text.
    forms = _folded(text_units["text"]).str.extract_many(list(by_form), overlapping=True).list.unique()
    has_any = forms.list.len() > 0
    for raw, present in zip(units_of(text_units.filter(has_any)), forms.filter(has_any), strict=True):
        unit = raw.without_noise()
        found = [
            Occurrence(start, end, one_line(unit.text[start:end]), term)
            for form in sorted(present)
            for name, term in by_form[form]
            for start, end in spans_of(name, unit.text, term.match_case)
        ]
        if found:
            yield unit, _longest(found)


def spans_of(name: str, text: str, match_case: bool = False) -> list[Span]:
    """As whole words, in any letter case. `IT` and `WHO` must keep theirs, or every "it" would count."""
    pattern = _pattern(name, match_case or name.lower() in FUNCTION)
    return [match.span() for match in pattern.finditer(text)]


def _folded(texts: pl.Series) -> pl.Series:
    plain = texts.str.to_lowercase().str.replace_many({"ß": "ss", "ς": "σ", "’": "'"})
    return plain.str.replace_all(_GAP, " ")


@lru_cache(maxsize=4096)
def _pattern(name: str, match_case: bool) -> regex.Pattern[str]:
    # A hyphen at either end belongs to the name, as in `--force` and `AA-`.
    words = regex.split(rf"(?<=\w){_GAP}(?=\w)|\s+", name.replace("’", "'"))
    body = r"(?:\s+|[‐‑–-]\s*)".join(regex.escape(word).replace("'", "['’]") for word in words)
    before = rf"(?<!{_LETTER}_*)" if _IS_LETTER(name[0]) else ""
    after = rf"(?!_*{_LETTER}|[+#]+(?![\w+#]))" if _IS_LETTER(name[-1]) else ""
    return regex.compile(before + body + after, regex.V1 | (0 if match_case else regex.IGNORECASE))


def _longest(found: list[Occurrence]) -> list[Occurrence]:
    kept, taken = [], set[int]()
    for one in sorted(found, key=lambda one: (one.start - one.end, one.start)):
        if taken.isdisjoint(range(one.start, one.end)):
            taken.update(range(one.start, one.end))
            kept.append(one)
    return sorted(kept, key=lambda one: one.start)
