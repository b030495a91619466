"""A Word file's paragraphs, tables, drawings, notes, headers and footers, with tracked changes accepted."""

from collections.abc import Iterator
from typing import Any

from graphrag_assets.ingest import markup
from graphrag_assets.ingest.archive import open_archive, qn
from graphrag_assets.ingest.formats.word.body import Body
from graphrag_assets.ingest.formats.word.numbering import Numbering
from graphrag_assets.ingest.formats.word.styles import OFF, Styles, value
from graphrag_assets.ingest.input_file import Document, InputFile


def read(file: InputFile) -> Iterator[Document]:
    with open_archive(file) as archive:
        main, document = archive.main_part("document")

        def entries(kind: str) -> list[Any]:
            return [entry for part in archive.linked(main, kind) for entry in archive.xml(part)]

        styles = Styles(entries("styles"))
        body = Body(file, archive, styles, Numbering(entries("numbering"), styles))
        blocks = list(body.read(main, document))
        for part in archive.linked(main, "footnotes") + archive.linked(main, "endnotes"):
            blocks += body.notes(part, document)
        has_even_pages = any(
            entry.tag == qn("w:evenAndOddHeaders") and entry.get(qn("w:val")) not in OFF
            for entry in entries("settings")
        )

        def margin(kind: str) -> Iterator[str]:
            for link_id in dict.fromkeys(_shown_margins(document, kind, has_even_pages)):
                if link := archive.links(main).get(link_id):
                    yield from body.read(link.part, archive.xml(link.part), is_margin=True)

        text = markup.document_text(margin("header"), blocks, margin("footer"))
        if archive.linked(main, "aFChunk"):
            file.warn("holds an embedded document that was not read. Save it again in Word.")
        yield file.whole(text, *archive.office_properties())


def _shown_margins(document: Any, kind: str, has_even_pages: bool) -> Iterator[str]:
    """Word keeps a header for first or even pages after the user has turned it off."""
    for link in document.iter(qn(f"w:{kind}Reference")):
        has_first_page = value(link.getparent(), "w:titlePg") not in (None, *OFF)
        if {"first": has_first_page, "even": has_even_pages}.get(link.get(qn("w:type")), True):
            yield link.get(qn("r:id"))
