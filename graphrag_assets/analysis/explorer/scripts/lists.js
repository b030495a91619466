// Rows, and lists that load a page at a time.

const PALETTE = ["#3b7dd8", "#f28e2b", "#2fa06a", "#e15759", "#9467bd", "#17a9c0",
                 "#d9b112", "#e377c2", "#a2705f", "#8fb834", "#5468b0", "#c04478"];
const GREY = "#9aa5b1";
const PAGE = 50;

/** A community's colour is its place among its siblings. */
function colourOf(position) {
  if (position === null || position === undefined) return GREY;
  return PALETTE[position] ?? `hsl(${Math.round(position * 137.5) % 360}, 42%, 62%)`;
}

function row(href, item, note) {
  const dot = el("span", { className: "dot" });
  dot.style.background = colourOf(item.colour);
  return el("a", { className: "row", href, title: item.title },
    dot, el("bdi", { className: "name" }, item.title), note && el("bdi", { className: "faint" }, note));
}

const entityRow = (entity, note = entity.type) => row(links.entity(entity.id), entity, note);
const communityRow = (community, note = number(community.size)) => row(links.community(community.id), community, note);

/**
 * `load({offset, limit})` gives `items`, their `total` in the index and, if it has fewer, how many the source `held`.
 * With a `key`, the list's length is part of the reader's place.
 */
async function pagedList(load, render, { first = 8, key } = {}) {
  const rows = el("div");
  const foot = el("div");
  let [shown, page] = [0];
  const extend = async (wanted) => {
    do {
      page = await load({ offset: shown, limit: Math.min(PAGE, wanted - shown) });
      rows.append(...page.items.map((item, position) => render(item, page, shown + position)));
      shown += page.items.length;
    } while (shown < Math.min(wanted, page.held ?? page.total) && page.items.length);
    const held = page.held ?? page.total;
    fill(foot,
      shown < held && button(`Show more (${number(held - shown)} left)`, more, "more"),
      shown >= held && held < page.total && el("p", { className: "faint gap" }, source.whyMissing(page.total - held)));
  };
  const more = async ({ target }) => {
    const before = rows.childElementCount;
    target.disabled = true;
    try {
      await extend(shown + PAGE);
      if (key && rows.isConnected) place.set(key, shown);
      const next = rows.children[before];
      (next?.querySelector("a, summary") ?? next)?.focus({ preventScroll: true });
    } catch (error) {
      fill(foot, failure(error, more));
    }
  };
  await extend(Math.max(first, place.values[key] ?? 0));
  return { element: el("div", {}, rows, foot), rows, total: page.total, held: page.held ?? page.total };
}

/** A list under a heading that counts it, or nothing if it is empty. */
async function section(title, load, render, options = { key: title }) {
  const { element, held, total } = await pagedList(load, (item, page) => render(item, page), options);
  const count = held < total ? `${number(held)} of ${number(total)}` : number(total);
  return total > 0 && el("section", {}, el("h3", {}, `${title} (${count})`), element);
}

/** What loads the pages of one of the source's lists. */
function pagesOf(list, given = {}) {
  return (range) => source.get(list, { ...given, ...range });
}
