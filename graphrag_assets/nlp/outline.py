"""A text's blocks, and where a text unit stands in its document.

Blocks are found by patterns. A Markdown parser would be several times slower, and would take an indented
paragraph of plain text for code. An older store's text units lack the columns on places, or hold nulls.
"""

import re
from collections.abc import Mapping
from itertools import pairwise
from typing import Any, Literal, NamedTuple

SECTION_SEPARATOR = " > "
Unit = Mapping[str, Any]
"""A row of `text_units`."""

Kind = Literal["front_matter", "heading", "paragraph", "list", "table", "code"]

_FRONT_MATTER = (
    r"\s*+(?:---[ \t]*\r?\n(?=(?:#.*\n|\s*\n)*+[\w\"'-][\w \"'.-]*:\s)(?:.*\n)+?(?:---|\.\.\.)"
    r"|\+\+\+[ \t]*\r?\n(?:.*\n)+?\+\+\+)(?=[ \t]*\r?$)"
)
_MARKER = r"(?:[-*+•]|\d{1,3}[.)]|\(?[a-z]\))[ \t]+(?=\S)"
_RULE = r"(?:={3,}|-{3,}|~{3,}|\^{3,}|\*{3,}|\"{3,}|\#{3,}|\+{3,})[ \t\r]*$"
_FENCE = r"(?:`{3,}+[^`\n]*$|~{3,4}+[ \t]*+\w*+[ \t\r]*+\n(?=.*\S))"
_TABLE_RULE = r"[ \t]*+(?=[^\n|]*\|)\|?[ \t]*:?-+:?[ \t]*(?:\|[ \t]*:?-+:?[ \t]*)*+\|?[ \t\r]*$"
_ROW = r"[^|\n]*+\|.*+"
_ATX = r"\#{1,6}[ \t]+\S"
_OTHER_BLOCK = rf"[ \t\f]*+(?:`{{3,}}+[^`\n]*$|\|.*\|)|\f* {{0,3}}{_ATX}|{_ROW}\n{_TABLE_RULE}"
_NEXT_LINE = rf"\n(?!{_OTHER_BLOCK})[^\S\n]*+\S.*"
_OPENING = re.compile(_FRONT_MATTER, re.MULTILINE)
_LIST_GOES_ON = rf"(?:\n[ \t\r]*+(?=\n))++(?=\n(?:[ \t]|{_MARKER}))"
_FIRST_ITEM = r"[ \t]*(?:[-*+•]|1[.)]|\(?a\))[ \t]+\S"
# Each is tried in turn at a block's first character.
_PATTERNS: list[tuple[Kind, str]] = [
    ("heading", rf"{_ATX}.*|(?P<rule>{_RULE})\n *\w.{{0,150}}\n(?P=rule)$"),
    ("code", rf"(?={_FENCE})(?P<fence>`++|~++).*(?:\n(?![ \t]*(?P=fence)[`~]*[ \t\r]*$).*)*+(?:\n.*)?"),
    ("table", rf"{_ROW}\n{_TABLE_RULE}(?:\n{_ROW})*+|\|.*\|.*(?:\n[ \t]*\|.*)*+"),
    ("heading", rf"(?![-*+•] |{_RULE}).{{1,150}}\n{_RULE}"),
    ("list", rf"{_MARKER}.*(?:(?:{_LIST_GOES_ON})?{_NEXT_LINE})*+"),
    ("paragraph", rf".+(?:(?!\n{_FIRST_ITEM}){_NEXT_LINE})*+"),
]
_KINDS = [(kind, re.compile(pattern, re.MULTILINE)) for kind, pattern in _PATTERNS]
_INDENTED = re.compile(
    r"(?<=\n)(?: {4}|\t).*+(?:\n(?:[ \t\r]*+\n)*+(?: {4}|\t).*+)*+(?!\n[^\s])", re.MULTILINE
)
_SIGNS_OF_CODE = re.compile(r"[={}$]|\w\(|\w_\w|\s--\w")
_ITEM = re.compile(rf"^([ \t]*+){_MARKER}", re.MULTILINE)
_HEADER = re.compile(rf"({_ROW})\n{_TABLE_RULE}", re.MULTILINE)
_VISIBLE = re.compile(r"\S")


