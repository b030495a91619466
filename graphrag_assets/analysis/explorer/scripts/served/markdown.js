// The blocks of Markdown, as elements: code, headings, rules, quotes, lists, tables and paragraphs.

const FENCE = /^\s*(`{3,}(?=[^`]*$)|~{3,})/;
const HEADING = /^ {0,3}(#{1,6})\s+(.*)$/;
const RULE = /^ {0,3}([-*_])(?: *\1){2,} *$/;
const QUOTE = /^ {0,3}> ?/;
const ITEM = /^( *)([-*+]|\d{1,9}[.)]) +/;
const TABLE_RULE = /^(?=.*\|)(?=.*-)[\s|:-]+$/;
const DEEPEST = 12;

function markdown(text, cite) {
  return blocksOf(text.replace(/^\t+/gm, (tabs) => "    ".repeat(tabs.length)).split(/\r?\n/), cite, 0);
}

function blocksOf(lines, cite, depth) {
  const blocks = [];
  let at = 0;
  const takeWhile = (holds) => {
    const start = at;
    while (at < lines.length && holds(lines[at])) at++;
    return lines.slice(start, at);
  };
  const nested = (own) => (depth < DEEPEST ? blocksOf(own, cite, depth + 1) : own.join("\n"));
  const startsTable = () => lines[at].includes("|") && TABLE_RULE.test(lines[at + 1] ?? "");
  const isProse = (line) => line.trim() && ![FENCE, HEADING, RULE, QUOTE, ITEM].some((start) => start.test(line));

  const code = ([opening, fence]) => {
    const indent = opening.length - fence.length;
    at++;
    const own = takeWhile((line) => !(line.trim().startsWith(fence) && /^(`+|~+)$/.test(line.trim())));
    at++;
    return el("pre", {}, el("code", {}, own.map((line) => outdented(line, indent)).join("\n")));
  };
  const list = ([, , marker]) => {
    const isNumbered = /\d/.test(marker);
    const items = [];
    for (let item; (item = ITEM.exec(lines[at] ?? "")) && /\d/.test(item[2]) === isNumbered;) {
      const [opening, indent] = item;
      const first = lines[at++].slice(opening.length);
      const belongs = (line) => !line.trim() || indentOf(line) > indent.length + 1 || (isProse(line) && lines[at - 1].trim());
      items.push(el("li", {}, nested([first, ...takeWhile(belongs).map((line) => outdented(line, opening.length))])));
    }
    return el(isNumbered ? "ol" : "ul", { dir: "auto", ...isNumbered && { start: parseInt(marker, 10) } }, items);
  };
  const table = () => {
    const cells = (line) => line.trim().replace(/^\||(?<!\\)\|$/g, "").split(/(?<!\\)\|/);
    const tableRow = (tag, line) => el("tr", {}, cells(line).map((cell) => el(tag, {}, inline(cell.trim(), cite))));
    const [head, , ...body] = takeWhile((line) => line.includes("|"));
    return el("div", { className: "wide", dir: "auto" },
      el("table", {}, tableRow("th", head), body.map((line) => tableRow("td", line))));
  };
  // Direction is set once, on the outermost block.
  const block = (tag, ...children) => el(tag, depth ? {} : { dir: "auto" }, children);

  while (at < lines.length) {
    const line = lines[at];
    let match;
    if (!line.trim()) at++;
    else if ((match = FENCE.exec(line))) blocks.push(code(match));
    else if ((match = HEADING.exec(line))) {
      blocks.push(block(match[1].length < 3 ? "h3" : "h4", inline(match[2].replace(/ #+ *$/, ""), cite)));
      at++;
    } else if (RULE.test(line)) {
      blocks.push(el("hr"));
      at++;
    } else if (QUOTE.test(line)) {
      blocks.push(block("blockquote", nested(takeWhile((own) => QUOTE.test(own)).map((own) => own.replace(QUOTE, "")))));
    } else if ((match = ITEM.exec(line))) blocks.push(list(match));
    else if (startsTable()) blocks.push(table());
    else blocks.push(block("p", inline(takeWhile((own) => isProse(own) && !startsTable()).join("\n"), cite)));
  }
  return blocks;
}

function indentOf(line) {
  return line.match(/^ */)[0].length;
}

function outdented(line, most) {
  return line.slice(Math.min(most, indentOf(line)));
}
