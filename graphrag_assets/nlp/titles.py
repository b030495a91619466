"""What a document's title names, if it is a name at all."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache

import regex

from graphrag_assets.nlp.lexicon import CALENDAR, DIVISIONS, FUNCTION, PARTICLES, words
from graphrag_assets.nlp.sentences import Span, one_line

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
_GAP = re.compile(r"[^\w\n]{0,3}\n?")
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
    pieces = _PIECE.findall(_folded(title.name))
    for start, end in _occurrences(_folded(text), pieces) if pieces else ():
        written = text[start:end]
        is_defined = start < _OPENING and DEFINES.match(text, end)
        # In running text, "the mill" is not "The Mill".
        is_capitalised = written[1:] != written[1:].lower() or written == title.name
        is_plain = len(pieces) == 1 and pieces[0] in FUNCTION
        if (is_defined and title.name != title.name.lower()) or (
            title.is_evident and is_capitalised and not is_plain
        ):
            yield start, end


def _folded(text: str) -> str:
    """In lower case, at the same offsets."""
    return text.replace("İ", "I").lower()


def _occurrences(text: str, pieces: list[str]) -> Iterator[Span]:
    """By plain search, since compiling a pattern for each title would cost more than all the rest."""
    start = -1
    while (start := text.find(pieces[0], start + 1)) >= 0:
        end = start + len(pieces[0])
        for piece in pieces[1:]:
            gap = _GAP.match(text, end)
            if not (gap and text.startswith(piece, gap.end())):
                break
            end = gap.end() + len(piece)
        else:
            if not (text[start - 1 : start].isalnum() or text[end : end + 1].isalnum()):
                yield start, end
