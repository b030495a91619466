"""The tools. An agent reads their docstrings and the descriptions of their arguments."""

from collections.abc import Awaitable, Callable, Iterator
from contextvars import ContextVar
from functools import partial
from typing import Annotated, Any

from mcp.server.mcpserver import Context
from pydantic import Field

from graphrag_assets.query import tool_results as results
from graphrag_assets.query.listing import Selection
from graphrag_assets.query.request import METHODS
from graphrag_assets.query.results import Answer, shows_quote
from graphrag_assets.query.tool_arguments import (
    Aggregate,
    Contains,
    EntityName,
    GroupBy,
    Name,
    OrderBy,
    Outline,
    Where,
)
from graphrag_assets.query.tools import QUOTE_CHARACTERS, page_of, place_of
from graphrag_assets.server import limits
from graphrag_assets.server.access import Access
from graphrag_assets.server.index import ServedIndex
from graphrag_assets.server.schemas import EarlierTurn, Question
from graphrag_assets.server.service import Service

AccessOf = Callable[[Context[Any, Any]], Awaitable[Access]]
_COLLECTIONS = 10
_ASK_FIELDS = ("method", "where", "history", "context_tokens")
_QUOTED = 12
"""So many citations of an answer come with their text."""
_STALE = "The store cannot be read, so these collections may be out of date."

CollectionName = Annotated[Name | None, Field(description="Needed only if `collections` lists several.")]
DocumentId = Annotated[Name, Field(description="From another tool's result.")]
Offset = Annotated[int, Field(ge=0, le=10_000, description="The `next_offset` of the page before.")]
progress: ContextVar[Iterator[int]] = ContextVar("progress")
"""It numbers the notifications of one call, since their progress must rise."""


async def report_progress(context: Context[Any, Any], message: object) -> None:
    """The SDK sends it only to a client that asked for progress."""
    await context.report_progress(next(progress.get()), message=str(message))


