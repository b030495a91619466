"""A site's banners, menus and footers, known by the page's own markup. Text that may be content stays."""

import re
from collections.abc import Iterator

from selectolax.lexbor import LexborHTMLParser, LexborNode

_MAIN = 'main, [role="main"]'
_CONTENT = {"main", "article", "section", "blockquote", "figure"}
_MARGINS = {"header", "footer", "banner", "contentinfo"}
_SITE_LINK = 'nav a[href]:not([href^="#"]), [role="navigation"] a[href]:not([href^="#"])'
# Fewer may be a byline's author and date.
_LINKS_OF_A_MENU = 3
_CONSENT = re.compile(
    r"cookie[-_]?(?:banner|bar|consent|law|notice|popup)|onetrust|cookiebot|cc-window", re.I
)
# A longer text with such a name may be the cookie policy itself.
_LONGEST_CONSENT = 1500
_SKIP = re.compile(r"(?:skip|jump)[-_](?:link|to)")
_NOTES = '[role="doc-endnotes"], [role="doc-footnote"], [class*="footnote"]'


def hide_boilerplate(page: LexborHTMLParser) -> list[LexborNode]:
    """Returns the banners and footers that it hid. Menus are hidden too, as `<nav>` is."""
    main = page.css_first(_MAIN)
    if main and not main.text(strip=True):
        main = None
    title = (main and main.css_first("h1")) or page.css_first("h1")
    needed = _with_ancestors(main) | _with_ancestors(title)
    cited = {link.attributes["href"] for link in main.css('a[href^="#"]')} if main else set()
    found, footers = [], []
    for node in _outside_content(page, needed):
        if not _is_margin(node):
            found += [node] if _is_furniture(node, main) else []
        elif node.css_first(_NOTES) or any(f"#{inner.id}" in cited for inner in node.css("[id]")):
            continue
        elif _is_mostly_links(node, 1 if main else _LINKS_OF_A_MENU):
            found.append(node)
        elif node.attributes.get("role") in _MARGINS or (main and node.tag == "footer"):
            footers.append(node)
    # A report that stands alone may be signed in its footer. Only a site's pages repeat theirs.
    if found or page.css_first(_SITE_LINK):
        found += footers
    menus = page.css('[role="navigation"], [role="search"]') + _language_menus(page)
    for node in found + menus:
        if node.mem_id not in needed:
            node.attrs["hidden"] = ""
    return found


def _outside_content(page: LexborHTMLParser, needed: set[int]) -> Iterator[LexborNode]:
    """The outermost elements that may be boilerplate."""
    stack = [page.body] if page.body else []
    while stack:
        node = stack.pop()
        is_suspect = (
            node.tag in ("a", "input")
            or _is_margin(node)
            or _is_dialog(node)
            or _CONSENT.search(_names(node))
        )
        if is_suspect and node.mem_id not in needed and node.tag != "body":
            yield node
        elif node.tag not in _CONTENT and node.attributes.get("role") != "main":
            stack += reversed([child for child in node.iter() if child.is_element_node])


def _is_margin(node: LexborNode) -> bool:
    return node.tag in _MARGINS or node.attributes.get("role") in _MARGINS


def _is_dialog(node: LexborNode) -> bool:
    return node.tag == "dialog" or node.attributes.get("role") in ("dialog", "alertdialog")


def _names(node: LexborNode) -> str:
    return f"{node.id} {node.attributes.get('class')}"


def _with_ancestors(node: LexborNode | None) -> set[int]:
    found = set()
    while node:
        found.add(node.mem_id)
        node = node.parent
    return found


def _is_furniture(node: LexborNode, main: LexborNode | None) -> bool:
    """A request for consent to cookies, a link that skips to the content, or the switch of a menu."""
    if node.tag == "a":
        address = node.attributes.get("href") or ""
        return address.startswith("#") and bool(
            _SKIP.search(_names(node)) or (main and address[1:] == main.id)
        )
    if node.tag == "input":
        return main is not None and "toggle" in _names(node) and "name" not in node.attributes
    text = " ".join(node.text().lower().split())
    is_short = _is_dialog(node) or len(text) < _LONGEST_CONSENT
    return is_short and "cookie" in text and node.css_first("button, a, input") is not None


def _is_mostly_links(node: LexborNode, fewest: int) -> bool:
    lengths = [len(link.text(strip=True)) for link in node.css("a[href]")]
    return len(lengths) >= fewest and 2 * sum(lengths) > len(node.text(strip=True))


def _language_menus(page: LexborHTMLParser) -> list[LexborNode]:
    """Lists that only link to translations, each labelled in its own language."""
    links = page.css("li > a[hreflang][lang]:only-child")
    items = [
        item for link in links if (item := link.parent) and item.text(strip=True) == link.text(strip=True)
    ]
    return items if len(items) > 1 else []
