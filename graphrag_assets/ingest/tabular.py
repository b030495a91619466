"""A table's header, columns and rows to documents, the same for every format that holds a table."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, compress, count, dropwhile, islice

from graphrag_assets.errors import fix
from graphrag_assets.ingest.decoding import unix_lines
from graphrag_assets.ingest.input_file import Document, InputFile
from graphrag_assets.ingest.problems import Problem, Unreadable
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

Row = tuple[int, Sequence[str]]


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


def columns_of(file: InputFile, header: Sequence[str], numbers: Sequence[int] = ()) -> Columns:
    """Choose the columns, and note on the file whether it has those that the settings name."""
    for role in USUAL_NAMES:
        if name := named_column(role, file.settings):
            if called(name, header):
                file.named_columns.add(role)
            else:
                file.lacking_columns.setdefault(role, lacks(role, header, file.settings))
    return choose_columns(header, file.settings, numbers)


def row_document(file: InputFile, line: int, cells: Sequence[object], columns: Columns) -> Document | Problem:
    text = as_text(cells[columns.text])
    title = "" if columns.title is None else as_text(cells[columns.title])
    given_id = "" if columns.id is None else as_text(cells[columns.id])
    if text is None or title is None or given_id is None:
        role = "text" if text is None else "title" if title is None else "id"
        reason = f"The {role} is a nested value, not a string. " + name_the_column(role)
        return file.problem(line, reason, given_id or None, given_id or text or "")
    if not text or text.isspace():
        return replace(file.problem(line, "The text is empty.", given_id.strip() or None), is_empty=True)
    metadata = {name: cells[position] for name, position in columns.metadata.items()}
    return Document(given_id.strip() or None, title, unix_lines(text), metadata, line)


def grid_documents(
    file: InputFile, grid: Iterable[Row | Problem], numbers: Sequence[int] = ()
) -> Iterator[Document | Problem]:
    """The documents of a CSV file or a sheet, whose header is somewhere among the first rows.

    `numbers` says which columns the cells are from, if some are left out.
    """
    rows = dropwhile(is_gap, grid)
    head = list(islice(rows, HEADER_ROWS))
    readable = [row for row in head if not isinstance(row, Problem)]
    if all(map(is_gap, readable)):
        yield from (row for row in head if isinstance(row, Problem))
        return
    header_line, header = readable[find_header([cells for _, cells in readable], file.settings)]
    columns = columns_of(file, header, numbers)
    # Spreadsheets pad a table with thousands of columns that have neither a name nor values.
    unnamed = {at: name for name, at in columns.metadata.items() if not header[at].strip()}
    named = {name: at for name, at in columns.metadata.items() if at not in unnamed}
    columns, width = replace(columns, metadata=named), len(header)
    while width - 1 in unnamed:
        width -= 1
    for row in chain(head, rows):
        if isinstance(row, Problem):
            yield replace(row, document_id=_id_in(row.cells, len(header), columns))
            continue
        line, cells = row
        # Files that were joined end to end repeat their header.
        if line <= header_line or cells == header or is_blank(cells):
            continue
        if not is_blank(cells[len(header) :]):
            counts = f"The row has {len(cells)} cells and the header {len(header)}."
            mend = "Name every column, and quote cells that hold the separator."
            yield file.problem(line, f"{counts} {mend}", _id_in(cells, len(header), columns), ",".join(cells))
            continue
        filled = {unnamed[at]: at for at in _filled(cells) if at in unnamed} if unnamed else {}
        own = replace(columns, metadata=named | filled) if filled else columns
        yield row_document(file, line, [*cells, *[""] * (width - len(cells))], own)


def _filled(cells: Sequence[str]) -> Iterator[int]:
    return (at for at in compress(count(), cells) if not cells[at].isspace())


def _id_in(cells: Sequence[str], width: int, columns: Columns) -> str | None:
    """A broken row's id. Its text may have fallen into several cells, so count from the nearer end."""
    if columns.id is None or len(cells) < (1 if columns.id == 0 else width):
        return None
    return cells[columns.id if columns.id < columns.text else columns.id - width].strip(' "') or None


def is_gap(row: Row | Problem) -> bool:
    return not isinstance(row, Problem) and is_blank(row[1])


def is_blank(cells: Sequence[str]) -> bool:
    return not any(cell and not cell.isspace() for cell in cells)


def as_text(value: object) -> str | None:
    """A cell as the user would read it; None for a value with no such form."""
    if isinstance(value, str):
        return value
    if value is None or value != value:  # NaN is how pandas writes a gap.
        return ""
    if type(value) is float and value.is_integer():  # A gap turns pandas' whole numbers into floats.
        return str(int(value))
    if isinstance(value, list) and all(isinstance(part, str) for part in value):
        return "\n\n".join(value)
    if isinstance(value, dict) and len(value) == 1 and "$oid" in value:  # MongoDB's exports
        return as_text(value["$oid"])
    if isinstance(value, bytes):
        try:
            return value.decode()
        except UnicodeError:
            return None
    return None if isinstance(value, dict | list) else str(value)
