"""One module per file format, each with a `read` function. Its library loads with its first file."""

from collections.abc import Callable, Iterable
from importlib import import_module

from graphrag_assets.ingest.input_file import Document, InputFile
from graphrag_assets.ingest.problems import Problem

Reader = Callable[[InputFile], Iterable[Document | Problem]]

FORMATS = {
    ".txt": "plain",
    ".text": "plain",
    ".md": "markdown",
    ".markdown": "markdown",
    ".csv": "delimited",
    ".tsv": "delimited",
    ".json": "json_records",
    ".jsonl": "json_records",
    ".ndjson": "json_records",
    ".parquet": "parquet",
    ".xlsx": "workbook",
    ".xlsm": "workbook",
    ".html": "html",
    ".htm": "html",
    ".xhtml": "html",
    ".pdf": "pdf",
    ".docx": "word",
}
STREAMED = {name for name, module in FORMATS.items() if module in ("delimited", "json_records", "parquet")}
"""These may be of any size. Their readers set a limit where they must hold something whole."""


def reader_for(extension: str) -> Reader:
    read: Reader = import_module(f"{__name__}.{FORMATS[extension]}").read
    return read
