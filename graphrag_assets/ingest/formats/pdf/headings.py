"""A PDF's headings: lines that a bookmark names, and short ones in larger or bold type above a text."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from graphrag_assets.ingest.formats.pdf.pages import UNREAD, WRAP, Line, Page, Phrase

# Type is larger than the text's from so many times its size, and smaller below the second figure.
_LARGER, _SMALLER = 1.15, 0.95
# A longer block is a lead paragraph or a notice.
_MOST_LINES, _MOST_CHARACTERS = 3, 150
# In ems. The lines of one heading are no further apart, and a bold heading is further from the text above.
_LEADING = 1.45
# The share of the text that a size must have to be one of its own.
_MUCH_USED = 0.2
_NUMBER = re.compile(r"(?:\d{1,2}|[A-Z](?=\.))(?:\.\d{1,2})*\.?(?= |$)")
# A sentence, a caption, a bullet, a line of a table of contents, or a formula
_NO_HEADING = re.compile(
    rf"[.,;。]$|^(?i:table|fig(?:ure|\.)?) ?\d|^[•▪◦*–-]|\.{{4}}|(?:\. ){{4}}|[=@{UNREAD}]|^[^\w(\[“\"'«§¿]"
)
# A sentence, a label, a list or a long line, and so no name or address
_TEXT = re.compile(r"[a-z]{5}\.$|[:。]|^[^\w^]|^\d+[.)]|^.{60}")
_WORD = re.compile(r"[^\W\d_]{2}")


class Bookmark(NamedTuple):
    page: int
    """From 0."""
    title: str
    level: int


class _Style(NamedTuple):
    """The more prominent sorts later."""

    size: float
    is_bold: bool
    shallowness: int
    """`2` stands above `2.1` in the same type."""


class _Block(NamedTuple):
    page: int
    lines: list[Line]
    text: str
    style: _Style
    is_set_off: bool


def mark_headings(pages: Sequence[Page], bookmarks: Sequence[Bookmark]) -> None:
    """Make each heading one line, with its level."""
    phrases = [phrase for page in pages for line in page.lines for phrase in line.phrases]
    size = _text_size(phrases)
    is_all_bold = 2 * sum(len(one.text) for one in phrases if one.is_bold) > sum(len(p.text) for p in phrases)
    blocks = [block for number, page in enumerate(pages) for block in _blocks(number, page)]
    named = _bookmarked(blocks, bookmarks)
    chosen = _by_type(blocks, size, is_all_bold) | named.keys()
    levels = {blocks[place].style: level for place, level in sorted(named.items(), reverse=True)}
    level = 0
    for style in sorted({blocks[place].style for place in chosen}, reverse=True):
        level = levels.setdefault(style, level + 1)
    for page in pages:
        page.lines = []
    for place, block in enumerate(blocks):
        lines = block.lines
        if place in chosen:
            whole = replace(lines[0].phrases[0], text=WRAP.join(line.text for line in lines))
            lines = [Line([whole], named.get(place, levels[block.style]))]
        pages[block.page].lines += lines


def _text_size(phrases: Sequence[Phrase]) -> float:
    """The largest that is much used, since small print may outweigh the text."""
    sizes: Counter[float] = Counter()
    for phrase in [one for one in phrases if not (one.table or one.is_bold)] or phrases:
        sizes[phrase.size] += len(phrase.text)
    least = max(_MUCH_USED * sizes.total(), _MOST_CHARACTERS)
    used = [size for size, count in sizes.items() if count >= least]
    return max(used) if used else max(sizes, key=sizes.__getitem__, default=1)


def _blocks(number: int, page: Page) -> Iterator[_Block]:
    """Lines in one type that follow one another closely."""
    groups: list[tuple[list[Line], bool]] = []
    for above, line in zip([None, *page.lines], page.lines, strict=False):
        is_near = above and not above.table and 0 < above.baseline - line.baseline < _LEADING * line.size
        is_alike = above and (above.size, above.is_bold) == (line.size, line.is_bold) and not line.table
        if is_near and is_alike and not (line.is_bold and _NUMBER.match(line.text)):
            groups[-1][0].append(line)
        else:
            ends = above and (
                above.is_bold or above.text.endswith((".", "。")) or line.size > _LARGER * above.size
            )
            groups.append(([line], not is_near or bool(ends)))
    for lines, is_set_off in groups:
        text = " ".join(line.text for line in lines)
        depth = found[0].rstrip(".").count(".") if (found := _NUMBER.match(text)) else 0
        is_bold = any(phrase.is_bold for phrase in lines[0].phrases)
        yield _Block(number, lines, text, _Style(round(lines[0].size), is_bold, -depth), is_set_off)


def _bookmarked(blocks: Sequence[_Block], bookmarks: Sequence[Bookmark]) -> dict[int, int]:
    """The level of each block that a bookmark names, by its place. A bookmark may leave out the number."""

    def letters(text: str) -> str:
        number = _NUMBER.match(text)
        return "".join(filter(str.isalnum, text[number.end() if number else 0 :].casefold()))

    places = defaultdict(list)
    for place, block in enumerate(blocks if bookmarks else ()):
        if len(block.lines) <= _MOST_LINES and not block.lines[0].table and _WORD.search(block.text):
            places[block.page, letters(block.text)].append(place)
    named = {}
    for page, title, level in bookmarks:
        if found := places.get((page, letters(title))):
            place = max(found, key=lambda place: blocks[place].style.size)
            found.remove(place)
            named[place] = level
    return named


def _by_type(blocks: Sequence[_Block], size: float, is_all_bold: bool) -> set[int]:
    """A heading has text or a lesser heading under it, which the names and dates of a title page have not."""
    standing_out = {place for place, block in enumerate(blocks) if _stands_out(block, size, is_all_bold)}
    chosen, doubtful = set(), set()
    for place in sorted(standing_out - {len(blocks) - 1}, reverse=True):
        block, following = blocks[place : place + 2]
        if place + 1 in standing_out:
            is_heading = place + 1 in chosen and following.style < block.style
        else:
            is_lesser = following.style.size <= block.style.size
            is_heading = is_lesser and bool(following.lines[0].table or _TEXT.search(following.text))
            doubtful |= {place} if is_lesser else set()
        if is_heading:
            chosen.add(place)
    # A section may be short or empty, and a title may have only its author under it.
    styles = {blocks[place].style for place in chosen}
    doubtful |= {place for place in standing_out if _NUMBER.match(blocks[place].text)}
    chosen |= {place for place in doubtful if blocks[place].style in styles}
    largest = max(standing_out, key=lambda place: (blocks[place].style.size, -place), default=None)
    if largest is not None and not blocks[largest].page and largest + 1 < len(blocks):
        chosen.add(largest)
    return chosen


def _stands_out(block: _Block, size: float, is_all_bold: bool) -> bool:
    first, text = block.lines[0], block.text
    if first.table or first.is_note or len(block.lines) > _MOST_LINES or len(text) > _MOST_CHARACTERS:
        return False
    has_cells = any(
        len(line.phrases) > 1 + bool(_NUMBER.fullmatch(line.phrases[0].text)) for line in block.lines
    )
    if (
        has_cells
        or not block.is_set_off
        or text[0].islower()
        or _NO_HEADING.search(text)
        or not _WORD.search(text)
    ):
        return False
    if first.size >= _LARGER * size:
        return True
    # In the text's own size, a colon makes it a label.
    is_label = first.size <= size and ":" in text and not _NUMBER.match(text)
    is_bold = first.is_bold and not is_all_bold and first.size >= _SMALLER * size
    return is_bold and not is_label and len(block.lines) < _MOST_LINES
