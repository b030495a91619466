"""One module per file format, each with a `read` function. Its library loads with its first file."""

from graphrag_assets.ingest.scans import PICTURES, ocr_state
from graphrag_assets.settings import Settings

_EXTENSIONS = {
    "plain": ".txt .text",
    "markdown": ".md .markdown",
    "rst": ".rst",
    "notebook": ".ipynb",
    "html": ".html .htm .xhtml",
    "pdf": ".pdf",
    "word": ".docx .docm .dotx .dotm",
    "slides": ".pptx .pptm .ppsx .ppsm .potx",
    "office97": ".doc .ppt .pps",
    "opendocument": ".odt .ott .odp .otp",
    "rtf": ".rtf",
    "epub": ".epub",
    "delimited": ".csv .tsv",
    "json_records": ".json .jsonl .ndjson",
    "parquet": ".parquet",
    "workbook": ".xlsx .xlsm .xls .ods",
    "captions": ".vtt .srt",
    "mail": ".eml .msg .mbox",
}
FORMATS = {extension: module for module, names in _EXTENSIONS.items() for extension in names.split()}
STREAMED = {".csv", ".tsv", ".json", ".jsonl", ".ndjson", ".parquet", ".mbox"}
"""These may be of any size. Their readers set a limit where they must hold something whole."""


def readable_types(settings: Settings) -> dict[str, str]:
    """The module that reads each extension."""
    pictures = dict.fromkeys(PICTURES if ocr_state(settings) == "on" else (), "picture")
    return dict.fromkeys(settings.text_extensions, "plain") | FORMATS | pictures
