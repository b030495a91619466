"""The agent's tools, which give the read model's results as records. The model reads their docstrings."""

import inspect
from collections import Counter
from collections.abc import Awaitable, Callable, Iterable, Iterator
from dataclasses import asdict, dataclass
from functools import cache
from itertools import islice
from typing import Annotated, Any

import numpy as np
import polars as pl
from pydantic import BaseModel, ConfigDict, Field, ValidationError, create_model

from graphrag_assets.errors import UsageError, fix
from graphrag_assets.evidence.records import (
    Record,
    entity_record,
    passage_record,
    relationship_record,
    within_filter,
)
from graphrag_assets.nlp.plurals import counted
from graphrag_assets.nlp.sentences import Span
from graphrag_assets.query.listing import Aggregate as Figures
from graphrag_assets.query.listing import DocumentRow, Selection
from graphrag_assets.query.methods.agent.allowance import Allowance
from graphrag_assets.query.methods.agent.scan import Scan
from graphrag_assets.query.methods.agent.scope import Scope, StepError, written
from graphrag_assets.query.methods.basic_search import passage_records
from graphrag_assets.query.methods.reports import choose
from graphrag_assets.query.search import Search
from graphrag_assets.query.tool_arguments import Aggregate, Contains, GroupBy, Name, OrderBy, Outline, Where
from graphrag_assets.retrieval.ranking import rank
from graphrag_assets.settings.document_fields import DocumentField, FieldType

Offset = Annotated[int, Field(ge=0, lt=2**31)]
_PASSAGES = 8
"""Of a search, or of those that mention an entity."""
_ROWS = 200
"""Of a list. No context has room for more."""
_ROWS_IN_FULL = 10
"""So few documents come with all their metadata. More come with what the step names."""
_MATCHES = 2
"""Of a document's sentences that hold a phrase."""
_RELATIONSHIPS = 20
_HOPS, _PATHS = 6, 3
"""As over MCP."""


@dataclass(frozen=True)
class Outcome:
    summary: str
    """One line for the model and the user. It holds no text of a document."""
    records: Iterable[Record] = ()
    """They are made only for as long as the context has room."""
    total: int = 0
    """Of the records that there are, if `resume` leads to the rest."""
    resume: Callable[[int], str] | None = None
    """Given how many records were shown, the argument that gives the next."""
    is_count: bool = False
    """The answer ends with the summary, so that it says what was counted."""


