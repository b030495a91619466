"""A document's outline, and the columns that say where each of its text units stands in it."""

import json
import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, partial
from itertools import takewhile
from pathlib import PurePosixPath
from typing import Any, Self

import polars as pl

from graphrag_assets.context.context import Context
from graphrag_assets.context.jobs import Diagnostics
from graphrag_assets.ingest.structure.dated_sections import dated_sections
from graphrag_assets.ingest.structure.dates import document_date, is_day_first, named_field
from graphrag_assets.ingest.structure.front_matter import LongText, stored_front_matter
from graphrag_assets.ingest.structure.headings import Heading, find_headings, section_paths
from graphrag_assets.ingest.structure.speakers import Label, find_labels, listed_speakers
from graphrag_assets.nlp.dates import only_date, parse_date
from graphrag_assets.nlp.language import UNKNOWN, detect
from graphrag_assets.nlp.outline import Block, blocks, table_header
from graphrag_assets.nlp.plurals import counted
from graphrag_assets.nlp.sentences import one_line
from graphrag_assets.settings import Settings
from graphrag_assets.tables import TEXT_UNITS

_PLACED = ("title", "date", "section", "speaker", "page", "table_header", "outline", "language")
_PAGE_BREAKS = re.compile(r"\f\s*")
_LONGEST_HEADER, _LONGEST_NAME = 500, 150
_SHOWS_LANGUAGE = 300
"""A shorter text unit is taken to be in its document's language."""
_HAVE_COLUMN, _UNREAD_DATES = "with_date_column", "unread_dates"


@dataclass(frozen=True)
class Outline:
    """What the text alone shows."""

    blocks: list[Block]
    headings: list[Heading]
    labels: list[Label]

    @classmethod
    def of(cls, text: str, speakers: Sequence[str] = ()) -> Self:
        found = blocks(text)
        labels = find_labels(text, found, speakers)
        # A speaker's name may be set as a heading.
        taken = {label.start for label in labels if not label.is_certain}
        return cls(found, [one for one in find_headings(text, found) if one.start not in taken], labels)


def placed(units: pl.DataFrame, documents: pl.DataFrame, context: Context | None = None) -> pl.DataFrame:
    """Text units with their titles, dates, places and languages, found by their offsets, whoever cut them."""
    spans = units.select("document_id", "id", "start_char", "end_char").rows_by_key("document_id")
    rows = [
        row
        for document in documents.iter_rows(named=True)
        for row in _places(document, spans.get(document["id"], []), context)
    ]
    places = pl.DataFrame(rows, schema={name: TEXT_UNITS.schema[name] for name in ("id", *_PLACED)})
    rest = units.drop(_PLACED, strict=False)
    return TEXT_UNITS.conform(rest.join(places, on="id", how="left", maintain_order="left"))


def date_warnings(notes: Mapping[str, Any], rows: int, settings: Settings) -> list[str]:
    column = settings.date_column
    if column and rows and not notes.get(_HAVE_COLUMN):
        return [f"`date_column` is {column!r}, but no document has such a field. Dates were found as usual."]
    if not (unread := notes.get(_UNREAD_DATES)):
        return []
    return [
        f"{column!r} could not be read as a date in {counted(unread, 'document')}. "
        "Write dates as 2024-03-05. `discards` lists the values."
    ]


def _places(
    document: Mapping[str, Any], spans: list[tuple[str, int, int]], context: Context | None
) -> Iterator[dict[str, Any]]:
    text, path = document["text"], document["path"] or ""
    metadata = json.loads(document["metadata"] or "{}")
    outline = Outline.of(text, listed_speakers(metadata))
    front = stored_front_matter(document)
    body, fields = (front.end, front.long_texts) if front else (0, [])
    starts, dates = _dates(document, metadata, outline, body, context)
    has_pages = "\f" in text or path.lower().endswith(".pdf")
    changes = _changes(text, outline, fields, _stated_speaker(metadata), has_pages)
    offsets = [change["start_char"] for change in changes]
    tables = [block for block in outline.blocks if block.kind == "table"]
    language = cache(partial(detect, text))
    for unit_id, start, end in spans:
        own = detect(text[start:end]) if end - start >= _SHOWS_LANGUAGE else UNKNOWN
        first = bisect_right(offsets, start)
        header = None
        if (before := bisect_left(tables, start, key=lambda table: table.start)) and start < tables[
            before - 1
        ].end:
            header = table_header(text, tables[before - 1])
        yield changes[first - 1] | {
            "id": unit_id,
            "title": document["title"],
            "date": _shared_date(dates[bisect_right(starts, start) - 1 : bisect_left(starts, end)]),
            "table_header": header and one_line(header)[:_LONGEST_HEADER],
            "outline": changes[first : bisect_left(offsets, end)],
            "language": language() if own == UNKNOWN else own,
        }


