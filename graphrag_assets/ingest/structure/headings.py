"""A document's headings: those that Markdown or reStructuredText marks, and numbered ones in plain text."""

import html
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from graphrag_assets.nlp.outline import SECTION_SEPARATOR, Block
from graphrag_assets.nlp.sentences import one_line

_LONGEST, _WRAPPED = 150, 45
_MARKUP = re.compile(
    r"`(?P<code>[^`]*)`|\\(?P<escaped>[^\w\s])|\\(?P<underscore>_)|!?\[(?P<link>[^\[\]]*)\]\([^()]*\)"
    r"|</?(?:a|b|i|em|strong|span|code|br|img|su[bp]|small)\b[^<>]*>|\{#[^{}]*\}|\*\*|^#+ | #+$|¶"
)
_UNDERLINES = {"=": 1, "-": 2}
_SMALLEST = r"§§?|Art\.|Article|Artikel|Artículo|Articolo|Artigo|Статья|Стаття|Sec\.|Rule|Clause|Regulation"
_LARGER = (
    "Book|Part|Title|Subtitle|Chapter|Subchapter|Subpart|Division|Section|Annex|Appendix|Schedule|Item|"
    "Buch|Teil|Titel|Kapitel|Abschnitt|Unterabschnitt|Anlage|Anhang|Livre|Partie|Titre|Chapitre|Annexe|"
    "Libro|Parte|Título|Titolo|Capítulo|Capitolo|Sección|Anexo|Глава|Раздел|Розділ"
)
_NUMBER = (
    r"(?:\d+[a-zA-Z]?(?:[.-]\d+[a-z]?)*|[IVXLC]+|[A-Z]|(?i:one|two|three|four|five|six|seven|eight|nine|ten))"
)
_NAMED = re.compile(
    rf"(?:(?P<smallest>{_SMALLEST}|{_SMALLEST.upper()})\s*{_NUMBER}"
    rf"|(?P<larger>{_LARGER}|{_LARGER.upper()})\s+{_NUMBER}"
    rf"|[A-ZÄÖÜ]\w+te[rs]? (?P<ordinal>Buch|Teil|Titel|Kapitel|Abschnitt|Unterabschnitt)"
    r"|第[\d一二三四五六七八九十百千零〇]+(?P<han>[编編章节節条條回])"
    r"|(?P<roman>[IVX]+)(?=\.$))(?P<stop>[.:]?)(?:$|\s*[–—]\s*|- |\s+(?:- )?)(?P<title>.*)"
)
_NUMBERED = re.compile(r"(?P<number>\d\d?(?:\.\d\d?){0,4})(?P<stop>\.?)\s+(?P<title>\S.*)")
# What may open a title before its first word, as in `4. 37SIGNALS STAFF` or `5. 401(k) Plan`
_FIGURE = re.compile(r"\d\S*\s+(?=\w)|[\d\"“'‘]+|[a-z](?=[A-Z])")
# A reference to a provision, a sentence, or a line of a table of contents
_NO_TITLE = re.compile(
    r"^(?:Abs|Absatz|Satz|Nr|Nummer)\b|[.,;:。，；]$|[a-z]{5}\. [A-Z]|\.{4}|(?:\. ){4}|(?:\t|  )\d+$"
)
_WORD = re.compile(r"[^\W\d_]{3}")
_MOST_SKIPPED = 2
"""Numbers that an outline may lack in a row, where sections were deleted or not recognised."""
_LINE = re.compile(r"\S.*")
_ENDS_SENTENCE = tuple('.!?:)。"”')


class Heading(NamedTuple):
    start: int
    end: int
    title: str
    style: int | str
    """A marked heading's level. Else the kind of its number, such as `chapter` or `1.1`."""
    is_smallest: bool = False
    """An article or the like, which holds no chapter."""


class _Line(NamedTuple):
    start: int
    text: str
    opens_block: bool

    @property
    def end(self) -> int:
        return self.start + len(self.text)


