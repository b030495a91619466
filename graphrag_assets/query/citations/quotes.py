"""The parts of a text unit that can be quoted, and the best of them for some words."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cache
from itertools import pairwise

from graphrag_assets.nlp.outline import Block, Place, blocks, place_at, turns
from graphrag_assets.nlp.sentences import Span, sentence_spans
from graphrag_assets.nlp.terms import terms
from graphrag_assets.query.records import Evidence
from graphrag_assets.retrieval.reader import Reader, best

LONGEST_QUOTE, LONGEST_BLOCK = 600, 1500
"""In characters: of prose, and of a quote with its list, table or code."""
_UNITS_SEARCHED, _UNITS_READ, _MOST_SENTENCES = 64, 4, 3
_TYPOGRAPHY = re.compile("[‘“”–—…\xa0]")
_LINE = re.compile(r"\S(?:.*\S)?")


@dataclass(frozen=True)
class Quote:
    unit: int
    start: int
    """Within the text unit."""
    end: int


@dataclass(frozen=True, eq=False)
class Sentence:
    """Or a table's row, or a block of code."""

    quote: Quote
    terms: frozenset[str]
    speaker: str | None
    block: Block


class Quoter:
    def __init__(self, reader: Reader) -> None:
        self._reader = reader
        self._row = cache(lambda unit: reader.units.row(unit, named=True))
        self._sentences: dict[int, list[Sentence]] = {}

    def text(self, quote: Quote) -> str:
        return str(self._row(quote.unit)["text"][quote.start : quote.end])

    def place(self, quote: Quote) -> Place:
        unit = self._row(quote.unit)
        return place_at(unit, unit["start_char"] + quote.start)

    def sentences(self, unit: int) -> list[Sentence]:
        """Each lies within one speaker's turn. Front matter has none."""
        if unit not in self._sentences:
            row = self._row(unit)
            text, offset = row["text"], row["start_char"]
            found = self._sentences[unit] = []
            for turn in turns(row):
                first = turn.start - offset
                for kind, start, end in blocks(text[first : turn.end - offset]):
                    block = Block(kind, first + start, first + end)
                    found += [
                        Sentence(Quote(unit, a, b), _terms(text[a:b]), turn.speaker, block)
                        for a, b in _spans(text, block)
                    ]
        return self._sentences[unit]

    def runs(self, unit: int) -> Iterator[list[Sentence]]:
        """Each sentence alone, and with the next few by its speaker under its heading."""
        sentences = self.sentences(unit)
        for first, opening in enumerate(sentences):
            yield [opening]
            for last in range(first + 1, min(first + _MOST_SENTENCES, len(sentences))):
                closing = sentences[last]
                too_long = closing.quote.end - opening.quote.start > LONGEST_QUOTE
                if too_long or closing.speaker != opening.speaker or closing.block.kind == "heading":
                    break
                yield sentences[first : last + 1]

    def completed(self, quote: Quote) -> Quote:
        """A quote that ends at a colon, with the list, table, code or paragraph that it announces."""
        if not self.text(quote).rstrip("*_").endswith((":", "：")):
            return quote
        sentences, end = self.sentences(quote.unit), quote.end
        speaker = self.place(quote).speaker
        following = [sentence for sentence in sentences if sentence.quote.start >= quote.end]
        for sentence in following:
            is_announced = sentence.block == following[0].block and sentence.block.kind != "heading"
            if not is_announced or sentence.speaker != speaker:
                break
            longest = LONGEST_QUOTE if sentence.block.kind == "paragraph" else LONGEST_BLOCK
            if sentence.quote.end - quote.start <= longest:
                end = sentence.quote.end
        return replace(quote, end=end)

    def with_next_sentence(self, quote: Quote) -> Quote:
        """If its paragraph goes on, and there is room."""
        for last, following in pairwise(self.sentences(quote.unit)):
            goes_on = last.block == following.block and last.block.kind == "paragraph"
            if last.quote.end == quote.end and goes_on and following.quote.end - quote.start <= LONGEST_QUOTE:
                return self.completed(replace(quote, end=following.quote.end))
        return quote

    def with_table(self, quote: Quote) -> Quote:
        """Rows with the rest of their table, if it is short: its header says what they mean."""
        block = next(s.block for s in self.sentences(quote.unit) if s.quote.start == quote.start)
        is_short = block.end - block.start <= LONGEST_QUOTE
        return Quote(quote.unit, block.start, max(block.end, quote.end)) if is_short else quote

    def locate(self, evidence: Evidence, wanted: Mapping[str, float]) -> Quote | None:
        """Where the text says what the evidence does: in the same words if it can, else in the nearest."""
        if evidence.span:
            unit = int(evidence.units[0])
            offset = self._reader.units["start_char"][unit]
            if self._is_quotable(quote := Quote(unit, evidence.span[0] - offset, evidence.span[1] - offset)):
                return self.completed(quote)
        said = [evidence.says[start:end] for start, end in sentence_spans(evidence.says)] or [""]
        closest = max(said, key=lambda sentence: weight_of(frozenset(terms(sentence)), wanted))
        whole = [evidence.says] if len(said) > 1 and len(evidence.says) <= LONGEST_QUOTE else []
        for words in (*whole, closest):
            if found := self._verbatim(evidence, words):
                return self.completed(found)
        own = self._weights(evidence.says, 0.3) | self._weights(closest, 0.6)
        return self.best_sentences(evidence, {t: own.get(t, 0) + wanted.get(t, 0) for t in {**own, **wanted}})

    def best_sentences(self, evidence: Evidence, wanted: Mapping[str, float]) -> Quote | None:
        units = evidence.units
        if len(units) > _UNITS_READ:
            units = units[best(self._reader.unit_terms.scores(wanted)[units], _UNITS_READ)]

        def score(run: list[Sentence]) -> float:
            # A further sentence must earn its place, and a heading alone proves nothing.
            held = frozenset().union(*(sentence.terms for sentence in run))
            return (weight_of(held, wanted) + 0.01) * 0.7 ** len(run) * min(1, (1 + len(held)) / 5)

        run = max((run for unit in units.tolist() for run in self.runs(unit)), key=score, default=None)
        return self.completed(joined(run)) if run else None

    def _verbatim(self, evidence: Evidence, words: str) -> Quote | None:
        if not 20 <= len(words) <= LONGEST_QUOTE:
            return None
        pattern = re.compile(r"\s+".join(map(re.escape, words.split())))
        scores = self._reader.unit_terms.scores(terms(words))[evidence.units]
        for unit in evidence.units[best(scores, _UNITS_SEARCHED)].tolist():
            match = pattern.search(self._reader.units["text"][unit])
            if match and self._is_quotable(quote := Quote(unit, *match.span())):
                return quote
        return None

    def _is_quotable(self, quote: Quote) -> bool:
        """It is one speaker's, and does not begin in front matter."""
        touched = [s for s in self.sentences(quote.unit) if overlap(s.quote, quote)]
        return len({s.speaker for s in touched}) == 1 and touched[0].quote.start <= quote.start

    def _weights(self, text: str, factor: float) -> dict[str, float]:
        return {term: factor * rarity for term, rarity in self._reader.unit_terms.rarity(terms(text)).items()}


def joined(run: list[Sentence]) -> Quote:
    return Quote(run[0].quote.unit, run[0].quote.start, run[-1].quote.end)


def overlap(one: Quote, other: Quote) -> bool:
    return one.unit == other.unit and one.start < other.end and other.start < one.end


def weight_of(held: frozenset[str], wanted: Mapping[str, float]) -> float:
    return sum(weight for term, weight in wanted.items() if term in held)


def _terms(sentence: str) -> frozenset[str]:
    """Curly quotes alone would keep a sentence from the much quicker path for ASCII."""
    return frozenset(terms(_TYPOGRAPHY.sub(" ", sentence.replace("’", "'"))))


def _spans(text: str, block: Block) -> list[Span]:
    kind, start, end = block
    if kind == "front_matter":
        return []
    if kind == "code" and end - start <= LONGEST_BLOCK:
        return [(start, end)]
    if kind in ("code", "table"):
        spans = [line.span() for line in _LINE.finditer(text, start, end)]
    else:
        spans = [(start + first, start + last) for first, last in sentence_spans(text[start:end])]
    return [piece for span in spans for piece in _pieces(text, span)]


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
