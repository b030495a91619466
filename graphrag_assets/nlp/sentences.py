"""Sentence boundaries, as offsets into the text."""

import re
from itertools import pairwise
from math import inf
from statistics import median_low

from graphrag_assets.nlp.dates import MONTH_NUMBERS
from graphrag_assets.nlp.lexicon import FUNCTION, words

Span = tuple[int, int]

# These stand before something, so no sentence ends with them.
_LEADING = words(
    "mr mrs ms messrs dr prof mt gen col lt capt cmdr sgt maj adm rev hon gov sen rep pres v vs cf e.g i.e "
    "hr bzw mme mlle sra ste"
)
# These end one only if a word such as "The" or "He" follows.
_TRAILING = words("st ft jr sr inc ltd co corp bros dept univ ave ph")
_BEFORE_NUMBER = words("no nos nr vol fig pp ca approx est jan feb aug sep sept oct nov dec")
_ABBREVIATION_ENDINGS = {word[-2:] for word in _LEADING | _TRAILING | _BEFORE_NUMBER}
_STARTERS = FUNCTION - {"will", "may"}
_CLOSERS = "\"'”’»«“)\\]_*"
_NOTE_MARK = r"\[\^\w+\]|\^\d+"
# It opens with one class of characters, which the engine finds several times faster than alternatives.
_BOUNDARY = re.compile(
    r"[.!?…。！？।؟\n](?:"
    rf"(?<=[.!?…])(?<![.!?…].)(?P<stop>[.!?…]*+[{_CLOSERS}]*+(?:{_NOTE_MARK})*+)(?=\s+(?P<next>\S?))"
    r"|(?<=[a-z]{2}[.!?])(?=[A-Z](?:[a-z]* |[A-Z ]+:))"
    r"|(?<=[。！？।؟])[。！？।؟]*[”’」』）]*"
    r"|(?<=\n))"
)
_LAST_WORD = re.compile(r"(?<![\w.])[\w.]*$")
_NEXT_WORD = re.compile(r"\s+([A-Z][a-z]*)(?![\w.])")
_ITEM = re.compile(r"[ \t]*(?:[-*+•]|\d{1,3}[.)]) ")
_BLANKS = re.compile(r"\s*")
_BLOCK_START = re.compile(r"[ \t]*(?:\r?\n|$|[-*+•>|] |#|\d{1,3}[.)] )")
_LABEL = re.compile(r"[ \t]*[^\W\da-z_][^\Wa-z]*(?: [^\Wa-z]+)*: ")
_WRAPPED_LINE = range(45, 121)
"""A line that hard wrapping cut is usually about as long as a screen is wide."""
_NARROWEST = 24
"""No text is wrapped to fewer columns. A shorter line is a title or an item."""
_NEAR = 500
"""The characters on each side in which to look for a paragraph's other lines."""
# No line of any kind ends with one of the first. A title may end with one of the second: "How to sign in".
_NEVER_LAST = words(
    "a an the and or but of by than which whose because whether its their our der die das dem und von"
)
_SELDOM_LAST = words("as at for from in into on that to with auf für im mit zu")


def sentence_spans(text: str) -> list[Span]:
    """The sentences of a text, in order and without the blanks around them.

    A heading, a list item or a short line is a sentence of its own; a hard-wrapped line is not.
    """
    spans: list[Span] = []
    start = line_start = next_word = 0
    for match in _BOUNDARY.finditer(text):
        if match[0] == "\n":
            # Looked for once in each run of blank lines, which may be very long.
            if next_word <= match.start() and (blanks := _BLANKS.match(text, match.start())):
                next_word = blanks.end()
            ends = _line_ends_sentence(text, line_start, match.start(), text[next_word : next_word + 1])
            line_start = match.end()
        else:
            ends = match["stop"] is None or _stop_ends_sentence(text, match)
        if ends:
            _add_trimmed(spans, text, start, match.end())
            start = match.end()
    _add_trimmed(spans, text, start, len(text))
    return spans


