"""What a PDF's page draws besides text: straight lines, and pictures."""

from collections.abc import Iterator
from ctypes import c_float, c_int, c_uint
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

from pypdfium2 import PdfMatrix, raw

from graphrag_assets.ingest.formats.pdf.pages import Rule, turned

Point = tuple[float, float]

# In points. A thicker stroke or shape is a bar, and no line.
_THICKEST = 3
# In points. Pieces of one line are no further out of true, and no further apart.
_SLACK = 1.5
# A page with more shapes, or a shape with more corners, is a map or a chart.
_MOST_SHAPES, _MOST_CORNERS = 30_000, 5_000
# So many of a page's shapes, pictures and pieces of text are looked at.
_MOST_OBJECTS = 100_000


@dataclass
class Drawings:
    strokes: list[tuple[Point, Point]] = field(default_factory=list)
    shapes: int = 0
    picture_area: float = 0
    pixels: int = 0
    """Of the largest picture."""
    pieces: list[tuple[Any, Any]] = field(default_factory=list)
    """The instructions that show text, in the order of drawing, each with the matrix of its surroundings."""

    def rules(self, turn: int) -> tuple[list[Rule], list[Rule]]:
        """The lines along text of that direction, and those across it. Each list is sorted."""
        along, across = [], []
        for start, end in self.strokes:
            (x0, y0), (x1, y1) = turned(*start, turn), turned(*end, turn)
            if abs(y1 - y0) < min(_SLACK, abs(x1 - x0)):
                along.append(Rule((y0 + y1) / 2, min(x0, x1), max(x0, x1)))
            elif abs(x1 - x0) < _SLACK:
                across.append(Rule((x0 + x1) / 2, min(y0, y1), max(y0, y1)))
        return _merged(along), _merged(across)


def drawings_of(page: Any) -> Drawings:
    found = Drawings(strokes=list(_strike_annotations(page)))
    count, matrix = min(raw.FPDFPage_CountObjects(page), _MOST_OBJECTS), PdfMatrix()
    pending = [(raw.FPDFPage_GetObject(page, index), matrix) for index in range(count)]
    own, width, height = raw.FS_MATRIX(), c_uint(), c_uint()
    while pending:
        item, outer = pending.pop()
        kind = raw.FPDFPageObj_GetType(item)
        found.shapes += kind == raw.FPDF_PAGEOBJ_PATH
        if kind == raw.FPDF_PAGEOBJ_TEXT:
            found.pieces.append((item, outer))
            continue
        if kind == raw.FPDF_PAGEOBJ_PATH and found.shapes > _MOST_SHAPES:
            continue
        raw.FPDFPageObj_GetMatrix(item, own)
        matrix = PdfMatrix.from_raw(own).multiply(outer)
        if kind == raw.FPDF_PAGEOBJ_PATH:
            found.strokes += _strokes(item, matrix)
        elif kind == raw.FPDF_PAGEOBJ_FORM:
            count = min(raw.FPDFFormObj_CountObjects(item), _MOST_OBJECTS)
            pending += [(raw.FPDFFormObj_GetObject(item, index), matrix) for index in range(count)]
        elif kind == raw.FPDF_PAGEOBJ_IMAGE:
            found.picture_area += abs(matrix.a * matrix.d - matrix.b * matrix.c)
            raw.FPDFImageObj_GetImagePixelSize(item, width, height)
            found.pixels = max(found.pixels, width.value * height.value)
    found.pieces.reverse()
    return found


def _strokes(path: Any, matrix: Any) -> Iterator[tuple[Point, Point]]:
    fill, is_stroked, x, y = c_int(), c_int(), c_float(), c_float()
    raw.FPDFPath_GetDrawMode(path, fill, is_stroked)
    if (count := raw.FPDFPath_CountSegments(path)) > _MOST_CORNERS:
        return
    raw.FPDFPageObj_GetStrokeWidth(path, x)
    if is_stroked.value and x.value * abs(matrix.a * matrix.d - matrix.b * matrix.c) ** 0.5 > _THICKEST:
        return
    outlines: list[list[Point]] = []
    for index in range(count):
        segment = raw.FPDFPath_GetPathSegment(path, index)
        kind = raw.FPDFPathSegment_GetType(segment)
        if kind == raw.FPDF_SEGMENT_BEZIERTO and not is_stroked.value:
            return
        if kind != raw.FPDF_SEGMENT_LINETO or not outlines:
            outlines.append([])
        raw.FPDFPathSegment_GetPoint(segment, x, y)
        outlines[-1].append(matrix.on_point(x.value, y.value))
    for points in outlines:
        if is_stroked.value:
            yield from pairwise(points)
        elif fill.value:
            xs, ys = zip(*points, strict=True)
            width, height = max(xs) - min(xs), max(ys) - min(ys)
            if height <= min(_THICKEST, width):
                yield (min(xs), min(ys) + height / 2), (max(xs), min(ys) + height / 2)
            elif width <= _THICKEST:
                yield (min(xs) + width / 2, min(ys)), (min(xs) + width / 2, max(ys))


def _strike_annotations(page: Any) -> Iterator[tuple[Point, Point]]:
    """A reviewer's strike is a note on the page, which a viewer draws through the middle of its boxes."""
    box = raw.FS_QUADPOINTSF()
    for index in range(raw.FPDFPage_GetAnnotCount(page)):
        note = raw.FPDFPage_GetAnnot(page, index)
        if raw.FPDFAnnot_GetSubtype(note) == raw.FPDF_ANNOT_STRIKEOUT:
            for number in range(raw.FPDFAnnot_CountAttachmentPoints(note)):
                raw.FPDFAnnot_GetAttachmentPoints(note, number, box)
                xs, height = (box.x1, box.x2, box.x3, box.x4), (box.y1 + box.y2 + box.y3 + box.y4) / 4
                yield (min(xs), height), (max(xs), height)
        raw.FPDFPage_CloseAnnot(note)


def _merged(pieces: list[Rule]) -> list[Rule]:
    """A table's line is often drawn cell by cell."""
    levels: list[list[Rule]] = []
    for piece in sorted(pieces):
        if not levels or piece.at - levels[-1][0].at > _SLACK:
            levels.append([])
        levels[-1].append(piece)
    rules: list[Rule] = []
    for level in levels:
        at = level[len(level) // 2].at
        for _, start, end in sorted(level, key=lambda piece: piece.start):
            if rules and rules[-1].at == at and start <= rules[-1].end + _SLACK:
                rules[-1] = rules[-1]._replace(end=max(end, rules[-1].end))
            else:
                rules.append(Rule(at, start, end))
    return [rule for rule in rules if rule.end - rule.start > _THICKEST]
