"""Exact lists and counts of documents, with no model."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from graphrag_assets.errors import UsageError
from graphrag_assets.locking import locked_property
from graphrag_assets.nlp.plurals import counted
from graphrag_assets.nlp.sentences import Span, one_line
from graphrag_assets.query.phrases import Phrase
from graphrag_assets.retrieval.filters import Filters, Where
from graphrag_assets.retrieval.reader import Mask, Reader, Rows, own_metadata
from graphrag_assets.retrieval.values import Field, typed

_MOST_MATCHES = 20
"""So many of a document's matches are given. `match_count` counts them all."""
_CONTEXT = 100
"""In characters, on each side of a match."""
_DIGITS = 15
"""A float holds so many. Rounding to them makes 0.1 + 0.2 come to 0.3."""
_FAILED = "The model failed to read {field!r} in {documents}. Those count as having no value."
_MAY_BE_MISSED = (
    "The model did not find {field!r} in {documents} that it read only in part. "
    "Those count as having no value."
)
_MAY_BE_INCOMPLETE = "The list {field!r} may be incomplete in {documents} that the model read only in part."


@dataclass(frozen=True)
class PhraseMatch:
    """`quote` is the document's text from `start_char` up to `end_char`."""

    start_char: int
    end_char: int
    quote: str
    context: str
    """With the text around it, on one line."""


@dataclass(frozen=True)
class DocumentRow:
    id: str
    title: str
    date: str | None
    """That of its opening passage, in ISO 8601."""
    metadata: dict[str, Any]
    fields: dict[str, Any]
    """Each declared field's value, which is `None` where none was found."""
    later_version_id: str | None
    matches: list[PhraseMatch]
    """The first places that hold the phrase."""
    match_count: int


class Group(NamedTuple):
    value: Any
    """`None` for the documents that have no value."""
    documents: int


@dataclass(frozen=True)
class Aggregate:
    count: int
    """Of the numbers. A document may have a list of them."""
    missing: int
    """The documents that have no number. They count in none of the figures."""
    sum: float | None = None
    mean: float | None = None
    min: float | None = None
    max: float | None = None


@dataclass(frozen=True)
class DocumentList:
    total: int
    """All the documents that match, of which `rows` is one page."""
    rows: list[DocumentRow]
    groups: list[Group]
    """The largest first. A document with a list of values is in the group of each."""
    group_count: int
    aggregate: Aggregate | None
    group_aggregates: list[Aggregate]
    """Beside each of `groups`."""
    warnings: list[str]


@dataclass(frozen=True)
class Selection:
    """What `Index.documents` is asked for."""

    where: Where | None = None
    contains: str | None = None
    order_by: str | None = None
    group_by: str | None = None
    aggregate: str | None = None

    def __post_init__(self) -> None:
        for name in ("order_by", "group_by", "aggregate"):
            if not isinstance(value := getattr(self, name), str | None):
                raise UsageError(f"`{name}` is the name of one field, not {value!r}.")


