"""The read model of one snapshot, which `Index`, the MCP server and the page share.

`graph`, `communities`, `documents` and `lister` give whole results. The methods here give them as an agent
needs them: short, a page at a time, and leading to the text.
"""

import json
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from itertools import zip_longest
from typing import Any, TypeVar

import numpy as np
import polars as pl

from graphrag_assets.evidence.quotes import Quote, Quoter, Standing, standing_of
from graphrag_assets.evidence.scorer import Scorer
from graphrag_assets.locking import locked_property
from graphrag_assets.nlp.outline import Place
from graphrag_assets.nlp.sentences import Span
from graphrag_assets.query import tool_results as results
from graphrag_assets.query.communities import Communities
from graphrag_assets.query.documents import Documents
from graphrag_assets.query.graph import Graph
from graphrag_assets.query.listing import DocumentRow, Lister, Selection
from graphrag_assets.query.results import Citation, Passage
from graphrag_assets.retrieval.filters import Filters
from graphrag_assets.retrieval.lists import Rows
from graphrag_assets.retrieval.reader import Reader

T = TypeVar("T")
# An agent pays for each token of a result, so every text and list has a limit.
QUOTE_CHARACTERS = 300
_PASSAGE_CHARACTERS = 1600
_DESCRIPTION_CHARACTERS = 2000
_VALUE_CHARACTERS = 200
_NAMES = 10
_NAMES_IN_A_PASSAGE = 5
_MENTIONS_IN_A_PAGE = 5
_COMMUNITIES_IN_A_PAGE = 10
_SPANS_IN_A_FINDING = 2
_DATES_IN_A_TIMELINE = 8
_MATCHES = 3
_SECTIONS_IN_A_PAGE = 100
_FIELDS = 20
_VALUES_OF_A_FIELD = 3


