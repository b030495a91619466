"""How a reader gets the text in a picture: it names the picture by a hash, and is given what OCR found.

No reader runs OCR. The driver has that done between two readings of a file; see `ocr.py`.
"""

import hashlib
import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from graphrag_assets.errors import UsageError, fix
from graphrag_assets.settings import Settings

PICTURES = (".png", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp", ".gif", ".webp")

State = Literal["on", "off", "absent", "waiting", "dry"]
Picture = NDArray[np.uint8]
"""Rows of grey pixels."""

_INSTALL = "OCR needs the extra `ocr`. Install graphrag-assets[ocr]."
WHY_UNREAD: dict[State, str] = {
    "on": "OCR failed on it, perhaps for lack of memory. " + fix("{retry_failed=True} tries again."),
    "off": "OCR is off. " + fix("To read it, pass {ocr=True}."),
    "absent": _INSTALL,
    "waiting": "OCR did not read it before, and its text would cost model calls. "
    + fix("To take it in, pass {retry_failed=True}."),
    "dry": "A dry run does no OCR, so its figures leave out the text of scans and pictures.",
}
# About 180 dots an inch on A4, at which small print is still read. OCR's time grows with the area.
_PIXELS = 3_000_000
# Of a strip, such as a till receipt.
_LONGEST_SIDE = 5_000
# Part of each key. Other models, or another shape of result, need another name.
_ENGINE = b"PP-OCRv6 small"


def ocr_state(settings: Settings) -> State:
    if settings.ocr and not _is_installed():
        raise UsageError(_INSTALL)
    return "off" if settings.ocr is False else "on" if _is_installed() else "absent"


@cache
def _is_installed() -> bool:
    return find_spec("rapidocr") is not None


def scale_for(width: float, height: float) -> float:
    """The factor that gives a picture the size at which it is read."""
    return min(math.sqrt(_PIXELS / (width * height)), _LONGEST_SIDE / max(width, height))


@dataclass
class Scans:
    """Of one file, with its attachments."""

    state: State = "off"
    known: Mapping[str, bytes] = field(default_factory=dict)
    """What OCR found, by key."""
    folder: Path | None = None
    """Where to leave the `wanted` pictures."""
    wanted: Collection[str] = ()
    keys: list[str] = field(default_factory=list)
    is_needed: bool = False

    def can_read(self) -> bool:
        """A reader asks this when it meets a picture, before it spends time on drawing it."""
        self.is_needed = True
        return self.state not in ("off", "absent")

    def found_in(self, picture: Picture) -> bytes | None:
        key = hashlib.sha256(b"%s %d " % (_ENGINE, len(picture)) + picture.tobytes()).hexdigest()[:20]
        self.keys.append(key)
        if self.folder and key in self.wanted:
            np.savez_compressed(self.folder / key, picture=picture)
        return self.known.get(key)
