"""JSON and JSON Lines. Either is found under the other's extension, so the content decides."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from itertools import islice, pairwise
from typing import Any, Self

from graphrag_assets.errors import fix
from graphrag_assets.ingest.input_file import Document, InputFile
from graphrag_assets.ingest.limits import MAX_NESTING, nests_too_deeply
from graphrag_assets.ingest.problems import Problem, Unreadable
from graphrag_assets.ingest.records import adds_prose
from graphrag_assets.ingest.tabular import Columns, candidates, columns_of, row_document

Record = tuple[int, object]

_TOO_DEEP = f"The JSON nests more than {MAX_NESTING} levels deep, which is the limit."
_SPACE = re.compile(r"[\s\ufeff]*")
_PUNCTUATION = re.compile(r"[\s,:]*")
_MEMBER_OR_BRACKET = re.compile(
    r'"(?P<key>[^"\\]*+)"\s*+:\s*+(?P<value>"[^"\\]*+"|[-\d.]++)(?=\s*+[,}])|"(?:[^"\\]|\\.)*+"?|[{}]'
)
_FIRST_LINES = 50
_MOST_WRAPPERS = 3  # Objects around a list of records, as in {"data": {"search": {"edges": [...]}}}


class _Number(float):
    """Remembers its spelling, because the ids 1.1 and 1.10 differ."""

    spelling: str

    def __new__(cls, spelling: str) -> Self:
        number = super().__new__(cls, spelling)
        number.spelling = spelling
        return number

    def __str__(self) -> str:
        return self.spelling


# Not strict, so that a raw tab or line break inside a string is text.
_DECODER = json.JSONDecoder(parse_float=_Number, strict=False)


def read(file: InputFile) -> Iterator[Document | Problem]:
    lines = file.lines()
    if _has_many_values(file, lines):
        return _documents(file, _streamed(file, lines))
    text = file.text()
    try:
        placed = _records(file, text)
    except (ValueError, RecursionError) as error:
        if not _is_line_by_line(file, lines):
            where = f"Line {error.lineno}: " if isinstance(error, json.JSONDecodeError) else ""
            raise Unreadable(where + _explain(error)) from None
        return _documents(file, _lines(file, enumerate(lines, 1)))
    return _documents(file, _numbered(text, placed))


def values(file: InputFile) -> Iterator[Record | Problem]:
    """Each line's value or, of a file that is one array, each element. For records that are no documents."""
    lines = file.lines()
    first = islice(filter(str.strip, lines), _FIRST_LINES)
    if not any(all(isinstance(_value(line), dict | list) for line in pair) for pair in pairwise(first)):
        text = file.text()
        try:
            whole = _DECODER.decode(text)
        except (ValueError, RecursionError) as error:
            if not _is_line_by_line(file, lines):
                where = f"Line {error.lineno}: " if isinstance(error, json.JSONDecodeError) else ""
                raise Unreadable(where + _explain(error)) from None
        else:
            start = _skip(_SPACE, text, 0)
            is_array = isinstance(whole, list) and any(isinstance(member, dict | list) for member in whole)
            placed = zip(_offsets(text, start), whole, strict=True) if is_array else [(start, whole)]
            return _numbered(text, placed)
    return _lines(file, enumerate(lines, 1), (dict, list))


def _has_many_values(file: InputFile, lines: Iterable[str]) -> bool:
    """Two lines in a row that are each a whole value cannot be parts of one value."""
    first = islice(filter(str.strip, lines), _FIRST_LINES)
    # Looking ahead spares parsing a file that is one long line.
    pairs = (all(isinstance(_value(line), dict | str) for line in pair) for pair in pairwise(first))
    return any(pairs) and _is_line_by_line(file, lines)


def _streamed(file: InputFile, lines: Iterable[str]) -> Iterator[Record | Problem]:
    """Records may span or share lines only if all of the file is valid. Most files never raise the matter."""
    for number, line in enumerate(lines, 1):
        if isinstance(value := _value(line), dict):
            yield number, value
        elif line.strip():
            break
    else:
        return
    trial, rest = (islice(enumerate(lines, 1), number - 1, None) for _ in range(2))
    try:
        for _ in _values(trial):
            pass
    except (ValueError, RecursionError):
        yield from _lines(file, rest)
    else:
        yield from _values(rest)


def _value(line: str) -> object:
    try:
        return _DECODER.decode(line)
    except (ValueError, RecursionError):
        return None


