"""Reading a file of questions, by the readers that documents go through."""

import difflib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from graphrag_assets.errors import UsageError
from graphrag_assets.evaluation.questions import NAMES, Question, field_of, plain_name, question_from
from graphrag_assets.ingest.formats import FORMATS, delimited, json_records
from graphrag_assets.ingest.input_file import InputFile
from graphrag_assets.ingest.problems import Problem, Unreadable
from graphrag_assets.ingest.rows import is_blank, is_gap
from graphrag_assets.settings import Settings

_Record = tuple[int, list[tuple[str, object]]]
_PROBLEMS_SHOWN = 5


@dataclass(frozen=True)
class QuestionFile:
    path: Path
    questions: list[Question]
    warnings: list[str]


def read_questions(path: Path, encoding: str | None = None) -> QuestionFile:
    """All of the file or none of it: a score over some of the questions would mislead."""
    file = InputFile(str(path), path, Settings(encoding=encoding))
    readers = {"json_records": _from_json, "delimited": _from_table, "plain": _from_lines}
    if not (reader := readers.get(FORMATS.get(path.suffix.lower(), "json_records"))):
        raise UsageError(
            f"Cannot read questions from a {path.suffix} file. Save {path} as CSV or JSON Lines."
        )
    questions, problems, names = [], [], set[str]()
    try:
        for record in reader(file):
            if isinstance(record, Problem):
                problems.append(record)
                continue
            names.update(name for name, _ in record[1])
            try:
                questions.append(question_from(*record))
            except UsageError as error:
                problems.append(file.problem(record[0], str(error)))
    except FileNotFoundError:
        raise UsageError(f"{path} does not exist. `evaluate {path} --generate 50` would write it.") from None
    except (OSError, Unreadable) as error:
        raise UsageError(f"Cannot read {path}: {_in_our_terms(str(error))}") from None
    refuse(problems)
    if not questions:
        raise UsageError(f"{path} holds no questions.")
    notes = [*file.warnings, *_misspelt(names), *_unlabelled(questions)]
    warnings = [f"{path}: {_in_our_terms(note)}" for note in notes]
    return QuestionFile(path, questions, warnings)


def refuse(problems: Sequence[Problem]) -> None:
    if problems:
        lines = [f"{p.path}, line {p.line}: {p.reason}" for p in problems[:_PROBLEMS_SHOWN]]
        more = len(problems) - len(lines)
        raise UsageError("\n".join([*lines, f"And {more:,} more."] if more else lines))


def _in_our_terms(message: str) -> str:
    return message.replace("--encoding", "--set encoding=NAME")


def _misspelt(names: set[str]) -> Iterator[str]:
    for name in sorted(names):
        if not field_of(name) and (close := difflib.get_close_matches(plain_name(name), NAMES, 1, 0.85)):
            yield f"the field {name!r} is not read. Did you mean {NAMES[close[0]]}?"


def _unlabelled(questions: list[Question]) -> Iterator[str]:
    if lines := [question.line for question in questions if question.is_unlabelled]:
        yield (
            f"{len(lines):,} of {len(questions):,} questions, from line {lines[0]}, count in no score "
            'of quality. For that, a question needs gold_ids, evidence, an answer or "unanswerable": true.'
        )


def _from_json(file: InputFile) -> Iterator[_Record | Problem]:
    for found in json_records.values(file):
        if isinstance(found, Problem):
            yield found
            continue
        line, value = found
        for record in _unwrapped(value):
            if isinstance(record, str):
                yield line, [("question", record)]
            elif isinstance(record, dict):
                yield line, list(record.items())
            else:
                yield file.problem(line, 'The record is not an object such as {"question": "..."}.')


def _unwrapped(value: object) -> list[object]:
    """The records of a list, or of an object such as {"data": [...]}."""
    if isinstance(value, dict) and not any(map(_asks, value.items())):
        for name, member in value.items():
            if isinstance(member, list) and (name == "questions" or any(map(_is_question, member))):
                return member
    return value if isinstance(value, list) else [value]


def _asks(field: tuple[str, object]) -> bool:
    return field_of(field[0]) == "question" and isinstance(field[1], str)


def _is_question(value: object) -> bool:
    return isinstance(value, dict) and any(map(_asks, value.items()))


def _from_table(file: InputFile) -> Iterator[_Record | Problem]:
    rows = [row for row in delimited.grid(file, _header_of) if not is_gap(row)]
    readable = [row for row in rows if not isinstance(row, Problem)]
    start, known = _header_of([cells for _, cells in readable])
    if not known:
        raise Unreadable('No column is named "question". Add a header row.')
    header_line, header = readable[start]
    yield from (row for row in rows if isinstance(row, Problem))
    for line, cells in readable:
        if line <= header_line or cells == header:
            continue
        if is_blank(cells[len(header) :]):
            yield line, list(zip(header, cells, strict=False))
        else:
            counts = f"The row has {len(cells)} cells and the header {len(header)}."
            yield file.problem(line, f"{counts} Quote cells that hold the separator.")


def _header_of(rows: Sequence[Sequence[str]]) -> tuple[int, int]:
    """The row that names the most fields, the question among them. A title above it may be "Questions"."""
    named = [set(filter(None, map(field_of, cells))) for cells in rows]
    counts = [len(fields) if "question" in fields else 0 for fields in named] or [0]
    return counts.index(max(counts)), max(counts)


def _from_lines(file: InputFile) -> Iterator[_Record | Problem]:
    if file.text().lstrip().startswith("{"):
        return _from_json(file)
    return ((line, [("question", text)]) for line, text in enumerate(file.lines(), 1) if text.strip())
