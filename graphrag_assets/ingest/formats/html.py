"""An HTML file: its encoding, its limits, its title and its properties."""

import re
from collections.abc import Iterator

from selectolax.lexbor import LexborHTMLParser

from graphrag_assets.ingest import limits
from graphrag_assets.ingest.formats.html_text import PageText
from graphrag_assets.ingest.input_file import Document, InputFile
from graphrag_assets.ingest.problems import Empty, Unreadable

_PROPERTIES = {"author", "description", "keywords", "date"}
_PUBLISHED = (
    'meta[property="article:published_time"], meta[itemprop="datePublished"], meta[name="dc.date" i], '
    'meta[name="dcterms.issued" i], meta[name="citation_publication_date"]'
)
_CHARSET = re.compile(rb"""<(?:meta[^>]+charset|\?xml[^>]+encoding)\s*=\s*["']?([\w-]+)""", re.IGNORECASE)
# Browsers read these labels as Windows' larger code pages, and pages rely on it.
_SUPERSETS = {"iso-8859-1": "cp1252", "latin1": "cp1252", "gb2312": "gb18030", "shift_jis": "cp932"}
# Any tag but those that need no closing.
_NESTING_TAG = re.compile(
    r"<(/?)(?!(?:a|area|br|col|d[dt]|hr|img|input|li|link|meta|option|p|source|t[dhr]|wbr)\b)[a-z][^<>]*(?<!/)>",
    re.I,
)
# XHTML may close these as `<script/>`, which an HTML parser takes for an opening tag.
_SELF_CLOSED = re.compile(r"<(script|style|title|iframe|textarea)\b[^<>]*/>(?!\s*</\1)", re.IGNORECASE)


def read(file: InputFile) -> Iterator[Document]:
    markup = _SELF_CLOSED.sub("", file.text(_declared_encoding(file), limits.MAX_MARKUP_BYTES))
    _check_depth(markup)
    page = LexborHTMLParser(markup)
    shown = PageText()
    text = "\n\n".join(shown.blocks(page.body)) if page.body else ""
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
