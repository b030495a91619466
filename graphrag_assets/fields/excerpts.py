"""What the model is shown of a document: all of it, or its opening and each field's best passages."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, pairwise
from typing import NamedTuple

from graphrag_assets.evidence.sentences import LONGEST_QUOTE, sentences_of, with_numbers
from graphrag_assets.nlp.sentences import Span
from graphrag_assets.nlp.terms import terms
from graphrag_assets.nlp.tokens import TokenCounter
from graphrag_assets.settings import DocumentField

# About a clause or a paragraph.
_PASSAGE_TOKENS = 120
# Of a call's text. The opening has the parties, the dates and the definitions.
_OPENING_SHARE = 1 / 8
# Of a call's text, what each of its fields is sure of. So three fields can always share a call.
_FIELD_SHARE = 1 / 4
# A clause goes on after the passage that has its heading, and a list after its first line.
_NEIGHBOUR_WEIGHT = 0.3
# How soon more uses of a term stop counting, as in BM25.
_SATURATION = 1.2
# With more, a model begins to skip some, and a bad reply takes many with it.
_FIELDS_IN_A_CALL = 20
_GAP = "\n[…]\n"
_LINE = re.compile(rf"\S(?:.{{0,{LONGEST_QUOTE}}}\S)?")


class _Passage(NamedTuple):
    start: int
    end: int
    sentences: list[Span]
    tokens: int


@dataclass(frozen=True)
class Excerpt:
    """What one call is shown, and the fields that it is asked for."""

    fields: Sequence[str]
    text: str
    """With a number before each sentence, from 1."""
    sentences: Sequence[Span]
    """By offsets in the document."""
    share: float
    """Of the document's characters. It is 1 only if nothing is left out."""


class Document:
    def __init__(self, text: str) -> None:
        self._text, self._passages = text, _passages(text)
        self.tokens = sum(passage.tokens for passage in self._passages)

    def excerpts(self, fields: Mapping[str, DocumentField], tokens: int) -> list[Excerpt]:
        """The calls for these fields, each with about so many tokens of the text at most."""
        names, everything = sorted(fields), range(len(self._passages))
        if self.tokens <= tokens:
            starts = range(0, len(names), _FIELDS_IN_A_CALL)
            return [self._excerpt(names[start : start + _FIELDS_IN_A_CALL], everything) for start in starts]
        rankings = {name: self._ranked(name, fields[name]) for name in names}
        opening = self._first(everything, tokens * _OPENING_SHARE)
        calls: list[tuple[list[str], set[int]]] = []
        for name in names:
            needed = opening | self._first(rankings[name], tokens * _FIELD_SHARE)
            for asked, shown in calls:
                if len(asked) < _FIELDS_IN_A_CALL and self._size(shown | needed) <= tokens:
                    asked.append(name)
                    shown |= needed
                    break
            else:
                calls.append(([name], needed))
        for asked, shown in calls:
            # The fields take turns to fill what room is left.
            by_turns = dict.fromkeys(chain.from_iterable(zip(*map(rankings.__getitem__, asked), strict=True)))
            shown |= self._first((one for one in by_turns if one not in shown), tokens - self._size(shown))
        return [self._excerpt(asked, sorted(shown)) for asked, shown in calls]

    def _ranked(self, name: str, field: DocumentField) -> list[int]:
        """By the words that they share with the field. Of equals, those nearest either end come first."""
        count = len(self._passages)
        own = [0.0] * count
        for term in sorted(set(terms(" ".join([name.replace("_", " "), field.description, *field.choices])))):
            uses = self._uses.get(term, {})
            rarity = math.log((count + 1) / (len(uses) + 0.5))
            for position, times in uses.items():
                own[position] += rarity * times / (times + _SATURATION)
        scores = [own[at] + _NEIGHBOUR_WEIGHT * max(own[max(at - 1, 0) : at + 2]) for at in range(count)]
        return sorted(range(count), key=lambda at: (-scores[at], min(at, count - 1 - at)))

    @cached_property
    def _uses(self) -> dict[str, dict[int, int]]:
        """By term and passage."""
        uses: dict[str, dict[int, int]] = {}
        for position, passage in enumerate(self._passages):
            for term, times in Counter(terms(self._text[passage.start : passage.end])).items():
                uses.setdefault(term, {})[position] = times
        return uses

    def _first(self, positions: Iterable[int], tokens: float) -> set[int]:
        """Until they have so many tokens."""
        taken = set()
        for position in positions:
            if tokens <= 0:
                break
            taken.add(position)
            tokens -= self._passages[position].tokens
        return taken

    def _size(self, positions: Iterable[int]) -> int:
        return sum(self._passages[position].tokens for position in positions)

    def _excerpt(self, fields: Sequence[str], positions: Iterable[int]) -> Excerpt:
        shown, starts, reached = "", list[int](), 0
        passages = [self._passages[position] for position in positions]
        for start, end, sentences, _ in passages:
            shown += _GAP if start > reached else ""
            starts += [len(shown) + first - start for first, _ in sentences]
            shown, reached = shown + self._text[start:end], end
        shown += _GAP if reached < len(self._text) else ""
        share = sum(passage.end - passage.start for passage in passages) / len(self._text) if passages else 1
        spans = [span for passage in passages for span in passage.sentences]
        return Excerpt(fields, with_numbers(shown, starts), spans, math.floor(share * 10_000) / 10_000)


def _passages(text: str) -> list[_Passage]:
    """Runs of whole sentences, which together are all of the text. None if it has no sentence."""
    # Always the estimate, so that what is read does not depend on the machine or the model.
    counter, spans = TokenCounter(), _sentences(text)
    passages: list[_Passage] = []
    start, tokens, sentences = 0, 0, list[Span]()
    for span, (end, _) in pairwise([*spans, (len(text), len(text))]):
        # Its number is sent too.
        tokens += counter.count(f"<1>{text[span[0] : end]}")
        sentences.append(span)
        if tokens >= _PASSAGE_TOKENS or end == len(text):
            passages.append(_Passage(start, end, sentences, tokens))
            start, tokens, sentences = end, 0, []
    return passages


def _sentences(text: str) -> list[Span]:
    """With the lines of headings and front matter, which a citation would skip and which may hold a value."""
    spans = [(sentence.start, sentence.end) for sentence in sentences_of({"text": text, "start_char": 0})]
    between = ((end, start) for (_, end), (start, _) in pairwise([(0, 0), *spans, (len(text), 0)]))
    lines = (line for start, end in between for line in _LINE.finditer(text, start, end))
    return sorted([*spans, *(line.span() for line in lines if any(map(str.isalnum, line[0])))])
