// Finding names and quotes in a passage, and marking them. A span is [start, end] in JavaScript's own offsets.

const EXCERPT = 220;
// Whole words, except in scripts that join a name to the next word.
const LETTER = "[\\p{Script=Latin}\\p{Script=Cyrillic}\\p{Script=Greek}]";

/** A pattern for a text, however its lines are broken. */
function literally(text) {
  return text.trim().replace(/[\\^$.*+?()[\]{}|]/g, "\\$&").replace(/\s+/g, "\\s+");
}

function findQuote(text, quote) {
  const match = quote?.trim() && quote.length < 5000 && new RegExp(literally(quote)).exec(text);
  return match ? [match.index, match.index + match[0].length] : undefined;
}

/** `names` has a list of spellings for each entity. Each span also says whose it is. */
function findNames(text, names) {
  const spellings = names.flatMap((own, who) => own.filter((name) => name.trim()).map((name) => ({ name, who })));
  if (!spellings.length) return [];
  spellings.sort((a, b) => b.name.length - a.name.length);
  const choices = spellings.map(({ name }) => `(${literally(name)})`).join("|");
  return [...text.matchAll(new RegExp(`(?<!${LETTER})(?:${choices})(?!${LETTER})`, "giu"))].map((match) =>
    [match.index, match.index + match[0].length, spellings[match.indexOf(match[0], 1) - 1].who]);
}

/** A stretch of the text, with the quote and the names in it marked. */
function marked(text, [start, end], found, quote) {
  const withNames = (from, to) => {
    const parts = [];
    for (const [first, last] of found.filter(([first, last]) => first >= from && last <= to)) {
      parts.push(text.slice(from, first), el("mark", { className: "mention" }, text.slice(first, last)));
      from = last;
    }
    return [parts, text.slice(from, to)];
  };
  const [from, to] = quote ? [Math.max(start, quote[0]), Math.min(end, quote[1])] : [0, 0];
  if (from >= to) return withNames(start, end);
  return [withNames(start, from), el("mark", { className: "quote" }, withNames(from, to)), withNames(to, end)];
}

/** The stretches to preview: the quote, or else where most of the names meet, and one more for a name left out. */
function previewSpans(text, found, quote) {
  if (quote) return [widened(text, quote[0], Math.min(quote[1], quote[0] + 2 * EXCERPT), EXCERPT)];
  let best = [];
  const people = (spans) => new Set(spans.map(([, , who]) => who));
  found.forEach(([start], position) => {
    const near = found.slice(position, position + 30).filter(([, end]) => end <= start + EXCERPT);
    if (people(near).size > people(best).size) best = near;
  });
  if (!best.length) return [widened(text, found[0]?.[0] ?? 0, found[0]?.[1] ?? 0, EXCERPT)];
  const lastNew = best.findLast((span, position) => !people(best.slice(0, position)).has(span[2]));
  const main = widened(text, best[0][0], lastNew[1], EXCERPT);
  const seen = people(found.filter(([start, end]) => start >= main[0] && end <= main[1]));
  const missed = found.find(([, , who]) => !seen.has(who));
  if (!missed) return [main];
  const [one, other] = [main, widened(text, missed[0], missed[1], EXCERPT / 2)].sort((a, b) => a[0] - b[0]);
  return one[1] >= other[0] ? [[one[0], Math.max(one[1], other[1])]] : [one, other];
}

/** A span with some of the text around it, cut between words or at least between characters. */
function widened(text, start, end, length) {
  const room = Math.max(0, length - (end - start));
  let from = Math.max(0, start - Math.floor(room / 3));
  let to = Math.min(text.length, end + room - (start - from));
  if (from > 0) from += text.slice(from, start).match(/^\S{0,20}\s/)?.[0].length ?? 0;
  if (to < text.length) to -= text.slice(end, to).match(/\s\S{0,20}$/)?.[0].length ?? 0;
  return [from, to].map((at) => at + /[\udc00-\udfff]/.test(text[at] ?? ""));
}

// The cards of passages and claims.

/** As people cite: the date, speaker, section and page, where each is known, and whether it holds. */
function whereFrom({ title, date, speaker, section, page, page_label, later_version_id, status }) {
  const within = section === title ? "" : section?.replace(`${title} > `, "");
  const standing = [later_version_id && "earlier version", status && `status: ${status}`];
  return [date, speaker, within, page && `p. ${page_label ?? page}`, ...standing].filter(Boolean);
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
    faint(named(document_id), ...whereFrom(passage).map(named), documentLink(passage)));
  card.ontoggle = () => card.isConnected && place.set(own, card.open);
  return card;
}

function passagesSection(given, quoted) {
  const card = (passage, { names }) => passageCard(passage, names, quoted, "passage");
  return section("Passages", pagesOf("passages", given), card, { key: "Passages", first: 3 });
}

/** For each date, one passage, and the others on request. */
function timelineSection(entity) {
  const card = (passage, { names }) => passageCard(passage, names, undefined, "timeline");
  const moment = (first, page) => {
    const box = el("div", {}, card(first, page));
    const showAll = async () => {
      try {
        fill(box, (await pagedList(pagesOf("passages", { entity, date: first.date }), card)).element);
      } catch (error) {
        fill(box, failure(error, showAll));
      }
    };
    if (first.count > 1) box.append(button(`${counted(first.count - 1, "more passage")}`, showAll));
    return el("div", { className: "moment" }, el("time", {}, first.date), box);
  };
  return section("Timeline", pagesOf("timeline", { entity }), moment, { key: "Timeline", first: 4 });
}

function claimCard(claim) {
  return el("div", { className: "passage claim" },
    written("p", claim.description),
    written("blockquote", claim.source_text),
    faint(`By the text: ${claim.status}`, named(claim.document_id), documentLink(claim)));
}
