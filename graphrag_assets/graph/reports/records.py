"""The records that a model is shown about one community, within a budget of tokens."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain, islice, zip_longest
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from graphrag_assets.graph.reports.subgraphs import Community, Evidence, Rows, Sources, Subgraphs
from graphrag_assets.llm.task import tagged
from graphrag_assets.nlp.tokens import TokenCounter

Report = dict[str, Any]
MOST_EVIDENCE = 8
_NUMBERING_TOKENS = 3
_REPORT, _ENTITY, _EDGE, _OUTER_EDGE, _CLAIM, _QUOTATION = range(6)
_OUTSIDE = "(outside) "
_MOST_TYPES = 5
_PLACE = ("text_unit_id", "start_char", "end_char")
# One part in so many of the budget is kept for the documents and their quotations.
_FOR_SOURCES = 12


class ReportRecord(NamedTuple):
    kind: int
    text: str
    row: int = 0
    units: Sequence[str] = ()
    evidence: Evidence = ()


def sourced(units: Sequence[str], evidence: Evidence | None) -> dict[str, Any]:
    """A finding's `text_unit_ids`, and as its `evidence` the sentences that lie in those."""
    listed = list(units[:MOST_EVIDENCE])
    distinct = {tuple(run.values()): run for run in evidence or () if run["text_unit_id"] in listed}
    within = sorted(distinct.values(), key=lambda run: (listed.index(run["text_unit_id"]), run["start_char"]))
    return {"text_unit_ids": listed, "evidence": within or None}


def interleaved(lists: Iterable[Sequence[str]]) -> list[str]:
    """Some text units from each list, in turn."""
    in_turn = chain.from_iterable(zip_longest(*(units[:MOST_EVIDENCE] for units in lists)))
    return list(islice(dict.fromkeys(filter(None, in_turn)), MOST_EVIDENCE))


