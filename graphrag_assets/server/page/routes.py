"""The page, and what it loads. Each route gives a bounded piece, whatever the size of the index."""

from collections.abc import AsyncIterator
from functools import cache, partial
from typing import Annotated

import numpy as np
import polars as pl
from fastapi import APIRouter, Depends, Query, Response
from fastapi.responses import HTMLResponse

from graphrag_assets.analysis.explorer import content
from graphrag_assets.analysis.explorer.page import Page, served_page
from graphrag_assets.analysis.export import FORMULA
from graphrag_assets.errors import GraphRAGError, NotFound
from graphrag_assets.locking import kept_on
from graphrag_assets.query.communities import NO_COMMUNITY
from graphrag_assets.query.documents import DocumentRange
from graphrag_assets.query.request import METHODS
from graphrag_assets.query.tools import Tools
from graphrag_assets.retrieval.lists import Rows
from graphrag_assets.server import limits
from graphrag_assets.server.errors import SEE_LOG, ApiError, log
from graphrag_assets.server.page import documents, drawings, shapes
from graphrag_assets.server.page.shapes import (
    MOST_ALIASES,
    entity_rows,
    lineage_rows,
    passage_rows,
    picked,
    relationship_rows,
    shaped,
    spellings,
)
from graphrag_assets.server.responses import STREAMED, AnswerStream
from graphrag_assets.server.routes import NamedIndex, QueryEvents, TheService
from graphrag_assets.server.schemas import QueryRequest

_MOST_ROWS, _MOST_CHARACTERS, _MOST_UNITS = 100, 50_000, 20
Offset = Annotated[int, Query(ge=0, lt=2**31)]
Search = Annotated[str | None, Query(max_length=200, description="Words, or parts of words, of a name.")]


async def _slot(service: TheService) -> AsyncIterator[None]:
    with service.retrievals.one():
        yield


async def _tools(index: NamedIndex, response: Response) -> Tools:
    response.headers["X-Snapshot"] = index.snapshot
    return index.tools


async def _paging(offset: Offset = 0, limit: Annotated[int, Query(ge=1, le=_MOST_ROWS)] = 20) -> slice:
    return slice(offset, offset + limit)


TheTools = Annotated[Tools, Depends(_tools)]
Paging = Annotated[slice, Depends(_paging)]
router = APIRouter(prefix="/page/{collection}", tags=["The page's own routes, which may change"])
lookups = APIRouter(dependencies=[Depends(_slot)])


@router.post("/query", responses=STREAMED)
async def query(body: QueryRequest, index: NamedIndex, service: TheService) -> Response:
    """The stream of `/v1`'s query, but its messages name no option, and `model: ""` calls no endpoint."""
    if body.model == "":
        index = index.without_hosted_embedder()
    options = body.model_dump(exclude_none=True, exclude={"stream", "context"})
    return AnswerStream(partial(service.ask, index, (), **options), QueryEvents(index.snapshot, False))


@lookups.get("/overview")
def overview(tools: TheTools, index: NamedIndex) -> shapes.Overview:
    """Like every look-up here, it names the snapshot that answered in the header `X-Snapshot`."""
    snapshot = tools.reader.snapshot
    leading = tools.reader.entity_titles.gather(tools.graph.best_connected[:_MOST_ROWS]).to_list()
    told = kept_on(tools, "overview", lambda: content.overview(snapshot, tools.communities.table, leading))
    return shapes.Overview(**told, has_model=bool(index.model))


@lookups.get("/statistics")
def statistics(tools: TheTools) -> shapes.Statistics:
    snapshot = tools.reader.snapshot
    try:
        told = kept_on(tools, "statistics", lambda: content.statistics(snapshot, tools.communities.table))
    except GraphRAGError as error:
        # They are not held in memory, and a prune may take them just before the next snapshot is opened.
        log.error("%s", error)
        message = f"The statistics cannot be read now. {SEE_LOG}"
        raise ApiError(503, "collection_unavailable", message, {"Retry-After": "5"}) from None
    return shapes.Statistics(**told)


