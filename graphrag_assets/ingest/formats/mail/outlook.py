"""An Outlook .msg file: a compound file, with a stream for each property (MS-OXMSG)."""

import struct
from datetime import UTC, datetime, timedelta
from email.parser import HeaderParser
from functools import partial
from typing import Any

import compressed_rtf

from graphrag_assets.ingest import limits
from graphrag_assets.ingest.archive import open_compound
from graphrag_assets.ingest.decoding import unix_lines
from graphrag_assets.ingest.formats.mail.message import (
    ENCRYPTED,
    MAX_PARTS,
    Attachment,
    Message,
    decoded,
    html_text,
    sent_at,
)
from graphrag_assets.ingest.formats.rtf import rtf_text
from graphrag_assets.ingest.input_file import InputFile
from graphrag_assets.ingest.problems import Unreadable

# The ids of properties
_CLASS, _SUBJECT, _HEADERS, _MESSAGE_ID = 0x001A, 0x0037, 0x007D, 0x1035
_SUBMITTED, _DELIVERED = 0x0039, 0x0E06
_AUTHOR_NAME, _SENDER_NAME = 0x0042, 0x0C1A
_AUTHOR_ADDRESSES, _SENDER_ADDRESSES = (0x5D02, 0x0065), (0x5D01, 0x0C1F)
_DISPLAY_TO, _DISPLAY_CC = 0x0E04, 0x0E03
_NAME, _ADDRESSES, _RECIPIENT_TYPE = 0x3001, (0x39FE, 0x3003), 0x0C15
_BODY, _RTF, _HTML = 0x1000, 0x1009, 0x1013
_DATA, _FILE_NAMES, _FLAGS, _MIME_TYPE = 0x3701, (0x3707, 0x3704, _NAME), 0x3714, 0x370E
_CODE_PAGE, _HTML_CODE_PAGE = 0x3FFD, 0x3FDE
# The types of streams
_UNICODE, _EIGHT_BIT, _BINARY, _OBJECT = 0x001F, 0x001E, 0x0102, 0x000D
# The types of recipients, and an attachment's flag
_TO, _CC, _SHOWN_IN_BODY = 1, 2, 4
# The bytes before the table of numbers, in each kind of storage
_TOP_HEADER, _EMBEDDED_HEADER, _MEMBER_HEADER = 32, 24, 8
# The code pages that Python does not know as cpNNN
_CHARSETS = {20866: "koi8-r", 21866: "koi8-u", 50220: "iso2022_jp", 51932: "euc_jp", 54936: "gb18030"}
_CHARSETS |= {28590 + number: f"iso-8859-{number}" for number in range(1, 16)}
# It unpacks to as much as eight times this, at about a megabyte a second.
_MAX_RTF_BYTES = 2 * limits.MB


def parse(raw: bytes, file: InputFile) -> Message:
    compound = open_compound(raw)
    return _message(_Storage(compound, compound.root, _TOP_HEADER, file))