class Tools:
    """Threads may share it. Nothing is read or arranged until a look-up needs it."""

    def __init__(self, reader: Reader) -> None:
        self.reader = reader
        self.graph = Graph(reader)
        self.communities = Communities(reader, self.graph)
        self.documents = Documents(reader)
        self.filters = Filters(reader)
        self.lister = Lister(reader, self.filters)

    def excerpts(self, passages: Iterable[Passage], question: str) -> list[results.Found]:
        """The passages that a search found, each cut to the part that matches."""
        return [self._excerpt(passage, question) for passage in passages]

    def read_document(self, document_id: str, start: int, characters: int) -> results.DocumentResult:
        part = self.documents.read(document_id, start, characters)
        row = self.documents.row(document_id)
        standing = self._standing(row, None)
        return results.DocumentResult(
            **vars(part),
            next_start_char=part.end_char if part.end_char < part.length else None,
            later_version_id=standing["later_version_id"],
            status=standing["status"],
            metadata=None if start else _few(self.documents.metadata(document_id)),
            fields=None if start else _short_fields(self.lister.fields(np.array([row]))[row]),
        )

    def outline(self, document_id: str, start: int) -> results.DocumentResult:
        """The sections that begin from `start` on, in place of the text."""
        opening, row = self.read_document(document_id, start, 0), self.documents.row(document_id)
        sections = [each for each in self.documents.outline(document_id) if each.start_char >= start]
        shown, more = page_of(sections, 0, _SECTIONS_IN_A_PAGE)
        outline = [
            results.SectionStart(**each._asdict(), page_label=self._standing(row, each.page)["page_label"])
            for each in shown
        ]
        following = sections[more].start_char if more else None
        return opening.model_copy(update={"outline": outline, "next_start_char": following})

    def list_documents(self, asked: Selection, limit: int, offset: int) -> results.DocumentsResult:
        """A page of the documents, or with `group_by` of their groups."""
        page, nothing = slice(offset, offset + limit), slice(0)
        found = self.lister.documents(asked, *((nothing, page) if asked.group_by else (page, nothing)))
        groups = [
            results.GroupSummary(value=_short(group.value), documents=group.documents, aggregate=aggregate)
            for group, aggregate in zip_longest(found.groups, found.group_aggregates)
        ]
        has_more = page.stop < (found.group_count if asked.group_by else found.total)
        return results.DocumentsResult(
            total=found.total,
            of=self.reader.documents.height,
            rows=list(map(_listed, found.rows)),
            groups=groups,
            group_count=found.group_count,
            aggregate=found.aggregate,
            next_offset=page.stop if has_more else None,
            warnings=found.warnings,
        )

    def compare(self, first_id: str, second_id: str, limit: int, offset: int) -> results.CompareResult:
        changes = self.documents.changes(first_id, second_id)
        shown, next_offset = page_of(changes, offset, limit)
        differences = [
            results.Difference(first=self._quoted(first_id, first), second=self._quoted(second_id, second))
            for first, second in shown
        ]
        return results.CompareResult(total=len(changes), differences=differences, next_offset=next_offset)

    def entity(self, name: str, offset: int) -> results.EntityResult:
        named = self.graph.entity(name)
        units = self.graph.units_of(self.graph.row(named.id))
        shown, next_offset = page_of(units.tolist(), offset, _MENTIONS_IN_A_PAGE)
        names = " ".join([named.title, *named.aliases])
        reports = self.reader.reports.filter(pl.col("community_id").is_in(named.community_ids))
        dated = [] if offset else self._one_for_each_date(units)
        timeline = [*dated[:1], *dated[1:][1 - _DATES_IN_A_TIMELINE :]]
        return results.EntityResult(
            id=named.id,
            title=named.title,
            type=named.type,
            description=_clipped(named.description, _DESCRIPTION_CHARACTERS),
            aliases=list(named.aliases[:_NAMES]),
            neighbour_count=named.degree,
            document_count=len(named.document_ids),
            mention_count=named.frequency,
            communities=_headings(reports.sort("level")),
            mentions=[self._mention(unit, names) for unit in shown],
            timeline=[self._mention(unit, names) for unit in timeline],
            dates_left_out=len(dated) - len(timeline),
            next_offset=next_offset,
        )

    def neighbours(self, name: str, limit: int, offset: int) -> results.NeighboursResult:
        related = self.graph.neighbours(name, offset + limit + 1)
        shown, next_offset = page_of(related, offset, limit)
        summaries = self._relationships([one.relationship_id for one in shown])
        return results.NeighboursResult(
            neighbours=[
                results.NeighbourSummary(
                    id=one.id,
                    title=one.title,
                    weight=round(one.weight, 2),
                    relationship=summaries[one.relationship_id],
                )
                for one in shown
            ],
            next_offset=next_offset,
            note=None if related else "It has no relationships. `entity` gives the passages that mention it.",
        )

    def paths(self, source: str, target: str, max_hops: int, limit: int, offset: int) -> results.PathsResult:
        shortest = self.graph.paths(source, target, max_hops, offset + limit + 1)
        shown, next_offset = page_of(shortest, offset, limit)
        summaries = self._relationships([key for path in shown for key in path.relationship_ids])
        return results.PathsResult(
            paths=[
                results.PathSummary(
                    titles=list(path.titles),
                    entity_ids=list(path.entity_ids),
                    relationships=[summaries[key] for key in path.relationship_ids],
                )
                for path in shown
            ],
            next_offset=next_offset,
            note=None if shortest else f"No path has {max_hops} hops or fewer. Try `search` with both names.",
        )

    def community_report(self, community_id: str | None, offset: int) -> results.ReportResult:
        report = self._report(community_id) if community_id else None
        inside = self.communities.reports_in(community_id)
        shown, next_offset = page_of(range(inside.height), offset, _COMMUNITIES_IN_A_PAGE)
        return results.ReportResult(
            report=None if offset else report,
            communities=_headings(inside[list(shown)]),
            next_offset=next_offset,
            note="This collection has no reports. Use `search`." if self.reader.reports.is_empty() else None,
        )

    def collection(self, has_model: bool) -> results.CollectionSummary:
        return results.CollectionSummary(
            name=self.reader.snapshot.collection,
            ready=True,
            snapshot=self.reader.snapshot.id,
            documents=self.reader.documents.height,
            entities=self.reader.entities.height,
            has_model=has_model,
            main_entities=self._titles(self.graph.best_connected),
            filter_fields=self._filter_fields,
        )

    def _excerpt(self, passage: Passage, question: str) -> results.Found:
        reader = self.reader
        [unit] = reader.unit_rows([passage.text_unit_id]).tolist()
        part, place = self._best_part(unit, question, _PASSAGE_CHARACTERS)
        _, start, end = part
        entities = reader.unit_entities[unit][0]
        # Names before concepts, and of those that lead to other passages, the rarest.
        sizes = reader.entity_units.sizes[entities]
        telling = entities[np.lexsort((sizes, sizes == 1, reader.is_term[entities]))][:_NAMES_IN_A_PASSAGE]
        is_whole = end - start == len(passage.text)
        # An excerpt may lie on a later page, or be another speaker's.
        own = (
            {} if is_whole else {**place._asdict(), **self._standing(reader.unit_documents[unit], place.page)}
        )
        return results.Found(
            **place_of(passage) | own,
            document_id=passage.document_id,
            start_char=passage.start_char + start,
            end_char=passage.start_char + end,
            text=passage.text[start:end],
            excerpt_of=None if is_whole else self._span(unit),
            entities=list(dict.fromkeys([*passage.via, *reader.entity_titles.gather(telling)])),
        )

    def _report(self, community_id: str) -> results.ReportSummary:
        reader, report = self.reader, self.communities.report(community_id)
        findings = reader.reports.row(by_predicate=pl.col("community_id") == community_id, named=True)[
            "findings"
        ]
        return results.ReportSummary(
            community_id=community_id,
            title=report.title,
            size=report.size,
            parent_id=report.parent_id if report.parent_id in reader.reports["community_id"] else None,
            summary=report.summary,
            entities=self._titles(self.communities.members(self.communities.row(community_id))),
            findings=[
                results.FindingSummary(
                    summary=finding["summary"],
                    explanation=finding["explanation"],
                    evidence=self._evidence(finding, _SPANS_IN_A_FINDING),
                )
                for finding in findings
            ],
        )

    @locked_property
    def _filter_fields(self) -> dict[str, list[Any]]:
        """Those that some document has, each with its commonest values."""
        documents, filters = self.reader.documents, self.filters
        values = {name: list(filter(None, documents[name].head(1))) for name in ("id", "title")}
        values |= {
            name: self.reader.units[name].drop_nulls().to_list() for name in ("date", "speaker", "section")
        }
        values = {name: own for name, own in values.items() if own}
        for name in filters.names:
            if name in filters.declared or (name != "date" and len(values) < _FIELDS):
                values[name] = list(map(_short, filters.column(name).written))
        return {
            name: [value for value, _ in Counter(own).most_common(_VALUES_OF_A_FIELD)]
            for name, own in values.items()
        }

    def _standing(self, document: int, page: int | None) -> Standing:
        return standing_of(
            self.reader.documents.row(int(document), named=True), page, self.reader.later_versions
        )

    def _quoted(self, document_id: str, span: Span) -> results.Quoted:
        start, end = span
        text = self.documents.read(document_id, start, end - start).text
        return results.Quoted(start_char=start, end_char=end, quote=text)

    def _relationships(self, ids: list[str]) -> dict[str, results.RelationshipSummary]:
        reader, summaries = self.reader, {}
        for row in reader.relationships.filter(pl.col("id").is_in(ids)).iter_rows(named=True):
            summaries[row["id"]] = results.RelationshipSummary(
                source=row["source"],
                target=row["target"],
                type=row["type"],
                description=_clipped(row["description"] or "", QUOTE_CHARACTERS),
                evidence=next(iter(self._evidence(row, 1)), None),
            )
        return summaries

    def _span(self, unit: int) -> results.Span:
        return results.Span(**self.reader.units.row(int(unit), named=True))

    def _evidence(self, record: dict[str, Any], most: int) -> list[results.Span]:
        """The sentences behind a relationship or a finding if they are known, and else its text units."""
        runs = record.get("evidence") or [{"text_unit_id": key} for key in record["text_unit_ids"]]
        return [
            results.Span(**self.reader.units.row(unit, named=True) | run)
            for run in runs[:most]
            for unit in self.reader.unit_rows([run["text_unit_id"]]).tolist()
        ]

    def _one_for_each_date(self, units: Rows) -> list[int]:
        """The first of the text units of each date, in date order. One date alone makes no timeline."""
        dated = pl.DataFrame({"unit": units, "date": self.reader.units["date"].gather(units)}).drop_nulls()
        firsts = dated.unique("date", keep="first").sort("date")["unit"].to_list()
        return firsts if len(firsts) > 1 else []

    def _mention(self, unit: int, names: str) -> results.Excerpt:
        row = self.reader.units.row(unit, named=True)
        (_, start, end), _ = self._best_part(unit, names, QUOTE_CHARACTERS)
        return results.Excerpt(
            document_id=row["document_id"],
            start_char=row["start_char"] + start,
            end_char=row["start_char"] + end,
            title=self.reader.document_of(unit)["title"],
            date=row["date"],
            text=row["text"][start:end],
            **self._standing(self.reader.unit_documents[unit], None),
        )

    def _best_part(self, unit: int, words: str, characters: int) -> tuple[Quote, Place]:
        scorer = Scorer(Quoter(self.reader), self.reader.snapshot.settings)
        part = scorer.best_part(scorer.words(words), unit, characters)
        return part, scorer.quoter.place(part)

    def _titles(self, entities: Rows) -> list[str]:
        return self.reader.entity_titles.gather(entities[:_NAMES]).to_list()


