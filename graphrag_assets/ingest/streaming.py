"""A large text file's lines, a block at a time. Its encoding is chosen by the usual rules, from a sample."""

import codecs
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from graphrag_assets.errors import fix
from graphrag_assets.ingest import limits
from graphrag_assets.ingest.decoding import decode, is_utf8, is_wide, mend_utf8, unix_lines
from graphrag_assets.ingest.problems import Unreadable

BLOCK_BYTES = 2**20


class TextStream:
    """It can be read more than once."""

    def __init__(self, location: Path, given: str | None, longest_line: int) -> None:
        self._location, self._longest_line = location, longest_line
        with location.open("rb") as stream:
            head = stream.read(BLOCK_BYTES)
        self._is_wide = is_wide(head, given)
        _, self.warning, self._encoding = decode(head if self._is_wide else self._sample(), given)

    def __iter__(self) -> Iterator[str]:
        """The same lines as splitting the whole text at each line end would give."""
        rest, is_start = "", True
        for block in self._decoded():
            text = rest + block
            if is_start:
                text = text.lstrip("\ufeff")
                is_start = not text
            # The line feed that belongs to a carriage return may be in the next block.
            settled = text.rstrip("\r")
            *lines, last = unix_lines(settled).split("\n")
            yield from lines
            rest = last + text[len(settled) :]
            self._check_line(len(rest))
        yield from unix_lines(rest).split("\n")

    def _sample(self) -> bytes:
        """The first block, the first with more than ASCII, and the first that is not UTF-8."""
        chosen: list[bytes] = []
        for block in self._blocks():
            if not is_utf8(block):
                return b"".join([*chosen, block])
            if not chosen or (chosen[-1].isascii() and not block.isascii()):
                chosen.append(block)
        return b"".join(chosen)

    def _decoded(self) -> Iterator[str]:
        if not self._encoding:
            yield from (mend_utf8(block).text for block in self._blocks())
            return
        decoder, line = codecs.getincrementaldecoder(self._encoding)("surrogatepass"), 1
        try:
            for block in self._blocks():
                yield (text := decoder.decode(block))
                line += text.count("\n")
            yield decoder.decode(b"", final=True)
        except UnicodeDecodeError as error:
            line += error.object[: error.start].decode(self._encoding, "replace").count("\n")
            raise Unreadable(
                f"The file begins as {self._encoding}, but line {line} is not. "
                + fix("Mend it, or pass {encoding}.")
            ) from None

    def _blocks(self) -> Iterator[bytes]:
        """Each ends with a line, so that it cuts no character of UTF-8 or of a code page."""
        waiting = bytearray()
        with self._location.open("rb") as stream:
            for block in iter(partial(stream.read, BLOCK_BYTES), b""):
                if end := len(block) if self._is_wide else max(block.rfind(b"\n"), block.rfind(b"\r")) + 1:
                    yield bytes(waiting) + block[:end]
                    waiting.clear()
                waiting += block[end:]
                self._check_line(len(waiting))
        yield bytes(waiting)

    def _check_line(self, size: int) -> None:
        limits.check_size(size, self._longest_line, "A line of the file is at least")
