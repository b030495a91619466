"""Abbreviations that a text defines, as in "heart rate (HR)", after Schwartz and Hearst (2003)."""

import re
from collections.abc import Iterator

from graphrag_assets.nlp.lexicon import FUNCTION
from graphrag_assets.nlp.sentences import Span

_SHORT = re.compile(r" \\?\((?=[\w-]{0,8}[A-Z][\w-]{0,8}[A-Z])(\w[\w-]{1,9})\\?[);,]")
_WORDS_BEFORE = re.compile(r"[\w'’-]+(?:\s[\w'’-]+)*\Z")
_REACH = 100


def definitions(text: str) -> Iterator[tuple[Span, Span]]:
    """Each full form, with its abbreviation."""
    for short in _SHORT.finditer(text):
        end = short.start()
        before = _WORDS_BEFORE.search(text, max(0, end - _REACH), end)
        letters = [letter for letter in short[1].removesuffix("s").lower() if letter.isalnum()]
        if before and (start := _start_of(text, before.start(), end, letters)) is not None:
            words = text[start:end].split()
            if end - start > len(letters) + 2 and len(words) <= len(letters) + 1 and words[0] not in FUNCTION:
                yield (start, end), short.span(1)


def _start_of(text: str, least: int, end: int, letters: list[str]) -> int | None:
    """The shortest stretch that has the letters in order, with the first at the start of a word."""
    at = end
    for position in reversed(range(len(letters))):
        at -= 1
        while at >= least and (
            text[at].lower() != letters[position] or (not position and text[at - 1 : at].isalnum())
        ):
            at -= 1
        if at < least:
            return None
    while at > least and not text[at - 1].isspace():
        at -= 1
    return at
