"""Which row of a table is its header, and which columns hold the text, the title and the id."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import count

from graphrag_assets.errors import fix
from graphrag_assets.ingest.problems import Unreadable
from graphrag_assets.settings import Settings

# Each role's usual names, best first. Two columns of the same rank are ambiguous.
USUAL_NAMES = {
    "text": (
        {"text"},
        {"content", "contents", "body", "pagecontent", "fulltext", "bodytext", "rawtext", "plaintext"},
        {"passage", "paragraph", "article", "document", "transcript"},
    ),
    "title": ({"title"}, {"documenttitle", "doctitle"}, {"headline"}, {"heading"}, {"subject"}, {"name"}),
    "id": ({"id"}, {"documentid", "docid"}, {"uuid", "guid", "uid"}),
}
HEADER_ROWS = 50


@dataclass(frozen=True)
class Columns:
    """Positions in a row."""

    text: int
    title: int | None
    id: int | None
    metadata: dict[str, int]


def named_column(role: str, settings: Settings) -> str | None:
    name: str | None = getattr(settings, f"{role}_column")
    return name


def called(name: str, header: Sequence[str]) -> list[int]:
    """The columns of that name: as spelled, else in any case and spacing."""
    exact = [position for position, cell in enumerate(header) if cell.strip() == name.strip()]
    return exact or [position for position, cell in enumerate(header) if _plain(cell) == _plain(name)]


def candidates(role: str, header: Sequence[str], settings: Settings) -> list[int]:
    if (name := named_column(role, settings)) and (found := called(name, header)):
        return found
    if found := called(role, header):
        return found
    plain = [_plain(cell) for cell in header]
    for names in USUAL_NAMES[role]:
        if found := [position for position, cell in enumerate(plain) if cell in names]:
            return found
    return []


def choose_columns(header: Sequence[str], settings: Settings, numbers: Sequence[int] = ()) -> Columns:
    """`numbers` says which columns of the file these are, if some are left out."""
    chosen: dict[str, int] = {}
    for role in USUAL_NAMES:
        found = candidates(role, header, settings)
        if len(found) > 1:
            names = [header[position].strip() for position in found]
            mend = name_the_column(role) if len(set(names)) > 1 else "Rename one. " + name_the_column(role)
            raise Unreadable(f"More than one column could be the {role} ({', '.join(names)}). " + mend)
        # A column that the user names as the text is not also the title by its usual name.
        if found and (found[0] not in chosen.values() or named_column(role, settings)):
            chosen[role] = found[0]
    if "text" not in chosen:
        raise Unreadable(lacks("text", header, settings))
    distinct = _distinct(header, numbers or count(1))
    others = {name: position for position, name in enumerate(distinct) if position not in chosen.values()}
    return Columns(chosen["text"], chosen.get("title"), chosen.get("id"), others)


def lacks(role: str, header: Sequence[str], settings: Settings) -> str:
    names = [" ".join(cell[:40].split()) for cell in header if cell.strip()]
    found = ", ".join(names[:20]) + (", ..." if len(names) > 20 else "") or "none"
    if name := named_column(role, settings):
        return f"No column is named {name!r} (found: {found}). " + name_the_column(role)
    return f"There is no {role} column (found: {found}). " + name_the_column(role)


def roles_found(header: Sequence[str], settings: Settings) -> int:
    """How much a row looks like a header: 0 without a text column, else the number of roles that it fills."""
    if not candidates("text", header, settings):
        return 0
    return sum(bool(candidates(role, header, settings)) for role in USUAL_NAMES)


def find_header(rows: Sequence[Sequence[str]], settings: Settings) -> int:
    """The header's position among a table's first rows, below any title rows. Not all may be blank."""
    widths = [sum(bool(cell.strip()) for cell in row) for row in rows]
    usual = max(Counter(filter(None, widths)).items(), key=lambda pair: (pair[1], pair[0]))[0]
    best = next(position for position, width in enumerate(widths) if width >= usual)
    best_score = (0, 0)
    for position, (row, width) in enumerate(zip(rows, widths, strict=True)):
        roles = roles_found(row, settings)
        # `text` may be a mere value, so alone it counts only in a row that stands where a header would.
        is_widest_yet = width > max([1, *widths[:position]])
        opens_block = width >= usual and 0 in widths[position - 1 : position] and all(widths[position:][:2])
        has_index = (
            position == 0 and width > 0 and not row[0].strip()
        )  # pandas leaves its first column unnamed.
        is_plausible = roles > 1 or is_widest_yet or opens_block or has_index or usual == 1
        if roles and is_plausible and (roles, width) > best_score:
            best, best_score = position, (roles, width)
    return best


def _plain(name: str) -> str:
    return re.sub(r"[\s_.\-\ufeff\u200b]+", "", name[:200]).casefold()


def _distinct(header: Sequence[str], numbers: Iterable[int]) -> list[str]:
    names: dict[str, None] = {}
    for number, cell in zip(numbers, header, strict=False):
        name = cell.strip() or f"column {number}"
        while name in names:
            name = f"{name} ({number})"
        names[name] = None
    return list(names)


def name_the_column(role: str) -> str:
    return fix(f"Pass {{{role}_column}} to name the right one.")