def find_headings(text: str, blocks: Sequence[Block]) -> list[Heading]:
    marked = list(_marked(text, blocks))
    lines = [
        _Line(line.start(), line[0].rstrip(), line.start() == block.start)
        for block in blocks
        if block.kind in ("paragraph", "list")
        for line in _LINE.finditer(text, block.start, block.end)
    ]
    # Where headings are marked, a numbered line is an item of a list.
    numbered = _numbered(lines) if len(marked) < 2 else []
    return sorted([*marked, *_named(lines), *numbered], key=lambda heading: heading.start)


def section_paths(headings: Sequence[Heading]) -> Iterator[str]:
    """For each heading, its title after those of the headings above it."""
    return (SECTION_SEPARATOR.join(outer.title for outer in path) for path in heading_paths(headings))


def heading_paths(headings: Sequence[Heading]) -> Iterator[list[Heading]]:
    """For each heading, those above it and then itself."""
    above: list[Heading] = []
    for heading in headings:
        ended = (depth for depth, outer in enumerate(above) if _ends(heading, outer))
        above[next(ended, len(above)) :] = [heading]
        yield list(above)


def _ends(heading: Heading, outer: Heading) -> bool:
    if isinstance(heading.style, int):
        return not isinstance(outer.style, int) or outer.style >= heading.style
    if heading.style[0].isdigit():
        return str(outer.style).startswith(heading.style) and isinstance(outer.style, str)
    return outer.style == heading.style or (outer.is_smallest and heading.style not in ("section", "§"))


def _marked(text: str, blocks: Sequence[Block]) -> Iterator[Heading]:
    levels: dict[tuple[str, int], int] = {}
    for block in (block for block in blocks if block.kind == "heading"):
        lines = text[block.start : block.end].split("\n")
        if len(lines) == 1:
            title, level = lines[0], len(lines[0]) - len(lines[0].lstrip("#"))
        else:
            # Each new kind of underline is one level deeper, as in reStructuredText.
            title, mark = lines[-2], lines[-1][-1]
            deeper = max(levels.values(), default=0) + 1
            level = levels.setdefault((mark, len(lines)), max(deeper, _UNDERLINES.get(mark, 1)))
        plain = _MARKUP.sub(
            lambda found: found[found.lastgroup] if found.lastgroup else "", title.strip()[:1000]
        )
        if title := _shown(html.unescape(plain)):
            yield Heading(block.start, block.end, title, level)


def _named(lines: Sequence[_Line]) -> Iterator[Heading]:
    """`§ 12 Notice`, `Chapter IV`, or `Article 3` with its title on the next line."""
    last_end = -1
    for position, line in enumerate(lines):
        match = _NAMED.match(line.text)
        if not (match and (_stands_apart(lines, position) or lines[position - 1].end == last_end)):
            continue
        title, end = line.text, line.end
        if not match["title"]:
            if following := _title_below(lines, position + 1):
                title, end = f"{title} {following.text}", following.end
        elif not (_is_numbered_title(match["title"]) and _is_followed(lines, position)):
            # The provision's own text may begin on the same line.
            runs_in = match["stop"] == "." or match["han"] or match["title"].startswith("(1) ")
            if not runs_in or match["title"][0].islower() or "...." in line.text:
                continue
            title, end = line.text[: match.start("stop")], line.start + match.end("stop")
        kind = match["smallest"] or match["larger"] or match["ordinal"] or match["han"] or "roman"
        last_end = end
        yield Heading(
            line.start, end, _shown(title), kind.lower().replace("§§", "§"), bool(match["smallest"])
        )


def _title_below(lines: Sequence[_Line], position: int) -> _Line | None:
    """A long line that more lines follow is the start of a wrapped paragraph."""
    if position + 1 >= len(lines) or _NAMED.match((line := lines[position]).text):
        return None
    following = lines[position + 1]
    ends_here = following.opens_block or len(line.text) < _WRAPPED or following.text.startswith(("(", "1."))
    return line if ends_here and _is_title(line.text) and _is_followed(lines, position) else None


