// The statistics: plots, and the communities at each level.

async function showStatistics(_address, isCurrent) {
  const { plots, levels } = await source.get("statistics");
  if (!isCurrent()) return;
  const cells = (tag, values) => el("tr", {}, values.map((value) => el(tag, {}, value)));
  fill(byId("statistics"),
    levels.length > 0 && [
      el("h3", {}, "Communities by level"),
      el("p", {}, "A community that is not split also stands at every level below its own, so each level counts it " +
        `again. The new ones add up to the ${counted(overview.totals.communities, "community")} of the index.`),
      el("div", { className: "wide" }, el("table", {},
        cells("th", Object.keys(levels[0])), levels.map((level) => cells("td", Object.values(level).map(number))))),
    ],
    el("div", { className: "plots" }, plots.map((plot) => el("img", { src: plot.uri, alt: plot.title }))),
    !plots.length && el("p", {}, "This index has nothing to measure."));
}

// The frame of the page: its header, and which view the address asks for.
//
// Views get all their data from `source.get(name, arguments)`. offline.js and served/source.js each give one.

let source, overview, home;
/** Each is an element of that id, with a tab. `show` may give a title, and errors appear in `panel`. */
const views = {
  explorer: { tab: "graph-tab", panel: "details", show: showExplorer },
  statistics: { tab: "statistics-tab", panel: "statistics", show: showStatistics },
};
const newRoute = latestOnly();
const NOUNS = { documents: "document", text_units: "text unit", entities: "entity",
                relationships: "relationship", communities: "community", claims: "claim" };

async function route(event) {
  const [address, isCurrent] = [readAddress(), newRoute()];
  address.kind ||= home;
  const name = Object.hasOwn(views, address.kind) ? address.kind : "explorer";
  place.load();
  for (const [own, { tab }] of Object.entries(views)) {
    byId(own).hidden = own !== name;
    byId(tab).ariaCurrent = own === name;
  }
  byId("skip").hidden = name !== "explorer";
  const panel = byId(views[name].panel);
  try {
    const title = await views[name].show(address, isCurrent);
    if (!isCurrent()) return;
    const whole = [overview.title, overview.about.join(", ")].filter(Boolean).join(": ");
    document.title = title ? `${title} · ${overview.title}` : whole;
    // What was asked for is then the next thing that a keyboard or a screen reader comes to.
    if (event && !panel.hidden) panel.querySelector("h2")?.focus({ preventScroll: true });
  } catch (error) {
    if (isCurrent()) Object.assign(fill(panel, failure(error, route)), { ariaBusy: false, hidden: false });
  }
}

/** Shows the source's snapshot, and forgets what was shown of any other. */
async function showCollection() {
  overview = await source.get("overview");
  const totals = Object.keys(NOUNS).filter((table) => overview.totals[table]);
  byId("title").textContent = overview.title;
  byId("totals").textContent = totals.map((table) => counted(overview.totals[table], NOUNS[table])).join(" · ");
  byId("tabs").hidden = false;
  inView = {};
  showHierarchy();
  showResults();
  onhashchange = route;
  place.save();
  await route();
}

byId("skip").onclick = () => byId("details").querySelector("h2")?.focus();
