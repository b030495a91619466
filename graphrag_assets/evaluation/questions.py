"""The user's questions, and reading a file of them by the readers that documents go through."""

import ast
import difflib
import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from graphrag_assets.errors import UsageError, as_assignment, worded
from graphrag_assets.ingest.formats import FORMATS, delimited, json_records
from graphrag_assets.ingest.input_file import InputFile
from graphrag_assets.ingest.problems import Problem, Unreadable
from graphrag_assets.ingest.records import as_text
from graphrag_assets.ingest.tabular import is_blank, is_gap
from graphrag_assets.query.conversation import History, checked
from graphrag_assets.query.request import check_question
from graphrag_assets.retrieval.filters import Where
from graphrag_assets.settings import Settings

Evidence = tuple[str, ...]
"""Texts that must all be found: one quotation, or the two ends of a triple."""

_SPELLINGS = {
    "question": "question questions query user_input",
    "id": "id qid question_id query_id",
    "gold_ids": "gold_ids gold_id gold gold_docs gold_documents gold_document document_ids document_id "
    "doc_ids doc_id relevant_ids relevant_docs",
    "gold_spans": "gold_spans",
    "exact_ids": "exact_ids",
    "exact_items": "exact_items",
    # A plain "count" is no label: in a log of searches it says how often a question was asked.
    "exact_count": "exact_count expected_count",
    "forbidden_ids": "forbidden_ids must_not_cite",
    "evidence": "evidence evidences evidence_list evidence_text reference_contexts",
    "answer": "answer answers answer_aliases reference reference_answer expected_answer gold_answer "
    "ground_truth",
    "unanswerable": "unanswerable no_answer is_impossible",
    "answerable": "answerable",
    "type": "type question_type",
    "kind": "kind",
    "history": "history chat_history",
    "where": "where",
    "written_by": "written_by",
}
NAMES = {name.replace("_", ""): field for field, names in _SPELLINGS.items() for name in names.split()}
_NO_ANSWER = ("unanswerable", "noanswer", "nullquery")
# The right reply to these is a question, so neither an answer nor a refusal is wrong.
_UNCLEAR = ("underspecified", "ambiguous")
_TRUTHS = dict.fromkeys(("true", "yes", "y", "x", "1"), True) | dict.fromkeys(
    ("false", "no", "n", "0"), False
)
_Record = tuple[int, list[tuple[str, object]]]
_PROBLEMS_SHOWN = 5


@dataclass(frozen=True)
class Question:
    text: str
    line: int = 0
    id: str | None = None
    type: str | None = None
    gold_ids: tuple[str, ...] = ()
    gold_spans: tuple[tuple[int, int], ...] = ()
    evidence: tuple[Evidence, ...] = ()
    answers: tuple[str, ...] = ()
    """Any one of them is right."""
    answerable: bool | None = None
    """None if the labels do not say."""
    history: History | None = None
    where: Where | None = None
    written_by: str | None = None
    """The model that wrote it, if one did."""
    exact_ids: tuple[str, ...] = ()
    """The answer must cite these documents and no other."""
    exact_items: tuple[str, ...] = ()
    """It must list these names or values and no other."""
    exact_count: int | None = None
    forbidden_ids: tuple[str, ...] = ()

    @property
    def needs_reading(self) -> bool:
        """It has a label that can be scored only if a model reads the answer."""
        return bool(self.exact_items) or self.exact_count is not None

    @property
    def is_unlabelled(self) -> bool:
        has_label = self.answers or self.exact_ids or self.forbidden_ids or self.needs_reading
        return self.answerable is None and not has_label and plain_name(self.type or "") not in _UNCLEAR


def plain_name(name: str) -> str:
    """`Gold IDs`, `gold-ids` and `goldIds` are one name."""
    return re.sub(r"[\W_]+", "", name.casefold())


def field_of(name: str) -> str | None:
    return NAMES.get(plain_name(name))


def question_from(line: int, record: Iterable[tuple[str, object]]) -> Question:
    """Raises a UsageError that says what is wrong with the record."""
    given: dict[str | None, list[Any]] = {}
    for name, value in record:
        if (text := as_text(value)) is None or text.strip():
            given.setdefault(field_of(name), []).append(value)

    def texts(field: str) -> tuple[str, ...]:
        items = (item for value in given.get(field, ()) for item in _items(value))
        return tuple(dict.fromkeys(filter(None, (_text(item, field) for item in items))))

    def one(field: str) -> str | None:
        return _text(given[field][0], field) if field in given else None

    if not (question := one("question")):
        raise UsageError('There is no question. Put it in a field named "question".')
    type_name = one("type") or next(
        (own.strip() for own in given.get("kind", ()) if isinstance(own, str)), None
    )
    kind = plain_name(type_name or "")
    given["exact_items"] = list(map(_listed, given.get("exact_items", ())))
    exact_ids, items, count = texts("exact_ids"), texts("exact_items"), _count(one("exact_count"))
    is_exact = bool(exact_ids or items) or count is not None
    gold, answers = texts("gold_ids"), () if kind in _UNCLEAR else texts("answer")
    evidence = tuple(_evidence(item) for value in given.get("evidence", ()) for item in _items(value))
    marks = {_truth(value, "answerable") for value in given.get("answerable", ())}
    marks |= {not _truth(value, "unanswerable") for value in given.get("unanswerable", ())}
    marks |= {False} if kind in _NO_ANSWER else set()
    if len(marks) > 1:
        raise UsageError("The question is marked as both answerable and unanswerable.")
    # Beside an empty list of documents, an answer may be the wording of a refusal.
    is_labelled = bool(gold or evidence or (answers and "gold_ids" not in given)) and kind not in _UNCLEAR
    answerable = marks.pop() if marks else is_labelled or is_exact or None
    if is_exact and not answerable:
        raise UsageError("The question is marked as unanswerable, but has an exact set or count.")
    spans = _spans(given["gold_spans"][0], gold) if "gold_spans" in given else ()
    if answerable is False:
        # Its answer is a refusal's wording, and its documents are those that only seem to answer.
        gold, spans, evidence, answers = (), (), (), ()
    history, where = (_nested(given[field][0]) if field in given else None for field in ("history", "where"))
    checked(history)
    if where is not None and not isinstance(where, Mapping):
        raise UsageError('"where" must be an object, such as {"year": 2024}.')
    return Question(
        check_question(question),
        line,
        one("id"),
        type_name,
        gold,
        spans,
        tuple(filter(None, evidence)),
        answers,
        answerable,
        history,
        where,
        one("written_by"),
        exact_ids,
        items,
        count,
        texts("forbidden_ids"),
    )


