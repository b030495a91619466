"""What can be quoted alone from a text unit: a sentence, a list with its opening, a row with its header."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

from graphrag_assets.nlp.outline import Block, blocks, place_at, turns
from graphrag_assets.nlp.sentences import Span, sentence_spans

_SHORT_PARAGRAPH, _LONGEST_SENTENCE, _LONGEST_PROSE, _LONGEST_BLOCK = 400, 900, 600, 1500
_CAPTION = 40
_TERM_LINE = re.compile(r"[^\n.:]{1,40}\n(?=[^\n])")
"""It opens an entry of a list of definitions."""
_LINE = re.compile(r"\S(?:.*\S)?")
_TABLE_RULE = re.compile(r"[-:| \t]+")
_ITEM = re.compile(r"^([ \t]*)(?:[-*+•]|\d{1,3}[a-z]?[.)]|\(?[a-z]\))[ \t]+(?=\S)", re.MULTILINE)
_FINISHED = re.compile(r"[.!?。！？…][\"'”’)\]*_`]*$")
_OPEN = re.compile(r"[:：,;][*_]*$")
_GOES_ON = re.compile(r"[a-zäöü]|\d{1,2}[a-z]?[.)]\s")
_ANNOUNCES = re.compile(r"\b(?:following|follows|below|these|folgende[nmrs]?)\b", re.IGNORECASE)
_LEANS = re.compile(
    r"(?:(?:And|But|So) )?(?:It|Its|They|Their|He|She|This(?! (?:quarter|year|week|month))"
    r"|That|These|Those|However|Otherwise|Instead|Dies|Diese[rs]?|Dasselbe|Das gilt|Er|Sie|Satz \d)\b"
)


@dataclass(frozen=True)
class Excerpt:
    """Offsets are within the text unit."""

    unit: int
    focus: Span
    """What is matched with the question."""
    shown: Span
    """With the neighbours that it cannot be understood without."""
    lead: Span | None = None
    """Quoted before it, with a gap between: a table's header, or the line that opens a long list."""
    header: str = ""
    """The header of a table that began in an earlier text unit."""
    setting: str = ""
    """The words that are true of it, though it need not hold them: its opening line or header."""
    near: str = ""
    section: str = ""
    speaker: str | None = None


def excerpts_of(unit: int, row: Mapping[str, Any]) -> list[Excerpt]:
    """None crosses from one speaker to the next, or lies in front matter."""
    text, offset = row["text"], row["start_char"]
    whole = [block for block in blocks(text) if block.kind != "front_matter" or offset > 0]
    found = []
    for turn in turns(row):
        first, end = turn.start - offset, turn.end - offset
        own = [
            Block(b.kind, *span)
            for b in whole
            if (span := _trimmed(text, max(b.start, first), min(b.end, end)))
        ]
        has_sections = not turn.speaker and bool(place_at(row, turn.end).section)
        for excerpt in _Turn(unit, text, own, row.get("table_header") or "", has_sections).excerpts():
            section = place_at(row, offset + excerpt.focus[0]).section or excerpt.section
            found.append(replace(excerpt, section=section, speaker=turn.speaker))
    if not found and whole:
        # A text of headings alone has nothing better to offer.
        found = [Excerpt(unit, (b.start, b.end), (b.start, b.end)) for b in whole]
    return found


