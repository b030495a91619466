"""From what an index holds to the tools' results: short, a page at a time, and leading to the text."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import Any, TypeVar

import numpy as np
import polars as pl

from graphrag_assets.nlp.sentences import sentence_spans
from graphrag_assets.nlp.terms import terms
from graphrag_assets.query.documents import Documents
from graphrag_assets.query.results import Answer, Citation, Passage
from graphrag_assets.retrieval.derived import per_reader
from graphrag_assets.retrieval.reader import Reader
from graphrag_assets.server.index import ServedIndex
from graphrag_assets.server.mcp import results

T = TypeVar("T")
# In characters.
_PASSAGE, _QUOTE, _DESCRIPTION, _VALUE = 1600, 300, 2000, 200
_NAMES, _PASSAGE_NAMES, _MENTIONS, _COMMUNITIES, _EVIDENCE, _QUOTED = 10, 5, 5, 10, 2, 12
_FIELDS, _VALUES = 20, 3


def page_of(items: Sequence[T], offset: int, limit: int) -> tuple[Sequence[T], int | None]:
    """And the next page's offset, if there is one."""
    end = offset + limit
    return items[offset:end], end if len(items) > end else None


def found(reader: Reader, passages: Iterable[Passage], question: str) -> list[results.Found]:
    listed = []
    for passage in passages:
        start, end = _best_part(passage.text, question, _PASSAGE)
        [unit] = reader.unit_rows([passage.text_unit_id])
        entities = reader.unit_entities[unit][0]
        # Names before concepts, and of those that lead to other passages, the rarest.
        sizes = reader.entity_units.sizes[entities]
        telling = entities[np.lexsort((sizes, sizes == 1, reader.is_term[entities]))][:_PASSAGE_NAMES]
        is_whole = end - start == len(passage.text)
        listed.append(
            results.Found(
                # An excerpt may lie on a later page, or be another speaker's.
                **_place(passage) if is_whole else {"title": passage.title, "date": passage.date},
                document_id=passage.document_id,
                start_char=passage.start_char + start,
                end_char=passage.start_char + end,
                text=passage.text[start:end],
                excerpt_of=None if is_whole else _source(reader, unit),
                entities=list(dict.fromkeys([*passage.via, *reader.entity_titles.gather(telling)])),
            )
        )
    return listed


def answered(answer: Answer) -> results.AskResult:
    citations, titled = [], set()
    for place, cited in enumerate(answer.citations):
        # A broad answer has hundreds, so the later ones name each document once.
        details = _place(cited) if place < _QUOTED or cited.document_id not in titled else {}
        titled.add(cited.document_id)
        citations.append(
            results.Cited(
                number=cited.number,
                document_id=cited.document_id,
                start_char=cited.start_char,
                end_char=cited.end_char,
                text=cited.quote[:_QUOTE] if place < _QUOTED and not answer.extractive else None,
                **details,
            )
        )
    return results.AskResult(
        answer=answer.text,
        refused=answer.refused,
        extractive=answer.extractive,
        citations=citations,
        warnings=answer.warnings,
        tokens_used=answer.usage.tokens,
    )


def entity(index: ServedIndex, name: str, offset: int) -> results.EntityResult:
    reader, named = index.reader, index.entity(name)
    units, about = reader.entity_units[int(reader.entity_rows([named.id])[0])]
    shown, next_offset = page_of(units[np.argsort(-about, kind="stable")].tolist(), offset, _MENTIONS)
    names = " ".join([named.title, *named.aliases])
    reports = reader.reports.filter(pl.col("community_id").is_in(named.community_ids)).sort("level")
    return results.EntityResult(
        id=named.id,
        title=named.title,
        type=named.type,
        description=_clipped(named.description, _DESCRIPTION),
        aliases=list(named.aliases[:_NAMES]),
        neighbour_count=named.degree,
        document_count=len(named.document_ids),
        mention_count=named.frequency,
        communities=_communities(reports),
        mentions=[_mention(reader, unit, names) for unit in shown],
        next_offset=next_offset,
    )


def neighbours(index: ServedIndex, name: str, limit: int, offset: int) -> results.NeighboursResult:
    related = index.neighbours(name, limit=offset + limit + 1)
    shown, next_offset = page_of(related, offset, limit)
    links = _links(index.reader, [one.relationship_id for one in shown])
    return results.NeighboursResult(
        neighbours=[
            results.Neighbour(
                id=one.id,
                title=one.title,
                weight=round(one.weight, 2),
                relationship=links[one.relationship_id],
            )
            for one in shown
        ],
        next_offset=next_offset,
        note=None if related else "It has no relationships. `entity` gives the passages that mention it.",
    )


def paths(
    index: ServedIndex, source: str, target: str, max_hops: int, limit: int, offset: int
) -> results.PathsResult:
    shortest = index.paths(source, target, max_hops=max_hops, limit=offset + limit + 1)
    shown, next_offset = page_of(shortest, offset, limit)
    links = _links(index.reader, [key for path in shown for key in path.relationship_ids])
    return results.PathsResult(
        paths=[
            results.Path(
                titles=list(path.titles),
                entity_ids=list(path.entity_ids),
                relationships=[links[key] for key in path.relationship_ids],
            )
            for path in shown
        ],
        next_offset=next_offset,
        note=None if shortest else f"No path has {max_hops} hops or fewer. Try `search` with both names.",
    )