def _nested(value: object) -> Any:
    """A table's cell holds a list or an object as JSON, or as Python prints it."""
    if isinstance(value, str) and value.lstrip().startswith(("[", "{")):
        for parse in (json.loads, ast.literal_eval):
            with suppress(ValueError, SyntaxError, TypeError, RecursionError):
                if isinstance(parsed := parse(value.strip()), list | dict):
                    return parsed
    return value


def _items(value: object) -> list[Any]:
    value = _nested(value)
    if isinstance(value, dict) and isinstance(value.get("text"), list):
        value = value["text"]  # SQuAD's answers
    return value if isinstance(value, list) else [value]


def _listed(value: object) -> object:
    """A cell may separate names by semicolons or lines. A comma may be part of a name, as in "Acme, Inc."."""
    if not isinstance(value := _nested(value), str):
        return value
    parts = re.split(r"[;\n]", value.strip())
    if value.lstrip().startswith("[") or (len(parts) == 1 and "," in value):
        raise UsageError('Write "exact_items" as a JSON list, or put semicolons between the items.')
    return parts


def _count(text: str | None) -> int | None:
    # A gap in a column makes pandas write 7 as 7.0.
    if text and not re.fullmatch(r"[0-9]{1,15}(\.0)?", text):
        raise UsageError(f'"exact_count" must be a whole number in plain digits, not {text[:60]!r}.')
    return int(float(text)) if text else None


def _text(value: object, field: str) -> str:
    if isinstance(value, dict):
        keys = ("id", "document_id") if field.endswith("_ids") else ("text", "quote", "fact")
        value = next((value[key] for key in keys if key in value), value)
    if isinstance(value, bool) and field == "answer":
        return "yes" if value else "no"
    if isinstance(value, list) or (text := as_text(value)) is None:
        raise UsageError(f'"{field}" must be text, not {json.dumps(value, default=str)[:60]}.')
    return text.strip().encode(errors="replace").decode()


def _evidence(item: object) -> Evidence:
    # A triple's relation is a label, and no wording of the document's.
    parts = [item[0], item[2]] if isinstance(item, list) and len(item) == 3 else [item]
    return tuple(filter(None, (_text(part, "evidence") for part in parts)))


def _truth(value: object, field: str) -> bool:
    if (truth := _TRUTHS.get(_text(value, field).casefold())) is None:
        raise UsageError(f'"{field}" must be true or false, not {value!r}.')
    return truth


def _spans(value: object, gold: tuple[str, ...]) -> tuple[tuple[int, int], ...]:
    spans = _items(value)
    for span in spans:
        is_pair = isinstance(span, list) and [type(offset) for offset in span] == [int, int]
        if not is_pair or not 0 <= span[0] < span[1]:
            raise UsageError('"gold_spans" must be a list of [start, end] character offsets.')
    if spans and len(gold) != 1:
        raise UsageError('"gold_spans" needs exactly one gold id, to say which document they are in.')
    return tuple(map(tuple, spans))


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
        raise UsageError(f"Cannot read {path}: {worded(str(error), as_assignment)}") from None
    # `evaluate` takes `encoding` only after --set.
    refuse([replace(problem, reason=worded(problem.reason, as_assignment)) for problem in problems])
    if not questions:
        raise UsageError(f"{path} holds no questions.")
    notes = [*file.warnings, *_misspelt(names), *_unlabelled(questions)]
    warnings = [f"{path}: {worded(note, as_assignment)}" for note in notes]
    return QuestionFile(path, questions, warnings)


def refuse(problems: Sequence[Problem]) -> None:
    if problems:
        lines = [f"{p.path}, line {p.line}: {p.reason}" for p in problems[:_PROBLEMS_SHOWN]]
        more = len(problems) - len(lines)
        raise UsageError("\n".join([*lines, f"And {more:,} more."] if more else lines))


def _misspelt(names: set[str]) -> Iterator[str]:
    for name in sorted(names):
        if not field_of(name) and (close := difflib.get_close_matches(plain_name(name), NAMES, 1, 0.85)):
            yield f"the field {name!r} is not read. Did you mean {NAMES[close[0]]}?"


def _unlabelled(questions: list[Question]) -> Iterator[str]:
    if lines := [question.line for question in questions if question.is_unlabelled]:
        yield (
            f"{len(lines):,} of {len(questions):,} questions, from line {lines[0]}, count in no score "
            "of quality. For that, a question needs gold_ids, evidence, an answer, exact_ids, exact_items, "
            'exact_count, forbidden_ids or "unanswerable": true.'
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
