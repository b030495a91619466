"""Filters on a snapshot: the field that a name means, and the documents or text units that meet `where`."""

import json
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import chain
from typing import Any

import numpy as np
import polars as pl

from graphrag_assets.errors import UsageError
from graphrag_assets.locking import kept_on, locked_property
from graphrag_assets.nlp.outline import SECTION_SEPARATOR
from graphrag_assets.nlp.terms import phrase
from graphrag_assets.retrieval.reader import Mask, Reader
from graphrag_assets.retrieval.values import (
    BUILT_IN,
    OF_DOCUMENTS,
    OF_PLACES,
    Field,
    Pairs,
    Values,
    as_text,
    without_titles,
)
from graphrag_assets.retrieval.writer import PAGE_LABELS
from graphrag_assets.settings import DocumentField

Where = Mapping[str, object]
_DATE_PARTS = {"year": 4, "month": 7}
"""What documents can also be grouped by, with the length of that start of a date."""


class Filters:
    def __init__(self, reader: Reader) -> None:
        self._reader = reader

    def units(self, where: Where | None) -> Mask | None:
        """The text units that meet the conditions on every field."""
        if where is None or where == {}:
            return None
        documents, units = self.matching(where)
        return np.asarray(documents[self._reader.unit_documents] & (True if units is None else units))

    def matching(self, where: Where | None) -> tuple[Mask, Mask | None]:
        """The documents that meet the conditions on documents, and the same for text units, if any."""
        if where is not None and not isinstance(where, Mapping):
            raise UsageError('`where` maps metadata fields to values, such as {"year": 1911}.')
        documents, units, inside = np.ones(self._reader.documents.height, bool), list[Mask](), list[Mask]()
        for given, wanted in (where or {}).items():
            name = self.name_of(given)
            if name in self.declared:
                documents &= self._declared(name).meeting(wanted)
            elif name in self._metadata_names and name not in BUILT_IN:
                documents &= self._own(name).meeting(wanted)
            elif name in self._metadata_names and name != "date":
                units.append(self._by_both(name, wanted))
            elif name in OF_DOCUMENTS:
                documents &= self._built_in(name, wanted)
            else:
                (inside if name in OF_PLACES else units).append(self._built_in(name, wanted))
        if inside:
            # The speaker must be speaking in that section.
            units.append(self._units_of("speaker", np.all(inside, axis=0)))
        return documents, np.all(units, axis=0) if units else None

    def name_of(self, given: object, also: Sequence[str] = ()) -> str:
        """The field of that name, or else the only one that differs just in case, spaces, _ and -."""
        # The metadata's names come last, since all of it must be read for them.
        if isinstance(given, str) and (given in (*self.declared, *BUILT_IN) or given in self._metadata_names):
            return given
        known = dict.fromkeys([*self.declared, *self._metadata_names, *BUILT_IN, *also])
        if given in also:
            return str(given)
        if len(alike := [name for name in known if _bare(name) == _bare(str(given))]) == 1:
            return alike[0]
        fields = ", ".join([*self.declared, *sorted(self._metadata_names)][:30]) or "none"
        raise UsageError(
            f"No document has the metadata field {given!r}. The fields are: {fields}. "
            f"Built in are: {', '.join([*BUILT_IN, *also])}."
        )

    def column(self, given: str) -> Field:
        """A field's values for each document, to order, group or add up."""
        name = self.name_of(given, [*_DATE_PARTS])
        if name in self.declared:
            return self._declared(name)
        if name in self._metadata_names and name != "date":
            return self._own(name)
        return kept_on(self, f"column {name}", lambda: self._built_in_column(name))

    @locked_property
    def declared(self) -> dict[str, DocumentField]:
        """The fields that a model filled. Each hides metadata of the same name."""
        return self._reader.snapshot.settings.fields

    @property
    def names(self) -> list[str]:
        """Of the declared fields and the metadata."""
        return list(dict.fromkeys([*self.declared, *self._metadata_names]))

    def speakers(self, where: Where | None) -> list[str]:
        """Those whom a condition on the built-in `speaker` lets through. A text unit may hold others."""
        where = {self.name_of(name): wanted for name, wanted in (where or {}).items()}
        if "speaker" not in where or "speaker" in self.names:
            return []
        names = self._reader.places["speaker"].filter(self._built_in("speaker", where["speaker"]))
        return names.drop_nulls().unique().sort().to_list()

    def _declared(self, name: str) -> Field:
        def read() -> Field:
            found = self._reader.field_values.filter(field=name, status="found")
            return Field.declared(name, self.declared[name], found, self._reader.documents.height)

        return kept_on(self, f"declared {name}", read)

    def _own(self, name: str) -> Field:
        count = self._reader.documents.height
        return kept_on(self, f"own {name}", lambda: Field.of(name, self._in_metadata(name), count))

    def _by_both(self, name: str, wanted: object) -> Mask:
        """A document without this metadata is judged by the built-in field of that name."""
        field, documents = self._own(name), self._reader.unit_documents
        meeting = field.meeting(wanted)[documents]
        with suppress(UsageError):
            otherwise = self._units_of(name, self._built_in(name, wanted))
            return np.where(np.isin(documents, field.holders), meeting, otherwise)
        return meeting

    def _built_in(self, name: str, wanted: object) -> Mask:
        kind = "date" if name == "date" and name not in self._metadata_names else None
        return kept_on(self, f"built-in {name}", lambda: Field.of(name, *self._pairs(name), kind)).meeting(
            wanted
        )

    def _built_in_column(self, name: str) -> Field:
        reader, is_date = self._reader, name == "date" or name in _DATE_PARTS
        if name in OF_PLACES:
            rows = pl.Series(reader.unit_documents[reader.places["unit"]])
            pairs = reader.places.select(rows, name).drop_nulls().unique(maintain_order=True).rows()
        elif is_date:
            pairs = _known(reader.document_dates.str.slice(0, _DATE_PARTS.get(name)))
        else:
            pairs = _known(self._of_documents(name))
        return Field.of(name, pairs, reader.documents.height, "date" if is_date else None)

    def _of_documents(self, name: str) -> pl.Series:
        documents, later = self._reader.documents, self._reader.later_versions
        if name == "later_version_id":
            return documents["id"].replace_strict(later, default=None, return_dtype=pl.String)
        return documents[name]

    def _units_of(self, name: str, holders: Mask) -> Mask:
        reader = self._reader
        if name in OF_PLACES:
            units = reader.places["unit"].to_numpy()[holders]
            return np.asarray(np.bincount(units, minlength=len(reader.unit_documents)) > 0)
        return holders[reader.unit_documents] if name in OF_DOCUMENTS else holders

    def _pairs(self, name: str) -> tuple[Pairs, int]:
        """Each holder with each of its values, and how many holders there are."""
        reader = self._reader
        if name == "date":
            return self._dates(), reader.units.height
        table = reader.documents if name in OF_DOCUMENTS else reader.places
        known = _known(self._of_documents(name) if name in OF_DOCUMENTS else table[name])
        if name == "section":
            known = [(row, form) for row, section in known for form in _headings(section)]
        elif name == "speaker":
            names, documents = self._speakers_names(), reader.unit_documents[table["unit"]].tolist()
            known = [(row, form) for row, speaker in known for form in names[documents[row], speaker]]
        return known, table.height

    def _dates(self) -> Pairs:
        """Each text unit's date. Its document's field `date` serves where that is more exact, or is all."""
        reader, stated = self._reader, self._in_metadata("date")
        texts = [as_text(value) for _, value in stated]
        column = Values("date", texts)
        written = {text: column.iso(text) for text in column.places}
        own = pl.DataFrame(
            {"row": [row for row, _ in stated], "own": [written[text] for text in texts]},
            {"row": pl.Int64, "own": pl.String},
        )
        units = reader.units.select(
            pl.col("date").fill_null(""), row=pl.Series(reader.unit_documents, dtype=pl.Int64)
        )
        units = units.with_row_index("unit")
        agreeing = units.join(own, on="row").filter(pl.col("own").str.starts_with(pl.col("date")))
        dated = units.join(agreeing.select("unit", "own"), on="unit", how="left", maintain_order="left")
        return dated.select("unit", date=pl.coalesce("own", "date")).filter(pl.col("date") != "").rows()

    def _speakers_names(self) -> dict[tuple[int, str], set[str]]:
        """Find all that each speaker of each document goes by, since the indexer gives them one name."""
        reader = self._reader
        documents = pl.Series(reader.unit_documents[reader.places["unit"]])
        speakers = reader.places.select(documents, "speaker").drop_nulls().unique().rows()
        parts = {speaker: without_titles(as_text(speaker)).split() for _, speaker in speakers}
        ends = {speaker: {*name[:1], *name[-1:]} for speaker, name in parts.items()}
        uses = Counter((document, word) for document, speaker in speakers for word in ends[speaker])
        aliases = {}
        for speaker, owner in zip(parts, reader.names.find(map(phrase, parts)), strict=True):
            entities = reader.names.lists[owner][0].tolist()
            aliases[speaker] = reader.names_of(entities[0]) if len(entities) == 1 else []
        names = {}
        for document, speaker in speakers:
            # "Berg" means no one in a document in which two Bergs speak.
            short = (word for word in ends[speaker] if uses[document, word] == 1)
            others = (alias for alias in aliases[speaker] if not uses[document, as_text(alias)])
            names[document, speaker] = {speaker, *short, *others}
        return names

    def _in_metadata(self, name: str) -> Pairs:
        held = [(row, metadata[name]) for row, metadata in enumerate(self._metadata) if name in metadata]
        if not any(isinstance(value, list) for _, value in held):
            return held
        return [
            (row, item) for row, value in held for item in (value if isinstance(value, list) else [value])
        ]

    @locked_property
    def _metadata(self) -> list[dict[str, Any]]:
        texts = self._reader.documents["metadata"].fill_null("{}").to_list()
        return list(json.loads(f"[{','.join(texts)}]"))

    @locked_property
    def _metadata_names(self) -> dict[str, None]:
        names = dict.fromkeys(chain.from_iterable(self._metadata))
        names.pop(PAGE_LABELS, None)
        return names


def _known(column: pl.Series) -> Pairs:
    return [(row, value) for row, value in enumerate(column.to_list()) if value]


def _bare(name: str) -> str:
    return re.sub(r"[ _-]", "", name.casefold())


def _headings(section: str) -> set[str]:
    """A section goes by each heading above it, and by each run of them."""
    path = section.split(SECTION_SEPARATOR)
    return {SECTION_SEPARATOR.join(path[a:b]) for a in range(len(path)) for b in range(a + 1, len(path) + 1)}
