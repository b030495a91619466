"""Bytes to text: by a byte-order mark, as UTF-8, by the user's word, or by a guess that is reported.

A large file is decoded a block at a time, in the encoding that a sample of it shows.
"""

import codecs
import re
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

from graphrag_assets.errors import UsageError, fix
from graphrag_assets.ingest import limits
from graphrag_assets.ingest.problems import Unreadable

# UTF-32's little-endian mark begins with UTF-16's, so it comes first.
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32-le",
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
    codecs.BOM_UTF8: "utf-8",
}
_WESTERN = "cp1252"
# Rarer code pages would win more wrong guesses than right ones. --encoding reaches them.
_CODE_PAGES = (
    *("cp1250", "cp1251", "cp1252", "cp1253", "cp1254", "cp1255", "cp1256", "cp1257", "cp1258", "cp874"),
    *("gb18030", "big5hkscs", "cp932", "euc_jis_2004", "cp949", "koi8-u", "cp866", "iso8859-2", "mac-roman"),
)
# Without a mark, these can pass for UTF-8.
_DISGUISED = ("utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be", "iso2022_jp_2")
# A few accents give every code page a low confidence; a sentence of Czech or Turkish leads by 0.1.
_NEAR_TIE = 0.05
_SAMPLE_BYTES = 32_768
_CONTROLS = bytes([*range(9), *range(14, 27), *range(28, 32)])
_SIGNATURES = (b"%PDF-", b"PK\x03\x04", b"\x89PNG", b"\xff\xd8\xff", b"\x1f\x8b", b"\xd0\xcf\x11\xe0")
_BINARY = "The file is binary, not text. " + fix("If it is text in UTF-16, pass {encoding}.")

BLOCK_BYTES = 2**20


class Decoded(NamedTuple):
    text: str
    warning: str | None = None
    encoding: str | None = "utf-8"
    """None for UTF-8 that had to be mended."""


def check_encoding(name: str) -> None:
    try:
        "a".encode(name)
    except (LookupError, ValueError):
        raise UsageError(
            f"Unknown encoding {name!r}. "
            + fix("Give {encoding} a name such as utf-8, utf-16, cp1252 or shift_jis.")
        ) from None


def decode(raw: bytes, given: str | None = None, declared: str | None = None) -> Decoded:
    """The text, without its mark and with Unix line ends. `declared` is what the file says of itself."""
    text, warning, encoding = _decode(raw, given, declared)
    if _is_binary(text[:_SAMPLE_BYTES].encode(errors="replace")):
        raise Unreadable(_BINARY)
    return Decoded(unix_lines(text.lstrip("\ufeff")), warning, encoding)


def is_utf8(raw: bytes) -> bool:
    return _attempt(raw, "utf-8") is not None


def is_wide(head: bytes, given: str | None) -> bool:
    """Whether a file that begins so is read as UTF-16 or UTF-32."""
    encoding = _marked(head) or given or (_is_disguised(head) and _guess(head)) or "utf-8"
    return codecs.lookup(encoding).name.startswith(("utf-16", "utf-32"))


def unix_lines(text: str) -> str:
    # CR CR LF is what a Windows program writes when it translates line ends twice.
    return re.sub("\r\r\n|\r\n?", "\n", text) if "\r" in text else text


def _decode(raw: bytes, given: str | None, declared: str | None) -> Decoded:
    if raw.startswith(_SIGNATURES):
        raise Unreadable("The file is binary, not text. Check its extension.")
    marked = _marked(raw)
    if marked == "utf-8":
        text = _attempt(raw, marked)
        return mend_utf8(raw) if text is None else Decoded(text)
    if marked:
        return _as(raw, marked, f"The file is marked as {marked}, but is damaged or cut off")
    if given:
        return _as_given(raw, given)
    text = _attempt(raw, "utf-8")
    if text is not None and not _is_disguised(raw):
        return Decoded(text)
    guess = _guess(raw)
    if guess in _DISGUISED:
        return _guessed(raw, guess)
    if text is not None:
        return Decoded(text)
    if _is_mostly_utf8(raw):
        return mend_utf8(raw)
    if declared and (text := _attempt(raw, declared)):
        return Decoded(text, None, declared)
    if not guess:
        raise Unreadable(
            "The file is binary, or in no usual encoding. " + fix("Pass {encoding} to name its encoding.")
        )
    return _guessed(raw, guess)


