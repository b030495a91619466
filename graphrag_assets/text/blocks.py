"""The blocks of a text in Markdown or plain lines, as offsets.

A Markdown parser would be several times slower, and would take an indented paragraph of plain text for code.
"""

import re
from typing import Literal, NamedTuple

Kind = Literal["front_matter", "heading", "paragraph", "list", "table", "code"]

_FRONT_MATTER = (
    r"\s*+(?:---[ \t]*\r?\n(?=(?:#.*\n|\s*\n)*+[\w\"'-][\w \"'.-]*:\s)(?:.*\n)+?(?:---|\.\.\.)"
    r"|\+\+\+[ \t]*\r?\n(?:.*\n)+?\+\+\+)(?=[ \t]*\r?$)"
)
_MARKER = r"(?:[-*+•]|\d{1,3}[.)]|\(?[a-z]\))[ \t]+(?=\S)"
_RULE = r"(?:={3,}|-{3,}|~{3,}|\^{3,}|\*{3,}|\"{3,}|\#{3,}|\+{3,})[ \t\r]*$"
_FENCE = r"(?:`{3,}+[^`\n]*$|~{3,}+[ \t]*\w*[ \t\r]*$)"
_TABLE_RULE = r"[ \t]*+(?=[^\n|]*\|)\|?[ \t]*:?-+:?[ \t]*(?:\|[ \t]*:?-+:?[ \t]*)*+\|?[ \t\r]*$"
_ATX = r"\#{1,6}[ \t]+\S"
_OTHER_BLOCK = rf"[ \t\f]*+(?:`{{3,}}+[^`\n]*$|\|.*\|)|\f* {{0,3}}{_ATX}|.*\|.*\n{_TABLE_RULE}"
_NEXT_LINE = rf"\n(?!{_OTHER_BLOCK})[^\S\n]*+\S.*"
_OPENING = re.compile(_FRONT_MATTER, re.MULTILINE)
# Each is tried at a block's first character.
_KINDS: list[tuple[Kind, re.Pattern[str]]] = [
    (kind, re.compile(pattern, re.MULTILINE))
    for kind, pattern in (
        ("heading", rf"{_ATX}.*|(?P<rule>{_RULE})\n *\w.{{0,150}}\n(?P=rule)$"),
        ("code", rf"(?={_FENCE})(?P<fence>`++|~++).*(?:\n(?![ \t]*(?P=fence)[`~]*[ \t\r]*$).*)*+(?:\n.*)?"),
        ("table", rf".*\|.*\n{_TABLE_RULE}(?:\n.*\|.*)*+|\|.*\|.*(?:\n[ \t]*\|.*)*+"),
        ("heading", rf"(?![-*+•] |{_RULE}).{{1,150}}\n{_RULE}"),
        (
            "list",
            rf"{_MARKER}.*(?:{_NEXT_LINE}|(?:\n[ \t\r]*+(?=\n))++(?=\n(?:[ \t]|{_MARKER})){_NEXT_LINE})*+",
        ),
        ("paragraph", rf".+(?:\n(?!{_OTHER_BLOCK}|[ \t]*(?:[-*+•]|1[.)]|\(?a\))[ \t]+\S)[^\S\n]*+\S.*)*+"),
    )
]
_VISIBLE = re.compile(r"\S")


class Block(NamedTuple):
    kind: Kind
    start: int
    end: int


def blocks(text: str) -> list[Block]:
    """In order, and without the blanks around them. Everything else in the text is in exactly one."""
    found, position = [], 0
    if front := _OPENING.match(text):
        found.append(Block("front_matter", front.end() - len(front[0].lstrip()), front.end()))
        position = front.end()
    while first := _VISIBLE.search(text, position):
        for kind, pattern in _KINDS:
            if match := pattern.match(text, first.start()):
                position = first.start() + len(match[0].rstrip())
                found.append(Block(kind, first.start(), position))
                break
    return found
