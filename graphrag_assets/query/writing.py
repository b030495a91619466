"""A search's result as the text of an answer: written by a model, or rendered from quotes."""

from collections.abc import Sequence

import numpy as np

from graphrag_assets.errors import BudgetReached, UsageError
from graphrag_assets.evidence.marks import REFUSAL_MARK, MarkReader
from graphrag_assets.evidence.quotes import Sources
from graphrag_assets.evidence.records import MARK_OPENING, Record, listed
from graphrag_assets.evidence.rendering import NOTHING_FOUND, Listing, render
from graphrag_assets.llm.client import Retraction
from graphrag_assets.llm.errors import JobFailed
from graphrag_assets.llm.task import Prompts
from graphrag_assets.nlp.plurals import counted
from graphrag_assets.query.loop import OnText
from graphrag_assets.query.methods.agent.protocol import StepReader
from graphrag_assets.query.methods.agent.rounds import Agent
from graphrag_assets.query.search import Brief, Result, Search

_ANSWER_PROMPTS = ("answer", "reduce", "lazy_answer")
_RETRACTED = "\n\n*(The text above was the model's reasoning. Its answer follows.)*\n\n"


def check_prompts(prompts: Prompts) -> None:
    """Without these marks, a reply's citations and its refusal could not be read."""
    needs = {f"{MARK_OPENING}1]": "cite records by marks such as", REFUSAL_MARK: "begin a refusal with"}
    for name in _ANSWER_PROMPTS:
        for mark, purpose in needs.items():
            if mark.removesuffix("1]") not in prompts.texts[name]:
                raise UsageError(
                    f"Your prompt {name}.md is out of date: it must ask the model to {purpose} {mark}. "
                    "Copy it again from graphrag_assets/prompts and repeat your changes, or delete it."
                )


