"""The languages of a collection's text units."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from graphrag_assets.locking import locked_property
from graphrag_assets.nlp.language import ENGLISH, UNKNOWN, detect_among
from graphrag_assets.nlp.stems import has_stems

_EXPECTED = 0.05
"""A question is expected in a language that has this share of the text units."""


def language_codes(languages: Iterable[str]) -> NDArray[np.uint32]:
    """As numbers, for a segment to hold."""
    return np.array(list(languages), "S4").view("<u4")


class Languages:
    """Text in no known language counts as English."""

    def __init__(self, codes: NDArray[Any]) -> None:
        distinct, self._of_units, counts = np.unique(codes, return_inverse=True, return_counts=True)
        self._names: list[str] = distinct.astype("<u4").view("S4").astype(str).tolist()
        self._expected = [self._names[place] for place in np.argsort(-counts, kind="stable")][
            : np.count_nonzero(counts >= _EXPECTED * len(codes))
        ]
        self.stemmed = list(filter(has_stems, self._names))

    def of_question(self, text: str) -> str:
        """One that shows none is in the commonest language, unless English is expected."""
        if (language := detect_among(text, self._expected)) != UNKNOWN:
            return language
        return self._expected[0] if self._expected and ENGLISH not in self._expected else ENGLISH

    def of_unit(self, unit: int) -> str:
        return self._names[int(self._of_units[unit])]

    def units_in(self, language: str) -> NDArray[np.bool_]:
        return self._among([name == language for name in self._names])

    @locked_property
    def units_with_stems(self) -> NDArray[np.bool_]:
        return self._among(list(map(has_stems, self._names)))

    def _among(self, chosen: list[bool]) -> NDArray[np.bool_]:
        return np.array(chosen, bool)[self._of_units]
