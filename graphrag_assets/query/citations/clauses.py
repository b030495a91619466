"""What a clause of an answer asserts, as the terms that a quote should share with it."""

import math
import re
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import groupby

from graphrag_assets.nlp.lexicon import CALENDAR, FOREIGN_FUNCTION, FUNCTION
from graphrag_assets.nlp.terms import term, terms, words
from graphrag_assets.retrieval.lists import Vocabulary

# An answer reports and links what its sources say in words that they do not use.
_REPORTING = frozenset(
    terms(
        """
        according acknowledge add admit argue believe cite claim concede confirm contend contrast describe
        document emphasise emphasize example explain include insist later earlier mention note percent recall
        report say similarly state stress suggest tell think view warn yes
        get got give go make put take
        """
    )
    + terms(" ".join(FUNCTION | FOREIGN_FUNCTION))
)
_FIGURE = re.compile(r"\d+(?:[.,]\d+)*")
_SPELLED = {
    term(word): str(number)
    for number, word in enumerate(words("two three four five six seven eight nine ten eleven twelve"), 2)
}
_JOINT = re.compile(r"[;:,]\s|[；，—|]|\s(?=(?:and|but|while|whereas)\s)")
_LEAST_IN_PART = 2
_UNKNOWN_WEIGHT, _FIGURE_WEIGHT = 0.8, 1.5


@dataclass(frozen=True)
class Clause:
    weights: dict[str, float]
    ideas: list[frozenset[str]]
    """The terms, with those of one name together."""
    capitalised: frozenset[str]
    names: frozenset[str]
    """The capitalised terms that are surely names, and that some document holds."""
    figures: frozenset[str]
    numerals: frozenset[str]
    """The figures that are written in digits. "Two" may be the answer's own count."""


def keys(text: str, known: Iterable[str] | None = None) -> frozenset[str]:
    """A text's terms, with each figure whole and in digits. `known` saves finding its terms again."""
    found = terms(text) if known is None else known
    spelled = [_SPELLED.get(key, key) for key in found if not key.isdigit()]
    return frozenset(spelled) | _numerals(text)


def _numerals(text: str) -> frozenset[str]:
    return frozenset(figure.replace(",", "").lstrip("0") or "0" for figure in _FIGURE.findall(text))


def is_figure(key: str) -> bool:
    return _FIGURE.fullmatch(key) is not None


def read_clause(text: str, vocabulary: Vocabulary) -> Clause:
    runs = [
        [word for word in run if term(word) not in ("", *_SPELLED)]
        for piece in re.split(r"[,;:()]", text)
        for is_capitalised, run in groupby(words(piece), key=lambda word: word[0].isupper())
        if is_capitalised
    ]
    # Any word may open a sentence, so one that stands there alone is not surely a name.
    opening = runs[0] if runs and runs[0] == words(text)[:1] else None
    wanted = keys(text) - (_REPORTING - {term(word) for run in runs for word in run[1:]})
    groups = [group for run in runs if (group := wanted & set(map(term, run)))]
    capitalised = frozenset().union(*groups)
    known = {key for key, owner in zip(wanted, vocabulary.find(wanted), strict=True) if owner >= 0}
    rarest = math.log((vocabulary.count + 1) / 1.5)
    weights = {
        key: 0.5 + rarity / rarest if key in known else _UNKNOWN_WEIGHT
        for key, rarity in vocabulary.rarity(sorted(wanted)).items()
    }
    for group in groups:
        weights |= {key: weights[key] / math.sqrt(len(group)) for key in group}
    figures = frozenset(filter(is_figure, wanted))
    named = {term(word) for run in runs if run is not opening for word in run if word.lower() not in CALENDAR}
    return Clause(
        weights | dict.fromkeys(figures, _UNKNOWN_WEIGHT) | dict.fromkeys(_numerals(text), _FIGURE_WEIGHT),
        [*groups, *(frozenset([key]) for key in sorted(wanted - capitalised))],
        capitalised,
        frozenset(named & known),
        figures,
        _numerals(text),
    )


def parts_of(text: str) -> list[str]:
    """A sentence cut at its commas and conjunctions, into parts that each say something."""
    parts: list[str] = []
    for piece in _JOINT.split(text):
        if parts and _substance(parts[-1]) < _LEAST_IN_PART:
            parts[-1] += f", {piece}"
        else:
            parts.append(piece)
    if len(parts) > 1 and _substance(parts[-1]) < _LEAST_IN_PART:
        parts[-2:] = [", ".join(parts[-2:])]
    return parts


def _substance(text: str) -> float:
    """A list of names, or a date, says little yet."""
    said = [word for word in words(text) if term(word) and term(word) not in _REPORTING]
    return sum(0.3 if word[0].isupper() or word.isdigit() else 1 for word in said)
