"""Running headers, footers, watermarks and page numbers: lines apart from the text that recur."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise

from graphrag_assets.ingest import markup
from graphrag_assets.ingest.formats.pdf.pages import Line, Page, usual_size

_NUMBER = re.compile(r"(?<![\d.,])\d{1,5}(?![.,]?\d)")
_PAGE_NUMBER = re.compile(r"\W*(?:(?:page|p\.|seite)\s*)?\d+(?:\s*(?:of|/|von)\s*\d+)?\W*", re.IGNORECASE)
# They lie in this share of the page's height, at its top or bottom, and are at most so many lines.
_MARGIN, _MOST_LINES = 0.2, 3
# In ems, from the nearest line of the text.
_GAP = 1.7
# A line that is so many times larger than the text is a title, as on each of several slides.
_LARGER = 1.15
# In points. Lines that recur are this near to one height.
_SAME_HEIGHT = 4
# In characters, of a watermark or a stamp up the margin. A chart's axis may have shorter labels.
_SHORTEST_STAMP = 5


def drop_running_lines(pages: Sequence[Page]) -> list[str]:
    """Take them out of the pages, and return the first wording of each that is more than a page number.

    A page without a label gets the number that is printed on it.
    """
    largest = _LARGER * usual_size(phrase for page in pages for line in page.lines for phrase in line.phrases)
    groups: dict[tuple[str, int | None, int], dict[int, Line]] = defaultdict(dict)
    dropped = set()
    for number, page in enumerate(pages, 1):
        for line in page.lines:
            if line.phrases[0].turn != page.turn and len(line.text) >= _SHORTEST_STAMP:
                groups[line.text, None, int(line.baseline)][number] = line
        for line in _at_the_edges(page):
            if line.text in (page.label, markup.numeral(number, "i")):
                page.label = page.label or line.text
                dropped.add(line)
            elif line.size <= largest and not line.table:
                for wording, offset in _wordings(line.text, number):
                    for height in (band := int(line.baseline // _SAME_HEIGHT), band + 1):
                        groups[wording, offset, height][number] = line
    enough = 2 if len(pages) <= 4 else 3
    running = {key: group for key, group in groups.items() if len(group) >= enough}
    for (_, offset, _), group in running.items():
        dropped.update(group.values())
        for number, line in group.items():
            if offset is not None and _prints(line, str(number + offset)):
                pages[number - 1].label = pages[number - 1].label or str(number + offset)
    for page in pages:
        page.lines = [line for line in page.lines if line not in dropped]
    firsts = (next(iter(group.values())).text for group in running.values())
    return list(dict.fromkeys(text for text in firsts if not _PAGE_NUMBER.fullmatch(text)))


def _prints(line: Line, number: str) -> bool:
    """Whether the number stands as a page's does, and not as a year in a header."""
    ends = (line.phrases[0].text, line.phrases[-1].text)
    return any(_PAGE_NUMBER.fullmatch(text) and _NUMBER.findall(text)[:1] == [number] for text in ends)


def _at_the_edges(page: Page) -> Iterator[Line]:
    """The outermost few lines in each margin, if a gap parts them from the rest."""
    upwards = sorted(
        (one for one in page.lines if one.phrases[0].turn == page.turn), key=lambda line: line.baseline
    )
    for lines in (upwards, upwards[::-1]):
        for place, (line, inner) in enumerate(pairwise(lines[: _MOST_LINES + 1]), 1):
            if not page.is_in_margin(line.baseline, _MARGIN):
                break
            if abs(line.baseline - inner.baseline) > _GAP * line.size:
                yield from lines[:place]
                break


def _wordings(text: str, page: int) -> Iterator[tuple[str, int | None]]:
    """The text itself, and the text without each number in turn, with how far that is from the page's."""
    yield text, None
    for number in _NUMBER.finditer(text):
        before, after = text[: number.start()], text[number.end() :]
        # A word before it, as in `Invoice 1002`, makes a number part of the content.
        if not before.strip() or int(number[0]) == page or not re.fullmatch(r"(?!page)\w+\W*", before, re.I):
            yield f"{before}\0{after}", int(number[0]) - page
