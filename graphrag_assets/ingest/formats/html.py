"""HTML, as the text that a browser would show, with a blank line between blocks."""

import re
from collections.abc import Iterator

from selectolax.lexbor import LexborHTMLParser, LexborNode

from graphrag_assets.ingest import limits
from graphrag_assets.ingest.input_file import Document, InputFile
from graphrag_assets.ingest.problems import Unreadable

_UNSEEN = {"script", "style", "noscript", "template", "svg", "iframe", "select", "nav", "title", "rt", "rp"}
_BLOCKS = {
    *("address", "article", "aside", "blockquote", "caption", "dd", "details", "div", "dl", "dt", "fieldset"),
    *("figcaption", "figure", "footer", "form", "h1", "h2", "h3", "h4", "h5", "h6", "header", "hr", "legend"),
    *("li", "main", "ol", "p", "pre", "section", "summary", "table", "tr", "ul", "center"),
}
_PROPERTIES = {"author", "description", "keywords", "date"}
_CHARSET = re.compile(rb"""<(?:meta[^>]+charset|\?xml[^>]+encoding)\s*=\s*["']?([\w-]+)""", re.IGNORECASE)
# Browsers read these labels as Windows' larger code pages, and pages rely on it.
_SUPERSETS = {"iso-8859-1": "cp1252", "latin1": "cp1252", "gb2312": "gb18030", "shift_jis": "cp932"}
# Any tag but those that need no closing.
_NESTING_TAG = re.compile(
    r"<(/?)(?!(?:a|area|br|col|d[dt]|hr|img|input|li|link|meta|option|p|source|t[dhr]|wbr)\b)[a-z][^<>]*(?<!/)>",
    re.I,
)
_SPACES = re.compile(r"[ \t\n\r\f]+")
# XHTML may close these as `<script/>`, which an HTML parser takes for an opening tag.
_SELF_CLOSED = re.compile(r"<(script|style|title|iframe|textarea)\b[^<>]*/>(?!\s*</\1)", re.IGNORECASE)


def read(file: InputFile) -> Iterator[Document]:
    limits.check_size(file.location.stat().st_size, limits.MAX_MARKUP_BYTES)
    markup = _SELF_CLOSED.sub("", file.text(_declared_encoding(file)))
    _check_depth(markup)
    page = LexborHTMLParser(markup)
    text = "\n\n".join(_paragraphs(page.body)) if page.body else ""
    if not text:
        raise Unreadable("The page has no text. If scripts write it, save it from a browser.")
    titles = (node.text() for selector in ("head > title", "h1") if (node := page.css_first(selector)))
    properties = {
        name: content
        for node in page.css("meta[name]")
        if (name := (node.attributes["name"] or "").lower()) in _PROPERTIES
        and (content := node.attributes.get("content"))
    }
    yield file.whole(text, next(filter(str.strip, titles), None), properties)


def _declared_encoding(file: InputFile) -> str | None:
    with file.location.open("rb") as stream:
        match = _CHARSET.search(stream.read(4096))
    label = match[1].decode().lower() if match else "utf-8"
    return None if label.startswith("utf") else _SUPERSETS.get(label, label)


def _check_depth(markup: str) -> None:
    depth = 0
    for tag in _NESTING_TAG.finditer(markup):
        depth = max(0, depth - 1) if tag[1] else depth + 1
        if depth > limits.MAX_OPEN_TAGS:
            raise Unreadable(
                f"The page nests tags more than {limits.MAX_OPEN_TAGS:,} deep, which is the limit."
            )


def _paragraphs(body: LexborNode) -> Iterator[str]:
    pieces: list[str] = []
    # A stack, because pages nest deeper than Python recurses. None is the end of a block.
    stack: list[LexborNode | None] = [None, body]
    while stack:
        node = stack.pop()
        if node is None:
            lines = (re.sub(" +", " ", line).strip(" \t") for line in "".join(pieces).split("\n"))
            if paragraph := "\n".join(lines).strip():
                yield paragraph
            pieces.clear()
        elif node.is_text_node:
            pieces.append(_SPACES.sub(" ", node.text_content or ""))
        elif node.is_element_node and _is_shown(node):
            if node.tag == "br":
                pieces.append("\n")
            elif node.tag in ("td", "th") and any(map(str.strip, reversed(pieces))):
                pieces.append(" | ")
            if node.tag in _BLOCKS and any(map(str.strip, pieces)):
                stack += [node, None]  # End the text before this block first.
            elif node.tag == "pre":
                if node.text().strip():
                    yield node.text().strip("\n")
            else:
                children = list(node.iter(include_text=True))[::-1]
                stack += [None, *children] if node.tag in _BLOCKS else children


def _is_shown(node: LexborNode) -> bool:
    attributes = node.attributes
    style = (attributes.get("style") or "").replace(" ", "").lower()
    is_hidden = "hidden" in attributes and attributes["hidden"] != "until-found"
    return not (node.tag in _UNSEEN or is_hidden or "display:none" in style)
