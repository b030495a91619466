"""A PDF's text layer. A page's number stands for the line in what is reported."""

import logging
import re
import unicodedata
from collections.abc import Iterator

from pypdf import PageObject, PasswordType, PdfReader
from pypdf.errors import LimitReachedError, PyPdfError

from graphrag_assets.ingest import limits
from graphrag_assets.ingest.decoding import unix_lines
from graphrag_assets.ingest.input_file import Document, InputFile
from graphrag_assets.ingest.problems import Problem, Unreadable

# pypdf logs every flaw that it mends, without the file's name.
logging.getLogger("pypdf").setLevel(logging.CRITICAL)

_LIGATURE = re.compile("[\ufb00-\ufb06]")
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
        pages, gaps = [], []
        for number, page in enumerate(reader.pages, 1):
            try:
                if text := _text(page):
                    pages.append(text)
                elif page.images.keys():
                    gaps.append(
                        file.problem(
                            number, f"Page {number} is a picture with no text. Run OCR on it.", file.path
                        )
                    )
            except Exception:  # pypdf meets a damaged page with errors of every type.
                gaps.append(file.problem(number, f"Page {number} is damaged.", file.path))
        if not pages:
            raise Unreadable("The PDF has no text that can be read. If it is a scan, run OCR on it first.")
        properties = _properties(reader)
    title = properties.pop("title", "")
    yield file.whole("\n\n".join(pages), None if _NO_TITLE.fullmatch(title) else title, properties)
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


def _text(page: PageObject) -> str:
    text = unix_lines(page.extract_text()).strip()
    return _LIGATURE.sub(lambda ligature: unicodedata.normalize("NFKC", ligature[0]), text)


def _properties(reader: PdfReader) -> dict[str, str]:
    try:
        given = {
            name: getattr(reader.metadata, name, None) for name in ("title", "author", "subject", "keywords")
        }
    except PyPdfError:
        return {}
    return {
        name: text for name, value in given.items() if isinstance(value, str) and (text := value.strip(" \0"))
    }
