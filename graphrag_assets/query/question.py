"""A question as it is searched for: its terms, its vector and the entities that it names."""

from dataclasses import dataclass

from graphrag_assets.llm.endpoint import Vectors
from graphrag_assets.query.reader import Reader
from graphrag_assets.text.terms import fold, is_unspaced, term, terms, words

_LONGEST_NAME, _MOST_WORDS, _MOST_TERMS = 16, 400, 64


@dataclass(frozen=True)
class Question:
    text: str
    terms: dict[str, float]
    """Each with its rarity."""
    vector: Vectors
    named: dict[int, float]
    """Entity rows, each with how surely the question means it, up to 1."""


def read_question(text: str, vector: Vectors, reader: Reader) -> Question:
    rarity = reader.unit_terms.rarity(terms(text))
    return Question(text, rarity, vector, _named(text, rarity, reader))


def _named(text: str, rarity: dict[str, float], reader: Reader) -> dict[int, float]:
    written = words(text)[:_MOST_WORDS]
    folded = [fold(word) for word in written]
    spans = [
        (start, end)
        for start in range(len(folded))
        for end in range(min(len(folded), start + _LONGEST_NAME), start, -1)
    ]
    owners = reader.names.find(" ".join(folded[start:end]) for start, end in spans)
    named: dict[int, float] = {}
    covered = 0
    for (start, end), owner in zip(spans, owners, strict=True):
        if owner >= 0 and end > covered and any(map(term, written[start:end])):
            covered = end
            is_name = any(not word.islower() or is_unspaced(word) for word in written[start:end])
            for entity in reader.names.lists[owner][0]:
                named[int(entity)] = 1.0 if is_name else 0.3
    return named
