"""What the page loads. Each route gives a bounded piece, whatever the size of the index."""

from collections.abc import AsyncIterator
from typing import Annotated

import numpy as np
from fastapi import APIRouter, Depends, Query, Response

from graphrag_assets.analysis.explorer import summary
from graphrag_assets.errors import GraphRAGError
from graphrag_assets.locking import kept_on
from graphrag_assets.query.documents import DocumentRange
from graphrag_assets.retrieval.lists import Rows
from graphrag_assets.server.errors import SEE_LOG, ApiError, log
from graphrag_assets.server.page import drawings, shapes
from graphrag_assets.server.page.lookups import Lookups, not_found
from graphrag_assets.server.page.rows import (
    MOST_ALIASES,
    lineage_rows,
    passage_rows,
    picked,
    relationship_rows,
    shaped,
    spellings,
)
from graphrag_assets.server.routes import NamedIndex, TheService

_MOST_ROWS, _MOST_CHARACTERS, _MOST_UNITS = 100, 50_000, 20
Offset = Annotated[int, Query(ge=0, lt=2**31)]
Search = Annotated[str | None, Query(max_length=200, description="Words, or parts of words, of a name.")]


async def _slot(service: TheService) -> AsyncIterator[None]:
    with service.retrievals.one():
        yield


def _lookups(index: NamedIndex, response: Response) -> Lookups:
    """Made for the first visitor, so that a server with no visitors spends nothing on the page."""
    response.headers["X-Snapshot"] = index.snapshot
    return kept_on(index, "_page_lookups", lambda: Lookups(index.reader))


async def _paging(offset: Offset = 0, limit: Annotated[int, Query(ge=1, le=_MOST_ROWS)] = 20) -> slice:
    return slice(offset, offset + limit)


TheLookups = Annotated[Lookups, Depends(_lookups)]
Paging = Annotated[slice, Depends(_paging)]
router = APIRouter(
    prefix="/page/{collection}",
    tags=["The page's own routes, which may change"],
    dependencies=[Depends(_slot)],
)


@router.get("/overview")
def overview(lookups: TheLookups) -> shapes.Overview:
    """Like every route here, it names the snapshot that answered in the header `X-Snapshot`."""
    snapshot, leading = lookups.reader.snapshot, lookups.entities["title"].head().to_list()
    told = kept_on(lookups, "overview", lambda: summary.overview(snapshot, lookups.communities, leading))
    return shapes.Overview(**told)


@router.get("/statistics")
def statistics(lookups: TheLookups) -> shapes.Statistics:
    snapshot = lookups.reader.snapshot
    try:
        told = kept_on(lookups, "statistics", lambda: summary.statistics(snapshot, lookups.communities))
    except GraphRAGError as error:
        # They are not held in memory, and a prune may take them just before the next snapshot is opened.
        log.error("%s", error)
        message = f"The statistics cannot be read now. {SEE_LOG}"
        raise ApiError(503, "collection_unavailable", message, {"Retry-After": "5"}) from None
    return shapes.Statistics(**told)


@router.get("/entities")
def entities(
    lookups: TheLookups, paging: Paging, search: Search = None, community: str | None = None
) -> shapes.Listed[shapes.EntityRow]:
    """The best-connected first: those that a search finds, or a community's, or all."""
    rows: Rows | range = range(lookups.entities.height)
    if search is not None:
        rows = lookups.entity_names.find(search)
    elif community is not None:
        rows = lookups.members[lookups.community(community)][0]
    return shapes.Listed(items=shaped(shapes.EntityRow, lookups.entities, rows[paging]), total=len(rows))


@router.get("/entity")
def entity(lookups: TheLookups, id: str) -> shapes.EntityDetails:
    row = lookups.entity(id)
    [found] = picked(lookups.entities, [row], *shapes.EntityRow.model_fields, "description", "aliases")
    del found["aliases"][MOST_ALIASES:]
    return shapes.EntityDetails(**found, lineage=lineage_rows(lookups, int(lookups.leaves[row])))


@router.get("/relationships")
def relationships(lookups: TheLookups, paging: Paging, entity: str) -> shapes.Listed[shapes.RelationshipRow]:
    """An entity's, the strongest first."""
    rows = lookups.entity_relationships[lookups.entity(entity)][0]
    return shapes.Listed(items=relationship_rows(lookups, rows[paging]), total=len(rows))


@router.get("/relationship")
def relationship(lookups: TheLookups, entity: str, other: str) -> shapes.RelationshipDetails:
    row = lookups.relationship(lookups.entity(entity), lookups.entity(other))
    description = lookups.reader.relationships["description"][lookups.relationships["stored"][row]]
    return shapes.RelationshipDetails(**dict(relationship_rows(lookups, [row])[0]), description=description)


