"""Checking a model's citations as they arrive, and numbering the quotes that they lead to."""

import re
from collections.abc import Sequence

from graphrag_assets.query.citations.quotes import Quote, Quoter
from graphrag_assets.query.records import Record
from graphrag_assets.query.results import Citation
from graphrag_assets.search.reader import Reader
from graphrag_assets.text.sentences import sentences

_LABEL = (
    r"data|records?|sources?|passages?|reports?|points?|entit(?:y|ies)|relationships?|claims?|refs?|ids?|see"
)
# Models stray from [1, 2]: [^1], [1-3], 【1】, [Record 1], [Data: Reports (1, 2, +more)].
_BODY = re.compile(rf"(?:[\d\s,;:，、#^()+&.–-]|and|more|{_LABEL}|[RSE](?=\d))+(?:†.*)?", re.IGNORECASE)
_INSIDE = r"[^\[\]【】`\n]{0,200}"
_PIECE = re.compile(
    rf"(?P<ticks>`+)|(?P<blank>[ \t]?)(?P<twice>\[)?[\[【](?P<body>{_INSIDE})[\]】](?(twice)\])|\n"
)
_UNFINISHED = re.compile(rf"(?:[ \t]?(?:\[[\[【]{_INSIDE}[\]】]?|[\[【]{_INSIDE})|`+|[ \t])\Z")
_NUMBERS = re.compile(r"(\d+)(?:\s*[–-]\s*(\d+))?")
_MARK = re.compile(r"\s?\[\d+\]")
_WIDEST_RANGE = 10


class Sources:
    """The citations of one answer, numbered in the order of first use."""

    def __init__(self, reader: Reader) -> None:
        self.quoter = Quoter(reader)
        self._reader = reader
        self._cited: dict[tuple[str, int, int], Citation] = {}

    @property
    def citations(self) -> list[Citation]:
        return list(self._cited.values())

    def clear(self) -> None:
        self._cited.clear()

    def mark(self, quote: Quote) -> str:
        unit, document = self._reader.units.row(quote.unit, named=True), self._reader.document_of(quote.unit)
        start, end = unit["start_char"] + quote.start, unit["start_char"] + quote.end
        number, text = len(self._cited) + 1, self.quoter.text(quote)
        citation = Citation(number, document["id"], document["title"] or "", start, end, text, unit["id"])
        return f"[{self._cited.setdefault((document['id'], start, end), citation).number}]"


class Checker:
    """Turns record numbers into source numbers. What may be the start of a citation is held back."""

    def __init__(self, records: Sequence[Record], sources: Sources, question: str) -> None:
        self.text = ""
        self.unknown: list[str] = []
        self._records, self._sources, self._question = records, sources, question
        self._held = ""
        self._ticks = ""
        """Those that opened the code that the text is in, where `x[0]` cites nothing."""

    def feed(self, piece: str) -> str:
        """The next part of the answer that is safe to show."""
        pending = self._held + piece
        cut = unfinished.start() if (unfinished := _UNFINISHED.search(pending)) else len(pending)
        self._held = pending[cut:]
        return self._pass(pending[:cut])

    def restart(self) -> None:
        """Forget what has been fed, and all that it cited."""
        self.text = self._held = self._ticks = ""
        self.unknown.clear()
        self._sources.clear()

    def finish(self) -> str:
        rest, self._held = self._held.rstrip(), ""
        is_cut_citation = rest.lstrip().startswith(("[", "【")) and _BODY.fullmatch(rest.lstrip()[1:] or "0")
        return "" if is_cut_citation else self._pass(rest)

    def _pass(self, part: str) -> str:
        before, position = len(self.text), 0
        for match in _PIECE.finditer(part):
            self.text += part[position : match.start()]
            self.text += self._replacement(match)
            position = match.end()
        self.text += part[position:]
        return self.text[before:]

    def _replacement(self, match: re.Match[str]) -> str:
        body = match["body"]
        if match["ticks"]:
            self._ticks = "" if match["ticks"] == self._ticks else self._ticks or match["ticks"]
        elif body is None:
            # Only a fence runs over lines, so a stray backtick cannot switch the checks off.
            self._ticks = self._ticks if len(self._ticks) >= 3 else ""
        elif _BODY.fullmatch(body) and _NUMBERS.search(body) and not (self._ticks and self._is_code(match)):
            marks = "".join(dict.fromkeys(map(self._mark, _cited(body.partition("†")[0]))))
            repeated = marks and re.search(rf"{re.escape(marks)}(?:\[\d+\])*\Z", self.text[-60:])
            return match["blank"] + marks if marks and not repeated else ""
        return match[0]

    def _is_code(self, match: re.Match[str]) -> bool:
        """Some models fence their whole answer, and a citation after prose is still one."""
        return not (match["blank"] and (self.text[-1:].isalnum() or self.text.endswith((".", ")"))))

    def _mark(self, number: str) -> str:
        if len(number) < 9 and 0 < int(number) <= len(self._records):
            statement = "".join(sentences(_MARK.sub("", self.text[-600:]))[-1:])
            if quote := self._sources.quoter.support(
                self._records[int(number) - 1], statement, self._question
            ):
                return self._sources.mark(quote)
        self.unknown.append(number)
        return ""


def _cited(body: str) -> list[str]:
    numbers = []
    for first, last in _NUMBERS.findall(body):
        if last and 0 < int(last) - int(first) <= _WIDEST_RANGE:
            numbers += [str(number) for number in range(int(first), int(last) + 1)]
        else:
            numbers += [first, last] if last else [first]
    return numbers
