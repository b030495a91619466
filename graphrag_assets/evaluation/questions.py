"""A question with its labels, from a record whose fields may go by several names."""

import ast
import json
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from graphrag_assets.errors import UsageError
from graphrag_assets.ingest.rows import as_text
from graphrag_assets.query.conversation import History, checked
from graphrag_assets.query.request import check_question
from graphrag_assets.retrieval.filters import Where

Evidence = tuple[str, ...]
"""Texts that must all be found: one quotation, or the two ends of a triple."""

_SPELLINGS = {
    "question": "question questions query user_input",
    "id": "id qid question_id query_id",
    "gold_ids": "gold_ids gold_id gold gold_docs gold_documents gold_document document_ids document_id "
    "doc_ids doc_id relevant_ids relevant_docs",
    "gold_spans": "gold_spans",
    "evidence": "evidence evidences evidence_list evidence_text reference_contexts",
    "answer": "answer answers answer_aliases reference reference_answer expected_answer gold_answer "
    "ground_truth",
    "unanswerable": "unanswerable no_answer is_impossible",
    "answerable": "answerable",
    "type": "type question_type",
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

    @property
    def is_unlabelled(self) -> bool:
        return self.answerable is None and not self.answers and plain_name(self.type or "") not in _UNCLEAR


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
    kind = plain_name(one("type") or "")
    gold, answers = texts("gold_ids"), () if kind in _UNCLEAR else texts("answer")
    evidence = tuple(_evidence(item) for value in given.get("evidence", ()) for item in _items(value))
    marks = {_truth(value, "answerable") for value in given.get("answerable", ())}
    marks |= {not _truth(value, "unanswerable") for value in given.get("unanswerable", ())}
    marks |= {False} if kind in _NO_ANSWER else set()
    if len(marks) > 1:
        raise UsageError("The question is marked as both answerable and unanswerable.")
    # Beside an empty list of documents, an answer may be the wording of a refusal.
    is_labelled = bool(gold or evidence or (answers and "gold_ids" not in given)) and kind not in _UNCLEAR
    answerable = marks.pop() if marks else is_labelled or None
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
        one("type"),
        gold,
        spans,
        tuple(filter(None, evidence)),
        answers,
        answerable,
        history,
        where,
        one("written_by"),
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


def _text(value: object, field: str) -> str:
    if isinstance(value, dict):
        keys = ("id", "document_id") if field == "gold_ids" else ("text", "quote", "fact")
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
