"""A PDF's text layer. A page's number stands for the line in what is reported.

PDFium gives the characters and their places. pypdf gives the properties and the form fields.
"""

import logging
import re
from collections.abc import Iterator
from contextlib import suppress

from pypdf import PasswordType, PdfReader
from pypdf.errors import LimitReachedError, PyPdfError

from graphrag_assets.ingest import limits
from graphrag_assets.ingest.formats.pdf.columns import with_tables
from graphrag_assets.ingest.formats.pdf.forms import filled_fields, has_xfa_only
from graphrag_assets.ingest.formats.pdf.legibility import drop_unreadable
from graphrag_assets.ingest.formats.pdf.pages import read_pages
from graphrag_assets.ingest.formats.pdf.prose import document_text
from graphrag_assets.ingest.formats.pdf.running_lines import drop_running_lines
from graphrag_assets.ingest.input_file import Document, InputFile
from graphrag_assets.ingest.problems import Empty, Problem, Unreadable
from graphrag_assets.ingest.structure.dates import FILE_CREATED

# pypdf logs every flaw that it mends, without the file's name.
logging.getLogger("pypdf").setLevel(logging.CRITICAL)

# What printer drivers and PDF libraries put where the author gave no title.
_NO_TITLE = re.compile(
    r"\(?(untitled|anonymous|unknown)\)?|Microsoft \w+ - .*|.*\.(docx?|dvi|indd|pdf|tex)", re.I
)


def read(file: InputFile) -> Iterator[Document | Problem]:
    with file.location.open("rb") as stream:
        reader = PdfReader(stream)
        # A PDF that only forbids printing or editing opens with the empty password.
        if reader.is_encrypted and reader.decrypt("") == PasswordType.NOT_DECRYPTED:
            raise Unreadable("The file is encrypted. Save a copy without the password.")
        _check_unpacked_size(reader)
        properties = _properties(reader)
        pages = read_pages(file.location)
        for page, source in zip(pages, reader.pages, strict=False):
            try:
                page.fields = filled_fields(source)
                source.get_contents()  # PDFium shows a page that it cannot unpack as blank.
            except Exception:  # pypdf meets a damaged page with errors of every type.
                page.is_damaged = True
        if has_xfa_only(reader):
            file.warnings.append("is an XFA form, whose values were not read. Print it to a new PDF.")
    gaps = [
        file.problem(number, f"Page {number} {fault}", file.path)
        for number, page in enumerate(pages, 1)
        if (fault := drop_unreadable(page, file.warnings))
    ]
    if not any(page.fields or (page.lines and not page.is_scan) for page in pages):
        # Without a gap, every page was read and is blank.
        raise (Unreadable if gaps else Empty)(
            "The PDF has no text that can be read. If it is a scan or is garbled, run OCR on it first."
        )
    for page in pages:
        page.lines = with_tables(page.lines, file.warnings)
    if running := drop_running_lines(pages):
        properties["running_headers"] = "\n".join(running)
    title = properties.pop("title", "")
    yield file.whole(document_text(pages), None if _NO_TITLE.fullmatch(title) else title, properties)
    yield from gaps


def _check_unpacked_size(reader: PdfReader) -> None:
    size = 0
    for page in reader.pages:
        try:
            contents = page.get_contents()
            size += 0 if contents is None else len(contents.get_data())
        except LimitReachedError:
            raise Unreadable("A page unpacks to more than the limit of 75 MB.") from None
        except Exception:  # Reported when the page is read.
            continue
        limits.check_size(size, limits.MAX_MARKUP_BYTES, "The pages unpack to at least")


def _properties(reader: PdfReader) -> dict[str, str]:
    try:
        given = {
            name: getattr(reader.metadata, name, None) for name in ("title", "author", "subject", "keywords")
        }
    except PyPdfError:
        return {}
    with suppress(PyPdfError, ValueError, TypeError):  # Many writers get the date's format wrong.
        if reader.metadata and (created := reader.metadata.creation_date):
            given[FILE_CREATED] = created.date().isoformat()
    return {
        name: text for name, value in given.items() if isinstance(value, str) and (text := value.strip(" \0"))
    }
