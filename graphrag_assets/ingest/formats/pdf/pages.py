"""A PDF's pages as lines with their places, from PDFium's characters."""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import closing
from ctypes import c_double
from dataclasses import dataclass, field
from itertools import groupby
from pathlib import Path
from threading import Lock
from typing import Any, NamedTuple

import pypdfium2
from pypdfium2 import raw

from graphrag_assets.ingest import markup

_PDFIUM = Lock()  # It is not thread-safe.
_LIGATURE = re.compile("[\ufb00-\ufb06]")
_LIST_MARKER = re.compile(r"[^\w\s]|\(?\w{1,3}[.)]|\[\d+\]")
# Distances, as shares of the font's size.
_WORD_GAP, _COLUMN_GAP, _SAME_LINE, _RAISED, _LOWERED = 0.2, 0.8, 0.6, 0.2, -0.1
_SCRIPT_SIZE = 0.9


class Phrase(NamedTuple):
    """Words with no wide gap between them."""

    text: str
    left: float
    right: float


@dataclass(eq=False)
class Line:
    phrases: list[Phrase]
    baseline: float
    size: float
    unmapped: int = 0
    """How many of its characters the font gives no meaning for."""
    is_table: bool = False

    @property
    def text(self) -> str:
        return " ".join(phrase.text for phrase in self.phrases)


@dataclass
class Page:
    lines: list[Line] = field(default_factory=list)
    bottom: float = 0
    top: float = 1
    picture_share: float = 0
    is_damaged: bool = False
    is_scan: bool = False
    fields: list[tuple[float, str]] = field(default_factory=list)
    """Each filled form field's height on the page, and its name and value."""

    def is_in_margin(self, line: Line, share: float) -> bool:
        return min(line.baseline - self.bottom, self.top - line.baseline) < share * (self.top - self.bottom)


class _Character(NamedTuple):
    text: str
    left: float
    right: float
    baseline: float
    size: float
    follows_blank: bool
    is_unmapped: bool


def read_pages(location: Path) -> list[Page]:
    with _PDFIUM, location.open("rb") as stream, closing(pypdfium2.PdfDocument(stream)) as document:
        return [_page(document, number) for number in range(len(document))]


def _page(document: Any, number: int) -> Page:
    try:
        with closing(document[number]) as page, closing(page.get_textpage()) as text:
            left, bottom, right, top = page.get_bbox()
            share = _picture_area(page) / max((right - left) * (top - bottom), 1)
            if page.get_rotation() in (90, 270):  # Heights are measured across the lines of text.
                bottom, top = (-right, -left) if page.get_rotation() == 90 else (left, right)
            lines = [_line(_in_reading_order(characters)) for characters in _characters_by_line(text.raw)]
            # Letters that were turned into outlines are as good as a picture.
            is_drawn = not lines and raw.FPDFPage_CountObjects(page) > 50
            return Page(lines, bottom, top, 1 if is_drawn else share)
    except pypdfium2.PdfiumError:
        return Page(is_damaged=True)


def _picture_area(page: Any) -> float:
    area = 0.0
    for picture in page.get_objects([raw.FPDF_PAGEOBJ_IMAGE]):
        scale = 1.0
        while picture is not None:
            a, b, c, d, _, _ = picture.get_matrix().get()
            scale, picture = scale * abs(a * d - b * c), picture.container
        area += scale
    return area


def _characters_by_line(text: Any) -> Iterator[list[_Character]]:
    line: list[_Character] = []
    follows_blank = follows_break = False
    for index in range(raw.FPDFText_CountChars(text)):
        letter = chr(min(raw.FPDFText_GetUnicode(text, index), 0x10FFFF))
        if letter in "\r\n":
            follows_break = True
        elif letter.isspace():
            follows_blank = True
        else:
            ends_line = letter in "\x02\ufffe" and bool(raw.FPDFText_IsHyphen(text, index))
            character = _character(text, index, "-" if ends_line else letter, follows_blank)
            if follows_break and line:
                # PDFium also breaks the line at raised text.
                last, size = line[-1], max(line[-1].size, character.size)
                gap = character.left - last.right
                if abs(character.baseline - last.baseline) > _SAME_LINE * size or gap < -size:
                    yield line
                    line = []
                elif gap > _WORD_GAP * size:
                    character = character._replace(follows_blank=True)
            line.append(character)
            follows_blank, follows_break = False, ends_line
    if line:
        yield line


