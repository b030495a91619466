"""Turning a model's citation marks into the numbers of sources, as its answer arrives.

Our prompts ask for `[cite:3]`, which no text holds by chance. A bare `[3]` is read as a mark only in a reply
without one of those: from a model that strays, or to a user's prompt that asks for bare numbers.
"""

import re
from collections.abc import Sequence

from graphrag_assets.nlp.sentences import sentence_spans
from graphrag_assets.query.citations.quotes import Quote, overlap
from graphrag_assets.query.citations.sources import Sources
from graphrag_assets.query.records import Record

_LABEL = (
    r"data|records?|sources?|passages?|reports?|points?|entit(?:y|ies)|relationships?|claims?|refs?|ids?|see"
)
# Models stray from the form asked for: [cite: 1, 2], [^1], [1-3], 【1】, [Data: Reports (1, 2, +more)].
_BODY = re.compile(rf"(?:[\d\s,;:，、#^()+&.–-]|and|more|cite|{_LABEL}|[RSE](?=\d))+(?:†.*)?", re.IGNORECASE)
_OURS = re.compile(r"\s*cite", re.IGNORECASE)
REFUSAL_MARK = "[unanswered]"
"""A model is asked to open with this if the records do not answer, in whatever language it writes."""
_INSIDE = r"[^\[\]【】`\n]{0,200}"
_PIECE = re.compile(
    rf"(?P<ticks>`+)|(?P<blank>[ \t]?)(?P<twice>\[)?[\[【](?P<body>{_INSIDE})[\]】](?(twice)\])|\n"
    r"|(?P<space>[ \t]?)\((?P<round>cite: ?\d[\d ,;cite:]{0,60})\)"
)
_UNFINISHED = re.compile(
    rf"(?:[ \t]?(?:\[[\[【]{_INSIDE}[\]】]?|[\[【]{_INSIDE}|\((?:c[\d ,;cite:]{{0,66}})?)|`+|[ \t])\Z"
)
_NUMBERS = re.compile(r"(\d+)(?:\s*[–-]\s*(\d+))?")
_ENDS_CLAUSE = re.compile(r"[ \t]*(?:[.,;:!?)\[【|。，\r\n]|\Z)")
_BETWEEN_MARKS = re.compile(r"[\s,;.]*")
_WIDEST_RANGE, _YEARS = 10, range(1500, 2100)