class Lister:
    def __init__(self, reader: Reader, filters: Filters) -> None:
        self._reader, self._filters = reader, filters

    def documents(
        self, asked: Selection, rows: slice, groups: slice = slice(None), within: Mask | None = None
    ) -> DocumentList:
        """A page of the rows, and one of the groups. Only the text units `within` count."""
        filters, order_name = self._filters, asked.order_by and asked.order_by.removeprefix("-")
        names = (order_name, asked.group_by, asked.aggregate)
        order, grouping, numbers = columns = [
            None if name is None else filters.column(name) for name in names
        ]
        phrase = None if asked.contains is None else Phrase(asked.contains)
        chosen, units = filters.matching(asked.where)
        if within is not None:
            units = within if units is None else units & within
        if units is not None:
            chosen &= np.bincount(self._reader.unit_documents[units], minlength=len(chosen)) > 0
        used = [*map(filters.name_of, asked.where or ()), *(own.values.name for own in columns if own)]
        warnings, ranges = self.gaps(used, within), self._ranges(units) if phrase else {}
        if phrase:
            chosen, in_longer = self._holding(phrase, chosen, ranges)
            if in_longer:
                warnings.append(
                    f"Not counted: {counted(in_longer, 'document')} with the phrase only inside a longer "
                    "word or number. To count those too, put * at its start or end."
                )
        page = self._ordered(chosen, order, order_name != asked.order_by)[rows]
        everything = pl.DataFrame({"row": np.flatnonzero(chosen)}).with_columns(place=pl.lit(0))
        members = _members(everything, grouping) if grouping else everything.clear().with_columns(item=0)
        sizes, written = _sizes(members, grouping), grouping.written if grouping else []
        shown = sizes[groups]
        return DocumentList(
            total=everything.height,
            rows=self._rows(page, phrase, ranges),
            groups=[
                Group(None if item is None else written[item], size) for _, size, item in shown.iter_rows()
            ],
            group_count=sizes.height,
            aggregate=_aggregates(everything, [0], numbers)[0] if numbers else None,
            group_aggregates=_aggregates(members, shown["place"].to_list(), numbers) if numbers else [],
            warnings=warnings,
        )

    def fields(self, rows: Rows) -> dict[int, dict[str, Any]]:
        """The declared fields of some documents."""
        declared = self._filters.declared
        found: dict[int, dict[str, Any]] = {row: dict.fromkeys(declared) for row in rows.tolist()}
        if not declared:
            return found
        values = self._reader.field_values.filter(pl.col("row").is_in(list(found)), status="found")
        for row, name, kind, value in values.select("row", "field", "type", "value").iter_rows():
            own = typed(value, kind)
            found[row][name] = [*(found[row][name] or ()), own] if declared[name].many else own
        return found

    def gaps(self, names: Iterable[str], within: Mask | None = None) -> list[str]:
        """Warnings of where a declared field may lack a value that the document has."""
        declared = self._filters.declared
        if not (used := declared.keys() & names):
            return []
        values = self._reader.field_values.filter(pl.col("field").is_in(used))
        if within is not None:
            values = values.filter(np.isin(values["row"], self._reader.unit_documents[within]))
        status, is_partial = pl.col("status"), pl.col("share_read") < 1
        is_list = pl.col("field").is_in([name for name in used if declared[name].many])
        causes = {
            _FAILED: status == "failed",
            _MAY_BE_MISSED: (status == "not found") & is_partial,
            _MAY_BE_INCOMPLETE: (status == "found") & is_partial & is_list,
        }
        return [
            cause.format(field=name, documents=counted(count, "document"))
            for cause, applies in causes.items()
            for name, count in sorted(values.filter(applies).group_by("field").agg(pl.n_unique("row")).rows())
        ]

    def _ranges(self, units: Mask | None) -> dict[int, list[Span]]:
        """Where a match may begin, in the documents of which a filter allows only some passages."""
        ranges, reader = defaultdict(list), self._reader
        if units is not None:
            partly = units & np.isin(reader.unit_documents, reader.unit_documents[~units])
            allowed = reader.units.select(pl.Series(reader.unit_documents), "start_char", "end_char")
            for row, start, end in allowed.filter(pl.Series(partly)).iter_rows():
                ranges[row].append((start, end))
        return ranges

    def _holding(self, phrase: Phrase, chosen: Mask, ranges: dict[int, list[Span]]) -> tuple[Mask, int]:
        """The documents that hold the phrase, and how many others hold it only inside longer words."""
        holding, in_longer = np.zeros_like(chosen), 0
        for batch in self._reader.document_texts(chosen):
            for row, text in batch.filter(pl.col("text").str.contains(phrase.pattern)).iter_rows():
                own = ranges.get(row)
                holding[row] = any(_within(phrase.spans(text), own))
                in_longer += not holding[row] and any(_within(phrase.spans(text, in_longer_words=True), own))
        return holding, in_longer

    def _ordered(self, chosen: Mask, order: Field | None, descending: bool) -> Rows:
        """Those without a value come last, and ties go by id."""
        rows = self._by_id[chosen[self._by_id]]
        if order:
            ranks, known = np.full(len(chosen), np.nan), order.known
            own = order.values.ranks[known["place"].to_numpy()]
            np.fmin.at(ranks, known["row"].to_numpy(), -own if descending else own)
            rows = rows[np.argsort(ranks[rows], kind="stable")]
        return np.asarray(rows)

    def _rows(self, rows: Rows, phrase: Phrase | None, ranges: dict[int, list[Span]]) -> list[DocumentRow]:
        reader, fields = self._reader, self.fields(rows)
        matches: dict[int, tuple[list[PhraseMatch], int]] = {}
        if phrase:
            for batch in reader.document_texts(np.isin(np.arange(reader.documents.height), rows)):
                for row, text in batch.iter_rows():
                    spans = _within(phrase.spans(text), ranges.get(row))
                    first = [_match(text, *span) for span in islice(spans, _MOST_MATCHES)]
                    matches[row] = first, len(first) + sum(1 for _ in spans)
        documents = reader.documents.select("id", "title", "metadata", date=reader.document_dates)[rows]
        return [
            DocumentRow(
                document["id"],
                document["title"] or "",
                document["date"],
                own_metadata(document),
                fields[row],
                reader.later_versions.get(document["id"]),
                *matches.get(row, ([], 0)),
            )
            for row, document in zip(rows.tolist(), documents.iter_rows(named=True), strict=True)
        ]

    @locked_property
    def _by_id(self) -> Rows:
        return self._reader.documents["id"].arg_sort().to_numpy().astype(np.int64)


