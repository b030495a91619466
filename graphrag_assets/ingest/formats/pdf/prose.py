"""Pages as one text, with broken words joined and a form feed between pages."""

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise
from statistics import median

from graphrag_assets.ingest import markup
from graphrag_assets.ingest.formats.pdf.headings import Bookmark, mark_headings
from graphrag_assets.ingest.formats.pdf.layout import lay_out
from graphrag_assets.ingest.formats.pdf.pages import UNREAD, WRAP, Line, Page
from graphrag_assets.ingest.formats.pdf.running_lines import drop_running_lines
from graphrag_assets.ingest.formats.pdf.table_headers import settle_headers
from graphrag_assets.nlp.lexicon import FUNCTION

_PAGE_BREAK = "\n\f\n"
_CONTROL = re.compile(r"[\x00\x01\x03-\x08\x0b-\x1f\x7f]")
_WORD = re.compile(r"[^\W\d_]+(?:-[^\W\d_]+)*")
_BROKEN_WORD = re.compile(
    rf"(?<![\w-])(?P<head>\w++(?:-\w++)*+)(?P<hyphen>[-\u2010\xad])(?P<break>\n(?:\f\n)?|{WRAP})"
    r"(?P<tail>\w++)(?P<rest>[^\s\x02]*+(?<![-\u2010\xad]) ?)?"
)
# After these, as in "pre- and post-war", the hyphen stands for a word.
_CONJUNCTIONS = {"and", "or", "und", "oder", "bzw"}
_COMPOUND_OPENINGS = {"self", "well"}
# A step so many times the usual one begins a paragraph.
_PARAGRAPH_GAP = 1.4
# In letters. A shorter part of a broken word may be a syllable, or an ending such as `ments`.
_SHORTEST_PART, _LONGER_THAN_AN_ENDING = 4, 7


def laid_out_text(
    pages: Sequence[Page], bookmarks: Sequence[Bookmark], warnings: list[str]
) -> tuple[str, dict[str, object]]:
    """The text, and the metadata that the pages give."""
    for page in pages:
        lay_out(page, warnings)
    metadata: dict[str, object] = {}
    if running := drop_running_lines(pages):
        metadata["running_headers"] = "\n".join(running).replace(WRAP, " ")
    numbers = [str(number) for number in range(1, len(pages) + 1)]
    if (labels := [page.label or number for page, number in zip(pages, numbers, strict=True)]) != numbers:
        metadata["page_labels"] = labels
    mark_headings(pages, bookmarks)
    settle_headers(pages)
    text = _document_text(pages)
    if UNREAD in text:
        warnings.append(f"some characters could not be read, and stand as {UNREAD}.")
    return text, metadata


def _document_text(pages: Sequence[Page]) -> str:
    """An empty page keeps its form feed, so the form feeds before a place count the pages before it."""
    text = _PAGE_BREAK.join(_CONTROL.sub("", "".join(_page_text(page))).strip() for page in pages)
    words = {word.lower() for word in _WORD.findall(_BROKEN_WORD.sub(" ", text))}
    text = _BROKEN_WORD.sub(lambda broken: _joined(broken, words), text)
    return text.replace("\xad", "").replace(WRAP, " ")


def _page_text(page: Page) -> Iterator[str]:
    steps = [step for above, line in pairwise(page.lines) if (step := above.baseline - line.baseline) > 0]
    usual = median(steps) if steps else 0
    fields: dict[Line | None, list[str]] = {}
    for height, text in page.fields:
        beside = min(page.lines, key=lambda line: abs(line.baseline - height), default=None)
        fields.setdefault(beside, []).append(text)
    for above, line in zip([None, *page.lines], page.lines, strict=False):
        yield "\n\n" if above and _begins_block(above, line, usual) else "\n"
        yield ("\n\n" if line.table or line.level else "\n").join([_text(line), *fields.get(line, [])])
    yield "\n".join(fields.get(None, []))


def _begins_block(above: Line, line: Line, usual: float) -> bool:
    if any(one.table or one.level for one in (above, line)) or above.is_note != line.is_note:
        return True
    step = above.baseline - line.baseline
    if step < -line.size:  # The top of the next column
        return not (line.text[0].islower() or above.text.endswith(("-", ",")))
    return step > _PARAGRAPH_GAP * max(usual, line.size)


def _text(line: Line) -> str:
    if not line.table:
        return markup.heading(line.level, line.text) if line.level else markup.paragraph(line.text)
    if len(grid := line.table.grid) == 1:  # Boxes in a row have no header.
        cells = dict.fromkeys(grid[0][at] for at in sorted(grid[0]))
        return markup.paragraph("\n".join(block for cell in cells for block in cell.blocks))
    return "\n\n".join(markup.table_blocks(grid, has_header=True))


def _joined(broken: re.Match[str], words: set[str]) -> str:
    """The whole word goes on the first line, and the line breaks after it."""
    head, tail, rest = broken["head"], broken["tail"], broken["rest"] or ""
    if tail in _CONJUNCTIONS and (head + tail).lower() not in words:
        return broken[0]
    hyphen = "-" if broken["hyphen"] != "\xad" and _is_compound(head, tail, words) else ""
    needs_break = rest.endswith(" ") or "\f" in broken["break"]
    return head + hyphen + tail + rest.rstrip() + broken["break"] * needs_break


def _is_compound(head: str, tail: str, words: set[str]) -> bool:
    """The document's own spelling decides where it can."""
    if not (head[-1].isalpha() and tail.isalpha()) or (tail[0].isupper() and not head.isupper()):
        return True
    head, tail = head.lower(), tail.lower()
    if head + tail in words:
        return False
    if f"{head}-{tail}" in words or head in _COMPOUND_OPENINGS:
        return True
    last = head.rpartition("-")[2]
    if last != head:  # "state-of-" goes on with a word, and "long-estab-" with a syllable.
        return last in words
    is_word = len(tail) >= (_SHORTEST_PART if tail in words else _LONGER_THAN_AN_ENDING)
    return is_word and head in words and len(head) >= _SHORTEST_PART and head not in FUNCTION
