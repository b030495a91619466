"""A .docx file's paragraphs, tables, text boxes and notes, with tracked changes accepted."""

from collections.abc import Iterator
from typing import Any

import docx
from docx.opc.constants import RELATIONSHIP_TYPE
from docx.oxml.ns import qn
from docx.oxml.parser import parse_xml

from graphrag_assets.ingest import limits
from graphrag_assets.ingest.input_file import Document, InputFile
from graphrag_assets.ingest.problems import Unreadable

_PARAGRAPH, _ROW, _CELL, _TEXT, _BOX = map(qn, ("w:p", "w:tr", "w:tc", "w:t", "w:txbxContent"))
_CHARACTERS = {qn("w:tab"): "\t", qn("w:br"): "\n", qn("w:cr"): "\n", qn("w:noBreakHyphen"): "-"}
_MATHS = qn("m:t")
# A fallback repeats a text box for older programs, and paragraph properties hold tab stops.
_UNSEEN = {
    *map(qn, ("w:del", "w:moveFrom", "w:pPr", "w:rt")),
    "{http://schemas.openxmlformats.org/markup-compatibility/2006}Fallback",
}


def read(file: InputFile) -> Iterator[Document]:
    limits.check_office_archive(file.location, limits.MAX_MARKUP_BYTES)
    with file.location.open("rb") as stream:
        document = docx.Document(stream)
    notes = [
        parse_xml(link.target_part.blob)
        for kind in (RELATIONSHIP_TYPE.FOOTNOTES, RELATIONSHIP_TYPE.ENDNOTES)
        for link in document.part.rels.values()
        if link.reltype == kind
    ]
    text = "\n\n".join(
        block for root in (document.element, *notes) for block in _blocks(root) if block.strip()
    )
    if not text:
        raise Unreadable("The document has no text.")
    core = document.core_properties
    # python-docx makes up these two for a file that has no properties.
    if (core.title, core.last_modified_by) == ("Word Document", "python-docx"):
        yield file.whole(text)
    else:
        properties = {
            name: value for name in ("author", "subject", "keywords") if (value := getattr(core, name))
        }
        yield file.whole(text, core.title, properties)


def _blocks(parent: Any) -> Iterator[str]:
    """python-docx's own `paragraphs` leaves out tables, content controls, text boxes and insertions."""
    for element in parent:
        if element.tag == _PARAGRAPH:
            boxes: list[Any] = []
            yield "".join(_characters(element, boxes))
            yield from _blocks(boxes)
        elif element.tag == _ROW:
            yield " | ".join(filter(str.strip, _blocks(element)))
        elif element.tag == _CELL:
            yield "\n".join(filter(str.strip, _blocks(element)))
        elif element.tag not in _UNSEEN:
            yield from _blocks(element)


def _characters(parent: Any, boxes: list[Any]) -> Iterator[str]:
    for element in parent:
        if element.tag in (_TEXT, _MATHS):
            yield element.text or ""
        elif element.tag in _CHARACTERS:
            yield _CHARACTERS[element.tag]
        elif element.tag == _BOX:
            boxes.append(element)
        elif element.tag not in _UNSEEN:
            yield from _characters(element, boxes)
