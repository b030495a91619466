"""What OCR found in a picture, as a page of phrases."""

import json
import math
from statistics import median

from graphrag_assets.ingest.formats.pdf.pages import UNREAD, Page, Phrase, rows_of, turned
from graphrag_assets.ingest.input_file import InputFile
from graphrag_assets.ingest.scans import WHY_UNREAD, Picture

# A line that is read with less confidence has mistakes, and is marked. Below the second figure it is noise.
_SURE, _LEGIBLE = 0.85, 0.6
# In characters an em. The model skips letters that it does not know, and is sure of what is left.
_SPARSEST = 0.6
# A line's box is so many ems high.
_BOX_HEIGHT = 1.3
# Boxes of one size of type differ in height by up to this factor.
_SAME_SIZE = 1.35
# In points, so that distances mean on a scan what they do on any page.
_PAGE_HEIGHT = 800
ILLEGIBLE = "OCR could not read it. It knows print in Latin letters, Chinese and Japanese."


def scanned_page(file: InputFile, picture: Picture) -> Page:
    """If it has a fault, that is a whole sentence."""
    if (found := file.scans.found_in(picture)) is None:
        if file.scans.state != "dry":
            return Page(fault=WHY_UNREAD[file.scans.state])
        file.warn("not read in full. " + WHY_UNREAD["dry"])
        return Page([Phrase("A scanned page.", 0, 1, 0.5, 1)])
    result = json.loads(found)
    if not (lines := result["lines"]):
        return Page()
    scale = _PAGE_HEIGHT / max(result["width"], result["height"])
    boxes = [[(scale * x, -scale * y) for x, y in corners] for corners, _, _ in lines]
    turn = _direction(boxes)
    phrases = [
        _phrase([turned(x, y, turn) for x, y in box], text, score)
        for box, (_, text, score) in zip(boxes, lines, strict=True)
    ]
    if 2 * sum(one.ems for one in phrases if UNREAD in one.text) > sum(one.ems for one in phrases):
        return Page(fault=ILLEGIBLE)
    usual = round(median(phrase.size for phrase in phrases for _ in phrase.text))
    for phrase in phrases:
        phrase.size = max(1, usual if phrase.size < _SAME_SIZE * usual else round(phrase.size))
        phrase.baseline -= phrase.size / 4
    for order, phrase in enumerate(phrase for row in rows_of(phrases) for phrase in row):
        phrase.order = order
    corners = [
        turned(scale * x, -scale * y, turn) for x in (0, result["width"]) for y in (0, result["height"])
    ]
    return Page(phrases, min(y for _, y in corners), max(y for _, y in corners))


def _direction(boxes: list[list[tuple[float, float]]]) -> float:
    """In degrees. A page may lie askew, or on its side, where its lines were read downwards."""
    sides = []
    for first, second, _, fourth in boxes:
        end = max(second, fourth, key=lambda corner: math.dist(first, corner))
        sides.append((math.dist(first, end), math.degrees(math.atan2(end[1] - first[1], end[0] - first[0]))))
    # The longer lines show it best.
    return median(angle for _, angle in sorted(sides)[len(sides) * 3 // 4 :])


def _phrase(corners: list[tuple[float, float]], text: str, score: float) -> Phrase:
    """Its baseline is the middle of its box."""
    xs, ys = (sorted(values) for values in zip(*corners, strict=True))
    size = max(1, (ys[2] + ys[3] - ys[0] - ys[1]) / 2 / _BOX_HEIGHT)
    words = text.split() if score >= _LEGIBLE else []
    if score < _SURE or len("".join(words)) < max(1, _SPARSEST * ((xs[3] - xs[0]) / size - 2)):
        words.append(UNREAD)
    return Phrase(" ".join(words), xs[0], xs[3], sum(ys) / 4, size)
