// Starting the served page: its own views, and which collection to show.

/** The collection is in the address, so that a link to the page keeps it. */
function collectionPicker(names, chosen) {
  const picker = el("select", { id: "collection", ariaLabel: "Collection" },
    !names.includes(chosen) && el("option", { disabled: true, value: chosen }, "Choose a collection"),
    names.map((name) => el("option", { value: name }, name)));
  const reset = () => (picker.value = chosen);
  const open = () => {
    if (picker.value === chosen) return;
    tabStorage.write("picked", true);
    location.assign(`?${queryOf({ collection: picker.value })}`);
  };
  // Keys change a closed list at once. Here they only move through it, and Enter chooses.
  let isByKey = false;
  picker.onkeydown = picker.onkeypress = (event) => {
    if (event.key === "Escape") reset();
    if (event.key === "Enter" && picker.value !== chosen) {
      event.preventDefault();
      open();
    }
    isByKey = event.key !== "Enter";
    setTimeout(() => (isByKey = false));
  };
  picker.onchange = () => !isByKey && open();
  picker.onblur = reset;
  // Back may show the page as it was left.
  addEventListener("pageshow", reset);
  reset();
  return picker;
}

async function start() {
  try {
    const { collections } = await reaching((await request("v1/collections")).json());
    const names = collections.map((collection) => collection.name);
    const asked = new URLSearchParams(location.search).get("collection");
    const chosen = asked ?? (names.includes("default") ? "default" : names[0]);
    byId("sign-out").hidden = !token.value;
    if (!names.length) throw new Error("There is no collection to show. None is published yet, or the token may read none.");
    byId("collection")?.remove();
    if (names.length > 1 || names[0] !== chosen) byId("title").after(collectionPicker(names, chosen));
    if (!asked && chosen !== "default") history.replaceState(null, "", `?${queryOf({ collection: chosen })}${location.hash}`);
    source = servedSource(chosen);
    turns = tabStorage.read(`turns ${chosen}`) ?? [];
    loadDraft(tabStorage.read(`draft ${chosen}`) ?? {});
    addEventListener("pagehide", saveDraft);
    fill(byId("banner"));
    await showSnapshot();
    if (tabStorage.read("picked")) byId("collection")?.focus();
    tabStorage.write("picked", false);
  } catch (error) {
    fill(byId("totals"));
    fill(byId("banner"), failure(error, start));
  }
}

home = "ask";
views.ask = { tab: "ask-tab", panel: "reader", show: showAsk };
views.documents = { tab: "documents-tab", panel: "document", show: showDocuments };
byId("tabs").prepend(el("a", { id: "ask-tab", href: "#ask" }, "Ask"), el("a", { id: "documents-tab", href: "#documents" }, "Documents"));
byId("tabs").after(Object.assign(button("Sign out", token.signOut), { id: "sign-out", hidden: true }));
byId("explorer").before(askView(), documentsView());
fill(byId("totals"), "Loading…");
start();
