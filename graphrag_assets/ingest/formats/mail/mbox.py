"""An .mbox file, cut into its messages one at a time.

The standard library's `mailbox` also cuts at a body's "From now on", and opens the file for writing.
"""

import re
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

from graphrag_assets.ingest import limits
from graphrag_assets.ingest.formats.mail.message import MAX_MESSAGE_BYTES
from graphrag_assets.tables import content_id

_ENVELOPE = re.compile(rb"(?:\xef\xbb\xbf)?From (?:-?\s*$|\S.{0,200} \d\d?:\d\d\b.{0,30}\d{4})")
_ESCAPED_FROM = re.compile(rb">+From ")
_MESSAGE_ID = re.compile(rb"(?im)^message-id:\s*(\S+)")
# Thunderbird marks a deleted message with the flag 8, and leaves it in the file.
_DELETED = re.compile(rb"(?m)^X-Mozilla-Status: \w{3}[89a-fA-F]")
_HEADER_END = re.compile(rb"\n\r?\n|\r\r(?!\n)|\Z")


class Entry(NamedTuple):
    line: int
    raw: bytes
    key: str | None
    """A hash of its Message-ID, which is found even if the message is too damaged to parse."""
    body_hash: str
    is_deleted: bool


def entries(location: Path) -> Iterator[Entry]:
    for line, raw in _split(location):
        head, body = _HEADER_END.split(raw, maxsplit=1)
        stated = _MESSAGE_ID.search(head)
        key = content_id(stated[1].decode("latin-1")) if stated else None
        body_hash = content_id(body.replace(b"\r", b"").strip().decode("latin-1"))
        yield Entry(line, raw, key, body_hash, bool(_DELETED.search(head)))


def _split(location: Path) -> Iterator[tuple[int, bytes]]:
    """Each message with its first line's number. One that is too large is cut just past the limit."""
    first, number, raw = 1, 1, bytearray()
    for line in _lines(location):
        if _ENVELOPE.match(line):
            if raw.strip():
                yield first, bytes(raw)
            first, raw = number, bytearray()
        elif len(raw) <= MAX_MESSAGE_BYTES:
            raw += line[1:] if _ESCAPED_FROM.match(line) else line
        number += line.endswith((b"\n", b"\r"))
    if raw.strip():
        yield first, bytes(raw)


def _lines(location: Path) -> Iterator[bytes]:
    # Latin-1 keeps every byte, and only a text stream also ends lines at a bare CR.
    with location.open(encoding="latin-1", newline="") as stream:
        for line in iter(partial(stream.readline, limits.MB), ""):
            yield line.encode("latin-1")
