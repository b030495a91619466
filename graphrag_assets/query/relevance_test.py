"""The model's test of which passages, and which of their sentences, help to answer a question."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from graphrag_assets.errors import BudgetReached
from graphrag_assets.evidence.pointers import Numbers
from graphrag_assets.evidence.quotes import Quote
from graphrag_assets.evidence.records import COUNTER, passage_heading
from graphrag_assets.evidence.scorer import Scorer
from graphrag_assets.evidence.sentences import defused
from graphrag_assets.llm.client import Client
from graphrag_assets.llm.errors import JobFailed, PromptTooLong, Refused, TooLarge
from graphrag_assets.llm.replies.parsing import Salvageable, Text
from graphrag_assets.llm.task import Task
from graphrag_assets.nlp.sentences import one_line
from graphrag_assets.query.search import in_parallel

_MOST_PASSAGES = 20
"""In one call. A model overlooks more in a longer list."""
_SMALLEST_BATCH = 100
"""In tokens. A call that overflows with fewer than twice as many is not halved again."""
_LONGEST_FOLLOW_UP = 60
"""In tokens."""


class Relevant(Salvageable):
    relevant: Numbers
    follow_up: Text = ""


TEST = Task("relevance", Relevant, cap=500)


@dataclass(frozen=True)
class Choice:
    """Neighbouring sentences that the model chose."""

    quote: Quote
    place: int
    """Among the passages that it chose in one call; 0 is the most useful."""
    turn: int
    """Likewise among the choices in its passage."""


@dataclass(frozen=True)
class _Line:
    quote: Quote
    text: str
    tokens: int


class RelevanceTest:
    """It keeps what it has found, so a budget or a failure that stops it loses nothing."""

    def __init__(self, client: Client, scorer: Scorer, values: Mapping[str, str], tokens: int) -> None:
        """`tokens` is the most text in one call."""
        self._client, self._scorer, self._quoter, self._values = client, scorer, scorer.quoter, values
        self.tokens = tokens
        self.sent: set[int] = set()
        self.read: set[int] = set()
        """The text units on which the model gave a verdict."""
        self.choices: list[Choice] = []
        self.follow_ups: list[str] = []
        self.errors: list[JobFailed] = []
        self.stopped: BudgetReached | None = None
        self.overflowed = self.strayed = False

    @property
    def relevant(self) -> set[int]:
        return {choice.quote.unit for choice in self.choices}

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
        shown, last, section = [], None, None
        for number, line in enumerate(batch, 1):
            here = self._quoter.place(line.quote).section
            if line.quote.unit != last:
                shown.append(passage_heading(line.quote, self._quoter))
            elif here != section:
                shown.append(one_line(f"Section: {here}"))
            shown.append(f"{number}) {line.text}")
            last, section = line.quote.unit, here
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
        turns = Counter[int]()
        for quote in self._quoter.joined(batch[number - 1].quote for number in numbers):
            self.choices.append(Choice(quote, order.index(quote.unit), turns[quote.unit]))
            turns[quote.unit] += 1
        if follow_up := COUNTER.clip(one_line(reply.follow_up), _LONGEST_FOLLOW_UP):
            self.follow_ups.append(follow_up)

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
        return passage_heading(Quote(unit, 0, 0), self._quoter)

    def _lines(self, unit: int) -> list[_Line]:
        texts = {quote: one_line(self._quoter.text(quote)) for quote in self._scorer.readings(unit)}
        return [_Line(quote, text, COUNTER.count(text) + 3) for quote, text in texts.items()]
