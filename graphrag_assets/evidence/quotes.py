"""Quotes of text units, and the citations that they become."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any, NamedTuple, TypedDict

import polars as pl

from graphrag_assets.evidence.sentences import LONGEST_QUOTE, LONGEST_SENTENCE, Sentence, sentences_of
from graphrag_assets.nlp.outline import Place, place_at, table_header
from graphrag_assets.nlp.sentences import one_line
from graphrag_assets.retrieval.reader import Mask, Reader, own_metadata
from graphrag_assets.retrieval.timeline import periods_asked, timeline
from graphrag_assets.retrieval.writer import PAGE_LABELS

_LONGEST_VALUE = 80
"""In characters. A longer value of the metadata is content, and no label."""
_MOST_METADATA = 300
"""In characters, for all the values that label one document."""


class Quote(NamedTuple):
    """Offsets are within the text unit."""

    unit: int
    start: int
    end: int

    def overlaps(self, other: "Quote") -> bool:
        return self.unit == other.unit and self.start < other.end and other.start < self.end


@dataclass(frozen=True)
class Citation:
    """What `[number]` in an answer stands for: the document's text from `start_char` up to `end_char`."""

    number: int
    document_id: str
    title: str
    start_char: int
    end_char: int
    quote: str
    text_unit_id: str
    date: str | None = None
    """Its section's, or else its document's, in ISO 8601."""
    speaker: str | None = None
    section: str | None = None
    page: int | None = None
    page_label: str | None = None
    """The number that is printed on that page, such as "xii", if the document's differ from their places."""
    later_version_id: str | None = None
    """The id of the document's next version, if the collection holds one."""
    status: str | None = None
    """The document's metadata of that name, such as "Rejected"."""


class Standing(TypedDict):
    """What a passage or a citation says beside its place."""

    page_label: str | None
    later_version_id: str | None
    status: str | None


def standing_of(document: Mapping[str, Any], page: int | None, later_versions: Mapping[str, str]) -> Standing:
    metadata = json.loads(document["metadata"] or "{}")
    labels = metadata.get(PAGE_LABELS)
    label = labels[page - 1] if page and isinstance(labels, list) and page <= len(labels) else None
    status = next((value for name, value in metadata.items() if name.lower() == "status"), None)
    is_label = isinstance(status, str) and 0 < len(status.strip()) <= _LONGEST_VALUE
    return Standing(
        page_label=str(label) if label else None,
        later_version_id=later_versions.get(document["id"]),
        status=one_line(str(status)) if is_label else None,
    )


def place_line(title: str, place: Place, standing: Standing) -> str:
    """As people cite: title, date, speaker, section and page, where each is known, and whether it holds."""
    # The outermost heading is often the title, and a meeting's is often its date.
    section = "" if place.section == title else (place.section or "").removeprefix(f"{title} > ")
    page = f"p. {standing['page_label'] or place.page}" if place.page else ""
    earlier = "earlier version" if standing["later_version_id"] else ""
    status = f"status: {standing['status']}" if standing["status"] else ""
    parts = (title, place.date, place.speaker, section, page, earlier, status)
    return ", ".join(dict.fromkeys(filter(None, parts)))


def short_metadata(document: Mapping[str, Any]) -> dict[str, str]:
    """The fields that say in a few words what a document is, such as its author."""
    kept, headroom = {}, _MOST_METADATA
    for field, value in own_metadata(document).items():
        items = value if isinstance(value, list) else [value]
        text = one_line(", ".join(str(item) for item in items if isinstance(item, str | int | float)))
        if 0 < len(text) <= min(_LONGEST_VALUE, headroom - len(field)) and text != document["title"]:
            kept[one_line(field)] = text
            headroom -= len(field) + len(text)
    return kept


