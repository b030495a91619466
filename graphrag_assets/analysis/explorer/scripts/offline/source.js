// The offline page answers the views from its own data, as the server's routes do from the index.

/** `total` is how many the index has, of which this page may hold fewer. */
function pageOf(items, { offset, limit }, total = items.length) {
  return { items: items.slice(offset, offset + limit), held: items.length, total };
}

function passagesPage(positions, total, entities, range) {
  const names = entities.map((entity) => [entity.title, ...entity.aliases]);
  return { ...pageOf(positions.map((position) => data.passages[position]), range, total), names };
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
  passages({ entity, other, ...range }) {
    const ends = [entity, other].filter(Boolean).map(entityOf);
    const { passages, sources } = other ? tieOf(entity, other) : ends[0];
    const isAbout = (position) => ends.some((end) => end.title === data.passages[position].title);
    return passagesPage([...passages].sort((a, b) => isAbout(b) - isAbout(a) || a - b), sources, ends, range);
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
