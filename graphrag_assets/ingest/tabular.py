"""A table's header, columns and rows to documents, the same for every format that holds a table."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, compress, count, dropwhile, islice

from graphrag_assets.errors import fix
from graphrag_assets.ingest.cells import Formatted, Merged, shown
from graphrag_assets.ingest.decoding import unix_lines
from graphrag_assets.ingest.input_file import Document, InputFile
from graphrag_assets.ingest.problems import Problem, Unreadable
from graphrag_assets.ingest.records import adds_prose, as_text, field_text, flattened, is_prose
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
ABOVE_HEADER = "The row stands above the header of the table."

# In a price list or a ledger, such a column holds a name or a number of a few words.
_ALSO_LABELS, _LABEL_WORDS = ("article", "document"), 5
_FENCE = ["```"]  # It ends a table that was pasted from a chat.
_FIGURE = re.compile(
    r"(?P<year>(?:19|20)\d\d)|(?P<date>\d{1,4}[-/.]\d\d?[-/.]\d{1,4}(?:[ T].{1,30})?)"
    r"|(?P<number>[-+−(]?[$€£¥]? ?-?\d[\d.,' \u00a0\u202f]*(?:e[-+]?\d+)?[%$€£¥]?\)?)"
)

Row = tuple[int, Sequence[str]]


@dataclass(frozen=True)
class Columns:
    """Positions in a row."""

    text: int | None
    title: int | None
    id: int | None
    metadata: dict[str, int]
    names: Sequence[str]
    """Of every column."""
    is_text_only: bool
    """Whether the other columns stay out of the text, whatever they hold."""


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


def _chosen(header: Sequence[str], file: InputFile) -> dict[str, int]:
    chosen: dict[str, int] = {}
    for role in USUAL_NAMES:
        found, name = candidates(role, header, file.settings), named_column(role, file.settings)
        # Without a text column every field is in the text, so a role may stay unfilled.
        if len(found) > 1 and ("text" in chosen or file.text_only or (name and called(name, header))):
            names = [header[position].strip() for position in found]
            mend = name_the_column(role) if len(set(names)) > 1 else "Rename one. " + name_the_column(role)
            raise Unreadable(f"More than one column could be the {role} ({', '.join(names)}). " + mend)
        # A column that the user names as the text is not also the title by its usual name.
        if len(found) == 1 and (found[0] not in chosen.values() or name):
            chosen[role] = found[0]
    if file.text_only and "text" not in chosen:
        raise Unreadable(lacks("text", header, file.settings))
    return chosen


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
    usual, first = _usual(filter(None, widths)), next(compress(count(), widths))
    is_one_column = max(widths) == 1 or usual == len(rows[first]) == 1
    best, best_score = first if is_one_column else _first_across(rows), (0, 0)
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


def _usual(numbers: Iterable[int]) -> int:
    return max(Counter(numbers).items(), key=lambda pair: (pair[1], pair[0]))[0]


def _first_across(rows: Sequence[Sequence[str]]) -> int:
    """The first row that fills most of the table's width. A header may leave a column unnamed."""
    filled = {position: cells for position, row in enumerate(rows) if len(cells := list(_filled(row))) > 1}
    width, end = _usual(map(len, filled.values())), _usual(cells[-1] for cells in filled.values())
    return next(
        position
        for position, cells in filled.items()
        if (2 * len(cells) > width and cells[-1] >= end) or 3 * len(cells) > 2 * width
    )


def figure_kind(cell: str) -> str | None:
    """`year`, `date` or `number`; None for words."""
    match = _FIGURE.fullmatch(cell.strip())
    return match.lastgroup if match else None


def is_data(row: Sequence[str], below: Sequence[str]) -> bool:
    """Whether a table's first row is no header: it has figures only where the next has, or only prose."""
    kinds = [(figure_kind(cell), figure_kind(under)) for cell, under in zip(row, below, strict=False)]
    figures = [kind == under for kind, under in kinds if kind]
    return all(figures) if figures else all(map(is_prose, row))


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
    """Choose the columns, and note on the file whether it has those that the settings name.

    `numbers` says which columns of the file these are, if some are left out.
    """
    for role in USUAL_NAMES:
        if name := named_column(role, file.settings):
            if called(name, header):
                file.named_columns.add(role)
            else:
                file.lacking_columns.setdefault(role, lacks(role, header, file.settings))
    chosen, names = _chosen(header, file), _distinct(header, numbers or count(1))
    others = {name: position for position, name in enumerate(names) if position not in chosen.values()}
    is_named = bool(file.settings.text_column and called(file.settings.text_column, header))
    text, title, given_id = map(chosen.get, USUAL_NAMES)
    return Columns(text, title, given_id, others, names, is_named or file.text_only)


