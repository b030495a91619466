"""The lines of text in one picture, by rapidocr's models. This runs on a worker."""

import json
import threading
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from graphrag_assets.errors import GraphRAGError
from graphrag_assets.ingest.scans import Picture

Found = tuple[Any, str, float]
"""A line's four corners, its text and the model's confidence."""

# Named by their paths, since rapidocr would otherwise download any that it misses.
_MODELS = {"Det": "PP-OCRv6_det_small.onnx", "Rec": "PP-OCRv6_rec_small.onnx"}
# A page that is read with less confidence is tried upside down too.
_CONFIDENT = 0.9
# The detector enlarges a picture until its shorter side is long enough, so a thin strip is padded.
_THINNEST = 1 / 6
# A worker gives each picture a thread, and each takes hundreds of megabytes.
_ONE_AT_A_TIME = threading.Lock()
# A white gap of this share of a line's height, and of so many usual gaps between letters, is a blank.
_BLANK, _BLANK_GAPS = 0.2, 2.5
# One of this share, and of so many usual blanks, lies between two columns.
_GUTTER, _GUTTER_BLANKS = 0.55, 2


def recognise(job: tuple[str, Picture]) -> tuple[str, bytes | None]:
    """As JSON: the picture's size, and its lines."""
    key, picture = job
    least = int(_THINNEST * max(picture.shape))
    picture = np.pad(picture, [(0, max(0, least - side)) for side in picture.shape], constant_values=255)
    with _ONE_AT_A_TIME:
        engine = _engine()
        try:
            lines = _lines(engine, picture)
            if lines and _confidence(lines) < _CONFIDENT:
                lines = max(lines, _lines(engine, picture[::-1, ::-1]), key=_confidence)
        except Exception:  # Its libraries each have their own error for a lack of memory.
            return key, None
    height, width = picture.shape
    return key, json.dumps({"width": width, "height": height, "lines": lines}).encode()


def _lines(engine: Any, picture: Picture) -> list[Found]:
    """Calling the engine whole would drop each line in a script that it does not know."""
    found, _, read, crops = engine.run_ocr_steps(*engine.preprocess_img(engine.load_img(picture.copy())))
    if found.boxes is None or read.txts is None:
        return []
    lines = []
    for box, text, score, words, crop in zip(
        found.boxes, read.txts, read.scores, read.word_results, crops, strict=True
    ):
        places = [(column + 0.5) / words.line_txt_len for word in words.word_cols for column in word]
        along = box[1] - box[0]
        if np.hypot(*along) < np.hypot(*(box[3] - box[0])):  # On its side, it was read downwards.
            along = box[3] - box[0]
        is_at_end = ((box - box.mean(axis=0)) @ along > 0)[:, None]
        for start, end, part in _parts(text, places, crop[:, :, 0]):
            corners = box + np.where(is_at_end, end - 1, start) * along
            lines.append((corners.round().tolist(), part, round(float(score), 3)))
    return lines


def _parts(text: str, places: Sequence[float], crop: Picture) -> Iterator[tuple[float, float, str]]:
    """The white between the letters shows the blanks that the model missed, and the gutters that it crossed.

    Places, starts and ends are shares of the line's length. A part begins and ends where its ink does.
    """
    height, width = crop.shape
    letters = [index for index, letter in enumerate(text) if not letter.isspace()]
    if len(letters) < 2 or len(letters) != len(places):
        yield 0, 1, text
        return
    contrast = np.abs(crop[height // 10 : height - height // 10] - np.median(crop)).max(axis=0)
    ink = np.flatnonzero(contrast >= contrast.max() / 2)
    widths, middles = np.diff(ink) - 1, (ink[1:] + ink[:-1]) / 2 / width
    gaps = np.zeros(len(letters) + 1)
    np.maximum.at(gaps, np.searchsorted(places, middles), widths)
    pairs = list(zip(pairwise(letters), pairwise(places), gaps[1:-1], strict=True))
    blank = max(_BLANK * height, _BLANK_GAPS * float(np.median(gaps[1:-1])))
    blanks = [gap for (last, index), _, gap in pairs if index > last + 1] or [blank]
    gutter = max(_GUTTER * height, _GUTTER_BLANKS * float(np.median(blanks)))
    start, part = ink[0] / width, text[letters[0]]
    for (last, index), (left, right), gap in pairs:
        if gap > gutter and text[last] not in ".:!?" and text[index].isascii():
            middle, half = (left + right) / 2, gap / 2 / width
            yield start, middle - half, part
            start, part = middle + half, ""
        # It misses them before capitals. A narrow digit or small letter has white beside it anyway.
        elif index > last + 1 or (gap > blank and text[last].isalpha() and text[index].isupper()):
            part += " "
        part += text[index]
    yield start, ink[-1] / width, part


def _confidence(lines: Sequence[Found]) -> float:
    return sum(score for _, _, score in lines) / max(len(lines), 1)


@cache
def _engine() -> Any:
    try:
        import rapidocr
    except ImportError as error:
        raise GraphRAGError(
            f"OCR cannot start ({error}). Install graphrag-assets[ocr] on every node, or set ocr = false."
        ) from None
    folder = Path(rapidocr.__file__).with_name("models")
    if lost := [name for name in _MODELS.values() if not (folder / name).is_file()]:
        raise GraphRAGError(f"rapidocr lacks its model {lost[0]}. Install graphrag-assets[ocr] again.")
    return rapidocr.RapidOCR(
        params={f"{step}.model_path": str(folder / name) for step, name in _MODELS.items()}
        | {
            "Global.log_level": "critical",
            "Global.use_cls": False,  # It turns single lines over, and would hide that the page is.
            "Global.return_word_box": True,
            "Global.use_preprocess_img": False,  # A picture comes in the right size and shape.
            "Global.use_vertical_padding": False,
            "EngineConfig.onnxruntime.intra_op_num_threads": 1,
        }
    )
