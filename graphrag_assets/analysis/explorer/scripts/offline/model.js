// The offline page's data, with positions turned into references.

const data = unpack(JSON.parse(byId("data").textContent));
const roots = [];
const entitiesById = new Map(data.entities.map((entity) => [entity.id, entity]));
const communitiesById = new Map(data.communities.map((community) => [community.id, community]));

/** A string is a position in `texts`, and an object is one position in `shapes` with that shape's values. */
function unpack({ content, texts, shapes }) {
  const restore = (value) => {
    if (typeof value === "string") return texts[value];
    if (value === null || typeof value !== "object") return value;
    if (Array.isArray(value)) return value.map(restore);
    const [shape] = Object.keys(value);
    const restored = {};
    shapes[shape].forEach((key, position) => { restored[key] = restore(value[shape][position]); });
    return restored;
  };
  return restore(content);
}

// Parents come first, and larger siblings before smaller.
for (const community of data.communities) {
  const parent = data.communities[community.parent];
  Object.assign(community, { lineage: [...parent?.lineage ?? [], community], parts: [], members: [] });
  (parent?.parts ?? roots).push(community);
}
for (const entity of data.entities) {
  const lineage = data.communities[entity.community]?.lineage ?? [];
  Object.assign(entity, { lineage, colour: lineage[0]?.colour ?? null, ties: [], claims: [] });
  for (const community of lineage) community.members.push(entity);
}
// The strongest come first.
for (const [rank, tie] of data.relationships.entries()) {
  tie.rank = rank;
  tie.source = data.entities[tie.source];
  tie.target = data.entities[tie.target];
  tie.source.ties.push(tie);
  tie.target.ties.push(tie);
}
for (const claim of data.claims) data.entities[claim.subject].claims.push(claim);

function otherEnd(tie, entity) {
  return tie.source === entity ? tie.target : tie.source;
}

function lookUp(things, id, noun) {
  if (!things.has(id)) throw new NotFound(`No ${noun} has this id. ${source.caveat}`);
  return things.get(id);
}

const entityOf = (id) => lookUp(entitiesById, id, "entity");
const communityOf = (id) => lookUp(communitiesById, id, "community");

function tieOf(id, other) {
  const entity = entityOf(id);
  const tie = entity.ties.find((own) => otherEnd(own, entity).id === other);
  if (!tie) throw new NotFound(`These entities have no relationship here. ${source.caveat}`);
  return tie;
}
