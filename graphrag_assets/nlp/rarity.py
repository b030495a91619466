"""How common a word is in English, from wordfreq's lists."""

from functools import cache

RAREST = 2.0
"""Words rarer than this are two thirds of the list. Leaving them out saves each worker their memory."""


def zipf(word: str) -> float:
    """Of a lower-case word: 3 is once in a million words, 4 is ten times that, and "the" has 7.7."""
    return _frequencies().get(word, RAREST)


@cache
def _frequencies() -> dict[str, float]:
    # Imported here, since queries and a model's builds never need it.
    import wordfreq

    # Its own look-ups would keep the whole list twice. Each band is a hundredth rarer than the last.
    bands = wordfreq.read_cBpack(wordfreq.available_languages("large")["en"])
    values = (9 - position / 100 for position in range(round(100 * (9 - RAREST))))
    return {word: value for value, band in zip(values, bands, strict=False) for word in band}
