"""An HTML file: its title, its properties, and the text that a browser would show, as Markdown blocks."""

import re
from collections import ChainMap
from collections.abc import Callable, Iterator, Sequence
from html import escape

from selectolax.lexbor import LexborHTMLParser, LexborNode

from graphrag_assets.ingest import limits, markup
from graphrag_assets.ingest.formats.html import confluence
from graphrag_assets.ingest.formats.html.boilerplate import hide_boilerplate
from graphrag_assets.ingest.input_file import Document, InputFile
from graphrag_assets.ingest.limits import MAX_TITLE_CHARACTERS, check_text
from graphrag_assets.ingest.markup import Cell, placed, table_blocks
from graphrag_assets.ingest.problems import Empty, Unreadable

_PROPERTIES = {"author", "description", "keywords", "date"}
_PUBLISHED = (
    'meta[property="article:published_time"], meta[itemprop="datePublished"], meta[name="dc.date" i], '
    'meta[name="dcterms.issued" i], meta[name="citation_publication_date"]'
)
_CHARSET = re.compile(rb"""<(?:meta[^>]+charset|\?xml[^>]+encoding)\s*=\s*["']?([\w-]+)""", re.IGNORECASE)
# Browsers read these labels as Windows' larger code pages, and pages rely on it.
SUPERSETS = {"iso-8859-1": "cp1252", "latin1": "cp1252", "gb2312": "gb18030", "shift_jis": "cp932"}
# Any tag but those that need no closing.
_NESTING_TAG = re.compile(
    r"<(/?)(?!(?:a|area|br|col|d[dt]|hr|img|input|li|link|meta|option|p|source|t[dhr]|wbr)\b)[a-z][^<>]*(?<!/)>",
    re.I,
)
# An HTML parser takes XML's `<script/>` for an opening tag, and its CDATA for a comment.
_SELF_CLOSED = re.compile(r"<(?!br\b)([a-z][\w:-]*+)[^<>]*/>(?!\s*</\1)", re.IGNORECASE)
_NEVER_LEFT_OPEN = {"script", "style", "title", "iframe", "textarea", "time"}
_CDATA = re.compile(
    r"<(script|style)\b[^<>]*(?<!/)>.*?(?:</\1|\Z)|<!--.*?(?:-->|\Z)|<!\[CDATA\[(.*?)(\]\]>|\Z)", re.I | re.S
)
WEB_PAGE = re.compile(
    rb"(?:\xef\xbb\xbf)?\s*(?:<[?!][^>]*>\s*)*<(?:html|head|body|meta|style|table|div|p|h1)\b", re.IGNORECASE
)
"""The start of a page that a program has exported under a name such as `.doc` or `.xls`."""
_CLASS_SELECTOR = re.compile(r"\s*\w*\.([\w-]+)\s*")

_UNSEEN = {"script", "style", "noscript", "template", "svg", "iframe", "datalist", "nav", "title", "rt", "rp"}
_UNSEEN |= confluence.UNSEEN
_TYPED_INPUTS = {"text", "number", "date", "time", "datetime-local", "email", "tel", "url"}
_CODE = {"pre", confluence.CODE}
_HEADINGS = {f"h{level}": level for level in range(1, 7)}
_LISTS = {"ul", "ol", "menu"}
_STRUCTURES = {*_CODE, "table", *_LISTS, *_HEADINGS}
_BLOCKS = {
    *("address", "article", "aside", "blockquote", "caption", "dd", "details", "div", "dl", "dt", "fieldset"),
    *("figcaption", "figure", "footer", "form", "header", "hr", "legend", "li", "main", "p", "section"),
    *("summary", "td", "th", "tr", "center", *_STRUCTURES, *confluence.BLOCKS),
}
_MARKS: dict[str, Callable[[str, str], str]] = {"sup": markup.superscript, "sub": markup.subscript}
_MARKS |= dict.fromkeys(("del", "s", "strike"), markup.struck)
_STYLED_MARKS = {"vertical-align:super": "sup", "vertical-align:sub": "sub", "line-through": "s"}
_MATHML = {
    "msup": "{}^{}",
    "msub": "{}_{}",
    "msubsup": "{}_{}^{}",
    "munderover": "{}_{}^{}",
    "munder": "{}_{}",
    "mfrac": "({}/{})",
    "mroot": "{}^(1/{})",
}
_SPACES = re.compile(r"[ \t\n\r\f]+")
# Lists and tables deeper than this are tags left open, and are read as plain blocks.
_DEEPEST = 40
_WIDEST_CELL = 1000
# `discards` quotes enough of the banners to recognise them.
_QUOTED_BANNERS = 5
_QUOTED_CHARACTERS = 200


