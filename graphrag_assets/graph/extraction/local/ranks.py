"""Ranks, offices and other capitalised words that stand beside a name and are no part of it."""

from graphrag_assets.graph.extraction.local.phrases import Word
from graphrag_assets.nlp import lexicon
from graphrag_assets.nlp.lexicon import is_common, words

NO_NAMES = (
    lexicon.FUNCTION
    | lexicon.CALENDAR
    | lexicon.NUMBERS
    | lexicon.ORDINALS
    | lexicon.DIVISIONS
    | lexicon.OFFICES
    | lexicon.LEGAL_FORMS
    | (lexicon.HONORIFICS - {"lady", "lord"})
    | lexicon.OCCUPATIONS
    | words("tv dvd cd ep lp ph.d phd jr sr st mt q&a isbn member majesty highness ma’am ma'am co-founder")
    | words("esq kings")
)
# These follow a full name where a line break was lost.
_LABELS = lexicon.OFFICE_PARTS | lexicon.DIVISIONS | words("guest host podcast transcript")
RANKS = lexicon.NOBLES | lexicon.HONORIFICS


def without_ranks(text: str, phrase: list[Word]) -> list[list[Word]]:
    """The names in a phrase: "French President Jacques Chirac" holds two, and "President" is in neither."""
    if len(phrase) == 1 or any(word.lower in lexicon.HEADS for word in phrase[-2:]):
        return [phrase]
    for index in range(len(phrase) - 2, -1, -1):
        word, rest = phrase[index], phrase[index + 1 :]
        if text[word.end : rest[0].start].strip() or "," in text[phrase[0].end : word.start]:
            continue
        is_personal = not is_common(rest[0].lower) and rest[0].lower not in RANKS
        is_office = word.lower in lexicon.OFFICES or (word.lower in lexicon.OCCUPATIONS and len(rest) > 1)
        if is_personal and (is_office or (word.lower in RANKS and len(rest) > 1)):
            before = phrase[:index]
            if not is_office and before and before[-1].lower in lexicon.GIVEN_NAMES:
                continue
            while before and (before[-1].lower in lexicon.OFFICE_PARTS or before[-1].lower in RANKS):
                before = before[:-1]
            return [before, rest]
    if phrase[-1].lower in lexicon.OFFICES:
        before = phrase
        while before and before[-1].lower in lexicon.OFFICE_PARTS:
            before = before[:-1]
        if before and not is_common(before[-1].lower) and before[0].lower not in lexicon.GIVEN_NAMES:
            return [before]
    if len(phrase) > 2 and phrase[0].lower in lexicon.GIVEN_NAMES and phrase[2].lower in _LABELS:
        return [phrase[:2]]
    if phrase[0].lower in lexicon.NATIONALITIES and (
        phrase[1].lower in lexicon.GIVEN_NAMES or (len(phrase) == 2 and phrase[1].lower in NO_NAMES)
    ):
        return [phrase[:1], phrase[1:]]
    return [phrase]
