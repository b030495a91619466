"""A Jupyter notebook, as Markdown: its text, its code, and what the code printed. Nothing is run."""

import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from selectolax.lexbor import LexborHTMLParser

from graphrag_assets.ingest import limits, markup
from graphrag_assets.ingest.formats.markdown import as_document
from graphrag_assets.ingest.input_file import Document, InputFile
from graphrag_assets.ingest.problems import Empty, Unreadable
from graphrag_assets.nlp.noise import without_base64

MAX_OUTPUT_CHARACTERS = 4000
"""Of one cell. More is a log or a dump of data, of which the start and the end say enough."""
_MOST_HTML_CHARACTERS = 100_000
"""A larger output is a chart or a widget with its script."""
_DATA_ADDRESS = re.compile(r"data:[\w/+.=;-]{0,80};base64,[A-Za-z0-9+/=]*+(?:\n[A-Za-z0-9+/=]{60,}+)*+")
_TERMINAL_CODE = re.compile(r"\x1b\[[\d;?]*[A-Za-z]|\x08")
# What Python prints for a picture or a widget, such as <Figure size 640x480 with 1 Axes>
_PLACEHOLDER = re.compile(r"\[?<(?:Figure size |IPython\.|[\w.]+ (?:object )?at 0x)[^<>]*>\]?")


def read(file: InputFile) -> Iterator[Document]:
    too_deep = Unreadable(f"The file nests deeper than the limit of {limits.MAX_NESTING} levels.")
    try:
        notebook = json.loads(file.text(limit=limits.MAX_MARKUP_BYTES))
    except RecursionError:
        raise too_deep from None
    if limits.nests_too_deeply(notebook):
        raise too_deep
    if not isinstance(notebook, dict) or not notebook.keys() & {"cells", "worksheets"}:
        raise Unreadable("The file is JSON, but not a notebook: it has no `cells`.")
    # Format 3 has its cells in worksheets.
    cells = [cell for sheet in notebook.get("worksheets") or [notebook] for cell in sheet.get("cells", ())]
    blocks = (block for number, cell in enumerate(cells, 1) for block in _blocks(cell, number, file))
    if not (text := "\n\n".join(filter(str.strip, blocks))):
        raise Empty("The notebook has no text.")
    limits.check_text(text)
    document, about = as_document(file, text), notebook.get("metadata") or {}
    authors = about.get("authors") or []
    names = [one.get("name") if isinstance(one, dict) else one for one in _listed(authors)]
    metadata = {"authors": names, **document.metadata} if names else document.metadata
    title = about.get("title")
    yield replace(
        document, title=title if title and isinstance(title, str) else document.title, metadata=metadata
    )


def _blocks(cell: Mapping[str, Any], number: int, file: InputFile) -> Iterator[str]:
    source = _text(cell.get("source") or cell.get("input"))
    if cell.get("cell_type") == "heading":
        yield markup.heading(cell.get("level", 1), source)
    elif cell.get("cell_type") != "code":
        yield source
    elif source:
        yield markup.fenced(source)
    printed = "\n".join(filter(None, map(_output, cell.get("outputs") or ())))
    if len(printed) > MAX_OUTPUT_CHARACTERS:
        half = MAX_OUTPUT_CHARACTERS // 2
        # Half a line could show half a number.
        start, end = re.sub(r"\n.*\Z", "", printed[:half]), re.sub(r"\A.*\n", "", printed[-half:])
        extra = len(printed) - len(start) - len(end)
        printed = f"{start}\n[{extra:,} characters left out]\n{end}"
        file.discard(f"The middle of this cell's output is left out: {extra:,} characters.", number)
    if printed:
        yield f"Output:\n{markup.fenced(printed)}"


def _output(output: Mapping[str, Any]) -> str:
    if "ename" in output:
        return _text(f"{output['ename']}: {output.get('evalue', '')}")
    data = output.get("data") or {}
    text = _text(data.get("text/markdown") or data.get("text/plain") or output.get("text"))
    if text and not _PLACEHOLDER.fullmatch(text):
        return text
    if not 0 < len(html := _text(data.get("text/html"))) <= _MOST_HTML_CHARACTERS:
        return _text(data.get("text/latex"))
    page = LexborHTMLParser(html)
    page.strip_tags(["script", "style"])
    return " ".join(page.text(separator=" ").split())


def _text(value: str | list[str] | None) -> str:
    """As a terminal would show it, where a progress bar overwrites its line. Pictures are left out."""
    text = _TERMINAL_CODE.sub("", "".join(value or ""))
    text = "\n".join(line.rstrip("\r").rpartition("\r")[2] for line in text.split("\n"))
    return without_base64(_DATA_ADDRESS.sub("", text)).strip("\n").rstrip()


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]
