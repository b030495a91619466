"""The records that a model is shown. Each carries the evidence that it was drawn from."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from graphrag_assets.evidence.quotes import Quote, Quoter, short_metadata
from graphrag_assets.evidence.sentences import with_numbers
from graphrag_assets.nlp.outline import context_of
from graphrag_assets.nlp.sentences import one_line
from graphrag_assets.nlp.tokens import TokenCounter
from graphrag_assets.retrieval.reader import Mask, Reader, Rows, per_reader
from graphrag_assets.tables import content_id

# Loading tiktoken costs a third of a query's CPU time, and a budget needs only a cautious figure.
COUNTER = TokenCounter()
MARK_OPENING = "[cite:"
_MARK_TOKENS = 7
"""What a record's own mark and line break cost."""
_WORTH_CLIPPING = 60
"""In tokens. The start of a record says too little if it is any shorter."""


@dataclass(frozen=True, eq=False)
class Evidence:
    """Where a statement comes from."""

    quotes: Sequence[Quote] = ()
    """The sentences that a model pointed at."""
    units: Rows = field(default_factory=lambda: np.zeros(0, np.int64))
    """The text units behind it, which the scorer searches for what no pointer covers."""

    @classmethod
    def of_all(cls, parts: Sequence["Evidence"]) -> Self:
        quotes = dict.fromkeys(quote for part in parts for quote in part.quotes)
        return cls(list(quotes), np.unique(np.concatenate([cls().units, *(part.units for part in parts)])))


class Part(NamedTuple):
    """What a number such as `<2>` in a record stands for: a document's sentence, or a report's finding."""

    start: int
    """In the record's text."""
    source: Quote | Evidence


