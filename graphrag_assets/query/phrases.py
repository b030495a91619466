"""Finding a phrase exactly: in any letter case, across line breaks, and as whole words and numbers."""

import re
import unicodedata
from collections.abc import Iterator

import polars as pl

from graphrag_assets.errors import UsageError
from graphrag_assets.nlp.sentences import Span
from graphrag_assets.nlp.terms import is_unspaced

LONGEST_PHRASE = 1000
"""In characters. More is a pasted passage, which `retrieve` finds."""
_ALIKE = {mark: f"[{marks}]" for marks in ("'‘’", '"“”', "-‐‑") for mark in marks}
"""A keyboard has only the first of each."""
# $500 is not in $500,000 or $500.25, but it is in $500.00.
_NUMBER_GOES_ON = re.compile(r"(?![.,]00?(?![.,]?\d))[.,]\d")
_NUMBER_BEGAN = re.compile(r"\d[.,]")
# "lock file" is in "lock files". A lone or short word would be in too much, as "Java" is in "JavaScript".
_OPEN_ENDED = re.compile(r" [^\W\d_]{4,}$")


class Phrase:
    def __init__(self, written: str) -> None:
        """A `*` at either end lets the word go on there."""
        if not isinstance(written, str) or not (text := written.strip().strip("*").strip()):
            raise UsageError(f"`contains` is a phrase to look for, such as 'lock file', not {written!r}.")
        if len(text) > LONGEST_PHRASE:
            raise UsageError(f"`contains` has {len(text):,} characters, and takes up to {LONGEST_PHRASE:,}.")
        text = " ".join(text.encode(errors="replace").decode().split())
        self._starts_word = _joins(text[0]) and not written.lstrip().startswith("*")
        self._ends_word = _joins(text[-1]) and not (
            written.rstrip().endswith("*") or _OPEN_ENDED.search(text)
        )
        forms = dict.fromkeys(unicodedata.normalize(form, text) for form in ("NFC", "NFD"))
        self.pattern = "(?i)" + "|".join(map(_pattern, forms))
        """For Polars too. It also matches inside longer words."""
        self._compiled = re.compile(self.pattern)

    def spans(self, text: str, in_longer_words: bool = False) -> Iterator[Span]:
        position = 0
        while match := self._compiled.search(text, position):
            position = match.start() + 1
            if in_longer_words or self._is_whole(text, *match.span()):
                position = match.end()
                yield match.span()

    def _is_whole(self, text: str, start: int, end: int) -> bool:
        in_number = text[start].isdecimal() and _NUMBER_BEGAN.fullmatch(text[max(start - 2, 0) : start])
        if self._starts_word and (in_number or _joins(text[max(start - 1, 0) : start])):
            return False
        in_number = text[end - 1].isdecimal() and _NUMBER_GOES_ON.match(text, end)
        return not (self._ends_word and (in_number or _joins(text[end : end + 1])))


def _joins(character: str) -> bool:
    """Whether it makes one word with a letter beside it. Chinese does not show where its words end."""
    return bool(character) and unicodedata.category(character)[0] in "LNM" and not is_unspaced(character)


def _pattern(text: str) -> str:
    """In a script without spaces, a line may break between any two characters."""
    parts, last = [], ""
    for space, character in re.findall(r"( ?)(\S)", text):
        if last and (is_unspaced(last) or is_unspaced(character)):
            parts.append(r"\s*")
        elif space:
            parts.append(r"\s+")
        parts.append(_ALIKE.get(character) or pl.escape_regex(character))
        last = character
    return "".join(parts)
