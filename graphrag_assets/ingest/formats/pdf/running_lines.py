"""Running headers, footers and page numbers: lines apart from the text that recur at one height."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise

from graphrag_assets.ingest.formats.pdf.pages import Line, Page

_NUMBER = re.compile(r"(?<![\d.,])\d{1,5}(?![.,]?\d)")
_PAGE_NUMBER = re.compile(r"\W*(?:(?:page|p\.|seite)\s*)?\d+(?:\s*(?:of|/|von)\s*\d+)?\W*", re.IGNORECASE)
_MARGIN, _MOST_LINES, _GAP, _LARGER = 0.2, 3, 1.7, 1.15


def drop_running_lines(pages: Sequence[Page]) -> list[str]:
    """Take them out of the pages, and return the first wording of each that is more than a page number."""
    sizes: Counter[float] = Counter()
    for line in (line for page in pages for line in page.lines):
        sizes[line.size] += len(line.text)
    largest = _LARGER * max(sizes, key=sizes.__getitem__, default=0)
    groups: dict[tuple[str, int], dict[int, Line]] = defaultdict(dict)
    for number, page in enumerate(pages, 1):
        for line in _at_the_edges(page):
            if line.size <= largest and not line.is_table:
                for wording in _wordings(line.text, number):
                    groups[wording, round(line.baseline / 6)][number] = line
    enough = 2 if len(pages) <= 4 else 3
    running = [list(group.values()) for group in groups.values() if len(group) >= enough]
    dropped = {line for group in running for line in group}
    for page in pages:
        page.lines = [line for line in page.lines if line not in dropped]
    return list(dict.fromkeys(first.text for first, *_ in running if not _PAGE_NUMBER.fullmatch(first.text)))


def _at_the_edges(page: Page) -> Iterator[Line]:
    """The outermost few lines in each margin, if a gap parts them from the rest."""
    upwards = sorted(page.lines, key=lambda line: line.baseline)
    for lines in (upwards, upwards[::-1]):
        for place, (line, inner) in enumerate(pairwise(lines[: _MOST_LINES + 1]), 1):
            if not page.is_in_margin(line, _MARGIN):
                break
            if abs(line.baseline - inner.baseline) > _GAP * line.size:
                yield from lines[:place]
                break


def _wordings(text: str, page: int) -> Iterator[str]:
    """The text itself, and the text with each number in turn counted from the page's."""
    yield text
    for number in _NUMBER.finditer(text):
        before, after = text[: number.start()], text[number.end() :]
        # A word before it, as in `Invoice 1002`, makes a number part of the content.
        if not before.strip() or int(number[0]) == page or not re.fullmatch(r"(?!page)\w+\W*", before, re.I):
            yield f"{before}\0{int(number[0]) - page}\0{after}"
