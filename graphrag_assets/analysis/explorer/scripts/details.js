// The side panel: what is known of an entity, a relationship or a community, and the passages behind it.

function heading(...children) {
  return el("h2", { tabIndex: -1, dir: "auto" }, children);
}

/** A statement runs as its verb does, whatever the script of its names. Backwards it would say the opposite. */
function directionOf(type) {
  return /^\P{L}*[\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufeff]/u.test(type ?? "") ? "rtl" : "ltr";
}

/** The other end, and beneath it the whole statement, so that it reads the same way from both ends. */
function relationshipRow(tie, entity) {
  const outgoing = tie.source.id === entity.id;
  const end = (own) => (own.id === entity.id ? el("b", {}, named(own.title)) : named(own.title));
  return el("div", { className: "tie" },
    el("span", { className: "arrow", role: "img", ariaLabel: outgoing ? "to" : "from" }, outgoing ? "→" : "←"),
    entityRow(outgoing ? tie.target : tie.source, `×${number(tie.weight)}`),
    el("a", { className: "statement", dir: directionOf(tie.type), href: links.relationship(tie.source.id, tie.target.id) },
      end(tie.source), " ", el("i", {}, named(tie.type)), " ", end(tie.target)));
}

async function entityDetails(entity) {
  const { id, lineage } = entity;
  return [
    heading(entity.title),
    faint(named(entity.type), entity.aliases.length > 0 && ["also ", named(entity.aliases.join(", "))]),
    written("p", entity.description),
    entity.degree > 0 && el("p", {}, el("a", { href: links.around(id) }, "Draw its neighbours")),
    await Promise.all([
      passagesSection({ entity: id }),
      timelineSection(id),
      section("Relationships", pagesOf("relationships", { entity: id }), (tie) => relationshipRow(tie, entity)),
      section("Claims", pagesOf("claims", { entity: id }), claimCard),
    ]),
    lineage.length > 0 && el("section", {}, el("h3", {}, `Communities (${lineage.length})`),
      lineage.map((community) => communityRow(community, `level ${community.level}`))),
  ];
}

async function relationshipDetails(tie) {
  return [
    el("h2", { tabIndex: -1 }, named(tie.source.title), " → ", named(tie.target.title)),
    faint(named(tie.type), counted(tie.weight, "mention")),
    written("p", tie.description),
    el("section", {}, entityRow(tie.source), entityRow(tie.target)),
    await passagesSection({ entity: tie.source.id, other: tie.target.id }, tie.description),
  ];
}

/** Its passages load when they are opened. The address names the finding that was opened last. */
async function findingCard(community, finding, position) {
  const [key, own] = [`finding ${position}`, String(position + 1)];
  const isNamed = () => readAddress().options.get("finding") === own;
  const { passages, together, source_id, target_id } = finding;
  const body = el("div");
  const load = async () => {
    const card = (passage, { names }) => passageCard(passage, names, finding.explanation, key);
    const pages = pagesOf("evidence", { community: community.id, finding: position });
    try {
      const all = together > passages && source_id && links.relationship(source_id, target_id);
      fill(body, (await pagedList(pages, card, { key: `${key} list` })).element,
        all && faint(el("a", { href: all }, `See all ${counted(together, "passage")}`)));
    } catch (error) {
      fill(body, failure(error, load));
    }
  };
  let isOpen = place.values[key] ?? isNamed();
  const count = together > passages ? `${passages} of ${counted(together, "passage")}` : counted(passages, "passage");
  const evidence = el("details", { className: "evidence", open: isOpen },
    el("summary", { className: "faint" }, `From ${count}`), body);
  evidence.ontoggle = () => {
    if (evidence.open === isOpen || !evidence.isConnected) return;
    place.set(key, isOpen = evidence.open);
    if (isOpen || isNamed()) amendAddress("finding", isOpen ? own : undefined);
    if (isOpen && !body.firstChild) load();
  };
  if (isOpen) await load();
  return el("div", { className: isNamed() ? "finding target" : "finding" },
    written("h4", finding.summary), written("p", finding.explanation), passages > 0 && evidence);
}

async function communityDetails(community) {
  const { id, findings } = community;
  const reported = community.summary !== null;
  const [cards, ...lists] = await Promise.all([
    Promise.all(findings.map((finding, position) => findingCard(community, finding, position))),
    section("Communities in it", pagesOf("communities", { parent: id }), (child) => communityRow(child)),
    section("Entities", pagesOf("entities", { community: id }), (entity) => entityRow(entity)),
  ]);
  return [
    heading(community.title),
    faint(`Level ${community.level}`, counted(community.size, "entity"),
      reported && `rated ${number(community.rating)} of 10`,
      reported && (community.model ? ["written by ", named(community.model)] : "written by no model")),
    written("p", reported ? community.summary : "This community has no report."),
    cards.length > 0 && [el("h3", {}, `Findings (${cards.length})`), cards],
    lists,
  ];
}

async function overviewDetails({ snapshot, created_at, unplaced }) {
  const built = new Date(created_at).toLocaleString("en", { dateStyle: "medium", timeStyle: "short" });
  return [
    heading("Overview"),
    faint(`Snapshot ${snapshot}`, built),
    el("p", {}, "Pick a community to read its report and see inside it. Click an entity or a relationship for " +
      "its description and source passages; double-click an entity for its neighbours. Scroll or pinch to zoom."),
    unplaced > 0 && el("p", {}, `${counted(unplaced, "entity")} with no relationship ` +
      `${unplaced === 1 ? "is" : "are"} in no community, and grey in the drawing.`),
    source.caveat && el("p", { className: "note" }, source.caveat),
    await section("Entities, by degree", pagesOf("entities"), (entity) => entityRow(entity, number(entity.degree)),
      { key: "Entities", first: 15 }),
  ];
}

function deadLink(error) {
  return [
    heading("This link leads nowhere"),
    el("p", {}, error.message),
    el("p", {}, "The index may have changed since the link was made. Search for the name, or ",
      el("a", { href: "#graph" }, "go to the overview"), "."),
  ];
}

/** Back at the reader's place, or else at what the address points to. */
function showInPanel(panel, content) {
  fill(panel, content).ariaBusy = false;
  const target = panel.querySelector(".target");
  panel.scrollTop = 0;
  const above = target ? target.getBoundingClientRect().top - panel.getBoundingClientRect().top : 0;
  // A document's head stays in view, and covers what is beneath it.
  const room = Math.max(panel.clientHeight * 0.4, (panel.querySelector(".reader-head")?.offsetHeight ?? 0) + 40);
  panel.scrollTop = place.values.scroll ?? (above > panel.clientHeight * 0.6 ? above - room : 0);
  panel.onscroll = () => panel.ariaBusy === "false" && panel.offsetParent && place.set("scroll", panel.scrollTop);
}