class Quoter:
    """It reads each text unit once for a question."""

    def __init__(self, reader: Reader, allowed: Mask | None = None) -> None:
        """`allowed` are the text units within the question's filter."""
        self.reader, self._allowed = reader, allowed
        self.row = row = cache(lambda unit: reader.units.row(unit, named=True))
        self.document = cache(reader.document_of)
        self.standing = cache(
            lambda unit, page=None: standing_of(reader.document_of(unit), page, reader.later_versions)
        )
        self._sentences = cache(
            lambda unit: {Quote(unit, s.start, s.end): s for s in sentences_of(row(unit))}
        )

    def sentences(self, unit: int) -> dict[Quote, Sentence]:
        return self._sentences(unit)

    def text(self, quote: Quote) -> str:
        return str(self.row(quote.unit)["text"][quote.start : quote.end])

    def place(self, quote: Quote) -> Place:
        row = self.row(quote.unit)
        return place_at(row, row["start_char"] + quote.start)

    def source(self, quote: Quote) -> str:
        """Where a quote stands."""
        document, place, edition = self.document(quote.unit), self.place(quote), self.edition(quote.unit)
        line = place_line(document["title"] or document["id"], place, self.standing(quote.unit, place.page))
        return one_line(f"{line} ({edition})" if edition else line)

    def edition(self, unit: int) -> str:
        """The document's id, if that may be all that names its period or version. Those are only guesses."""
        document = self.document(unit)
        title = document["title"] or document["id"]
        has_period = timeline(self.reader).label(unit) and not periods_asked(title)
        is_needed = has_period or document["id"] in self.reader.with_versions
        return str(document["id"]) if is_needed and title != document["id"] else ""

    def version_note(self, document_id: str) -> str:
        """What the model is told of an earlier version. It names no document outside the filter."""
        if not (later := self.reader.later_versions.get(document_id)):
            return ""
        is_allowed = self._allowed is None or later in self._allowed_documents
        return f"An earlier version; the next is {later if is_allowed else 'outside the filter'}"

    @cached_property
    def _allowed_documents(self) -> set[str]:
        return set(self.reader.units["document_id"].filter(pl.Series(self._allowed)).unique())

    def within(self, quote: Quote) -> list[Quote]:
        """The sentences that a span touches. An earlier release may have divided its text otherwise."""
        return [sentence for sentence in self.sentences(quote.unit) if sentence.overlaps(quote)]

    def lead(self, quote: Quote) -> Quote | None:
        """What a sentence is read under: its table's header, or the line that opens its list or code."""
        sentences = self.sentences(quote.unit)
        if quote not in sentences or (block := sentences[quote].block).kind not in ("table", "list", "code"):
            return None
        if block.kind == "table":
            header = table_header(self.row(quote.unit)["text"], block)
            return (
                Quote(quote.unit, block.start, block.start + len(header))
                if header and quote.start > block.start
                else None
            )
        before = [each for each in sentences if each.end <= block.start][-1:]
        is_bound = before and self.adjoins(before[0], Quote(quote.unit, block.start, block.end))
        return before[0] if is_bound and self.announces(before[0]) else None

    def with_lead(self, quote: Quote) -> list[Quote]:
        """A quote after what it is read under."""
        leads = (self.lead(sentence) for sentence in self.within(quote)[:1])
        return [*filter(None, leads), quote]

    def with_neighbours(self, quote: Quote) -> list[Quote]:
        """A sentence between those beside it, which may name its subject or hold its exception."""
        sentences = list(self.sentences(quote.unit))
        before = [each for each in sentences if each.end <= quote.start][-1:]
        after = [each for each in sentences if each.start >= quote.end][:1]
        return [each for each in (*before, quote, *after) if self.place(each) == self.place(quote)]

    def announces(self, quote: Quote) -> bool:
        """Whether it ends at a colon, or breaks off where a list, a table or code begins."""
        last = self.text(quote).rstrip("*_ ")[-1:]
        following = next((s for s in self.sentences(quote.unit).values() if s.start >= quote.end), None)
        opens_block = (
            following and following.block.kind != "paragraph" and following.start == following.block.start
        )
        return last in (":", "：") or (bool(opens_block) and (last.isalnum() or last == ","))

    def joined(self, sentences: Iterable[Quote]) -> list[Quote]:
        """Neighbours from one speaker and section make one quote, in the order of their first mention."""
        first_mentions = {quote: place for place, quote in enumerate(dict.fromkeys(sentences))}
        runs: list[tuple[int, Quote]] = []
        for quote in sorted(first_mentions):
            place = first_mentions[quote]
            if runs and self.adjoins(runs[-1][1], quote) and quote.end - runs[-1][1].start <= LONGEST_QUOTE:
                earlier, run = runs.pop()
                place, quote = min(place, earlier), run._replace(end=max(run.end, quote.end))
            runs.append((place, quote))
        return [quote for _, quote in sorted(runs)]

    def with_table(self, quote: Quote) -> Quote:
        """A row is quoted with its table, if that is short, since the header says what the row means."""
        for sentence in self.within(quote)[:1]:
            kind, start, end = self.sentences(quote.unit)[sentence].block
            if kind == "table" and end - start <= LONGEST_SENTENCE:
                return Quote(quote.unit, start, max(end, quote.end))
        return quote

    def adjoins(self, first: Quote, second: Quote) -> bool:
        """Whether the second follows the first with no word between, from one speaker and section."""
        if first.unit != second.unit or second.start < first.start:
            return False
        between = self.row(first.unit)["text"][first.end : second.start]
        return not any(map(str.isalnum, between)) and self.place(first) == self.place(second)


class Sources:
    """The citations of one answer, numbered in the order of first use."""

    def __init__(self, quoter: Quoter) -> None:
        self.quoter = quoter
        self._cited: dict[tuple[str, int, int], Citation] = {}

    @property
    def citations(self) -> list[Citation]:
        return list(self._cited.values())

    def clear(self) -> None:
        self._cited.clear()

    def marks(self, quotes: Iterable[Quote]) -> str:
        """Such as "[1][2]"."""
        return "".join(dict.fromkeys(f"[{self._cite(quote).number}]" for quote in quotes))

    def _cite(self, quote: Quote) -> Citation:
        unit, document = self.quoter.row(quote.unit), self.quoter.document(quote.unit)
        start, end = unit["start_char"] + quote.start, unit["start_char"] + quote.end
        place = self.quoter.place(quote)
        citation = Citation(
            number=len(self._cited) + 1,
            document_id=document["id"],
            title=document["title"] or "",
            start_char=start,
            end_char=end,
            quote=self.quoter.text(quote),
            text_unit_id=unit["id"],
            **place._asdict(),
            **self.quoter.standing(quote.unit, place.page),
        )
        return self._cited.setdefault((document["id"], start, end), citation)
