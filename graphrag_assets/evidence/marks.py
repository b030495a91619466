"""Turning a model's marks, such as `[cite:3.2]`, into the numbers of sources, as its answer arrives."""

import re
from collections.abc import Iterator, Sequence

from graphrag_assets.evidence.pointers import Pointer, pointers
from graphrag_assets.evidence.quotes import Quote, Sources
from graphrag_assets.evidence.records import Evidence, Record
from graphrag_assets.evidence.scorer import FEWEST_TERMS, Scorer
from graphrag_assets.nlp.sentences import sentence_spans, sentences
from graphrag_assets.nlp.terms import terms

REFUSAL_MARK = "[unanswered]"
"""A model is asked to open with this if the records do not answer, in whatever language it writes."""
MARK = re.compile(
    r"[ \t]?[\[(【]\s?cite[:： ]+(?P<pointers><?\d[^\[\]()【】`\n]{0,200})[\])】]", re.IGNORECASE
)
_PIECE = re.compile(
    rf"{MARK.pattern}|(?P<refusal>[ \t]?{re.escape(REFUSAL_MARK)})|(?P<ticks>`+)|\n|(?P<bare>\[\d\d?\])",
    re.IGNORECASE,
)
_UNFINISHED = re.compile(
    r"(?:[ \t]?[\[【][^\[\]【】`\n]{0,210}|[ \t]?\(\s?(?:c[^()\n]{0,210})?|`+|[ \t])\Z", re.IGNORECASE
)
_CUT_OFF = re.compile(r"[ \t]?[\[【](?:c|ci|cit|cite[^\]】]*)?\Z")
_BETWEEN_MARKS = re.compile(r"[\s,;.]*")
_DETAIL = 0.3
"""A clause is a detail of one quote if that holds so much more of it than the shared statement does."""
_LONGEST_CLAUSE = 1000
"""In characters."""


def resolve(pointer: Pointer, records: Sequence[Record]) -> Quote | Evidence | None:
    """What a pointer stands for, or None if the model was shown no such thing."""
    if not 0 < pointer.record <= len(records):
        return None
    record = records[pointer.record - 1]
    if pointer.part is None:
        return record.evidence
    return record.parts[pointer.part - 1].source if 0 < pointer.part <= len(record.parts) else None


