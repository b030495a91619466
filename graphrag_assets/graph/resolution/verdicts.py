"""Asking the model which names of each candidate group are the same thing."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from graphrag_assets.context.context import Context
from graphrag_assets.graph.screening import discard_skipped
from graphrag_assets.llm.replies.parsing import Salvageable
from graphrag_assets.llm.task import Task
from graphrag_assets.text.sentences import one_line

_LONGEST_NAME = 120
_LONGEST_CONTEXT = 140


class Verdict(Salvageable):
    id: int
    groups: list[list[int]]


class Verdicts(Salvageable):
    # A job whose result is skipped is asked again.
    results: list[Verdict]


RESOLVE = Task("resolve", Verdicts, cap=48, role="resolution")


@dataclass(frozen=True)
class Candidate:
    name: str
    type: str
    context: str


def same_things(
    groups: Sequence[Sequence[str]], candidates: Mapping[str, Candidate], context: Context
) -> Iterator[list[str]]:
    """The keys that the model takes for one entity. A failed job merges nothing."""
    if not groups:
        return
    jobs = ["\n".join(_line(at, candidates[key]) for at, key in enumerate(group, 1)) for group in groups]
    labels = [" / ".join(candidates[key].name for key in group) for group in groups]
    verdicts = context.jobs.ask_packed(RESOLVE, jobs, labels.__getitem__)
    for group, label, verdict in zip(groups, labels, verdicts, strict=True):
        if not verdict:
            continue
        discard_skipped(verdict, None, context, label)
        answers = [set(numbers) for numbers in verdict.groups]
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
