// Markdown within a line, as elements. Links, images and HTML stay as they were written, for a document may have
// put them there.

const INLINE = new RegExp([
  /\\(?<escaped>[!-/:-@[-`{-~])/,
  /(?<!`)(?<ticks>`+)(?!`)(?<code>.*?[^`])\k<ticks>(?!`)/,
  /\[(?<cited>\d{1,3})\]/,
  // The closing stars stand alone, or end a run of three that also closes an emphasis within.
  /(?<stars>\*{1,3})(?![\s*])(?<starred>(?:\\.|[^\\]){1,2000}?)(?:(?<![\s*])\k<stars>|\k<stars>(?<=[^\s*]\*{3}))(?!\*)/,
  /(?<![\p{L}\p{N}_])(?<bars>_{1,3})(?![\s_])(?<barred>(?:\\.|[^\\]){1,2000}?)(?<!\s)\k<bars>(?![\p{L}\p{N}_])/u,
  /~~(?<struck>(?:\\.|[^\\]){1,2000}?)~~/,
  /(?<broken>(?<! ) {2,}\n|\\\n)/,
].map((pattern) => pattern.source).join("|"), "gsu");

/** `cite(number)` gives the element for a citation's mark, or nothing if there is no such source. */
function inline(text, cite) {
  const parts = [];
  let from = 0;
  for (const match of text.matchAll(INLINE)) {
    const before = text.slice(from, match.index);
    // A citation stays on the line of its last word.
    parts.push(match.groups.cited ? before.replace(/ $/, "\u00a0") : before, inlinePart(match.groups, cite) || match[0]);
    from = match.index + match[0].length;
  }
  return [parts, text.slice(from)];
}

function inlinePart({ escaped, code, cited, stars, starred, bars, barred, struck, broken }, cite) {
  if (escaped) return escaped;
  if (code) return el("code", { dir: "ltr" }, code.replace(/^ (.*) $/s, "$1"));
  if (cited) return cite(Number(cited));
  if (struck) return el("s", {}, inline(struck, cite));
  if (broken) return el("br");
  const [weight, inside] = [(stars ?? bars).length, inline(starred ?? barred, cite)];
  return el(weight === 1 ? "em" : "strong", {}, weight === 3 ? el("em", {}, inside) : inside);
}
