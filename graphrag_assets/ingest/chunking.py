"""Documents to text units, cut where the text itself decides, so that an edit moves only nearby cuts.

A chunk is made of sentences, and of longer spans, such as lists, that are better left whole.
"""

import re
import zlib
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import polars as pl
import regex

from graphrag_assets.context.context import Context
from graphrag_assets.ingest.structure.dated_sections import dated_sections
from graphrag_assets.ingest.structure.front_matter import stored_front_matter
from graphrag_assets.ingest.structure.outline import Outline, placed
from graphrag_assets.nlp.outline import Block, list_items, table_header
from graphrag_assets.nlp.sentences import Span, sentence_spans
from graphrag_assets.nlp.tokens import TokenCounter
from graphrag_assets.tables import TEXT_UNITS, content_id

_CUT = ("id", "document_id", "text", "start_char", "end_char", "n_tokens")
# A cut that outranks all others within so many chunks is always made. No edit reaches past the next two.
_ANCHOR_REACH = 4
_FINER = (regex.compile(r"\S+"), regex.compile(r"\X{1,12}"), regex.compile(r"\X"), regex.compile(r"(?s)."))
# So wide a blank ends a chunk, and no overlap reaches across it.
_WIDE_BLANK = re.compile(r"\s(?<!\s\s)\s{1000,}")
_WORD, _SENTENCE, _LINE, _PARAGRAPH, _TURN, _SECTION = range(6)
# How full a chunk must be to end at a boundary. It is worth some room to end with a turn or a section.
_FULL, _FULL_AT = 0.85, {_TURN: 0.75, _SECTION: 0.55}

_TEXT_LINE = re.compile(r"\S(?:.*\S)?")
_BY_LINE = ("code", "table", "front_matter")


class _Piece(NamedTuple):
    start: int
    end: int
    tokens: int
    rank: tuple[int, int]
    """How good a cut after it would be: the kind of boundary, then a hash to choose among equals."""


def chunk_documents(documents: pl.DataFrame, context: Context) -> pl.DataFrame:
    size, overlap = context.settings.unit_size, context.settings.unit_overlap
    done = context.unchanged(documents, "document_id")
    # Every document is placed, since that is where its dates are checked.
    units = placed(split_documents(done.rest(documents), size, overlap, context.counter), documents, context)
    return pl.concat([done.rows, units]).sort("document_id", maintain_order=True) if done else units


def split_documents(documents: pl.DataFrame, size: int, overlap: int, counter: TokenCounter) -> pl.DataFrame:
    rows = []
    for document in documents.iter_rows(named=True):
        document_id, text, seen = document["id"], document["text"], Counter[str]()
        for offset, stop in _stretches(document):
            for start, end, tokens in split_text(text[offset:stop], size, overlap, counter):
                chunk = text[offset + start : offset + end]
                seen[chunk] += 1
                unit_id = content_id(document_id, chunk, seen[chunk])
                rows.append((unit_id, document_id, chunk, offset + start, offset + end, tokens))
    return pl.DataFrame(rows, schema={name: TEXT_UNITS.schema[name] for name in _CUT}, orient="row")


def _stretches(document: Mapping[str, Any]) -> list[Span]:
    """Those that are chunked, each by itself: the long texts of front matter, and each date's sections."""
    text, front = document["text"], stored_front_matter(document)
    # A document needs a text unit to be found by.
    if front and not (front.long_texts or text[front.end :].strip()):
        front = None
    body, fields = (front.end, front.long_texts) if front else (0, [])
    edges = {edge for start, end, _ in dated_sections(text) for edge in (start, end) if edge > body}
    return [*((start, end) for start, end, _ in fields), *pairwise(sorted({body, *edges, len(text)}))]


def split_text(text: str, size: int, overlap: int, counter: TokenCounter) -> Iterator[tuple[int, int, int]]:
    """The start, end and tokens of each chunk."""
    body = text.strip()
    if len(body) < 16 * size and (tokens := counter.count(body)) <= size:
        if body:
            yield len(text) - len(text.lstrip()), len(text.rstrip()), tokens
        return
    edges = [0, *(edge for blank in _WIDE_BLANK.finditer(text) for edge in blank.span()), len(text)]
    for offset, stop in zip(edges[::2], edges[1::2], strict=True):
        for start, end, tokens in _chunks(text[offset:stop], size, overlap, counter):
            yield offset + start, offset + end, tokens


def _chunks(text: str, size: int, overlap: int, counter: TokenCounter) -> Iterator[tuple[int, int, int]]:
    pieces = _pieces(text, size, overlap, counter)

    def count(lead: int, cut: int) -> int:
        return counter.count(text[pieces[lead].start : pieces[cut - 1].end])

    before = [0, *accumulate(piece.tokens for piece in pieces)]
    for first, last in pairwise([0, *_anchors(pieces, before, size), len(pieces)]):
        while first < last:
            opens_section = first and pieces[first - 1].rank[0] == _SECTION
            lead = first if opens_section else bisect_left(before, before[first] - overlap)
            cut = _best_cut(pieces, before, first, last, before[lead] + size, size)
            if (tokens := count(lead, cut)) > size:
                lead, cut = _narrowed(lead, first, cut, lambda span: count(*span) <= size)
                tokens = count(lead, cut)
            yield pieces[lead].start, pieces[cut - 1].end, tokens
            first = cut