@router.get("/claims")
def claims(lookups: TheLookups, paging: Paging, entity: str) -> shapes.Listed[shapes.ClaimRow]:
    table, lists = lookups.claims
    rows = lists[lookups.entity(entity)][0]
    return shapes.Listed(items=shaped(shapes.ClaimRow, table, rows[paging]), total=len(rows))


@router.get("/passages")
def passages(
    lookups: TheLookups, paging: Paging, entity: str, other: str | None = None
) -> shapes.PassageList:
    """An entity's, starting with those that are about it; or those of its relationship with `other`."""
    reader, ends = lookups.reader, [lookups.entity(key) for key in (entity, other) if key is not None]
    if other is None:
        units, about = reader.entity_units[lookups.entities["stored"][ends[0]]]
        total, shown = len(units), units[np.argsort(-about, kind="stable")[paging]]
    else:
        stored = lookups.relationships["stored"][lookups.relationship(*ends)]
        ids = reader.relationships["text_unit_ids"][stored]
        total, shown = len(ids), reader.unit_rows(ids[paging])
    return shapes.PassageList(items=passage_rows(lookups, shown), total=total, names=spellings(lookups, ends))


@router.get("/communities")
def communities(
    lookups: TheLookups, paging: Paging, search: Search = None, parent: str | None = None
) -> shapes.Listed[shapes.CommunityRow]:
    """The largest first: those that a search finds, or those in a community, or those at the top."""
    if search is not None:
        rows = lookups.community_names.find(search)
    else:
        rows = lookups.children[lookups.communities.height if parent is None else lookups.community(parent)][
            0
        ]
    return shapes.Listed(
        items=shaped(shapes.CommunityRow, lookups.communities, rows[paging]), total=len(rows)
    )


@router.get("/community")
def community(lookups: TheLookups, id: str) -> shapes.CommunityDetails:
    row, (table, lists) = lookups.community(id), lookups.findings
    [found] = picked(
        lookups.communities, [row], *shapes.CommunityRow.model_fields, "summary", "rating", "model"
    )
    findings = [
        shapes.FindingRow(**finding, passages=len(finding["text_unit_ids"]))
        for finding in picked(table, lists[row][0][:_MOST_ROWS], *table.columns)
    ]
    return shapes.CommunityDetails(**found, findings=findings)


@router.get("/evidence")
def evidence(lookups: TheLookups, paging: Paging, community: str, finding: Offset) -> shapes.PassageList:
    """The passages of a report's finding, which is numbered from 0."""
    table, lists = lookups.findings
    if finding >= len(rows := lists[lookups.community(community)][0]):
        raise not_found("finding")
    found = table.row(int(rows[finding]), named=True)
    units = lookups.reader.unit_rows(found["text_unit_ids"][paging])
    if found["source_id"]:
        names = spellings(lookups, [lookups.entity(found[end]) for end in ("source_id", "target_id")])
    else:
        text = f"{found['summary']} {found['explanation']}"
        names = [own for own in spellings(lookups, lookups.mentioned(units)) if own[0] in text]
    return shapes.PassageList(
        items=passage_rows(lookups, units), total=len(found["text_unit_ids"]), names=names
    )


@router.get("/document")
def document(
    lookups: TheLookups,
    id: str,
    start: Offset = 0,
    characters: Annotated[int, Query(ge=1, le=_MOST_CHARACTERS)] = 5000,
) -> DocumentRange:
    """A range of a document's text. Offsets count code points."""
    if lookups.documents.row(id) is None:
        raise not_found("document")
    return lookups.documents.read(id, start, characters)


@router.get("/mentioned")
def mentioned(
    lookups: TheLookups, paging: Paging, document: str, start: Offset = 0, end: Offset = 0
) -> shapes.Listed[shapes.EntityRow]:
    """The entities of the first passages that overlap a range of a document."""
    rows = _mentioned(lookups, document, start, end)
    return shapes.Listed(items=shaped(shapes.EntityRow, lookups.entities, rows[paging]), total=len(rows))


@router.get("/drawing")
def drawing(
    lookups: TheLookups,
    community: str | None = None,
    around: str | None = None,
    document: str | None = None,
    start: Offset = 0,
    end: Offset = 0,
) -> shapes.Drawing:
    """The top of a community, of an entity's neighbours, of a range of a document, or of the whole graph."""
    if community is not None:
        return drawings.of_community(lookups, lookups.community(community))
    if around is not None:
        return drawings.around_entity(lookups, lookups.entity(around))
    if document is not None:
        return drawings.of_entities(lookups, _mentioned(lookups, document, start, end))
    return drawings.whole_graph(lookups)


def _mentioned(lookups: Lookups, document: str, start: int, end: int) -> Rows:
    return lookups.mentioned(lookups.units_in(document, start, end)[:_MOST_UNITS])