def community_report(index: ServedIndex, community_id: str | None, offset: int) -> results.ReportResult:
    reports = index.reader.reports
    report = _report(index, community_id) if community_id else None
    # Where some levels have no reports, the broadest that have one stand in.
    inside = (
        reports.filter(parent_id=community_id)
        if community_id
        else reports.filter(~pl.col("parent_id").is_in(pl.col("community_id").implode()).fill_null(False))
    ).sort("size", "community_id", descending=[True, False])
    shown, next_offset = page_of(range(inside.height), offset, _COMMUNITIES)
    return results.ReportResult(
        report=None if offset else report,
        communities=_communities(inside[list(shown)]),
        next_offset=next_offset,
        note="This collection has no reports. Use `search`." if reports.is_empty() else None,
    )


def document(index: ServedIndex, document_id: str, start: int, characters: int) -> results.DocumentResult:
    part = Documents(index.reader).read(document_id, start, characters)
    metadata = index.reader.documents.filter(id=document_id)["metadata"][0] if not start else None
    return results.DocumentResult(
        document_id=document_id,
        title=part.title,
        text=part.text,
        start_char=part.start_char,
        end_char=part.end_char,
        length=part.length,
        next_start_char=part.end_char if part.end_char < part.length else None,
        metadata={name: _short(value) for name, value in [*json.loads(metadata or "{}").items()][:_FIELDS]},
    )


def collection(name: str, index: ServedIndex | None) -> results.Collection:
    if not index:
        return results.Collection(name=name, ready=False)
    reader = index.reader
    return results.Collection(
        name=name,
        ready=True,
        snapshot=index.snapshot,
        documents=reader.documents.height,
        entities=reader.entities.height,
        has_model=bool(index.model),
        main_entities=_best_connected(reader.entities),
        filter_fields=_filter_fields(reader),
    )


def _report(index: ServedIndex, community_id: str) -> results.Report:
    reader, report = index.reader, index.report(community_id)
    members = reader.reports.filter(community_id=community_id)["entity_ids"][0]
    return results.Report(
        community_id=community_id,
        title=report.title,
        size=report.size,
        parent_id=report.parent_id if report.parent_id in reader.reports["community_id"] else None,
        summary=report.summary,
        entities=_best_connected(reader.entities[reader.entity_rows(members)]),
        findings=[
            results.Finding(
                summary=finding.summary,
                explanation=finding.explanation,
                evidence=[_source(reader, u) for u in reader.unit_rows(finding.text_unit_ids[:_EVIDENCE])],
            )
            for finding in report.findings
        ],
    )


@per_reader
def _filter_fields(reader: Reader) -> dict[str, list[Any]]:
    """Those that some document has, each with its commonest values."""
    values: dict[str, Counter[Any]] = defaultdict(Counter)
    for name in ("id", "title"):
        values[name].update(filter(None, reader.documents[name].head(1)))
    for name in ("date", "speaker", "section"):
        values[name].update(reader.units[name].drop_nulls())
    for metadata in reader.documents["metadata"]:
        for name, held in json.loads(metadata or "{}").items():
            values[name].update(map(_short, held if isinstance(held, list) else [held]))
    known = [(name, counts) for name, counts in values.items() if counts][:_FIELDS]
    return {name: [value for value, _ in counts.most_common(_VALUES)] for name, counts in known}


def _links(reader: Reader, ids: list[str]) -> dict[str, results.Link]:
    links = {}
    for row in reader.relationships.filter(pl.col("id").is_in(ids)).iter_rows(named=True):
        units, description = reader.unit_rows(row["text_unit_ids"]).tolist(), row["description"] or ""
        # The local method's description is a quotation.
        quoted = (unit for unit in units if description[:_VALUE] in reader.units["text"][unit])
        links[row["id"]] = results.Link(
            source=row["source"],
            target=row["target"],
            type=row["type"],
            description=_clipped(description, _QUOTE),
            evidence=_source(reader, next(quoted, units[0])) if units else None,
        )
    return links


def _source(reader: Reader, unit: int) -> results.Source:
    return results.Source(**reader.units.row(int(unit), named=True))


def _mention(reader: Reader, unit: int, names: str) -> results.Quote:
    row = reader.units.row(unit, named=True)
    start, end = _best_part(row["text"], names, _QUOTE)
    return results.Quote(
        document_id=row["document_id"],
        start_char=row["start_char"] + start,
        end_char=row["start_char"] + end,
        title=reader.document_of(unit)["title"],
        date=row["date"],
        text=row["text"][start:end],
    )


def _place(source: Passage | Citation) -> dict[str, Any]:
    return {name: getattr(source, name) for name in ("title", "date", "speaker", "section", "page")}


def _communities(reports: pl.DataFrame) -> list[results.Community]:
    rows = reports.select("community_id", "title", "size").iter_rows(named=True)
    return [results.Community(**row) for row in rows]


def _best_connected(entities: pl.DataFrame) -> list[str]:
    best = entities.sort("degree", "title", descending=[True, False]).head(_NAMES)
    return best["title"].to_list()


def _best_part(text: str, wanted: str, most: int) -> tuple[int, int]:
    """The run of sentences, of at most so many characters, that holds the most of the wanted words."""
    if len(text) <= most:
        return 0, len(text)
    sought = set(terms(wanted))
    spans = [(start, end, sought.intersection(terms(text[start:end]))) for start, end in sentence_spans(text)]
    runs = []
    for first, (start, end, own) in enumerate(spans):
        within = [span for span in spans[first:] if span[1] <= start + most]
        held = own.union(*(span[2] for span in within))
        # Of equal runs, one that opens with the words shows what follows them.
        runs.append((len(held), len(own), -start, within[-1][1] if within else min(end, start + most)))
    *_, negated_start, end = max(runs, default=(0, most))
    return -negated_start, end


def _clipped(text: str, most: int) -> str:
    return text if len(text) <= most else f"{text[: most - 1]}…"


def _short(value: object) -> object:
    if value is None or isinstance(value, int | float):
        return value
    return _clipped(value if isinstance(value, str) else json.dumps(value, ensure_ascii=False), _VALUE)
