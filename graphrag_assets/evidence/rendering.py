"""An answer that no model wrote, as Markdown that shows the documents' words as they were written."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from textwrap import dedent

from markdown_it import MarkdownIt

from graphrag_assets.evidence.quotes import Quote, Quoter, Sources
from graphrag_assets.nlp.outline import blocks
from graphrag_assets.nlp.sentences import one_line

NOTHING_FOUND = "The search found nothing that answers this question."
# An underscore inside a word marks nothing up, so MAX_SIZE needs no escape.
_MARKUP = re.compile(
    r"(?P<code>(?<![\\`])(?P<ticks>`++)(?:[^`]++|(?!(?P=ticks)(?!`))`++)+?(?P=ticks)(?!`)|(?<=[^\W_])_+(?=[^\W_]))"
    r"|[\\`*_\[\]<>|~]|&(?=#?\w+;)|^[#+-]|(?<=^\d)[.)]|#$"
)


@dataclass(frozen=True)
class Excerpt:
    """A quote under its source."""

    quote: Quote
    lead: Quote | None = None
    """Quoted before it, with a gap between: a table's header, or the line that opens a long list."""
    notes: Sequence[str] = ()


@dataclass(frozen=True)
class Similar:
    """Sentences of several documents that read alike. No rule can tell that they say the same."""

    quotes: Sequence[Quote]


@dataclass(frozen=True)
class Statement:
    """A model's own words, with the quotes that support them."""

    text: str
    quotes: Sequence[Quote]


@dataclass(frozen=True)
class Theme:
    title: str
    summary: str
    by_model: bool


Item = Excerpt | Similar | Statement | Theme


@dataclass(frozen=True)
class Listing:
    opening: str
    """Markdown that says what kind of answer follows."""
    items: Sequence[Item] = ()
    extractive: bool = True
    """No model wrote any of its items."""


def render(listing: Listing, sources: Sources) -> Iterator[str]:
    """Its Markdown in pieces. Its quotes are added to the sources."""
    yield listing.opening
    themes, starts_list = 0, True
    for item in listing.items:
        if isinstance(item, Theme):
            themes += 1
            yield f"\n\n### {themes}. {plain(item.title)}\n\n{plain(item.summary)}".rstrip()
        else:
            yield ("\n" if starts_list else "") + f"\n- {_line(item, sources)}".rstrip(" ")
        starts_list = isinstance(item, Theme)


def _line(item: Excerpt | Similar | Statement, sources: Sources) -> str:
    quoter = sources.quoter
    if isinstance(item, Statement):
        return f"{plain(item.text)} {sources.marks(item.quotes)}"
    if isinstance(item, Similar):
        return _similar(item, sources)
    quotes = [quote for quote in (item.lead, item.quote) if quote]
    label = f"**{plain(quoter.source(item.quote))}**" + (
        f" ({plain('; '.join(item.notes))})" if item.notes else ""
    )
    text, marks = quoted(_words(item, quoter)), sources.marks(reversed(quotes))
    return f"{label} {marks}:\n\n{text}\n" if "\n" in text else f"{label}: {text} {marks}"


def _similar(item: Similar, sources: Sources) -> str:
    """Each wording once, with the sources that use it."""
    quoter, said = sources.quoter, []
    wordings: dict[str, list[Quote]] = {}
    for quote in item.quotes:
        wordings.setdefault(plain(_as_read(quote, quoter)), []).append(quote)
    for words, quotes in wordings.items():
        cited = "; ".join(f"{plain(quoter.source(quote))} {sources.marks([quote])}" for quote in quotes)
        said.append(f"“{words}” ({cited})")
    return f"**{'Similar sentences' if len(wordings) > 1 else 'In the same words'}**: {' · '.join(said)}"


def _words(excerpt: Excerpt, quoter: Quoter) -> str:
    text = quoter.text(excerpt.quote)
    # A table that began in an earlier text unit has its header there.
    continued = quoter.row(excerpt.quote.unit)["table_header"] if text.startswith("|") else None
    if lead := quoter.text(excerpt.lead) if excerpt.lead else continued:
        return f"{lead}\n{text}"
    return text if has_layout(text) else _as_read(excerpt.quote, quoter)


def _as_read(quote: Quote, quoter: Quoter) -> str:
    """Markdown's words without link targets, bold type and escapes. Code stays as written."""
    text, path = quoter.text(quote), quoter.document(quote.unit)["path"] or ""
    if not path.lower().endswith((".md", ".markdown")):
        return text
    tokens = MarkdownIt().parseInline(text)[0].children or []
    shown = {"code_inline": "{0.markup}{0.content}{0.markup}", "softbreak": " ", "hardbreak": " "}
    # What Markdown takes for emphasis may be `2*3*4` or `__init__`.
    return "".join(
        token.markup
        if token.markup in ("*", "_", "__") and token.nesting
        else shown.get(token.type, "{0.content}").format(token)
        for token in tokens
    )


def plain(text: str) -> str:
    """On one line. Code spans stay as they are, so that they can be pasted."""
    return _MARKUP.sub(lambda match: match["code"] or f"\\{match[0]}", one_line(text))


def has_layout(text: str) -> bool:
    """Whether the text would lose meaning on one line: it holds code, a list or a table."""
    return "\n" in text and any(block.kind in ("code", "list", "table") for block in blocks(text))


def quoted(text: str) -> str:
    """Prose in quotation marks. Text with a layout is a code block, which must start on a line of its own."""
    if not has_layout(text):
        return f"“{plain(text)}”"
    fence = "`" * max(3, *(len(ticks) + 1 for ticks in re.findall("`*", text)))
    return f"{fence}\n{dedent(text)}\n{fence}"
