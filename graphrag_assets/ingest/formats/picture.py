"""The text in a picture file, by OCR. Each picture of a TIFF file is a page."""

import warnings
from collections.abc import Iterator

import numpy as np
from PIL import Image, ImageOps

from graphrag_assets.ingest import limits
from graphrag_assets.ingest.formats.pdf.prose import laid_out_text
from graphrag_assets.ingest.formats.pdf.scanned_pages import ILLEGIBLE, scanned_page
from graphrag_assets.ingest.input_file import Document, InputFile
from graphrag_assets.ingest.problems import LeftOut, Problem, Unreadable
from graphrag_assets.ingest.scans import WHY_UNREAD, Picture, scale_for

# Our own limit takes its place.
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)

# Whatever a file's name says, Pillow would try any format, and start Ghostscript for one.
_FORMATS = ("PNG", "JPEG", "TIFF", "BMP", "GIF", "WEBP")
_TOO_LARGE = f"The picture has more pixels than the limit of {limits.MAX_PIXELS:,}. Scale it down."


def read(file: InputFile) -> Iterator[Document | Problem]:
    if not file.scans.can_read():
        raise LeftOut("This is a picture. " + WHY_UNREAD[file.scans.state])
    pages = [scanned_page(file, picture) for picture in _pictures(file)]
    faults = {number: page.fault for number, page in enumerate(pages, 1) if page.fault}
    if not any(page.phrases for page in pages):
        # A photograph or a logo is no failure.
        if not faults:
            raise LeftOut("OCR found no text in the picture.")
        fault = next(iter(faults.values()))
        raise (LeftOut if fault == ILLEGIBLE and len(pages) == 1 else Unreadable)(
            "This is a picture. " + fault
        )
    text, metadata = laid_out_text(pages, [], file.warnings)
    yield file.whole(text, None, metadata)
    for number, fault in faults.items():
        yield file.problem(number, f"Page {number} is a picture. " + fault, file.path)


def _pictures(file: InputFile) -> Iterator[Picture]:
    try:
        image = Image.open(file.location, formats=_FORMATS)
    except Image.DecompressionBombError:
        raise Unreadable(_TOO_LARGE) from None
    with image:
        count = getattr(image, "n_frames", 1) if image.format == "TIFF" else 1
        if count > limits.MAX_PAGES:
            raise Unreadable(f"The file has more pages than the limit of {limits.MAX_PAGES:,}. Split it.")
        for number in range(count):
            image.seek(number)
            if image.width * image.height > limits.MAX_PIXELS:
                raise Unreadable(_TOO_LARGE)
            yield _grey(image)


def _grey(image: Image.Image) -> Picture:
    # A fax has twice as many dots across as down.
    across, down = image.info.get("dpi", (1, 1))
    stretch = float(across) / float(down) if across and down else 1
    if image.has_transparency_data:
        grey, alpha = image.convert("LA").split()
        grey.paste(255, mask=ImageOps.invert(alpha))
    else:
        grey = (image.point(lambda value: value / 256) if image.mode.startswith("I;16") else image).convert(
            "L"
        )
    width, height = grey.width, grey.height * (stretch if 1 < stretch < 3 else 1)
    scale = min(1, scale_for(width, height))
    grey = grey.resize((max(1, round(width * scale)), max(1, round(height * scale))))
    return np.asarray(ImageOps.exif_transpose(grey))
