// The hierarchy, search and statistics. The address says what is selected, so Back and links work.

const byId = (id) => document.getElementById(id);
const branches = new Map();

function branch(community) {
  const link = row(community);
  const twigs = el("div", { className: "twigs", hidden: true });
  const toggle = el("button", { className: "toggle", type: "button", ariaLabel: "Communities in it" });
  const open = (opened) => {
    if (opened && !twigs.firstChild) twigs.append(list(community.children, branch, 40));
    twigs.hidden = !opened;
    toggle.ariaExpanded = opened;
  };
  toggle.onclick = () => open(twigs.hidden);
  branches.set(community, { link, open });
  return el("div", { className: "branch" }, community.children.length > 0 && toggle, link, twigs);
}

function showPosition(focus) {
  const path = focus?.kind === "entity" ? focus.lineage : lineage(focus);
  const steps = [{ link: "#", title: "Whole graph" }, ...path];
  if (focus?.kind === "entity") steps.push({ link: `${focus.link}/around`, title: `Around ${focus.title}` });
  byId("trail").replaceChildren(...steps.map((step) => el("a", { href: step.link, title: step.title }, step.title)));
  for (const community of path) branches.get(community)?.open(true);
  for (const [community, { link }] of branches) link.ariaCurrent = community === path.at(-1);
  branches.get(path.at(-1))?.link.scrollIntoView({ block: "nearest" });
}

function showResults() {
  const query = byId("search").value.trim();
  byId("results").hidden = !query;
  byId("hierarchy").hidden = Boolean(query);
  if (!query) return;
  const found = [section("Entities", search(entities, query), row, undefined, 20),
                 section("Communities", search(communities, query), row)].filter(Boolean).flat();
  const partial = entities.length < totals.entities && faint(`Searched the ${number(entities.length)} best-connected.`);
  byId("results").replaceChildren(el("div", {}, found.length ? found : el("h3", {}, "Nothing found"), partial));
}

function statisticsView() {
  const cells = (tag, values) => el("tr", {}, values.map((value) => el(tag, {}, value)));
  return el("div", {},
    el("div", { className: "plots" }, data.plots.map((plot) => el("img", { src: plot.uri, alt: plot.title }))),
    data.levels.length > 0 && [el("h3", {}, "Communities by level"), el("table", {},
      cells("th", Object.keys(data.levels[0])),
      data.levels.map((level) => cells("td", Object.values(level).map(number))))]);
}

/** What to draw for a selection. The picture stays while the selection is in it. */
function focusFor(item, around) {
  if (!item || item.kind === "community" || around) return item;
  const ends = item.kind === "entity" ? [item] : [item.source, item.target];
  return ends.every((end) => drawn.nodes.some((node) => node.id === end.link)) ? drawn.focus : ends[0];
}

function route() {
  const statistics = location.hash === "#statistics";
  byId("statistics").hidden = byId("graph-tab").ariaCurrent = !statistics;
  byId("explorer").hidden = byId("statistics-tab").ariaCurrent = statistics;
  if (statistics) return;
  byId("graph-tab").href = location.hash || "#";
  const item = byLink.get(location.hash.replace(/\/around$/, ""));
  const focus = focusFor(item, location.hash.endsWith("/around"));
  if (focus !== drawn.focus || !drawn.nodes.length) draw(focus);
  network.setSelection({
    nodes: item?.kind === "entity" ? [item.link] : [],
    edges: item?.kind === "relationship" && drawn.edges.some((edge) => edge.id === item.link) ? [item.link] : [],
  });
  showPosition(focus);
  showDetails(item);
}

const nouns = { documents: "document", text_units: "text unit", entities: "entity",
                relationships: "relationship", communities: "community", claims: "claim" };
byId("totals").textContent = Object.keys(nouns).filter((table) => totals[table])
  .map((table) => counted(totals[table], nouns[table])).join(" · ");
byId("hierarchy").append(el("div", {}, section("Communities", roots, branch, data.roots, 40)));
byId("statistics").append(statisticsView());
byId("search").oninput = showResults;
byId("search").onkeydown = (event) => {
  if (event.key === "Enter" && !byId("results").hidden) byId("results").querySelector("a")?.click();
};
byId("fit").onclick = fit;
network.on("click", ({ nodes, edges }) => {
  if (nodes[0] ?? edges[0]) location.hash = nodes[0] ?? edges[0];
});
network.on("doubleClick", ({ nodes }) => {
  if (nodes[0]) location.hash = `${nodes[0]}/around`;
});
addEventListener("hashchange", route);
route();
