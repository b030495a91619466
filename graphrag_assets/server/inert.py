"""Markdown that loads nothing when a front end renders it.

A document can tell the model to write an image whose address holds what it has read. A front end fetches an
image with no click.
"""

import re

from markdown_it import MarkdownIt

# An image, or a tag that has attributes or needs none to load something.
_OPENING = re.compile(
    r"(?<!\\)(?P<backslashes>\\*)(?P<mark>!\[|<(?=[a-z][^\s/<>]*[\s/]|style|script))", re.IGNORECASE
)
_UNFINISHED = re.compile(r"(?<!\\)\\*(?:!|<[^\s/<>]*)?\Z")
_ESCAPED = {"![": "!\\[", "<": "&lt;"}
# In a table, a pipe ends a code span.
_DIALECTS = MarkdownIt(), MarkdownIt().enable("table")


class InertMarkdown:
    """Only the whole text shows whether `![` is an image or code, so from there on it is held back."""

    def __init__(self) -> None:
        self._shown = self._held = ""

    def feed(self, piece: str) -> str:
        """The next part that is safe to show."""
        pending = self._held + piece
        cut = min(found.start() for form in (_OPENING, _UNFINISHED) if (found := form.search(pending)))
        self._shown, self._held = self._shown + pending[:cut], pending[cut:]
        return pending[:cut]

    def finish(self, last: str) -> str:
        rest = self._held + last
        if not _OPENING.search(rest) or all(_only_in_code(self._shown + rest, one) for one in _DIALECTS):
            return rest
        return _OPENING.sub(lambda opening: _ESCAPED[opening["mark"]], rest)


def _only_in_code(markdown: str, dialect: MarkdownIt) -> bool:
    """Looking for images instead would miss those that only another parser finds."""
    tokens = [token for block in dialect.parse(markdown) for token in (block, *(block.children or ()))]
    code = (token.content for token in tokens if token.type in ("fence", "code_block", "code_inline"))
    # In a block of HTML, a backslash escapes nothing.
    has_html = any(token.type == "html_block" for token in tokens)
    return not has_html and sum(map(_unescaped, code)) == _unescaped(markdown)


def _unescaped(text: str) -> int:
    return sum(len(opening["backslashes"]) % 2 == 0 for opening in _OPENING.finditer(text))
