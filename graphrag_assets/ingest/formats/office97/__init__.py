"""Word 97 and PowerPoint 97 files, and the other formats that programs save under their names."""

import email
import email.policy
import json
import re
import struct
import subprocess
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

from graphrag_assets.ingest import limits, markup
from graphrag_assets.ingest.archive import open_compound, properties
from graphrag_assets.ingest.formats import html, rtf, slides, word
from graphrag_assets.ingest.formats.drawings import UNREAD_OBJECT
from graphrag_assets.ingest.formats.office97 import converter
from graphrag_assets.ingest.input_file import Document, InputFile
from graphrag_assets.ingest.markup import Cell, Piece, placed, table_blocks
from graphrag_assets.ingest.problems import ENCRYPTED, Unreadable
from graphrag_assets.ingest.symbol_fonts import as_drawn

Node = dict[str, Any]

_WEB_ARCHIVE = re.compile(rb"(?:[\w-]+:.*\n)*Content-Type: multipart/related", re.IGNORECASE)
_RISES: dict[str | None, int] = {"superscript": 1, "subscript": -1}
_UNREAD_NUMBERS = "has lists whose numbers cannot be read, so each item begins with `-`. Save it as .docx."
_UNREAD_STYLES = (
    "has a style that hides or strikes out text, which is read as ordinary text. Save it as .docx."
)
_UNREAD_STRIKES = "any struck-out text in a .ppt file is read as ordinary text. Save it as .pptx."
# Where Word's header has the flag that chooses its table stream, and the place and size of its styles there
_WORD_HEADER, _SECOND_TABLE = struct.Struct("<10xH150xII"), 0x200
# sprmCFVanish, sprmCFStrike or sprmCFDStrike, turned on (MS-DOC)
_HIDES_OR_STRIKES = re.compile(rb"(?:\x3c\x08|\x37\x08|\x53\x2a)[\x01\x81]")
_PROPERTIES = ("title", "author", "subject", "keywords")


def read(file: InputFile) -> Iterator[Document]:
    data = file.location.read_bytes()
    is_word = file.path.lower().endswith(".doc")
    start = data[:1000].lstrip(b"\xef\xbb\xbf \t\r\n")
    if start.startswith(b"PK"):
        return word.read(file) if is_word else slides.read(file)
    if start.startswith(rtf.SIGNATURE):
        return rtf.read(file)
    if html.WEB_PAGE.match(start):
        return html.read(file)
    if _WEB_ARCHIVE.match(start):  # Confluence's export to Word
        page: Any = email.message_from_bytes(data, policy=email.policy.default).get_body(("html",))
        return iter([file.whole(markup.document_text((), [html.body_text(page.get_content())], ()))])
    content = _converted(_with_fields_marked(file, data), "doc" if is_word else "ppt")
    sections, compound = content["sections"], open_compound(data)
    if is_word:
        file.warn(_UNREAD_STYLES if _HIDES_OR_STRIKES.search(_word_styles(compound)) else None)
        headers, footers = (
            [
                block
                for one in sections
                for key in one
                if key.endswith(side)
                for block in _inside(file, one[key])
            ]
            for side in ("header", "footer")
        )
        blocks = [block for section in sections for block in _blocks(file, section["elements"])]
        text = markup.document_text(headers, blocks, footers)
    else:
        file.warn(_UNREAD_STRIKES)
        text = slides.deck_text(file, (_slide(file, section) for section in sections))
    given = _properties(compound) | {"created": content["metadata"].get("created") or ""}
    return iter([file.whole(text, *properties(given))])


def _with_fields_marked(file: InputFile, data: bytes) -> bytes:
    """The library drops check boxes and drop-downs. Each becomes a text field that shows the mark."""
    marked = data
    for name in ("FORMCHECKBOX", "FORMDROPDOWN"):
        # U+0014 starts a field's result. The length must stay, since the file is full of offsets.
        shown = f"FORMTEXT\x14{markup.UNREAD_FIELD}"
        for encoding in ("ascii", "utf-16-le"):
            marked = marked.replace(name.encode(encoding), shown.encode(encoding))
    if marked != data:
        file.warn(f"{markup.UNREAD_FIELDS} Save it as .docx.")
    return marked


