"""A message in the Internet's format, as an .eml file or a mailbox holds it."""

import email.message
import mimetypes
import re
from collections.abc import Iterator
from email import message_from_bytes, policy
from email.errors import CloseBoundaryNotFoundDefect
from functools import partial
from itertools import count
from typing import Any

from graphrag_assets.ingest import limits
from graphrag_assets.ingest.decoding import unix_lines
from graphrag_assets.ingest.formats.mail.message import (
    ENCRYPTED,
    MAX_MESSAGE_BYTES,
    MAX_PARTS,
    Attachment,
    Message,
    decoded,
    html_text,
    sent_at,
)
from graphrag_assets.ingest.input_file import InputFile
from graphrag_assets.ingest.problems import Unreadable

Part = email.message.Message

# The parser's time grows with the depth of parts times the lines, and with the square of a header's length.
_MAX_DEPTH, _MAX_LINES, _MAX_HEADER = 30, 2_000_000, 100_000
_LONGEST_CONTENT_HEADER = 4000
_ENCRYPTED_TYPES = ("multipart/encrypted", "application/pkcs7-mime", "application/x-pkcs7-mime")
_FLOWED_LINE = re.compile(r"(>*) ?(.*)")


class _Policy(policy.Compat32):
    """The older policy, which is several times as fast as the default and forgives malformed addresses."""

    def header_fetch_parse(self, name: str, value: str) -> str:
        limit = _LONGEST_CONTENT_HEADER if name.lower().startswith("content-") else _MAX_HEADER
        if len(value) > limit:
            raise Unreadable(f"A header ({name[:40]}) is longer than the limit of {limit:,} characters.")
        return value


class _NestedPart(Part):
    depth = 0

    def attach(self, payload: Any) -> None:
        payload.depth = self.depth + 1
        if payload.depth > _MAX_DEPTH:
            raise Unreadable(f"The message nests parts more than {_MAX_DEPTH} deep, which is the limit.")
        super().attach(payload)


def parse(raw: bytes, file: InputFile) -> Message:
    limits.check_size(len(raw), MAX_MESSAGE_BYTES, "The message is")
    if max(raw.count(b"\n"), raw.count(b"\r")) > _MAX_LINES:
        raise Unreadable(f"The message has more lines than the limit of {_MAX_LINES:,}.")
    if raw.startswith((b"\xff\xfe", b"\xfe\xff")):  # An editor has saved it as UTF-16.
        raw = raw.decode("utf-16").encode()
    parts = count()

    def new_part(**options: Any) -> Part:
        if next(parts) > MAX_PARTS:
            raise Unreadable(f"The message has more parts than the limit of {MAX_PARTS:,}.")
        return _NestedPart(**options)

    root = message_from_bytes(raw.removeprefix(b"\xef\xbb\xbf").lstrip(), new_part, policy=_Policy())
    if not any(name in root for name in ("from", "to", "subject", "date", "content-type")):
        raise Unreadable("This is no mail: it does not open with headers such as From and Subject.")
    return _message(root, file)


def _message(root: Part, file: InputFile) -> Message:
    def header(name: str) -> str:
        return ", ".join(_header_text(value, file) for value in root.get_all(name, ()))

    if root.get_content_type() in _ENCRYPTED_TYPES:
        raise Unreadable(ENCRYPTED)
    contents = list(_contents(root, file))
    return Message(
        subject=header("subject"),
        sender=header("from"),
        to=header("to"),
        cc=header("cc"),
        date=sent_at(header("date")),
        message_id=header("message-id"),
        body="\n\n".join(item for item in contents if isinstance(item, str)),
        attachments=[item for item in contents if isinstance(item, Attachment)],
    )


def _header_text(value: str, file: InputFile) -> str:
    if not value.isascii() and re.search("[\udc80-\udcff]", value):
        value = decoded(value.encode(errors="surrogateescape"), None, file)
    value = " ".join(value.split())
    # Decoded as free text, even if it is a list of addresses.
    return " ".join(policy.default.header_factory("subject", value).split()) if "=?" in value else value


def _contents(part: Part, file: InputFile) -> Iterator[str | Attachment]:
    """The texts that a mail program would show, and the attachments."""
    kind, name = part.get_content_type(), _header_text(part.get_filename() or "", file)
    payload: Any = part.get_payload() if part.is_multipart() else part.get_payload(decode=True) or b""
    if any(isinstance(defect, CloseBoundaryNotFoundDefect) for defect in part.defects):
        file.warn("a message is cut off, so its end may be missing.")
    if kind in ("message/rfc822", "message/global"):
        is_encoded = part.get("content-transfer-encoding", "").lower().strip() == "base64"
        content = _unwrapped(payload[0]) if is_encoded else partial(_message, payload[0], file)
        yield Attachment(name.removesuffix(".eml") + ".eml" if name else "message.eml", content)
    elif kind == "message/delivery-status":
        yield "\n".join(
            f"{key}: {_header_text(value, file)}" for one in payload for key, value in one.items()
        )
    elif kind == "multipart/alternative" and part.is_multipart():
        # The last is the richest. Plain text loses tables and strikes, or only says to look at the HTML.
        versions = [list(_contents(member, file)) for member in payload]
        texts = [[item for item in version if isinstance(item, str)] for version in versions]
        yield from next(filter(None, reversed(texts)), ())
        yield from (item for version in versions for item in version if isinstance(item, Attachment))
    elif part.is_multipart():
        for member in payload:
            yield from _contents(member, file)
    elif name or part.get_content_disposition() == "attachment" or not _is_text(kind):
        is_inline = "content-id" in part and part.get_content_disposition() != "attachment"
        name = name or "attachment"
        name += "" if "." in name else mimetypes.guess_extension(kind) or ""
        yield Attachment(name, payload, is_inline and kind.startswith("image/"))
    elif text := _text(part, payload, file).strip("\n").rstrip():
        yield text


def _unwrapped(inner: Part) -> bytes:
    """Some programs encode an attached message, against the standard, so it seems to have no headers."""
    inner["Content-Transfer-Encoding"] = "base64"
    content = inner.get_payload(decode=True)
    return content if isinstance(content, bytes) else b""


def _is_text(kind: str) -> bool:
    # A multipart whose boundary never comes has only text.
    return kind in ("text/plain", "text/html") or kind.startswith("multipart/")


def _text(part: Part, raw: bytes, file: InputFile) -> str:
    text = unix_lines(decoded(raw, part.get_content_charset(), file))
    if part.get_content_subtype() == "html":
        return html_text(text)
    if str(part.get_param("format")).lower() == "flowed":
        return _unflowed(text, str(part.get_param("delsp")).lower() == "yes")
    return text


def _unflowed(text: str, deletes_space: bool) -> str:
    """A line that ends with a space goes on in the next one of the same depth (RFC 3676)."""
    pieces: list[str] = []
    open_marks = None
    for marks, line in (match.groups() for one in text.split("\n") if (match := _FLOWED_LINE.match(one))):
        if marks != open_marks:
            pieces.append(f"\n{marks} " if marks else "\n")
        flows = line.endswith(" ") and line != "-- "
        pieces.append(line[:-1] if flows and deletes_space else line)
        open_marks = marks if flows else None
    return "".join(pieces)
