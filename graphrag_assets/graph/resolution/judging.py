"""Asking the model which of a few names, or of a few notes on one name, are about one thing."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain
from typing import NamedTuple

import polars as pl

from graphrag_assets.context.context import Context
from graphrag_assets.context.jobs import ItemWork
from graphrag_assets.graph.grounding import discard_skipped
from graphrag_assets.llm.replies.parsing import Salvageable
from graphrag_assets.llm.task import Task
from graphrag_assets.nlp.sentences import one_line
from graphrag_assets.store.parts import decode, encode
from graphrag_assets.tables import INT, TEXT, content_id

Groups = list[list[int]]
"""Positions in a job."""
_LONGEST_NAME = 120
_LONGEST_CONTEXT = 140
# The memo of the jobs that have a verdict, each by a hash of its candidates.
_JUDGED = pl.Schema({"id": TEXT, "groups": pl.List(pl.List(INT)), "work": TEXT})


class Verdict(Salvageable):
    id: int
    groups: list[list[int]]


class Verdicts(Salvageable):
    # A job whose result is skipped is asked again.
    results: list[Verdict]


RESOLVE = Task("resolve", Verdicts, cap=48, role="resolution")
NAMESAKES = Task("namesakes", Verdicts, cap=48, role="resolution")


class Candidate(NamedTuple):
    name: str
    type: str
    context: str


def same_things(jobs: Sequence[Mapping[str, Candidate]], context: Context) -> Iterator[list[list[str]]]:
    """For each job, the lists of its keys that the model takes for one entity. A failed job has none."""
    verdicts = _grouped(RESOLVE, [list(job.values()) for job in jobs], context)
    for keys, verdict in zip(map(list, jobs), verdicts, strict=True):
        yield [[keys[at] for at in same] for same in verdict if len(same) > 1]


def different_things(jobs: Sequence[Sequence[Candidate]], context: Context) -> Iterator[dict[int, int]]:
    """For the notes on each name, which thing each is about, by position. A failed job splits nothing."""
    for verdict in _grouped(NAMESAKES, jobs, context):
        yield {at: thing for thing, notes in enumerate(verdict) for at in notes}


def _grouped(task: Task[Verdicts], jobs: Sequence[Sequence[Candidate]], context: Context) -> list[Groups]:
    """The model's groups for each job. One that the last run had is neither rendered nor looked up."""
    if not jobs:
        return []
    memos, ids = context.driver.memos, [content_id(*chain(*job)) for job in jobs]
    key = content_id(memos.recipe, task.name, sorted(context.shared.items()))
    known = decode(memos.recall([key]).values(), _JUDGED).filter(pl.col("id").is_in(ids))
    due = dict(zip(ids, jobs, strict=True))
    for item, work in known.select("id", "work").iter_rows():
        context.jobs.repeat(item, ItemWork.loaded(work))
        del due[item]
    judged = pl.concat([known, pl.DataFrame(list(_asked(task, due, context)), _JUDGED, orient="row")])
    memos.keep(key, encode(judged.sort("id")))
    groups = dict(zip(judged["id"], judged["groups"].to_list(), strict=True))
    return [groups.get(item, []) for item in ids]


def _asked(
    task: Task[Verdicts], jobs: Mapping[str, Sequence[Candidate]], context: Context
) -> Iterator[tuple[str, Groups, str]]:
    """The memo's rows. A job that fails has none."""
    texts = ["\n".join(_line(at, candidate) for at, candidate in enumerate(job, 1)) for job in jobs.values()]
    labels = [" / ".join(dict.fromkeys(candidate.name for candidate in job)) for job in jobs.values()]
    verdicts = context.jobs.ask_packed(task, texts, labels.__getitem__, list(jobs))
    for (item, job), label, verdict in zip(jobs.items(), labels, verdicts, strict=True):
        if not verdict:
            continue
        with context.jobs.on(item) as work:
            discard_skipped(verdict, None, context, label)
        answers = [set(numbers) for numbers in verdict.groups]
        uses = Counter(number for numbers in answers for number in numbers)
        # A line put in two groups is ambiguous, and would chain them.
        once = [at for at in range(len(job)) if uses[at + 1] == 1]
        yield item, [[at for at in once if at + 1 in numbers] for numbers in answers], work.dumped()


def _line(number: int, candidate: Candidate) -> str:
    context = one_line(candidate.context)
    if len(context) > _LONGEST_CONTEXT:
        context = context[:_LONGEST_CONTEXT].rsplit(" ", 1)[0] + "…"
    return f"{number}. {one_line(candidate.name)[:_LONGEST_NAME]} ({candidate.type}): {context}".rstrip(": ")
