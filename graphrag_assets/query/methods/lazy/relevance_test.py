"""The model's test of which passages, and which of their sentences, help to answer a question."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Annotated, Any

from pydantic import BeforeValidator

from graphrag_assets.errors import BudgetReached
from graphrag_assets.evidence.sentences import defused
from graphrag_assets.llm.client import Client
from graphrag_assets.llm.errors import JobFailed, PromptTooLong, Refused, TooLarge
from graphrag_assets.llm.replies.parsing import Salvageable, Text
from graphrag_assets.llm.task import Task
from graphrag_assets.nlp.sentences import one_line
from graphrag_assets.query.citations.quotes import LONGEST_QUOTE, Quote, Quoter
from graphrag_assets.query.methods.points import in_parallel
from graphrag_assets.query.records import COUNTER, passage_record
from graphrag_assets.retrieval.reader import Reader

_NUMBERS = re.compile(r"(?<![\d-])(\d{1,6})(?:\s*[–-]\s*(\d{1,6}))?")
_WIDEST_RANGE, _MOST_PASSAGES, _SMALLEST_BATCH, _LONGEST_FOLLOW_UP = 20, 20, 100, 60


def _numbers(value: Any) -> list[int]:
    """Also from "3, 7-9" and from objects. -1 is a way to say "none"."""
    return [
        number
        for first, last in _NUMBERS.findall(str(value))
        for number in range(int(first), min(max(int(first), int(last or 0)), int(first) + _WIDEST_RANGE) + 1)
    ]


Numbers = Annotated[list[int], BeforeValidator(_numbers)]


class Relevant(Salvageable):
    relevant: Numbers
    follow_up: Text = ""


TEST = Task("relevance", Relevant, cap=500)


@dataclass(frozen=True)
class Excerpt:
    """Neighbouring sentences that the model chose."""

    quote: Quote
    place: int
    """Among the passages that it chose in one call; 0 is the most useful."""
    turn: int
    """Likewise among the excerpts of its passage."""


@dataclass(frozen=True)
class _Line:
    quote: Quote
    text: str
    tokens: int


class RelevanceTest:
    """It keeps what it has found, so a budget or a failure that stops it loses nothing."""

    def __init__(
        self, client: Client, reader: Reader, quoter: Quoter, values: Mapping[str, str], tokens: int
    ) -> None:
        """`tokens` is the most text in one call."""
        self._client, self._reader, self._quoter, self._values = client, reader, quoter, values
        self.tokens = tokens
        self.sent: set[int] = set()
        self.read: set[int] = set()
        """The text units on which the model gave a verdict."""
        self.excerpts: list[Excerpt] = []
        self.follow_ups: list[str] = []
        self.errors: list[JobFailed] = []
        self.stopped: BudgetReached | None = None
        self.overflowed = self.strayed = False

    @property
    def relevant(self) -> set[int]:
        return {excerpt.quote.unit for excerpt in self.excerpts}

    def size(self, unit: int) -> int:
        """Its tokens in a prompt."""
        return COUNTER.count(self._heading(unit)) + sum(line.tokens for line in self._lines(unit))

    async def run(self, units: Sequence[int], notes: str = "") -> None:
        """`notes` follow the question: its parts, or what has been found."""
        self.sent.update(units)
        self.read.update(unit for unit in units if not self._lines(unit))
        await self._test(list(self._batches([line for unit in units for line in self._lines(unit)])), notes)

    async def _test(self, batches: Sequence[list[_Line]], notes: str) -> None:
        replies = await in_parallel(self._ask(batch, notes) for batch in batches)
        # In the order of the batches, so that the result does not depend on which reply came first.
        for batch, reply in zip(batches, replies, strict=True):
            if isinstance(reply, Relevant):
                self._learn(batch, reply)
            elif reply is not None:
                await self._retry(batch, notes, reply)

    async def _ask(self, batch: list[_Line], notes: str) -> Relevant | None:
        shown, last = [], None
        for number, line in enumerate(batch, 1):
            shown += [self._heading(line.quote.unit)] if line.quote.unit != last else []
            shown.append(f"{number}) {line.text}")
            last = line.quote.unit
        records = defused("\n".join(shown))
        try:
            return await self._client.ask(TEST, **self._values, notes=notes, records=records)
        except BudgetReached as error:
            self.stopped = error
            return None

    async def _retry(self, batch: list[_Line], notes: str, error: JobFailed) -> None:
        """In halves, if it was too long or a filter blocked one of its passages."""
        half = sum(line.tokens for line in batch) // 2
        units = list(dict.fromkeys(line.quote.unit for line in batch))
        # If nothing gets through, the question itself is what is blocked.
        is_hopeless = len(self.errors) > 1 and not self.read
        if isinstance(error, PromptTooLong) and half >= _SMALLEST_BATCH and len(batch) > 1:
            self.tokens, self.overflowed = min(self.tokens, half), True
            await self._test(list(self._batches(batch)), notes)
        elif isinstance(error, Refused | TooLarge) and len(units) > 1 and not is_hopeless:
            middle = [line.quote.unit for line in batch].index(units[len(units) // 2])
            await self._test([batch[:middle], batch[middle:]], notes)
        else:
            self.errors.append(error)

    def _learn(self, batch: list[_Line], reply: Relevant) -> None:
        self.read.update(line.quote.unit for line in batch)
        numbers = [number for number in reply.relevant if 0 < number <= len(batch)]
        self.strayed |= len(numbers) < len(reply.relevant)
        order = list(dict.fromkeys(batch[number - 1].quote.unit for number in numbers))
        runs: list[tuple[int, Quote]] = []
        for number in sorted(set(numbers)):
            position, quote = numbers.index(number), batch[number - 1].quote
            if runs and number - 1 in numbers and self._joins(runs[-1][1], quote):
                earlier, run = runs.pop()
                position, quote = min(position, earlier), replace(run, end=quote.end)
            runs.append((position, quote))
        turns = Counter[int]()
        for _, quote in sorted(runs, key=lambda run: run[0]):
            self.excerpts.append(Excerpt(quote, order.index(quote.unit), turns[quote.unit]))
            turns[quote.unit] += 1
        if follow_up := COUNTER.clip(one_line(reply.follow_up), _LONGEST_FOLLOW_UP):
            self.follow_ups.append(follow_up)

    def _joins(self, run: Quote, quote: Quote) -> bool:
        is_near = run.unit == quote.unit and quote.end - run.start <= LONGEST_QUOTE
        return is_near and self._quoter.place(run).speaker == self._quoter.place(quote).speaker

    def _batches(self, lines: list[_Line]) -> Iterator[list[_Line]]:
        """A passage is divided only if it is too long for a batch of its own."""
        passages: dict[int, list[_Line]] = {}
        for line in lines:
            passages.setdefault(line.quote.unit, []).append(line)
        batch: list[_Line] = []
        used = count = 0
        for unit, own in passages.items():
            heading = COUNTER.count(self._heading(unit))
            if batch and (
                count == _MOST_PASSAGES or used + heading + sum(x.tokens for x in own) > self.tokens
            ):
                yield batch
                batch, used, count = [], 0, 0
            used, count = used + heading, count + 1
            for line in own:
                if batch and used + line.tokens > self.tokens:
                    yield batch
                    batch, used = [], heading
                batch.append(line)
                used += line.tokens
        if batch:
            yield batch

    def _heading(self, unit: int) -> str:
        return passage_record(unit, self._reader).text.partition("\n")[0]

    def _lines(self, unit: int) -> list[_Line]:
        texts = {each.quote: one_line(self._quoter.text(each.quote)) for each in self._quoter.sentences(unit)}
        return [_Line(quote, text, COUNTER.count(text) + 3) for quote, text in texts.items()]
