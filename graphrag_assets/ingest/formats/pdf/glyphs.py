"""A page's glyphs as PDFium gives them, and the letters that they stand for."""

import math
import re
import unicodedata
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from ctypes import (
    PYFUNCTYPE,
    addressof,
    c_double,
    c_float,
    c_int,
    c_ubyte,
    c_uint,
    c_ulong,
    c_void_p,
    cast,
    create_string_buffer,
)
from dataclasses import dataclass
from itertools import groupby, pairwise
from typing import Any, NamedTuple

import regex
from pypdfium2 import raw

from graphrag_assets.ingest.formats.pdf.pages import UNREAD, WORD_GAP, turned
from graphrag_assets.ingest.symbol_fonts import as_drawn

RIGHT_TO_LEFT = regex.compile(r"[\p{Bidi_Class=R}\p{Bidi_Class=AL}]")

# In degrees. Text that is a little askew, as over a scan, counts as straight.
_TURN_STEP = 15
# A glyph that is this many times taller than its font's size has a font with a scale of its own.
_MISSIZED = 4
# The longest, such as a family or a region's flag, take about 30.
_EMOJI_BYTES = 256
_BOLD = re.compile(r"bold|black|heavy|demi|-medi\b|cmbx|sfbx|\.B\b", re.IGNORECASE)
_NO_LETTER = regex.compile(r"[\p{Cc}\p{Co}\ufffd-\uffff]")
# TeX draws an accent as a glyph of its own, over or under its letter.
_ACCENTS = dict(
    zip(
        "`´ˆ^˜~¯˘˙¨˚˝ˇ¸˛",
        "\u0300\u0301\u0302\u0302\u0303\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0327\u0328",
        strict=True,
    )
)
_KEPT_IN_ORDER = re.compile("ل[اأإآ]|الله")
# Of Unicode's classes of direction: Left, Right, Digit, Separator in a number, and Terminator such as `%`.
_DIRECTIONS = {"L": "L", "R": "R", "AL": "R", "EN": "D", "AN": "D", "CS": "S", "ES": "S", "ET": "T"}
_RIGHTWARD_RUN = re.compile(r"L(?:[^R]*L)?(?:[ S]?D)*|T?D(?:S?D)*T?|.")
_LEFTWARD_RUN = re.compile(r"R(?:[^L]*R)?|.")
_BACKWARD_BRACKETS = re.compile(r"[^(]*\).*\([^)]*")

# These run for every glyph. With plain addresses for pypdfium2's typed pointers, they take half the time.
_UNICODE = cast(raw.FPDFText_GetUnicode, PYFUNCTYPE(c_uint, c_void_p, c_int))
_IS_UNMAPPED = cast(raw.FPDFText_HasUnicodeMapError, PYFUNCTYPE(c_int, c_void_p, c_int))
_PIECE = cast(raw.FPDFText_GetTextObject, PYFUNCTYPE(c_void_p, c_void_p, c_int))
_BOX = cast(raw.FPDFText_GetLooseCharBox, PYFUNCTYPE(c_int, c_void_p, c_int, c_void_p))


@dataclass(slots=True)
class Glyph:
    text: str
    left: float
    right: float
    baseline: float
    size: float
    turn: int
    origin: float
    """Where the pen stood. The letters of a ligature share it."""
    is_bold: bool
    is_unmapped: bool
    follows_blank: bool
    opens_piece: bool
    """It is the first that its drawing instruction shows."""
    is_struck: bool = False


class _Font(NamedTuple):
    name: str
    size: float
    turn: int
    is_bold: bool


