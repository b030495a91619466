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

// Searching the offline page's names, by the rules of folding.py.

const [DROPPED, SPACES] = [data.folding.dropped, data.folding.spaces].map((pattern) => new RegExp(pattern, "gu"));

function fold(text) {
  return text.replaceAll("´", "").normalize("NFKD").toLowerCase().replace(DROPPED, "")
    .replace(/[^\0-\x7f]/g, (letter) => data.folding.letters[letter] ?? letter).replace(SPACES, " ").trim();
}

/** Whole names first, then those with a word that starts so, then the rest; each in the given order. */
function matching(items, search) {
  const typed = fold(search);
  const wanted = typed.replace(new RegExp(data.folding.article), "");
  const words = wanted.split(" ");
  const tiers = [[], [], [], []];
  for (const item of wanted ? items : []) {
    item.names ??= [item.title, ...(item.aliases ?? [])].map(fold);
    const names = item.names.filter((name) => words.every((word) => name.includes(word)));
    if (!names.length) continue;
    const starts = names.some((name) => ` ${name}`.includes(` ${wanted}`));
    tiers[names.includes(typed) ? 0 : names.includes(wanted) ? 1 : starts ? 2 : 3].push(item);
  }
  return tiers.flat();
}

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

// The offline page answers the views from its own data, as the server's routes do from the index.

/** `total` is how many the index has, of which this page may hold fewer. */
function pageOf(items, { offset, limit }, total = items.length) {
  return { items: items.slice(offset, offset + limit), held: items.length, total };
}

function passagesPage(positions, total, entities, range) {
  const names = entities.map((entity) => [entity.title, ...entity.aliases]);
  return { ...pageOf(positions.map((position) => data.passages[position]), range, total), names };
}

function byDate(entity) {
  return Map.groupBy(entity.passages.filter((position) => data.passages[position].date), (position) => data.passages[position].date);
}

const offlineAnswers = {
  overview: () => data.overview,
  statistics: () => data.statistics,
  drawing: offlineDrawing,
  entity: ({ id }) => entityOf(id),
  relationship: ({ entity, other }) => tieOf(entity, other),
  relationships: ({ entity, ...range }) => pageOf(entityOf(entity).ties, range, entityOf(entity).degree),
  claims: ({ entity, ...range }) => pageOf(entityOf(entity).claims, range, entityOf(entity).claim_count),

  entities({ community, search, ...range }) {
    if (search) return pageOf(matching(data.entities, search), range);
    if (community) return pageOf(communityOf(community).members, range, communityOf(community).size);
    return pageOf(data.entities, range, data.overview.totals.entities);
  },

  communities({ parent, search, ...range }) {
    if (search) return pageOf(matching(data.communities, search), range);
    if (parent) return pageOf(communityOf(parent).parts, range, communityOf(parent).children);
    return pageOf(roots, range, data.roots);
  },

  community({ id }) {
    const findings = communityOf(id).findings.map((finding) => {
      const [one, other] = [finding.source, finding.target].map((end) => data.entities[end]);
      const isHeld = one?.ties.some((tie) => tie.target === other);
      return { ...finding, passages: finding.sources, source_id: isHeld && one.id, target_id: isHeld && other.id };
    });
    return { ...communityOf(id), findings };
  },

  /** Those of a document that is named for the entity come first. */
  passages({ entity, other, date, ...range }) {
    if (date) return passagesPage(byDate(entityOf(entity)).get(date), undefined, [entityOf(entity)], range);
    const ends = [entity, other].filter(Boolean).map(entityOf);
    const { passages, sources } = other ? tieOf(entity, other) : ends[0];
    const isAbout = (position) => ends.some((end) => end.title === data.passages[position].title);
    return passagesPage([...passages].sort((a, b) => isAbout(b) - isAbout(a) || a - b), sources, ends, range);
  },

  timeline({ entity, ...range }) {
    const own = entityOf(entity);
    const dates = [...byDate(own)].sort(([a], [b]) => (a < b ? -1 : 1));
    const moments = dates.map(([, positions]) => ({ ...data.passages[positions[0]], count: positions.length }));
    // With some of its passages missing, a timeline would have gaps that nobody could see.
    const isWhole = moments.length > 1 && own.passages.length === own.sources;
    return { ...pageOf(isWhole ? moments : [], range), names: [[own.title, ...own.aliases]] };
  },

  evidence({ community, finding, ...range }) {
    const { summary, explanation, passages, sources, source, target } = communityOf(community).findings[finding];
    const ends = [source, target].map((end) => data.entities[end]).filter(Boolean);
    const isNamed = (entity) => `${summary} ${explanation}`.includes(entity.title) &&
      entity.passages.some((position) => passages.includes(position));
    return passagesPage(passages, sources, ends.length ? ends : data.entities.filter(isNamed), range);
  },
};

const allEntities = data.overview.totals.entities;
source = {
  get: async (name, given = {}) => offlineAnswers[name](given),
  caveat: data.entities.length < allEntities
    ? `This page holds only the ${number(data.entities.length)} best-connected of ${counted(allEntities, "entity")}.`
    : "",
  whyMissing: (count) => `${number(count)} more ${count === 1 ? "is" : "are"} in the index, but not in this page. ` +
    "Write it again with a higher --max-entities, or use graphrag-assets serve.",
};
home = "graph";
showCollection();