@lookups.get("/entities")
def entities(
    tools: TheTools, paging: Paging, search: Search = None, community: str | None = None
) -> shapes.Listed[shapes.EntityRow]:
    """The best-connected first: those that a search finds, or a community's, or all."""
    rows = tools.graph.best_connected
    if search is not None:
        rows = tools.graph.search(search)
    elif community is not None:
        rows = tools.communities.members(tools.communities.row(community))
    return shapes.Listed(items=entity_rows(tools, rows[paging]), total=len(rows))


@lookups.get("/entity")
def entity(tools: TheTools, id: str) -> shapes.EntityDetails:
    row = tools.graph.row(id)
    [found] = picked(tools.reader.entities, [row], "description", "aliases")
    del found["aliases"][MOST_ALIASES:]
    lineage = lineage_rows(tools, tools.communities.leaf_of(row))
    return shapes.EntityDetails(**dict(entity_rows(tools, [row])[0]), **found, lineage=lineage)


@lookups.get("/relationships")
def relationships(tools: TheTools, paging: Paging, entity: str) -> shapes.Listed[shapes.RelationshipRow]:
    """An entity's, the strongest first."""
    rows = tools.graph.relationships_of(tools.graph.row(entity))
    return shapes.Listed(items=relationship_rows(tools, rows[paging]), total=len(rows))


@lookups.get("/relationship")
def relationship(tools: TheTools, entity: str, other: str) -> shapes.RelationshipDetails:
    row = tools.graph.relationship(tools.graph.row(entity), tools.graph.row(other))
    [found] = relationship_rows(tools, np.array([row]))
    return shapes.RelationshipDetails(
        **dict(found), description=tools.reader.relationships["description"][row]
    )


@lookups.get("/claims")
def claims(tools: TheTools, paging: Paging, entity: str) -> shapes.Listed[shapes.ClaimRow]:
    rows = tools.graph.claims_of(tools.graph.row(entity))
    return shapes.Listed(items=shaped(shapes.ClaimRow, tools.reader.claims, rows[paging]), total=len(rows))


@lookups.get("/passages")
def passages(
    tools: TheTools, paging: Paging, entity: str, other: str | None = None, date: str | None = None
) -> shapes.PassageList:
    """An entity's, starting with those that are about it; or those of its relationship with `other`."""
    reader, ends = tools.reader, [tools.graph.row(key) for key in (entity, other) if key is not None]
    if other is None:
        units = tools.graph.units_of(*ends)
        if date is not None:
            units = units[reader.units["date"].gather(units).eq_missing(date).to_numpy()]
        total, shown = len(units), units[paging]
    else:
        ids = reader.relationships["text_unit_ids"][tools.graph.relationship(*ends)]
        total, shown = len(ids), reader.unit_rows(ids[paging])
    return shapes.PassageList(items=passage_rows(tools, shown), total=total, names=spellings(tools, ends))


@lookups.get("/timeline")
def timeline(tools: TheTools, paging: Paging, entity: str) -> shapes.Timeline:
    """An entity's first passage of each date, the earliest first. One date alone makes no timeline."""
    row = tools.graph.row(entity)
    units = tools.graph.units_of(row)
    dated = pl.DataFrame({"unit": units, "date": tools.reader.units["date"].gather(units)}).drop_nulls()
    dates = dated.group_by("date").agg(pl.first("unit"), pl.len()).sort("date").filter(pl.len() > 1)
    firsts = zip(passage_rows(tools, dates["unit"][paging].to_numpy()), dates["len"][paging], strict=True)
    items = [shapes.MomentRow(**dict(passage), count=count) for passage, count in firsts]
    return shapes.Timeline(items=items, total=dates.height, names=spellings(tools, [row]))


@lookups.get("/communities")
def communities(
    tools: TheTools, paging: Paging, search: Search = None, parent: str | None = None
) -> shapes.Listed[shapes.CommunityRow]:
    """The largest first: those that a search finds, or those in a community, or those at the top."""
    known = tools.communities
    if search is not None:
        rows = known.search(search)
    else:
        rows = known.children(NO_COMMUNITY if parent is None else known.row(parent))
    return shapes.Listed(items=shaped(shapes.CommunityRow, known.table, rows[paging]), total=len(rows))


