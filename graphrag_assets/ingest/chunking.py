"""Documents to text units, cut where the text itself decides, so that an edit moves only nearby cuts."""

import re
import zlib
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Callable, Iterator
from functools import cache
from itertools import accumulate, pairwise
from typing import NamedTuple

import polars as pl
import regex

from graphrag_assets.context.context import Context
from graphrag_assets.ingest.formats.markdown import body_start, is_markdown
from graphrag_assets.ingest.structure.dated_sections import dated_sections
from graphrag_assets.ingest.structure.outline import Outline, placed
from graphrag_assets.ingest.structure.pieces import uncut_spans
from graphrag_assets.nlp.sentences import Span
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


class _Piece(NamedTuple):
    start: int
    end: int
    tokens: int
    rank: tuple[int, int]
    """How good a cut after it would be: the kind of boundary, then a hash to choose among equals."""


def chunk_documents(documents: pl.DataFrame, context: Context) -> pl.DataFrame:
    size, overlap = context.settings.unit_size, context.settings.unit_overlap
    return placed(split_documents(documents, size, overlap, context.counter), documents)


def split_documents(documents: pl.DataFrame, size: int, overlap: int, counter: TokenCounter) -> pl.DataFrame:
    rows = []
    for document_id, text, path in documents.select("id", "text", "path").iter_rows():
        seen: Counter[str] = Counter()
        body = body_start(text) if document_id == path and is_markdown(path) else 0
        # No text unit spans two dates.
        edges = {edge for start, end, _ in dated_sections(text) for edge in (start, end) if edge > body}
        for offset, stop in pairwise(sorted({body, *edges, len(text)})):
            for start, end, tokens in split_text(text[offset:stop], size, overlap, counter):
                chunk = text[offset + start : offset + end]
                seen[chunk] += 1
                unit_id = content_id(document_id, chunk, seen[chunk])
                rows.append((unit_id, document_id, chunk, offset + start, offset + end, tokens))
    return pl.DataFrame(rows, schema={name: TEXT_UNITS.schema[name] for name in _CUT}, orient="row")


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
