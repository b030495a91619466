"""The agent's rounds: what each call is shown, which steps are taken, and when it must answer.

Each call stands alone and stays within the question's context, so results push older records out.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from graphrag_assets.errors import BudgetReached, UsageError, fix
from graphrag_assets.evidence.quotes import Quote
from graphrag_assets.evidence.records import COUNTER, Record, fill, listed, size
from graphrag_assets.evidence.rendering import plain
from graphrag_assets.llm.errors import JobFailed
from graphrag_assets.llm.task import Message, Tagged, tagged
from graphrag_assets.nlp.plurals import counted
from graphrag_assets.nlp.sentences import one_line
from graphrag_assets.query.methods.agent.allowance import Allowance
from graphrag_assets.query.methods.agent.protocol import Call, StepReader, without_steps
from graphrag_assets.query.methods.agent.scope import Scope, written
from graphrag_assets.query.methods.agent.tools import AgentTools, Outcome
from graphrag_assets.query.methods.local_search import local_search
from graphrag_assets.query.results import Step
from graphrag_assets.query.search import Brief, Result, Search

_TOOLS_SHARE = 1 / 2
"""Of the context. If describing the tools takes more, the model is not told of them."""
_FIELDS_SHARE = 1 / 20
"""Of the context, for what the documents can be filtered by."""
_IDS_SHARE = 1 / 40
"""Of the context, for the ids of the passages' documents."""
_KEPT_SHARE = 1 / 2
"""Of the records' tokens, the most for those that the model asked to keep. The first search's is the same."""
_LATEST_WEIGHT = 4
"""A result that the model has yet to see gets so many times the room of an older one."""
_BAD_REPLIES = 2
"""After so many replies in a row with no step that works, the model must answer."""
_LEAST_TOKENS = 300
"""Of records. The last call is not cut below this to fit the budget."""
_LINE_TOKENS = 40
"""What a step's line takes, besides its arguments and its summary."""


async def agent_search(search: Search) -> "Result | Agent":
    local = await local_search(search)
    return Agent(search, local) if isinstance(local, Brief) else local


@dataclass
class _Taken:
    """A step's result, or the first search's."""

    outcome: Outcome
    records: list[Record]
    step: Step | None = None
    weight: float = _LATEST_WEIGHT
    shown: list[Record] = field(default_factory=list)
    """Those of its records that the latest call had room for."""


