"use strict";
// The page's data, with positions turned into references. Users' text reaches the page only through `el`.

const data = unpack(JSON.parse(document.getElementById("data").textContent));
const { entities, relationships, communities, passages, totals } = data;
const roots = [];
const byLink = new Map();

const PALETTE = ["#3b7dd8", "#f28e2b", "#2fa06a", "#e15759", "#9467bd", "#17a9c0",
                 "#d9b112", "#e377c2", "#8c564b", "#8fb834", "#364f8f", "#b23a6b"];
const GREY = "#b8c1cc";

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

function register(item, kind, id = item.id) {
  item.kind = kind;
  item.link = `#${kind}/${id}`;
  byLink.set(item.link, item);
}

for (const community of communities) {
  register(community, "community");
  // Parents come first, and larger siblings before smaller.
  community.parent = communities[community.parent];
  Object.assign(community, { children: [], members: [] });
  const siblings = community.parent?.children ?? roots;
  community.colour = PALETTE[siblings.length] ?? `hsl(${Math.round(siblings.length * 137.5) % 360}, 42%, 64%)`;
  siblings.push(community);
}
for (const entity of entities) {
  register(entity, "entity");
  Object.assign(entity, { lineage: lineage(communities[entity.community]), ties: [], claims: [] });
  for (const community of entity.lineage) community.members.push(entity);
  entity.colour = entity.lineage[0]?.colour ?? GREY;
}
for (const community of communities) {
  community.title ??= community.members.slice(0, 3).map((entity) => entity.title).join(", ");
}
for (const tie of relationships) {
  tie.source = entities[tie.source];
  tie.target = entities[tie.target];
  register(tie, "relationship", `${tie.source.id}/${tie.target.id}`);
  tie.source.ties.push(tie);
  tie.target.ties.push(tie);
}
for (const claim of data.claims) entities[claim.subject].claims.push(claim);

function lineage(community) {
  return community ? [...lineage(community.parent), community] : [];
}

function otherEnd(tie, entity) {
  return tie.source === entity ? tie.target : tie.source;
}

function fold(text) {
  return text.normalize("NFKD").replace(/[\u0300-\u036f]/g, "").toLowerCase();
}

/** Whole names first, then those with a word that starts so, then the rest; each in the given order. */
function search(items, query) {
  const wanted = fold(query).trim();
  const words = wanted.split(/\s+/);
  const tiers = [[], [], []];
  for (const item of items) {
    item.names ??= [item.title, ...(item.aliases ?? [])].map(fold);
    const names = item.names.filter((name) => words.every((word) => name.includes(word)));
    if (!names.length) continue;
    const starts = names.some((name) => ` ${name}`.includes(` ${wanted}`));
    tiers[names.includes(wanted) ? 0 : starts ? 1 : 2].push(item);
  }
  return tiers.flat();
}

function number(value) {
  return value.toLocaleString("en");
}

function counted(count, noun) {
  return `${number(count)} ${count === 1 ? noun : noun.replace(/y$/, "ie") + "s"}`;
}

/** An element. Strings among the children become text, never markup. */
function el(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children.flat(Infinity).filter(Boolean));
  return element;
}
