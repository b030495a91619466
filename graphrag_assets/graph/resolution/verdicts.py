"""Asking the model which similar names are one thing, and which notes on one name are two."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from graphrag_assets.context.context import Context
from graphrag_assets.graph.screening import discard_skipped
from graphrag_assets.llm.replies.parsing import Salvageable
from graphrag_assets.llm.task import Task
from graphrag_assets.nlp.sentences import one_line

_LONGEST_NAME = 120
_LONGEST_CONTEXT = 140


class Verdict(Salvageable):
    id: int
    groups: list[list[int]]


class Verdicts(Salvageable):
    # A job whose result is skipped is asked again.
    results: list[Verdict]


RESOLVE = Task("resolve", Verdicts, cap=48, role="resolution")
NAMESAKES = Task("namesakes", Verdicts, cap=48, role="resolution")


@dataclass(frozen=True)
class Candidate:
    name: str
    type: str
    context: str


def same_things(
    groups: Sequence[Sequence[str]], candidates: Mapping[str, Candidate], context: Context
) -> Iterator[list[str]]:
    """The keys that the model takes for one entity. A failed job merges nothing."""
    jobs = [[candidates[key] for key in group] for group in groups]
    for group, verdict in zip(groups, _grouped(RESOLVE, jobs, context), strict=True):
        yield from ([group[at] for at in same] for same in verdict if len(same) > 1)


def different_things(jobs: Sequence[Sequence[Candidate]], context: Context) -> Iterator[dict[int, int]]:
    """For the notes on each name, which thing each is about, by position. A failed job splits nothing."""
    for verdict in _grouped(NAMESAKES, jobs, context):
        yield {at: thing for thing, notes in enumerate(verdict) for at in notes}


def _grouped(
    task: Task[Verdicts], jobs: Sequence[Sequence[Candidate]], context: Context
) -> Iterator[list[list[int]]]:
    """The model's groups for each job, as positions in it."""
    if not jobs:
        return
    texts = ["\n".join(_line(at, candidate) for at, candidate in enumerate(job, 1)) for job in jobs]
    labels = [" / ".join(dict.fromkeys(candidate.name for candidate in job)) for job in jobs]
    verdicts = context.jobs.ask_packed(task, texts, labels.__getitem__)
    for job, label, verdict in zip(jobs, labels, verdicts, strict=True):
        if verdict:
            discard_skipped(verdict, None, context, label)
        answers = [set(numbers) for numbers in verdict.groups] if verdict else []
        uses = Counter(number for numbers in answers for number in numbers)
        # A line put in two groups is ambiguous, and would chain them.
        yield [
            [at for at in range(len(job)) if at + 1 in numbers and uses[at + 1] == 1] for numbers in answers
        ]


def _line(number: int, candidate: Candidate) -> str:
    context = one_line(candidate.context)
    if len(context) > _LONGEST_CONTEXT:
        context = context[:_LONGEST_CONTEXT].rsplit(" ", 1)[0] + "…"
    return f"{number}. {one_line(candidate.name)[:_LONGEST_NAME]} ({candidate.type}): {context}".rstrip(": ")