class Agent:
    def __init__(self, search: Search, local: Brief) -> None:
        self._search, self._local, self.fallback = search, local, local.fallback
        self._scope, self._allowance = Scope(search), Allowance(search)
        self._tools = AgentTools(search, self._scope, self._allowance)
        self._taken: list[_Taken] = []
        self._kept: list[Record] = []
        self._shown: list[Record] = []
        self._bad_replies = 0
        self._has_tools = True

    def reply_reader(self) -> StepReader:
        return StepReader(self._tools.all)

    @property
    def closing(self) -> str:
        """What the tools counted, in our words, since the model may leave out what a count covers."""
        counts = (each.outcome.summary for each in self._taken if each.outcome.is_count)
        return "".join(f"\n\n*{plain(summary)}*" for summary in counts)

    def next_brief(self) -> Brief:
        """For a call that may take steps while the limits allow, and then for one that must answer."""
        search, allowance = self._search, self._allowance
        brief = replace(self._local, gather=self._gather, prompt=self._prompt)
        steps = counted(len(search.steps), "step")
        if self._bad_replies >= _BAD_REPLIES:
            search.warn(
                "The model asked for steps that could not be taken, so it had to answer without them."
            )
            self._has_tools = False
        elif len(search.steps) >= search.limits.steps:
            search.warn(f"The model had to answer after {steps}. " + fix("Raise {max_steps} for more."))
            self._has_tools = False
        if self._has_tools:
            self._plan(search.context_tokens)
            self._has_tools = self._has_tools and allowance.fits_before_answer(allowance.for_answer)
            if search.steps and not allowance.fits_before_answer(allowance.for_answer):
                search.warn(
                    f"The model had to answer after {steps}, to keep within the question's budget. "
                    + fix("Raise {max_tokens} for more.")
                )
        if self._has_tools:
            return replace(brief, outlasts_budget=self._has_results)
        if not self._has_results:
            return self._local
        self._plan(search.context_tokens)
        while not allowance.fits(allowance.for_answer) and search.context_tokens > 2 * _LEAST_TOKENS:
            search.context_tokens = search.context_tokens * 3 // 4
            self._plan(search.context_tokens)
        return replace(brief, outlasts_budget=True)

    async def take(self, reply: StepReader) -> bool:
        """Take the steps that a reply asks for. False if the model has no further call."""
        search = self._search
        if not self._has_tools:
            # Local search's own prompt shows no step that the model could imitate.
            has_another, self._taken = self._has_results, []
            search.warn("The model asked for steps when it had to answer, so their results were not used.")
            return has_another
        self._kept = [self._shown[number - 1] for number in reply.kept if 0 < number <= len(self._shown)]
        self._taken = self._taken or [
            _Taken(Outcome(""), fill(self._shown, int(size(self._shown) * _KEPT_SHARE)))
        ]
        for each in self._taken:
            each.weight = 1
        new = [await self._step(call) for call in reply.calls[: search.limits.steps - len(search.steps)]]
        self._bad_replies = self._bad_replies + 1 if all(step.failed for step in new) else 0
        return True

    @property
    def _has_results(self) -> bool:
        return any(each.step and not each.step.failed for each in self._taken)

    async def _step(self, call: Call) -> Step:
        search, (tool, arguments, error) = self._search, call
        for each in self._taken:
            if (step := each.step) and not step.failed and (step.tool, step.arguments) == (tool, arguments):
                error, each.weight = "That step has been taken. Its result is above.", _LATEST_WEIGHT
        try:
            outcome = Outcome(error) if error else await self._tools.call(tool, arguments)
        except BudgetReached:
            outcome = Outcome(error := "The question's budget has no room for that step.")
        except (UsageError, JobFailed) as failure:
            outcome = Outcome(error := "".join(str(failure)))
        step = Step(tool, arguments, one_line(outcome.summary), failed=bool(error))
        self._taken.append(_Taken(outcome, fill(outcome.records, search.context_tokens), step))
        search.record(step)
        return step

    def _plan(self, tokens: int) -> None:
        """Note what a call with this context could use."""
        messages = self._prompt(self._search.values | {"records": listed(self._gather(tokens))})
        self._allowance.for_answer = self._allowance.most(self._local.task, messages)

    def _gather(self, tokens: int) -> list[Record]:
        if self._has_tools:
            self._shown = []
            told = _tokens(self._instructions({})) + int(tokens * _IDS_SHARE)
            self._has_tools = told <= tokens * _TOOLS_SHARE
            tokens -= told if self._has_tools else 0
        if not self._taken:
            self._shown = self._local.gather(tokens)
            return self._shown
        lines = (f"{written(step.arguments)} {step.summary}" for step in self._search.steps)
        tokens -= sum(COUNTER.count(line) + _LINE_TOKENS for line in lines)
        tokens -= COUNTER.count(self._search.client.prompts.texts["agent_results"])
        self._shown = _share(self._taken, self._kept, max(tokens, _LEAST_TOKENS))
        return self._shown

    def _prompt(self, values: Mapping[str, str]) -> list[Message]:
        """The user's own `answer.md` holds, since ours only follow it."""
        prompts = self._search.client.prompts
        values = {name: type(text)(without_steps(text)) for name, text in values.items()}
        messages = prompts.render(self._local.task.name, values)
        steps = Tagged("".join(map(self._reported, self._taken)))
        more = prompts.render("agent_results", {**values, "steps": steps}) if steps else []
        for message in more + (self._instructions(values) if self._has_tools else []):
            messages[0 if message["role"] == "system" else -1]["content"] += f"\n\n{message['content']}"
        return messages

    def _instructions(self, values: Mapping[str, str]) -> list[Message]:
        search = self._search
        own = {
            "tools": self._tools.described,
            "fields": without_steps(self._scope.described(int(search.context_tokens * _FIELDS_SHARE))),
            "documents": without_steps(self._document_ids()),
            "steps_left": counted(search.limits.steps - len(search.steps), "step"),
        }
        return search.client.prompts.render("agent", {**values, **own})

    def _document_ids(self) -> str:
        """A passage's heading has its title, and a step needs its id."""
        places = defaultdict(list)
        for number, record in enumerate(self._shown, 1):
            if (
                record.kind == "passage"
                and record.parts
                and isinstance(first := record.parts[0].source, Quote)
            ):
                document_id = self._search.scorer.quoter.row(first.unit)["document_id"]
                places[document_id].append(f"record {number} at {self._scope.span(first)[0]}")
        lines = (f"{written(key)}: {', '.join(own)}" for key, own in places.items())
        return "\n".join(["Each passage's document_id and start_char:", *lines])

    def _reported(self, taken: _Taken) -> str:
        if not (step := taken.step):
            return ""
        outcome, shown = taken.outcome, len(taken.shown)
        numbers = {_identity(record): number for number, record in enumerate(self._shown, 1)}
        text = (
            f"{step.tool} {written(step.arguments)}\n{'Error' if step.failed else 'Result'}: {step.summary}"
        )
        if shown:
            text += f"\nRecords: {_ranges([numbers[_identity(record)] for record in taken.shown])}."
            text += " The last is cut short." if taken.shown[-1] is not taken.records[shown - 1] else ""
        if (left := max(outcome.total, len(taken.records)) - shown) > 0:
            text += f"\nThere is no room to show {left:,} more."
            text += f" For the next, pass {outcome.resume(shown)}." if outcome.resume else ""
        return tagged("step", without_steps(text))


