// Requests to the server, and their failures in words for a person. Paths are relative, so a proxy may add a prefix.

const LOST = "The server does not answer. Check that it is running, and your connection.";
const WAIT_SECONDS = 120;
/** By the server's code: the failures that a question without a model gets past. */
const WITHOUT_MODEL = {
  model_failed: "The model is not answering. Whoever runs this server can find the cause in its log.",
  model_unavailable: "This server is not set up to use its model. Whoever runs it can find the cause in its log.",
  question_budget_reached: "This question would cost more than the server allows for one.",
  daily_budget_reached: "The server has used up today's budget for the model. It starts again at 00:00 UTC.",
};
const OPTIONS = JSON.parse(byId("data").textContent);
const FORMULA = new RegExp(OPTIONS.formula);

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
  if (response.status === 404 && told && told.code !== "collection_not_found") return new NotFound(told.message);
  return errorOf(told ?? { message: `The server answered with status ${response.status}.` });
}

function errorOf({ message, code }) {
  const isOfModel = Object.hasOwn(WITHOUT_MODEL, code);
  return Object.assign(new Error(isOfModel ? WITHOUT_MODEL[code] : message), { isOfModel });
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
      if (!token.isLeaving) sessionStorage.setItem(`graphrag ${location.pathname} ${key}`, JSON.stringify(value));
    } catch (error) {
      console.warn(error);
    }
  },
  clear() {
    try {
      for (const key of Object.keys(sessionStorage)) if (key.startsWith(`graphrag ${location.pathname} `)) sessionStorage.removeItem(key);
    } catch (error) {
      console.warn(error);
    }
  },
};

// The served page asks the server for each piece, and follows the collection to its next snapshot.

function servedSource(collection) {
  const name = encodeURIComponent(collection);
  let [sent, newest] = [0, 0];
  /** Gives what notes the snapshot of the reply. A slow reply to an older request is no news. */
  const sending = () => {
    const own = ++sent;
    return (snapshot) => {
      if (own < newest) return;
      const isNews = newest > 0 && snapshot !== source.snapshot;
      [newest, source.snapshot] = [own, snapshot];
      if (isNews) showUpdate();
    };
  };
  const post = (path, body, signal) =>
    request(path, { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body), signal });
  return {
    collection,
    hasDocuments: true,

    async get(route, given = {}) {
      const saw = sending();
      const response = await request(`page/${name}/${route}?${queryOf(given)}`);
      saw(response.headers.get("X-Snapshot"));
      return reaching(response.json());
    },

    async documents(asked) {
      const saw = sending();
      const found = await reaching((await post(`v1/collections/${name}/documents`, asked)).json());
      saw(found.snapshot);
      return found;
    },

    /** Calls `onStep` with each step and `onText` with each piece, and gives the whole answer. */
    async ask(question, { onStep, onText }, signal) {
      const saw = sending();
      for await (const [event, content] of eventsOf(await post(`page/${name}/query`, question, signal))) {
        if (event === "step") onStep(content);
        if (event === "text") onText(content.text);
        if (event === "error") throw errorOf(content.error);
        if (event === "answer") {
          saw(content.snapshot);
          return content;
        }
      }
      throw new Error("The connection ended before the answer did.");
    },
  };
}

function showBanner(note) {
  note.append(button("Dismiss", () => fill(byId("banner"))));
  fill(byId("banner"), note);
}

let updating;

/** Servers behind one address may differ for a moment, so updates are a second apart. */
function showUpdate() {
  const { snapshot } = source;
  showBanner(el("div", { className: "note" }, "The index was updated, and the page now shows its current snapshot."));
  updating ??= showSnapshot().catch((error) => fill(byId("banner"), failure(error, showUpdate))).then(() => setTimeout(() => {
    updating = undefined;
    if (snapshot !== source.snapshot) showUpdate();
  }, 1000));
}

async function showSnapshot() {
  catalog = await source.get("fields");
  listShown = undefined;
  await showCollection();
}

// The server's token. It stays in this tab, and travels only in a header.

const token = {
  value: tabStorage.read("token") ?? "",
  asking: undefined,
  isLeaving: false,

  /** Nothing that this token was shown stays, on the screen or in the tab. */
  forget() {
    tabStorage.clear();
    token.isLeaving = true;
    document.body.hidden = true;
    location.reload();
  },

  signOut() {
    place.load();
    history.replaceState(null, "", location.pathname);
    token.forget();
  },

  /** Every request that is refused meanwhile waits for the same answer. */
  ask() {
    // Once a collection is shown, the next token may be another person's.
    if (source) return token.asking ??= new Promise(token.forget);
    tabStorage.clear();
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
// Back may bring a page from the browser's memory, as it was before signing out.
addEventListener("pageshow", ({ persisted }) => persisted && token.value !== (tabStorage.read("token") ?? "") && location.reload());
