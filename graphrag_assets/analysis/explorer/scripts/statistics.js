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
