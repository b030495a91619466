// The Markdown of answers and of documents, as elements. markdown-it parses it, and no string ever becomes markup.

// Links, images and HTML stay as they were written, for a document may have put them there.
const MARKDOWN = markdownit({ html: false }).disable(["link", "image", "autolink", "reference"]);
const CITATION = /\[(\d{1,3})\]/y;
// An answer stands under its question, and a document under its title. Both are an h2.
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
  const leaf = ({ type, content }) => (type === "citation" ? cite(Number(content)) || `[${content}]` : content);
  return directed(nodesOf(MARKDOWN.parse(text, {}), leaf));
}

/** Direction is set once, on the outermost block. Code runs from left to right. */
function directed(blocks) {
  for (const block of blocks) if (block.tagName !== "PRE") block.dir = "auto";
  return blocks;
}

/** `leaf(token)` gives the nodes for a token's text. `pass(token)` is told of every other token, in order. */
function nodesOf(tokens, leaf, pass = () => {}) {
  const open = [document.createDocumentFragment()];
  for (const token of tokens) {
    if (token.nesting === 0) {
      open.at(-1).append(...[leafOf(token, leaf, pass)].flat());
      continue;
    }
    pass(token);
    if (token.nesting < 0) open.pop();
    else {
      const element = containerOf(token);
      open.at(-1).append(token.tag === "table" ? el("div", { className: "wide" }, element) : element);
      open.push(element);
    }
  }
  return [...open[0].childNodes];
}

function containerOf(token) {
  if (token.tag === "a") return el("span", { className: "address", title: token.attrGet("href") });
  return el(HEADINGS[token.tag] ?? token.tag, token.tag === "ol" && { start: token.attrGet("start") ?? 1 });
}

function leafOf(token, leaf, pass) {
  switch (token.type) {
    case "inline": return nodesOf(token.children, leaf, pass);
    case "code_inline": return el("code", { dir: "ltr" }, leaf(token));
    case "fence": case "code_block": return el("pre", {}, el("code", {}, leaf({ ...token, content: token.content.replace(/\n$/, "") })));
    case "softbreak": return leaf({ content: "\n" });
    case "hardbreak": return el("br");
    case "hr": return el("hr");
    default: return leaf(token);
  }
}

// A document. markdown-it gives no offsets within a block, so each character that it shows is looked up in the source.

// Escapes and entities stay tokens of their own. Indented text is seldom code. A link shows its label and leads nowhere.
const OF_MARKDOWN_FILES = markdownit({ html: false }).disable(["text_join", "code", "image", "autolink", "reference"]);
OF_MARKDOWN_FILES.normalizeLink = (address) => address;
// The readers of other formats write headings, lists and tables as Markdown, but there a * or a _ is the author's.
const OF_OTHER_FILES = markdownit("zero").enable(["heading", "list", "table", "fence"]);
const FRONT_MATTER = /^---\n[^]*?\n---\n/;

/** `mark` is a span of the text in JavaScript's own offsets. */
function documentBlocks(text, mark, isMarkdown) {
  const opening = (isMarkdown && text.match(FRONT_MATTER)?.[0]) || "";
  // The parser would rewrite these two characters, and its lines would then differ from ours.
  const body = opening.replace(/[^\n]/g, "") + text.slice(opening.length).replace(/[\r\0]/g, " ");
  const tokens = (isMarkdown ? OF_MARKDOWN_FILES : OF_OTHER_FILES).parse(body, {});
  const lineStarts = [0, ...[...text.matchAll(/\n/g)].map((match) => match.index + 1), text.length];
  const firsts = tokens.flatMap((token, at) => (token.level === 0 && token.nesting >= 0 ? [at] : []));
  const blocks = firsts.flatMap((at, position) => {
    const [start, end] = tokens[at].map.map((line) => lineStarts[line]);
    const [own, within] = [text.slice(start, end), mark.map((offset) => offset - start)];
    return alignedBlock(tokens.slice(at, firsts[position + 1]), own, within) ?? el("p", { className: "text" }, withMark(own, within));
  });
  const frontMatter = () => el("details", { className: "faint", open: mark[0] < Math.min(mark[1], opening.length) },
    el("summary", {}, "Front matter"), el("pre", {}, withMark(opening, mark)));
  return directed(opening ? [frontMatter(), ...blocks] : blocks);
}

function withMark(text, mark) {
  const [from, to] = mark.map((offset) => Math.max(offset, 0));
  return [text.slice(0, from), text.slice(from, to) && el("mark", { className: "target" }, text.slice(from, to)), text.slice(to)];
}

/** Nothing if a letter or a digit of the source would go unshown, as a table's surplus cells do. */
function alignedBlock(tokens, text, [from, to]) {
  let [at, isWhole, link] = [0, true];
  const numbers = [];
  const seek = (wanted) => {
    const found = text.indexOf(wanted, at);
    isWhole &&= found >= 0 && (found === at || !/[\p{L}\p{N}]/u.test(text.slice(at, found)));
    if (isWhole) at = found + wanted.length;
    return found;
  };
  const leaf = ({ type, content, markup, info }) => {
    if (type === "fence" && info.trim()) seek(info.trim());
    const isSpecial = type === "text_special";
    const offsets = content.split("").map((unit, position) => {
      if (isSpecial) return position ? at - markup.length : seek(markup);
      return /\S/.test(unit) ? seek(unit) : /\s/.test(text[at] ?? "") ? at++ : at - 0.5;
    });
    const span = [from, to].map((edge) => offsets.filter((offset) => offset < edge).length);
    return withMark(content, span).filter(Boolean);
  };
  const pass = (token) => {
    if (token.type === "list_item_open" && token.info) seek(token.info);
    if (token.type === "list_item_open") numbers.push(token.info);
    if (token.type === "link_open") link = token;
    if (token.type === "link_close") for (const part of ["](", ...link.attrs.map(([, value]) => value), ")"]) seek(part);
  };
  const nodes = nodesOf(tokens, leaf, pass);
  // A clause is known by its number, so a list is numbered anew only where its author repeats "1.".
  const numberOf = new Map([...nodes[0].querySelectorAll("li")].map((item, position) => [item, numbers[position]]));
  for (const [item, own] of numberOf) if (own && own !== numberOf.get(item.previousSibling)) item.value = Number(own);
  return isWhole && !/[\p{L}\p{N}]/u.test(text.slice(at)) ? nodes : undefined;
}
