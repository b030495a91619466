"""A .docx file's paragraphs, tables, text boxes and notes, with tracked changes accepted."""

from collections.abc import Iterator
from typing import Any

import docx
from docx.opc.constants import RELATIONSHIP_TYPE
from docx.oxml.parser import parse_xml

from graphrag_assets.ingest import limits
from graphrag_assets.ingest.formats.word.body import Body
from graphrag_assets.ingest.formats.word.numbering import Numbering
from graphrag_assets.ingest.formats.word.styles import Styles
from graphrag_assets.ingest.input_file import Document, InputFile
from graphrag_assets.ingest.problems import Empty
from graphrag_assets.ingest.strict_office import as_transitional
from graphrag_assets.ingest.structure.dates import FILE_CREATED

# Every file that python-docx makes has the date of its template.
_TEMPLATE_CREATED = "2013-12-23T23:15"


def read(file: InputFile) -> Iterator[Document]:
    limits.check_office_archive(file.location, limits.MAX_MARKUP_BYTES)
    with file.location.open("rb") as stream:
        document = docx.Document(as_transitional(stream))

    def entries(*kinds: str) -> list[Any]:
        links = [link for kind in kinds for link in document.part.rels.values() if link.reltype == kind]
        return [entry for link in links for entry in parse_xml(link.target_part.blob)]

    styles = Styles(entries(RELATIONSHIP_TYPE.STYLES))
    body = Body(styles, Numbering(entries(RELATIONSHIP_TYPE.NUMBERING), styles))
    notes = entries(RELATIONSHIP_TYPE.FOOTNOTES, RELATIONSHIP_TYPE.ENDNOTES)
    text = "\n\n".join([*body.blocks(document.element), *body.notes(notes, document.element)])
    if not text:
        raise Empty("The document has no text.")
    if any(link.reltype == RELATIONSHIP_TYPE.A_F_CHUNK for link in document.part.rels.values()):
        file.warnings.append("holds an embedded document that was not read. Save it again in Word.")
    core = document.core_properties
    # python-docx makes up these two for a file that has no properties.
    if (core.title, core.last_modified_by) == ("Word Document", "python-docx"):
        yield file.whole(text)
    else:
        properties = {
            name: value for name in ("author", "subject", "keywords") if (value := getattr(core, name))
        }
        if core.created and not core.created.isoformat().startswith(_TEMPLATE_CREATED):
            properties[FILE_CREATED] = core.created.date().isoformat()
        yield file.whole(text, core.title, properties)
