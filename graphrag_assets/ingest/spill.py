"""Documents wait in a temporary file. Only narrow rows, which say where each one is, stay in memory."""

import hashlib
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO

import polars as pl

from graphrag_assets.errors import GraphRAGError
from graphrag_assets.store.files import is_disk_full

NARROW = pl.Schema(
    {
        "id": pl.String,
        "path": pl.String,
        "size": pl.Int64,  # Of the text, in bytes.
        "text_hash": pl.Binary,
        "hash": pl.Binary,  # Of the title, the metadata and the text.
        "offset": pl.Int64,  # In the spill file. Null for a document that is not there.
        "length": pl.Int64,
    }
)
PLACE = ("offset", "length")
NOWHERE = [pl.lit(None, pl.Int64).alias(name) for name in PLACE]
# Polars keeps a value of up to this length inline.
_HASH_BYTES = 12


def packed(title: str | None, metadata: str, text: str) -> tuple[bytes, int, bytes, bytes]:
    """A document's bytes, with its `size`, `text_hash` and `hash`."""
    # Neither a title nor JSON holds a control character. The first release left some titles null.
    head, body = "\0".join(("\1" if title is None else title, metadata, "")).encode(), text.encode()
    text_hash = hashlib.sha256(body).digest()[:_HASH_BYTES]
    return head + body, len(body), text_hash, hashlib.sha256(head + text_hash).digest()[:_HASH_BYTES]


class Spill:
    def __init__(self, file: IO[bytes]) -> None:
        self.file = file

    def add(self, data: bytes) -> int:
        """Gives the offset."""
        offset = self.file.tell()
        self.file.write(data)
        return offset

    def text(self, offset: int, length: int) -> str:
        self.file.flush()
        return os.pread(self.file.fileno(), length, offset).decode()

    def read(self, offset: int, length: int) -> tuple[str, str, str]:
        """The metadata, the title and the text."""
        title, metadata, text = self.text(offset, length).split("\0", 2)
        return metadata, title, text

    def load(self, rows: pl.DataFrame) -> pl.DataFrame:
        """Narrow rows as rows of `documents`, without their facts."""
        contents = [self.read(*place) for place in rows.select(PLACE).iter_rows()]
        wide = pl.DataFrame(contents, dict.fromkeys(("metadata", "title", "text"), pl.String), orient="row")
        return wide.select(
            rows["id"], "title", "text", "metadata", rows["path"], facts=pl.lit(None, pl.String)
        )


@contextmanager
def open_spill() -> Iterator[Spill]:
    """The file has no name, so that a killed run leaves none of the user's text behind."""
    try:
        with tempfile.TemporaryFile() as file:
            yield Spill(file)
    except OSError as error:
        if not is_disk_full(error):
            raise
        raise GraphRAGError(
            f"{tempfile.gettempdir()} is full. New documents wait there while the source is read. "
            "Free some space, or set TMPDIR to a folder with room for the source's text."
        ) from None
