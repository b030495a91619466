"""Where a capital shows no name: in some languages, at a sentence's start, in headings and in markup."""

import re
from collections import Counter
from collections.abc import Iterable
from enum import Enum
from functools import lru_cache

import regex

from graphrag_assets.nlp.lexicon import FOREIGN_FUNCTION, FUNCTION, GERMAN, words
from graphrag_assets.nlp.outline import blocks
from graphrag_assets.nlp.sentences import Span

_SAMPLE = 1500
# Shorter text, such as "NASA" or a terse question, shows nothing of its writer's habits.
_FEWEST_WORDS = 4
_BEYOND_LATIN = re.compile(r"[^\x00-\u036f\u2000-\u206f]")
_CASELESS = regex.compile(r"\p{Lo}")
_CASED_WORD = regex.compile(r"[\p{Lu}\p{Ll}]+")
_OTHER_ALPHABET = regex.compile(r"[\p{Cyrillic}\p{Greek}\p{Armenian}]")
_ENGLISH = FUNCTION - FOREIGN_FUNCTION - words("a am an as in is no so was will also me on do of")

_OPENS_CLAUSE = regex.compile(
    r"(?r)(?:[:|•>#*…]|[.!?][\"”’)]*|--|[—–]|(?<!\S)-|[‘“«»„\[]|(?<!\S)[\"'])[\s_*]*\Z"
)
_INDENTED = regex.compile(r"(?r)\n[ \t]{2,}")
_LETTER = regex.compile(r"\p{L}")
_ADDRESS = re.compile(r"(?:https?://|www\.)\S+")
_NO_PROSE = re.compile(
    r"`[^`\n]+`|\[[A-Z ]+\]|\((?:\d{4} )?(?:Film|Song|Album)\)"
    r"|(?m:^\(\w+(?: \w+){0,2}\.?\)[ \r]*$)"
    r"|!\[[^\n]{0,200}?\](?=\()"
    r"|</?[a-z]+(?: [a-z-]+=[^<>\n]{1,200})?/?>|(?<=\])\([^()\s]+\)"
    r"|\((?:Laugh|Applau|Music|Crosstalk|Inaudible|Chuckle)[a-z]*\.?\)"
    r"|\[(?:Laugh|Applau|Music|Crosstalk|Inaudible|Chuckle)[a-z]*\.?\]"
)
_FENCE = re.compile(r"^[ \t]*```+(?P<language>[^`\s]*)[ \t\r]*$", re.MULTILINE)
_LINE_OF_CODE = re.compile(
    r"[{}\[]\s*$|[)\]][;:]\s*$|^\s*(?:[\]}]|[\w.\[\]]+ ?= ?\S|\"[^\"]+\" ?:|[\w.]+\(|--\w)"
)
_FEWEST_LINES = 4
_HEADING = regex.compile(r"#|(?i:chapter|part|section) [\dIVXL]+\b")
_CONTENT_WORD = regex.compile(r"(?<![\w'’-])\p{Ll}{5,}")


class Writing(Enum):
    ENGLISH = "English"
    OTHER_LANGUAGE = "another language with letter case"
    GERMAN = "German"
    CASELESS = "no letter case"
    LOWER = "lower case"
    UPPER = "capitals"


_REASONS = {
    Writing.GERMAN: "its nouns are all capitalised, as in German",
    Writing.CASELESS: "its script has no letter case",
    Writing.LOWER: "it is all in lower case",
    Writing.UPPER: "it is all in capitals",
}


def blind_spot(text: str) -> str | None:
    """Why capitals do not show the names in this text; None where they do."""
    return _REASONS.get(writing_of(text))


def writing_of(text: str) -> Writing:
    middle = max(0, (len(text) - _SAMPLE) // 2)
    sample = text[middle : middle + _SAMPLE]
    tokens = sample.lower().split()
    is_latin = not _BEYOND_LATIN.search(sample)
    if not is_latin and (caseless := len(_CASELESS.findall(sample))):
        # One such character says about as much as two letters.
        cased = sum(map(len, _CASED_WORD.findall(sample)))
        if caseless * 2 > cased:
            return Writing.CASELESS
    if len(tokens) >= _FEWEST_WORDS:
        if text.islower():
            return Writing.LOWER
        if text.isupper():
            return Writing.UPPER
    counts = Counter(tokens)
    english, german, foreign = (
        sum(counts[word] for word in counts.keys() & known) for known in (_ENGLISH, GERMAN, FOREIGN_FUNCTION)
    )
    if german > english and german * 2 > foreign and len(counts.keys() & GERMAN) > 1:
        return Writing.GERMAN
    if foreign > 2 * english + 1 or (not is_latin and len(_OTHER_ALPHABET.findall(sample)) * 3 > len(sample)):
        return Writing.OTHER_LANGUAGE
    return Writing.ENGLISH


def opens(text: str, writing: Writing, sentence_start: int, position: int) -> bool:
    if position == sentence_start:
        return True
    if text[position - 1] == " " and text[position - 2].isalpha():
        return text[position - 2] == "I" and position - 2 == sentence_start
    if writing is Writing.CASELESS:
        return False
    # An indented line may be one of verse.
    if _INDENTED.match(text, max(0, position - 16), position):
        return True
    is_first = position - sentence_start < 12 and not _LETTER.search(text, sentence_start, position)
    return is_first or bool(_OPENS_CLAUSE.search(text, max(0, position - 8), position))


def is_heading(text: str, start: int, end: int) -> bool:
    line = text.rfind("\n", max(0, start - 40), start) + 1
    # The stop after "Chapter XI." ends a sentence, but not the heading.
    if _HEADING.match(text, start) or (start - line < 20 and _HEADING.match(text, line)):
        return text[start] == "#" or not _CONTENT_WORD.search(text, start, end)
    if text[end - 1] in '.!?:,;"”’' or not text.startswith(("\n\n", "\r\n\r\n"), end):
        return False
    return text[start].isalnum() and end - start < 80 and not _CONTENT_WORD.search(text, start, end)


@lru_cache(maxsize=2)
def without_markup(text: str) -> str:
    """The text with code, tags, web addresses and stage directions blotted out, at the same offsets."""
    text = without_code(text)
    for pattern in (_NO_PROSE, _ADDRESS) if "://" in text or "www." in text else (_NO_PROSE,):
        text = blotted(text, [match.span() for match in pattern.finditer(text)])
    return text


@lru_cache(maxsize=2)
def without_code(text: str) -> str:
    """With code samples and front matter blotted out. A text unit may begin or end inside a sample."""
    if "\n" not in text:
        return text
    fence = _FENCE.search(text)
    opening = text[: fence.start() if fence else None]
    lines = [line for line in opening.splitlines() if line.strip()]
    is_code = 2 * sum(bool(_LINE_OF_CODE.search(line)) for line in lines) > len(lines)
    start = 0
    if is_code and (not fence["language"] if fence else len(lines) > _FEWEST_LINES):
        start = fence.end() if fence else len(text)
    samples = [
        (start + block.start, start + block.end)
        for block in blocks(text[start:])
        if block.kind in ("code", "front_matter")
    ]
    return blotted(text, [(0, start), *samples])


def blotted(text: str, spans: Iterable[Span]) -> str:
    pieces, done = [], 0
    for start, end in sorted(spans):
        start = max(start, done)
        pieces += [text[done:start], "|" * (end - start)]
        done = max(end, done)
    return "".join([*pieces, text[done:]])
