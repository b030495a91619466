// A document, open at a marked range, with its fields, its versions and the entities of that passage.
//
// The index counts code points, and JavaScript counts UTF-16 units, so text is cut only as an array of code points.

/** So many characters are loaded on each side of the mark, and then for each request for more. */
const AROUND = 20_000;
/** The most that the server gives at once. */
const MOST_AT_ONCE = 50_000;
const [CHIPS, CANDIDATES] = [8, 100];

/** One stretch of a document, however many requests it takes. */
async function readRange(id, start, end) {
  const next = (from) => source.get("document", { id, start: from, characters: Math.min(end - from, MOST_AT_ONCE) });
  const range = await next(start);
  while (range.end_char < Math.min(end, range.length)) {
    const { text, end_char, length } = await next(range.end_char);
    Object.assign(range, { text: range.text + text, end_char, length });
  }
  return range;
}

/** From offsets in the document to JavaScript's own, within a range's text. */
function spanIn({ text, start_char }, mark) {
  const letters = [...text];
  return mark.map((offset) => letters.slice(0, Math.max(0, offset - start_char)).join("").length);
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

/** How much is loaded is part of the reader's place. */
function documentText(range, mark, isMarkdown) {
  const [box, text] = [el("div"), el("div")];
  const plain = el("input", { type: "checkbox", checked: Boolean(place.values.plain) });
  const edge = (isEarlier) => {
    const left = isEarlier ? range.start_char : range.length - range.end_char;
    const load = async ({ target }) => {
      target.disabled = true;
      try {
        const wanted = isEarlier ? [Math.max(0, range.start_char - AROUND), range.end_char] : [range.start_char, range.end_char + AROUND];
        range = await readRange(range.document_id, ...wanted);
        if (!box.isConnected) return;
        const panel = box.closest(".panel");
        const [top, height] = [panel.scrollTop, box.offsetHeight];
        place.set("range", wanted);
        show();
        box.querySelector(isEarlier ? ".earlier button" : ".later button")?.focus({ preventScroll: true });
        // What was being read stays where it was.
        panel.scrollTop = top + (isEarlier ? box.offsetHeight - height : 0);
      } catch (error) {
        fill(own, failure(error, load));
      }
    };
    const side = isEarlier ? "earlier" : "later";
    const own = el("div", { className: side }, left > 0 && button(`Show ${side} text (${counted(left, "character")})`, load, "more"));
    return own;
  };
  const show = () => {
    const span = spanIn(range, mark);
    const blocks = plain.checked ? [] : documentBlocks(range.text, span, isMarkdown);
    // A mark on markup alone, such as a link's address, shows only in the plain text.
    const isFormatted = blocks.length > 0 && (span[0] === span[1] || blocks.some((block) => block.querySelector("mark")));
    text.className = isFormatted ? "document prose" : "document text";
    fill(box, edge(true), fill(text, isFormatted ? blocks : withMark(range.text, span)), edge(false));
  };
  plain.onchange = () => {
    place.set("plain", plain.checked);
    show();
    text.querySelector("mark")?.scrollIntoView({ block: "center" });
  };
  show();
  return { box, toggle: el("label", {}, plain, "Plain text") };
}

/** The same document or another, in the view that is open. */
function readerLink(id, options) {
  const { kind, options: own } = readAddress();
  const kept = [...own].filter(([name]) => [...LIST_OPTIONS, ...QUESTION_OPTIONS].includes(name));
  return addressOf([kind, id], { ...Object.fromEntries(kept), ...options });
}

function whyNoValue({ status, share_read }) {
  if (status === "failed") return "the model failed to read it";
  return share_read < 1 ? `not found in the ${Math.floor(100 * share_read)}% of the document that was read` : "not found";
}

/** A section that stays open or shut as the reader left it. */
function folded(key, label, content) {
  const box = el("details", { className: "fold", open: Boolean(place.values[key]) }, el("summary", {}, label), content);
  box.ontoggle = () => box.isConnected && place.set(key, box.open);
  return box;
}

function factsOf(id, { values, metadata }) {
  const ofField = ([field, own]) => [field, own.map((value, item) => [item > 0 && "; ", value.status === "found"
    ? el("a", { href: readerLink(id, { field, item: item || undefined }) }, named(value.value)) : el("i", {}, whyNoValue(value))])];
  const facts = [...[...Map.groupBy(values, (value) => value.field)].map(ofField),
                 ...Object.entries(metadata).map(([name, value]) => [name, named(valueText(value))])];
  return facts.length > 0 && folded("facts", `${values.length ? "Fields and metadata" : "Metadata"} (${facts.length})`,
    el("dl", {}, facts.map(([name, value]) => [el("dt", {}, named(name)), el("dd", {}, value)])));
}

function versionsOf(id, { versions }) {
  const line = (version, position) => el("li", {},
    version.id === id ? el("b", {}, named(version.id)) : el("a", { href: readerLink(version.id) }, named(version.id)),
    faint(version.date, position === versions.length - 1 && "latest",
      version.id !== id && el("a", { href: readerLink(id, { compare: version.id }) }, "What differs")));
  const label = `Versions (${versions.length}): this is ${versions.at(-1)?.id === id ? "the latest" : "an earlier one"}`;
  return versions.length > 0 && folded("versions", label, el("ol", {}, versions.map(line)));
}

/** The earlier of the two comes first. */
async function differences(id, other, { versions }) {
  const position = (key) => versions.findIndex((version) => version.id === key);
  const [first, second] = position(other) < position(id) ? [other, id] : [id, other];
  const side = (key, tag, label, { parts, start_char, end_char }) => start_char < end_char && el("a",
    { className: `side ${tag}`, href: readerLink(key, { from: start_char, to: end_char, snapshot: source.snapshot }) },
    el("span", { className: "faint" }, label), written("p", parts.map((part, at) => (at % 2 ? el(tag, {}, part) : part))));
  const isBoth = (change) => [change.first, change.second].every((own) => own.start_char < own.end_char);
  const card = (change) => el("div", { className: "change" },
    side(first, "del", isBoth(change) ? "Before" : "Removed", change.first),
    side(second, "ins", isBoth(change) ? "After" : "Added", change.second));
  const list = await section("Differences", pagesOf("changes", { first, second }), card, { key: "changes", first: 20 });
  return [
    el("p", {}, "From ", el("a", { href: readerLink(first) }, named(first)), " to ", el("a", { href: readerLink(second) }, named(second))),
    list || el("p", { className: "note" }, "The two have the same text."),
  ];
}

/** `actions` go above the title. It also gives the focus that draws this passage's entities. */
async function readDocument(address, actions = () => []) {
  const { field, item, compare, snapshot } = Object.fromEntries(address.options);
  const id = address.ids[0] ?? "";
  const about = await source.get("about", { id });
  const value = about.values.filter((own) => own.field === field)[offsetOf(item)];
  const range = value?.status === "found" ? { document_id: id, start_char: value.start_char, end_char: value.end_char } : rangeOf(address);
  const start = Math.max(0, range.start_char - AROUND);
  const first = await readRange(id, ...place.values.range ?? [start, Math.min(range.end_char + AROUND, start + 2 * MOST_AT_ONCE)]);
  const { mark, note } = placeOfMark(first, range, { snapshot, quote: citedAt(range, snapshot)?.quote });
  const [from, to] = mark[0] < mark[1] ? mark : [range.start_char, range.end_char];
  const focus = joinPath("passage", id, from, to);
  const { items } = from < to ? await source.get("mentioned", { document: id, start: from, end: to, limit: CANDIDATES }) : { items: [] };
  const words = first.text.slice(...spanIn(first, mark));
  const chips = items.sort((a, b) => words.includes(b.title) - words.includes(a.title))
    .slice(0, CHIPS).map((entity) => row(addressOf(["entity", entity.id], { in: focus }), entity));
  const title = first.title || id;
  const { box, toggle } = compare ? { box: await differences(id, compare, about) } : documentText(first, mark, about.is_markdown);
  return { title, focus, details: [
    el("div", { className: "reader-head" }, el("div", { className: "actions" }, toggle, actions(range, snapshot)), heading(title),
      faint(title !== id && named(id), about.date, from < to && `characters ${number(from)}–${number(to)} of ${number(first.length)}`),
      chips.length > 0 && el("nav", { className: "chips", ariaLabel: "Entities in this passage" }, chips),
      value && el("p", { className: "note value" }, el("b", {}, named(field)), ": ", named(value.value ?? whyNoValue(value))),
      note && el("div", { className: "note" }, note),
      versionsOf(id, about), factsOf(id, about)),
    box,
  ] };
}

/** The document of the address, if it names one, in the panel beside a view. `closed` is the address without it. */
async function showBeside(panel, address, isCurrent, closed) {
  panel.hidden = !address.ids.length;
  if (panel.hidden) return;
  panel.ariaBusy = true;
  const close = () => el("a", { className: "close", href: closed }, "Close");
  const actions = (range, snapshot) => [
    range.start_char < range.end_char && el("a", { href: links.document(range, snapshot) }, "See in the graph"), close()];
  const { title, details } = await readDocument(address, actions).catch((error) => ({ details: [
    el("div", { className: "actions" }, close()),
    error instanceof NotFound ? deadLink(error) : [heading("The document"), failure(error, route)]] }));
  if (isCurrent()) showInPanel(panel, details);
  return title;
}

subjects.document = readDocument;
addEventListener("keydown", (event) => {
  if (event.key !== "Escape" || isComposing(event) || document.querySelector("dialog, :popover-open")) return;
  document.querySelector("main:not([hidden]) .panel:not([hidden]) .close")?.click();
});