class Checker:
    """What may be part of a citation is held back, until it is known."""

    def __init__(
        self, records: Sequence[Record], sources: Sources, question: str, bare: bool = False
    ) -> None:
        """`bare` says that the prompt asked for bare numbers."""
        self._records, self._sources, self._question, self._asked_bare = records, sources, question, bare
        self._material = "\n".join([question, *(record.text for record in records)])
        self.restart()

    def restart(self) -> None:
        """Forget what has been fed, and all that it cited."""
        self.text = self._held = ""
        self.unknown: list[str] = []
        self.unsupported: list[str] = []
        """The clauses that have lost all their marks, because no quote matches well enough."""
        self._ticks = ""
        """Those that opened the code that the text is in, where `x[0]` cites nothing."""
        self._has_ours = self._opens_with_refusal = self._has_refusal = False
        self._clause = self._before = ""
        self._marked = 0
        """Where the text after the last mark begins."""
        self._quotes: list[Quote] = []
        self._sources.clear()

    @property
    def refused(self) -> bool:
        """A refusal mark further on, in an answer with sources, only says that a part is missing."""
        return self._opens_with_refusal or (self._has_refusal and not self._sources.citations)

    def feed(self, piece: str) -> str:
        """The next part of the answer that is safe to show."""
        pending = self._held + piece
        cut = unfinished.start() if (unfinished := _UNFINISHED.search(pending)) else len(pending)
        return self._pass(pending, cut, is_last=False)

    def finish(self) -> str:
        rest = self._held.rstrip()
        if cut_off := re.search(r"[ \t]?[\[【]([^\[\]【】]*)\Z", rest):
            is_mark = _BODY.fullmatch(cut_off[1]) or "cite".startswith(cut_off[1])
            rest = rest[: cut_off.start()] if is_mark else rest
        return self._pass(rest, len(rest), is_last=True)

    def _pass(self, pending: str, cut: int, is_last: bool) -> str:
        before, position = len(self.text), 0
        matches = list(_PIECE.finditer(pending, 0, cut))
        self._has_ours = self._has_ours or (not self._asked_bare and any(map(_is_ours, matches)))
        for match in matches:
            self.text += pending[position : match.start()]
            position, following = match.start(), pending[match.end() :]
            # What follows a bare number tells whether it is a mark: the next word, or the rest of the reply.
            if not is_last and self._may_be_bare(match) and not (self._asked_bare and following.strip(" \t")):
                break
            self.text += self._replacement(match, following)
            position = match.end()
            if self._clause and self._marked < 0:
                self._marked = len(self.text)
        else:
            self.text += pending[position:cut]
            position = cut
        self._held = pending[position:]
        return self.text[before:]

    def _replacement(self, match: re.Match[str], following: str) -> str:
        body = match["body"] or match["round"]
        if match["ticks"]:
            self._ticks = "" if match["ticks"] == self._ticks else self._ticks or match["ticks"]
        elif match[0] == "\n":
            # Only a fence runs over lines, so a stray backtick cannot switch the checks off.
            self._ticks = self._ticks if len(self._ticks) >= 3 else ""
        elif body and f"[{body.strip().lower()}]" == REFUSAL_MARK:
            self._has_refusal = True
            self._opens_with_refusal |= not any(map(str.isalnum, self.text))
            return ""
        elif _is_ours(match) or (self._may_be_bare(match) and self._is_bare_mark(match, following)):
            marks = self._marks(_cited(body))
            return (match["blank"] or match["space"] or "") + marks if marks else ""
        elif body and body.isdecimal() and len(body) < 3 and match["blank"] and not self._ticks:
            # It would pass for the number of a source. Markdown shows it unchanged.
            return f"{match['blank']}\\{match[0].lstrip()}" if match[0].lstrip()[0] == "[" else match[0]
        return match[0]

    def _may_be_bare(self, match: re.Match[str]) -> bool:
        if self._has_ours or not (body := match["body"]) or _is_ours(match):
            return False
        # Some models fence their whole answer, and a citation after prose is still one.
        follows_prose = match["blank"] and (self.text[-1:].isalnum() or self.text.endswith((".", ")")))
        return bool(_BODY.fullmatch(body) and _NUMBERS.search(body) and (follows_prose or not self._ticks))

    def _is_bare_mark(self, match: re.Match[str], following: str) -> bool:
        """Not if the documents write it so, or if it looks like a year, an index, a range or a shape."""
        if re.search(r"[^\W\d]|\^|【", match[0]):
            return True
        word = re.search(r"\w*\Z", self.text[-40:])
        if (
            word
            and word[0]
            and (word[0] + match[0] in self._material or (not match["blank"] and word[0].isascii()))
        ):
            return False
        numbers = [int(number) for number in _cited(match["body"])]
        if len(numbers) > 1 and (
            0 in numbers or len(set(numbers)) < len(numbers) or match[0] in self._material
        ):
            return False
        if all(0 < number <= len(self._records) for number in numbers):
            return True
        may_be_invented = (len(numbers) == 1 or self._asked_bare) and numbers[0] not in _YEARS
        return may_be_invented and _ENDS_CLAUSE.match(following) is not None

    def _marks(self, numbers: Sequence[str]) -> str:
        """Adjacent marks share one clause, and no quote is given twice for it."""
        if not (self._clause and _BETWEEN_MARKS.fullmatch(self.text, self._marked)):
            self._begin_clause()
        elif self.unsupported[-1:] == [self._clause] and not self._quotes:
            self.unsupported.pop()
        shown = [int(n) for n in numbers if len(n) < 9 and 0 < int(n) <= len(self._records)]
        self.unknown += [number for number in numbers if len(number) >= 9 or int(number) not in shown]
        marks, self._marked = "", -1
        for number in shown:
            record = self._records[number - 1]
            for quote in self._sources.support.quotes(record, self._clause, self._before, self._question):
                if not any(overlap(quote, given) for given in self._quotes):
                    self._quotes.append(quote)
                    mark = self._sources.mark(quote)
                    marks += "" if mark in marks else mark
        if shown and not self._quotes:
            self.unsupported.append(self._clause)
        return marks

    def _begin_clause(self) -> None:
        """It runs from the last mark, or from the start of its sentence, up to here."""
        offset = max(0, len(self.text) - 1000)
        # A line of a reply is never hard-wrapped, and one that holds only the mark belongs to the last.
        offset = max(offset, self.text.rstrip().rfind("\n") + 1)
        if self.text.rstrip().endswith("```"):
            offset = max(0, self.text.rfind("```", 0, offset))
            spans = [(0, 0)]
        else:
            spans = sentence_spans(self.text[offset:]) or [(0, 0)]
        start = offset + spans[-1][0]
        cut = max(start, self._marked)
        self._before, self._clause = (
            re.sub(r"\[\d+\]|^\s*\d+[.)] ", "", text) for text in (self.text[start:cut], self.text[cut:])
        )
        self._clause, self._quotes = self._clause or " ", []


def _is_ours(match: re.Match[str]) -> bool:
    body = match["body"] or match["round"] or ""
    return bool(_OURS.match(body) and _BODY.fullmatch(body) and _NUMBERS.search(body))


def _cited(body: str) -> list[str]:
    numbers = []
    for first, last in _NUMBERS.findall(body.partition("†")[0]):
        if last and 0 < int(last) - int(first) <= _WIDEST_RANGE:
            numbers += [str(number) for number in range(int(first), int(last) + 1)]
        else:
            numbers += [first, last] if last else [first]
    return numbers or ["0"]
