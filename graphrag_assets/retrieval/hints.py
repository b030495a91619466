"""What a question says of where to look: its periods, speakers, documents and versions, and "the latest".

Each is a guess, so it only adds to a score. Its words are still searched for, and every passage can be found.
"""

import re
from collections import defaultdict
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
import polars as pl

from graphrag_assets.nlp.lexicon import FUNCTION, HONORIFICS, is_common
from graphrag_assets.nlp.sentences import Span
from graphrag_assets.nlp.terms import fold, term, terms, word_spans, words
from graphrag_assets.retrieval.reader import Mask, Reader, Rows, Scores, per_reader
from graphrag_assets.retrieval.timeline import Period, blanked, periods_asked, timeline
from graphrag_assets.retrieval.versions import versions_asked

Order = Literal["over time", "latest"]
_STEP = r"(?:time|years?|quarters?|months?|periods?|calls|reports|meetings|versions)"
# "Paid over five years" and "twenty days each year" ask about no change.
_OVER_TIME = re.compile(
    rf"\b(?:(?<!year.)(?<!quarter.)(?:over|across|throughout) (?:(?:the|all|these) (?:\w+ ){{0,2}}?)?{_STEP}"
    r"|(?:each|every|by|which) quarter|(?:in|for) each (?:year|month)"
    rf"|(?:year|quarter|month) (?:to|by) {_STEP})\b",
    re.IGNORECASE,
)
_CHANGE = re.compile(r"\bhow (?:did|has|have)\b.*?\b(chang|evolv|develop|trend)(?:e|ed)?\b", re.IGNORECASE)
_LATEST = re.compile(
    r"\b(?:now|nowadays|current(?:ly)?|today|at present|latest|newest|most recent(?:ly)?)\b", re.IGNORECASE
)
_SPEECH = frozenset(
    terms(
        """
        according answer argue ask believe comment describe discuss expect explain mention opinion propose
        recommend remark say speak suggest talk tell think thought view warn
        """
    )
)
"""Without one of these, a speaker whom a question names may only be talked about."""
# No ordinary word has a digit, an underscore or an extension.
_IDENTIFIER = re.compile(r"(?<![\w./#-])(?=\S*[^\W\d])(?=[\w./#-]*(?:[\d_]|\.\w))[\w./#-]{3,}\w")
_MAY_FIT = 0.5
"""How well a text unit fits a period that it only mentions, or may be from for all that is known."""
_MOST_READ = 200
"""So many text units are read, to see whether the documents write two words as a name."""


@dataclass(frozen=True, eq=False)
class Hints:
    subject: str
    """The question, with blanks for the words that only say where to look."""
    periods: dict[str, Scores] = field(default_factory=dict)
    """For each period as the question writes it, how well each text unit fits, from 0 to 1."""
    places: list[Mask] = field(default_factory=list)
    """The text units of the speakers that it names, and those of the documents."""
    speakers: tuple[str, ...] = ()
    order: Order | None = None
    other_versions: Scores | None = None
    """For each text unit, from 0 to 1: how far it is from another version than the one that is meant."""

    @property
    def fits(self) -> list[Scores]:
        """For each kind of hint, how well each text unit fits."""
        in_any_period = [np.max(list(self.periods.values()), axis=0)] if self.periods else []
        return in_any_period + [mask.astype(np.float64) for mask in self.places]

    @property
    def masks(self) -> list[Mask]:
        """For each kind of hint, the text units that fit in full, if there are any."""
        return [fit == 1 for fit in self.fits if fit.max() == 1]


def read_hints(text: str, reader: Reader) -> Hints:
    """The text must be normalised."""
    documents, document_spans = _documents_named(text, reader)
    rest = blanked(text, document_spans)
    speakers, speaker_spans = _speakers_asked(rest, reader)
    asked = periods_asked(rest)
    periods = asked if timeline(reader).known_share else []
    order, spans = _order(rest, periods, reader) if timeline(reader).has_several else (None, [])
    versions = versions_asked(rest, documents, asked, order == "over time", reader)
    spans += versions.spans if versions else []
    fits = {}
    for period in sorted(periods, key=lambda period: period.days):
        fit, is_only_a_hint = _fit(period, text, reader)
        # A policy of 2021 may be the one that held in 2022.
        fits[text[slice(*period.span)]] = (
            np.maximum(fit, versions.in_force) if versions and len(periods) == 1 else fit
        )
        spans += [period.span] if is_only_a_hint else []
    places = [np.isin(reader.unit_documents, documents)] if documents else []
    if speakers:
        places.append(np.zeros(len(reader.unit_documents), bool))
        places[-1][np.concatenate([_turns(reader)[name] for name in speakers])] = True
    subject = blanked(rest, spans + speaker_spans)
    return Hints(subject, fits, places, tuple(speakers), order, versions.doubts if versions else None)