def page_of(items: Sequence[T], offset: int, limit: int) -> tuple[Sequence[T], int | None]:
    """And the next page's offset, if there is one."""
    end = offset + limit
    return items[offset:end], end if len(items) > end else None


def place_of(source: Passage | Citation) -> dict[str, Any]:
    return {name: getattr(source, name) for name in ("title", *Place._fields, *Standing.__annotations__)}


def _listed(row: DocumentRow) -> results.ListedDocument:
    matches = [results.Occurrence(**vars(match)) for match in row.matches[:_MATCHES]]
    short = {"metadata": _few(row.metadata), "fields": _short_fields(row.fields), "matches": matches}
    return results.ListedDocument(**vars(row) | short)


def _few(metadata: Mapping[str, Any]) -> dict[str, Any]:
    return {name: _short(value) for name, value in [*metadata.items()][:_FIELDS]}


def _short_fields(fields: Mapping[str, Any]) -> dict[str, Any]:
    return {
        name: list(map(_short, value)) if isinstance(value, list) else _short(value)
        for name, value in fields.items()
    }


def _headings(reports: pl.DataFrame) -> list[results.CommunityHeading]:
    rows = reports.select("community_id", "title", "size").iter_rows(named=True)
    return [results.CommunityHeading(**row) for row in rows]


def _clipped(text: str, most: int) -> str:
    return text if len(text) <= most else f"{text[: most - 1]}…"


def _short(value: object) -> object:
    if value is None or isinstance(value, int | float):
        return value
    return _clipped(
        value if isinstance(value, str) else json.dumps(value, ensure_ascii=False), _VALUE_CHARACTERS
    )
