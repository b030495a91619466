"""Which entities a drawing shows. The offline page's drawings.js chooses in the same way."""

from collections.abc import Sequence

import numpy as np

from graphrag_assets.analysis.explorer.content import DRAWING_LIMITS
from graphrag_assets.retrieval.lists import Rows
from graphrag_assets.server.page.lookups import Lookups
from graphrag_assets.server.page.rows import lineage_rows, picked
from graphrag_assets.server.page.shapes import Drawing, DrawnEntity, DrawnRelationship

_ENTITIES, _RELATIONSHIPS, _OUTSIDE = (
    DRAWING_LIMITS[key] for key in ("entities", "relationships", "outside")
)


def whole_graph(lookups: Lookups) -> Drawing:
    total = lookups.entities.height
    return _drawing(lookups, np.arange(min(total, _ENTITIES)), total)


def of_entities(lookups: Lookups, entities: Rows) -> Drawing:
    return _drawing(lookups, entities[:_ENTITIES], len(entities))


def around_entity(lookups: Lookups, entity: int) -> Drawing:
    ties = lookups.entity_relationships[entity][0]
    shown = list(dict.fromkeys([entity, *_ends(lookups, ties[: _ENTITIES - 1])]))
    return _drawing(lookups, np.array(shown), len(ties), trail=int(lookups.leaves[entity]), centre=entity)


def of_community(lookups: Lookups, community: int) -> Drawing:
    members, outside = lookups.members[community][0], []
    if len(members) <= _OUTSIDE:
        # Of a member's strongest so many, enough lead out.
        ties = [lookups.entity_relationships[member][0][: 2 * _OUTSIDE] for member in members.tolist()]
        ends = dict.fromkeys(_ends(lookups, np.unique(np.concatenate(ties))))
        outside = [end for end in ends if end not in members][:_OUTSIDE]
    level = len(lookups.lineage(community))
    return _drawing(lookups, members[:_ENTITIES], len(members), trail=community, level=level, outside=outside)


def _ends(lookups: Lookups, relationships: Rows) -> list[int]:
    return [
        end
        for row in picked(lookups.relationships, relationships, "source", "target")
        for end in row.values()
    ]


def _drawing(
    lookups: Lookups,
    inside: Rows,
    total: int,
    *,
    trail: int = -1,
    level: int = 0,
    outside: Sequence[int] = (),
    centre: int = -1,
) -> Drawing:
    """Entities are grouped by their community at `level`, or by their deepest."""
    shown = np.append(inside, outside).astype(np.int64)
    positions = {entity: position for position, entity in enumerate(shown.tolist())}
    firsts, seconds = np.triu_indices(len(shown), 1)
    among = lookups.between(shown[firsts], shown[seconds])
    sources, targets = (lookups.relationships[end].gather(among).to_numpy() for end in ("source", "target"))
    drawn = among[np.argsort((sources != centre) & (targets != centre), kind="stable")][:_RELATIONSHIPS]
    ids, colours = lookups.communities["id"], lookups.communities["colour"]
    nodes = []
    for position, row in enumerate(picked(lookups.entities, shown, "id", "title", "degree")):
        above = lookups.lineage(int(lookups.leaves[shown[position]])) if position < len(inside) else []
        group = above[: level + 1][-1:]
        nodes.append(
            DrawnEntity(
                **row, group=ids[group[0]] if group else None, colour=colours[group[0]] if group else None
            )
        )
    return Drawing(
        entities=nodes,
        relationships=[
            DrawnRelationship(
                source=positions[row["source"]], target=positions[row["target"]], weight=row["weight"]
            )
            for row in picked(lookups.relationships, drawn, "source", "target", "weight")
        ],
        total=total,
        outside=len(outside),
        among=len(among),
        lineage=lineage_rows(lookups, trail),
    )
