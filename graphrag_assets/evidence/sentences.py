"""The sentences of a text unit, which are what a model points at and what a citation quotes."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

from graphrag_assets.nlp.outline import Block, Unit, blocks, turns
from graphrag_assets.nlp.sentences import Span, sentence_spans

LONGEST_SENTENCE = 600
"""In characters. A transcript without full stops is cut into pieces of at most this length."""
LONGEST_QUOTE = 1500
"""In characters: of several sentences together, or of a block of code."""
_LAYOUT = "-=:.~*_|+# \t\n"
"""The characters of an underline or of the line below a table's header. Alone, they are no sentence."""
_LINE = re.compile(r"\S(?:.*\S)?")
_LOOKS_LIKE_A_MARK = re.compile(r"<(?=\d+>)|[\[(【](?=\s?cite[:： ]+<?\d)", re.IGNORECASE)


@dataclass(frozen=True)
class Sentence:
    """Or a table's row, or a block of code. Offsets are within the text unit."""

    start: int
    end: int
    block: Block
    speaker: str | None


def sentences_of(unit: Unit) -> list[Sentence]:
    """Each lies within one speaker's turn. Headings count only in a text unit that has nothing else."""
    text, offset, found = unit["text"], unit["start_char"], []
    whole = [block for block in blocks(text) if block.kind != "front_matter" or offset > 0]
    for turn in turns(unit):
        for kind, start, end in whole:
            start, end = max(start, turn.start - offset), min(end, turn.end - offset)
            if start < end:
                block = Block(kind, start, end)
                found += [Sentence(*span, block, turn.speaker) for span in _spans(text, block)]
    return [sentence for sentence in found if sentence.block.kind != "heading"] or found


def numbered(text: str, sentences: Sequence[Sentence], start: int = 0, end: int | None = None) -> str:
    """The text from `start` to `end`, with its layout, and a number such as `<3>` before each sentence."""
    pieces, end = [], len(text) if end is None else end
    for number, sentence in enumerate(sentences, 1):
        if start <= sentence.start < end:
            pieces += [defused(text[start : sentence.start]), f"<{number}>"]
            start = sentence.start
    return "".join([*pieces, defused(text[start:end])])


def with_numbers(text: str, starts: Sequence[int]) -> str:
    """The text as written, with a number such as `<3>` at each of some offsets."""
    first, *pieces = (defused(text[start:end]) for start, end in pairwise([0, *starts, len(text)]))
    return first + "".join(f"<{number}>{piece}" for number, piece in enumerate(pieces, 1))


def defused(text: str) -> str:
    """As written, but for a space that breaks whatever would pass for a sentence's number or a citation."""
    return _LOOKS_LIKE_A_MARK.sub(r"\g<0> ", text)


def _spans(text: str, block: Block) -> list[Span]:
    kind, start, end = block
    if kind == "code" and end - start <= LONGEST_QUOTE:
        return [(start, end)]
    if kind in ("code", "table"):
        spans = [line.span() for line in _LINE.finditer(text, start, end)]
    else:
        spans = [(start + first, start + last) for first, last in sentence_spans(text[start:end])]
    return [piece for span in spans if text[slice(*span)].strip(_LAYOUT) for piece in _cut(text, *span)]


def _cut(text: str, start: int, end: int) -> list[Span]:
    if end - start <= LONGEST_QUOTE and text[end - 1] in ".。":
        # Half of a long sentence of law may lack its condition.
        return [(start, end)]
    pieces = []
    while end - start > LONGEST_SENTENCE:
        half = start + LONGEST_SENTENCE // 2
        space = text.find(" ", half, half + 60)
        pieces.append((start, half if space < 0 else space))
        start = half if space < 0 else space + 1
    return [*pieces, (start, end)]
