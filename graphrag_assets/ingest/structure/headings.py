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
    r"|(?P<roman>[IVX]+)(?=\.$))(?P<stop>[.:]?)(?:$|\s*[–—]\s*|\s+(?:- )?)(?P<title>.*)"
)
_NUMBERED = re.compile(r"(?P<number>\d\d?(?:\.\d\d?){0,4})\.?\s+(?P<title>[^\W\d_].*)")
# A reference to a provision, a sentence, or a line of a table of contents
_NO_TITLE = re.compile(
    r"^(?:Abs|Absatz|Satz|Nr|Nummer)\b|[.,;:。，；]$|[a-z]{5}\. [A-Z]|\.{4}|(?:\. ){4}|(?:\t|  )\d+$"
)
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
        elif not (_is_title(match["title"]) and _is_followed(lines, position)):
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
    """`2.1 Scope`, if the numbers count up, and with text between them as a list has not."""
    matches = [_NUMBERED.match(line.text) for line in lines]
    numbers = [tuple(map(int, match["number"].split("."))) if match else () for match in matches]
    found: list[Heading] = []
    last: tuple[int, ...] = (0,)
    for position, (line, match, number) in enumerate(zip(lines[:-1], matches, numbers, strict=False)):
        if not (match and _is_title(match["title"]) and last < number and number[0] <= last[0] + 1):
            continue
        above = lines[max(0, position - 1)]
        is_item = (
            0 < len(numbers[position + 1]) <= len(number)
            or (number == (1,) and above.text.endswith(":"))
            or (len(number) == 1 and numbers[position - 1] == (number[0] - 1,))
        )
        is_apart = _stands_apart(lines, position) or (found and found[-1].start == above.start)
        if is_apart and _is_followed(lines, position) and not is_item:
            found.append(Heading(line.start, line.end, _shown(line.text), "1." * len(number)))
            last = number
    return found if len(found) > 1 else []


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