def read(file: InputFile) -> Iterator[Document]:
    page = parse(
        file.text(_declared_encoding(file), limits.MAX_MARKUP_BYTES), file.path.lower().endswith(".xhtml")
    )
    banners = hide_boilerplate(page)
    shown = PageText(page)
    text = "\n\n".join(shown.blocks(page.body)) if page.body else ""
    left_out = [words for banner in banners if (words := " ".join(shown.blocks(banner)).strip())]
    if not text:  # What looked like a banner is all that the page says.
        text = "\n\n".join(left_out)
    elif left_out:
        quotes = "; ".join(map(_quoted, left_out[:_QUOTED_BANNERS]))
        file.discard(f"The site's banners and footers were left out: {quotes}")
    if not text:
        raise Empty("The page has no text. If scripts write it, save it from a browser.")
    title = node.text().strip() if (node := page.css_first("head > title")) else ""
    properties = {
        name: content
        for node in page.css("meta[name]")
        if (name := (node.attributes["name"] or "").lower()) in _PROPERTIES
        and (content := node.attributes.get("content"))
    }
    if (node := page.css_first(_PUBLISHED)) and (published := node.attributes.get("content")):
        properties["published"] = published
    yield file.whole(text, title or shown.first_heading, properties)


def body_text(source: str) -> str:
    """The whole body, banners included."""
    page = parse(source)
    return "\n\n".join(PageText(page).blocks(page.body)) if page.body else ""


def parse(source: str, is_xml: bool = False) -> LexborHTMLParser:
    def closed(tag: re.Match[str]) -> str:
        is_empty = is_xml or ":" in tag[1] or tag[1].lower() in _NEVER_LEFT_OPEN
        return f"{tag[0][:-2]}></{tag[1]}>" if is_empty else tag[0]

    if "<![CDATA[" in source:
        source = _CDATA.sub(lambda match: escape(match[2]) if match[3] else match[0], source)
    source = _SELF_CLOSED.sub(closed, source)
    _check_depth(source)
    page = LexborHTMLParser(source)
    confluence.expand_macros(page)
    return page


def class_marks(sheet: str) -> dict[str, str]:
    """The classes by which a style sheet raises, lowers or strikes out text, each with its HTML tag."""
    marks: dict[str, str] = {}
    for rule in re.sub(r"/\*.*?(?:\*/|\Z)", "", sheet, flags=re.DOTALL).split("}"):
        selectors, _, style = rule.rpartition("{")
        if tag := _styled_tag(style):
            matches = map(_CLASS_SELECTOR.fullmatch, selectors.rpartition(";")[2].split(","))
            marks |= {match[1]: tag for match in matches if match}
    return marks


def _quoted(text: str) -> str:
    text = " ".join(text.split())
    return f"“{text[:_QUOTED_CHARACTERS]}{'…' * (len(text) > _QUOTED_CHARACTERS)}”"


def _declared_encoding(file: InputFile) -> str | None:
    with file.location.open("rb") as stream:
        match = _CHARSET.search(stream.read(4096))
    label = match[1].decode().lower() if match else "utf-8"
    return None if label.startswith("utf") else SUPERSETS.get(label, label)


def _check_depth(markup: str) -> None:
    depth = 0
    for tag in _NESTING_TAG.finditer(markup):
        depth = max(0, depth - 1) if tag[1] else depth + 1
        if depth > limits.MAX_OPEN_TAGS:
            raise Unreadable(
                f"The page nests tags more than {limits.MAX_OPEN_TAGS:,} deep, which is the limit."
            )


