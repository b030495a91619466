"""A PDF's lines as one text, with broken words joined and a form feed between pages."""

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise
from statistics import median

from graphrag_assets.ingest import markup
from graphrag_assets.ingest.formats.pdf.pages import Line, Page
from graphrag_assets.nlp.lexicon import FUNCTION

_PAGE_BREAK = "\n\f\n"
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f]")
# Chinese and Japanese that is written downwards comes as one character to a line.
_STACKED = re.compile("[\u3001-\u9fff\uff01-\uff60]{2}")
_WORD = re.compile(r"[^\W\d_]+(?:-[^\W\d_]+)*")
_BROKEN_WORD = re.compile(
    r"(?<![\w-])(?P<head>\w++(?:-\w++)*+)(?P<hyphen>[-\u2010\xad])(?P<break>\n(?:\f\n)?)"
    r"(?P<tail>\w++)(?P<rest>\S*+(?<![-\u2010\xad]) ?)?"
)
# After these, as in "pre- and post-war", the hyphen stands for a word.
_CONJUNCTIONS = {"and", "or", "und", "oder", "bzw"}
_COMPOUND_OPENINGS = {"self", "well"}
_PARAGRAPH_GAP, _SHORTEST_PART, _LONGER_THAN_AN_ENDING = 1.4, 4, 7


def document_text(pages: Sequence[Page]) -> str:
    """An empty page keeps its form feed, so the form feeds before a place count the pages before it."""
    text = _PAGE_BREAK.join(_CONTROL.sub("", "".join(_page_text(page))).strip() for page in pages)
    words = {word.lower() for word in _WORD.findall(_BROKEN_WORD.sub(" ", text))}
    return _BROKEN_WORD.sub(lambda broken: _joined(broken, words), text).replace("\xad", "")


def _page_text(page: Page) -> Iterator[str]:
    steps = [step for above, line in pairwise(page.lines) if (step := above.baseline - line.baseline) > 0]
    usual = median(steps) if steps else 0
    fields: dict[Line | None, list[str]] = {}
    for height, text in page.fields:
        beside = min(page.lines, key=lambda line: abs(line.baseline - height), default=None)
        fields.setdefault(beside, []).append(text)
    for above, line in zip([None, *page.lines], page.lines, strict=False):
        is_far = above and above.baseline - line.baseline > _PARAGRAPH_GAP * max(usual, line.size)
        if not (above and _STACKED.fullmatch(above.text + line.text)):
            yield "\n\n" if is_far or line.is_table or (above and above.is_table) else "\n"
        yield "\n".join([markup.paragraph(line.text), *fields.get(line, [])])
    yield "\n".join(fields.get(None, []))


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
