"""Which version of a document a question means: the one that it names, or else the latest."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import polars as pl

from graphrag_assets.nlp.sentences import Span
from graphrag_assets.retrieval.reader import Mask, Reader, Rows, Scores, per_reader
from graphrag_assets.retrieval.timeline import Period

_EDITION = r"(?:version|edition|revision)"
# A small number alone, as in "2 nights", names nothing.
_NUMBER = re.compile(
    rf"(?:(?<![a-z])(?:{_EDITION}|ver|v|rev|fassung|versión|верси\w+)|版本|第(?=\d+版))[ .]*(\d+(?:\.\d+)*)"
    rf"|\b(\d+)(?:st|nd|rd|th) {_EDITION}"
    r"|(?<![\w$€£.,])(\d+(?:\.\d+)+|(?!(?:19|20)\d\d\b)\d{3,})(?![\w%]|[.,]\d)",
    re.IGNORECASE,
)
_EARLIER = re.compile(
    rf"\b(?:previous|prior|earlier|older|old|former|original|first) (?:{_EDITION}|policy|terms)",
    re.IGNORECASE,
)
_COMPARES = re.compile(r"\b(?:changed|differ\w*|compared?|versions|did\b.*\bchange)\b", re.IGNORECASE)
_EARLIER_DOUBT = 0.4
"""How far an earlier version counts as beside the question, where none is named. It is less than a hint's
full worth, so that what only an earlier version says is still found first."""


class AskedVersions(NamedTuple):
    doubts: Scores
    """For each text unit, from 0 to 1: how far it is from another version than the one that is meant."""
    in_force: Mask
    """The text units of the versions that held in a period that the question names."""
    spans: list[Span]
    """The words that name a version."""


@dataclass(frozen=True)
class _Versions:
    """The documents that have another version. Each array has an item for each of them."""

    documents: Rows
    later: Rows
    """The item of the next version. The latest has its own."""
    latest: Rows
    """The item of the latest version, which all versions of a document share."""
    days: Rows
    """As in `Period.days`, and 0 where they are not known."""
    by_number: dict[str, list[int]]
    """The items that have a number as their version, or in their title or file name."""

    def among_own(self, chosen: Mask) -> Rows:
        """For each item, how many versions of its document are chosen."""
        return np.bincount(self.latest[chosen], minlength=len(chosen))[self.latest]

    def in_force(self, period: Period) -> Mask:
        """Those that date from the period, or else the last from before it, if its successor is dated."""
        (first, end), (starts, ends) = period.days, self.days.T
        within = (ends > first) & (starts < end)
        if period.limits:
            # "Since 2020" takes in an undated successor.
            within[self.later[within & (ends[self.later] == 0) & (first > 0)]] = True
        before = (ends > 0) & (ends <= first) & (starts[self.later] >= end)
        return np.asarray(within | (before & (self.among_own(within) == 0)))


def versions_asked(
    text: str, documents: Sequence[int], periods: Sequence[Period], over_time: bool, reader: Reader
) -> AskedVersions | None:
    """`documents` are the rows of those that the question names by id. None if no document has versions."""
    if not (versions := _versions(reader)):
        return None
    is_earlier = versions.later != np.arange(len(versions.later))
    named, dated, spans = np.isin(versions.documents, documents), np.zeros_like(is_earlier), []
    for match in _NUMBER.finditer(text):
        if items := versions.by_number.get(_plain(match[1] or match[2] or match[3])):
            named[items] = True
            spans += [] if match[3] else [match.span()]
    for period in periods:
        dated |= versions.in_force(period) if period.year else False
    # A number settles it before a date does, and a date before "the old version".
    for weaker in (dated, is_earlier & bool(_EARLIER.search(text))):
        named |= weaker & (versions.among_own(named) == 0)
    count = versions.among_own(named)
    doubts = np.where(count > 0, ~named, _EARLIER_DOUBT * is_earlier)
    if over_time or _COMPARES.search(text):
        doubts[count < 2] = 0
    by_document = np.zeros((2, reader.documents.height))
    by_document[:, versions.documents] = doubts, named & dated
    unit_doubts, in_force = by_document[:, reader.unit_documents]
    return AskedVersions(unit_doubts, in_force > 0, spans)


def _plain(number: str) -> str:
    """The same for 2, 02 and 2.0."""
    return re.sub(r"^0+(?=\d)|(?:\.0)+$", "", number)


@per_reader
def _versions(reader: Reader) -> _Versions | None:
    if not (links := reader.later_versions):
        return None
    linked = (
        reader.documents.select("title", "path", document_id="id")
        .with_row_index("row")
        .filter(pl.col("document_id").is_in(reader.with_versions))
        .join(reader.versions, on="document_id", maintain_order="left")
    )
    items = {key: item for item, key in enumerate(linked["document_id"])}
    later = latest = np.array([items[links.get(key, key)] for key in items])
    for _ in range(len(items).bit_length()):
        latest = latest[latest]
    by_number = defaultdict(list)
    file = pl.col("document_id").str.extract(r"([^/]*)$")
    names = pl.concat_str("title", file, separator=" ", ignore_nulls=True)
    for item, (version, name) in enumerate(linked.select("version", names).iter_rows()):
        for number in {version or "", *re.findall(r"\d+(?:\.\d+)+|\d{3,}", name)} - {""}:
            by_number[_plain(number)].append(item)
    days = np.array([Period.of_date(day).days if day else (0, 0) for day in linked["date"]], np.int64)
    return _Versions(linked["row"].to_numpy(), later, latest, days, dict(by_number))
