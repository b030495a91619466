"""What the page shows of documents: their fields, their versions and what differs between two."""

import re
from itertools import pairwise
from pathlib import PurePosixPath

import polars as pl
from rapidfuzz.distance import Indel

from graphrag_assets.query.tool_results import Quoted
from graphrag_assets.query.tools import Tools
from graphrag_assets.retrieval.reader import own_metadata
from graphrag_assets.server.page import shapes

_SAMPLED = 300
"""So many documents show which metadata is usual."""
_MOST_LISTED = 200
"""Of fields, folders, values or versions. Nobody reads a longer list."""
_MARKDOWN = (".md", ".markdown")
_NUMBER = re.compile(r"\[?[+-]?\d[\d.,\s]*\]?")
"""Loosely: it only decides what the page offers to add up."""
_WORD = re.compile(r"\w+|\S")


def fields_of(tools: Tools) -> shapes.Fields:
    """The built-in fields that some document has, the declared ones, and then the metadata."""
    reader, filters = tools.reader, tools.filters
    fields: dict[str, shapes.FieldRow] = {}
    if reader.units["date"].count() or "date" in filters.names:
        fields["date"] = shapes.FieldRow(name="date", origin="built-in", type="date")
    if reader.places["speaker"].count() and "speaker" not in filters.names:
        fields["speaker"] = shapes.FieldRow(name="speaker", origin="built-in", type="text")
    for name, field in filters.declared.items():
        fields[name] = shapes.FieldRow(
            name=name,
            origin="declared",
            type=field.type,
            description=field.description,
            has_numbers=field.type == "number",
        )
    step = max(reader.documents.height // _SAMPLED, 1)
    sample = list(map(own_metadata, reader.documents.gather_every(step).iter_rows(named=True)))
    for name in [name for name in filters.names if name not in fields][:_MOST_LISTED]:
        values = [str(own[name]) for own in sample if not isinstance(own.get(name), dict | None)]
        fields[name] = shapes.FieldRow(
            name=name,
            origin="metadata",
            type=None,
            is_usual=2 * len(values) >= len(sample),
            has_numbers=any(map(_NUMBER.fullmatch, values)),
        )
    return shapes.Fields(fields=list(fields.values()), folders=_folders(reader.documents["path"]))


def about(tools: Tools, document_id: str) -> shapes.DocumentDetails:
    reader, row = tools.reader, tools.documents.row(document_id)
    values = reader.field_values.filter(pl.col("row") == row).head(_MOST_LISTED)
    versions = [tools.documents.row(key) for key in _versions(tools, document_id)]
    dated = reader.documents.select("id", date=reader.document_dates)
    return shapes.DocumentDetails(
        is_markdown=(reader.documents["path"][row] or "").lower().endswith(_MARKDOWN),
        date=reader.document_dates[row],
        metadata=tools.documents.metadata(document_id),
        values=[shapes.ValueRow(**value) for value in values.iter_rows(named=True)],
        versions=shapes.shaped(shapes.VersionRow, dated, versions),
    )


def changes(tools: Tools, first_id: str, second_id: str, paging: slice) -> shapes.Listed[shapes.ChangeRow]:
    found = tools.compare(first_id, second_id, paging.stop - paging.start, paging.start)
    return shapes.Listed(
        items=[_change(own.first, own.second) for own in found.differences], total=found.total
    )


def _folders(paths: pl.Series) -> list[str]:
    """The outermost come first, if there are too many."""
    parents = paths.drop_nulls().str.replace(r"[^/]*$", "").unique()
    folders = {folder for path in parents for folder in PurePosixPath(f"{path}file").parents if folder.name}
    return sorted(map(str, sorted(folders, key=lambda own: (len(own.parts), own))[:_MOST_LISTED]))


def _versions(tools: Tools, document_id: str) -> list[str]:
    """The document and those before and after it, the earliest first. Empty if it is the only one."""
    later, chain = tools.reader.later_versions, [document_id]
    while len(chain) < _MOST_LISTED and (following := later.get(chain[-1])) and following not in chain:
        chain.append(following)
    versions, newer = tools.reader.versions, [document_id]
    # Several documents may name the same successor.
    while newer and len(chain) < _MOST_LISTED:
        older = versions.filter(pl.col("later_version_id").is_in(newer))["document_id"].sort()
        newer = [key for key in older if key not in chain][: _MOST_LISTED - len(chain)]
        chain = newer + chain
    return chain if len(chain) > 1 else []


def _change(first: Quoted, second: Quoted) -> shapes.ChangeRow:
    old, new = (list(_WORD.finditer(side.quote)) for side in (first, second))
    edits = Indel.opcodes([word[0] for word in old], [word[0] for word in new])
    removed = [old[edit.src_start : edit.src_end] for edit in edits if edit.tag == "delete"]
    added = [new[edit.dest_start : edit.dest_end] for edit in edits if edit.tag == "insert"]
    return shapes.ChangeRow(first=_side(first, removed), second=_side(second, added))


def _side(quoted: Quoted, runs: list[list[re.Match[str]]]) -> shapes.ChangeSide:
    cuts = [0, *(edge for words in runs for edge in (words[0].start(), words[-1].end())), len(quoted.quote)]
    parts = [quoted.quote[start:end] for start, end in pairwise(cuts)]
    return shapes.ChangeSide(start_char=quoted.start_char, end_char=quoted.end_char, parts=parts)
