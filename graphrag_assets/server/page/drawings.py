"""Which entities a drawing shows. The offline page's offline.js chooses in the same way."""

from collections.abc import Sequence

import numpy as np

from graphrag_assets.analysis.explorer.content import DRAWING_LIMITS
from graphrag_assets.query.communities import NO_COMMUNITY
from graphrag_assets.query.tools import Tools
from graphrag_assets.retrieval.lists import Rows
from graphrag_assets.server.page.shapes import Drawing, DrawnEntity, DrawnRelationship, lineage_rows, picked

_ENTITIES, _RELATIONSHIPS, _OUTSIDE = (
    DRAWING_LIMITS[key] for key in ("entities", "relationships", "outside")
)


def of_entities(tools: Tools, entities: Rows) -> Drawing:
    return _drawing(tools, entities[:_ENTITIES], len(entities))


def around_entity(tools: Tools, entity: int) -> Drawing:
    ties = tools.graph.relationships_of(entity)
    shown = list(dict.fromkeys([entity, *tools.graph.ends_of(ties[: _ENTITIES - 1]).ravel().tolist()]))
    return _drawing(tools, np.array(shown), len(ties), trail=tools.communities.leaf_of(entity), centre=entity)


def of_community(tools: Tools, community: int) -> Drawing:
    graph, members, outside = tools.graph, tools.communities.members(community), []
    if len(members) <= _OUTSIDE:
        # Of a member's strongest so many, enough lead out.
        ties = np.concatenate([graph.relationships_of(member)[: 2 * _OUTSIDE] for member in members.tolist()])
        ends = dict.fromkeys(graph.ends_of(graph.strongest_first(ties)).ravel().tolist())
        outside = [end for end in ends if end not in members][:_OUTSIDE]
    level = len(tools.communities.lineage(community))
    return _drawing(tools, members[:_ENTITIES], len(members), trail=community, level=level, outside=outside)


def _drawing(
    tools: Tools,
    inside: Rows,
    total: int,
    *,
    trail: int = NO_COMMUNITY,
    level: int = 0,
    outside: Sequence[int] = (),
    centre: int | None = None,
) -> Drawing:
    """Entities are grouped by their community at `level`, or by their deepest."""
    graph, communities = tools.graph, tools.communities
    shown = np.append(inside, outside).astype(np.int64)
    positions = {entity: position for position, entity in enumerate(shown.tolist())}
    firsts, seconds = np.triu_indices(len(shown), 1)
    among = graph.between(shown[firsts], shown[seconds])
    is_off_centre = (graph.ends_of(among) != centre).all(axis=1)
    drawn = among[np.argsort(is_off_centre, kind="stable")][:_RELATIONSHIPS]
    weights = tools.reader.relationships["weight"].gather(drawn)
    ids, colours = communities.table["id"], communities.table["colour"]
    entities = []
    for position, row in enumerate(picked(tools.reader.entities, shown, "id", "title", "degree")):
        above = communities.lineage(communities.leaf_of(shown[position])) if position < len(inside) else []
        group = above[: level + 1][-1:]
        entities.append(
            DrawnEntity(
                **row, group=ids[group[0]] if group else None, colour=colours[group[0]] if group else None
            )
        )
    return Drawing(
        entities=entities,
        relationships=[
            DrawnRelationship(source=positions[source], target=positions[target], weight=weight)
            for (source, target), weight in zip(graph.ends_of(drawn).tolist(), weights, strict=True)
        ],
        total=total,
        outside=len(outside),
        among=len(among),
        lineage=lineage_rows(tools, trail),
    )
