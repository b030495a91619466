"""The Markdown in which readers write a page's layout: headings, lists, code, raised text and tables."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import groupby
from string import ascii_lowercase

from graphrag_assets.ingest import limits
from graphrag_assets.ingest.limits import MAX_TITLE_CHARACTERS
from graphrag_assets.ingest.problems import Empty

Mark = Callable[[str, str], str] | None
"""Writes a stretch of text, given the text before it."""
Piece = tuple[Mark, str]

TICKED, UNTICKED = "☒", "☐"
UNREAD_FIELD = "[?]"
UNREAD_FIELDS = (
    f"has check boxes or other form fields whose state cannot be read. Each is written {UNREAD_FIELD}."
)
# Stands for a page's number while a header or footer is read. Unicode keeps it for such use.
PAGE_NUMBER = "\ufdef"
_PAGE_LABEL = re.compile(
    rf"(?:\b(?:page|p\.|seite|p[aá]gina|side|sida|strona|стр\.) ?|[-–] ?)?{PAGE_NUMBER}"
    rf"(?: ?(?:\w{{1,3}}|/) ?{PAGE_NUMBER})?(?: ?[-–](?!\S))?",
    re.IGNORECASE,
)
_LOOKS_LIKE_MARKUP = re.compile(r"^(?=#{1,6} |```)", re.MULTILINE)
_ONE_TERM = re.compile(r"[-−+]?(?:\d+(?:[.,]\d+)*|[^\W\d_]+)|\([^()]*\)|.")
_ORDINAL_ENDINGS = {"st", "nd", "rd", "th", "er", "re", "e", "ème", "º", "ª"}
_SIGNS_ALONE = re.compile(r"[\W_]+|\[.*\]")
_ROMAN = {"m": 1000, "cm": 900, "d": 500, "cd": 400, "c": 100, "xc": 90, "l": 50, "xl": 40}
_ROMAN |= {"x": 10, "ix": 9, "v": 5, "iv": 4, "i": 1}

_LONGEST_REPEATED, _LONGEST_DATA_CELL = 200, 500
_STRUCTURE = re.compile(r"#{1,6} |\| |```")
_NO_CONTENT = re.compile(r"(?:\| --- )+\||`{3,}|")
_HEADING_MARK = re.compile(r"^#{1,6} ")
_MARK_IN_CELL = re.compile(r"^#{1,6} |^\\(?=#{1,6} )")
"""A heading's mark, or the escape of text that only looks like one, such as `# of staff`."""
_BARE_PIPE = re.compile(r"(?<!\\)\|")


def paragraph(text: str) -> str:
    return _LOOKS_LIKE_MARKUP.sub(r"\\", text)


def heading(level: int, text: str) -> str:
    """Text that is too long for a heading is a paragraph in a heading's style."""
    if len(text) > MAX_TITLE_CHARACTERS:
        return text
    return f"{'#' * min(level, 6)} {' '.join(text.split())}"


def list_item(marker: str, text: str, indent: int = 0) -> str:
    first, *rest = text.split("\n")
    margin = " " * (indent + len(marker) + 1)
    return "\n".join([f"{' ' * indent}{marker} {first}", *(line and margin + line for line in rest)])


