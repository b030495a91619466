"""The part of a collection that the user's filter allows. A step reads documents only through this."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property

import numpy as np

from graphrag_assets.errors import UsageError
from graphrag_assets.evidence.quotes import Quote, standing_of
from graphrag_assets.evidence.records import COUNTER, Evidence, Part, Record
from graphrag_assets.nlp.sentences import Span, one_line
from graphrag_assets.query.listing import DocumentList, Selection
from graphrag_assets.query.search import Search
from graphrag_assets.retrieval.filters import Where
from graphrag_assets.retrieval.reader import Mask, Rows, own_metadata

_SAMPLED = 300
"""So many documents show which metadata there is, since reading all of it is slow in a large collection."""
_VALUES = 8
"""So many values of a field are named, if its values recur. Otherwise there are two examples."""
_EXAMPLE_CHARACTERS = 50
"""Enough to show a value's form."""
_VALUE_CHARACTERS = 400
"""Of a value in a listed document. A longer one is content, which `read_document` gives."""
_OF_PASSAGES = ("speaker", "section", "date", "year", "month")


class StepError(UsageError):
    """A mistake in a step, in words that hold nothing from outside the filter."""


class Scope:
    def __init__(self, search: Search) -> None:
        self._reader, self._tools, self._quoter = search.reader, search.tools, search.scorer.quoter
        owners, count = self._reader.unit_documents, self._reader.documents.height
        self._filter = search.allowed
        self.is_filtered = search.allowed is not None
        self.units: Mask = np.ones(len(owners), bool) if search.allowed is None else search.allowed
        self.documents: Mask = (np.bincount(owners[self.units], minlength=count) > 0) | (not self.is_filtered)
        self._is_whole = np.bincount(owners[~self.units], minlength=count) == 0
        self._cuts_documents = bool((self.documents & ~self._is_whole).any())
        """A field's value may then come from a passage outside the filter, so no step can use fields."""
        self.name = "that the filter allows" if self.is_filtered else "in the collection"

    def matching(self, where: Where | None) -> Mask:
        """The text units that also meet a step's own conditions."""
        with self._checked(Selection(where)):
            own = self._tools.filters.units(where)
        return self.units if own is None else self.units & own

    def listed(self, asked: Selection, rows: slice, groups: slice = slice(0)) -> DocumentList:
        with self._checked(asked):
            return self._tools.lister.documents(asked, rows, groups, self._filter)

    def row(self, document_id: str, whole: bool = False) -> int:
        """A document outside the filter is like one that is not there."""
        try:
            row = self._tools.documents.row(document_id)
        except UsageError:
            row = None
        if row is None or not self.documents[row]:
            raise StepError(f"No document {self.name} has that id. `documents` and `search` give ids.")
        if whole and not self._is_whole[row]:
            raise StepError("The filter allows only a part of that document. Use `read_document`.")
        return row

    def passages(
        self, document_id: str, start: int = 0, end: int = 2**31, within: Mask | None = None
    ) -> Iterator[Quote]:
        """The allowed text in a range of a document, in order, without the overlaps of its text units."""
        units = self._tools.documents.units_in(document_id, start, end)
        units = units[(self.units if within is None else within)[units]]
        for unit in units[self._reader.units["start_char"].gather(units).arg_sort()].tolist():
            row = self._quoter.row(unit)
            first, last = max(start, row["start_char"]), min(end, row["end_char"])
            if first < last:
                yield Quote(unit, first - row["start_char"], last - row["start_char"])
                start = last

    def sentences(self, document_id: str, spans: Iterable[Span]) -> list[Quote]:
        """Those that the spans touch. In a heading or in front matter, the line stands for one."""
        found = []
        for part in (part for span in spans for part in self.passages(document_id, *span)):
            text = self._quoter.row(part.unit)["text"]
            start, end = text.rfind("\n", 0, part.start) + 1, f"{text}\n".index("\n", part.end - 1)
            found += self._quoter.within(part) or [Quote(part.unit, start, end)] * (start < end)
        return list(dict.fromkeys(found))

    def span(self, quote: Quote) -> Span:
        """By offsets in its document."""
        offset = self._quoter.row(quote.unit)["start_char"]
        return offset + quote.start, offset + quote.end

    def values(self, row: int) -> dict[str, object]:
        """A document's metadata and fields."""
        fields = {} if self._cuts_documents else self._tools.lister.fields(np.array([row]))[row]
        return own_metadata(self._reader.documents.row(row, named=True)) | fields

    def document_record(self, row: int, values: Mapping[str, object], spans: Iterable[Span]) -> Record:
        """A listed document. Citing it cites the sentences at these spans, or else its first passage."""
        document = self._reader.documents.row(row, named=True)
        opening = next(self.passages(document["id"]), None)
        standing = standing_of(document, None, self._reader.later_versions)
        about = {"title": document["title"], "date": opening and self._quoter.place(opening).date}
        about |= {"status": standing["status"], "version": self._quoter.version_note(document["id"])}
        known = {name: value for name, value in about.items() if value}
        known |= {name: value for name, value in values.items() if known.get(name.lower(), ...) != value}
        told = "; ".join(f"{name}: {written(value, _VALUE_CHARACTERS)}" for name, value in known.items())
        quotes = self.sentences(document["id"], spans)
        first = list(self._quoter.sentences(opening.unit))[:1] if opening else []
        heading = one_line(f"Document {written(document['id'])} ({told})")
        record = self.record("document", document["id"], heading, {"": quotes})
        units = np.array([quote.unit for quote in first], np.int64)
        return record if quotes else replace(record, evidence=Evidence(first, units))

    def record(self, kind: str, key: str, text: str, quoted: Mapping[str, Sequence[Quote]]) -> Record:
        """A line of a tool's result, over numbered sentences under their labels."""
        parts = []
        for label, quotes in quoted.items():
            text += f"\n{label}" if quotes else ""
            for quote in quotes:
                parts.append(Part(len(text), quote))
                text += f"{one_line(self._quoter.text(quote))} "
        evidence = Evidence([quote for quotes in quoted.values() for quote in quotes])
        return Record(kind, key, text.rstrip(), evidence, parts, is_exact=True)

    def described(self, tokens: int) -> str:
        """What the documents can be filtered by, with values that they have."""
        lines = [f"Documents {self.name}: {int(self.documents.sum()):,}. Their fields, with some values:"]
        for line in self._field_lines:
            if (tokens := tokens - COUNTER.count(line)) < 0:
                return "\n".join([*lines, "There are more, which `documents` shows for one id."])
            lines.append(line)
        return "\n".join(lines)

    @cached_property
    def _field_lines(self) -> list[str]:
        reader, values = self._reader, defaultdict[str, list[object]](list)
        for document in reader.documents[_sample(self.documents)].iter_rows(named=True):
            for name, value in ({"id": document["id"]} | own_metadata(document)).items():
                values[name] += value if isinstance(value, list) else [value]
        places = reader.units.select("date", "speaker")[_sample(self.units)]
        values.update({column.name: own for column in places if (own := column.drop_nulls().to_list())})
        declared = {} if self._cuts_documents else self._tools.filters.declared
        lines = [
            one_line(f"{name} ({', '.join(field.choices) or field.type}): {field.description}")
            for name, field in declared.items()
        ]
        lines.append("title, section; path, which takes *; later_version_id, which is null for the latest")
        for name in sorted(values.keys() - declared.keys(), key=lambda name: (-len(values[name]), name)):
            counts = Counter(written(value, _EXAMPLE_CHARACTERS) for value in values[name])
            shown = counts.most_common(_VALUES if 2 * len(counts) <= counts.total() else 2)
            more = ", …" if len(counts) > len(shown) else ""
            lines.append(one_line(f"{name}: {', '.join(value for value, _ in shown)}{more}"))
        return lines

    @contextmanager
    def _checked(self, asked: Selection) -> Iterator[None]:
        filters = self._tools.filters
        try:
            grouping = asked.group_by and filters.name_of(asked.group_by, _OF_PASSAGES)
            if self.is_filtered and grouping == "later_version_id":
                raise StepError("A next version may lie outside the filter, so it cannot name a group.")
            if self._cuts_documents:
                columns = filter(None, (asked.order_by, asked.group_by, asked.aggregate))
                names = {filters.name_of(name.removeprefix("-"), _OF_PASSAGES) for name in columns}
                used = {*names, *map(filters.name_of, asked.where or ())}
                if barred := names.intersection(_OF_PASSAGES) | used.intersection(filters.declared):
                    raise StepError(
                        f"The filter allows only parts of documents, so it rules out {min(barred)!r}."
                    )
            yield
        except UsageError as error:
            if isinstance(error, StepError) or not self.is_filtered:
                raise
            # The message may give a name or a value from any document.
            raise StepError(
                "A field is unknown, or its values are of another type. See the fields."
            ) from None


def written(value: object, most: int | None = None) -> str:
    """As JSON, so that a document's words stay on one line and between quotation marks."""
    text = json.dumps(value, ensure_ascii=False, default=str)
    return text if most is None or len(text) <= most else f"{text[:most]}…"


def _sample(wanted: Mask) -> Rows:
    rows = np.flatnonzero(wanted)
    return rows[:: len(rows) // _SAMPLED + 1]