def _values(lines: Iterator[tuple[int, str]]) -> Iterator[Record]:
    """Valid JSON values in a row, wherever their lines end."""
    for number, text in lines:
        position, taken = 0, 1
        while (start := _skip(_SPACE, text, position)) < len(text):
            try:
                value, end = _DECODER.raw_decode(text, start)
            except json.JSONDecodeError as error:
                is_cut = error.pos >= len(text.rstrip()) or error.msg.startswith("Unterminated string")
                # Twice as many each time, so that a long value is not parsed once for each of its lines.
                if not (is_cut and (more := [line for _, line in islice(lines, taken)])):
                    raise
                text, position = "\n".join([text[position:], *more]), 0
                taken *= 2
            else:
                yield number + text.count("\n", position, start), value
                number, position, taken = number + text.count("\n", position, end), end, 1


def _documents(file: InputFile, records: Iterable[Record | Problem]) -> Iterator[Document | Problem]:
    known: dict[tuple[str, ...], Columns | str] = {}
    for record in records:
        if isinstance(record, Problem):
            yield record
            continue
        line, fields = record
        if isinstance(fields, str):
            fields = {file.settings.text_column or "text": fields}
        if not isinstance(fields, dict):
            yield file.problem(line, 'The record is not an object such as {"text": "..."}.')
            continue
        header = tuple(fields)
        if header not in known:
            try:
                known[header] = columns_of(file, header)
            except Unreadable as error:
                known[header] = str(error)
        if isinstance(columns := known[header], str):
            yield file.problem(line, columns, _id_among(file, fields), ",".join(map(_plain, fields.values())))
        elif nests_too_deeply(fields):
            yield file.problem(line, _TOO_DEEP)
        else:
            yield row_document(file, line, list(fields.values()), columns)


def _records(file: InputFile, text: str) -> list[tuple[int, object]]:
    """Each record with its offset, where the text is wholly valid: one JSON value, or several in a row."""
    values = []
    position = _skip(_SPACE, text, 0)
    while position < len(text):
        value, end = _DECODER.raw_decode(text, position)
        values.append((position, value))
        position = _skip(_SPACE, text, end)
    return _unwrapped(file, text, *values[0]) if len(values) == 1 else values


def _unwrapped(file: InputFile, text: str, start: int, value: object) -> list[tuple[int, object]]:
    """The records inside a file's only value."""
    if isinstance(value, list):
        return list(zip(_offsets(text, start), value, strict=True))
    if value is None or value == {}:
        return []
    if not isinstance(value, dict):
        return [(start, value)]
    if _has_text(file, value) and not _holds_records(file, value[_text_key(file, value)]):
        return [(start, record) for record in _transposed(value) or [value]]
    members = _offsets(text, start)
    offsets = {
        _DECODER.raw_decode(text, key)[0]: at for key, at in zip(members[::2], members[1::2], strict=True)
    }
    texts = sum(_has_text(file, member) for member in value.values())
    if 2 * texts >= len(value) and all(isinstance(member, dict) for member in value.values()):
        return [(offsets[key], _with_id(file, key, member)) for key, member in value.items()]
    lists = [key for key, member in value.items() if _holds_records(file, member)]
    if not file.text_only:
        # A ticket with its comments is one record.
        if candidates("id", list(value), file.settings) and (not lists or adds_prose(_scalars(value), "")):
            return [(start, value)]
        if not lists:
            return _without_text(file, text, start, value, offsets)
    lists = lists or [key for key, member in value.items() if _is_objects(member)][:1]
    prose = [key for key, member in value.items() if isinstance(member, str) and " " in member]
    if not lists:
        # `{"data": []}` is a table without rows.
        return [] if [] in value.values() and not prose else [(start, value)]
    if prose:
        file.warnings.append(
            f"read the records under {lists[0]!r}, and skipped {', '.join(map(repr, prose))}. "
            + fix("If one of those is the text, pass {text_column}.")
        )
    return [record for key in lists for record in _unwrapped(file, text, offsets[key], value[key])]


def _without_text(
    file: InputFile, text: str, start: int, value: dict[str, Any], offsets: Mapping[str, int]
) -> list[tuple[int, object]]:
    """The records of an object that has no text key. What stands beside them is one more, if it has words."""
    members = list(value.values())
    if len(members) > 1 and (rows := _transposed(value)):
        if isinstance(members[0], dict) and not all(key.isdigit() for key in members[0]):
            return [(offsets[key], _with_id(file, key, member)) for key, member in value.items()]
        if not any(map(_is_objects, members)):
            return [(start, row) for row in rows]
    wrappers = {key: member for key, member in value.items() if _wraps_records(member)}
    rest = {key: member for key, member in value.items() if key not in wrappers}
    records = [record for key in wrappers for record in _unwrapped(file, text, offsets[key], value[key])]
    # `{"data": [], "page": 1}` is a table without rows.
    is_envelope = wrappers or [] in members
    return records if is_envelope and not _has_words(rest) else [(start, rest), *records]


