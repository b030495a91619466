"""A PDF as it looks. A page's number stands for the line in what is reported.

PDFium gives the glyphs and their places. pypdf gives the properties and the form fields. A page goes from
`text_layer.py` or `scanned_pages.py` through `layout.py` to `prose.py`.
"""

import logging
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from threading import Lock
from typing import Any

import pypdfium2
from pypdf import PasswordType, PdfReader
from pypdf.errors import LimitReachedError, PyPdfError
from rapidfuzz import fuzz

from graphrag_assets.ingest import limits
from graphrag_assets.ingest.formats.pdf.forms import entry, filled_fields, has_xfa_only
from graphrag_assets.ingest.formats.pdf.headings import Bookmark
from graphrag_assets.ingest.formats.pdf.legibility import CAPTIONED, SCAN, why_ocr
from graphrag_assets.ingest.formats.pdf.pages import Page
from graphrag_assets.ingest.formats.pdf.prose import laid_out_text
from graphrag_assets.ingest.formats.pdf.scanned_pages import scanned_page
from graphrag_assets.ingest.formats.pdf.text_layer import read_page
from graphrag_assets.ingest.input_file import Document, InputFile
from graphrag_assets.ingest.problems import ENCRYPTED, Empty, Problem, Unreadable
from graphrag_assets.ingest.scans import WHY_UNREAD, scale_for
from graphrag_assets.ingest.structure.dates import FILE_CREATED

# pypdf logs every flaw that it mends, without the file's name.
logging.getLogger("pypdf").setLevel(logging.CRITICAL)

# What printer drivers and PDF libraries put where the author gave no title.
_NO_TITLE = re.compile(
    r"\(?(untitled|anonymous|unknown)\)?|Microsoft \w+ - .*|.*\.(docx?|dvi|indd|pdf|tex)", re.I
)
_DRAWN_FORM = re.compile(rb"(/[^\s/()<>\[\]]+)\s+Do\b")
# Out of 100. A line that OCR finds is already in the text layer if it is so like a part of it.
_ALIKE = 80
# PDFium holds a page at some thirty times the size of its instructions, and aborts if memory runs out.
_MOST_PAGE_BYTES = 20 * limits.MB
_TOO_LARGE = f"unpacks to more than the limit of {_MOST_PAGE_BYTES // limits.MB} MB."
# Each use of a shared part takes as much memory as about so many bytes of instructions.
_FORM_BYTES = 100
_PDFIUM = Lock()  # It is not thread-safe.


def read(file: InputFile) -> Iterator[Document | Problem]:
    with file.location.open("rb") as stream:
        reader = PdfReader(stream)
        # A PDF that only forbids printing or editing opens with the empty password.
        if reader.is_encrypted and reader.decrypt("") == PasswordType.NOT_DECRYPTED:
            raise Unreadable(ENCRYPTED)
        properties = _properties(reader)
        pages, bookmarks = _pages(file, _unpacked_sizes(reader))
        for page, source in zip(pages, reader.pages, strict=False):
            try:
                page.fields = filled_fields(source)
                if not page.fault:
                    source.get_contents()  # PDFium shows a page that it cannot unpack as blank.
            except Exception:  # pypdf meets a damaged page with errors of every type.
                page.fault = "is damaged."
        if has_xfa_only(reader):
            file.warnings.append("is an XFA form, whose values were not read. Print it to a new PDF.")
    gaps = [
        file.problem(number, f"Page {number} " + page.fault, file.path)
        for number, page in enumerate(pages, 1)
        if page.fault
    ]
    if not any(page.fields or (page.phrases and not page.is_unread_scan) for page in pages):
        if gaps:
            raise Unreadable("The PDF has no text that can be read. " + gaps[0].reason)
        raise Empty("The PDF has no text.")
    title = properties.pop("title", "")
    text, metadata = laid_out_text(pages, bookmarks, file.warnings)
    yield file.whole(text, None if _NO_TITLE.fullmatch(title) else title, {**properties, **metadata})
    yield from gaps


