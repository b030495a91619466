// One turn of the conversation: the question, the answer as far as it has come, and its sources.

function citationLink(citation, answer, className, ...children) {
  const href = links.document(citation, answer.snapshot, "ask");
  return el("a", { className, href, ariaCurrent: href === location.hash }, children);
}

/** A mark leads somewhere once the whole answer has come, for the sources come with it. */
function answerText({ text, answer }) {
  return markdown(text, (cited) => {
    if (!answer) return el("span", { className: "cite" }, String(cited));
    const citation = answer.citations.find((own) => own.number === cited);
    return citation && Object.assign(citationLink(citation, answer, "cite", String(cited)),
      { title: citation.title || citation.document_id, ariaLabel: `Source ${cited}` });
  });
}

function sourcesOf(answer) {
  const sourceRow = (citation) => citationLink(citation, answer, "source",
    el("span", { className: "cite" }, String(citation.number)),
    faint(el("b", {}, named(citation.title || citation.document_id)), ...whereFrom(citation)),
    el("p", { className: "faint", dir: "auto" }, citation.quote.slice(0, 300)));
  return answer.citations.length > 0 && [el("h3", {}, "Sources"), answer.citations.map(sourceRow)];
}

function howAnswered({ method, extractive, usage, coverage }) {
  const tokens = usage.prompt_tokens + usage.completion_tokens;
  return faint(METHODS[method]?.title ?? method, extractive && "quoted from the index, with no model",
    coverage?.reports_read && `read ${number(coverage.reports_read)} of ${counted(coverage.reports, "report")}`,
    coverage?.passages_read && `read ${number(coverage.passages_read)} of ${counted(coverage.passages, "passage")}`,
    usage.calls && counted(tokens, "token"), usage.cost && `$${usage.cost.toFixed(4)}`);
}

/** `again` asks it once more. */
function turnView(turn, again) {
  const { question, answer, error, stopped } = turn;
  return el("article", { className: "turn", ariaBusy: !(answer || error || stopped) },
    el("h2", { className: "question", dir: "auto" }, question),
    el("div", { className: "answer" }, answerText(turn)),
    answer && [
      answer.warnings.map((warning) => el("p", { className: "note" }, warning)), sourcesOf(answer), howAnswered(answer)],
    error && failure(new Error(error), again),
    stopped && el("div", { className: "note" }, "Stopped before the end.", again && button("Ask again", again)));
}

// The Ask view: questions, follow-ups and stopping, with the cited document beside them.

const { methods: METHODS, longest_question: LONGEST_QUESTION } = JSON.parse(byId("data").textContent);
const [TURNS_SENT, TURNS_KEPT, LONGEST_SENT] = [10, 50, 8000];
let turns = [];
/** Stops the question that is being answered, if there is one. */
let asking;

function askView() {
  const question = el("textarea", { id: "question", rows: 1, dir: "auto", maxLength: LONGEST_QUESTION, ariaLabel: "Question" });
  const method = el("select", { id: "method", ariaLabel: "Search method" },
    Object.entries(METHODS).map(([value, { title }]) => el("option", { value }, title)));
  const hint = el("p", { id: "method-hint", className: "faint" });
  const form = el("form", { id: "composer" }, el("div", { className: "box" }, question,
    el("div", { className: "controls" }, method, hint,
      Object.assign(button("New conversation", startAgain), { id: "clear" }),
      Object.assign(button("Stop", () => asking.abort(), "primary"), { id: "stop" }),
      el("button", { id: "send", className: "primary" }, "Ask"))));
  (method.onchange = () => fill(hint, METHODS[method.value]?.hint))();
  question.onkeydown = (event) => {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
    event.preventDefault();
    form.requestSubmit();
  };
  form.onsubmit = (event) => {
    event.preventDefault();
    if (asking || !question.value.trim()) return;
    ask(question.value.trim(), method.value);
    question.value = "";
  };
  return el("main", { id: "ask", hidden: true },
    el("section", { id: "talk", ariaLabel: "Conversation" }, el("div", { id: "turns" }), form,
      el("p", { id: "progress", className: "unseen", role: "status" })),
    el("aside", { id: "reader", className: "panel", ariaLabel: "Document", hidden: true }));
}

