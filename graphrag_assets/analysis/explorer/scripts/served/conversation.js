// One turn of the conversation: the question, the answer as far as it has come, and its sources.

const QUESTION_OPTIONS = ["q", "method", "where"];

/** A link carries its question, so that whoever opens it can ask the same. */
function questionOptions({ question, method, conditions = [] }) {
  return { q: question, method: method || undefined, where: conditionsOption(conditions) };
}

function citationLink({ document_id, start_char, end_char }, turn, className, ...children) {
  const href = addressOf(["ask", document_id], { from: start_char, to: end_char, snapshot: turn.answer.snapshot, ...questionOptions(turn) });
  return el("a", { className, href, ariaCurrent: href === location.hash }, children);
}

/** A mark leads somewhere once the whole answer has come, for the sources come with it. */
function answerText(turn) {
  const { text, answer } = turn;
  return markdown(text, (cited) => {
    if (!answer) return el("span", { className: "cite" }, String(cited));
    const citation = answer.citations.find((own) => own.number === cited);
    return citation && Object.assign(citationLink(citation, turn, "cite", String(cited)),
      { title: citation.title || citation.document_id, ariaLabel: `Source ${cited}` });
  });
}

function sourcesOf(turn) {
  const { answer } = turn;
  const sourceRow = (citation) => citationLink(citation, turn, "source",
    el("span", { className: "cite" }, String(citation.number)),
    faint(el("b", {}, named(citation.title || citation.document_id)), ...whereFrom(citation).map(named)),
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

const stepLine = ({ summary, failed }) => el("li", { className: failed ? "failed" : "" }, failed && "Failed: ", named(summary));

/** They stay open until there is an answer to read. */
function stepsOf({ steps = [], answer }) {
  return steps.length > 0 && el("details", { open: !answer },
    el("summary", {}, counted(steps.length, "step")), el("ol", {}, steps.map(stepLine)));
}

/** As Markdown, with all that a reader needs to check it. */
function copyOf({ question, conditions = [], text, answer }) {
  const sourceLines = (citation) => `[${citation.number}] ` +
    [...new Set([citation.title, ...whereFrom(citation), citation.document_id])].filter(Boolean).join(", ") +
    `\n> ${citation.quote.replace(/\s+/g, " ")}`;
  return [question, conditions.length > 0 && `Filters: ${conditions.map(conditionText).join("; ")}`, text,
    ...answer.warnings.map((warning) => `Note: ${warning}`),
    answer.citations.length > 0 && "Sources:", ...answer.citations.map(sourceLines)].filter(Boolean).join("\n\n")
    // A picture or a tag would load something where it is pasted.
    .replace(/(?<!\\)((?:\\\\)*)(\[(?<=!\[)|<(?=[a-z]))/gi, "$1\\$2");
}

function copyButton(turn) {
  const label = "Copy with sources";
  return button(label, async ({ target }) => {
    try {
      await navigator.clipboard.writeText(copyOf(turn));
      fill(target, "Copied");
      setTimeout(() => fill(target, label), 2000);
    } catch {
      // Browsers give the clipboard only to https and to localhost.
      const text = el("textarea", { className: "copy", readOnly: true, rows: 6, value: copyOf(turn), ariaLabel: "The answer, to copy" });
      target.replaceWith(text);
      text.select();
    }
  });
}

/** `again(changes)` asks it once more. */
function turnView(turn, again) {
  const { question, conditions = [], answer, error, stopped } = turn;
  const retry = (label, changes) => again && button(label, () => again(changes));
  return el("article", { className: "turn", ariaBusy: !(answer || error || stopped) },
    el("h2", { className: "question", dir: "auto" }, question),
    conditions.length > 0 && el("div", { className: "filters" }, filterChips(conditions)),
    el("div", { className: "steps" }, stepsOf(turn)),
    el("div", { className: "answer prose" }, answerText(turn)),
    answer && [answer.warnings.map((warning) => el("p", { className: "note" }, warning)), sourcesOf(turn),
      el("div", { className: "controls" }, howAnswered(answer), copyButton(turn))],
    error && el("div", { className: "note error", role: "alert" }, error,
      again && el("div", { className: "controls" }, retry("Try again"), turn.canQuote && retry("Quote without a model", { model: "" }))),
    stopped && el("div", { className: "note" }, "Stopped before the end.", retry("Ask again")));
}

// The Ask view: questions, follow-ups and stopping, with the cited document beside them.

const { methods: METHODS, longest_question: LONGEST_QUESTION } = OPTIONS;
const AUTOMATIC = { title: "Automatic", hint: "The server chooses the method" };
const [TURNS_SENT, TURNS_KEPT, LONGEST_SENT] = [10, 50, 8000];
let turns = [];
/** The filters of the next question. */
let nextConditions = [];
/** Stops the question that is being answered, if there is one. */
let asking;
/** How far the conversation is scrolled. A hidden element forgets it. */
let talkScroll;
/** The question of the latest link, which is not filled in again. */
let linked;

function askView() {
  const question = el("textarea", { id: "question", rows: 1, dir: "auto", maxLength: LONGEST_QUESTION, ariaLabel: "Question" });
  const method = el("select", { id: "method", ariaLabel: "Search method", onchange: showComposer },
    Object.entries({ "": AUTOMATIC, ...METHODS }).map(([value, { title }]) => el("option", { value }, title)));
  // Stop does not take the place of Ask, so that a double click cannot reach it.
  const form = el("form", { id: "composer" }, el("div", { className: "box" },
    el("div", { id: "question-filters", className: "filters" }), question,
    el("div", { className: "controls" }, method,
      button("Add filter", () => filterDialog(nextConditions, setConditions)),
      el("p", { id: "method-hint", className: "faint" }),
      el("div", { className: "controls" },
        Object.assign(button("New conversation", ({ detail }) => detail < 2 && startAgain()), { id: "clear" }),
        Object.assign(button("Stop", () => asking.abort()), { id: "stop" }),
        el("button", { id: "send", className: "primary" }, "Ask")))));
  question.onkeydown = (event) => {
    if (event.key !== "Enter" || event.shiftKey || isComposing(event)) return;
    event.preventDefault();
    form.requestSubmit();
  };
  form.onsubmit = (event) => {
    event.preventDefault();
    if (asking || !question.value.trim()) return;
    ask({ question: question.value.trim(), method: method.value, conditions: nextConditions });
    question.value = "";
  };
  const log = el("div", { id: "turns", onscroll: () => log.offsetParent && (talkScroll = log.scrollTop) });
  return el("main", { id: "ask", className: "split", hidden: true },
    el("section", { id: "talk", ariaLabel: "Conversation" }, log, form,
      el("p", { id: "progress", className: "unseen", role: "status" })),
    el("aside", { id: "reader", className: "panel", ariaLabel: "Document", hidden: true }));
}

function showComposer() {
  fill(byId("method-hint"), (METHODS[byId("method").value] ?? AUTOMATIC).hint);
  fill(byId("question-filters"), filterChips(nextConditions, setConditions));
}

function setConditions(conditions) {
  nextConditions = conditions;
  showComposer();
  focusQuestion();
}

/** What is not yet asked, and the place in the conversation, last through a reload. */
function saveDraft() {
  tabStorage.write(`draft ${source.collection}`,
    { question: byId("question").value, method: byId("method").value, conditions: nextConditions, scroll: talkScroll, linked });
}

function loadDraft(draft) {
  byId("question").value = draft.question ?? "";
  byId("method").value = Object.hasOwn(METHODS, draft.method) ? draft.method : "";
  [nextConditions, talkScroll, linked] = [draft.conditions ?? [], draft.scroll, draft.linked];
}

function welcome() {
  const suggest = (question, method = "") => button(question, () => ask({ question, method, conditions: nextConditions }));
  const earlier = tabStorage.read(`earlier turns ${source.collection}`);
  return el("div", { className: "welcome" },
    el("h2", {}, "Ask about ", named(overview.title)),
    el("p", {}, `Answers come from its ${counted(overview.totals.documents, "document")}. ` +
      "Click a citation to see it marked in its document."),
    el("div", { className: "suggestions" },
      // Without a model there is no agent to turn to the reports.
      overview.totals.communities > 0 && suggest("What are the main themes?", overview.has_model ? "" : "global"),
      overview.about.map((name) => suggest(`What is known about ${name}?`))),
    earlier && el("p", { className: "note" }, "The last conversation was put away.", button("Undo", () => setTurns(earlier))));
}

function showTurns() {
  const again = (changes) => {
    const { question, method, conditions } = turns.pop();
    ask({ question, method, conditions, ...changes });
  };
  fill(byId("turns"), turns.length ? turns.map((turn) => turnView(turn, turn === turns.at(-1) && again)) : welcome());
  byId("stop").hidden = !asking;
  byId("send").disabled = Boolean(asking);
  byId("clear").hidden = !turns.length || Boolean(asking);
  byId("question").placeholder = turns.length ? "Ask a follow-up" : "Ask a question";
  // A reload ends the question that is under way.
  const kept = turns.slice(-TURNS_KEPT).map((turn) => ({ ...turn, stopped: !turn.answer && !turn.error }));
  tabStorage.write(`turns ${source.collection}`, kept);
}

/** `model` is "" to do without it. */
async function ask({ question, method, conditions = [], model }) {
  if (asking) return;
  const earlier = turns.filter((own) => own.answer).slice(-TURNS_SENT).flatMap((own) => [
    { role: "user", content: own.question.slice(0, LONGEST_SENT) },
    { role: "assistant", content: own.text.slice(0, LONGEST_SENT) }]);
  const [turn, log] = [{ question, method, conditions, steps: [], text: "" }, byId("turns")];
  turns.push(turn);
  asking = new AbortController();
  showTurns();
  if (byId("reader").hidden) history.replaceState(history.state, "", byId("ask-tab").href = addressOf(["ask"], questionOptions(turn)));
  linked = question;
  focusQuestion();
  fill(byId("progress"), "Answering");
  let [frame, followed] = [undefined, log.scrollTop];
  // It scrolls until the question is at the top, unless the reader has scrolled by themselves.
  const follow = () => {
    if (log.scrollTop !== followed) return;
    log.scrollTop += log.lastChild.getBoundingClientRect().top - log.getBoundingClientRect().top;
    followed = log.scrollTop;
  };
  const onStep = (step) => {
    turn.steps.push(step);
    fill(log.lastChild.querySelector(".steps"), stepsOf(turn));
    fill(byId("progress"), step.summary);
    follow();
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
    const asked = { question, method: method || undefined, where: whereOf(conditions), model, history: earlier };
    turn.answer = await source.ask(asked, { onStep, onText }, asking.signal);
    turn.text = turn.answer.answer;
  } catch (error) {
    Object.assign(turn, asking.signal.aborted ? { stopped: true }
      : { error: error.message, canQuote: error.isOfModel && model !== "" });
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
  tabStorage.write(`earlier turns ${source.collection}`, turns.slice(-TURNS_KEPT));
  setTurns([]);
}

function setTurns(others) {
  [turns, talkScroll] = [others, undefined];
  showTurns();
  go("#ask");
  focusQuestion();
}

/** The citation of this range, if an answer from that snapshot has one. */
function citedAt(range, snapshot) {
  return turns.filter((turn) => turn.answer && turn.answer.snapshot === snapshot).flatMap((turn) => turn.answer.citations)
    .find((citation) => Object.keys(range).every((key) => citation[key] === range[key]));
}

/** A link's question is filled in once, and not asked: opening a link must cost nothing. */
function fillInFrom(address) {
  const { q: question, method, where } = Object.fromEntries(address.options);
  if (question && question !== linked && !turns.some((turn) => turn.question === question)) {
    loadDraft({ question, method, conditions: conditionsIn(address), linked: question });
  } else if (!question && where) {
    nextConditions = conditionsIn(address);
    amendAddress("where", undefined);
  }
}

async function showAsk(address, isCurrent) {
  const log = byId("turns");
  if (!log.firstChild || !turns.length) showTurns();
  fillInFrom(address);
  showComposer();
  const opener = log.querySelector('a[aria-current="true"]');
  for (const link of log.querySelectorAll("a")) link.ariaCurrent = link.hash === location.hash;
  byId("ask-tab").href = location.hash || "#ask";
  const asked = Object.fromEntries([...address.options].filter(([name]) => QUESTION_OPTIONS.includes(name)));
  const opening = showBeside(byId("reader"), address, isCurrent, addressOf(["ask"], asked));
  // Once the width is set. The browser keeps the place itself when only the width changes.
  if (talkScroll === undefined) log.lastChild.scrollIntoView();
  else if (!log.scrollTop) log.scrollTop = talkScroll;
  if (!address.ids.length) opener ? opener.focus({ preventScroll: true }) : focusQuestion();
  return opening;
}
