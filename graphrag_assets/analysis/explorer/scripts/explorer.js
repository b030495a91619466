// The graph view: from an address to its details and its drawing.
//
// A focus names a drawing: "graph", "community/ID", "around/ID" or "passage/DOCUMENT/FROM/TO".

/** For each kind of address: its title, its details, the entities to select and the focus that suits it. */
const subjects = {
  async graph() {
    return { details: await overviewDetails(overview), focus: "graph" };
  },
  async community({ ids: [id = ""] }) {
    const community = await source.get("community", { id });
    return { title: community.title, details: await communityDetails(community), focus: joinPath("community", id) };
  },
  async entity({ ids: [id = "", around] }) {
    const entity = await source.get("entity", { id });
    const details = await entityDetails(entity);
    return { title: entity.title, details, ends: [id], focus: joinPath("around", id), staysInView: !around };
  },
  async relationship({ ids: [entity = "", other = ""] }) {
    const tie = await source.get("relationship", { entity, other });
    return { title: `${tie.source.title} → ${tie.target.title}`, details: await relationshipDetails(tie),
             ends: [entity, other], focus: joinPath("around", entity), staysInView: true };
  },
};
let inView = {};

async function drawingOf(focus) {
  if (focus === inView.focus) return inView;
  const [kind, id = "", ...range] = splitPath(focus);
  const [start, end] = range.map(offsetOf);
  const given = { community: { community: id }, around: { around: id }, passage: { document: id, start, end } };
  return { focus, kind, id, start, end, drawing: await source.get("drawing", given[kind] ?? {}) };
}

/** The picture stays while the selection is in it, and the address then says which picture that is. */
async function chooseDrawing(subject, address) {
  const wanted = subject.staysInView && (address.options.get("in") ?? inView.focus);
  if (wanted) {
    try {
      const view = await drawingOf(wanted);
      if (subject.ends.every((id) => view.drawing.entities.some((entity) => entity.id === id))) return view;
    } catch (error) {
      if (!(error instanceof NotFound)) throw error;
    }
  }
  return drawingOf(subject.focus);
}

function noticeOf({ kind, drawing: { entities, total, relationships, among, outside } }) {
  if (!entities.length) return kind === "passage" ? "This passage names no entity." : "This index has no entities.";
  const shown = entities.length - outside - (kind === "around");
  const share = shown < total ? `${number(shown)} of ` : "";
  const what = {
    around: `${share}its ${counted(total, "neighbour")}`,
    passage: `${share}the ${counted(total, "entity")} of this passage`,
  }[kind] ?? `${share ? `the ${number(shown)} best-connected of` : "all"} ${counted(total, "entity")}`;
  return [
    `Showing ${what}, coloured by community.`,
    outside > 0 && "Grey ones are neighbours outside it.",
    relationships.length < among && `Only the ${number(relationships.length)} strongest relationships are drawn.`,
  ].filter(Boolean).join(" ");
}

function showTrail({ kind, id, start, end, drawing }) {
  const steps = [["#graph", "Whole graph"], ...drawing.lineage.map((step) => [links.community(step.id), step.title])];
  if (kind === "around") steps.push([links.around(id), `Around ${drawing.entities[0].title}`]);
  if (kind === "passage") steps.push([addressOf(["document", id], { from: start, to: end }), `A passage of ${id}`]);
  fill(byId("trail"), steps.map(([href, title]) => el("a", { href, title }, named(title))));
}

async function subjectOf(address) {
  try {
    if (!Object.hasOwn(subjects, address.kind)) throw new NotFound("This page has nothing at that address.");
    return await subjects[address.kind](address);
  } catch (error) {
    if (!(error instanceof NotFound)) throw error;
    return { title: "Not found", details: deadLink(error), focus: "graph" };
  }
}

async function showExplorer(address, isCurrent) {
  showFinder(false);
  byId("details").ariaBusy = true;
  const subject = await subjectOf(address);
  const view = await chooseDrawing(subject, address);
  if (!isCurrent()) return;
  if (subject.staysInView) amendAddress("in", view.focus);
  byId("graph-tab").href = location.hash || "#graph";
  if (view !== inView) draw((inView = view).drawing);
  select(subject.ends ?? []);
  byId("notice").textContent = noticeOf(view);
  showTrail(view);
  showInPanel(byId("details"), subject.details);
  reveal(view.drawing.lineage, isCurrent);
  return subject.title;
}