@dataclass(frozen=True, eq=False)
class Record:
    kind: str
    id: str
    text: str
    evidence: Evidence
    parts: Sequence[Part] = ()
    shared: str = ""
    """A statement that a model found in every one of the evidence's quotes."""
    is_exact: bool = False
    """It is a line of a tool's result, such as a listed document. Its citation needs no scorer's consent."""

    @cached_property
    def shown(self) -> str:
        return with_numbers(self.text, [part.start for part in self.parts])

    @cached_property
    def tokens(self) -> int:
        return COUNTER.count(self.shown) + _MARK_TOKENS

    def clipped(self, tokens: int) -> Self:
        """Its start, with the parts that lie there."""
        record = self
        while record.tokens > tokens:
            text = record.text[: len(record.text) * tokens // record.tokens]
            parts = [part for part in self.parts if part.start < len(text)]
            # A sentence that is cut off is not one to point at.
            text, parts = (text[: parts[-1].start].rstrip(), parts[:-1]) if parts[1:] else (text, parts)
            record = replace(self, text=text, parts=parts)
        return record


def fill(records: Iterable[Record], budget: int) -> list[Record]:
    """The first records that fit. Where not even one does, its start."""
    kept: list[Record] = []
    for record in records:
        if record.tokens > budget:
            return kept if kept or budget <= _WORTH_CLIPPING else [record.clipped(budget)]
        kept.append(record)
        budget -= record.tokens
    return kept


def within_filter(records: Iterable[Record], allowed: Mask | None) -> Iterable[Record]:
    """A description blends its sources, so one source outside the filter rules it out."""
    if allowed is None:
        return records
    return (record for record in records if record.kind != "report" and allowed[record.evidence.units].all())


def size(records: Iterable[Record]) -> int:
    return sum(record.tokens for record in records)


def in_batches(records: Sequence[Record], tokens: int) -> list[list[Record]]:
    batches, start = [], 0
    while batch := fill((records[place] for place in range(start, len(records))), tokens):
        batches.append(batch)
        start += len(batch)
    return batches


def listed(records: Sequence[Record]) -> str:
    """Each under the mark that cites it, such as `[cite:1]`."""
    return "\n".join(f"{MARK_OPENING}{number}] {record.shown}" for number, record in enumerate(records, 1))


def passage_heading(quote: Quote, quoter: Quoter, notes: Sequence[str] = ()) -> str:
    """The line that says where a passage stands, for its text from a quote on."""
    document, place = quoter.document(quote.unit), quoter.place(quote)
    about = context_of(quoter.row(quote.unit) | place._asdict(), title=False).splitlines()
    standing = quoter.standing(quote.unit)
    about.append(quoter.version_note(document["id"]))
    # The status must not be among the metadata that has no room.
    labels = {name: text for name, text in short_metadata(document).items() if name.lower() != "status"}
    labels = ({"Status": standing["status"]} if standing["status"] else {}) | labels
    about += [f"{name}: {text}" for name, text in labels.items() if text != place.date]
    if edition := quoter.edition(quote.unit):
        about.append(f"Document: {edition}")
    return one_line(f"Passage of {document['title'] or document['id']}{_aside([*about, *notes])}:")


def passage_record(unit: int, quoter: Quoter, notes: Sequence[str] = (), start: int = 0) -> Record:
    """The text from `start` on, as it was written."""
    row = quoter.row(unit)
    heading = f"{passage_heading(Quote(unit, start, start), quoter, notes)}\n"
    parts = [Part(len(heading) + q.start - start, q) for q in quoter.sentences(unit) if q.start >= start]
    return Record("passage", row["id"], heading + row["text"][start:], Evidence((), np.array([unit])), parts)


def point_record(statement: str, quotes: Sequence[Quote], evidence: Evidence, quoter: Quoter) -> Record:
    """A model's statement, over the sentences that it rests on, so that the writer can point at them."""
    text, parts, last = one_line(statement), [], None
    spans = (span for quote in quotes for span in quoter.with_lead(quote))
    for quote in dict.fromkeys(each for span in spans for each in quoter.within(span) or [span]):
        text += " " if last and quoter.adjoins(last, quote) else f"\nFrom {quoter.source(quote)}: "
        last = quote
        parts.append(Part(len(text), quote))
        text += one_line(quoter.text(quote))
    return Record("point", content_id(text), text, evidence, parts)


def entity_record(entity: int, reader: Reader) -> Record:
    row, units = reader.entities.row(entity, named=True), reader.entity_units[entity][0]
    also = f"also {', '.join(row['aliases'][:3])}" if row["aliases"] else ""
    text = f"Entity {row['title']}{_aside([row['type'], also, _dates(units, reader)])}: {row['description']}"
    return Record("entity", row["id"], text, Evidence((), units))


def relationship_record(row: Mapping[str, Any], reader: Reader) -> Record:
    ends, evidence = f"{row['source']} > {row['type']} > {row['target']}", _stored_evidence(row, reader)
    text = f"Relationship {ends}{_aside([_dates(evidence.units, reader)])}: {row['description']}"
    return Record("relationship", row["id"], text, evidence)


def claim_record(row: Mapping[str, Any], reader: Reader) -> Record:
    evidence = _stored_evidence({"evidence": [row], "text_unit_ids": [row["text_unit_id"]]}, reader)
    start, end = row["start_date"], row["end_date"]
    # An end alone would read as the day on which the claim began to hold.
    held = " to ".join(dict.fromkeys(filter(None, (start, end)))) if start else end and f"until {end}"
    text = f"Claim{_aside([row['status'], held, _dates(evidence.units, reader)])}: {row['description']}"
    return Record("claim", row["id"], text, evidence)


def report_record(report: int, reader: Reader, brief: bool = False) -> Record:
    """A brief report has its findings' headings, without their explanations."""
    row = reader.reports.row(report, named=True)
    text, parts, evidence = f"Report on {row['title']}: {own_summary(row)}", [], []
    for finding in row["findings"][: 2 if brief and not row["model"] else None]:
        evidence.append(own := _stored_evidence(finding, reader))
        text += " - "
        parts.append(Part(len(text), own))
        if not row["model"]:
            # An extractive finding's heading is only a pair of names.
            text += finding["explanation"]
        else:
            text += finding["summary"] if brief else f"{finding['summary']}: {finding['explanation']}"
        text += "" if brief else _aside([_dates(own.units, reader)])
    # The summary may rest on any passage about a member.
    members = reader.entity_units.gather(reader.entity_rows(row["entity_ids"]))[1]
    return Record(
        "report", row["community_id"], text, Evidence.of_all([*evidence, Evidence((), members)]), parts
    )


def own_summary(report: Mapping[str, Any]) -> str:
    """A report's summary, less what it quotes of its findings."""
    summary: str = report["summary"]
    for finding in report["findings"]:
        summary = summary.replace(f"“{finding['explanation']}”", "", 1)
    return summary.strip()


def _stored_evidence(row: Mapping[str, Any], reader: Reader) -> Evidence:
    """`evidence` is null where no model pointed: in imported graphs, and in an earlier release's rows."""
    quotes = []
    for span in row.get("evidence") or ():
        [unit] = reader.unit_rows([span["text_unit_id"]]).tolist()
        if span["start_char"] is not None:
            offset = reader.units["start_char"][unit]
            quotes.append(Quote(unit, span["start_char"] - offset, span["end_char"] - offset))
    return Evidence(quotes, reader.unit_rows(row["text_unit_ids"]))


def _aside(notes: Iterable[str | None]) -> str:
    return f" ({joined})" if (joined := "; ".join(filter(None, notes))) else ""


def _dates(units: Rows, reader: Reader) -> str:
    """When the passages behind a description were written, since it may blend old facts with new."""
    notes = []
    if reader.units["date"].null_count() < reader.units.height:
        dates = reader.units["date"].gather(units).drop_nulls().sort()
        notes += [f"sources dated {' to '.join(dict.fromkeys([dates[0], dates[-1]]))}"] if len(dates) else []
    if reader.later_versions and (earlier := _in_earlier_versions(reader)[units]).any():
        notes.append(f"{'only' if earlier.all() else 'partly'} from earlier versions")
    return "; ".join(notes)


@per_reader
def _in_earlier_versions(reader: Reader) -> Mask:
    return reader.units["document_id"].is_in(list(reader.later_versions)).to_numpy()
