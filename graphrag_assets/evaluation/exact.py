"""Labels that an answer meets or fails: exact sets, counts, and documents that it must not cite.

Citations are compared as they are. Prose is read by a model, which reports what the answer says and gives
no verdict: the comparison is made here. Each check gives the answer's fault, or "" if it has none.
"""

from collections.abc import Sequence

from pydantic import BaseModel

from graphrag_assets.evaluation.candidate import Candidate
from graphrag_assets.evaluation.judge import asked
from graphrag_assets.evaluation.questions import Question
from graphrag_assets.evaluation.scores import Text, own_words
from graphrag_assets.llm.task import Task
from graphrag_assets.nlp.sentences import one_line
from graphrag_assets.query.results import Answer

_NAMED = 3
"""So many names fit on the line of a miss."""


class StatedCount(BaseModel):
    words: str
    count: int | None


class StatedItem(BaseModel):
    words: str
    match: int | None


class StatedItems(BaseModel):
    items: list[StatedItem]


COUNT = Task("stated_count", StatedCount, cap=200)
ITEMS = Task("stated_items", StatedItems, cap=2000)


def some_of(names: Sequence[str]) -> str:
    more = f" and {len(names) - _NAMED:,} more" if len(names) > _NAMED else ""
    return ", ".join(names[:_NAMED]) + more


def citation_faults(question: Question, answer: Answer) -> dict[str, str]:
    """By measure."""
    cited, faults = list(dict.fromkeys(citation.document_id for citation in answer.citations)), {}
    if question.exact_ids:
        lacking = [own for own in question.exact_ids if own not in cited]
        extra = [own for own in cited if own not in question.exact_ids]
        fault = _difference("did not cite", lacking, "also cited", extra)
        faults["exact_ids"] = "refused" if answer.refused else fault
    if question.forbidden_ids:
        forbidden = [own for own in cited if own in question.forbidden_ids]
        faults["forbidden_ids"] = f"cited the forbidden {some_of(forbidden)}" if forbidden else ""
    return faults


async def count_fault(asker: Candidate, model: str, question: Question, answer: Answer) -> str:
    """The model is not shown the right count, so it cannot be led by it."""
    said = own_words(answer)
    stated = await asker.call(COUNT, model, **asked(question), answer=said)
    if stated.count is None or not _is_in(stated.words, Text(said)):
        return f"stated no count, where {question.exact_count:,} is right"
    if stated.count != question.exact_count:
        return f"counted {stated.count:,}, where {question.exact_count:,} is right"
    return ""


async def items_fault(asker: Candidate, model: str, question: Question, answer: Answer) -> str:
    said, expected = own_words(answer), dict(enumerate(question.exact_items, 1))
    numbered = "\n".join(f"{number}. {one_line(item)}" for number, item in expected.items())
    stated = await asker.call(ITEMS, model, **asked(question), expected=numbered, answer=said)
    text = Text(said)
    matched = {item.match for item in stated.items if _is_in(item.words, text)}
    lacking = [item for number, item in expected.items() if number not in matched]
    extra = [item.words for item in stated.items if item.match not in expected]
    return _difference("did not list", lacking, "also listed", extra)


def _is_in(words: str, answer: Text) -> bool:
    """A model that answers the question itself, or copies the right list, earns the answer nothing."""
    return answer.share_of(words, run=1) == 1


def _difference(lacks: str, lacking: Sequence[str], adds: str, extra: Sequence[str]) -> str:
    return "; ".join(f"{verb} {some_of(names)}" for verb, names in ((lacks, lacking), (adds, extra)) if names)