def sentences(text: str) -> list[str]:
    """The sentences themselves, each on one line."""
    return [one_line(text[start:end]) for start, end in sentence_spans(text)]


def one_line(text: str) -> str:
    return " ".join(text.split())


def _stop_ends_sentence(text: str, stop: re.Match[str]) -> bool:
    if stop["next"] in (",", ";"):
        return False
    if stop["next"].islower():
        # Unless the writer uses no capitals at all, this is an abbreviation or speech that runs on.
        around = text[max(0, stop.start() - 200) : stop.end() + 200]
        return around.islower()
    if stop[0] != ".":
        return True
    ending = text[stop.start() - 2 : stop.start()]
    if ending.isalpha() and ending.lower() not in _ABBREVIATION_ENDINGS:
        return True
    before = _LAST_WORD.search(text, max(0, stop.start() - 12), stop.start())
    word = before[0] if before else ""
    last = word.rpartition(".")[2]
    is_initial = len(last) == 1 and last.isalpha()
    opens_line = stop.start() == len(word) or text[stop.start() - len(word) - 1] == "\n"
    # It numbers a list, or is a day as in "am 3. März".
    is_ordinal = word.isdigit() and len(word) < 3 and (opens_line or _is_month(text, stop.end()))
    if is_ordinal or (word.lower() in _LEADING and word != "V"):
        return False
    if word.lower() in _BEFORE_NUMBER:
        return not stop["next"].isdigit()
    if is_initial or word.lower() in _TRAILING:
        following = _NEXT_WORD.match(text, stop.end())
        is_numeral = text.endswith("War I", 0, stop.start())
        return is_numeral or (following is not None and following[1].lower() in _STARTERS)
    return True


def _is_month(text: str, start: int) -> bool:
    return "".join(text[start : start + 16].lower().split()[:1]).rstrip(".,") in MONTH_NUMBERS


def _line_ends_sentence(text: str, start: int, end: int, following: str) -> bool:
    if _BLOCK_START.match(text, end + 1) or text.startswith("#", start):
        return True
    if _ITEM.match(text, start) and text.startswith((" ", "\t"), end + 1):
        return False
    line = text[start:end].rstrip()
    last = line.rpartition(" ")[2]
    if _LABEL.match(text, end + 1):
        # `BO: ` opens a turn even if the last was broken off. `PEP 8: ` may go on with a sentence.
        dangles = last in _NEVER_LAST or last in _SELDOM_LAST
        return bool(_LABEL.match(line)) or not (dangles and len(line) in _WRAPPED_LINE)
    if following.islower() or end - start in _WRAPPED_LINE or (last in _NEVER_LAST and " " in line):
        return False
    if len(line) >= _NARROWEST and (last in _SELDOM_LAST or last.endswith(",")):
        return False
    # A link is not broken, so its line may be of any length.
    if "://" in line and len(line) > _WRAPPED_LINE.start and last.isalpha() and last.islower():
        return False
    # A wrapped line is one on which the next word did not fit.
    needed = len(line) + len("".join(text[end : end + _NEAR].split(maxsplit=1)[:1]))
    return needed < _NARROWEST or needed < _wrapped_width(text, start, end)


def _wrapped_width(text: str, start: int, end: int) -> float:
    """The length of the paragraph's lines that plainly run on, if it has some."""
    before = text[max(0, start - _NEAR) : start].rpartition("\n\n")[2]
    after = text[end : end + _NEAR].partition("\n\n")[0]
    lines = f"{before}{text[start:end]}{after}".split("\n")
    cut = [len(line) for line, below in pairwise(lines) if below.lstrip()[:1].islower()]
    width = median_low(cut) if cut else 0
    return width if width >= _NARROWEST else inf


def _add_trimmed(spans: list[Span], text: str, start: int, end: int) -> None:
    piece = text[start:end]
    if trimmed := piece.strip():
        first = start + len(piece) - len(piece.lstrip())
        spans.append((first, first + len(trimmed)))
