"""What a document's title names, if it is a name at all."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache

import regex

from graphrag_assets.text.lexicon import CALENDAR, DIVISIONS, FUNCTION, PARTICLES, words
from graphrag_assets.text.sentences import Span, one_line

_QUALIFIED = regex.compile(r"(?P<name>.*\S) \((?P<qualifier>[^()]+)\)")
_FILE_NAME = regex.compile(
    r"_|[/\\].*[/\\]|\.[a-z][a-z\d]{1,4}$|\d{4}-\d\d-\d\d|\d{5}|^\S*[-.]\S*[-.]\d|\b[vV]\d| \(\d\)$"
)
_GENERIC = words(
    "about abstract agenda annual appendix article background changelog conclusion contents copy daily doc "
    "document draft faq file final guide home index intro introduction licence license log meeting memo "
    "minutes misc monthly new note notes overview page plan preface quarterly readme report sample story "
    "summary test text todo transcript untitled update weekly"
)
_HEADLINE = regex.compile(
    r"(?i)^(?:how|why|what|when|who|\d+ (?:ways|things|reasons|tips)|list of|re:|fwd?:)\s| \| |"
    r"\s(?:acquires|announces|beats|buys|cuts|faces|hires|joins|launches|opens|plans|raises|reports|"
    r"resigns|says|sues|unveils|warns|wins)\s"
)
_MOST_WORDS = 16
_PIECE = regex.compile(r"[\p{L}\p{M}\p{N}]+[+#]*")
_OPENING = 40
DEFINES = regex.compile(r"[\"”’!?.*_ ]{0,4}(?:\(|,? ?(?:is|was|are|were) (?:an?|the|one)\b|, (?:also|or)\b)")
"""What follows a name that is being introduced."""


@dataclass(frozen=True)
class Title:
    """`Body Count (1987 film)` is the name `Body Count` with the qualifier `1987 film`."""

    text: str
    name: str
    qualifier: str
    is_evident: bool
    """It has the form of a name. Otherwise it counts only where the text defines it."""


def split_qualifier(title: str) -> tuple[str, str]:
    match = _QUALIFIED.fullmatch(title) if title.endswith(")") else None
    return (match["name"], match["qualifier"]) if match else (title, "")


@lru_cache(maxsize=256)
def read_title(title: str) -> Title | None:
    """None for a title that cannot be a name: a file name, "Chapter 3", "Meeting notes"."""
    text = one_line(title).removesuffix(" (disambiguation)")
    name, qualifier = split_qualifier(text)
    parts = name.split()
    plain = [word for word in regex.findall(r"\p{L}+", name.lower()) if word not in ("the", "of")]
    if not parts or len(parts) > _MOST_WORDS or len(text) > 120 or _FILE_NAME.search(text):
        return None
    is_numbered_part = len(parts) > 1 and regex.fullmatch(r"(?:\d+|[IVXL]+)[.:]?", parts[1])
    if not qualifier and (
        all(word in _GENERIC or word in CALENDAR or len(word) == 1 for word in plain)
        or (is_numbered_part and parts[0].lower() in DIVISIONS)
    ):
        return None
    lower = [word for word in name.partition(",")[0].split() if word.islower() and word[0].isalpha()]
    is_sentence_case = any(word not in FUNCTION and word not in PARTICLES for word in lower)
    is_headline = len(name.partition(",")[0].split()) > 8 or _HEADLINE.search(name)
    has_capital = name != name.lower()
    is_evident = has_capital and (bool(qualifier) or not (is_sentence_case or is_headline))
    return Title(text, name, qualifier, is_evident)


def title_spans(text: str, title: Title) -> Iterator[Span]:
    """Where the text names its title, whatever small words and punctuation the title holds."""
    pieces = _PIECE.findall(title.name)
    if not pieces or pieces[0].lower() not in text.lower():
        return
    for match in _pattern(tuple(pieces)).finditer(text):
        is_defined = DEFINES.match(text, match.end()) and match.start() < _OPENING
        # In running text, "the mill" is not "The Mill".
        is_capitalised = match[0][1:] != match[0][1:].lower() or match[0] == title.name
        is_plain = len(pieces) == 1 and pieces[0].lower() in FUNCTION
        if (is_defined and title.name != title.name.lower()) or (
            title.is_evident and is_capitalised and not is_plain
        ):
            yield match.span()


@lru_cache(maxsize=64)
def _pattern(pieces: tuple[str, ...]) -> re.Pattern[str]:
    return re.compile(
        r"(?<![^\W_])" + r"[^\w\n]{0,3}\n?".join(map(re.escape, pieces)) + r"(?![^\W_])", re.IGNORECASE
    )