@lookups.get("/community")
def community(tools: TheTools, id: str) -> shapes.CommunityDetails:
    row = tools.communities.row(id)
    columns = *shapes.CommunityRow.model_fields, "summary", "rating", "model"
    [found] = picked(tools.communities.table, [row], *columns)
    findings = [
        shapes.FindingRow(**finding, passages=len(finding["text_unit_ids"]))
        for finding in tools.communities.findings(row).head(_MOST_ROWS).iter_rows(named=True)
    ]
    return shapes.CommunityDetails(**found, findings=findings)


@lookups.get("/evidence")
def evidence(tools: TheTools, paging: Paging, community: str, finding: Offset) -> shapes.PassageList:
    """The passages of a report's finding, which is numbered from 0."""
    findings = tools.communities.findings(tools.communities.row(community))
    if finding >= findings.height:
        raise NotFound(f"The report has no finding {finding}.", "finding")
    found = findings.row(finding, named=True)
    units = tools.reader.unit_rows(found["text_unit_ids"][paging])
    if found["source_id"]:
        names = spellings(tools, [tools.graph.row(found[end]) for end in ("source_id", "target_id")])
    else:
        text = f"{found['summary']} {found['explanation']}"
        names = [own for own in spellings(tools, tools.graph.entities_in(units)) if own[0] in text]
    return shapes.PassageList(
        items=passage_rows(tools, units), total=len(found["text_unit_ids"]), names=names
    )


@lookups.get("/document")
def document(
    tools: TheTools,
    id: str,
    start: Offset = 0,
    characters: Annotated[int, Query(ge=1, le=_MOST_CHARACTERS)] = 5000,
) -> DocumentRange:
    """A range of a document's text. Offsets count code points."""
    return tools.documents.read(id, start, characters)


@lookups.get("/fields")
def fields(tools: TheTools) -> shapes.Fields:
    """What the documents can be filtered by."""
    return kept_on(tools, "fields", lambda: documents.fields_of(tools))


@lookups.get("/about")
def about(tools: TheTools, id: str) -> shapes.DocumentDetails:
    return documents.about(tools, id)


@lookups.get("/changes")
def changes(tools: TheTools, paging: Paging, first: str, second: str) -> shapes.Listed[shapes.ChangeRow]:
    """Where the texts of two documents differ."""
    return documents.changes(tools, first, second, paging)


@lookups.get("/mentioned")
def mentioned(
    tools: TheTools, paging: Paging, document: str, start: Offset = 0, end: Offset = 0
) -> shapes.Listed[shapes.EntityRow]:
    """The entities of the first passages that overlap a range of a document."""
    rows = _mentioned(tools, document, start, end)
    return shapes.Listed(items=entity_rows(tools, rows[paging]), total=len(rows))


@lookups.get("/drawing")
def drawing(
    tools: TheTools,
    community: str | None = None,
    around: str | None = None,
    document: str | None = None,
    start: Offset = 0,
    end: Offset = 0,
) -> shapes.Drawing:
    """The top of a community, of an entity's neighbours, of a range of a document, or of the whole graph."""
    if community is not None:
        return drawings.of_community(tools, tools.communities.row(community))
    if around is not None:
        return drawings.around_entity(tools, tools.graph.row(around))
    if document is not None:
        return drawings.of_entities(tools, _mentioned(tools, document, start, end))
    return drawings.of_entities(tools, tools.graph.best_connected)


router.include_router(lookups)


def _mentioned(tools: Tools, document: str, start: int, end: int) -> Rows:
    return tools.graph.entities_in(tools.documents.units_in(document, start, end)[:_MOST_UNITS])


def shell() -> HTMLResponse:
    """A page for people. It needs no token, and asks for one if the other routes do."""
    html, policy = _page()
    return HTMLResponse(html, headers={"Content-Security-Policy": f"{policy}; frame-ancestors 'none'"})


@cache
def _page() -> Page:
    methods = {name: {"title": method.title, "hint": method.hint} for name, method in METHODS.items()}
    return served_page(
        {"methods": methods, "longest_question": limits.MAX_QUESTION_CHARACTERS, "formula": FORMULA}
    )