def _converted(data: bytes, kind: str) -> Node:
    done = subprocess.run(
        [sys.executable, "-P", converter.__file__, kind], input=data, capture_output=True, check=False
    )
    if done.returncode == converter.REFUSED:
        said = done.stderr.decode(errors="replace")
        raise Unreadable(ENCRYPTED) if "encrypt" in said.lower() else ValueError(said)
    if done.returncode:
        raise Unreadable(
            f"The file is damaged, or needs more than the limit of {converter.MAX_SECONDS} seconds or "
            f"{converter.MAX_MEMORY_BYTES // limits.MB:,} MB of memory. Save it as .{kind}x."
        )
    limits.check_size(len(done.stdout), limits.MAX_MARKUP_BYTES, "The file's text and formatting unpack to")
    content: Node = json.loads(done.stdout)
    return content


def _properties(compound: Any) -> dict[str, str]:
    """office-oxide ignores their code page, and makes up a title where there is none."""
    found = compound.get_metadata()
    page = (found.codepage or 1252) % 2**16
    codec = {1200: "utf-16-le", 10000: "mac-roman"}.get(page, f"cp{page}")
    given = {}
    for name in _PROPERTIES:
        with suppress(LookupError):
            value = getattr(found, name) or ""
            given[name] = (value.decode(codec, "replace") if isinstance(value, bytes) else str(value)).strip(
                "\0"
            )
    return given


def _word_styles(compound: Any) -> bytes:
    """The style sheet, which the library does not apply to text."""
    flags, start, size = _WORD_HEADER.unpack_from(compound.openstream("WordDocument").read())
    name = "1Table" if flags & _SECOND_TABLE else "0Table"
    return compound.openstream(name).read()[start : start + size] if compound.exists(name) else b""


def _slide(file: InputFile, section: Node) -> slides.Slide:
    if section.get("hidden"):
        return slides.Slide(is_hidden=True)
    blocks, notes = (list(_blocks(file, section.get(key))) for key in ("elements", "speaker_notes"))
    return slides.Slide(blocks, notes)


def _inside(file: InputFile, node: Node | None) -> list[str]:
    return list(_blocks(file, (node or {}).get("content")))


def _blocks(file: InputFile, nodes: Iterable[Node] | None) -> Iterator[str]:
    for node in nodes or ():
        if node["type"] in ("heading", "paragraph"):
            if text := markup.marked(map(_piece, node["content"])):
                yield (
                    markup.heading(node["level"], text)
                    if node["type"] == "heading"
                    else markup.paragraph(text)
                )
        elif node["type"] == "list":
            yield from _list(file, node)
        elif node["type"] == "table":
            rows = [
                [Cell(_inside(file, cell), cell["col_span"], cell["row_span"]) for cell in row["cells"]]
                for row in node["rows"]
            ]
            yield from table_blocks(placed(rows), has_header=len(rows) > 1)
        elif node["type"] == "image" and "OLE" in (node.get("alt_text") or ""):
            file.warn(UNREAD_OBJECT)
        elif node.get("marker") != "comment":
            yield from _inside(file, node)


def _list(file: InputFile, node: Node, depth: int = 0) -> Iterator[str]:
    """The library takes some bullets for numbers and some numbers for bullets, and we invent no number."""
    if file.path.lower().endswith(".doc"):
        file.warn(_UNREAD_NUMBERS)
    for item in node["items"]:
        if blocks := _inside(file, item):
            yield markup.list_item("-", "\n\n".join(blocks), 3 * depth)
        if item.get("nested"):
            yield from _list(file, item["nested"], depth + 1)


def _piece(node: Node) -> Piece:
    if node["type"] == "line_break":
        return None, "\n"
    mark = markup.mark(_RISES.get(node.get("vertical_align"), 0), bool(node.get("strikethrough")))
    # A form feed would start a page.
    return mark, as_drawn(node.get("text", "").replace("\f", "\n"), node.get("font_name"))
