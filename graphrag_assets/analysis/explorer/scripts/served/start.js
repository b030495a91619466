// Starting the served page: which collection to show, and the Ask view.

/** The collection is in the address, so that a link to the page keeps it. */
function collectionPicker(names, chosen) {
  const picker = el("select", { id: "collection", ariaLabel: "Collection" },
    !names.includes(chosen) && el("option", { disabled: true, selected: true }, "Choose a collection"),
    names.map((name) => el("option", { value: name, selected: name === chosen }, name)));
  picker.onchange = () => location.assign(`?${new URLSearchParams({ collection: picker.value })}`);
  // Back may show the page as it was left.
  addEventListener("pageshow", () => names.includes(chosen) && (picker.value = chosen));
  return picker;
}

async function start() {
  try {
    const { collections } = await reaching((await request("v1/collections")).json());
    const names = collections.map((collection) => collection.name);
    const asked = new URLSearchParams(location.search).get("collection");
    const chosen = asked ?? (names.includes("default") ? "default" : names[0]);
    if (!names.length) throw new Error("There is no collection to show. None is published yet, or the token may read none.");
    byId("collection")?.remove();
    if (names.length > 1 || names[0] !== chosen) byId("title").after(collectionPicker(names, chosen));
    if (!asked && chosen !== "default") history.replaceState(null, "", `?${new URLSearchParams({ collection: chosen })}${location.hash}`);
    source = servedSource(chosen);
    turns = tabStorage.read(`turns ${chosen}`) ?? [];
    fill(byId("banner"));
    await showCollection();
  } catch (error) {
    fill(byId("totals"));
    fill(byId("banner"), failure(error, start));
  }
}

home = "ask";
views.ask = { tab: "ask-tab", panel: "reader", show: showAsk };
byId("tabs").prepend(el("a", { id: "ask-tab", href: "#ask" }, "Ask"));
byId("explorer").before(askView(JSON.parse(byId("data").textContent)));
fill(byId("totals"), "Loading…");
start();
