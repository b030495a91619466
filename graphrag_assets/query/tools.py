"""The read model of one snapshot, which `Index`, the MCP server and the page share.

`graph`, `communities` and `documents` give whole results. The methods here give them as an agent needs them:
short, a page at a time, and leading to the text.
"""

import json
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import Any, TypeVar

import numpy as np
import polars as pl

from graphrag_assets.evidence.quotes import Quote, Quoter
from graphrag_assets.evidence.scorer import Scorer
from graphrag_assets.locking import locked_property
from graphrag_assets.nlp.outline import Place
from graphrag_assets.query import tool_results as results
from graphrag_assets.query.communities import Communities
from graphrag_assets.query.documents import Documents
from graphrag_assets.query.graph import Graph
from graphrag_assets.query.results import Citation, Passage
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
_FIELDS = 20
_VALUES_OF_A_FIELD = 3


class Tools:
    """Threads may share it. Nothing is read or arranged until a look-up needs it."""

    def __init__(self, reader: Reader) -> None:
        self.reader = reader
        self.graph = Graph(reader)
        self.communities = Communities(reader, self.graph)
        self.documents = Documents(reader)

    def excerpts(self, passages: Iterable[Passage], question: str) -> list[results.Found]:
        """The passages that a search found, each cut to the part that matches."""
        return [self._excerpt(passage, question) for passage in passages]

    def read_document(self, document_id: str, start: int, characters: int) -> results.DocumentResult:
        part = self.documents.read(document_id, start, characters)
        metadata = {} if start else self.documents.metadata(document_id)
        return results.DocumentResult(
            **vars(part),
            next_start_char=part.end_char if part.end_char < part.length else None,
            metadata={name: _short(value) for name, value in [*metadata.items()][:_FIELDS]},
        )

    def entity(self, name: str, offset: int) -> results.EntityResult:
        named = self.graph.entity(name)
        units = self.graph.units_of(self.graph.row(named.id))
        shown, next_offset = page_of(units.tolist(), offset, _MENTIONS_IN_A_PAGE)
        names = " ".join([named.title, *named.aliases])
        reports = self.reader.reports.filter(pl.col("community_id").is_in(named.community_ids))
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
        return results.Found(
            # An excerpt may lie on a later page, or be another speaker's.
            **place_of(passage) if is_whole else {"title": passage.title, **place._asdict()},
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
        documents = self.reader.documents
        values: dict[str, Counter[Any]] = defaultdict(Counter)
        for name in ("id", "title"):
            values[name].update(filter(None, documents[name].head(1)))
        for name in ("date", "speaker", "section"):
            values[name].update(self.reader.units[name].drop_nulls())
        for metadata in documents["metadata"]:
            for name, held in json.loads(metadata or "{}").items():
                values[name].update(map(_short, held if isinstance(held, list) else [held]))
        known = [(name, counts) for name, counts in values.items() if counts][:_FIELDS]
        return {
            name: [value for value, _ in counts.most_common(_VALUES_OF_A_FIELD)] for name, counts in known
        }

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
    return {name: getattr(source, name) for name in ("title", "date", "speaker", "section", "page")}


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