def _numbered(lines: Sequence[_Line]) -> list[Heading]:
    """`2.1 Scope`, if the numbers count up, and with text between them as a list has not.

    The next number opens a section even if no title follows it, or its text would be cited as the last one's.
    """
    matches = [_numbered_line(line.text) for line in lines]
    numbers = [tuple(map(int, match["number"].split("."))) if match else () for match in matches]
    found: dict[tuple[int, ...], Heading] = {}
    titled: set[tuple[int, ...]] = set()
    doubtful: dict[tuple[int, ...], Heading] = {}  # These count if the outline goes on after them.
    last: tuple[int, ...] = (0,)
    item: tuple[int, ...] = ()  # How far a list inside the section has counted
    for position, (line, match, number) in enumerate(zip(lines, matches, numbers, strict=True)):
        if not match:
            continue
        above, below = lines[max(0, position - 1)], numbers[position + 1 : position + 2]
        is_apart = _stands_apart(lines, position) or (last in found and found[last].start == above.start)
        is_item = (
            any(0 < len(other) <= len(number) for other in below)
            or (number == (1,) and above.text.endswith(":"))
            or (len(number) == 1 and numbers[position - 1] == (number[0] - 1,))
        )
        has_title = below and _is_numbered_title(match["title"]) and _is_followed(lines, position)
        # A stray figure has no stop after it.
        is_own = titled and (match["stop"] or len(number) > 1) and not _follows(number, item)
        most = last[0] + 1 + (_MOST_SKIPPED if is_own and len(titled) > 1 else 0)
        # A line with a title takes its number back from one without.
        takes_back = number == last and last in found and last not in titled
        is_next = takes_back or (last < number and number[0] <= most)
        title, end = line.text, line.end
        if not has_title or is_item:
            title, end = match["number"], line.start + match.end("stop")
        heading = Heading(line.start, end, _shown(title), "1." * len(number))
        if is_apart and has_title and not is_item and is_next:
            titled.add(number)
        elif not (is_own and _follows(number, last)):
            item = number if number == (1,) or _follows(number, item) else item
            continue
        elif not is_apart:
            doubtful = {number: heading}
            continue
        found |= {other: missed for other, missed in doubtful.items() if other < number} | {number: heading}
        last, item, doubtful = number, (), {}
    return list(found.values()) if len(titled) > 1 else []


def _numbered_line(text: str) -> re.Match[str] | None:
    """Not a row of figures."""
    match = _NUMBERED.match(text)
    if not match or match["title"][0].isalpha():
        return match
    return match if (match["stop"] or "." in match["number"]) and _WORD.search(match["title"]) else None


def _is_numbered_title(title: str) -> bool:
    figure = _FIGURE.match(title)
    return _is_title(title[figure.end() :] if figure else title) or (
        title.isupper() and _is_title(f"A{title}")
    )


def _follows(number: tuple[int, ...], last: tuple[int, ...]) -> bool:
    """As 3.2 and 4 follow 3.1."""
    return len(number) <= len(last) and number == (*last[: len(number) - 1], last[len(number) - 1] + 1)


def _stands_apart(lines: Sequence[_Line], position: int) -> bool:
    return lines[position].opens_block or lines[position - 1].text.endswith(_ENDS_SENTENCE)


def _is_followed(lines: Sequence[_Line], position: int) -> bool:
    """By something other than the rest of its own sentence."""
    return all(line.opens_block or not line.text[0].islower() for line in lines[position + 1 : position + 2])


def _is_title(text: str) -> bool:
    is_short = 0 < len(text) <= _LONGEST and len(text.split()) <= 14
    opens_well = text[:1].isalpha() and not text[0].islower()
    return is_short and (opens_well or text[0] + text[-1] in ("()", "[]")) and not _NO_TITLE.search(text)


def _shown(title: str) -> str:
    return one_line(title).replace(SECTION_SEPARATOR, " › ")[:_LONGEST].strip()
