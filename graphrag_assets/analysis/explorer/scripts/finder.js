// The search box and the hierarchy of communities. Together they are two tab stops; arrow keys move within them.

const branches = new Map();
const newSearch = latestOnly();
let hierarchy;

function branch(community) {
  const link = communityRow(community);
  const twigs = el("div", { className: "twigs", hidden: true });
  const toggle = Object.assign(button("", () => open(twigs.hidden), "toggle"),
    { ariaLabel: "Communities in it", ariaExpanded: false });
  let children;
  const open = async (opened) => {
    twigs.hidden = !opened;
    toggle.ariaExpanded = opened;
    if (opened) children ??= listBranches(twigs, community.id);
    return children;
  };
  // One that was shown ahead of its page now takes its proper place.
  const element = branches.get(community.id)?.element;
  if (element) return element;
  const own = el("div", { className: "branch" }, community.children > 0 && toggle, link, twigs);
  branches.set(community.id, { element: own, link, open });
  return own;
}

async function listBranches(box, parent) {
  try {
    const list = await pagedList(pagesOf("communities", { parent }), branch, { first: 40 });
    fill(box, !parent && list.total > 0 && el("h3", {}, `Top-level communities (${number(list.total)})`), list.element);
    return list;
  } catch (error) {
    fill(box, failure(error, () => listBranches(box, parent)));
  }
}

function showHierarchy() {
  branches.clear();
  hierarchy = listBranches(byId("hierarchy"));
}

/** Opens the way down to a community, even one that is far down its list. */
async function reveal(lineage, isCurrent) {
  let list = await hierarchy;
  for (const community of lineage) {
    if (!list || !isCurrent()) return;
    if (!branches.has(community.id)) list.rows.append(branch(community));
    if (community.children > 0) list = await branches.get(community.id).open(true);
  }
  if (!isCurrent()) return;
  for (const [id, { link }] of branches) link.ariaCurrent = id === lineage.at(-1)?.id;
  branches.get(lineage.at(-1)?.id)?.link.scrollIntoView({ block: "nearest" });
}

async function showResults() {
  const [search, results, isCurrent] = [byId("search").value.trim(), byId("results"), newSearch()];
  results.hidden = !search;
  byId("hierarchy").hidden = Boolean(search);
  if (!search) return;
  try {
    const found = await Promise.all([
      section("Entities", pagesOf("entities", { search }), (entity) => entityRow(entity), { first: 20 }),
      section("Communities", pagesOf("communities", { search }), (community) => communityRow(community), {}),
    ]);
    if (isCurrent()) fill(results, found.some(Boolean) ? found : el("h3", {}, "Nothing found"), faint(source.caveat));
  } catch (error) {
    if (isCurrent()) fill(results, failure(error, showResults));
  }
}

/** On a narrow screen the lists cover the page, so they show only on request. */
function showFinder(shown) {
  byId("browse").ariaExpanded = shown;
  byId("finder").classList.toggle("open", shown);
}

function closeFinder() {
  byId("search").value = "";
  showResults();
  showFinder(false);
  byId("search").focus();
}

function moveInFinder(event) {
  const rows = [...byId("found").querySelectorAll("a, .more, .note button")].filter((one) => one.offsetParent);
  const at = rows.indexOf(document.activeElement);
  const toggle = rows[at]?.parentElement.querySelector(":scope > .toggle");
  if (isComposing(event)) return;
  if (event.key === "ArrowDown") (at < 0 ? rows.find((one) => one.ariaCurrent === "true") ?? rows[0] : rows[at + 1])?.focus();
  else if (event.key === "ArrowUp") (rows[at - 1] ?? byId("search")).focus();
  else if (event.key === "Escape") closeFinder();
  else if (toggle && event.key === (toggle.ariaExpanded === "true" ? "ArrowLeft" : "ArrowRight")) toggle.click();
  else return;
  event.preventDefault();
}

let searchTimer;
byId("search").oninput = () => {
  showFinder(Boolean(byId("search").value));
  clearTimeout(searchTimer);
  searchTimer = setTimeout(showResults, 120);
};
byId("search").onkeydown = async (event) => {
  if (event.key !== "Enter" || isComposing(event) || !byId("search").value.trim()) return;
  clearTimeout(searchTimer);
  await showResults();
  byId("results").querySelector("a")?.click();
};
byId("browse").onclick = () => {
  byId("search").value = "";
  showResults();
  showFinder(byId("browse").ariaExpanded !== "true");
};
byId("found").tabIndex = 0;
byId("found").onclick = ({ target }) => target.closest("a") && showFinder(false);
byId("finder").onkeydown = moveInFinder;
new MutationObserver(() => {
  for (const stop of byId("found").querySelectorAll(":is(a, button):not([tabindex])")) stop.tabIndex = -1;
}).observe(byId("found"), { childList: true, subtree: true });
addEventListener("keydown", (event) => {
  if (event.key !== "/" || event.target.matches("input, textarea, select") || byId("explorer").hidden) return;
  event.preventDefault();
  byId("search").select();
});
