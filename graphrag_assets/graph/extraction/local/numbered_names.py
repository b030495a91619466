"""Whether a number beside a phrase is part of its name."""

import regex

from graphrag_assets.graph.extraction.local.phrases import Word
from graphrag_assets.nlp import lexicon
from graphrag_assets.nlp.lexicon import is_common, words
from graphrag_assets.nlp.sentences import Span

_NUMBER_AFTER = regex.compile(r" (\d{1,4})(?![\w%°]|[.,:–/-]\d)(?: ([a-zA-Z]+))?")
_NUMBER_BEFORE = regex.compile(
    r"(?r)(?<![\w–-])(?:(?P<year>[12]\d{3}(?:[–-]\d{2,4})?)|\d{1,3}(?:st|nd|rd|th)) \Z"
)
_MEASURES = lexicon.MONTHS | lexicon.NUMBERS | words("feet ft kg km m men mi people per percent")


def with_numbers(text: str, phrase: list[Word], openers: set[int]) -> Span:
    """As in "Apollo 11", "2002 Winter Olympics" and "24th Infantry Division"."""
    start, end, head = phrase[0].start, phrase[-1].end, phrase[-1].lower
    if head in lexicon.CALENDAR or head in lexicon.DIVISIONS or head in lexicon.FUNCTION:
        return start, end
    if after := _NUMBER_AFTER.match(text, end):
        following = (after[2] or "and").lower()
        is_count = following not in lexicon.FUNCTION and (following.endswith("s") or following in _MEASURES)
        is_label = len(after[1]) < 4 and not is_count and head not in lexicon.NATIONALITIES
        if start in openers and len(phrase) == 1 and is_common(head) and head not in lexicon.HEADS:
            is_label = False
        if is_label or (len(after[1]) == 4 and head in lexicon.EVENTS):
            end = after.end(1)
    if text[start - 2 : start - 1] in "0123456789tdh" and (
        before := _NUMBER_BEFORE.search(text, max(0, start - 12), start)
    ):
        is_numbered = lexicon.EVENTS if before["year"] else lexicon.HEADS
        if any(word.lower in is_numbered for word in phrase):
            start = before.start()
    return start, end
