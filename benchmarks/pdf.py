"""How fast a long PDF of text is read, and in how much memory: python -m benchmarks.pdf [--pages 50 500]"""

import argparse
import random
import resource
import sys
import tempfile
import time
from pathlib import Path

from pypdf import PdfWriter
from pypdf.generic import DecodedStreamObject, DictionaryObject, NameObject
from wordfreq import top_n_list

from graphrag_assets.ingest.formats import pdf
from graphrag_assets.ingest.input_file import InputFile
from graphrag_assets.settings import Settings

# A full page of a report: about 3,500 characters.
_LINES, _WORDS = 48, 12
_LEAST_PACE, _MOST_MIB = 30, 1024


def write(path: Path, pages: int) -> None:
    chance, writer = random.Random(0), PdfWriter()
    words = [word for word in top_n_list("en", 1000) if word.isascii() and word.isalpha()]
    names = {"/Type": "/Font", "/Subtype": "/Type1", "/BaseFont": "/Times-Roman"}
    font = DictionaryObject({NameObject(key): NameObject(value) for key, value in names.items()})
    for number in range(1, pages + 1):
        page = writer.add_blank_page(595, 842)
        fonts = DictionaryObject({NameObject("/F"): font})
        page[NameObject("/Resources")] = DictionaryObject({NameObject("/Font"): fonts})
        body = " ".join(f"({' '.join(chance.choices(words, k=_WORDS))}) '" for _ in range(_LINES))
        heading = f"/F 16 Tf 60 760 Td (On {' '.join(chance.choices(words, k=3))}) Tj"
        stream = DecodedStreamObject()
        stream.set_data(f"BT {heading} /F 11 Tf 14 TL T* {body} 230 -40 Td ({number}) Tj ET".encode())
        page.replace_contents(stream.flate_encode())
    writer.write(path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pages", type=int, nargs="+", default=[50, 500])
    for pages in parser.parse_args().pages:
        with tempfile.TemporaryDirectory() as folder:
            write(path := Path(folder, "report.pdf"), pages)
            began = time.process_time()
            (document,) = pdf.read(InputFile(path.name, path, Settings()))
            pace = pages / (time.process_time() - began)
        unit = 2**20 if sys.platform == "darwin" else 2**10
        mib = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / unit
        print(f"{pages} pages, {len(document.text):,} characters: {pace:.0f} a CPU second, {mib:.0f} MiB")
        if pace < _LEAST_PACE or mib > _MOST_MIB:
            sys.exit(f"The limits are {_LEAST_PACE} pages a CPU second and {_MOST_MIB:,} MiB.")


if __name__ == "__main__":
    main()
