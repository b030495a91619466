"""What is worked out from a snapshot at its first question, and kept for the rest."""

from collections.abc import Callable
from functools import wraps
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from graphrag_assets.locking import kept_on
from graphrag_assets.retrieval.reader import Reader

Mask = NDArray[np.bool_]
T = TypeVar("T")


def per_reader(derive: Callable[[Reader], T]) -> Callable[[Reader], T]:
    """The result is kept on the reader. If it refers to the reader, only the garbage collector frees them."""

    @wraps(derive)
    def cached(reader: Reader) -> T:
        return kept_on(reader, f"{derive.__module__}.{derive.__qualname__}", lambda: derive(reader))

    return cached
