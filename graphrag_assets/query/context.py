"""One question on its way to an answer: what it may spend, what it has read and what it has said."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field

from graphrag_assets.llm.client import Client, Retraction
from graphrag_assets.llm.errors import JobFailed, PromptTooLong
from graphrag_assets.llm.replies.echoes import is_echo
from graphrag_assets.llm.replies.parsing import Salvageable
from graphrag_assets.llm.task import Prose, ReplyT, Task
from graphrag_assets.query.citations.marks import REFUSAL_MARK, Checker
from graphrag_assets.query.citations.sources import Sources
from graphrag_assets.query.loop import OnText
from graphrag_assets.query.records import MARK_OPENING, Record, numbered, size
from graphrag_assets.retrieval.question import Question
from graphrag_assets.retrieval.reader import Reader
from graphrag_assets.retrieval.signals import Mask

ANSWER = Task("answer", Prose, cap=2000)
REDUCE = Task("reduce", Prose, cap=4000)
NOT_FOUND = "The documents do not answer this question."
_RETRACTED = "\n\n*(The text above was the model's reasoning. Its answer follows.)*\n\n"
_MARK_A_REFUSAL = f"If the records hold no part of the answer, begin with the mark {REFUSAL_MARK}"
SMALLEST_CONTEXT = 200
Gather = Callable[[int], list[Record]]
"""Gives the records that fit a number of tokens."""


@dataclass
class QueryContext:
    reader: Reader
    client: Client
    read: Callable[[Sequence[str]], Awaitable[list[Question]]]
    question: Question
    """As it is searched for, with what the conversation adds."""
    values: dict[str, str]
    """What every prompt is told: the question as asked, the conversation and the style."""
    budget: int
    """The tokens of records that one prompt may hold."""
    allowed: Mask | None
    on_text: OnText | None
    sources: Sources
    text: str = ""
    extractive: bool = False
    refused: bool = False
    warnings: list[str] = field(default_factory=list)
    context: list[Record] = field(default_factory=list)
    coverage: dict[str, float] | None = None

    @property
    def has_model(self) -> bool:
        return bool(self.client.settings.model)

    def say(self, text: str) -> None:
        text = text if self.text else text.lstrip()
        self.text += text
        if text and self.on_text:
            self.on_text(text)

    def refuse(self, text: str = NOT_FOUND) -> None:
        """Say that the documents do not answer the question."""
        self.refused = True
        self.say(text)

    def warn(self, warning: str) -> None:
        if warning not in self.warnings:
            self.warnings.append(warning)

    def warn_of_skipped(self, reply: Salvageable) -> None:
        if reply.skipped:
            self.warn(f"Part of the model's notes is left out: {reply.skipped[0][1]}.")

    def is_echo(self, told: str, tasks: Sequence[str], records: Sequence[Record]) -> bool:
        prompts = "".join(self.client.prompts.texts[name] for name in tasks)
        return is_echo(told, prompts, " ".join([*self.values.values(), *(record.text for record in records)]))

    def shown(self, task: Task[ReplyT], records: Sequence[Record]) -> str:
        return numbered(records, self._asks_for_bare_marks(task))

    def _asks_for_bare_marks(self, task: Task[ReplyT]) -> bool:
        """As a user's copy of an earlier release's prompt does."""
        return MARK_OPENING not in self.client.prompts.texts[task.name]

    async def consult(
        self, task: Task[ReplyT], gather: Gather, budget: int, **values: str
    ) -> tuple[ReplyT, list[Record]]:
        """A reply on as many records as the model can take, and those records."""
        while True:
            records = gather(min(budget, self.budget))
            try:
                reply = await self.client.ask(task, **self.values | values, records=self.shown(task, records))
            except JobFailed as error:
                if not self.shrink(error, records):
                    raise
            else:
                self.context += records
                return reply, records

    def shrink(self, error: JobFailed, records: Sequence[Record]) -> bool:
        """If the prompt overflowed the model's context, halve the budget for the rest of this question."""
        if not isinstance(error, PromptTooLong) or size(records) // 2 < SMALLEST_CONTEXT:
            return False
        self.budget = min(self.budget, size(records) // 2)
        self.warn("The model's context is too small, so it was shown less. Pass a lower --context-tokens.")
        return True

    async def answer(self, gather: Gather, budget: int, task: Task[Prose] = ANSWER) -> bool:
        """Have the model write the answer. False if it could not, and nothing has been shown."""
        while records := gather(min(budget, self.budget)):
            checker = Checker(records, self.sources, self.question.text, self._asks_for_bare_marks(task))
            try:
                await self._write(task, checker, self.shown(task, records))
            except JobFailed as error:
                self.say(checker.finish())
                if self.text:
                    self.warn(f"The answer is incomplete: {error}.")
                elif self.shrink(error, records):
                    continue
                else:
                    self.warn(f"The model gave no answer: {error}.")
                    return False
            self.say(checker.finish())
            self.context += records
            if checker.unknown:
                unknown = ", ".join(list(dict.fromkeys(checker.unknown))[:10])
                self.warn(f"Removed citations of records that the model was not shown: {unknown}.")
            if checker.unsupported:
                first = checker.unsupported[0].strip(" ,;*-")[:120]
                self.warn(
                    f"Removed the citations of {len(checker.unsupported)} of the answer's statements, "
                    f"because no cited passage matches them closely. The first is: “{first}”."
                )
            if self.is_echo(self.text, [task.name], records):
                self.warn("The answer repeats its prompt's example, which is not from the documents.")
            if checker.refused:
                self.refuse("" if self.text else NOT_FOUND)
            elif not self.text:
                self.warn("The model gave no answer: its reply held nothing else.")
            elif not self.sources.citations:
                self.warn("The answer cites no source, so nothing in the documents vouches for it.")
            return bool(self.text)
        self.refuse()
        return True

    async def _write(self, task: Task[Prose], checker: Checker, records: str) -> None:
        values = self.values | {"records": records}
        if REFUSAL_MARK not in self.client.prompts.texts[task.name]:
            # A user's copy of an earlier release's prompt has no other place for it.
            values["style"] += f". {_MARK_A_REFUSAL}"
        if self.on_text:
            async for piece in self.client.stream(task, **values):
                if isinstance(piece, Retraction):
                    if self.text:
                        self.on_text(_RETRACTED)
                    self.text = ""
                    checker.restart()
                else:
                    self.say(checker.feed(piece))
        else:
            self.say(checker.feed((await self.client.ask(task, **values)).text))