def _fit(period: Period, text: str, reader: Reader) -> tuple[Scores, bool]:
    """Return how well each text unit fits, and whether the period's words only say where to look."""
    times = timeline(reader)
    within, is_usual = times.within(period), times.known_share > 0.5
    fit = np.where(times.times == 0, _MAY_FIT if is_usual else 1.0, 0.0)
    if not period.limits:
        # A year or a quarter is often written about later. But every report speaks of other quarters, and
        # minutes of other meetings.
        units = reader.unit_terms.holding(terms(text[slice(*period.span)]))
        is_elsewhere = times.reports[units] | ((times.times[units] > 0) & bool(period.month))
        fit[units] = np.where(is_elsewhere, _MAY_FIT, 1)
    named = _in_a_name(text, period.span, reader)
    fit[within] = fit[named] = 1
    return fit, is_usual and bool(within.any()) and not len(named)


def _order(text: str, periods: list[Period], reader: Reader) -> tuple[Order | None, list[Span]]:
    """Return the order in time that the question asks for, and the words that say so."""
    spans = [match.span() for match in _OVER_TIME.finditer(text)]
    is_one_quarter = len(periods) == 1 and periods[0].quarter and not periods[0].limits
    if (change := _CHANGE.search(text)) and not is_one_quarter:
        spans.append((change.start(1), change.end()))
    if spans or len({period.days for period in periods}) > 1:
        return "over time", spans
    for match in () if periods else _LATEST.finditer(text):
        has_capital = match.start() > 0 and match[0].istitle() and not text.istitle()
        if not has_capital and not len(_in_a_name(text, match.span(), reader)):
            return "latest", [match.span()]
    return None, []


def _in_a_name(text: str, span: Span, reader: Reader) -> Rows:
    """Find text units that write these words and the one before them as a name: Audi Q3, Apocalypse Now."""
    before = words(text[: span[0]])[-1:]
    if not before or before[0].lower() in FUNCTION:
        return np.empty(0, np.int64)
    written = [*before, *words(text[slice(*span)])]
    units = reader.unit_terms.holding(terms(" ".join(written)))[:_MOST_READ]
    name = " ".join(word[0].upper() + word[1:] for word in written)
    return np.asarray(units[reader.units["text"].gather(units).str.contains(name, literal=True).to_numpy()])


def _speakers_asked(text: str, reader: Reader) -> tuple[list[str], list[Span]]:
    """Find the speakers whose words the question asks for, by their full names or by one part of them."""
    by_word, spans = _speakers_by_word(reader), word_spans(text)
    written = [text[start:end] for start, end in spans]
    if not by_word or _SPEECH.isdisjoint(map(term, written)):
        return [], []
    found: list[str] = []
    named, start = [], 0
    while start < len(written):
        names, end = by_word.get(fold(written[start]), set()), start + 1
        while end < len(written) and (fewer := names & by_word.get(fold(written[end]), set())):
            names, end = fewer, end + 1
        # "The project" is not the Project Manager, nor is "Mr" anyone.
        if all(map(_is_ordinary, written[start:end])):
            names = {name for name in names if len(words(name)) == end - start}
        if names:
            found += sorted(names)
            named.append((spans[start][0], spans[end - 1][1]))
        start = end
    cues = [span for span, word in zip(spans, written, strict=True) if term(word) in _SPEECH]
    return list(dict.fromkeys(found)), named + cues if found else []


def _is_ordinary(word: str) -> bool:
    return word.lower() in FUNCTION or word.lower() in HONORIFICS or (word.islower() and is_common(word))


@per_reader
def _turns(reader: Reader) -> dict[str, Rows]:
    """The text units in which each speaker has a turn."""
    turns = reader.places.drop_nulls("speaker").group_by("speaker").agg(pl.col("unit"))
    return {name: np.array(rows) for name, rows in turns.iter_rows()}


@per_reader
def _speakers_by_word(reader: Reader) -> dict[str, set[str]]:
    by_word = defaultdict(set)
    for name in _turns(reader):
        for word in words(name):
            by_word[fold(word)].add(name)
    return dict(by_word)


def _documents_named(text: str, reader: Reader) -> tuple[list[int], list[Span]]:
    """Find the rows of the documents that the question names by id or file name, and the words that do."""
    if not (found := list(_IDENTIFIER.finditer(text))):
        return [], []
    keys, rows = _document_names(reader)
    wanted = pl.Series([match[0].lower() for match in found]).hash().to_numpy()
    firsts, ends = np.searchsorted(keys, wanted), np.searchsorted(keys, wanted, "right")
    named = {match.span(): rows[a:b] for match, a, b in zip(found, firsts, ends, strict=True) if a < b}
    return [row for own in named.values() for row in own.tolist()], list(named)


@per_reader
def _document_names(reader: Reader) -> tuple[Rows, Rows]:
    """The sorted hashes of every name of a document, in lower case, and the documents' rows."""
    file = pl.col("path").str.extract(r"([^/]*)$")
    documents = reader.documents.with_row_index("row")
    names = pl.concat(documents.select("row", name=form) for form in (pl.col("id"), pl.col("path"), file))
    keyed = names.drop_nulls().select("row", key=pl.col("name").str.to_lowercase().hash()).sort("key", "row")
    return keyed["key"].to_numpy(), keyed["row"].to_numpy()
