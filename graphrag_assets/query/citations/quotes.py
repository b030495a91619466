"""From a record to the sentences of a document that bear out what it was cited for."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from graphrag_assets.query.records import Evidence, Record
from graphrag_assets.search.reader import Reader, best
from graphrag_assets.text.sentences import Span, sentence_spans
from graphrag_assets.text.terms import terms

LONGEST_QUOTE = 600
_UNITS_SEARCHED, _UNITS_READ, _MOST_SENTENCES = 64, 4, 3
_EVIDENCE_TRIED, _NEARLY = 3, 0.8


@dataclass(frozen=True)
class Quote:
    unit: int
    start: int
    """Within the text unit."""
    end: int


@dataclass(frozen=True)
class Sentence:
    quote: Quote
    terms: frozenset[str]


class Quoter:
    def __init__(self, reader: Reader) -> None:
        self._reader = reader
        self._sentences: dict[int, list[Sentence]] = {}

    def text(self, quote: Quote) -> str:
        return str(self._reader.units["text"][quote.unit][quote.start : quote.end])

    def sentences(self, unit: int) -> list[Sentence]:
        if unit not in self._sentences:
            text = self._reader.units["text"][unit]
            spans = [piece for span in sentence_spans(text) for piece in _pieces(text, span)]
            self._sentences[unit] = [
                Sentence(Quote(unit, start, end), frozenset(terms(text[start:end]))) for start, end in spans
            ]
        return self._sentences[unit]

    def support(self, record: Record, statement: str, question: str) -> Quote | None:
        """The best evidence of a record for a statement. The question only breaks ties."""
        wanted = self._weights(question, 0.1)
        if record.kind == "point":
            wanted |= self._weights(record.text, 0.5)
        wanted |= self._weights(statement, 1)

        def match(text: str) -> float:
            return weight_of(frozenset(terms(text)), wanted)

        # A finding lists only some of its passages, so the quotes decide between those that say it best.
        told = sorted((e for e in record.evidence if e.says), key=lambda e: -match(e.says))
        nearest = [e for e in told[:_EVIDENCE_TRIED] if match(e.says) >= _NEARLY * match(told[0].says)]
        quotes = [self.best_sentences(e, wanted) for e in record.evidence if not e.says]
        quotes += [self.locate(evidence, wanted) for evidence in nearest]
        return max(filter(None, quotes), key=lambda quote: match(self.text(quote)), default=None)

    def locate(self, evidence: Evidence, wanted: Mapping[str, float]) -> Quote | None:
        """Where the text says what the evidence does: in the same words if it can, else in the nearest."""
        if evidence.span:
            unit = int(evidence.units[0])
            offset = self._reader.units["start_char"][unit]
            return Quote(unit, evidence.span[0] - offset, evidence.span[1] - offset)
        said = [evidence.says[start:end] for start, end in sentence_spans(evidence.says)] or [""]
        closest = max(said, key=lambda sentence: weight_of(frozenset(terms(sentence)), wanted))
        whole = [evidence.says] if len(said) > 1 and len(evidence.says) <= LONGEST_QUOTE else []
        for words in (*whole, closest):
            if quote := self._verbatim(evidence, words):
                return quote
        own = self._weights(evidence.says, 0.3) | self._weights(closest, 0.6)
        return self.best_sentences(evidence, {t: own.get(t, 0) + wanted.get(t, 0) for t in {**own, **wanted}})

    def _verbatim(self, evidence: Evidence, words: str) -> Quote | None:
        if not 20 <= len(words) <= LONGEST_QUOTE:
            return None
        pattern = re.compile(r"\s+".join(map(re.escape, words.split())))
        scores = self._reader.unit_terms.scores(terms(words))[evidence.units]
        for unit in evidence.units[best(scores, _UNITS_SEARCHED)].tolist():
            if match := pattern.search(self._reader.units["text"][unit]):
                return Quote(unit, *match.span())
        return None

    def best_sentences(self, evidence: Evidence, wanted: Mapping[str, float]) -> Quote | None:
        units = evidence.units
        if len(units) > _UNITS_READ:
            units = units[best(self._reader.unit_terms.scores(wanted)[units], _UNITS_READ)]
        runs = [
            sentences[first : first + length]
            for sentences in map(self.sentences, units.tolist())
            for length in range(1, _MOST_SENTENCES + 1)
            for first in range(len(sentences) - length + 1)
            if sentences[first + length - 1].quote.end - sentences[first].quote.start <= LONGEST_QUOTE
        ]

        def merit(run: list[Sentence]) -> float:
            # A further sentence must earn its place, and a heading alone proves nothing.
            held = frozenset().union(*(sentence.terms for sentence in run))
            return (weight_of(held, wanted) + 0.01) * 0.7 ** len(run) * min(1, (1 + len(held)) / 5)

        if not runs:
            return None
        run = max(runs, key=merit)
        return Quote(run[0].quote.unit, run[0].quote.start, run[-1].quote.end)

    def _weights(self, text: str, factor: float) -> dict[str, float]:
        return {term: factor * rarity for term, rarity in self._reader.unit_terms.rarity(terms(text)).items()}


def weight_of(held: frozenset[str], wanted: Mapping[str, float]) -> float:
    return sum(weight for term, weight in wanted.items() if term in held)


def _pieces(text: str, span: Span) -> list[Span]:
    """A transcript without full stops is one long sentence: cut it between words."""
    start, end = span
    pieces = []
    while end - start > LONGEST_QUOTE:
        half = start + LONGEST_QUOTE // 2
        space = text.find(" ", half, half + 60)
        pieces.append((start, half if space < 0 else space))
        start = half if space < 0 else space + 1
    return [*pieces, (start, end)]
