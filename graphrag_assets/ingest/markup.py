"""The Markdown in which readers write what a page shows by layout: headings, lists, code and raised text."""

import re
from string import ascii_lowercase

from graphrag_assets.ingest.limits import MAX_TITLE_CHARACTERS

_LOOKS_LIKE_MARKUP = re.compile(r"^(?=#{1,6} |```)", re.MULTILINE)
_ONE_TERM = re.compile(r"[-−+]?(?:\d+(?:[.,]\d+)*|[^\W\d_]+)|\([^()]*\)|.")
_ORDINAL_ENDINGS = {"st", "nd", "rd", "th", "er", "re", "e", "ème", "º", "ª"}
_SIGNS_ALONE = re.compile(r"[\W_]+|\[.*\]")
_ROMAN = {"m": 1000, "cm": 900, "d": 500, "cd": 400, "c": 100, "xc": 90, "l": 50, "xl": 40}
_ROMAN |= {"x": 10, "ix": 9, "v": 5, "iv": 4, "i": 1}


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
