"""An EPUB book's chapters, in the order of its spine."""

from collections.abc import Iterator
from functools import cache

from graphrag_assets.ingest.archive import attribute, open_archive, properties, resolved
from graphrag_assets.ingest.decoding import decode
from graphrag_assets.ingest.formats.html import PageText, class_marks, parse
from graphrag_assets.ingest.input_file import Document, InputFile
from graphrag_assets.ingest.problems import Empty, Unreadable

_ENCRYPTION = "META-INF/encryption.xml"
_FIELDS = {"author": "creator", "keywords": "subject"}


def read(file: InputFile) -> Iterator[Document]:
    with open_archive(file) as archive:
        root = resolved(
            "", attribute(archive.xml("META-INF/container.xml").find(".//{*}rootfile"), "full-path")
        )
        book = archive.xml(root)
        items = {item.get("id"): item for item in book.iterfind("{*}manifest/{*}item")}
        # A book without DRM may still list its fonts here.
        ciphers = archive.xml(_ENCRYPTION).iter("{*}CipherReference") if _ENCRYPTION in archive else ()
        locked = {resolved("", cipher.get("URI")) for cipher in ciphers}

        @cache
        def sheet(part: str) -> dict[str, str]:
            return class_marks(archive.read(part).decode(errors="replace")) if part in archive else {}

        blocks = []
        for entry in dict.fromkeys(entry.get("idref") for entry in book.iterfind("{*}spine/{*}itemref")):
            part = resolved(root, items[entry].get("href"))
            if part in locked:
                raise Unreadable("The book is encrypted (DRM). Use a copy without it.")
            if "html" not in items[entry].get("media-type", "html"):
                file.discard(f"The page {part} is a picture, which is not read.")
                continue
            text, warning, _ = decode(archive.read(part))
            file.warn(warning)
            page = parse(text, is_xml=True)
            links = page.css('link[rel~="stylesheet"]')
            sheets = [sheet(resolved(part, link.attributes.get("href"))) for link in links]
            blocks += PageText(page, sheets).blocks(page.body) if page.body else []
        if not blocks:
            raise Empty("The book has no text.")
        given = {
            name: ", ".join(entry.text or "" for entry in book.iterfind(f"{{*}}metadata//{{*}}{tag}"))
            for name, tag in _FIELDS.items()
        }
        _, metadata = properties(given)
        if published := book.findtext("{*}metadata//{*}date"):
            metadata["published"] = published
        yield file.whole("\n\n".join(blocks), book.findtext("{*}metadata//{*}title"), metadata)