def _character(text: Any, index: int, letter: str, follows_blank: bool) -> _Character:
    """Measured along and across its own direction, so that a turned page reads like any other."""
    matrix, box, x, y = raw.FS_MATRIX(), raw.FS_RECTF(), c_double(), c_double()
    raw.FPDFText_GetMatrix(text, index, matrix)
    raw.FPDFText_GetLooseCharBox(text, index, box)
    raw.FPDFText_GetCharOrigin(text, index, x, y)
    angle = math.atan2(matrix.b, matrix.a)
    cos, sin = math.cos(angle), math.sin(angle)
    left, right = sorted((box.left * cos + box.bottom * sin, box.right * cos + box.top * sin))
    size = abs(raw.FPDFText_GetFontSize(text, index)) * math.hypot(matrix.c, matrix.d)
    is_unmapped = raw.FPDFText_HasUnicodeMapError(text, index) == 1
    return _Character(letter, left, right, y.value * cos - x.value * sin, size, follows_blank, is_unmapped)


def _in_reading_order(characters: Sequence[_Character]) -> list[_Character]:
    """PDFium leaves some right-to-left words in the order in which they are drawn."""
    words: list[list[_Character]] = []
    was_leftward = False
    for character in characters:
        is_leftward = unicodedata.bidirectional(character.text) in ("R", "AL")
        if character.follows_blank or not (is_leftward and was_leftward):
            words.append([])
        words[-1].append(character)
        was_leftward = is_leftward
    for word in words:
        if word[-1].left > word[0].left:
            first = word[0]
            word.reverse()
            word[0] = word[0]._replace(follows_blank=first.follows_blank)
            word[-1] = first._replace(follows_blank=False)
    return [character for word in words for character in word]


def _line(characters: Sequence[_Character]) -> Line:
    size, baseline = _main_type(characters)
    groups: list[list[_Character]] = []
    for character in characters:
        is_apart = not groups or _is_apart(groups[-1][-1], character, size)
        if is_apart and len(groups) == 1 and _LIST_MARKER.fullmatch("".join(c.text for c in groups[0])):
            groups[0].append(character._replace(follows_blank=True))
        elif is_apart:
            groups.append([character])
        else:
            groups[-1].append(character)
    phrases = [Phrase(_words(group), group[0].left, group[-1].right) for group in groups]
    return Line(phrases, baseline, size, sum(character.is_unmapped for character in characters))


def _is_apart(last: _Character, following: _Character, size: float) -> bool:
    """Justified text stretches most after punctuation."""
    return following.left - last.right > _COLUMN_GAP * size * (2 if last.text in ".,;:!?" else 1)


def _main_type(characters: Sequence[_Character]) -> tuple[float, float]:
    """The size and baseline that take the most ink."""
    ink: Counter[tuple[float, float]] = Counter()
    for character in characters:
        ink[round(character.size, 1), round(character.baseline, 1)] += round(character.size**3)
    return ink.most_common(1)[0][0]


def _words(characters: Sequence[_Character]) -> str:
    size, baseline = _main_type(characters)

    def mark_of(character: _Character) -> Any:
        if character.size > _SCRIPT_SIZE * size:
            return None
        rise = character.baseline - baseline
        return (
            markup.superscript
            if rise > _RAISED * size
            else markup.subscript
            if rise < _LOWERED * size
            else None
        )

    text = ""
    for mark, group in groupby(characters, mark_of):
        run = "".join(" " * character.follows_blank + character.text for character in group)
        # A footnote's own mark stands close before its first word.
        text += mark(text, run) + " " * (not text) if mark else run
    # PDFium gives a character beyond U+FFFF as two halves.
    text = text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    return _LIGATURE.sub(lambda ligature: unicodedata.normalize("NFKC", ligature[0]), " ".join(text.split()))
