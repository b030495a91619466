"""What is worked out from a snapshot at its first question, and kept for the rest."""

from collections.abc import Callable
from functools import wraps
from typing import TypeVar
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from graphrag_assets.search.reader import Reader

Mask = NDArray[np.bool_]
T = TypeVar("T")


def per_reader(derive: Callable[[Reader], T]) -> Callable[[Reader], T]:
    """The result lives as long as the reader, so it must not refer to the reader."""
    kept: WeakKeyDictionary[Reader, T] = WeakKeyDictionary()

    @wraps(derive)
    def cached(reader: Reader) -> T:
        if reader not in kept:
            kept[reader] = derive(reader)
        return kept[reader]

    return cached
