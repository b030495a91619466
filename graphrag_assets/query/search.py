"""One question's search: what a method is given, and what it gives back."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, TypeVar

from graphrag_assets.errors import fix
from graphrag_assets.evidence.records import Record, listed, size
from graphrag_assets.evidence.rendering import Listing
from graphrag_assets.evidence.scorer import Scorer
from graphrag_assets.llm.budget import Budget
from graphrag_assets.llm.client import Client
from graphrag_assets.llm.errors import JobFailed, PromptTooLong
from graphrag_assets.llm.replies.echoes import is_echo
from graphrag_assets.llm.replies.parsing import Salvageable
from graphrag_assets.llm.task import Message, Prose, ReplyT, Task
from graphrag_assets.query.results import Step
from graphrag_assets.query.tools import Tools
from graphrag_assets.retrieval.question import Question
from graphrag_assets.retrieval.reader import Mask, Reader

T = TypeVar("T")
Gather = Callable[[int], list[Record]]
"""It gives the records that fit a number of tokens."""
_SMALLEST_CONTEXT = 200
"""In tokens. A prompt that overflows with fewer than twice as many is not tried again."""


@dataclass(frozen=True)
class Brief:
    """What a model is to write the answer from."""

    task: Task[Prose]
    gather: Gather
    fallback: Callable[[], Listing]
    """The answer if the model cannot write one."""
    outlasts_budget: bool = False
    """The fallback is also given if the question's budget has no room for the writing."""
    closing: str = ""
    """Markdown to follow the answer."""
    prompt: Callable[[Mapping[str, str]], list[Message]] | None = None
    """It makes the messages from the prompt's values, if they are more than the task's own."""


Result = Brief | Listing


class AgentLimits(NamedTuple):
    steps: int
    tokens: int
    budgets: Sequence[Budget]
    """The question's, and any that it shares with others."""


@dataclass
class Search:
    reader: Reader
    tools: Tools
    scorer: Scorer
    client: Client
    read: Callable[[Sequence[str]], Awaitable[list[Question]]]
    """It prepares further questions for searching, such as a model's follow-ups."""
    question: Question
    """As it is searched for, with what the conversation adds."""
    allowed: Mask | None
    """The text units that the user's filter allows."""
    values: dict[str, str]
    """What every prompt is told: the question as asked, the conversation and the style."""
    context_tokens: int
    """The tokens of records that one prompt may hold."""
    limits: AgentLimits
    on_step: Callable[[Step], object] | None = None
    level: int | None = None
    exhaustive: bool = False
    relevance_budget: int | None = None
    warnings: list[str] = field(default_factory=list)
    context: list[Record] = field(default_factory=list)
    """The records that have been read."""
    coverage: dict[str, float] | None = None
    steps: list[Step] = field(default_factory=list)

    @property
    def has_model(self) -> bool:
        return bool(self.client.settings.model)

    def record(self, step: Step) -> None:
        self.steps.append(step)
        if self.on_step:
            self.on_step(step)

    def warn(self, warning: str) -> None:
        if warning not in self.warnings:
            self.warnings.append(warning)

    def warn_of_skipped(self, reply: Salvageable) -> None:
        if reply.skipped:
            self.warn(f"Part of the model's notes is left out: {reply.skipped[0][1]}.")

    def warn_of_bad_pointers(self) -> None:
        self.warn("Removed citations, in the model's notes, of records that it was not shown.")

    def is_echo(self, told: str, task: Task[ReplyT], records: Sequence[Record]) -> bool:
        material = " ".join([*self.values.values(), *(record.text for record in records)])
        return is_echo(told, self.client.prompts.texts[task.name], material)

    async def consult(self, task: Task[ReplyT], gather: Gather, **values: str) -> tuple[ReplyT, list[Record]]:
        """A reply on as many records as the model can take, and those records."""
        tokens = self.notes_tokens
        while True:
            records = gather(min(tokens, self.context_tokens))
            try:
                return await self.client.ask(task, **self.values | values, records=listed(records)), records
            except JobFailed as error:
                if not self.shrink(error, records):
                    raise

    @property
    def notes_tokens(self) -> int:
        """The tokens of records in a call that takes notes, whose reply needs room too."""
        return self.context_tokens * 2 // 3

    def shrink(self, error: JobFailed, records: Sequence[Record]) -> bool:
        """If the prompt overflowed the model's context, halve what the rest of this question shows it."""
        if not isinstance(error, PromptTooLong) or size(records) // 2 < _SMALLEST_CONTEXT:
            return False
        self.limit_context(size(records) // 2)
        return True

    def limit_context(self, tokens: int) -> None:
        self.context_tokens = min(self.context_tokens, tokens)
        self.warn(
            "The model's context is too small, so it was shown less. " + fix("Pass a lower {context_tokens}.")
        )


async def in_parallel(calls: Iterable[Awaitable[T]]) -> list[T | JobFailed]:
    """A call's own failure takes its place in the list. Any other error ends them all."""

    async def caught(call: Awaitable[T]) -> T | JobFailed:
        try:
            return await call
        except JobFailed as error:
            return error

    tasks = [asyncio.ensure_future(caught(call)) for call in calls]
    try:
        return await asyncio.gather(*tasks)
    finally:
        for task in tasks:
            task.cancel()
