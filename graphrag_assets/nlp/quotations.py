"""Cutting excerpts that read whole: not inside a quotation, and of a long sentence at the ends of clauses."""

import re
from bisect import bisect_right
from collections.abc import Sequence

from graphrag_assets.nlp.sentences import Span, one_line

LONGEST_EXCERPT = 400
_MARKS = {"“": "”", "‘": "’", "»": "«", "«": "»", "„": "“", "「": "」"}
_QUOTATION = re.compile(
    r"“[^“”]{1,400}”|‘(?:[^‘’]|’(?=\w)){1,400}’(?!\w)|»[^\s»«][^»«]{0,400}«|«[^«»]{1,400}»|„[^„“]{1,400}“"
    r'|「[^「」]{1,400}」|"(?<!\w")[^\s"][^"]{0,400}"'
)
_STRAY_MARK = re.compile(r"[“”‘»«„「」\"]|’(?<![\w\s]’)")
_CLAUSE_END = re.compile(r"[;:](?=\s)|--|[—；]|(?P<weak>,(?=\s)|，)")


class Excerpts:
    """Every excerpt is a stretch of the text, on one line."""

    def __init__(self, text: str, sentences: Sequence[Span]) -> None:
        self._text = text
        self._whole: dict[Span, Span] = {}
        starts = [start for start, _ in sentences]
        for quotation in _QUOTATION.finditer(text):
            first, last = (bisect_right(starts, at) - 1 for at in (quotation.start(), quotation.end() - 1))
            start, end = self._whole.get(sentences[first], sentences[first])[0], sentences[last][1]
            if end - start <= LONGEST_EXCERPT:
                joined = sentences[bisect_right(starts, start) - 1 : last + 1]
                self._whole.update(dict.fromkeys(joined, (start, end)))

    def around(self, sentence: Span, first: int, last: int) -> str:
        return _without_outer_stray(one_line(self._text[slice(*self.span(sentence, first, last))]))

    def span(self, sentence: Span, first: int, last: int) -> Span:
        """The sentence with the rest of its quotation; of a long one, the clauses that hold first to last."""
        start, end = self._whole.get(sentence, sentence)
        return _clauses(self._text, sentence, first, last) if end - start > LONGEST_EXCERPT else (start, end)


def has_open_quotation(text: str) -> bool:
    return bool(_STRAY_MARK.search(_QUOTATION.sub("", text)))


def _without_outer_stray(text: str) -> str:
    """A sentence from the start or end of a long speech reads better without its one quotation mark."""
    if (text[:1] in _MARKS or text[:1] == '"' or text[-1:] in '”’«»」"') and has_open_quotation(text):
        return next((cut for cut in (text[1:], text[:-1]) if cut and not has_open_quotation(cut)), text)
    return text


def _clauses(text: str, sentence: Span, first: int, last: int) -> Span:
    start, end = sentence
    first = max(first, last - LONGEST_EXCERPT // 2) if last - first > LONGEST_EXCERPT else first
    if last - start > LONGEST_EXCERPT:
        left = last - LONGEST_EXCERPT
        before = _best_break(text, left, first)
        start = before.end() if before else text.rfind(" ", (left + first) // 2, first) + 1 or first
    if end - start > LONGEST_EXCERPT:
        right = start + LONGEST_EXCERPT
        after = _best_break(text, last, right)
        end = after.start() if after else max(text.rfind(" ", last, right), 0) or right
    return start, end


def _best_break(text: str, start: int, end: int) -> re.Match[str] | None:
    """The last semicolon, colon or dash; failing those, the last comma."""
    breaks = _CLAUSE_END.finditer(text, start, end)
    return max(breaks, key=lambda found: (not found["weak"], found.start()), default=None)
