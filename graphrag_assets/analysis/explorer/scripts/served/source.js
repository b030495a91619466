// The served page asks the server for each piece, and follows the collection to its next snapshot.

function servedSource(collection) {
  const name = encodeURIComponent(collection);
  // Servers behind one address may differ for a moment, and each snapshot is news only once.
  const seen = new Set();
  const saw = (snapshot) => {
    const isNews = seen.size > 0 && !seen.has(snapshot);
    seen.add(source.snapshot = snapshot);
    if (isNews) showUpdate();
  };
  return {
    collection,
    hasDocuments: true,

    async get(route, given = {}) {
      const query = new URLSearchParams(Object.entries(given).filter(([, value]) => value !== undefined));
      const response = await request(`page/${name}/${route}?${query}`);
      saw(response.headers.get("X-Snapshot"));
      return reaching(response.json());
    },

    /** Calls `onText` with each piece, and gives the whole answer. */
    async ask(question, onText, signal) {
      const response = await request(`v1/collections/${name}/query`, {
        method: "POST", headers: { "Content-Type": "application/json" }, signal,
        body: JSON.stringify({ ...question, stream: true }),
      });
      for await (const [event, content] of eventsOf(response)) {
        if (event === "text") onText(content.text);
        if (event === "error") throw new Error(content.error.message);
        if (event === "answer") {
          saw(content.snapshot);
          return content;
        }
      }
      throw new Error("The connection ended before the answer did.");
    },
  };
}

function showUpdate() {
  const banner = byId("banner");
  fill(banner, el("div", { className: "note" }, "The index was updated, and the page now shows the new snapshot.",
    button("Dismiss", () => fill(banner))));
  showCollection().catch((error) => fill(banner, failure(error, showUpdate)));
}
