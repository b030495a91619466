// The side panel: what is known of an entity, a relationship or a community, and the passages behind it.

function dot(colour) {
  return el("span", { className: "dot", style: `background: ${colour}` });
}

function row(item, note) {
  note ??= item.kind === "community" ? number(item.size) : item.type;
  return el("a", { className: "row", href: item.link, title: item.title },
    dot(item.colour), el("span", { className: "name" }, item.title), el("span", { className: "faint" }, note));
}

function faint(...parts) {
  return el("p", { className: "faint" }, parts.filter(Boolean).join(" · "));
}

/** A long list shows its start, and more on request. */
function list(items, render, first = 8) {
  const more = el("button", { className: "more", type: "button" });
  const box = el("div", {}, more);
  let shown = 0;
  const extend = (count) => {
    more.before(...items.slice(shown, shown += count).map((item) => render(item)));
    more.textContent = `Show more (${number(items.length - shown)} left)`;
    more.hidden = shown >= items.length;
  };
  more.onclick = () => extend(50);
  extend(first);
  return box;
}

function section(title, items, render, total = items.length, first = 8) {
  const count = items.length < total ? `${number(items.length)} of ${number(total)}` : number(total);
  return total > 0 && [el("h3", {}, `${title} (${count})`), list(items, render, first)];
}

function namesPattern(subjects) {
  const names = subjects.flatMap((entity) => [entity.title, ...entity.aliases]).sort((a, b) => b.length - a.length);
  const escaped = names.map((name) => name.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&").replace(/\s+/g, "\\s+"));
  // Whole words, except in scripts that do not put spaces between them.
  const letter = "[\\p{Script=Latin}\\p{Script=Cyrillic}\\p{Script=Greek}]";
  return new RegExp(`(?<!${letter})(${escaped.join("|")})(?!${letter})`, "iu");
}

function marked(text, pattern) {
  return text.split(pattern).map((part, position) => (position % 2 ? el("mark", {}, part) : part));
}

function passageCard(position, pattern) {
  const { title, document_id, start_char, end_char, text } = passages[position];
  const start = Math.max(0, text.search(pattern) - 70);
  let excerpt = text.slice(start, start + 220);
  if (start) excerpt = excerpt.replace(/^(\S{0,20}\s)?/, "…");
  if (start + 220 < text.length) excerpt = `${excerpt.replace(/\s\S{0,20}$/, "")}…`;
  return el("details", { className: "passage" },
    el("summary", {}, title || document_id,
      el("span", { className: "faint" }, ` ${number(start_char)}–${number(end_char)}`),
      el("span", { className: "excerpt" }, marked(excerpt, pattern))),
    el("p", { className: "text" }, marked(text, pattern)), faint(`Document ${document_id}`));
}

function sources(item, subjects) {
  const pattern = namesPattern(subjects);
  const about = (position) => pattern.test(passages[position].title ?? "");
  const ordered = [...item.passages].sort((a, b) => about(b) - about(a));
  return section("Passages", ordered, (position) => passageCard(position, pattern), item.sources, 3);
}

function entityDetails(entity) {
  const tieRow = (tie) => el("div", { className: "tie" }, row(otherEnd(tie, entity), ""),
    el("a", { href: tie.link, title: tie.description ?? "" }, `${tie.type} ×${number(tie.weight)}`));
  const claimCard = (claim) => el("div", { className: "passage" }, claim.description,
    faint(`By the text: ${claim.status}`, `“${claim.source_text}”`));
  return [
    el("h2", {}, entity.title),
    faint(entity.type, entity.aliases.length && `also ${entity.aliases.join(", ")}`),
    el("p", {}, entity.description),
    el("p", {}, entity.degree > 0 && el("a", { href: `${entity.link}/around` }, "Draw its neighbours")),
    sources(entity, [entity]),
    section("Relationships", entity.ties, tieRow, entity.degree),
    section("Claims", entity.claims, claimCard),
    section("Communities", entity.lineage, (community) => row(community, `level ${community.level}`)),
  ];
}

function relationshipDetails(tie) {
  return [
    el("h2", {}, `${tie.source.title} → ${tie.target.title}`),
    faint(tie.type, counted(tie.weight, "mention")),
    el("p", {}, tie.description),
    el("div", {}, row(tie.source), row(tie.target)),
    sources(tie, [tie.source, tie.target]),
  ];
}

function communityDetails(community) {
  const pattern = namesPattern(community.members.slice(0, 30));
  const findingCard = (finding) => {
    const held = finding.passages.length < finding.sources ? `, ${finding.passages.length} in this page` : "";
    return el("div", {}, el("h4", {}, finding.summary), el("p", {}, finding.explanation),
      finding.sources > 0 && el("details", { className: "evidence" },
        el("summary", { className: "faint" }, `From ${counted(finding.sources, "passage")}${held}`),
        list(finding.passages, (position) => passageCard(position, pattern), 3)));
  };
  const reported = community.summary !== null;
  return [
    el("h2", {}, community.title),
    faint(`Level ${community.level}`, counted(community.size, "entity"),
      reported && `rated ${number(community.rating)} of 10`,
      reported && (community.model ? `written by ${community.model}` : "quoted from the text, by no model")),
    el("p", {}, reported ? community.summary : "This community has no report."),
    section("Findings", community.findings, findingCard, undefined, 4),
    section("Communities in it", community.children, row),
    section("Entities", community.members, row, community.size),
  ];
}

function overviewDetails() {
  return [
    el("h2", {}, "Overview"),
    faint(`Snapshot ${data.snapshot}`),
    el("p", {}, "Pick a community to read its report and see inside it. Click an entity or a relationship for " +
      "its description and source passages; double-click an entity for its neighbours. Scroll to zoom."),
    entities.length < totals.entities && el("p", {},
      `This page holds the ${number(entities.length)} best-connected of ${counted(totals.entities, "entity")}. ` +
      "To hold more, write it again with ", el("code", {}, "--max-entities"), "."),
    section("Entities, by degree", entities, (entity) => row(entity, number(entity.degree)), totals.entities, 15),
  ];
}

function showDetails(item) {
  const render = { entity: entityDetails, relationship: relationshipDetails, community: communityDetails };
  const panel = document.getElementById("details");
  panel.replaceChildren(...el("div", {}, item ? render[item.kind](item) : overviewDetails()).childNodes);
  panel.scrollTop = 0;
}
