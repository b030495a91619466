"""The stand-in, with narrow vectors that cost little. Names that open alike are close."""

import zlib

import numpy as np
from numpy.typing import NDArray

from tests import fake_openai

# A made-up first name and the next letter, which one in twenty of 500,000 names shares with another.
_OPENING = 8
_POOL = np.random.default_rng(0).standard_normal((2**16, 128), dtype=np.float32)


def embed(text: str) -> NDArray[np.float32]:
    main, own = (
        _POOL[list(divmod(zlib.crc32(part.encode()), len(_POOL)))].ravel() for part in (text[:_OPENING], text)
    )
    vector: NDArray[np.float32] = main + 0.3 * own
    return vector / np.float32(np.linalg.norm(vector))


if __name__ == "__main__":
    fake_openai.embed = embed
    fake_openai.serve(fake_openai.StandIn)