def _narrowed(lead: int, first: int, cut: int, fits: Callable[[Span], bool]) -> Span:
    """Pieces count for more together, with the blanks between them. The overlap gives way first."""
    spans = [(start, cut) for start in range(lead, first)] + [(first, end) for end in range(cut, first, -1)]
    return spans[bisect_left(spans, True, hi=len(spans) - 1, key=fits)]


def _best_cut(pieces: list[_Piece], before: list[int], first: int, last: int, limit: int, size: int) -> int:
    if before[last] <= limit:
        return last
    limit = min(limit, before[last] - size // 4)  # Leave no scrap for the last chunk.
    latest = max(first + 1, bisect_right(before, limit) - 1)

    def earliest(full: float) -> int:
        return min(latest, max(first + 1, bisect_left(before, limit - size * (1 - full))))

    usual, early = earliest(_FULL), {kind: earliest(full) for kind, full in _FULL_AT.items()}
    cuts = range(latest, min(early.values()) - 1, -1)
    allowed = (cut for cut in cuts if cut >= early.get(pieces[cut - 1].rank[0], usual))
    return max(allowed, key=lambda cut: pieces[cut - 1].rank)


def _anchors(pieces: list[_Piece], before: list[int], size: int) -> Iterator[int]:
    reach = _ANCHOR_REACH * size
    for cut in range(1, len(pieces)):
        if size <= before[cut] <= before[-1] - size:
            rank = pieces[cut - 1].rank
            low, high = (
                max(1, bisect_left(before, before[cut] - reach)),
                bisect_right(before, before[cut] + reach),
            )
            nearest_first = (range(cut - 1, low - 1, -1), range(cut + 1, high))
            if all(pieces[other - 1].rank < rank for side in nearest_first for other in side):
                yield cut


def _pieces(text: str, size: int, overlap: int, counter: TokenCounter) -> list[_Piece]:
    """Sentences and blocks, and the words or characters of those that are too long."""
    outline = Outline.of(text)

    @cache
    def count(start: int, end: int) -> int:
        return counter.count(text[start:end]) if end - start <= 16 * size else size + 1

    spans = uncut_spans(text, outline, count, size)
    openings = {label.start: _TURN for label in outline.labels}
    openings |= {heading.start: _SECTION for heading in outline.headings}
    # These belong with what follows them.
    leads = {label.end for label in outline.labels} | {heading.end for heading in outline.headings}
    pieces: list[_Piece] = []
    nexts = [*(span.start for span in spans[1:]), len(text)]
    for (first, last, is_sentence), following in zip(spans, nexts, strict=False):
        gap = (_SENTENCE, _LINE, _PARAGRAPH)[min(2, text.count("\n", last, following))]
        parts = _within(text, (first, last), size - overlap, counter, 0)
        if not is_sentence and count(first, last) <= size:  # The overlap gives way to it.
            parts = iter([(first, last, count(first, last))])
        for start, end, tokens in parts:
            kind = openings.get(following, gap) if end == last and end not in leads else _WORD
            mark = zlib.crc32(text[max(0, end - 48) : end].encode(errors="replace"))
            pieces.append(_Piece(start, end, tokens, (kind, mark)))
    return pieces


def _within(
    text: str, span: Span, most: int, counter: TokenCounter, depth: int
) -> Iterator[tuple[int, int, int]]:
    start, end = span
    # The blank before it counts too. Tokenizers crawl on a very long word, so that is never counted.
    lead = start - 1 if start and text[start - 1].isspace() else start
    tokens = counter.count(text[lead:end]) if end - start <= 16 * most else most + 1
    if tokens <= most or depth == len(_FINER):
        yield start, end, tokens
    else:
        for part in _FINER[depth].finditer(text, start, end):
            if part[0].strip():
                yield from _within(text, part.span(), most, counter, depth + 1)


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
            yield from (Uncut(*line.span(), False) for line in _TEXT_LINE.finditer(text, start, end))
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
        following = _TEXT_LINE.search(text, end, end + 100)
        yield start, following.start() + 1 if following else end


def _parts(text: str, block: Block) -> Sequence[Span]:
    """A list's items, or a table's header with its first row."""
    if block.kind == "list":
        return list_items(text, block)
    lines = _TEXT_LINE.finditer(text, block.start, block.end)
    count = 3 if block.kind == "table" and table_header(text, block) else 2
    return [(block.start, max(line.end() for _, line in zip(range(count), lines, strict=False)))]