def _dates(
    document: Mapping[str, Any],
    metadata: Mapping[str, object],
    outline: Outline,
    body: int,
    context: Context | None,
) -> tuple[list[int], list[str | None]]:
    """The offsets where the date changes, and the date from each on."""
    text, path = document["text"], document["path"] or ""
    # The name of a table's file says nothing of one row.
    names = [document["title"] or "", PurePosixPath(path).stem if document["id"] == path else ""]
    day_first, sections = is_day_first(text), dated_sections(text)
    if context and (column := named_field(metadata, context.settings.date_column)):
        own = _chosen_date(document["id"], metadata[column], day_first, context.diagnostics)
    elif sections:
        # The first meeting's heading is often taken for the title, and must not date the rest.
        taken = {section.date for section in sections} - {None}
        names = [name for name in names if only_date(name, day_first=day_first) not in taken]
        own = document_date(metadata, names, text[body : sections[0].start], [], day_first)
    else:
        own = document_date(metadata, names, text[body:], outline.headings, day_first)
    changes = {0: own}
    for section in sections:
        changes |= {section.start: section.date, section.end: own}
    return list(changes), list(changes.values())


def _chosen_date(document_id: str, value: object, day_first: bool, diagnostics: Diagnostics) -> str | None:
    """From the field that the user named. No guess stands in for one that is blank or cannot be read."""
    written, notes = "" if value is None else str(value).strip(), diagnostics.notes
    notes[_HAVE_COLUMN] = notes.get(_HAVE_COLUMN, 0) + 1
    date = parse_date(written, day_first=day_first) if len(written) <= _LONGEST_NAME else None
    if written and not date:
        notes[_UNREAD_DATES] = notes.get(_UNREAD_DATES, 0) + 1
        reason = "The value of `date_column` is no date, or could be read as two."
        diagnostics.discard(written[:_LONGEST_NAME], document_id, reason)
    return date


def _shared_date(dates: Sequence[str | None]) -> str | None:
    """An earlier release's text unit may span several dates. Their month or year is true of all of it."""
    parts = zip(*((date or "").split("-") for date in dates), strict=False)
    return "-".join(part[0] for part in takewhile(lambda part: len(set(part)) == 1, parts)) or None


def _changes(
    text: str, outline: Outline, fields: Sequence[LongText], speaker: str | None, has_pages: bool
) -> list[dict[str, Any]]:
    """The section, speaker and page at the start, and again wherever one of them changes."""
    events: dict[int, dict[str, Any]] = {}
    for start, end, name in fields:
        events |= {start: {"section": one_line(name)[:_LONGEST_NAME]}, end: {"section": None}}
    # A heading ends a turn, but not a mail or a message, which may have headings of its own.
    ended = {} if any(label.is_certain for label in outline.labels) else {"speaker": speaker}
    for heading, path in zip(outline.headings, section_paths(outline.headings), strict=True):
        events[heading.start] = {"section": path, **ended}
    for label in outline.labels:
        events.setdefault(label.start, {})["speaker"] = label.speaker
    page = 1
    for breaks in _PAGE_BREAKS.finditer(text):
        page += breaks[0].count("\f")
        events.setdefault(breaks.end(), {})["page"] = page
    changes = [{"start_char": 0, "section": None, "speaker": speaker, "page": 1 if has_pages else None}]
    for offset, event in sorted(events.items()):
        if changes[-1] | event != changes[-1]:
            changes.append(changes[-1] | event | {"start_char": offset})
    return changes


def _stated_speaker(metadata: Mapping[str, object]) -> str | None:
    for name, value in metadata.items():
        if "".join(filter(str.isalpha, name.lower())) in ("speaker", "speakername") and isinstance(
            value, str | int
        ):
            return one_line(str(value))[:_LONGEST_NAME] or None
    return None