def _wraps_records(value: object, depth: int = _MOST_WRAPPERS) -> bool:
    if isinstance(value, dict):
        return depth > 0 and any(_wraps_records(member, depth - 1) for member in value.values())
    return _is_objects(value)


def _has_words(value: object) -> bool:
    if isinstance(value, dict | list):
        return any(map(_has_words, value.values() if isinstance(value, dict) else value))
    return isinstance(value, str) and bool(value.strip())


def _scalars(fields: dict[str, Any]) -> list[object]:
    return [member for member in fields.values() if not isinstance(member, dict | list)]


def _plain(value: object) -> str:
    return "" if isinstance(value, dict | list) else str(value)


def _has_text(file: InputFile, value: object) -> bool:
    return isinstance(value, dict) and bool(candidates("text", list(value), file.settings))


def _text_key(file: InputFile, fields: dict[str, Any]) -> str:
    keys = list(fields)
    return keys[candidates("text", keys, file.settings)[0]]


def _is_objects(value: object) -> bool:
    return isinstance(value, list) and any(isinstance(member, dict) for member in value)


def _holds_records(file: InputFile, value: object) -> bool:
    return isinstance(value, list) and any(_has_text(file, member) for member in value)


def _with_id(file: InputFile, key: str, fields: dict[str, Any]) -> dict[str, Any]:
    return fields if candidates("id", list(fields), file.settings) else {"id": key, **fields}


def _transposed(table: dict[str, Any]) -> list[dict[str, Any]]:
    """Rows from an object of columns, as pandas and Polars write them; none from any other object."""
    columns = list(table.values())
    if all(isinstance(column, dict) and column.keys() == columns[0].keys() for column in columns):
        return [{name: column[key] for name, column in table.items()} for key in columns[0]]
    if all(isinstance(column, list) and len(column) == len(columns[0]) for column in columns):
        return [dict(zip(table, row, strict=True)) for row in zip(*columns, strict=True)]
    return []


def _offsets(text: str, start: int) -> list[int]:
    """Where each element of a valid array begins, or each key and each value of an object."""
    offsets = []
    position = _skip(_SPACE, text, start + 1)
    while text[position] not in "]}":
        offsets.append(position)
        position = _skip(_PUNCTUATION, text, _DECODER.raw_decode(text, position)[1])
    return offsets


def _numbered(text: str, placed: Iterable[tuple[int, object]]) -> Iterator[Record]:
    line, counted = 1, 0
    for offset, value in sorted(placed, key=lambda pair: pair[0]):
        line, counted = line + text.count("\n", counted, offset), offset
        yield line, value


def _is_line_by_line(file: InputFile, lines: Iterable[str]) -> bool:
    if not file.path.lower().endswith(".json"):
        return True
    first = next(_lines(file, enumerate(lines, 1)), None)
    return isinstance(first, tuple) and isinstance(first[1], dict)


def _lines(
    file: InputFile, lines: Iterable[tuple[int, str]], kinds: tuple[type, ...] = (dict,)
) -> Iterator[Record | Problem]:
    for line, text in lines:
        source = text.strip().strip("\ufeff\x1a").removesuffix(",")
        if not source:
            continue
        try:
            value = _DECODER.decode(source)
        except (ValueError, RecursionError) as error:
            yield file.problem(line, _explain(error), _id_among(file, _plain_members(source)), source)
        else:
            # A bare string among broken lines is more likely a shred of a record than a document.
            yield line, value if isinstance(value, kinds) else None


def _plain_members(source: str) -> dict[str, str]:
    """What can be made out of a broken record's own strings and numbers, leaving out nested objects."""
    members, depth = {}, 0
    for match in _MEMBER_OR_BRACKET.finditer(source):
        depth += (match[0] == "{") - (match[0] == "}")
        if match["key"] and depth == 1:
            members[match["key"]] = match["value"].strip('"')
    return members


def _id_among(file: InputFile, fields: Mapping[str, object]) -> str | None:
    found = candidates("id", list(fields), file.settings)
    value = list(fields.values())[found[0]] if len(found) == 1 else None
    return str(value).strip() or None if isinstance(value, str | int | float) else None


def _explain(error: Exception) -> str:
    if isinstance(error, RecursionError):
        return _TOO_DEEP
    if isinstance(error, json.JSONDecodeError):
        fault = error.msg.removesuffix(" at").removesuffix(" starting")
        return f"The JSON is broken at column {error.colno} ({fault})."
    return "The JSON holds a number of thousands of digits. Put it in quotes."


def _skip(pattern: re.Pattern[str], text: str, position: int) -> int:
    match = pattern.match(text, position)
    return match.end() if match else position