def glyphs_of(text: Any, pieces: Sequence[tuple[Any, Any]]) -> list[Glyph]:
    """In the order of drawing, without blanks. `pieces` are those of `Drawings`."""
    ends: dict[int, int] = {}
    glyphs: list[Glyph] = []
    missized: list[tuple[float, Glyph]] = []
    box, x, y = raw.FS_RECTF(), c_double(), c_double()
    handle, into_box = cast(text, c_void_p).value, addressof(box)
    follows_blank, last_piece, font = False, None, _Font("", 1, 0, False)
    for index in range(raw.FPDFText_CountChars(text)):
        code = _UNICODE(handle, index)
        letter = chr(code) if code < 0x110000 else UNREAD
        is_unmapped = letter != " " and _IS_UNMAPPED(handle, index) == 1
        if letter.isspace() and not (is_unmapped and letter < " "):
            # PDFium also breaks the line at raised text.
            follows_blank = follows_blank or letter not in "\r\n"
            continue
        piece = _PIECE(handle, index)
        if piece != last_piece:
            font = _font(text, index)
        _BOX(handle, index, into_box)
        # The pen's place is asked for only where it can matter, since each call takes time.
        if piece != last_piece or font.turn or not letter.isascii():
            raw.FPDFText_GetCharOrigin(text, index, x, y)
            origin = x.value
        else:
            origin = box.left
        left, right, baseline = box.left, box.right, y.value
        if font.turn:
            origin, baseline = turned(origin, baseline, font.turn)
            corners = [turned(a, b, font.turn)[0] for a in (left, right) for b in (box.bottom, box.top)]
            left, right = min(corners), max(corners)
        if not letter.isprintable() and _NO_LETTER.match(letter):
            letter = _sign(text, index, letter, font, baseline)
            is_unmapped = letter == UNREAD
            if letter.isspace():
                follows_blank = True
                continue
        elif is_unmapped and code > 0xFF:
            letter = UNREAD  # PDFium gives the glyph's number as if it were a character's.
        traits = font.is_bold, is_unmapped, follows_blank, piece != last_piece
        glyphs.append(Glyph(letter, left, right, baseline, font.size, font.turn, origin, *traits))
        if (scale := (box.top - box.bottom) / font.size) > _MISSIZED:
            missized.append((scale, glyphs[-1]))
        follows_blank, last_piece, ends[piece] = False, piece, len(glyphs)
    if 2 * len(missized) > len(glyphs):  # As with TeX's bitmap fonts. Tall letters fill 0.7 of an em.
        scale = sorted(scale for scale, _ in missized)[len(missized) * 3 // 4] / 0.7
        for _, glyph in missized:
            glyph.size = round(glyph.size * scale, 1)
    for place, glyph in sorted(_dropped(pieces, ends), key=lambda pair: pair[0])[::-1]:
        glyphs.insert(place, glyph)
    return _with_accents(glyphs)


def _dropped(pieces: Sequence[tuple[Any, Any]], ends: dict[int, int]) -> Iterator[tuple[int, Glyph]]:
    """Flags and other emoji, each with its place among the glyphs. `ends` is the place after each piece.

    PDFium gives no character for a piece whose replacement text (`ActualText`) lies beyond U+FFFF.
    """
    place, buffer, length, own = 0, (c_ubyte * _EMOJI_BYTES)(), c_ulong(), raw.FS_MATRIX()
    for piece, outer in pieces:
        if (address := addressof(piece.contents)) in ends:
            place = ends[address]
            continue
        for number in range(raw.FPDFPageObj_CountMarks(piece)):
            mark, buffer[0] = raw.FPDFPageObj_GetMark(piece, number), 0
            raw.FPDFPageObjMark_GetParamBlobValue(mark, b"ActualText", buffer, len(buffer), length)
            shown = bytes(buffer)[: length.value].decode("utf-16", "ignore") if buffer[0] == 0xFE else ""
            if max(shown, default="") > "\uffff":
                edges = [c_float() for _ in range(4)]
                raw.FPDFPageObj_GetBounds(piece, *edges)
                raw.FPDFPageObj_GetMatrix(piece, own)
                left, bottom, right, top = outer.on_rect(*(edge.value for edge in edges))
                baseline, size = outer.on_point(own.e, own.f)[1], max(round(top - bottom, 1), 0.1)
                yield place, Glyph(shown, left, right, baseline, size, 0, left, False, False, True, True)
                break


def _font(text: Any, index: int) -> _Font:
    matrix, buffer = raw.FS_MATRIX(), create_string_buffer(128)
    raw.FPDFText_GetMatrix(text, index, matrix)
    raw.FPDFText_GetFontInfo(text, index, buffer, len(buffer), None)
    name, size = buffer.value.decode("latin-1"), raw.FPDFText_GetFontSize(text, index)
    angle = math.degrees(math.atan2(matrix.b, matrix.a)) + 180 * (size < 0)
    height = abs(size * (matrix.a * matrix.d - matrix.b * matrix.c)) / (math.hypot(matrix.a, matrix.b) or 1)
    turn = round(angle / _TURN_STEP) * _TURN_STEP % 360
    return _Font(name.lower(), max(round(height, 1), 0.1), turn, bool(_BOLD.search(name)))


def _sign(text: Any, index: int, letter: str, font: _Font, baseline: float) -> str:
    """What a glyph without a letter shows. A flat stroke at half a letter's height is a minus sign."""
    if raw.FPDFText_IsHyphen(text, index):
        return "-"
    for name in ("symbol", "wingdings"):  # Word gives their signs as private characters.
        if name in font.name and (sign := as_drawn(letter, name, only_private=True)) not in (letter, UNREAD):
            return sign
    left, right, bottom, top = (c_double() for _ in range(4))
    raw.FPDFText_GetCharBox(text, index, left, right, bottom, top)
    x0, y0 = turned(left.value, bottom.value, font.turn)
    x1, y1 = turned(right.value, top.value, font.turn)
    width, height, rise = abs(x1 - x0), abs(y1 - y0), (y0 + y1) / 2 - baseline
    is_flat = 0 < 5 * height < width < 0.9 * font.size
    return "−" if is_flat and 0.15 < rise / font.size < 0.45 else UNREAD


def _with_accents(glyphs: list[Glyph]) -> list[Glyph]:
    for place in [place for place, glyph in enumerate(glyphs) if glyph.text in _ACCENTS]:
        accent = glyphs[place]
        middle = (accent.left + accent.right) / 2
        for other in (place + 1, place - 1):
            base = glyphs[other] if 0 <= other < len(glyphs) else accent
            is_level = abs(base.baseline - accent.baseline) < base.size / 2
            if is_level and base.text.isalpha() and base.left < middle < base.right:
                letter = base.text.replace("ı", "i")
                base.text = unicodedata.normalize("NFC", letter + _ACCENTS[accent.text])
                accent.text = ""
                # PDFium may take the step to or from the accent for a blank.
                for last, glyph in pairwise(g for g in glyphs[max(place - 1, 0) : place + 3] if g.text):
                    glyph.follows_blank = abs(glyph.left - last.right) > WORD_GAP * glyph.size
                break
    return [glyph for glyph in glyphs if glyph.text]


def as_shown(run: Sequence[Glyph]) -> list[Glyph]:
    """A line with Arabic or Hebrew in it, from left to right, with each ligature as one glyph."""
    marks = [glyph for glyph in run if unicodedata.combining(glyph.text[0])]
    letters = [glyph for glyph in run if not unicodedata.combining(glyph.text[0])]
    shown = []
    for _, (first, *rest) in groupby(letters, lambda glyph: glyph.origin):
        for other in rest:
            first.text += other.text
            first.left, first.right = min(first.left, other.left), max(first.right, other.right)
        # PDFium reverses a ligature's letters with the line, unless the font gave it as one character.
        if RIGHT_TO_LEFT.search(first.text) and not _KEPT_IN_ORDER.fullmatch(first.text):
            first.text = first.text[::-1]
        shown.append(first)
    shown.sort(key=lambda glyph: glyph.left + glyph.right)
    for mark in marks if shown else ():
        place = bisect_left(shown, (mark.left + mark.right) / 2, key=lambda glyph: glyph.right)
        shown[min(place, len(shown) - 1)].text += mark.text
    return shown or marks


def as_read(shown: Sequence[Glyph]) -> list[Glyph]:
    """From the order in which they are shown. Numbers and Latin words still run from the left."""
    spaced: list[Glyph | None] = [shown[0]]
    for last, glyph in pairwise(shown):
        # The blank beside a Latin word is often drawn at its other end.
        pair = last.text + glyph.text
        is_mixed = (
            pair.isalpha() and last.text.isascii() != glyph.text.isascii() and RIGHT_TO_LEFT.search(pair)
        )
        spaced += [None, glyph] if is_mixed or glyph.left - last.right > WORD_GAP * glyph.size else [glyph]
    kinds = "".join(
        _DIRECTIONS.get(unicodedata.bidirectional(glyph.text[0]), "N") if glyph else " " for glyph in spaced
    )

    def leftward(start: int, end: int) -> Iterator[int]:
        for run in reversed(list(_RIGHTWARD_RUN.finditer(kinds, start, end))):
            yield from range(*run.span())

    # Arabic sentences hold Latin names more often than the reverse.
    is_leftward = 2 * kinds.count("R") >= kinds.count("L")
    spans = [(0, len(kinds))] if is_leftward else [run.span() for run in _LEFTWARD_RUN.finditer(kinds)]
    read, follows_blank = [], False
    for place in (place for span in spans for place in leftward(*span)):
        if found := spaced[place]:
            found.follows_blank = follows_blank
            read.append(found)
        follows_blank = not found
    # Writers differ on whether a bracket is named for its shape or for its meaning.
    if _BACKWARD_BRACKETS.fullmatch("".join(glyph.text for glyph in read)):
        for glyph in read:
            glyph.text = {"(": ")", ")": "("}.get(glyph.text, glyph.text)
    return read