class Contexts:
    def __init__(
        self, subgraphs: Subgraphs, claims: pl.DataFrame, sources: Sources, counter: TokenCounter, budget: int
    ) -> None:
        self._subgraphs, self._counter, self._budget = subgraphs, counter, budget
        entities = subgraphs.entities.select(pl.format("{} ({}): {}", "title", "type", "description"))
        self._sources = sources
        others = pl.col("types").list.slice(1, _MOST_TYPES - 1).list.sort().list.join("; ")
        also = pl.when(others != "").then(pl.format(" (also {})", others)).otherwise(pl.lit(""))
        edges = subgraphs.relationships.select(
            pl.format("{} > {}{} > {}: {}", "source", "type", also, "target", "description")
        )
        worth = pl.sum_horizontal("source_degree", "target_degree") * pl.col("strength").fill_null(5)
        self._worth = subgraphs.relationships.select(worth).to_series().to_numpy()
        self._entities, self._entity_tokens = self._lines(entities.to_series())
        self._edges, self._edge_tokens = self._lines(edges.to_series())
        self._claims: dict[int, list[ReportRecord]] = defaultdict(list)
        subjects = subgraphs.entities.select(subject_id="id", subject="title").with_row_index("row")
        line = pl.format("Claim about {} ({}): {}", "subject", "status", "description").alias("line")
        claimed = claims.join(subjects, on="subject_id").select("row", line, *_PLACE).sort(pl.all())
        # An entity brings its claims with it, up to a share of the budget.
        room: dict[int, int] = defaultdict(lambda: budget // 10)
        for row, text, *place in claimed.unique(["row", "line"], keep="first", maintain_order=True).rows():
            if (tokens := counter.count(text) + _NUMBERING_TOKENS) <= room[row]:
                room[row] -= tokens
                self._entity_tokens[row] += tokens
                quoted = dict(zip(_PLACE, place, strict=True))
                self._claims[row].append(ReportRecord(_CLAIM, text, units=place[:1], evidence=[quoted]))

    def fits(self, community: Community) -> bool:
        return self._size(community) <= self._budget - self._budget // _FOR_SOURCES

    def documents(self, community: Community, budget: int) -> str:
        listed = self._counter.clip(
            "; ".join(self._sources.documents(community)), budget // _FOR_SOURCES // 2
        )
        return tagged("documents", listed)

    def claims(self, community: Community) -> list[ReportRecord]:
        return [claim for member in community.members.tolist() for claim in self._claims.get(member, [])]

    def records(self, community: Community, reports: Mapping[str, Report], budget: int) -> list[ReportRecord]:
        """Chosen by degree and strength but listed by name, so that a changed degree changes no prompt."""
        room = budget // _FOR_SOURCES - self._counter.count(self.documents(community, budget))
        budget -= budget // _FOR_SOURCES
        quotations = []
        for quotation in self._sources.quotations(community):
            if (tokens := self._counter.count(quotation.line) + _NUMBERING_TOKENS) <= room:
                room -= tokens
                units = [quotation.text_unit_id]
                quotations.append(ReportRecord(_QUOTATION, quotation.line, 0, units, quotation.evidence))
        return sorted([*self._graph(community, reports, budget), *quotations], key=lambda record: record[:2])

    def _graph(self, community: Community, reports: Mapping[str, Report], budget: int) -> list[ReportRecord]:
        swapped = self._swap(community, reports, budget)
        chosen, room = [], budget
        for _, record, tokens in swapped:
            if tokens <= room:
                chosen.append(record)
                room -= tokens
        described = set(chain.from_iterable(child.members.tolist() for child, _, _ in swapped))
        edges = community.edges
        if swapped:
            edges = edges[~np.isin(edges, np.concatenate([child.edges for child, _, _ in swapped]))]
        for edge in self._ranked(edges):
            ends = {int(self._subgraphs.sources[edge]), int(self._subgraphs.targets[edge])} - described
            room -= int(self._edge_tokens[edge]) + sum(int(self._entity_tokens[end]) for end in ends)
            if room < 0 and chosen:
                break
            described |= ends
            chosen.append(ReportRecord(_EDGE, self._edges[int(edge)], int(edge)))
            for end in ends:
                chosen += [ReportRecord(_ENTITY, self._entities[end], end), *self._claims.get(end, [])]
        for edge in self._ranked(community.outer_edges):
            if (room := room - int(self._edge_tokens[edge]) - _NUMBERING_TOKENS) < 0:
                break
            chosen.append(ReportRecord(_OUTER_EDGE, _OUTSIDE + self._edges[int(edge)], int(edge)))
        return chosen

    def _ranked(self, edges: Rows) -> Rows:
        return edges[np.argsort(-self._worth[edges], kind="stable")]

    def behind(self, cited: Sequence[ReportRecord], community: Community) -> dict[str, Any]:
        """The text units and the evidence that a finding inherits from the records that it cites.

        An entity has no evidence. It gives the text units that tie it to this community.
        """
        subgraphs = self._subgraphs
        units, sentences = subgraphs.relationships["text_unit_ids"], subgraphs.relationships["evidence"]
        lists, evidence = [], [run for record in cited for run in record.evidence]
        for record in sorted(cited, key=lambda record: record.kind == _ENTITY):
            edges: Sequence[int] | Rows = []
            if record.kind in (_EDGE, _OUTER_EDGE):
                edges = [record.row]
                evidence += sentences[record.row : record.row + 1].to_list()[0] or []
            elif record.kind == _ENTITY:
                touching = (subgraphs.sources[community.edges] == record.row) | (
                    subgraphs.targets[community.edges] == record.row
                )
                edges = community.edges[touching][:2]
            lists += [list(record.units), *(units[int(edge)].head(MOST_EVIDENCE).to_list() for edge in edges)]
        return sourced(interleaved(lists), evidence)

    def _swap(
        self, community: Community, reports: Mapping[str, Report], budget: int
    ) -> list[tuple[Community, ReportRecord, int]]:
        """The largest parts give way to their reports, until the whole fits."""
        total, swapped = self._size(community), []
        for child in sorted(community.children, key=lambda child: (-self._size(child), child.members[0])):
            if total <= budget:
                break
            if report := reports.get(child.id):
                record = self._report_record(report, budget // 6)
                tokens = self._counter.count(record.text) + _NUMBERING_TOKENS
                if tokens < self._size(child):
                    swapped.append((child, record, tokens))
                    total += tokens - self._size(child)
        if total <= budget:
            return swapped
        # Even the reports are too long, so each gives its summary alone, and the edges between them get room.
        brief = [(child, self._report_record(reports[child.id], 0)) for child, _, _ in swapped]
        return [
            (child, record, self._counter.count(record.text) + _NUMBERING_TOKENS) for child, record in brief
        ]

    def _report_record(self, report: Report, room: int) -> ReportRecord:
        text = f"Report on {report['title']}: {report['summary']}"
        for finding in report["findings"]:
            told = f" {finding['summary']}: {finding['explanation']}"
            if (room := room - self._counter.count(told)) < 0:
                break
            text += told
        units = interleaved(finding["text_unit_ids"] for finding in report["findings"])
        evidence = [run for finding in report["findings"] for run in finding["evidence"] or ()]
        text = self._counter.clip(" ".join(text.split()), self._budget // 4)
        return ReportRecord(_REPORT, text, units=units, evidence=evidence)

    def _size(self, community: Community) -> int:
        return int(self._entity_tokens[community.members].sum() + self._edge_tokens[community.edges].sum())

    def _lines(self, texts: pl.Series) -> tuple[pl.Series, Any]:
        """No line may crowd out the rest."""
        most = self._budget // 8
        tokens = np.fromiter(map(self._counter.count, texts), dtype=np.int64, count=len(texts))
        if (long := np.flatnonzero(tokens > most)).size:
            texts = texts.scatter(long, [self._counter.clip(text, most) for text in texts.gather(long)])
        return texts, np.minimum(tokens, most) + _NUMBERING_TOKENS
