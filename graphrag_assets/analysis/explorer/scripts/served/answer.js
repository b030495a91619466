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
  return faint(METHODS[method]?.name ?? method, extractive && "quoted from the index, with no model",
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