@dataclass(frozen=True)
class _Turn:
    unit: int
    text: str
    blocks: list[Block]
    header: str
    has_sections: bool

    def excerpts(self) -> Iterator[Excerpt]:
        heading = ""
        for place, block in enumerate(self.blocks):
            if block.kind == "heading":
                heading = self._of((block.start, block.end)).strip("#=- \n")
                continue
            parts = {"list": self._items, "table": self._rows, "code": self._code}.get(
                block.kind, self._sentences
            )
            yield from (replace(excerpt, section=heading) for excerpt in parts(place))

    def _sentences(self, place: int) -> Iterator[Excerpt]:
        spans = self._spans(place)
        for position, (start, end) in enumerate(spans):
            before, after = spans[max(position - 1, 0)], spans[min(position + 1, len(spans) - 1)]
            first, last, setting = start, self._completed(place, spans, position), ""
            if _LEANS.match(self.text, start) and end - before[0] <= _LONGEST_PROSE:
                first, setting = before[0], self._of(before) if position else ""
            if last == end and _LEANS.match(self.text, after[0]) and after[1] - first <= _LONGEST_PROSE:
                last = after[1]
            # Under a heading, a short paragraph is one rule or one fact, with its exceptions.
            if self.has_sections and spans[-1][1] - spans[0][0] <= _SHORT_PARAGRAPH:
                first, last = spans[0][0], max(last, self._completed(place, spans, len(spans) - 1))
            near = self._of((spans[max(position - 2, 0)][0], after[1]))
            yield Excerpt(self.unit, (start, end), (first, last), setting=setting, near=near)

    def _completed(self, place: int, spans: list[Span], position: int) -> int:
        """Where a sentence ends, counting the lines, list, table or code that it opens."""
        start, end = spans[position]
        is_announced = bool(_OPEN.search(self._of((start, end))))
        for following in spans[position + 1 :]:
            goes_on = not _FINISHED.search(self._of((start, end))) and _GOES_ON.match(self.text, following[0])
            if not (is_announced or goes_on) or following[1] - start > _LONGEST_BLOCK:
                return end
            end = following[1]
        is_first = True
        for block in self.blocks[place + 1 :]:
            is_entry = is_announced and block.kind == "paragraph" and _TERM_LINE.match(self.text, block.start)
            if not (is_entry or self._leads_to((start, end), block, is_first=is_first)):
                break
            if block.end - start > _LONGEST_BLOCK:
                return (
                    end if block.kind == "code" else self._whole_lines(block, start + _LONGEST_BLOCK) or end
                )
            # A caption may stand between the colon and its list.
            end, is_first = block.end, block.kind == "paragraph" and block.end - block.start < _CAPTION
        return end

    def _leads_to(self, span: Span, block: Block, *, is_first: bool) -> bool:
        said = self._of(span)
        if block.kind == "heading":
            return False
        if block.kind == "paragraph":
            return bool(
                _OPEN.search(said) or (not _FINISHED.search(said) and _GOES_ON.match(self.text, block.start))
            )
        is_open = _OPEN.search(said) or (is_first and not _FINISHED.search(said))
        return bool(is_open or (is_first and (block.kind == "code" or _ANNOUNCES.search(said))))

    def _opening(self, place: int) -> Span | None:
        """The sentence that leads to a block."""
        if not place or self.blocks[place - 1].kind != "paragraph":
            return None
        last = self._spans(place - 1)[-1]
        return last if self._leads_to(last, self.blocks[place], is_first=True) else None

    def _items(self, place: int) -> Iterator[Excerpt]:
        block, opening = self.blocks[place], self._opening(place)
        starts = sorted({block.start, *(m.end(1) for m in _ITEM.finditer(self.text, block.start, block.end))})
        setting = self._of(opening) if opening else ""
        last = self._completed(place - 1, [opening], 0) if opening else 0
        for start, following in zip(starts, [*starts[1:], block.end], strict=True):
            item = (start, start + len(self._of((start, following)).rstrip()))
            is_long = item[1] - start > _LONGEST_PROSE
            for focus in _spans_in(self.text, item) if is_long else [item]:
                excerpt = Excerpt(self.unit, focus, focus, opening, setting=setting, near=self._of(item))
                if opening and last >= block.end:
                    excerpt = replace(excerpt, shown=(opening[0], last), lead=None)
                elif focus[1] == item[1]:
                    excerpt = self._with_sequel(excerpt, place)
                yield excerpt

    def _with_sequel(self, excerpt: Excerpt, place: int) -> Excerpt:
        """An item brings the items under it, and a step its command."""
        (start, end), block = excerpt.focus, self.blocks[place]
        if end == block.end:
            following = self.blocks[place + 1 : place + 2]
            last = following[0].end if following and following[0].kind == "code" else end
        else:
            depth = start - self.text.rfind("\n", 0, start) - 1
            level = (m.start() for m in _ITEM.finditer(self.text, end, block.end) if len(m[1]) <= depth)
            last = start + len(self._of((start, next(level, block.end))).rstrip())
        return replace(excerpt, shown=(start, last)) if end < last <= start + _LONGEST_BLOCK else excerpt

    def _rows(self, place: int) -> Iterator[Excerpt]:
        block, opening = self.blocks[place], self._opening(place)
        lines = [line.span() for line in _LINE.finditer(self.text, block.start, block.end)]
        has_header = len(lines) > 2 and _TABLE_RULE.fullmatch(self._of(lines[1]))
        lead = (lines[0][0], lines[1][1]) if has_header else None
        header = self.header if not has_header and not place else ""
        setting = self._of(lead) if lead else header
        near = self._of(opening) if opening else ""
        for line in lines[2 if has_header else 0 :]:
            yield Excerpt(self.unit, line, line, lead, header, setting, near)

    def _code(self, place: int) -> Iterator[Excerpt]:
        block, opening = self.blocks[place], self._opening(place)
        shown = ((opening or (block.start,))[0], block.end)
        yield Excerpt(self.unit, (block.start, block.end), shown, setting=self._of(opening or (0, 0)))

    def _whole_lines(self, block: Block, limit: int) -> int:
        return max(self.text.rfind("\n", block.start, limit), 0)

    def _spans(self, place: int) -> list[Span]:
        return _spans_in(self.text, (self.blocks[place].start, self.blocks[place].end))

    def _of(self, span: Span) -> str:
        return self.text[span[0] : span[1]]


def _spans_in(text: str, span: Span) -> list[Span]:
    """Its sentences. A transcript without full stops is one long sentence, which is cut between words."""
    found = []
    for start, end in ((span[0] + a, span[0] + b) for a, b in sentence_spans(text[span[0] : span[1]])):
        while end - start > _LONGEST_SENTENCE:
            half = start + _LONGEST_SENTENCE // 2
            space = text.find(" ", half, half + 60)
            found.append((start, half if space < 0 else space))
            start = half if space < 0 else space + 1
        found.append((start, end))
    return found


def _trimmed(text: str, start: int, end: int) -> Span | None:
    piece = text[start:end] if start < end else ""
    first = start + len(piece) - len(piece.lstrip())
    return (first, first + len(piece.strip())) if piece.strip() else None
