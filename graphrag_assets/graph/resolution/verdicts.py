"""Asking the model which names of each candidate group are the same thing."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from pydantic import BaseModel

from graphrag_assets.llm.task import Task
from graphrag_assets.text.sentences import one_line
from graphrag_assets.work import Work

_LONGEST_NAME = 120
_LONGEST_CONTEXT = 140


class Verdict(BaseModel):
    id: int
    groups: list[list[int]]


class Verdicts(BaseModel):
    results: list[Verdict]


RESOLVE = Task("resolve", Verdicts, cap=48, role="resolution")


@dataclass(frozen=True)
class Candidate:
    name: str
    type: str
    context: str


def same_things(
    groups: Sequence[Sequence[str]], candidates: Mapping[str, Candidate], work: Work
) -> Iterator[list[str]]:
    """The keys that the model takes for one entity. A failed job merges nothing."""
    if not groups:
        return
    jobs = ["\n".join(_line(at, candidates[key]) for at, key in enumerate(group, 1)) for group in groups]
    verdicts = work.ask_packed(
        RESOLVE, jobs, lambda at: " / ".join(candidates[key].name for key in groups[at])
    )
    for group, verdict in zip(groups, verdicts, strict=True):
        answers = [set(numbers) for numbers in verdict.groups] if verdict else []
        uses = Counter(number for numbers in answers for number in numbers)
        for numbers in answers:
            # A name put in two groups is ambiguous, and would chain them.
            same = [key for at, key in enumerate(group, 1) if at in numbers and uses[at] == 1]
            if len(same) > 1:
                yield same


def _line(number: int, candidate: Candidate) -> str:
    context = one_line(candidate.context)
    if len(context) > _LONGEST_CONTEXT:
        context = context[:_LONGEST_CONTEXT].rsplit(" ", 1)[0] + "…"
    return f"{number}. {one_line(candidate.name)[:_LONGEST_NAME]} ({candidate.type}): {context}".rstrip(": ")
