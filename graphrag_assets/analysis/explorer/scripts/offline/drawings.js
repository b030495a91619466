// Which of the offline page's entities a drawing shows. server/page/drawings.py chooses in the same way.

const { entities: MOST_ENTITIES, relationships: MOST_RELATIONSHIPS, outside: MOST_OUTSIDE } = data.drawing_limits;

/** The top of the whole graph, a community, or an entity and its neighbours. */
function offlineDrawing({ community, around }) {
  if (around !== undefined) {
    const centre = entityOf(around);
    const neighbours = centre.ties.slice(0, MOST_ENTITIES - 1).map((tie) => otherEnd(tie, centre));
    return drawingFrom([centre, ...neighbours], { total: centre.degree, lineage: centre.lineage, centre });
  }
  if (community === undefined) {
    return drawingFrom(data.entities.slice(0, MOST_ENTITIES), { total: data.overview.totals.entities });
  }
  const { members, size, lineage } = communityOf(community);
  const ties = size > MOST_OUTSIDE ? [] : members.flatMap((member) => member.ties).sort((a, b) => a.rank - b.rank);
  const outside = [...new Set(ties.flatMap((tie) => [tie.source, tie.target]))].filter((end) => !members.includes(end));
  return drawingFrom(members.slice(0, MOST_ENTITIES),
    { total: size, lineage, level: lineage.length, outside: outside.slice(0, MOST_OUTSIDE) });
}

/** Entities are grouped by their community at `level`, or by their deepest. */
function drawingFrom(inside, { total, lineage = [], level = 0, outside = [], centre }) {
  const positions = new Map([...inside, ...outside].map((entity, position) => [entity, position]));
  const among = [...positions.keys()].flatMap((entity) =>
    entity.ties.filter((tie) => tie.source === entity && positions.has(tie.target)));
  const isCentral = (tie) => tie.source === centre || tie.target === centre;
  among.sort((a, b) => isCentral(b) - isCentral(a) || a.rank - b.rank);
  const node = ({ id, title, degree }, group) => (
    { id, title, degree, group: group?.id ?? null, colour: group?.colour ?? null });
  return {
    total, lineage, outside: outside.length, among: among.length,
    entities: [...inside.map((entity) => node(entity, entity.lineage[level] ?? entity.lineage.at(-1))),
               ...outside.map((entity) => node(entity))],
    relationships: among.slice(0, MOST_RELATIONSHIPS).map((tie) => (
      { source: positions.get(tie.source), target: positions.get(tie.target), weight: tie.weight })),
  };
}