class Place(NamedTuple):
    date: str | None
    speaker: str | None
    section: str | None
    page: int | None


class Turn(NamedTuple):
    start: int
    end: int
    speaker: str | None


def place_at(unit: Unit, offset: int) -> Place:
    """At an offset in the document."""
    here = unit
    for change in unit.get("outline") or ():
        if change["start_char"] > offset:
            break
        here = change
    return Place(unit.get("date"), here.get("speaker"), here.get("section"), here.get("page"))


def turns(unit: Unit) -> list[Turn]:
    """The whole unit, divided where the speaker changes, by offsets in the document.

    A turn begins with its label, such as `ANA:`, unless it began in an earlier unit.
    """
    found = []
    start, speaker = unit["start_char"], unit.get("speaker")
    for change in unit.get("outline") or ():
        if change["speaker"] != speaker:
            found.append(Turn(start, change["start_char"], speaker))
            start, speaker = change["start_char"], change["speaker"]
    return [*found, Turn(start, unit["start_char"] + len(unit["text"]), speaker)]


def context_of(unit: Unit, *, title: bool = True) -> str:
    """Labelled lines that say what the unit's own text may not. Empty if nothing is known.

    The page is left out, because an edit far away would change it, and with it each prompt and vector.
    """
    # A top heading that is the title would be said twice.
    section = f"{unit.get('section') or ''}{SECTION_SEPARATOR}"
    section = section.removeprefix(f"{unit.get('title')}{SECTION_SEPARATOR}").removesuffix(SECTION_SEPARATOR)
    lines = {
        "Title": unit.get("title") if title else None,
        "Date": unit.get("date"),
        "Section": section,
        "Speaker at the start": unit.get("speaker"),
        "Table header": unit.get("table_header"),
    }
    return "\n".join(f"{label}: {value}" for label, value in lines.items() if value)


class Block(NamedTuple):
    kind: Kind
    start: int
    end: int


def blocks(text: str) -> list[Block]:
    """In order, and without the blanks around them. Everything else in the text is in exactly one."""
    found: list[Block] = []
    position = 0
    if front := _OPENING.match(text):
        found.append(Block("front_matter", front.end() - len(front[0].lstrip()), front.end()))
        position = front.end()
    while first := _VISIBLE.search(text, position):
        kind, match = next(
            (kind, match) for kind, form in _KINDS if (match := form.match(text, first.start()))
        )
        end = match.end()
        if kind == "paragraph" and found and (code := _indented_code(text, found[-1], first.start())):
            kind, end = "code", code
        position = first.start() + len(text[first.start() : end].rstrip())
        found.append(Block(kind, first.start(), position))
    return found


def list_items(text: str, block: Block) -> list[tuple[int, int]]:
    """The spans of a list's outermost items, each with what is nested in it."""
    margin = block.start - text.rfind("\n", 0, block.start) - 1
    later = _ITEM.finditer(text, block.start + 1, block.end)
    starts = [block.start, *(item.end(1) for item in later if len(item[1]) <= margin)]
    return [(start, start + len(text[start:end].rstrip())) for start, end in pairwise([*starts, block.end])]


def table_header(text: str, block: Block) -> str | None:
    """A table's first row, if a rule under it makes it the header."""
    match = _HEADER.match(text, block.start, block.end)
    return match[1].strip() if match else None


def _indented_code(text: str, before: Block, start: int) -> int | None:
    """Where it ends. Prose is indented too, so code must follow a colon or look like code."""
    if text.startswith(("    ", "\t"), text.rfind("\n", 0, before.start) + 1):
        return None
    lines = _INDENTED.match(text, text.rfind("\n", before.end, start) + 1)
    return lines.end() if lines and (text[before.end - 1] == ":" or _SIGNS_OF_CODE.search(lines[0])) else None
