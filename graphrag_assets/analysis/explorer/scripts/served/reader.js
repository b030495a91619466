// A document, open at a marked range, with the entities of that passage. More of it loads on request.
//
// The index counts code points, and JavaScript counts UTF-16 units, so text is cut only as an array of code points.

const [BEFORE, AFTER, STEP, MOST_AT_ONCE] = [2000, 3000, 10_000, 50_000];
const [CHIPS, CANDIDATES] = [8, 100];

/** `[from, to]` is the marked range. */
function documentPiece({ text, start_char }, [from, to]) {
  const letters = [...text];
  const cut = (start, end) => letters.slice(Math.max(0, start - start_char), Math.max(0, end - start_char)).join("");
  return [cut(0, from), cut(from, to) && el("mark", { className: "target" }, cut(from, to)), cut(to, Infinity)];
}

/** Offsets from an earlier snapshot may no longer hold. A citation's own words settle it. */
function placeOfMark(first, range, { quote, snapshot }) {
  const mark = [range.start_char, range.end_char];
  const isOld = snapshot && snapshot !== source.snapshot;
  if (mark[0] === mark[1]) return { mark };
  if (isOld && quote) {
    const there = [...first.text].slice(mark[0] - first.start_char, mark[1] - first.start_char).join("");
    const at = first.text.indexOf(quote);
    if (there === quote) return { mark };
    if (at < 0) return { mark: [0, 0], note: ["The document has changed, and no longer says here:", written("blockquote", quote)] };
    const start = first.start_char + [...first.text.slice(0, at)].length;
    return { mark: [start, start + [...quote].length], note: "The document has changed, and the quote has moved." };
  }
  if (mark[0] >= first.length) return { mark, note: "The document is now shorter, and ends before the marked place." };
  return { mark, note: isOld && "The index has changed since this link was made, so the mark may be misplaced." };
}

function documentText(first, mark) {
  const text = el("div", { className: "text document" }, documentPiece(first, mark));
  let [start, end] = [first.start_char, first.end_char];
  const edge = (isEarlier) => {
    const box = el("div");
    const left = () => (isEarlier ? start : first.length - end);
    const offer = () => fill(box, left() > 0 &&
      button(`Show ${isEarlier ? "earlier" : "later"} text (${counted(left(), "character")})`, load, "more"));
    const load = async ({ target }) => {
      target.disabled = true;
      try {
        const characters = Math.min(STEP, left());
        const piece = await source.get("document",
          { id: first.document_id, start: isEarlier ? start - characters : end, characters });
        const [panel, height] = [text.closest(".panel"), text.offsetHeight];
        const top = panel?.scrollTop;
        text[isEarlier ? "prepend" : "append"](el("span", {}, documentPiece(piece, mark)));
        [start, end] = [Math.min(start, piece.start_char), Math.max(end, piece.end_char)];
        offer().firstChild?.focus({ preventScroll: true });
        // What was being read stays where it was.
        if (isEarlier && panel) panel.scrollTop = top + text.offsetHeight - height;
      } catch (error) {
        fill(box, failure(error, load));
      }
    };
    return offer();
  };
  return [edge(true), text, edge(false)];
}

/** `actions` go beside the title. It also gives the focus that draws this passage's entities. */
async function readDocument(address, actions = () => []) {
  const range = rangeOf(address);
  const id = range.document_id;
  const start = Math.max(0, range.start_char - BEFORE);
  const characters = Math.min(range.end_char + AFTER - start, MOST_AT_ONCE);
  const first = await source.get("document", { id, start, characters });
  const snapshot = address.options.get("snapshot");
  const { mark, note } = placeOfMark(first, range, { snapshot, quote: citedAt(range, snapshot)?.quote });
  const [from, to] = mark[0] < mark[1] ? mark : [range.start_char, range.end_char];
  const focus = joinPath("passage", id, from, to);
  const { items } = await source.get("mentioned", { document: id, start: from, end: to, limit: CANDIDATES });
  const words = el("div", {}, documentPiece(first, mark)).querySelector("mark")?.textContent ?? "";
  const chips = items.sort((a, b) => words.includes(b.title) - words.includes(a.title))
    .slice(0, CHIPS).map((entity) => row(addressOf(["entity", entity.id], { in: focus }), entity));
  const title = first.title || id;
  return { title, focus, details: [
    el("div", { className: "reader-head" }, actions(range, snapshot), heading(title),
      faint(title !== id && named(id), `characters ${number(from)}–${number(to)} of ${number(first.length)}`),
      chips.length > 0 && el("nav", { className: "chips", ariaLabel: "Entities in this passage" }, chips),
      note && el("div", { className: "note" }, note)),
    documentText(first, mark),
  ] };
}

subjects.document = readDocument;
