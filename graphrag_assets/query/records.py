"""The records that a model is shown, each of which leads back to text units."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from graphrag_assets.search.reader import Reader, Rows
from graphrag_assets.text.sentences import Span, one_line
from graphrag_assets.text.tokens import TokenCounter

# Loading tiktoken costs a third of a query's CPU time, and a budget needs only a cautious figure.
COUNTER = TokenCounter()
_NUMBERING_TOKENS, _WORTH_CLIPPING = 4, 60
# A document's own footnote would pass for a citation, and its tags for ours.
_FOOTNOTE = re.compile(r"\[(\^?\d[\d,;\s–-]*)\]")
_OUR_TAG = re.compile(r"<(/?(?:records|question|conversation))>")


@dataclass(frozen=True, eq=False)
class Evidence:
    units: Rows
    says: str = ""
    """What the index draws from those units. Empty for a passage, which is its own evidence."""
    span: Span | None = None
    """The exact words in the document, where they are known."""


@dataclass(frozen=True, eq=False)
class Record:
    kind: str
    id: str
    text: str
    evidence: Sequence[Evidence]

    @cached_property
    def tokens(self) -> int:
        return COUNTER.count(self.text) + _NUMBERING_TOKENS


def fill(records: Iterable[Record], budget: int) -> list[Record]:
    """The first records that fit. Where not even one does, its start."""
    kept: list[Record] = []
    for record in records:
        if record.tokens > budget:
            if not kept and budget > _WORTH_CLIPPING:
                start = COUNTER.clip(record.text, budget - _NUMBERING_TOKENS)
                kept.append(Record(record.kind, record.id, start, record.evidence))
            break
        kept.append(record)
        budget -= record.tokens
    return kept


def size(records: Iterable[Record]) -> int:
    return sum(record.tokens for record in records)


def numbered(records: Sequence[Record]) -> str:
    return "\n".join(f"[{number}] {defused(record.text)}" for number, record in enumerate(records, 1))


def defused(text: str) -> str:
    return _OUR_TAG.sub(r"(\1)", _FOOTNOTE.sub(r"(\1)", one_line(text)))


def passage_record(unit: int, reader: Reader) -> Record:
    document = reader.document_of(unit)
    text = f"Passage of {document['title'] or document['id']}: {reader.units['text'][unit]}"
    return Record("passage", reader.units["id"][unit], text, [Evidence(np.array([unit]))])


def entity_record(entity: int, reader: Reader) -> Record:
    row = reader.entities.row(entity, named=True)
    also = f"; also {', '.join(row['aliases'][:3])}" if row["aliases"] else ""
    text = f"Entity {row['title']} ({row['type']}{also}): {row['description']}"
    evidence = Evidence(reader.entity_units[entity][0], row["description"] or row["title"])
    return Record("entity", row["id"], text, [evidence])


def relationship_record(row: dict[str, Any], reader: Reader) -> Record:
    ends = f"{row['source']} > {row['type']} > {row['target']}"
    evidence = Evidence(reader.unit_rows(row["text_unit_ids"]), row["description"] or ends)
    return Record("relationship", row["id"], f"Relationship {ends}: {row['description']}", [evidence])


def claim_record(row: dict[str, Any], reader: Reader) -> Record:
    dates = " to ".join(dict.fromkeys(filter(None, (row["start_date"], row["end_date"]))))
    text = f"Claim ({', '.join(filter(None, (row['status'], dates)))}): {row['description']}"
    units = reader.unit_rows([row["text_unit_id"]])
    return Record("claim", row["id"], text, [Evidence(units, text, (row["start_char"], row["end_char"]))])


def report_record(report: int, reader: Reader, brief: bool = False) -> Record:
    """A brief report has its findings' headings, without their explanations."""
    row = reader.reports.row(report, named=True)
    findings = row["findings"]
    # An extractive finding's heading is only a pair of names.
    told = [f["summary"] if brief else f"{f['summary']}: {f['explanation']}" for f in findings]
    if not row["model"]:
        told = [finding["explanation"] for finding in findings[: 2 if brief else None]]
    evidence = [
        Evidence(reader.unit_rows(f["text_unit_ids"]), f["explanation"] or f["summary"]) for f in findings
    ]
    # The summary comes last, and may rest on any passage about a member.
    members = reader.entity_rows(row["entity_ids"])
    evidence.append(Evidence(np.unique(reader.entity_units.gather(members)[1]), row["summary"]))
    text = " - ".join([f"Report on {row['title']}: {row['summary']}", *told])
    return Record("report", row["community_id"], text, evidence)