class PageText:
    def __init__(self, page: LexborHTMLParser | None = None, sheets: Sequence[dict[str, str]] = ()) -> None:
        """The page's own styles count if it is given, as do `sheets` from `class_marks`."""
        own = class_marks("".join(style.text() for style in page.css("style"))) if page else {}
        self._classes = ChainMap(own, *sheets[:_DEEPEST])
        self.first_heading = ""
        self._depth = self._open_cells = self._cells = 0

    def blocks(self, parent: LexborNode) -> list[str]:
        blocks = self._read(_children(parent))
        holders = [parent, parent.parent] if parent.tag in ("td", "th") else [parent]
        if parent.tag in _BLOCKS and any(node and self._mark(node) is markup.struck for node in holders):
            return [markup.struck("", block) for block in blocks]
        return blocks

    def _mark(self, node: LexborNode) -> Callable[[str, str], str] | None:
        names = (node.attributes.get("class") or "").split() if self._classes else []
        tags = [_styled_tag(_style(node)), *map(self._classes.get, names), node.tag]
        return _MARKS.get(next(filter(None, tags), ""))

    def _read(self, nodes: list[LexborNode]) -> list[str]:
        self._depth += 1
        blocks: list[str] = []
        pieces: list[str] = []
        # A stack, because pages nest deeper than Python recurses. None is the edge of a block.
        stack: list[LexborNode | None] = [None, *reversed(nodes)]
        while stack:
            node = stack.pop()
            if node is None:
                blocks += _paragraph(pieces)
            elif node.is_text_node:
                check_text(words := node.text_content or "")
                pieces.append(_SPACES.sub(" ", words))
            elif not _is_shown(node):
                continue
            elif node.tag != "input" and node.attributes.get("role") in ("checkbox", "radio", "switch"):
                pieces.append("[x] " if node.attributes.get("aria-checked") == "true" else "[ ] ")
                stack += reversed(_children(node))
            elif self._depth < _DEEPEST and node.tag in _STRUCTURES:
                blocks += _paragraph(pieces) + self._structure(node)
            elif node.tag in _BLOCKS and self._depth < _DEEPEST and self._mark(node) is markup.struck:
                blocks += _paragraph(pieces) + self.blocks(node)
            elif node.tag in _BLOCKS:
                stack += [None, *reversed(_children(node)), None]
            elif (text := self._inline(node, pieces[-1] if pieces else "")) is not None:
                pieces.append(text)
            else:
                stack += reversed(_children(node))
        self._depth -= 1
        return blocks

    def _inline(self, node: LexborNode, before: str) -> str | None:
        """The text of an element that means more than the text inside it."""
        attributes = node.attributes
        if node.tag == "br":
            return "\n"
        if node.tag in ("input", "select"):
            return _answer(node)
        if node.tag == "img" and self._open_cells:  # A tick in a table is often a picture.
            return f" {_SPACES.sub(' ', attributes.get('alt') or '')} "
        if node.tag == "math":
            return _SPACES.sub(" ", attributes.get("alttext") or _formula(node, self._depth))
        if self._depth < _DEEPEST and (mark := self._mark(node)):
            blocks, raw = self.blocks(node), node.text()
            if len(blocks) > 1:
                blocks = [mark("", block) for block in blocks] if mark is markup.struck else blocks
                return "\n\n".join(["", *blocks, ""])
            return mark(before, " " * raw[:1].isspace() + "".join(blocks) + " " * raw[-1:].isspace())
        return None

    def _structure(self, node: LexborNode) -> list[str]:
        if node.tag in _CODE:
            code = "".join(_code(node)).strip("\n")
            return [markup.fenced(code)] if code.strip() else []
        if node.tag == "table":
            return self._table(node)
        return list(self._list(node)) if node.tag in _LISTS else self._heading(node)

    def _heading(self, node: LexborNode) -> list[str]:
        """A heading that is never closed holds the rest of the page, so only its start counts."""
        if not (blocks := self.blocks(node)):
            return []
        text, *rest = blocks
        if len(text) > MAX_TITLE_CHARACTERS:
            text, _, more = text.partition("\n")
            rest = [more.strip(), *rest] if more else rest
        if node.tag == "h1" and len(text) <= MAX_TITLE_CHARACTERS:
            self.first_heading = self.first_heading or text
        return [markup.heading(_HEADINGS[node.tag or ""], text), *rest]

    def _list(self, node: LexborNode) -> Iterator[str]:
        children = [child for child in _children(node) if child.is_text_node or _is_shown(child)]
        step = -1 if "reversed" in node.attributes else 1
        number = _number(node, "start", 1 if step == 1 else sum(child.tag == "li" for child in children))
        for child in children:
            if child.tag != "li":
                yield from self._read([child])
                continue
            number = _number(child, "value", number)
            numeral = markup.numeral(number, node.attributes.get("type") or "1")
            marker = f"{numeral}." if node.tag == "ol" else "-"
            if blocks := self.blocks(child):
                # A list of articles is only layout, and their headings belong to the page's outline.
                is_layout = node.tag != "ol" and blocks[0].startswith("#")
                yield from blocks if is_layout else [markup.list_item(marker, "\n\n".join(blocks))]
            number += step

    def _table(self, node: LexborNode) -> list[str]:
        parts = _shown(node, "thead") + _shown(node, "tbody") + _shown(node, "tfoot")
        sections = [[_shown(row, "td", "th") for row in _shown(part, "tr")] for part in parts]
        cells = [cell for rows in sections for row in rows for cell in row]
        captions = self._read(_shown(node, "caption"))
        if node.attributes.get("role") in ("presentation", "none"):
            return captions + self._read(cells)
        self._open_cells += 1
        grid = [row for rows in sections for row in placed([[*map(self._cell, row)] for row in rows])]
        self._open_cells -= 1
        self._cells += sum(map(len, grid))
        limits.check_cells(self._cells)
        return captions + table_blocks(grid, any(cell.tag == "th" for cell in cells))

    def _cell(self, node: LexborNode) -> Cell:
        columns = min(max(_number(node, "colspan", 1), 1), _WIDEST_CELL)
        rows = _number(node, "rowspan", 1)
        return Cell(self.blocks(node), columns, max(rows, 1) if rows else 2**16)  # 0 reaches to the end.