class MarkReader:
    """It holds back what may be part of a mark, until that is known."""

    def __init__(self, records: Sequence[Record], sources: Sources, scorer: Scorer, question: str) -> None:
        self._records, self._sources, self._scorer, self._question = records, sources, scorer, question
        self.restart()

    def restart(self) -> None:
        """Forget what has been fed, and all that it cited."""
        self.text = self._held = ""
        self.bad_pointers: list[Pointer] = []
        """Those at something that the model was not shown, or that is on another subject."""
        self.unsupported: list[str] = []
        """The clauses that have lost all their marks, because no sentence matches well enough."""
        self._ticks = ""
        """Those that opened the code that the text is in."""
        self.has_marks = self._opens_with_refusal = self._has_refusal = False
        self._clause = ""
        self._after_mark = 0
        self._quotes: list[Quote] = []
        """Those of the clause."""
        self._sources.clear()

    @property
    def refused(self) -> bool:
        """A refusal mark further on, in an answer with sources, only says that a part is missing."""
        return self._opens_with_refusal or (self._has_refusal and not self._sources.citations)

    def feed(self, piece: str) -> str:
        """The next part of the answer that is safe to show."""
        pending = self._held + piece
        cut = unfinished.start() if (unfinished := _UNFINISHED.search(pending)) else len(pending)
        self._held = pending[cut:]
        return self._read(pending[:cut])

    def finish(self) -> str:
        rest, self._held = _CUT_OFF.sub("", self._held.rstrip()), ""
        return self._read(rest)

    def unmarked_support(self) -> list[Quote]:
        """For a model that marks nothing: the sentences that say what its statements do."""
        evidence = Evidence.of_all([record.evidence for record in self._records])
        return [quote for said in sentences(self.text) for quote in self._support(said, evidence)]

    def _read(self, text: str) -> str:
        before, position = len(self.text), 0
        for match in _PIECE.finditer(text):
            self.text += text[position : match.start()]
            self.text += self._replacement(match)
            position = match.end()
            if match["pointers"]:
                self.has_marks, self._after_mark = True, len(self.text)
        self.text += text[position:]
        return self.text[before:]

    def _replacement(self, match: re.Match[str]) -> str:
        if match["pointers"]:
            marks = self._marks(pointers(match["pointers"]))
            return match[0][0] + marks if marks and match[0][0].isspace() else marks
        if match["refusal"]:
            self._has_refusal = True
            self._opens_with_refusal |= not any(map(str.isalnum, self.text))
            return ""
        if match["bare"]:
            # It would pass for the number of a source. Markdown shows it unchanged.
            is_index = self._ticks or re.fullmatch(r"[\w\\]", self.text[-1:], re.ASCII)
            return match[0] if is_index else f"\\{match[0]}"
        if match["ticks"]:
            self._ticks = "" if match["ticks"] == self._ticks else self._ticks or match["ticks"]
        elif len(self._ticks) < 3:
            # Only a fence runs over lines, so a stray backtick does not last.
            self._ticks = ""
        return match[0]

    def _marks(self, cited: Sequence[Pointer]) -> str:
        """Adjacent marks share one clause, and no quote is given twice for it."""
        if not (self._clause and _BETWEEN_MARKS.fullmatch(self.text, self._after_mark)):
            self._clause, self._quotes = self._last_clause(), []
        elif self.unsupported[-1:] == [self._clause] and not self._quotes:
            self.unsupported.pop()
        quoter, new = self._sources.quoter, list[Quote]()
        for quote in map(quoter.with_table, quoter.joined(self._quotes_for(cited))):
            if not any(quote.overlaps(given) for given in self._quotes + new):
                new.append(quote)
        self._quotes += new
        records = [self._records[each.record - 1] for each in cited if 0 < each.record <= len(self._records)]
        if not self._quotes and not all(record.is_exact for record in records):
            self.unsupported.append(self._clause)
        return self._sources.marks(new)

    def _quotes_for(self, cited: Sequence[Pointer]) -> Iterator[Quote]:
        """The sentences that the model pointed at. Where it did not, or not well, the scorer chooses."""
        sources = {pointer: resolve(pointer, self._records) for pointer in cited}
        pointed = [source for source in sources.values() if isinstance(source, Quote)]
        is_astray = bool(pointed) and self._is_astray(cited, pointed)
        for pointer, source in sources.items():
            if source is None or (is_astray and isinstance(source, Quote)):
                self.bad_pointers.append(pointer)
                source = (
                    None if pointed and not is_astray else resolve(Pointer(pointer.record), self._records)
                )
            if isinstance(source, Quote):
                yield source
            elif source is not None and self._records[pointer.record - 1].is_exact:
                nearest = self._support(self._clause, Evidence((), source.units)) if len(source.units) else []
                yield from nearest or source.quotes
            elif source is not None and self._restates(self._records[pointer.record - 1]):
                yield from source.quotes
            elif source is not None:
                yield from self._support(self._clause, source)

    def _is_astray(self, cited: Sequence[Pointer], pointed: Sequence[Quote]) -> bool:
        """A figure that no sentence has may be the model's own sum, so it alone says nothing."""
        scorer, clause = self._scorer, self._clause
        if scorer.has_other_figures(clause, pointed):
            records = (resolve(Pointer(each.record), self._records) for each in cited)
            evidence = Evidence.of_all([each for each in records if isinstance(each, Evidence)])
            if scorer.shares_a_figure(clause, scorer.support(clause, evidence)):
                return True
        return scorer.is_unrelated(clause, pointed)

    def _restates(self, record: Record) -> bool:
        """Whether the clause gives what a record's quotes share, and not a detail of one of them."""
        if not record.shared:
            return False
        wanted = self._scorer.clause(self._clause)
        shared = wanted.share(dict.fromkeys(wanted.weights.keys() & terms(record.shared), 1.0))
        detail = max((match.share for match in self._scorer.among(wanted, record.evidence)), default=0)
        return detail - shared < _DETAIL and not self._scorer.is_unrelated(
            self._clause, record.evidence.quotes
        )

    def _support(self, clause: str, evidence: Evidence) -> list[Quote]:
        # "Yes" or a name alone says little without its question.
        if len(terms(clause)) < FEWEST_TERMS:
            return self._scorer.support(f"{clause} {self._question}", evidence) or self._scorer.support(
                clause, evidence
            )
        return self._scorer.support(clause, evidence)

    def _last_clause(self) -> str:
        """It runs from the last mark, or from the start of its sentence, up to here."""
        text = self.text.rstrip()
        # A line of a reply is never hard-wrapped, and one that holds only the mark belongs to the last.
        start = max(len(text) - _LONGEST_CLAUSE, text.rfind("\n") + 1)
        if text.endswith("```"):
            start = max(0, text.rfind("```", 0, start))
        else:
            start += (sentence_spans(text[start:]) or [(0, 0)])[-1][0]
        return re.sub(r"\[\d+\]|^\s*\d+[.)] ", "", text[max(start, self._after_mark) :]) or " "
