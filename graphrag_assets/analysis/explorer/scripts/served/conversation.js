// The Ask view: questions, follow-ups and stopping, with the cited document beside them.

const METHODS = {
  local: { name: "Local search", hint: "For particular people, things and events" },
  global: { name: "Global search", hint: "For themes across all the documents" },
  drift: { name: "DRIFT search", hint: "Starts broad, then follows up in detail" },
  basic: { name: "Basic search", hint: "The best-matching passages alone" },
  lazy: { name: "Lazy search", hint: "Tests passages for relevance as it goes" },
};
const [TURNS_SENT, TURNS_KEPT, LONGEST_SENT] = [10, 50, 8000];
let turns = [];
/** Stops the question that is being answered, if there is one. */
let asking;

function askView({ methods, longest_question }) {
  const question = el("textarea", { id: "question", rows: 1, dir: "auto", maxLength: longest_question, ariaLabel: "Question" });
  const method = el("select", { id: "method", ariaLabel: "Search method" },
    methods.map((value) => el("option", { value }, METHODS[value]?.name ?? value)));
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