def _is_disguised(raw: bytes) -> bool:
    return any(raw.find(sign, 0, _SAMPLE_BYTES) >= 0 for sign in (b"\0", b"\x1b$B"))


def _marked(raw: bytes) -> str | None:
    return next((name for mark, name in _MARKS.items() if raw.startswith(mark)), None)


def _as_given(raw: bytes, given: str) -> Decoded:
    # One flag serves a whole folder, and text in a code page is almost never valid UTF-8 by chance.
    is_code_page = not codecs.lookup(given).name.startswith("utf")
    if is_code_page and not raw.isascii() and (text := _attempt(raw, "utf-8")):
        return Decoded(text, f"valid UTF-8, so not read as {given}.")
    return _as(raw, given, f"The file is not {given}", " " + fix("Correct {encoding}."))


def _as(raw: bytes, encoding: str, fault: str, mend: str = "") -> Decoded:
    try:
        return Decoded(raw.decode(encoding, "surrogatepass"), None, encoding)
    except UnicodeDecodeError as error:
        line = raw[: error.start].decode(encoding, "replace").count("\n") + 1
        raise Unreadable(f"{fault} (line {line})." + mend) from None


def _attempt(raw: bytes, encoding: str) -> str | None:
    try:
        return raw.decode(encoding, "surrogatepass")
    except (ValueError, LookupError):
        return None


def _guessed(raw: bytes, encoding: str) -> Decoded:
    warning = f"read as {encoding}, a guess. " + fix("If that is wrong, pass {encoding}.")
    return Decoded(raw.decode(encoding, "surrogatepass"), warning, encoding)


def _guess(raw: bytes) -> str | None:
    """chardet's best that fits the whole file. None for a binary file."""
    import chardet

    # The evidence for a code page may begin after megabytes of ASCII.
    first = None if _is_disguised(raw) else re.search(rb"[\x80-\xff]", raw)
    start = max(0, first.start() - 1000) if first else 0
    ranking = chardet.detect_all(
        raw[start : start + _SAMPLE_BYTES],
        ignore_threshold=True,
        compat_names=False,
        include_encodings=(*_CODE_PAGES, *_DISGUISED),
    )
    ranking.sort(key=lambda found: -found["confidence"] - _NEAR_TIE * (found["encoding"] == _WESTERN))
    for encoding in filter(None, (found["encoding"] for found in ranking)):
        # Python's HKSCS codec maps some of Big5's punctuation otherwise than Windows does.
        for name in ("cp950", encoding) if encoding == "big5hkscs" else (encoding,):
            # Any bytes pass for UTF-16, but real text in it has a blank, a digit or a Latin letter.
            if (text := _attempt(raw, name)) and (name not in _DISGUISED or re.search("[ -~\n]", text)):
                return name
    return None


def _is_binary(sample: bytes) -> bool:
    controls = len(sample) - len(sample.translate(None, _CONTROLS))
    return controls > max(2, 0.05 * len(sample))


def _is_mostly_utf8(raw: bytes) -> bool:
    valid = raw.decode(errors="ignore")
    bad_bytes = len(raw) - len(valid.encode())
    good_characters = len(valid) - len(valid.encode("ascii", "ignore"))
    return good_characters >= 2 * bad_bytes


def mend_utf8(raw: bytes) -> Decoded:
    """UTF-8 with strays. A lone byte was most likely pasted from Western text; more are a cut character."""

    def mend(run: re.Match[str]) -> str:
        is_lone = len(run[0]) == 1 and run.end() < len(run.string)
        return run[0].encode(errors="surrogateescape").decode(_WESTERN, "replace") if is_lone else "\ufffd"

    text = re.sub("[\udc80-\udcff]+", mend, raw.decode(errors="surrogateescape"))
    return Decoded(
        text, f"UTF-8 with stray bytes, which were read as {_WESTERN} or replaced by U+FFFD.", None
    )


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
