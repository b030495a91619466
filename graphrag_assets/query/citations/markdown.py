"""A document's words as Markdown that shows them as they were written."""

import re
from textwrap import dedent

from markdown_it import MarkdownIt

from graphrag_assets.nlp.blocks import blocks
from graphrag_assets.nlp.sentences import one_line

# An underscore inside a word marks nothing up, so MAX_SIZE needs no escape.
_MARKUP = re.compile(
    r"(?P<code>(?<![\\`])(?P<ticks>`++)(?:[^`]++|(?!(?P=ticks)(?!`))`++)+?(?P=ticks)(?!`)|(?<=[^\W_])_+(?=[^\W_]))"
    r"|[\\`*_\[\]<>|~]|&(?=#?\w+;)|^[#+-]|(?<=^\d)[.)]|#$"
)


def plain(text: str) -> str:
    """On one line. Code spans stay as they are, so that they can be pasted."""
    return _MARKUP.sub(lambda match: match["code"] or f"\\{match[0]}", one_line(text))


def as_rendered(markdown: str) -> str:
    """Its words without link targets, emphasis and escapes. Code stays as written."""
    tokens = MarkdownIt().parseInline(markdown)[0].children or []
    shown = {"code_inline": "{0.markup}{0.content}{0.markup}", "softbreak": " ", "hardbreak": " "}
    return "".join(shown.get(token.type, "{0.content}").format(token) for token in tokens)


def has_layout(text: str) -> bool:
    """Whether the text would lose meaning on one line: it holds code, a list or a table."""
    return "\n" in text and any(block.kind in ("code", "list", "table") for block in blocks(text))


def quoted(text: str) -> str:
    """Prose in quotation marks. Text with a layout is a code block, which must start on a line of its own."""
    if not has_layout(text):
        return f"“{plain(text)}”"
    fence = "`" * max(3, *(len(ticks) + 1 for ticks in re.findall("`*", text)))
    return f"{fence}\n{dedent(text)}\n{fence}"