class _Storage:
    """The properties of a message, a recipient or an attachment."""

    def __init__(
        self, compound: Any, entry: Any, header: int, file: InputFile, charset: str | None = None
    ) -> None:
        self._compound, self._entries, self.file = compound, entry.kids_dict, file
        table = self._read("__properties_version1.0")[header:]
        rows = struct.iter_unpack("<2xH4xQ", table[: len(table) - len(table) % 16])
        self._numbers: dict[int, int] = dict(rows)
        self._charset = self.charset(_CODE_PAGE) or charset or self.charset(_HTML_CODE_PAGE)

    def number(self, key: int) -> int:
        return self._numbers.get(key, 0) & 0xFFFFFFFF

    def time(self, key: int) -> datetime | None:
        ticks = self._numbers.get(key)
        return datetime(1601, 1, 1, tzinfo=UTC) + timedelta(seconds=ticks // 10**7) if ticks else None

    def charset(self, key: int) -> str | None:
        return _CHARSETS.get(page, f"cp{page}") if (page := self.number(key)) else None

    def binary(self, key: int) -> bytes:
        return self._read(_stream_name(key, _BINARY))

    def text(self, key: int) -> str:
        if raw := self._read(_stream_name(key, _UNICODE)):
            return unix_lines(raw.decode("utf-16-le", "replace")).rstrip("\0")
        raw = self._read(_stream_name(key, _EIGHT_BIT)).rstrip(b"\0")
        return decoded(raw, self._charset, self.file) if raw else ""

    def members(self, prefix: str) -> list["_Storage"]:
        names = sorted(name for name in self._entries if name.startswith(prefix))
        return [self._inner(name, _MEMBER_HEADER) for name in names]

    def embedded(self) -> "_Storage | None":
        name = _stream_name(_DATA, _OBJECT)
        inner = self._inner(name, _EMBEDDED_HEADER) if name in self._entries else None
        return inner if inner and inner.text(_CLASS) else None

    def _inner(self, name: str, header: int) -> "_Storage":
        return _Storage(self._compound, self._entries[name], header, self.file, self._charset)

    def _read(self, name: str) -> bytes:
        entry = self._entries.get(name)
        # `openstream` searches for the path, in time that grows with the number of streams.
        return self._compound._open(entry.isectStart, entry.size).read() if entry and entry.size else b""


def _stream_name(key: int, kind: int) -> str:
    return f"__substg1.0_{key:04x}{kind:04x}"


def _message(item: _Storage) -> Message:
    kind = item.text(_CLASS)
    if not kind:
        raise Unreadable("The file is not an Outlook message.")
    if kind.lower() == "ipm.note.smime":
        raise Unreadable(ENCRYPTED)
    attached, recipients = item.members("__attach_"), item.members("__recip_")
    if len(attached) > MAX_PARTS:
        raise Unreadable(f"The message has more attachments than the limit of {MAX_PARTS:,}.")

    def addressed(role: int) -> str:
        return ", ".join(
            _mailbox(one, _NAME, _ADDRESSES) for one in recipients if one.number(_RECIPIENT_TYPE) == role
        )

    # Only the header has the sender's time zone, and so the day that it was there.
    written = HeaderParser().parsestr(item.text(_HEADERS)).get("date")
    return Message(
        subject=item.text(_SUBJECT),
        sender=_mailbox(item, _AUTHOR_NAME, _AUTHOR_ADDRESSES)
        or _mailbox(item, _SENDER_NAME, _SENDER_ADDRESSES),
        to=addressed(_TO) or item.text(_DISPLAY_TO),
        cc=addressed(_CC) or item.text(_DISPLAY_CC),
        date=sent_at(written) if written else item.time(_SUBMITTED) or item.time(_DELIVERED) or "",
        message_id=item.text(_MESSAGE_ID),
        body=_body(item).strip(),
        attachments=[
            _attachment(one, is_signed=kind.lower().endswith("multipartsigned")) for one in attached
        ],
    )


def _mailbox(item: _Storage, name_key: int, address_keys: tuple[int, ...]) -> str:
    # Exchange's own addresses, such as /O=ORG/CN=ANA, tell a reader nothing.
    address = next((text for text in map(item.text, address_keys) if "@" in text), "")
    name = item.text(name_key)
    return f"{name} <{address}>" if name and address and name != address else name or address


def _body(item: _Storage) -> str:
    raw = item.binary(_HTML).rstrip(b"\0")
    markup = decoded(raw, item.charset(_HTML_CODE_PAGE), item.file) if raw else item.text(_HTML)
    if text := (markup and html_text(markup)) or item.text(_BODY):
        return text
    packed = item.binary(_RTF)
    limits.check_size(len(packed), _MAX_RTF_BYTES, "The message's rich text is")
    return rtf_text(compressed_rtf.decompress(packed)) if packed else ""


def _attachment(item: _Storage, is_signed: bool) -> Attachment:
    name = next(filter(None, map(item.text, _FILE_NAMES)), "attachment")
    if inner := item.embedded():
        return Attachment(name.removesuffix(".msg") + ".msg", partial(_message, inner))
    is_picture = item.number(_FLAGS) & _SHOWN_IN_BODY and item.text(_MIME_TYPE).startswith("image/")
    # A signed message keeps its body and attachments in one attachment, in the Internet's format.
    return Attachment("signed.eml" if is_signed else name, item.binary(_DATA) or None, bool(is_picture))