def _paragraph(pieces: list[str]) -> list[str]:
    """Takes the pieces out of their list."""
    lines = (re.sub(" +", " ", line).strip(" \t") for line in "".join(pieces).split("\n"))
    pieces.clear()
    text = "\n".join(lines).strip()
    return [markup.paragraph(text)] if text else []


def _code(pre: LexborNode) -> Iterator[str]:
    stack = [pre]
    ends_line = True
    while stack:
        node = stack.pop()
        if node.is_text_node:
            yield (text := node.text_content or "")
            ends_line = text.endswith("\n")
        elif _is_shown(node):
            if node.tag == "br" or (node.tag in _BLOCKS and not ends_line):
                yield "\n"
                ends_line = True
            stack += reversed(_children(node))


def _formula(node: LexborNode, depth: int) -> str:
    children = [child for child in _children(node) if child.is_element_node]
    if not children or depth > _DEEPEST:
        return node.text().strip()
    parts = [_formula(child, depth + 1) for child in children if "annotation" not in (child.tag or "")]
    if (form := _MATHML.get(node.tag or "")) and form.count("{}") == len(parts):
        return form.format(*map(markup.term, parts))
    text = {"mtr": ", ", "mtable": "; "}.get(node.tag or "", "").join(parts)
    return f"√({text})" if node.tag == "msqrt" else text


def _answer(field: LexborNode) -> str:
    """What a form's field shows. A drop-down shows its first choice until another is selected."""
    attributes = field.attributes
    if field.tag == "select":
        chosen = field.css("option[selected]") or (
            [] if "multiple" in attributes else field.css("option")[:1]
        )
        return f" {', '.join(' '.join(option.text().split()) for option in chosen)} "
    kind = (attributes.get("type") or "text").lower()
    if kind in ("checkbox", "radio") and attributes.get("role") != "button":
        return " [x] " if "checked" in attributes else " [ ] "
    return f" {attributes.get('value') or ''} " if kind in _TYPED_INPUTS else ""


def _styled_tag(style: str) -> str | None:
    style = "".join(style.lower().split())
    return next((tag for rule, tag in _STYLED_MARKS.items() if rule in style), None)


def _children(node: LexborNode) -> list[LexborNode]:
    return list(node.iter(include_text=True))


def _shown(parent: LexborNode, *tags: str) -> list[LexborNode]:
    return [child for child in parent.iter() if child.tag in tags and _is_shown(child)]


def _number(node: LexborNode, attribute: str, default: int) -> int:
    match = re.match(r"\s*(-?[0-9]{1,9})", node.attributes.get(attribute) or "")
    return int(match[1]) if match else default


def _style(node: LexborNode) -> str:
    return (node.attributes.get("style") or "").replace(" ", "").lower()


def _is_shown(node: LexborNode) -> bool:
    if not node.is_element_node:
        return False
    attributes = node.attributes
    is_hidden = "hidden" in attributes and attributes["hidden"] != "until-found"
    # A page may hide a check box to draw its own, and the box still holds the answer.
    is_box = node.tag == "input" and attributes.get("type") in ("checkbox", "radio") and "name" in attributes
    return not (node.tag in _UNSEEN or is_hidden or ("display:none" in _style(node) and not is_box))
