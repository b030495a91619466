"""Descriptions that say nothing which another does not."""

from collections.abc import Sequence

from graphrag_assets.nlp.lexicon import CALENDAR, NUMBERS, ORDINALS, words

Words = tuple[str, ...]
# Each note is compared with each other, so of more than these only the same words count as a repeat.
_MOST_COMPARED = 60
_EMPTY = words("a an the is are")
_ENGLISH = words("the of and that with from which who its")
# With one of these more, a note says something else, and not merely more.
_DECISIVE = (CALENDAR | NUMBERS | ORDINALS) | words(
    "no not never neither nor none nobody nothing cannot without except unless if only almost nearly hardly "
    "former formerly until may might could would should will allegedly reportedly falsely wrongly "
    "denies denied doubts doubted fails failed refuses refused stopped plans planned against"
)


def distinct_notes(notes: Sequence[str], subject: str) -> list[str]:
    """In their order, less each whose words another has in the same order.

    Two that differ in a figure, a date or a negation both stay. So do "A bought B" and "B bought A".
    """
    lead = _words(subject)
    fullest: dict[Words, str] = {}
    for note in sorted(notes, key=lambda note: (-len(note), note)):
        said = _words(note)
        # "Orla Mill is a mill" says what "A mill" does.
        is_definition = note.casefold().startswith(f"{subject.casefold()} is ")
        fullest.setdefault(said[len(lead) :] if is_definition else said, note)
    kept = set(fullest.values())
    if len(fullest) <= _MOST_COMPARED:
        # Only in English can the words that a note adds be told from a negation.
        english = [said for said, note in fullest.items() if _is_english(note)]
        kept -= {note for said, note in fullest.items() if any(_extends(other, said) for other in english)}
    return [note for note in notes if note in kept]


def _words(text: str) -> Words:
    bare = (word.lstrip("\"'“‘(").rstrip("\"'”’).,;:!。") for word in text.split())
    # A lone capital within a sentence is a name, as in "vitamin A".
    return tuple(
        word.casefold()
        for position, word in enumerate(bare)
        if word and (word if position else word.casefold()) not in _EMPTY
    )


def _is_english(note: str) -> bool:
    said = note.casefold().split()
    return not _ENGLISH.isdisjoint(said) or (said[:1] in (["a"], ["an"]) and note.isascii())


def _extends(longer: Words, shorter: Words) -> bool:
    if len(longer) <= len(shorter):
        return False
    rest = iter(longer)
    return all(word in rest for word in shorter) and _decisive(longer) == _decisive(shorter)


def _decisive(said: Words) -> list[str]:
    return [
        word
        for word in said
        if word in _DECISIVE or word.endswith(("n't", "n’t")) or any(map(str.isdigit, word))
    ]