class McpTools:
    def __init__(self, service: Service, access_of: AccessOf) -> None:
        self._service, self._access_of = service, access_of

    @property
    def all(self) -> list[Callable[..., Any]]:
        graph = self.entity, self.neighbours, self.paths, self.community_report
        return [
            self.search,
            self.ask,
            self.documents,
            self.read_document,
            self.compare,
            *graph,
            self.collections,
        ]

    async def search(
        self,
        context: Context[Any, Any],
        question: Question,
        collection: CollectionName = None,
        k: Annotated[int, Field(ge=1, le=20, description="The number of passages.")] = 5,
        where: Where = None,
        offset: Annotated[Offset, Field(le=limits.MAX_K)] = 0,
    ) -> results.SearchResult:
        """Find the passages that best match a question, by words, meaning and the entity graph. Start here:
        it is quick and calls no chat model. Write a whole question, with the names that you know. It always
        gives the nearest passages, so read them to see whether they answer. For the text around one, call
        `read_document`."""
        index = await self._index(context, collection)
        end = min(offset + k, limits.MAX_K)
        passages = await self._service.retrieve(index, ("k", "where"), question, end, where=where)
        return results.SearchResult(
            passages=await self._service.look_up(lambda: index.tools.excerpts(passages[offset:], question)),
            next_offset=end if len(passages) == end < limits.MAX_K else None,
            note="No passage matches `where`. `collections` shows values."
            if where and not passages
            else None,
        )

    async def ask(
        self,
        context: Context[Any, Any],
        question: Question,
        collection: CollectionName = None,
        method: Annotated[
            str | None,
            Field(
                description=" ".join(f"{name}: {method.hint}." for name, method in METHODS.items()),
                json_schema_extra={"enum": list(METHODS)},
            ),
        ] = None,
        where: Where = None,
        history: Annotated[
            list[EarlierTurn] | None,
            Field(max_length=limits.MAX_HISTORY_TURNS, description="Earlier turns, oldest first."),
        ] = None,
        context_tokens: Annotated[
            int | None,
            Field(ge=500, le=limits.MAX_CONTEXT_TOKENS, description="Most evidence in one model call."),
        ] = None,
    ) -> results.AskResult:
        """Get a written answer with numbered citations. It may call a chat model, which takes time and
        spends from a budget, so prefer `search` for a single fact. Use this for a question that draws on
        many documents. To check a citation, pass its `document_id` and `start_char` to `read_document`."""
        index = await self._index(context, collection)
        turns = [turn.model_dump() for turn in history or ()]
        answer = await self._service.ask(
            index,
            _ASK_FIELDS,
            question,
            method,
            where=where,
            history=turns,
            context_tokens=context_tokens,
            on_step=partial(report_progress, context),
        )
        return _answered(answer)

    async def documents(
        self,
        context: Context[Any, Any],
        collection: CollectionName = None,
        where: Where = None,
        contains: Contains = None,
        order_by: OrderBy = None,
        group_by: GroupBy = None,
        aggregate: Aggregate = None,
        limit: Annotated[int, Field(ge=0, le=100, description="The number of rows or groups.")] = 20,
        offset: Annotated[int, Field(ge=0, description="The `next_offset` of the page before.")] = 0,
    ) -> results.DocumentsResult:
        """List, count, group or add up documents exactly, by their fields and by a phrase in their text. Use
        this for "which documents", "list all" and "how many", since `search` finds only the best few. It
        covers the whole collection and calls no model. A phrase does not find other wordings."""
        index = await self._index(context, collection)
        asked = Selection(where, contains, order_by, group_by, aggregate)
        return await self._service.look_up(lambda: index.tools.list_documents(asked, limit, offset))

    async def read_document(
        self,
        context: Context[Any, Any],
        document_id: DocumentId,
        collection: CollectionName = None,
        start_char: Annotated[int, Field(ge=0, description="Start before a passage to see its lead-in.")] = 0,
        characters: Annotated[int, Field(ge=1, le=20_000, description="How many to read.")] = 4000,
        outline: Outline = False,
    ) -> results.DocumentResult:
        """Read a range of a document's text. Every passage, citation and piece of evidence gives a
        `document_id` and a `start_char` for this. To read on, pass `next_start_char` as `start_char`.
        To find your way in a long document, ask for its `outline`."""
        index = await self._index(context, collection)
        if outline:
            return await self._service.look_up(lambda: index.tools.outline(document_id, start_char))
        return await self._service.look_up(
            lambda: index.tools.read_document(document_id, start_char, characters)
        )

    async def compare(
        self,
        context: Context[Any, Any],
        first_id: DocumentId,
        second_id: Annotated[Name, Field(description="Such as the first one's `later_version_id`.")],
        collection: CollectionName = None,
        limit: Annotated[int, Field(ge=1, le=50)] = 10,
        offset: Offset = 0,
    ) -> results.CompareResult:
        """Find what differs between two documents, such as two versions of a policy: the sentences that were
        changed, added or removed, in order and with their offsets. Text that only moved shows as removed in
        one place and added in another."""
        index = await self._index(context, collection)
        return await self._service.look_up(lambda: index.tools.compare(first_id, second_id, limit, offset))

    async def entity(
        self,
        context: Context[Any, Any],
        name: EntityName,
        collection: CollectionName = None,
        offset: Offset = 0,
    ) -> results.EntityResult:
        """Look up a person, organisation, place, concept or other thing by name: what it is, its
        communities, a timeline of what is said of it, and a page of the passages that mention it.
        `neighbours` gives related entities."""
        index = await self._index(context, collection)
        return await self._service.look_up(lambda: index.tools.entity(name, offset))

    async def neighbours(
        self,
        context: Context[Any, Any],
        name: EntityName,
        collection: CollectionName = None,
        limit: Annotated[int, Field(ge=1, le=50)] = 10,
        offset: Offset = 0,
    ) -> results.NeighboursResult:
        """List the entities that are directly related to one, strongest first, with what ties each to it and
        where the documents say so. Pass a neighbour's `id` to `entity` or `neighbours` to go on."""
        index = await self._index(context, collection)
        return await self._service.look_up(lambda: index.tools.neighbours(name, limit, offset))

    async def paths(
        self,
        context: Context[Any, Any],
        source: EntityName,
        target: EntityName,
        collection: CollectionName = None,
        max_hops: Annotated[int, Field(ge=1, le=10)] = 6,
        limit: Annotated[int, Field(ge=1, le=10)] = 3,
        offset: Offset = 0,
    ) -> results.PathsResult:
        """Find how two entities are connected: the shortest chains of relationships between them. A
        relationship may mean only that two names occur together, so read its evidence."""
        index = await self._index(context, collection)
        return await self._service.look_up(lambda: index.tools.paths(source, target, max_hops, limit, offset))

    async def community_report(
        self,
        context: Context[Any, Any],
        community_id: Annotated[Name | None, Field(description="From `entity`, or from this tool.")] = None,
        collection: CollectionName = None,
        offset: Offset = 0,
    ) -> results.ReportResult:
        """Read the report on a community, which is a group of closely related entities, and list the smaller
        communities inside it. With no `community_id`, it lists the broadest: the collection's main topics."""
        index = await self._index(context, collection)
        return await self._service.look_up(lambda: index.tools.community_report(community_id, offset))

    async def collections(self, context: Context[Any, Any], offset: Offset = 0) -> results.CollectionsResult:
        """List the collections of documents that you may read, with each one's size, main entities and the
        fields that `where` can filter by."""
        access = await self._access_of(context)
        entries = [
            (name, e.index) for name, e in self._service.registry.entries.items() if access.allows(name)
        ]
        shown, next_offset = page_of(entries, offset, _COLLECTIONS)
        stale = _STALE if self._service.registry.is_stale else None
        return results.CollectionsResult(
            collections=await self._service.look_up(lambda: [_collection(*entry) for entry in shown]),
            next_offset=next_offset,
            note=stale if entries else "No collection that you may read is published yet.",
        )

    async def _index(self, context: Context[Any, Any], collection: str | None) -> ServedIndex:
        return await self._service.index(await self._access_of(context), collection)


def _answered(answer: Answer) -> results.AskResult:
    citations, titled = [], set()
    for place, cited in enumerate(answer.citations):
        # A broad answer has hundreds, so the later ones name each document once.
        is_first = place < _QUOTED or cited.document_id not in titled
        details = place_of(cited) if is_first else {"later_version_id": cited.later_version_id}
        titled.add(cited.document_id)
        is_quoted = place < _QUOTED and not shows_quote(answer, cited)
        citations.append(
            results.Cited(
                number=cited.number,
                document_id=cited.document_id,
                start_char=cited.start_char,
                end_char=cited.end_char,
                text=cited.quote[:QUOTE_CHARACTERS] if is_quoted else None,
                **details,
            )
        )
    return results.AskResult(
        answer=answer.text,
        refused=answer.refused,
        extractive=answer.extractive,
        citations=citations,
        steps=list(map(str, answer.steps)),
        warnings=answer.warnings,
        tokens_used=answer.usage.tokens,
    )


def _collection(name: str, index: ServedIndex | None) -> results.CollectionSummary:
    if not index:
        return results.CollectionSummary(name=name, ready=False)
    return index.tools.collection(has_model=bool(index.model))