function welcome() {
  const suggest = (question, method) => button(question, () => ask(question, method));
  return el("div", { className: "welcome" },
    el("h2", {}, "Ask about ", named(overview.title)),
    el("p", {}, `Answers come from its ${counted(overview.totals.documents, "document")}. ` +
      "Click a citation to see it marked in its document."),
    el("div", { className: "suggestions" },
      overview.totals.communities > 0 && suggest("What are the main themes?", "global"),
      overview.about.map((name) => suggest(`What is known about ${name}?`, "local"))));
}

function showTurns() {
  const again = ({ question, method }) => () => {
    turns.pop();
    ask(question, method);
  };
  fill(byId("turns"), turns.length ? turns.map((turn) => turnView(turn, turn === turns.at(-1) && again(turn))) : welcome());
  byId("stop").hidden = !asking;
  byId("send").hidden = Boolean(asking);
  byId("clear").hidden = !turns.length || Boolean(asking);
  byId("question").placeholder = turns.length ? "Ask a follow-up" : "Ask a question";
  // A reload ends the question that is under way.
  const kept = turns.slice(-TURNS_KEPT).map((turn) => ({ ...turn, stopped: !turn.answer && !turn.error }));
  tabStorage.write(`turns ${source.collection}`, kept);
}

async function ask(question, method) {
  const earlier = turns.filter((own) => own.answer).slice(-TURNS_SENT).flatMap((own) => [
    { role: "user", content: own.question.slice(0, LONGEST_SENT) },
    { role: "assistant", content: own.text.slice(0, LONGEST_SENT) }]);
  const [turn, log] = [{ question, method, text: "" }, byId("turns")];
  turns.push(turn);
  asking = new AbortController();
  showTurns();
  focusQuestion();
  fill(byId("progress"), "Answering");
  let [frame, followed] = [undefined, log.scrollTop];
  // It scrolls until the question is at the top, unless the reader has scrolled by themselves.
  const follow = () => {
    if (log.scrollTop !== followed) return;
    log.scrollTop += log.lastChild.getBoundingClientRect().top - log.getBoundingClientRect().top;
    followed = log.scrollTop;
  };
  const onText = (piece) => {
    turn.text += piece;
    frame ??= requestAnimationFrame(() => {
      frame = undefined;
      fill(log.lastChild.querySelector(".answer"), answerText(turn));
      follow();
    });
  };
  follow();
  try {
    turn.answer = await source.ask({ question, method, history: earlier }, onText, asking.signal);
    turn.text = turn.answer.answer;
  } catch (error) {
    Object.assign(turn, asking.signal.aborted ? { stopped: true } : { error: error.message });
  }
  cancelAnimationFrame(frame);
  asking = undefined;
  if (document.activeElement === byId("stop")) focusQuestion();
  fill(byId("progress"), turn.answer && `Answered, with ${counted(turn.answer.citations.length, "source")}`);
  showTurns();
  follow();
}

/** On a touch screen the keyboard would cover the answer, so it is put away. */
function focusQuestion() {
  byId("question")[matchMedia("(pointer: coarse)").matches ? "blur" : "focus"]();
}

function startAgain() {
  turns = [];
  showTurns();
  go("#ask");
  focusQuestion();
}

/** The citation of this range, if an answer from that snapshot has one. */
function citedAt(range, snapshot) {
  return turns.filter((turn) => turn.answer?.snapshot === snapshot).flatMap((turn) => turn.answer.citations)
    .find((citation) => Object.keys(range).every((key) => citation[key] === range[key]));
}

async function showAsk(address, isCurrent) {
  const [panel, log] = [byId("reader"), byId("turns")];
  if (!log.firstChild || !turns.length) {
    showTurns();
    log.lastChild.scrollIntoView();
  }
  const opener = log.querySelector('a[aria-current="true"]');
  for (const link of log.querySelectorAll("a")) link.ariaCurrent = link.hash === location.hash;
  byId("ask-tab").href = location.hash || "#ask";
  panel.hidden = !address.ids.length;
  if (panel.hidden) return opener ? opener.focus({ preventScroll: true }) : focusQuestion();
  panel.ariaBusy = true;
  const close = () => el("a", { className: "close", href: "#ask" }, "Close");
  const actions = (range, snapshot) => [close(), el("a", { className: "close", href: links.document(range, snapshot) }, "See in the graph")];
  const { title, details } = await readDocument(address, actions).catch((error) => (
    { details: [close(), error instanceof NotFound ? deadLink(error) : [heading("The document"), failure(error, route)]] }));
  if (isCurrent()) showInPanel(panel, details);
  return title;
}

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
byId("explorer").before(askView());
fill(byId("totals"), "Loading…");
start();
