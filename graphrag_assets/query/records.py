"""The records that a model is shown, each of which leads back to text units."""

import json
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from graphrag_assets.evidence.sentences import defused
from graphrag_assets.nlp.outline import context_of, place_at
from graphrag_assets.nlp.sentences import Span, one_line
from graphrag_assets.nlp.terms import terms
from graphrag_assets.nlp.tokens import TokenCounter
from graphrag_assets.retrieval.reader import Reader, Rows

# Loading tiktoken costs a third of a query's CPU time, and a budget needs only a cautious figure.
COUNTER = TokenCounter()
MARK_OPENING = "[cite:"
_NUMBERING_TOKENS, _WORTH_CLIPPING = 7, 60
_LONGEST_VALUE, _MOST_METADATA = 80, 300
_BARE_HEADING = re.compile(r"^(?=\[\d+\] )", re.MULTILINE)


@dataclass(frozen=True, eq=False)
class Evidence:
    units: Rows
    says: str = ""
    """What the index draws from those units. Empty for a passage, which is its own evidence."""
    span: Span | None = None
    """The exact words in the document, where they are known."""

    @cached_property
    def terms(self) -> frozenset[str]:
        return frozenset(terms(self.says))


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


def numbered(records: Sequence[Record], bare: bool = False) -> str:
    """Each under the mark that cites it: `[cite:1]`, or `[1]` for a prompt that asks for bare numbers."""
    texts = enumerate((defused(record.text) for record in records), 1)
    if bare:
        return "\n".join(f"[{number}] " + _BARE_HEADING.sub(" ", text) for number, text in texts)
    return "\n".join(f"{MARK_OPENING}{number}] {text}" for number, text in texts)


def short_metadata(document: Mapping[str, Any]) -> dict[str, str]:
    """The fields that say in a few words what a document is, such as its author."""
    kept, room = {}, _MOST_METADATA
    for field, value in json.loads(document["metadata"] or "{}").items():
        items = value if isinstance(value, list) else [value]
        text = one_line(", ".join(str(item) for item in items if isinstance(item, str | int | float)))
        if 0 < len(text) <= min(_LONGEST_VALUE, room - len(field)) and text != document["title"]:
            kept[one_line(field)] = text
            room -= len(field) + len(text)
    return kept


def passage_record(unit: int, reader: Reader, notes: Sequence[str] = (), start: int = 0) -> Record:
    """The text from `start` on, under a line that says where it stands. `notes` join that line."""
    row, document = reader.units.row(unit, named=True), reader.document_of(unit)
    place = place_at(row, row["start_char"] + start)
    about = context_of(row | place._asdict(), title=False).splitlines()
    about += [f"{field}: {text}" for field, text in short_metadata(document).items() if text != place.date]
    heading = f"Passage of {document['title'] or document['id']}{_aside([*about, *notes])}"
    return Record(
        "passage", row["id"], f"{one_line(heading)}:\n{row['text'][start:]}", [Evidence(np.array([unit]))]
    )


def _aside(notes: Iterable[str]) -> str:
    return f" ({joined})" if (joined := "; ".join(filter(None, notes))) else ""


def _dates(units: Rows, reader: Reader) -> str:
    """When the documents behind a description were written, since it may blend old facts with new."""
    if reader.units["date"].null_count() == reader.units.height:
        return ""
    dates = reader.units["date"].gather(units).drop_nulls().sort()
    return f"sources dated {' to '.join(dict.fromkeys([dates[0], dates[-1]]))}" if len(dates) else ""


def entity_record(entity: int, reader: Reader) -> Record:
    row = reader.entities.row(entity, named=True)
    evidence = Evidence(reader.entity_units[entity][0], row["description"] or row["title"])
    also = f"also {', '.join(row['aliases'][:3])}" if row["aliases"] else ""
    about = _aside([row["type"], also, _dates(evidence.units, reader)])
    text = f"Entity {row['title']}{about}: {row['description']}"
    return Record("entity", row["id"], text, [evidence])


def relationship_record(row: dict[str, Any], reader: Reader) -> Record:
    ends = f"{row['source']} > {row['type']} > {row['target']}"
    evidence = Evidence(reader.unit_rows(row["text_unit_ids"]), row["description"] or ends)
    text = f"Relationship {ends}{_aside([_dates(evidence.units, reader)])}: {row['description']}"
    return Record("relationship", row["id"], text, [evidence])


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
    if not brief:
        told = [text + _aside([_dates(e.units, reader)]) for text, e in zip(told, evidence, strict=True)]
    # The summary comes last, and may rest on any passage about a member.
    members = reader.entity_rows(row["entity_ids"])
    evidence.append(Evidence(np.unique(reader.entity_units.gather(members)[1]), row["summary"]))
    text = " - ".join([f"Report on {row['title']}: {row['summary']}", *told])
    return Record("report", row["community_id"], text, evidence)
