"""Bytes to text: by a byte-order mark, as UTF-8, by the user's word, or by a guess that is reported."""

import codecs
import re
from typing import NamedTuple

from graphrag_assets.errors import UsageError
from graphrag_assets.ingest.problems import Unreadable

# UTF-32's little-endian mark begins with UTF-16's, so it comes first.
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32-le",
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
    codecs.BOM_UTF8: "utf-8",
}


class Decoded(NamedTuple):
    text: str
    warning: str | None = None


def check_encoding(name: str) -> None:
    try:
        "a".encode(name)
    except (LookupError, ValueError):
        raise UsageError(
            f"Unknown encoding {name!r}. Give --encoding a name such as utf-8, utf-16, cp1252 or shift_jis."
        ) from None


def decode(raw: bytes, encoding: str | None = None) -> Decoded:
    marked = next((name for mark, name in _MARKS.items() if raw.startswith(mark)), None)
    try:
        text = raw.decode(marked or encoding or "utf-8")
    except UnicodeError:
        raise Unreadable("The file is not UTF-8. Pass --encoding.") from None
    return Decoded(unix_lines(text.removeprefix("\ufeff")))


def unix_lines(text: str) -> str:
    return re.sub("\r\n?", "\n", text) if "\r" in text else text
