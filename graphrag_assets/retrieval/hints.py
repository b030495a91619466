"""What a question says of where to look: its periods, documents and speakers."""

import re
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from graphrag_assets.nlp.sentences import Span
from graphrag_assets.nlp.terms import terms
from graphrag_assets.retrieval.derived import Mask
from graphrag_assets.retrieval.named_documents import documents_named
from graphrag_assets.retrieval.periods import Period, periods_asked
from graphrag_assets.retrieval.reader import Reader, Scores
from graphrag_assets.retrieval.speakers import speakers
from graphrag_assets.retrieval.timeline import timeline

Order = Literal["over time", "latest"]
_STEP = r"(?:time|years?|quarters?|months?|periods?|calls|reports|meetings|versions)"
# "Paid over five years" and "twenty days each year" ask about no change.
_OVER_TIME = re.compile(
    rf"\b(?:(?<!year.)(?<!quarter.)(?:over|across|throughout) "
    rf"(?:(?:the|all|these) (?:\w+ ){{0,2}}?)?{_STEP}"
    r"|(?:each|every|by) quarter|(?:in|for) each (?:year|month)"
    rf"|(?:from )?(?:year|quarter|month) (?:to|by) {_STEP}"
    r"|im laufe der (?:zeit|jahre)|über die (?:zeit|jahre))\b",
    re.IGNORECASE,
)
_CHANGES = re.compile(
    r"\bhow (?:did|has|have)\b.*?\b(?P<verb>chang|evolv|develop|trend|shift|progress)(?:e|ed)?\b"
    r"|\bthe (?P<noun>trend|evolution|trajectory)\b",
    re.IGNORECASE,
)
_LATEST = re.compile(
    r"\b(?:(?:right )?now|nowadays|currently|current|today|at present|these days|most recently"
    r"|(?:latest|newest|most recent)(?P<period> (?:quarter|call|report))?"
    r"|jetzt|derzeit|zurzeit|aktuell(?:e[nmrs]?)?|heute)\b",
    re.IGNORECASE,
)
_OCCASION = re.compile(r"(?: (?:earnings|conference|quarterly))*(?: (?:call|transcript|report)s?\b)?", re.I)
_ELSEWHERE = 0.6
"""What a text unit outside the scope loses, on the scale of a signal: it must match far better to lead."""


@dataclass(frozen=True, eq=False)
class Hints:
    subject: str
    """The question without the words that only say where to look."""
    periods: tuple[str, ...] = ()
    """As the question writes them."""
    in_period: Mask | None = None
    in_document: Mask | None = None
    speakers: tuple[str, ...] = ()
    in_turns: Mask | None = None
    order: Order | None = None
    implied: frozenset[str] = frozenset()
    """Terms that are still searched for, but that an answer need not hold: a date, or a title."""

    @property
    def masks(self) -> list[Mask]:
        return [m for m in (self.in_period, self.in_document, self.in_turns) if m is not None and m.any()]

    def penalty(self, count: int) -> Scores:
        return np.asarray(sum((_ELSEWHERE * ~mask for mask in self.masks), np.zeros(count)))

    def spoken_by(self, names: list[str], reader: Reader) -> "Hints":
        """Those of them that the question itself names, if it names any."""
        names = [name for name in names if name in self.speakers] or names
        return replace(self, speakers=tuple(names), in_turns=speakers(reader).turns_of(names))


def read_hints(text: str, reader: Reader) -> Hints:
    names, spent = speakers(reader).asked_for(text)
    scope = Hints(text).spoken_by(names, reader) if names else Hints(text)
    documents, titles = documents_named(_without(text, spent), reader)
    if documents:
        scope = replace(scope, in_document=np.isin(reader.unit_documents, documents))
    implied = list(titles)
    if timeline(reader).times.any():
        scope, unsearched, dates = _in_time(scope, _without(text, spent + titles), reader)
        spent, implied = spent + unsearched, implied + dates
    return replace(
        scope,
        subject=" ".join(_without(text, spent).split()) if spent else text,
        implied=frozenset(key for start, end in implied for key in terms(text[start:end])),
    )


def _in_time(scope: Hints, text: str, reader: Reader) -> tuple[Hints, list[Span], list[Span]]:
    """With its periods and order; then the words not to search for, and those that are implied."""
    times, periods = timeline(reader), periods_asked(text)
    spent: list[Span] = []
    implied: list[Span] = []
    masks = []
    for period in periods:
        within, occasion = times.within(period), _OCCASION.match(text, period.span[1])
        span = (period.span[0], occasion.end() if occasion else period.span[1])
        # Every report speaks of other quarters, so there the words would lead away from the right one.
        if period.is_reporting and ((within & times.reports).any() or times.reports.mean() > 0.5):
            spent.append(span)
        else:
            implied += [span] if within.any() else []
            within = within | _speaking_of(text, period, reader)
        masks.append(within)
    if masks:
        # A document of no known time may well be of the period, unless reports on periods are the rule.
        in_period = np.any(masks, axis=0)
        in_period |= (times.times == 0) & (in_period.any() and not spent)
        scope = replace(scope, periods=tuple(text[slice(*p.span)] for p in periods), in_period=in_period)
    if not times.has_several:
        return scope, spent, implied
    steps, change, latest = _OVER_TIME.search(text), _CHANGES.search(text), _LATEST.search(text)
    is_one_period = len(periods) == 1 and not periods[0].limits
    if (
        steps
        or len({period.days for period in periods}) > 1
        or (change and not (is_one_period and periods[0].quarter))
    ):
        spent += [steps.span()] if steps else []
        if change:
            start = change.start(change.lastindex or 0)
            spent.append((start, change.end()))
        scope = replace(scope, order="over time")
    elif latest and not periods:
        (implied if latest[0].lower() == "current" else spent).append(latest.span())
        is_last = latest["period"] and times.reports.mean() > 0.5
        scope = (
            replace(scope, periods=(latest[0],), in_period=times.times == times.times.max())
            if is_last
            else replace(scope, order="latest")
        )
    return scope, spent, implied


def _speaking_of(text: str, period: Period, reader: Reader) -> Mask:
    """The text units that hold a period's words, whenever they were written. Annual reports all do."""
    owners = reader.unit_terms.find(dict.fromkeys(terms(text[slice(*period.span)])))
    held = np.zeros(len(reader.unit_documents), np.int64)
    for owner in owners.tolist():
        held[reader.unit_terms.lists[owner][0]] += 1
    return np.asarray((held == len(owners)) & ~timeline(reader).annual)


def _without(text: str, spans: list[Span]) -> str:
    """With blanks in their place, so that offsets hold."""
    for start, end in spans:
        text = text[:start] + " " * (end - start) + text[end:]
    return text
