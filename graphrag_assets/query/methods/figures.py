"""Whether a question asks for a figure, and how well a sentence gives it."""

import re
from collections.abc import Collection

from graphrag_assets.nlp.lexicon import FUNCTION, NUMBERS
from graphrag_assets.nlp.terms import term, terms

_WANTS = re.compile(
    r"\b(?:how (?:many|much|long|large|big|high|fast|often|old|far)|when|wann"
    r"|wie ?(?:viele?|lange|hoch|groß|oft|alt)|what (?:was|were|percent\w*|year|size)"
    r"|max(?:imum)?|minimum|limit|quota|number of|rate|price|cost|gr[eo]w(?:th)?|guidance)\b",
    re.IGNORECASE,
)
_SPELT = "|".join(sorted(NUMBERS - {"one"})) + "|zwei|drei|vier|fünf|sechs|sieben|acht|neun|zehn|zwölf"
_FIGURE = re.compile(rf"(?<![\w§(])(?<!§ )\d\w*|\b(?:{_SPELT})\b")
_AMOUNT = re.compile(r"[$€£¥]\s?\d|\d\s?(?:%|percent|per cent|[mb]illion|[KMGT]i?B)")
_ASKS_AHEAD = re.compile(r"\b(?:will|expect\w*|guid\w+|outlook|forecast\w*|anticipat\w+|next)\b", re.I)
_LOOKS_AHEAD = re.compile(
    r"\b(?:(?<!than )(?<!as )we (?:\w+ ){0,2}(?:expect|anticipate)|(?:is|are) expected|should|will)\b", re.I
)
_THIS_PERIOD = re.compile(r"\b(?:this|the|first|second|third|fourth)[ -]quarter\b", re.IGNORECASE)
_REACH = 7
"""A figure within so many words and signs after a term is that term's."""
MOVES = frozenset(terms("change decline decrease drop fall gain grow growth increase rise"))
WHOLE = frozenset(terms("total overall company consolidated"))
"""They ask for the figure that no word narrows, and so a text may give it without them."""
_NOT_NARROWING = (
    WHOLE | frozenset(terms("quarter quarterly year annual month record " + " ".join(FUNCTION))) | {""}
)


def wants_figure(question: str) -> bool:
    return _WANTS.search(question) is not None


def needs_figure(question: str) -> bool:
    """A sentence without one is unlikely to be the answer."""
    return re.search(r"\bhow (?:many|much)\b", question, re.IGNORECASE) is not None


def figure_in(text: str, asked: Collection[str]) -> float:
    """1 for an amount, and half for another number that is not the question's own."""
    has_number = any(term(found[0]) not in asked for found in _FIGURE.finditer(text))
    return (has_number + bool(_AMOUNT.search(text))) / 2


def reported_fit(text: str, question: str, asked: Collection[str]) -> float:
    """For a sentence of a report, where the same words serve for parts, for the whole and for forecasts."""
    tense = bool(_LOOKS_AHEAD.search(text)) * (1 if _ASKS_AHEAD.search(question) else -1)
    words = re.findall(r"\w+|[^\w\s]", text)
    places = [place for place, word in enumerate(words) if term(word) in asked]
    if not places:
        return tense
    # "Ferry revenue" is only a part of "revenue".
    before = words[places[0] - 1] if places[0] else ""
    is_narrower = before.isalpha() and term(before) not in _NOT_NARROWING
    is_stated = any(
        word[0].isdigit() and term(word) not in asked for p in places for word in words[p : p + _REACH]
    )
    return tense - is_narrower + is_stated + bool(_THIS_PERIOD.search(text)) / 2
