"""What a chunk is made of: sentences, and longer spans that are better left whole."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from graphrag_assets.ingest.structure.outline import Outline
from graphrag_assets.nlp.blocks import Block, list_items, table_header
from graphrag_assets.nlp.sentences import Span, sentence_spans

_LINE = re.compile(r"\S(?:.*\S)?")
_BY_LINE = ("code", "table", "front_matter")


class Uncut(NamedTuple):
    start: int
    end: int
    is_sentence: bool


def uncut_spans(text: str, outline: Outline, count: Callable[[int, int], int], size: int) -> list[Uncut]:
    """In order, and covering all but blanks. For plain prose these are its sentences.

    `count` gives the tokens between two offsets, and no span is joined past `size` of them.
    """
    spans = list(_smallest(text, outline))
    starts = [span.start for span in spans]
    joined = bytearray(len(spans) + 1)  # Each to the one before it
    counted: dict[Span, int] = {}
    for start, end in _bonds(text, outline):
        first = joined.rindex(False, 0, max(1, bisect_right(starts, start)))
        last = joined.index(False, bisect_left(starts, end)) - 1
        if (second := joined.find(False, first + 1, last + 1)) < 0:
            continue
        # A run of headings grows by one at a time, and to count it all each time would be quadratic.
        rest = counted.get((second, last))
        if rest is None or (tokens := count(starts[first], starts[second]) + rest) > size:
            tokens = count(starts[first], spans[last].end)
        if tokens <= size:
            joined[first + 1 : last + 1] = [True] * (last - first)
            counted[first, last] = tokens
    firsts = [position for position in range(len(spans)) if not joined[position]]
    return [
        spans[first] if after == first + 1 else Uncut(starts[first], spans[after - 1].end, False)
        for first, after in pairwise([*firsts, len(spans)])
    ]


def _smallest(text: str, outline: Outline) -> Iterator[Uncut]:
    """Sentences, and the lines of code and tables. None runs into a heading, a list's item or a turn."""
    by_line = {block.start for block in outline.blocks if block.kind in _BY_LINE}
    edges = {0, len(text), *(label.start for label in outline.labels)}
    edges |= {edge for heading in outline.headings for edge in (heading.start, heading.end)}
    for block in outline.blocks:
        if block.kind != "paragraph":
            edges |= {block.start, block.end}
        if block.kind == "list":
            edges |= {start for start, _ in list_items(text, block)}
    for start, end in pairwise(sorted(edges)):
        if start in by_line:
            yield from (Uncut(*line.span(), False) for line in _LINE.finditer(text, start, end))
        else:
            yield from (
                Uncut(start + first, start + last, True) for first, last in sentence_spans(text[start:end])
            )


def _bonds(text: str, outline: Outline) -> Iterator[Span]:
    """The spans to keep whole if they fit. Where two overlap and do not fit together, the first wins."""
    for before, block in zip([None, *outline.blocks], outline.blocks, strict=False):
        if block.kind in ("paragraph", "heading"):
            continue
        parts = _parts(text, block)
        yield from parts
        is_introduced = before and (before.kind == "paragraph" or text[before.end - 1] in ":：")
        introduction = before.end - 1 if before and is_introduced else block.start
        # A list that is parted from its introduction means little. Code and tables stand alone.
        if block.kind == "list":
            yield introduction, parts[0][1]
        yield block.start, block.end
        yield introduction, parts[0][1]
    # From the last, so that of several headings in a row the innermost is the surest to stay with its text.
    leads = [(heading.start, heading.end) for heading in outline.headings]
    leads += [(label.start, label.end) for label in outline.labels]
    for start, end in sorted(leads, reverse=True):
        following = _LINE.search(text, end, end + 100)
        yield start, following.start() + 1 if following else end


def _parts(text: str, block: Block) -> Sequence[Span]:
    """A list's items, or a table's header with its first row."""
    if block.kind == "list":
        return list_items(text, block)
    lines = _LINE.finditer(text, block.start, block.end)
    count = 3 if block.kind == "table" and table_header(text, block) else 2
    return [(block.start, max(line.end() for _, line in zip(range(count), lines, strict=False)))]
