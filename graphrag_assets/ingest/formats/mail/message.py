"""A message, whichever format it came in, and the text of its body."""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from email.utils import parsedate_to_datetime

from graphrag_assets.ingest import limits
from graphrag_assets.ingest.decoding import decode
from graphrag_assets.ingest.formats.html import SUPERSETS, body_text
from graphrag_assets.ingest.input_file import InputFile
from graphrag_assets.ingest.problems import Unreadable

# With its attachments. Few servers pass more than 50 MB, and parsing takes several times the size.
MAX_MESSAGE_BYTES = 100 * limits.MB
# Bodies, attachments and the parts that hold them
MAX_PARTS = 1000
ENCRYPTED = "The message is encrypted, or wrapped in its signature. Save it from your mail program as text."

_QUOTE_TAG = re.compile(r"<(/?)blockquote\b[^<>]*>", re.IGNORECASE)
# Gmail indents with a blockquote in this style.
_INDENT = re.compile(r"border: ?none; ?padding")
# Unicode reserves these for a program's own use.
_OPENS, _CLOSES = "\ufdd0", "\ufdd1"
_DEEPEST_QUOTE = 30  # Deeper quotes get no more marks, which would outgrow the text.


@dataclass(frozen=True)
class Attachment:
    name: str
    content: "bytes | Callable[[], Message] | None"
    """A file, a message that is read when called, or None if the mail has only a link or an object."""
    is_inline_picture: bool = False


@dataclass(frozen=True)
class Message:
    subject: str
    sender: str
    to: str
    cc: str
    date: datetime | str
    """As written, if it cannot be read."""
    message_id: str
    body: str
    attachments: Sequence[Attachment]


def sent_at(header: str) -> datetime | str:
    try:
        return parsedate_to_datetime(header)
    except (ValueError, OverflowError):
        return header


def decoded(raw: bytes, charset: str | None, file: InputFile) -> str:
    """Mail often names a charset that it does not have, and is then read as a text file is."""
    if charset:
        with suppress(Unreadable, LookupError, ValueError):
            return decode(raw, SUPERSETS.get(charset, charset)).text
    text, warning, _ = decode(raw, file.settings.encoding)
    file.warn(warning)
    return text


def html_text(markup: str) -> str:
    """With `>` before each line of a blockquote, as plain mail has it."""
    open_quotes: list[bool] = []

    def marked(tag: re.Match[str]) -> str:
        if tag[1]:
            return tag[0] + _CLOSES * bool(open_quotes and open_quotes.pop())
        open_quotes.append(not _INDENT.search(tag[0]))
        return _OPENS * open_quotes[-1] + tag[0]

    depth, paragraphs = 0, []
    for piece in re.split(f"([{_OPENS}{_CLOSES}])", body_text(_QUOTE_TAG.sub(marked, markup))):
        if piece in (_OPENS, _CLOSES):
            depth = max(0, depth + (1 if piece == _OPENS else -1))
        elif piece.strip():
            marks = ">" * min(depth, _DEEPEST_QUOTE) + " " * bool(depth)
            paragraphs.append("\n".join((marks + line).rstrip() for line in piece.strip().split("\n")))
    # Outlook spaces its paragraphs with empty ones.
    return re.sub(r"\n{3,}", "\n\n", "\n\n".join(paragraphs))