def _pages(file: InputFile, sizes: Sequence[int]) -> tuple[list[Page], list[Bookmark]]:
    with _PDFIUM, file.location.open("rb") as stream, closing(pypdfium2.PdfDocument(stream)) as document:
        too_large = {number for number, size in enumerate(sizes) if size > _MOST_PAGE_BYTES}
        if sum(sizes) > limits.MAX_TEXT_BYTES:
            _check_text_size(document, too_large)
        pages = [
            Page(fault=_TOO_LARGE) if number in too_large else _page(file, document, number)
            for number in range(len(document))
        ]
        bookmarks = [
            Bookmark(number, mark.get_title(), mark.level + 1)
            for mark in document.get_toc()
            if (place := mark.get_dest()) and (number := place.get_index()) is not None
        ]
    return pages, bookmarks


def _page(file: InputFile, document: Any, number: int) -> Page:
    try:
        with closing(document[number]) as source:
            page = read_page(source)
            if not page.fault and (flaw := why_ocr(page, file.warnings)):
                page = _with_ocr(file, source, page, flaw, number + 1)
        page.label = document.get_page_label(number).strip()
    except pypdfium2.PdfiumError:
        return Page(fault="is damaged.")
    return page


def _with_ocr(file: InputFile, source: Any, page: Page, flaw: str, number: int) -> Page:
    if page.pixels > limits.MAX_PIXELS:
        scan = Page(fault=f"It has more pixels than OCR's limit of {limits.MAX_PIXELS:,}.")
    elif file.scans.can_read():
        with closing(source.render(scale=scale_for(*source.get_size()), grayscale=True)) as bitmap:
            scan = scanned_page(file, bitmap.to_numpy().reshape(bitmap.height, bitmap.width))
    else:
        scan = Page(fault=WHY_UNREAD[file.scans.state])
    if flaw == CAPTIONED:
        # Its own text is exact, so OCR only adds to it.
        own = " ".join(phrase.text for phrase in page.phrases)
        page.asides.append([one for one in scan.phrases if fuzz.partial_ratio(one.text, own) < _ALIKE])
        if scan.fault:
            file.warn("some pages are mostly a picture, whose text was not read. " + scan.fault)
    elif scan.phrases:
        return scan
    elif scan.fault or flaw != SCAN:
        page.fault = f"{flaw} " + (scan.fault or "OCR found no text on it.")
        page.is_unread_scan = flaw == SCAN
    else:
        file.discard(f"Page {number} is a picture in which OCR found no text.", number)
    return page


def _unpacked_sizes(reader: PdfReader) -> list[int]:
    """Of each page's drawing instructions. PDFium reads a shared part anew wherever it is drawn."""
    if len(reader.pages) > limits.MAX_PAGES:
        raise Unreadable(f"The PDF has more pages than the limit of {limits.MAX_PAGES:,}. Split it.")
    sizes: dict[int, int] = {}

    def size_of(stream: Any, resources: Any, depth: int) -> int:
        if depth > limits.MAX_NESTING:
            raise Unreadable(f"A page's parts nest deeper than the limit of {limits.MAX_NESTING} levels.")
        size = len(data := stream.get_data())
        for name, count in Counter(_DRAWN_FORM.findall(data) if b"Do" in data else ()).items():
            form = entry(entry(resources, "/XObject"), name.decode("latin-1"))
            if entry(form, "/Subtype") == "/Form":
                if id(form) not in sizes:
                    sizes[id(form)] = 0  # PDFium does not follow a part that draws itself.
                    sizes[id(form)] = _FORM_BYTES + size_of(
                        form, entry(form, "/Resources") or resources, depth + 1
                    )
                size += count * sizes[id(form)]
        return size

    found, total = [], 0
    for page in reader.pages:
        try:
            contents = page.get_contents()
            size = 0 if contents is None else size_of(contents, entry(page, "/Resources"), 0)
        except LimitReachedError:
            size = _MOST_PAGE_BYTES + 1
        except Unreadable:
            raise
        except Exception:  # Reported when the page is read.
            size = 0
        found.append(size)
        total += min(size, _MOST_PAGE_BYTES)
        limits.check_size(total, limits.MAX_MARKUP_BYTES, "The pages unpack to at least")
    return found


def _check_text_size(document: Any, skipped: set[int]) -> None:
    """Counting takes a fraction of the time that reading does."""
    count = 0
    for number in sorted(set(range(len(document))) - skipped):
        with suppress(pypdfium2.PdfiumError), closing(document[number]) as page:
            count += page.get_textpage().count_chars()
        limits.check_size(count, limits.MAX_TEXT_BYTES, "The document's text is at least")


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