def _share(results: Sequence[_Taken], kept: Sequence[Record], tokens: int) -> list[Record]:
    """The records that were kept, and then the start of each result, by turns, for as long as they fit."""
    chosen = {_identity(record): record for record in fill(kept, int(tokens * _KEPT_SHARE))}
    first, tokens = [*chosen.values()], tokens - size(chosen.values())
    for each in results:
        each.shown = []
    waiting = [each for each in reversed(results) if each.records]
    while waiting:
        each = min(waiting, key=lambda result: (size(result.shown) + 1) / result.weight)
        record = each.records[len(each.shown)]
        # A passage may be longer than a small context.
        fitting = [record] if _identity(record) in chosen else fill([record], tokens)
        if fitting and (fitting[0] is record or (not each.shown and each.weight > 1)):
            each.shown += fitting
            tokens -= 0 if _identity(fitting[0]) in chosen else fitting[0].tokens
            chosen[_identity(fitting[0])] = fitting[0]
        if each.shown[-1:] != [record] or len(each.shown) == len(each.records):
            waiting = [other for other in waiting if other is not each]
    ordered = (*first, *(record for each in results for record in each.shown))
    return list({_identity(record): record for record in ordered}.values())


def _identity(record: Record) -> tuple[str, str]:
    return record.id, record.text


def _tokens(messages: Sequence[Message]) -> int:
    return sum(COUNTER.count(message["content"]) for message in messages)


def _ranges(numbers: Sequence[int]) -> str:
    """Such as "2, 7-9"."""
    runs: list[tuple[int, int]] = []
    for number in numbers:
        runs.append((runs.pop()[0] if runs and runs[-1][1] == number - 1 else number, number))
    return ", ".join(str(first) if first == last else f"{first}-{last}" for first, last in runs)
