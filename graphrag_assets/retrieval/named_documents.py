"""The documents that a question names by id, file name or title."""

import re

import numpy as np
import polars as pl

from graphrag_assets.nlp.sentences import Span
from graphrag_assets.retrieval.derived import per_reader
from graphrag_assets.retrieval.reader import Reader

# No ordinary word has a digit, an underscore or an extension.
_IDENTIFIER = re.compile(r"(?<![\w./#-])(?=\S*[^\W\d])(?=[\w./#-]*(?:[\d_]|\.\w))[\w./#-]{3,}\w")
_KINDS = r"document|doc|file|page|guide|manual|report|article|memo|paper|policy|transcript|episode|chapter"
# A title is also the name of what it is about, so it takes a further word to mean the document.
_TITLE = re.compile(
    rf"\b(?:according to|laut) (?:the )?([^,?]{{3,120}})|\b(?:does|did|do) (?:the )?(.{{3,120}}?) say\b"
    rf"|\b(?:in|from|of) (?:the )?(.{{3,120}}? (?:{_KINDS}))\b"
    rf"|\b(?:in|from|{_KINDS}) [\"“„](.{{3,120}}?)[\"”“]",
    re.IGNORECASE,
)


def documents_named(text: str, reader: Reader) -> tuple[list[int], list[Span]]:
    """Their rows, and the words that name them."""
    candidates = {_key(match[0]): match.span() for match in _IDENTIFIER.finditer(text)}
    for match in _TITLE.finditer(text):
        title, span = match[match.lastindex or 0], match.span(match.lastindex or 0)
        candidates |= {_key(form): span for form in (title, re.sub(rf" (?:{_KINDS})$", "", title))}
    if not candidates:
        return [], []
    keys, rows = _names(reader)
    wanted = pl.Series(list(candidates)).hash().to_numpy()
    firsts, ends = np.searchsorted(keys, wanted), np.searchsorted(keys, wanted, "right")
    found = {span: rows[a:b] for span, a, b in zip(candidates.values(), firsts, ends, strict=True) if a < b}
    return [row for named in found.values() for row in named.tolist()], list(found)


def _key(name: str) -> str:
    return name.lower().strip(" \"“”„'.").removeprefix("the ")


@per_reader
def _names(reader: Reader) -> tuple[np.typing.NDArray[np.uint64], np.typing.NDArray[np.uint32]]:
    """The hashes of every name of a document, sorted, and their rows."""
    file = pl.col("path").str.extract(r"([^/]*)$")
    forms = (pl.col("id"), pl.col("title"), pl.col("path"), file, file.str.replace(r"\.\w+$", ""))
    documents = reader.documents.with_row_index("row")
    names = pl.concat(documents.select("row", name=form) for form in forms).drop_nulls()
    key = pl.col("name").str.to_lowercase().str.strip_chars(" \"“”„'.").str.strip_prefix("the ").hash()
    keyed = names.select("row", key=key).unique().sort("key", "row")
    return keyed["key"].to_numpy(), keyed["row"].to_numpy()
