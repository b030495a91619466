"""How large and how deep a file may be. Each limit is well above real use."""

import math
import zipfile
from pathlib import Path

from graphrag_assets.ingest.problems import Unreadable

MB = 1_000_000
# Of one document's text, and of its metadata. A stage holds it whole, at up to 100 times its size.
MAX_TEXT_BYTES = 10 * MB
# A workbook is held whole, and a small one can repeat a long string in every cell.
MAX_WORKBOOK_CHARACTERS = 100 * MB
# A Parquet file can repeat one too. Real text shrinks to a tenth or so.
MAX_PARQUET_RATIO = 1000
# For what is read whole: a file that is not streamed, or one line of JSON.
MAX_FILE_BYTES = 1000 * MB
MAX_UNPACKED_BYTES = 1000 * MB
# A parsed page or Word file is a tree some twenty times the size of its markup.
MAX_MARKUP_BYTES = 100 * MB
# A line of a CSV file. A quote that is left open is followed this far, too.
MAX_ROW_BYTES = 100 * MB
# Of a sheet, which is read whole.
MAX_ROWS = 5_000_000
MAX_CELLS = 2_000_000
MAX_NESTING = 100
# A title is sent to the model with each of its document's text units.
MAX_TITLE_CHARACTERS = 300
# Parsing HTML takes time by the square of its depth, and old pages leave thousands of tags open.
MAX_OPEN_TAGS = 20_000
# Of a PDF or a TIFF file. All its pages are held, as phrases with their places.
MAX_PAGES = 10_000
# A newspaper's page has a tenth as many.
MAX_PAGE_CHARACTERS = 300_000
# Of one picture, which is unpacked whole. A4 at 1,200 dpi has 139 million.
MAX_PIXELS = 150_000_000

OLE_SIGNATURE = b"\xd0\xcf\x11\xe0"
"""Opens an Office 97 file, an Outlook message, and an encrypted Office file of any age."""


def check_size(size: int, limit: int, what: str = "The file is") -> None:
    if size > limit:
        raise Unreadable(
            f"{what} {math.ceil(size / MB):,} MB, over the limit of {limit / MB:,.0f} MB. Split it."
        )


def check_text(text: str, what: str = "text") -> None:
    # No character takes more than four bytes.
    if 4 * len(text) > MAX_TEXT_BYTES:
        size = len(text) if text.isascii() else len(text.encode(errors="replace"))
        check_size(size, MAX_TEXT_BYTES, f"The document's {what} is")


def check_workbook(characters: int) -> None:
    if characters > MAX_WORKBOOK_CHARACTERS:
        raise Unreadable(
            f"The workbook's cells hold more text than the limit of {MAX_WORKBOOK_CHARACTERS:,} characters. "
            "Split it, or save it as CSV."
        )


def check_rows(count: int) -> None:
    if count > MAX_ROWS:
        raise Unreadable(f"The table has more rows than the limit of {MAX_ROWS:,}. Split it.")


def check_cells(count: int) -> None:
    if count > MAX_CELLS:
        raise Unreadable(
            f"The file has more cells than the limit of {MAX_CELLS:,}. Split it, or save its tables as CSV."
        )


def check_office_archive(location: Path, markup_limit: int) -> None:
    """Refuse a zipped file from its directory alone; zipfile reads no more than that declares."""
    with location.open("rb") as stream:
        if stream.read(4) == OLE_SIGNATURE:
            raise Unreadable(
                "The file is encrypted, or in the Office 97 format. "
                f"Save it as {location.suffix.lower()} without a password."
            )
        with zipfile.ZipFile(stream) as archive:
            parts = archive.infolist()
    check_size(sum(part.file_size for part in parts), MAX_UNPACKED_BYTES, "The file unpacks to")
    markup = sum(part.file_size for part in parts if part.filename.endswith((".xml", ".rels")))
    check_size(markup, markup_limit, "The file's XML unpacks to")


def nests_too_deeply(value: object) -> bool:
    level = [value]
    for _ in range(MAX_NESTING):
        level = [
            child
            for parent in level
            if isinstance(parent, dict | list)
            for child in (parent.values() if isinstance(parent, dict) else parent)
            if isinstance(child, dict | list)
        ]
        if not level:
            return False
    return True
