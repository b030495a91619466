// The address says what is selected and what is drawn, so that links, Back and a reload all work.
//
//   #entity/ID?in=community/ID      an entity, in the drawing of a community
//   #community/ID?finding=2         a report, open at a finding
//   #document/ID?from=10&to=90      a document, with a range marked

function readAddress() {
  const [path, query] = location.hash.slice(1).split("?");
  const [kind, ...ids] = splitPath(path);
  return { kind, ids, options: new URLSearchParams(query) };
}

function splitPath(path) {
  return path.split("/").map((part) => {
    try {
      return decodeURIComponent(part);
    } catch {
      return part;
    }
  });
}

function joinPath(...parts) {
  return parts.map(encodeURIComponent).join("/");
}

/** Without the options that are undefined. */
function queryOf(options) {
  return String(new URLSearchParams(Object.entries(options).filter(([, value]) => value !== undefined)));
}

function addressOf(parts, options = {}) {
  const query = queryOf(options).replaceAll("%2F", "/");
  return `#${joinPath(...parts)}${query && "?"}${query}`;
}

/** Changes one option of the address, with no new step in the history. */
function amendAddress(name, value) {
  const { kind, ids, options } = readAddress();
  history.replaceState(history.state, "", addressOf([kind, ...ids], { ...Object.fromEntries(options), [name]: value }));
}

const links = {
  entity: (id) => addressOf(["entity", id]),
  around: (id) => addressOf(["entity", id, "around"]),
  community: (id) => addressOf(["community", id]),
  relationship: (source, target) => addressOf(["relationship", source, target]),
  /** `snapshot` is the one that the offsets come from. */
  document: ({ document_id, start_char, end_char }, snapshot) =>
    addressOf(["document", document_id], { from: start_char, to: end_char, snapshot }),
};

/** The range of a document that an address names. */
function rangeOf({ ids, options }) {
  const [from, to] = [options.get("from"), options.get("to")].map(offsetOf);
  return { document_id: ids[0] ?? "", start_char: from, end_char: Math.max(from, to) };
}

function offsetOf(text) {
  return Math.min(Math.max(Math.trunc(Number(text)) || 0, 0), 2 ** 31 - 1);
}

// The reader's place in the details: how far they scrolled and what they opened. Each step of the history has its own.

const place = {
  values: {},
  timer: undefined,

  /** For when the address has changed. What was not yet saved belongs to the step before. */
  load() {
    clearTimeout(place.timer);
    place.timer = undefined;
    place.values = { ...history.state };
  },

  set(key, value) {
    place.values[key] = value;
    // Browsers limit how often the history may be written.
    place.timer ??= setTimeout(place.save, 200);
  },

  save() {
    if (place.timer === undefined) return;
    clearTimeout(place.timer);
    place.timer = undefined;
    history.replaceState(place.values, "");
  },
};
// This comes as the history moves. `hashchange` comes a moment later, when a save could reach the wrong step.
addEventListener("popstate", place.load);
addEventListener("click", place.save, true);
addEventListener("beforeunload", place.save);

function go(address) {
  place.save();
  location.hash = address;
}
