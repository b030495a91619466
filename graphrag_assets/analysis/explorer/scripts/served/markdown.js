// An answer's Markdown, as elements. markdown-it parses it, and no string ever becomes markup.

// Links, images and HTML stay as they were written, for a document may have put them there.
const MARKDOWN = markdownit({ html: false }).disable(["link", "image", "autolink", "reference"]);
const CITATION = /\[(\d{1,3})\]/y;
// An answer stands under its question, which is an h2.
const HEADINGS = { h1: "h3", h2: "h3", h3: "h4", h4: "h4", h5: "h4", h6: "h4" };

MARKDOWN.inline.ruler.push("citation", (state, isSilent) => {
  CITATION.lastIndex = state.pos;
  const match = CITATION.exec(state.src);
  if (!match) return false;
  if (!isSilent) {
    // A citation stays on the line of its last word.
    state.pending = state.pending.replace(/ $/, "\u00a0");
    state.push("citation", "", 0).content = match[1];
  }
  state.pos += match[0].length;
  return true;
});

/** `cite(number)` gives the element for a citation's mark, or nothing if there is no such source. */
function markdown(text, cite) {
  const blocks = nodesOf(MARKDOWN.parse(text, {}), cite);
  // Direction is set once, on the outermost block. Code runs from left to right.
  for (const block of blocks) if (block.tagName !== "PRE") block.dir = "auto";
  return blocks;
}

function nodesOf(tokens, cite) {
  const open = [document.createDocumentFragment()];
  for (const token of tokens) {
    if (token.nesting < 0) open.pop();
    else if (token.nesting === 0) open.at(-1).append(...[leafOf(token, cite)].flat());
    else {
      const element = el(HEADINGS[token.tag] ?? token.tag, token.tag === "ol" && { start: token.attrGet("start") ?? 1 });
      open.at(-1).append(token.tag === "table" ? el("div", { className: "wide" }, element) : element);
      open.push(element);
    }
  }
  return [...open[0].childNodes];
}

function leafOf({ type, content, children }, cite) {
  switch (type) {
    case "inline": return nodesOf(children, cite);
    case "citation": return cite(Number(content)) || `[${content}]`;
    case "code_inline": return el("code", { dir: "ltr" }, content);
    case "fence": case "code_block": return el("pre", {}, el("code", {}, content.replace(/\n$/, "")));
    case "softbreak": return "\n";
    case "hardbreak": return el("br");
    case "hr": return el("hr");
    default: return content;
  }
}
