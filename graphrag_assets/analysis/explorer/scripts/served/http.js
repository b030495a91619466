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
