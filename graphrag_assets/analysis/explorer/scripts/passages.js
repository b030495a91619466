// The cards of passages and claims.

/** As people cite: the date, speaker, section and page, where each is known. */
function whereFrom({ title, date, speaker, section, page }) {
  const within = section === title ? "" : section?.replace(`${title} > `, "");
  return [date, speaker, within, page && `p. ${page}`].filter(Boolean).map(named);
}

function documentLink(range) {
  return source.hasDocuments && el("a", { href: links.document(range, source.snapshot) }, "Read in its document");
}

/** `key` names the card in the reader's place. */
function passageCard(passage, names, quoted, key) {
  const { title, document_id, start_char, end_char, text } = passage;
  const [found, quote] = [findNames(text, names), findQuote(text, quoted)];
  const spans = previewSpans(text, found, quote);
  const excerpt = spans.map((span) => [span[0] > 0 && "…", marked(text, span, found, quote)]);
  const own = `${key} ${document_id} ${start_char}`;
  const card = el("details", { className: "passage", open: Boolean(place.values[own]) },
    el("summary", {}, named(title || document_id),
      el("span", { className: "faint" }, ` ${number(start_char)}–${number(end_char)}`),
      el("span", { className: "excerpt", dir: "auto" }, excerpt, spans.at(-1)[1] < text.length && "…")),
    el("p", { className: "text" }, marked(text, [0, text.length], found, quote)),
    faint(named(document_id), ...whereFrom(passage), documentLink(passage)));
  card.ontoggle = () => card.isConnected && place.set(own, card.open);
  return card;
}

function passagesSection(given, quoted) {
  const card = (passage, { names }) => passageCard(passage, names, quoted, "passage");
  return section("Passages", pagesOf("passages", given), card, { key: "Passages", first: 3 });
}

function claimCard(claim) {
  return el("div", { className: "passage claim" },
    written("p", claim.description),
    written("blockquote", claim.source_text),
    faint(`By the text: ${claim.status}`, named(claim.document_id), documentLink(claim)));
}