def row_document(file: InputFile, line: int, cells: Sequence[object], columns: Columns) -> Document | Problem:
    """The text is that of the text column alone, or else every field under its name."""
    metadata = {name: cells[position] for name, position in columns.metadata.items()}
    values: dict[str, str] = {}
    for role, at in (("id", columns.id), ("text", columns.text), ("title", columns.title)):
        if at is None:
            continue
        if (value := as_text(cell := cells[at])) is None:
            if columns.is_text_only or (role != "text" and named_column(role, file.settings)):
                reason = f"The {role} is a nested value, not a string. " + name_the_column(role)
                return file.problem(line, reason, values.get("id") or None, " ".join(values.values()))
            metadata[columns.names[at]] = cell
        # An id that is merged down several rows would be repeated.
        elif not (isinstance(cell, Merged) and cell.top < line and (role == "id" or file.text_only)):
            values[role] = value
    text, given_id = values.get("text", ""), values.get("id", "").strip() or None
    if columns.is_text_only or (
        "text" in values and not _is_label(text, columns) and not adds_prose(metadata.values(), text)
    ):
        for name, cell in list(metadata.items()):
            if isinstance(cell, Formatted) and cell.shown != cell:
                metadata[f"{name} (as shown)"] = cell.shown
        text = text if file.text_only else shown(text)
    else:
        text = _all_fields(cells, columns)
        metadata = metadata if "text" in values else flattened(metadata)
    if not text or text.isspace():
        return replace(file.problem(line, "The text is empty.", given_id), is_empty=True)
    return Document(given_id, values.get("title", ""), unix_lines(text), metadata, line)


def _all_fields(cells: Sequence[object], columns: Columns) -> str:
    """A row that has only an id is empty."""
    roles = (at for at in (columns.id, columns.text, columns.title) if at is not None)
    fields = {
        at: field_text(columns.names[at], cells[at]) for at in sorted({*roles, *columns.metadata.values()})
    }
    if not any(text for at, text in fields.items() if at != columns.id):
        return ""
    return "\n\n".join(filter(None, fields.values()))


def _is_label(text: str, columns: Columns) -> bool:
    if columns.text is None or columns.names[columns.text].casefold() not in _ALSO_LABELS:
        return False
    is_short = text[-1:].isalnum() and len(text.split(maxsplit=_LABEL_WORDS)) <= _LABEL_WORDS
    return is_short and bool(columns.metadata) and not is_prose(text)


def grid_documents(file: InputFile, grid: Iterable[Row | Problem]) -> Iterator[Document | Problem]:
    """The documents of one table, whose header is somewhere among the first rows."""
    rows = dropwhile(is_gap, grid)
    head = list(islice(rows, HEADER_ROWS))
    readable = [row for row in head if not isinstance(row, Problem)]
    if all(map(is_gap, readable)):
        yield from (row for row in head if isinstance(row, Problem))
        return
    start = find_header([cells for _, cells in readable], file.settings)
    line, header = readable[start]
    below = next((cells for _, cells in readable[start + 1 :] if not is_blank(cells)), [])
    if not roles_found(header, file.settings) and is_data(header, below):
        line, header = 0, [""] * len(header)
    for above, cells in readable:
        if above < line and not is_blank(cells):
            file.discard(ABOVE_HEADER, above)
    body = (row for row in chain(head, rows) if isinstance(row, Problem) or row[0] > line)
    yield from table_documents(file, header, body)


def table_documents(
    file: InputFile, header: Sequence[str], rows: Iterable[Row | Problem], numbers: Sequence[int] = ()
) -> Iterator[Document | Problem]:
    """`numbers` says which columns the cells are from, if some are left out."""
    columns = columns_of(file, header, numbers)
    # Spreadsheets pad a table with thousands of columns that have neither a name nor values.
    unnamed = {at: name for name, at in columns.metadata.items() if not header[at].strip()}
    named = {name: at for name, at in columns.metadata.items() if at not in unnamed}
    columns, width = replace(columns, metadata=named), len(header)
    while width - 1 in unnamed:
        width -= 1
    for row in rows:
        if isinstance(row, Problem):
            yield replace(row, document_id=_id_in(row.cells, len(header), columns))
            continue
        line, cells = row
        # Files that were joined end to end repeat their header.
        if cells in (header, _FENCE) or is_blank(cells):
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
    is_before = columns.id < (width / 2 if columns.text is None else columns.text)
    return cells[columns.id if is_before else columns.id - width].strip(' "') or None


def is_gap(row: Row | Problem) -> bool:
    return not isinstance(row, Problem) and is_blank(row[1])


def is_blank(cells: Sequence[str]) -> bool:
    return not any(cell and not cell.isspace() for cell in cells)