class Writer:
    def __init__(self, search: Search, on_text: OnText | None) -> None:
        self._search, self._on_text = search, on_text
        self.sources = Sources(search.scorer.quoter)
        self.text = ""
        self.extractive = self.refused = False
        self._has_counts = False

    async def write(self, result: Result | Agent) -> None:
        if isinstance(result, Listing):
            return self._list(result)
        is_written = await (
            self._by_agent(result) if isinstance(result, Agent) else self._within_budget(result)
        )
        if not is_written:
            self._list(result.fallback())
        return self._say(result.closing)

    async def _by_agent(self, agent: Agent) -> bool:
        while True:
            reply, self._has_counts = agent.reply_reader(), bool(agent.closing)
            is_written = await self._within_budget(agent.next_brief(), reply)
            if not reply.has_steps or not await agent.take(reply):
                return is_written

    async def _within_budget(self, brief: Brief, reply: StepReader | None = None) -> bool:
        try:
            return await self._by_model(brief, reply)
        except BudgetReached:
            if not brief.outlasts_budget:
                raise
            self._search.warn("The question's budget was reached before the model could write an answer.")
            return False

    def _retract(self, marks: MarkReader) -> None:
        if self.text and self._on_text:
            self._on_text(_RETRACTED)
        self.text = ""
        marks.restart()

    def _say(self, text: str) -> None:
        text = text if self.text else text.lstrip()
        self.text += text
        if text and self._on_text:
            self._on_text(text)

    def _list(self, listing: Listing) -> None:
        self.extractive, self.refused = listing.extractive, not listing.items
        for piece in render(listing, self.sources):
            self._say(piece)

    async def _by_model(self, brief: Brief, reply: StepReader | None) -> bool:
        """False if it could not write, or its `reply` asks for steps. No text is left then."""
        search = self._search
        while records := brief.gather(search.context_tokens):
            marks = MarkReader(records, self.sources, search.scorer, search.question.text)
            failure = None
            try:
                await self._ask(brief, marks, reply, f"{_extent(search, records)}\n{listed(records)}")
            except JobFailed as error:
                failure = error
            if reply and reply.has_steps:
                self._retract(marks)
                return False
            self._say(marks.feed(reply.finish() if reply else "") + marks.finish())
            if failure and self.text:
                search.warn(f"The answer is incomplete: {failure}.")
            elif failure and search.shrink(failure, records):
                continue
            elif failure:
                search.warn(f"The model gave no answer: {failure}.")
                return False
            search.context += records
            if search.is_echo(self.text, brief.task, records):
                search.warn("The answer repeats its prompt's example, which is not from the documents.")
            self._review(marks)
            return bool(self.text)
        self._list(Listing(NOTHING_FOUND, extractive=False))
        return True

    async def _ask(self, brief: Brief, marks: MarkReader, reply: StepReader | None, records: str) -> None:
        client, values = self._search.client, self._search.values | {"records": records}
        messages = brief.prompt(values) if brief.prompt else client.prompts.render(brief.task.name, values)

        def read(piece: str) -> None:
            self._say(marks.feed(reply.feed(piece) if reply else piece))

        if not self._on_text:
            return read((await client.complete(brief.task, messages))[0].text)
        async for piece in client.stream(brief.task, messages):
            if isinstance(piece, Retraction):
                self._retract(marks)
                if reply:
                    reply.restart()
            else:
                read(piece)
        return None

    def _review(self, marks: MarkReader) -> None:
        """Say what was wrong with the reply's citations, and find some for a reply that has none."""
        warn = self._search.warn
        if marks.bad_pointers:
            bad = ", ".join(map(str, list(dict.fromkeys(marks.bad_pointers))[:10]))
            warn(f"Removed the model's pointers at what it was not shown, or at another subject: {bad}.")
        if marks.unsupported:
            first = marks.unsupported[0].strip(" ,;*-")[:120]
            warn(
                f"Removed the citations of {len(marks.unsupported)} of the answer's statements, "
                f"because no cited passage matches them closely. The first is: “{first}”."
            )
        if marks.refused:
            self.refused = True
            self._say("" if self.text else NOTHING_FOUND)
        elif not self.text:
            warn("The model gave no answer: its reply held nothing else.")
        elif self._has_counts:
            # A count needs no source, and the answer ends with what was counted.
            return
        elif not marks.has_marks and (quotes := marks.unmarked_support()):
            warn("The model cited nothing, so its sources were chosen by likeness of words.")
            self._say(
                f"\n\n*The nearest sentences, which may not bear this out:* {self.sources.marks(quotes)}"
            )
        elif not self.sources.citations:
            warn("The answer cites no source, so nothing in the documents vouches for it.")


def _extent(search: Search, records: Sequence[Record]) -> str:
    """How much of the collection was read, so that the model gives a partial list as partial."""
    reader, coverage = search.reader, search.coverage or {}
    allowed = np.ones(len(reader.unit_documents), bool) if search.allowed is None else search.allowed
    read = {(record.kind, record.id) for record in (*search.context, *records)}
    units = reader.unit_rows(key for kind, key in read if kind == "passage")
    passages = int(coverage.get("passages_read", len(units)))
    documents = int(coverage.get("documents_read", len(np.unique(reader.unit_documents[units]))))
    parts = []
    if passages:
        total = counted(len(np.unique(reader.unit_documents[allowed])), "document")
        parts.append(f"{passages:,} of {counted(int(allowed.sum()), 'passage')}, in {documents:,} of {total}")
        shown = {record.id: len(record.parts) for record in records if record.kind == "passage"}
        wholes = (search.scorer.quoter.sentences(unit) for unit in reader.unit_rows(shown).tolist())
        parts[0] += " (some only in part)" if sum(shown.values()) < sum(map(len, wholes)) else ""
    if reports := sum(kind == "report" for kind, _ in read):
        parts.append(f"{reports:,} of {counted(reader.reports.height, 'report')}")
    newest = reader.units["date"].filter(allowed).max()
    scope = "the collection" if search.allowed is None else "what the user's filter allows"
    dated = (
        f"Its newest document or section is dated {newest!s}." if newest else "No document's date is known."
    )
    return f"Of {scope}, the search read {', and '.join(parts) or 'no passage'}. {dated}"
