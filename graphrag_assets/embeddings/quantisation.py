"""Vectors in less room: each component is rounded to a whole number of steps, which is called its code.

The tables hold the rounded values as 32-bit floats, and Parquet's dictionary encoding stores them in about
12 bits. The reply cache holds the codes compressed, and a reader holds them in 16 bits. Rounding twice
changes nothing, so a cached vector and a fresh one are always the same.
"""

import hashlib
import zlib

import numpy as np
from numpy.typing import NDArray

from graphrag_assets.llm.embedder import unit_rows
from graphrag_assets.llm.openai.connection import Vectors

Codes = NDArray[np.int16]
STEP = 2.0**-11
"""It moves a cosine by about 0.0001, at any width. Reply caches hold codes, so it must never change."""
_MARK = b"\xff" * 4
"""It opens a packed vector. Earlier releases cached plain 32-bit floats, and as one of those it is a NaN."""
_OFFSET = 128
"""With this added, the high byte of nearly every code is zero."""
_NAME_WIDTH = 256
"""A random projection to this width keeps high cosines to a few hundredths."""


def to_codes(vectors: Vectors) -> Codes:
    return np.asarray(np.rint(vectors / STEP), np.int16)


def from_codes(codes: Codes) -> Vectors:
    return np.multiply(codes, STEP, dtype=np.float32)


def pack(codes: Codes) -> bytes:
    """One vector for the reply cache: its low bytes and then its high bytes, compressed."""
    pairs = (codes + _OFFSET).astype("<i2").view(np.uint8).reshape(-1, 2)
    return _MARK + zlib.compress(pairs.T.tobytes(), 1)


def unpack(value: bytes) -> Codes:
    if not value.startswith(_MARK):
        return to_codes(np.frombuffer(value, "<f4"))
    low, high = np.frombuffer(zlib.decompress(value[len(_MARK) :]), np.uint8).astype(np.int16).reshape(2, -1)
    return np.asarray((high << 8 | low) - _OFFSET)


def narrowed(codes: Codes) -> Codes:
    """Project vectors to a bounded width. The sums are whole numbers, so every machine gets the same."""
    if (width := codes.shape[1]) <= _NAME_WIDTH:
        return codes
    bits = hashlib.shake_128(b"names").digest(width * _NAME_WIDTH // 8)
    signs = np.unpackbits(np.frombuffer(bits, np.uint8)).reshape(width, -1) * 2.0 - 1
    return to_codes(unit_rows(np.asarray(codes @ signs, np.float32)))