def numeral(number: int, style: str) -> str:
    """A list's number in the style `1`, `a`, `A`, `i` or `I`."""
    if style.lower() not in ("a", "i") or not 0 < number < 4000:
        return str(number)
    if style.lower() == "a":
        text = ascii_lowercase[(number - 1) % 26] * ((number + 25) // 26)
    else:
        text = ""
        for letters, value in _ROMAN.items():
            count, number = divmod(number, value)
            text += letters * count
    return text.upper() if style.isupper() else text


def fenced(code: str) -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", code))])
    return f"{fence}\n{code}\n{fence}"


def term(text: str) -> str:
    """A part of a formula, in brackets unless it is one number or name."""
    text = text.strip()
    return text if not text or _ONE_TERM.fullmatch(text) else f"({text})"


def superscript(before: str, text: str) -> str:
    """`10^6` and `Crean^2`, but `1st`, `Acme®` and `Crean[2]`, which need no help."""
    core = text.strip()
    is_ordinal = before[-1:].isdigit() and core in _ORDINAL_ENDINGS
    if not core or is_ordinal or _SIGNS_ALONE.fullmatch(core):
        return text
    return text.replace(core, f"^{term(core)}")


def subscript(before: str, text: str) -> str:
    """`x_i` and `101_2`, but `CO2`, as people type it."""
    core = text.strip()
    if not core or (core.isdigit() and not before[-1:].isdigit()):
        return text
    return text.replace(core, f"_{term(core)}")


def struck(_: str, text: str) -> str:
    core = text.strip()
    return text.replace(core, f"~~{core}~~") if core else text


def mark(rise: float, is_struck: bool) -> Mark:
    """For text that stands above the line (`rise` is positive) or below it, or is struck out."""
    if is_struck:
        return _struck_superscript if rise > 0 else struck
    return superscript if rise > 0 else subscript if rise < 0 else None


def _struck_superscript(before: str, text: str) -> str:
    return struck(before, superscript(before, text))


def marked(pieces: Iterable[Piece]) -> str:
    """A paragraph's text. Editors split runs anywhere, even inside an exponent."""
    parts = [""]
    for write, group in groupby((piece for piece in pieces if piece[1]), lambda piece: piece[0]):
        text = "".join(characters for _, characters in group)
        parts.append(write(parts[-1], text) if write else text)
    return "".join(parts).strip()


def document_text(headers: Iterable[str], blocks: Iterable[str], footers: Iterable[str]) -> str:
    """Each header comes once at the start and each footer once at the end, without page numbers."""
    top, bottom = (
        dict.fromkeys(_HEADING_MARK.sub("", _PAGE_LABEL.sub("", block)).strip() for block in margin)
        for margin in (headers, footers)
    )
    kept = [*top, *blocks, *(block for block in bottom if block not in top)]
    if not (text := "\n\n".join(filter(None, kept))):
        raise Empty("The document has no text.")
    return text


@dataclass(frozen=True, eq=False)
class Cell:
    blocks: Sequence[str] = ()
    columns: int = 1
    rows: int = 1


Grid = list[dict[int, Cell]]
"""For each row, the cell in each column. A merged cell stands in all of its places."""


def placed(rows: Sequence[Sequence[Cell]]) -> Grid:
    """Each cell takes the first column that no cell from above reaches into, as in HTML."""
    grid: Grid = [{} for _ in rows]
    count = 0
    for number, cells in enumerate(rows):
        column = 0
        for cell in cells:
            while column in grid[number]:
                column += 1
            covered = grid[number : number + cell.rows]
            count += len(covered) * cell.columns
            limits.check_cells(count)
            for row in covered:
                row.update(dict.fromkeys(range(column, column + cell.columns), cell))
    return grid


def table_blocks(grid: Grid, has_header: bool = False) -> list[str]:
    """The first row is the header. A table that only lays out a page gives its cells' own blocks."""
    grid = [row for row in grid if any(cell.blocks for cell in row.values())]
    starts = sorted({at for row in grid for at, cell in row.items() if row.get(at - 1) is not cell})
    cells = list(dict.fromkeys(row[at] for row in grid for at in sorted(row)))
    filled = {at for row in grid for at, cell in row.items() if cell.blocks and row.get(at - 1) is not cell}
    is_layout = not has_header and (len(filled) < 2 or any(_is_page_part(cell, len(grid)) for cell in cells))
    if len(starts) < 2 or is_layout:
        return [block for cell in cells for block in cell.blocks]
    limits.check_cells(len(grid) * len(starts))
    texts = {cell: _on_one_line(cell.blocks) for cell in cells}
    captions: list[str] = []
    lines: list[str] = []
    above: dict[int, Cell] = {}
    for row in grid:
        shown = [_shown(texts, row, above, at) for at in starts]
        if len({row.get(at) for at in starts}) == 1:  # A title across the whole table
            if not lines:
                captions += row[starts[0]].blocks
                continue
            shown[1:] = [""] * (len(starts) - 1)
        lines.append(_line(shown))
        above = row
    return [*captions, "\n".join([lines[0], _line(["---"] * len(starts)), *lines[1:]])]


def _is_page_part(cell: Cell, rows: int) -> bool:
    is_large = sum(map(len, cell.blocks)) > _LONGEST_DATA_CELL
    if rows == 1:
        return is_large or any(map(_STRUCTURE.match, cell.blocks))
    return is_large and any(map(_STRUCTURE.match, cell.blocks))


def _shown(texts: dict[Cell, str], row: dict[int, Cell], above: dict[int, Cell], at: int) -> str:
    """A merged cell is repeated, so that each row can be read alone."""
    if not (cell := row.get(at)):
        return ""
    if len(texts[cell]) > _LONGEST_REPEATED:
        if above.get(at) is cell:
            return "(as above)"
        if row.get(at - 1) is cell:
            return "(as on the left)"
    return texts[cell]


def _on_one_line(blocks: Sequence[str]) -> str:
    lines = (_MARK_IN_CELL.sub("", " ".join(line.split())) for block in blocks for line in block.split("\n"))
    kept = [line for line in lines if not _NO_CONTENT.fullmatch(line)]
    ended = [line if line[-1] in ".,;:!?。" else f"{line};" for line in kept[:-1]]
    return _BARE_PIPE.sub(r"\\|", " ".join(ended + kept[-1:]))


def _line(cells: Sequence[str]) -> str:
    return f"| {' | '.join(cells)} |"