def _within(spans: Iterable[Span], ranges: list[Span] | None) -> Iterator[Span]:
    return (span for span in spans if not ranges or any(a <= span[0] < b for a, b in ranges))


def _match(text: str, start: int, end: int) -> PhraseMatch:
    return PhraseMatch(start, end, text[start:end], one_line(text[max(start - _CONTEXT, 0) : end + _CONTEXT]))


def _members(documents: pl.DataFrame, grouping: Field) -> pl.DataFrame:
    """Each document's `row` with each of its values. `place` is -1 if it has none."""
    joined = documents.select("row").join(grouping.known, on="row", how="left")
    return joined.with_columns(pl.col("place").fill_null(-1)).unique(["row", "place"])


def _sizes(members: pl.DataFrame, grouping: Field | None) -> pl.DataFrame:
    """Each group's `place` and size, and the `item` that spells its value. Ties go by value."""
    sizes = members.group_by("place").agg(pl.len(), pl.min("item"))
    # The last is for the group without a value.
    ranks = np.append(grouping.values.ranks if grouping else [], np.nan)[sizes["place"].to_numpy()]
    return sizes.sort("len", pl.Series(ranks), "place", descending=[True, False, False])


def _aggregates(members: pl.DataFrame, places: list[int], field: Field) -> list[Aggregate]:
    """For the groups at these places."""
    known, number = field.known, pl.col("number")
    numbers = known.select("row", number=field.values.numbers[known["place"].to_numpy()]).filter(
        number.is_finite()
    )
    if numbers.is_empty() and known.height:
        example = str(field.written[known["item"][0]])[:_CONTEXT]
        raise UsageError(
            f"`aggregate` needs numbers, but {field.values.name!r} has values such as {example!r}."
        )
    figures = {"sum": number.sum(), "mean": number.mean(), "min": number.min(), "max": number.max()}
    rows = (
        members.select("row", "place")
        .filter(pl.col("place").is_in(places))
        .join(numbers, on="row", how="left")
        .group_by("place")
        .agg(count=number.count(), missing=number.null_count(), **figures)
    )
    found = {
        place: Aggregate(count, missing, *(float(f"{figure:.{_DIGITS}g}") for figure in own if count))
        for place, count, missing, *own in rows.iter_rows()
    }
    return [found.get(place, Aggregate(0, 0)) for place in places]
