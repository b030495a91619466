// Requests to the server, and their failures in words for a person. Paths are relative, so a proxy may add a prefix.

const LOST = "The server does not answer. Check that it is running, and your connection.";
const WAIT_SECONDS = 120;

/** A refused token is asked for again, and the request then carries on. */
async function request(path, options = {}) {
  for (;;) {
    const sent = token.value;
    const headers = { ...options.headers, ...sent && { Authorization: `Bearer ${sent}` } };
    const signal = options.signal ?? AbortSignal.timeout(1000 * WAIT_SECONDS);
    const response = await reaching(fetch(path, { ...options, headers, signal }));
    if (response.ok) return response;
    if (response.status !== 401) throw await refusal(response);
    if (sent === token.value) await token.ask();
  }
}

async function reaching(network) {
  try {
    return await network;
  } catch (error) {
    throw error.name === "AbortError" ? error : new Error(LOST);
  }
}

/** A proxy's own errors are not JSON. */
async function refusal(response) {
  const told = (await response.json().catch(() => null))?.error;
  const message = told?.message ?? `The server answered with status ${response.status}.`;
  return response.status === 404 && told && told.code !== "collection_not_found" ? new NotFound(message) : new Error(message);
}

/** The name and data of each server-sent event. */
async function* eventsOf(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let pending = "";
  for (let piece; !(piece = await reaching(reader.read())).done;) {
    const blocks = (pending + piece.value).split("\n\n");
    pending = blocks.pop();
    for (const block of blocks) {
      const [, name, content] = block.match(/^event: (.*)\ndata: (.*)$/) ?? [];
      if (name) yield [name, JSON.parse(content)];
    }
  }
}

/** What this tab keeps across a reload. Storage may be full or switched off, and the page works without it. */
const tabStorage = {
  read(key) {
    try {
      return JSON.parse(sessionStorage.getItem(`graphrag ${location.pathname} ${key}`));
    } catch {
      return null;
    }
  },
  write(key, value) {
    try {
      sessionStorage.setItem(`graphrag ${location.pathname} ${key}`, JSON.stringify(value));
    } catch (error) {
      console.warn(error);
    }
  },
};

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

// The server's token. It stays in this tab, and travels only in a header.

const token = {
  value: tabStorage.read("token") ?? "",
  asking: undefined,

  /** Every request that is refused meanwhile waits for the same answer. */
  ask() {
    token.asking ??= new Promise((resolve) => {
      // A header can hold nothing else.
      const field = el("input", { id: "token", type: "password", required: true, autocomplete: "off",
                                  pattern: "\\s*[ -~]*[!-~]\\s*", title: "A token has only ASCII characters." });
      const form = el("form", {},
        el("h2", {}, "This server needs a token"),
        token.value && failure(new Error("The server refused that token.")),
        el("label", { htmlFor: "token", className: "faint" }, "Access token, from whoever runs the server"),
        field, el("button", { className: "primary" }, "Continue"));
      const dialog = el("dialog", { id: "sign-in", ariaLabel: "Sign in" }, form);
      form.onsubmit = (event) => {
        event.preventDefault();
        tabStorage.write("token", token.value = field.value.trim());
        token.asking = undefined;
        dialog.remove();
        resolve();
      };
      // Nothing works without it, so Escape does not dismiss it.
      dialog.onclose = () => dialog.isConnected && dialog.showModal();
      document.body.append(dialog);
      dialog.showModal();
    });
    return token.asking;
  },
};