class AgentTools:
    def __init__(self, search: Search, scope: Scope, allowance: Allowance) -> None:
        self._search, self._scope, self._allowance = search, scope, allowance
        self._reader, self._tools, self._quoter = search.reader, search.tools, search.scorer.quoter
        tools: list[Callable[..., Awaitable[Outcome]]] = [self.search, self.documents, self.read_document]
        tools += [self.compare, self.entity, self.paths, self.scan]
        # A report blends many documents.
        tools += [] if scope.is_filtered or self._reader.reports.is_empty() else [self.reports]
        self.all = {tool.__name__: tool for tool in tools}

    @property
    def described(self) -> str:
        lines, meanings = [], dict[str, str]()
        for name, tool in self.all.items():
            fields = _arguments(name).model_fields
            listed = ", ".join(key if field.is_required() else f"{key}?" for key, field in fields.items())
            lines.append(f"- {name}({listed}): {' '.join((tool.__doc__ or '').split())}")
            meanings |= {key: field.description for key, field in fields.items() if field.description}
        return "\n".join([*lines, *(f"`{key}`: {meaning}" for key, meaning in meanings.items())])

    async def call(self, name: str, arguments: dict[str, Any]) -> Outcome:
        """Raises UsageError with what the model should correct."""
        if name not in self.all:
            raise StepError(f"There is no such tool. The tools are: {', '.join(self.all)}.")
        kind = _arguments(name)
        try:
            checked = kind(**{key: value for key, value in arguments.items() if value not in (None, "")})
        except ValidationError as error:
            problem = error.errors()[0]
            raise StepError(
                f"`{problem['loc'][0]}`: {problem['msg']}. `{name}` takes: {', '.join(kind.model_fields)}."
            ) from None
        return await self.all[name](**dict(checked))

    async def search(self, question: Name, where: Where = None) -> Outcome:
        """The best passages for a whole question, in other words or on another thing."""
        units, search = self._scope.matching(where), self._search
        [asked] = await search.read([question])
        hits = rank(asked, self._reader, _PASSAGES, units if where else search.allowed)
        return Outcome(
            f"Searched for “{question}”{_conditions(where)}: {counted(len(hits), 'passage')}.",
            passage_records(hits, asked, search.scorer, search.context_tokens),
        )

    async def documents(
        self,
        where: Where = None,
        contains: Contains = None,
        order_by: OrderBy = None,
        group_by: GroupBy = None,
        aggregate: Aggregate = None,
        offset: Offset = 0,
    ) -> Outcome:
        """An exact list and count of documents, with their fields. A phrase finds no other wording."""
        asked, page = Selection(where, contains, order_by, group_by, aggregate), slice(offset, offset + _ROWS)
        found = self._scope.listed(asked, *((slice(0), page) if group_by else (page, slice(0))))
        summary = f"Counted {found.total:,} of the {self._everything}{_conditions(where, contains)}"
        summary += f", in {counted(found.group_count, 'group')} by {group_by}." if group_by else "."
        summary += f" Their {aggregate}: {_figures(found.aggregate)}." if found.aggregate else ""
        records = self._rows(found.rows, asked)
        if group_by:
            figures = [f"; {_figures(each)}" for each in found.group_aggregates] or [""] * len(found.groups)
            records = (
                self._line("group", f"Group {written(value, 200)}: {counted(size, 'document')}{own}")
                for (value, size), own in zip(found.groups, figures, strict=True)
            )
        total = (found.group_count if group_by else found.total) - offset
        # Looking up documents by their ids counts nothing.
        is_count = [*(where or ())] != ["id"] or any((contains, group_by, aggregate))
        return Outcome(" ".join([summary, *found.warnings]), records, total, _from(offset), is_count)

    async def read_document(
        self, document_id: Name, start_char: Offset = 0, outline: Outline = False
    ) -> Outcome:
        """A document's text in order."""
        scope, documents = self._scope, self._tools.documents
        scope.row(document_id)
        if outline:
            sections = [
                each
                for each in documents.outline(document_id)
                if each.start_char >= start_char
                and any(scope.passages(document_id, each.start_char, each.start_char + 1))
            ]
            starts = [each.start_char for each in sections]
            known = (
                {key: own for key, own in each._asdict().items() if own is not None} for each in sections
            )
            records = (self._line("section", f"Section {written(each)}") for each in known)
            summary = f"Read the outline of {written(document_id)}: {counted(len(sections), 'section')}."
        else:
            parts = list(scope.passages(document_id, start_char))
            # From the start of a sentence, so that it can be cited.
            parts[:1] = [min([part, *self._quoter.within(part)]) for part in parts[:1]]
            starts = [scope.span(part)[0] for part in parts]
            records = (passage_record(part.unit, self._quoter, start=part.start) for part in parts)
            length = documents.read(document_id, 0, 0).length
            summary = f"Read {written(document_id)} from character {start_char:,} of {length:,}."
        return Outcome(summary, records, len(starts), lambda shown: f'"start_char": {starts[shown]}')

    async def compare(self, first_id: Name, second_id: Name, offset: Offset = 0) -> Outcome:
        """The sentences that differ between two documents, such as two versions."""
        scope, ids = self._scope, (first_id, second_id)
        for key in ids:
            scope.row(key, whole=True)
        changes = self._tools.documents.changes(*ids)

        def record(number: int, spans: Iterable[Span]) -> Record:
            sides = {
                f"In {written(key)}: ": scope.sentences(key, [span])
                for key, span in zip(ids, spans, strict=True)
            }
            return scope.record("difference", f"{ids} {number}", f"Difference {number}:", sides)

        return Outcome(
            f"Compared {written(first_id)} with {written(second_id)}: {counted(len(changes), 'difference')}.",
            (record(*pair) for pair in enumerate(changes[offset:], offset + 1)),
            len(changes) - offset,
            _from(offset),
        )

    async def entity(self, name: Name) -> Outcome:
        """What the graph knows of a person or thing: its relationships, and passages that mention it."""
        graph, row = self._tools.graph, self._entity(name)
        units = graph.units_of(row)
        units = units[self._scope.units[units]]
        related = self._relationships(self._reader.relationships[graph.relationships_of(row)])
        records = [
            *within_filter([entity_record(row, self._reader)], self._search.allowed),
            *islice(related, _RELATIONSHIPS),
            *(passage_record(unit, self._quoter) for unit in units[:_PASSAGES].tolist()),
        ]
        documents = counted(len(np.unique(self._reader.unit_documents[units])), "document")
        return Outcome(f"Looked up “{name}”, which the graph finds in {documents}.", records)

    async def paths(self, source: Name, target: Name) -> Outcome:
        """The shortest chains of relationships between two entities."""
        ends = (self._reader.entities["id"][self._entity(name)] for name in (source, target))
        chains = []
        for path in self._tools.graph.paths(next(ends), next(ends), _HOPS, _PATHS):
            order = pl.DataFrame({"id": path.relationship_ids}, {"id": pl.String})
            links = [
                *self._relationships(order.join(self._reader.relationships, "id", maintain_order="left"))
            ]
            chains += [links] if len(links) == path.hops else []
        summary = f"Looked for chains from “{source}” to “{target}”: found {len(chains)}."
        return Outcome(summary, [link for links in chains for link in links])

    async def reports(self, question: Name) -> Outcome:
        """Reports on the collection's themes, for a broad question."""
        search, count = self._search, self._reader.reports.height
        [asked] = await search.read([question])
        chosen = choose(asked, self._reader, np.arange(count), search.notes_tokens)
        return Outcome(
            f"Chose {len(chosen):,} of {counted(count, 'report')} for “{question}”.", chosen.values()
        )

    async def scan(
        self, question: Name, type: FieldType = "boolean", where: Where = None, contains: Contains = None
    ) -> Outcome:
        """A model puts one question to each document, such as "Does it forbid subletting?", and the answers
        are counted. `type` is boolean, text, number or date. It is costly: narrow it, and use it only where
        no field or phrase can decide."""
        scope, search = self._scope, self._search
        listed = scope.listed(Selection(where, contains), slice(None)).rows
        rows = np.array([scope.row(each.id) for each in listed], np.int64)
        scan = Scan(search, scope, self._allowance, scope.matching(where))
        scanned = await scan.run(rows, DocumentField(description=question, type=type))
        readings = scanned.readings
        extent = f"{len(readings):,} of {counted(len(rows), 'document')}"
        if len(readings) < len(rows):
            search.warn(
                f"The scan read {extent}, and then reached the question's budget. The rest would take about "
                f"{round(scanned.tokens_lacking + 500, -3):,} tokens more. "
                + fix("Raise {max_tokens}" + (" or {max_cost}." if search.client.settings.max_cost else "."))
            )
        # A "no" is listed last, where it is the first to go.
        found = sorted(
            ((row, value) for row, reading in readings.items() for value in reading.values),
            key=lambda pair: pair[1].text == "false",
        )
        tally = Counter(value.text if type == "boolean" else "answered" for _, value in found)
        tally.update(
            "failed" if each.failure else "not stated" for each in readings.values() if not each.values
        )
        partly = sum(each.share_read is not None and each.share_read < 1 for each in readings.values())
        summary = f"A model put “{question}” to {extent} {scope.name}{_conditions(where, contains)}"
        summary += f", and read {partly:,} of them only in part." if partly else "."
        summary += "".join(f" {name.capitalize()}: {count:,}." for name, count in tally.items())
        if type == "number" and found:
            summary += f" Sum: {sum(float(value.text) for _, value in found):.15g}."
        records = (scope.document_record(row, {"answer": value.text}, [value[1:]]) for row, value in found)
        return Outcome(summary, records, len(found), is_count=True)

    @property
    def _everything(self) -> str:
        return f"{counted(int(self._scope.documents.sum()), 'document')} {self._scope.name}"

    def _line(self, kind: str, text: str) -> Record:
        return self._scope.record(kind, text, text, {})

    def _rows(self, rows: list[DocumentRow], asked: Selection) -> Iterator[Record]:
        """Each with the sentences that hold the phrase, or that state a field which the step names."""
        given = [*(asked.where or ()), (asked.order_by or "").removeprefix("-"), asked.aggregate]
        named = {self._tools.filters.name_of(name, ("year", "month")) for name in given if name}
        stated = self._reader.field_values.filter(pl.col("field").is_in(list(named)), status="found")
        for listed in rows:
            row = self._scope.row(listed.id)
            values = self._scope.values(row)
            shown = {name: values[name] for name in values if name in named or len(rows) <= _ROWS_IN_FULL}
            spans = [(match.start_char, match.end_char) for match in listed.matches[:_MATCHES]]
            spans += stated.filter(row=row).select("start_char", "end_char").head(_MATCHES).rows()
            count = {"times it holds the phrase": listed.match_count} if listed.match_count > 1 else {}
            yield self._scope.document_record(row, shown | count, spans)

    def _entity(self, name: str) -> int:
        graph = self._tools.graph
        try:
            row = graph.row(graph.entity(name).id)
            if not self._scope.is_filtered or self._scope.units[graph.units_of(row)].any():
                return row
        except UsageError:
            # Its message names other entities.
            if not self._scope.is_filtered:
                raise
        raise StepError("No one entity within the filter has that name. Use `search`.")

    def _relationships(self, rows: pl.DataFrame) -> Iterable[Record]:
        records = (relationship_record(row, self._reader) for row in rows.iter_rows(named=True))
        return within_filter(records, self._search.allowed)


@cache
def _arguments(tool: str) -> type[BaseModel]:
    """An unknown one is refused, since a misspelt filter would seem to have been applied."""
    _, *parameters = inspect.signature(getattr(AgentTools, tool)).parameters.values()
    fields: dict[str, Any] = {
        each.name: (each.annotation, ... if each.default is each.empty else each.default)
        for each in parameters
    }
    return create_model(tool, __config__=ConfigDict(extra="forbid"), **fields)


def _conditions(where: Where, contains: str | None = None) -> str:
    parts = [f"where {written(where)}" if where else "", f"with the phrase “{contains}”" if contains else ""]
    return "".join(f", {part}" for part in parts if part)


def _figures(figures: Figures) -> str:
    return ", ".join(f"{name} {value:.15g}" for name, value in asdict(figures).items() if value is not None)


def _from(offset: int) -> Callable[[int], str]:
    return lambda shown: f'"offset": {offset + shown}'
