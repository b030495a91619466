"""One module per file format, each with a `read` function. Its library loads with its first file."""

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
