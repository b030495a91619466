"""The records that a model is shown about one community, within a budget of tokens."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain, islice, zip_longest
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from graphrag_assets.graph.merging.descriptions import AS_OF, period
from graphrag_assets.graph.reports.claims import PLACE
from graphrag_assets.graph.reports.subgraphs import MIDDLING, Community, Evidence, Rows, Sources, Subgraphs
from graphrag_assets.llm.task import tagged
from graphrag_assets.nlp.extraction.relations import RELATED
from graphrag_assets.nlp.tokens import TokenCounter

Report = dict[str, Any]
MOST_EVIDENCE = 8
_NUMBERING_TOKENS = 3
_REPORT, _ENTITY, _EDGE, _OUTER_EDGE, _CLAIM, _QUOTATION = range(6)
_STOPS = (". ", "! ", "? ")
_OUTSIDE = "(outside) "
# Readers may see a finding's explanation alone, so it says if the claim does not hold.
_DOUBTS = {"false": "The source denies this: ", "suspected": "Unconfirmed: "}
# Of a pair's types in one direction, the commonest few are shown.
_MOST_TYPES = 5
# One part in so many of the budget is kept for the documents and their quotations.
_FOR_SOURCES = 12
# An entity brings its claims with it, up to one part in so many of the budget.
_FOR_CLAIMS = 10
# The reports on a community's parts describe its ties to the outside, so it only has the strongest named.
_OUTER_EDGES_OF_A_PARENT = 8


class ReportRecord(NamedTuple):
    """Records sort by kind, and then by name. Only claims have a `time`, and sort by that."""

    kind: int
    time: str
    head: str
    text: str
    date: str = ""
    """When the documents said it."""
    rows: Sequence[int] = ()
    """Of its entity or its relationships."""
    units: Sequence[str] = ()
    evidence: Evidence = ()
    finding: tuple[str, str] = ("", "")
    """A claim's heading and explanation, as a plain report gives them to readers."""

    @property
    def line(self) -> str:
        head = f"{self.head} [{self.date}]" if self.date else self.head
        return ": ".join(filter(None, (head, self.text)))


def sourced(units: Sequence[str], evidence: Evidence | None) -> dict[str, Any]:
    """A finding's `text_unit_ids`, and as its `evidence` the sentences that lie in those."""
    first = list(units[:MOST_EVIDENCE])
    distinct = {tuple(run.values()): run for run in evidence or () if run["text_unit_id"] in first}
    within = sorted(distinct.values(), key=lambda run: (first.index(run["text_unit_id"]), run["start_char"]))
    return {"text_unit_ids": first, "evidence": within or None}


def interleaved(lists: Iterable[Sequence[str]]) -> list[str]:
    """Some text units from each list, in turn."""
    in_turn = chain.from_iterable(zip_longest(*(units[:MOST_EVIDENCE] for units in lists)))
    return list(islice(dict.fromkeys(filter(None, in_turn)), MOST_EVIDENCE))


def listed(names: Sequence[str]) -> str:
    return names[0] if len(names) == 1 else f"{', '.join(names[:-1])} and {names[-1]}"


def directed(edge: Mapping[str, Any]) -> list[tuple[str, str, str]]:
    """A relationship as a subject, its types and an object, for each direction in which it is told."""
    ways = (
        (edge["source"], edge["forward_types"] or [edge["type"]], edge["target"]),
        (edge["target"], [kind for kind in edge["reverse_types"] or () if kind != RELATED], edge["source"]),
    )
    return [(start, _types(types), end) for start, types, end in ways if types]


def _types(types: Sequence[str]) -> str:
    return f"{types[0]} (also {'; '.join(sorted(types[1:_MOST_TYPES]))})" if types[1:] else types[0]


class Contexts:
    def __init__(
        self,
        subgraphs: Subgraphs,
        ranked_claims: pl.DataFrame,
        mentions: pl.DataFrame,
        counter: TokenCounter,
        budget: int,
    ) -> None:
        self.subgraphs, self.sources = subgraphs, Sources(subgraphs, mentions)
        self._counter, self._budget = counter, budget
        worth = pl.sum_horizontal("source_degree", "target_degree") * pl.col("strength").fill_null(MIDDLING)
        self._worth = subgraphs.relationships.select(worth).to_series().to_numpy()
        order = pl.struct(pl.col("strength").fill_null(MIDDLING), "weight", "id").rank("ordinal")
        self._strength = subgraphs.relationships.select(order).to_series().to_numpy()
        self._rows = {
            kind: table.drop("text_unit_ids", "evidence", "types", strict=False)
            for kind, table in ((_ENTITY, subgraphs.entities), (_EDGE, subgraphs.relationships))
        }
        self._counted: dict[tuple[int, int], tuple[ReportRecord, int]] = {}
        self.sizes: dict[str, int] = {}
        """By community, the tokens of its entities and edges. An update knows most beforehand."""
        self._claims: dict[int, list[ReportRecord]] = defaultdict(list)
        self._spare_claims: dict[int, list[ReportRecord]] = defaultdict(list)
        room: dict[int, int] = defaultdict(lambda: budget // _FOR_CLAIMS)
        for claim in ranked_claims.iter_rows(named=True):
            row, record = claim["row"], _claim_record(claim)
            if (tokens := self._tokens(record)) <= room[row]:
                room[row] -= tokens
                self._claims[row].append(record)
            else:
                self._spare_claims[row].append(record)

    def fits(self, community: Community) -> bool:
        return self._size(community) <= self._budget - self._budget // _FOR_SOURCES

    def documents(self, community: Community, budget: int) -> str:
        titles = self._counter.clip("; ".join(self.sources.documents(community)), budget // _FOR_SOURCES // 2)
        return tagged("documents", titles)

    def claims(self, community: Community) -> list[ReportRecord]:
        """All of them, in date order."""
        members = community.members.tolist()
        return sorted(
            chain(*(held.get(row, []) for held in (self._claims, self._spare_claims) for row in members))
        )

    def ranked(self, edges: Rows) -> list[int]:
        return list(edges[np.argsort(-self._worth[edges], kind="stable")].tolist())

    def outer_edges(self, community: Community) -> list[int]:
        """The strongest first. The far end's degree has no say, since the shard may lack that entity."""
        edges = community.outer_edges
        return list(edges[np.argsort(self._strength[edges])[::-1]].tolist())

    def records(self, community: Community, reports: Mapping[str, Report], budget: int) -> list[ReportRecord]:
        """Chosen by degree and strength but listed by name, so that a changed degree changes no prompt."""
        room = budget // _FOR_SOURCES - self._counter.count(self.documents(community, budget))
        budget -= budget // _FOR_SOURCES
        quotations = []
        for quotation in self.sources.quotations(community):
            units, evidence = [quotation.text_unit_id], quotation.evidence
            record = ReportRecord(_QUOTATION, "", quotation.line, "", units=units, evidence=evidence)
            if (tokens := self._tokens(record)) <= room:
                room -= tokens
                quotations.append(record)
        chosen = sorted(
            [*self._graph(community, reports, budget), *quotations], key=lambda record: record[:5]
        )
        return _without_repeats(chosen)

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
        for edge in self.ranked(edges):
            ends = {int(self.subgraphs.sources[edge]), int(self.subgraphs.targets[edge])} - described
            room -= self._record(_EDGE, edge)[1] + sum(self._record(_ENTITY, end)[1] for end in ends)
            if room < 0 and chosen:
                break
            described |= ends
            chosen.append(self._record(_EDGE, edge)[0])
            for end in ends:
                chosen += [self._record(_ENTITY, end)[0], *self._claims.get(end, [])]
        for record in self._extras(community):
            if (room := room - self._tokens(record)) < 0:
                break
            chosen.append(record)
        return chosen

    def _extras(self, community: Community) -> Iterable[ReportRecord]:
        """For the room that is left. Of a leaf, these are records that no other report would see."""
        outer = (
            record._replace(kind=_OUTER_EDGE, head=_OUTSIDE + record.head)
            for record, _ in (self._record(_EDGE, edge) for edge in self.outer_edges(community))
        )
        if community.children:
            return (record._replace(text="", date="") for record in islice(outer, _OUTER_EDGES_OF_A_PARENT))
        spare = (self._spare_claims.get(member, []) for member in sorted(community.members.tolist()))
        return filter(None, chain.from_iterable(zip_longest(outer, *filter(None, spare))))

    def behind(self, cited: Sequence[ReportRecord], community: Community) -> dict[str, Any]:
        """The text units and the evidence that a finding inherits from the records that it cites.

        An entity has no evidence. It gives the text units that tie it to this community.
        """
        subgraphs = self.subgraphs
        units, sentences = subgraphs.relationships["text_unit_ids"], subgraphs.relationships["evidence"]
        lists, evidence = [], [run for record in cited for run in record.evidence]
        for record in sorted(cited, key=lambda record: record.kind == _ENTITY):
            edges: Sequence[int] | Rows = record.rows
            if record.kind == _ENTITY:
                [row], inner = record.rows, community.edges
                edges = inner[(subgraphs.sources[inner] == row) | (subgraphs.targets[inner] == row)][:2]
            else:
                evidence += [
                    run for row in record.rows for run in sentences[row : row + 1].to_list()[0] or []
                ]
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
                tokens = self._tokens(record)
                if tokens < self._size(child):
                    swapped.append((child, record, tokens))
                    total += tokens - self._size(child)
        if total <= budget:
            return swapped
        # Even the reports are too long, so each gives its summary alone, and the edges between them get room.
        brief = [(child, self._report_record(reports[child.id], 0)) for child, _, _ in swapped]
        return [(child, record, self._tokens(record)) for child, record in brief]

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
        return ReportRecord(_REPORT, "", text, "", units=units, evidence=evidence)

    def _size(self, community: Community) -> int:
        if community.id not in self.sizes:
            members, edges, parts = community.members, community.edges, community.children
            if parts:
                members = np.setdiff1d(members, np.concatenate([part.members for part in parts]))
                edges = np.setdiff1d(edges, np.concatenate([part.edges for part in parts]))
            rows = ((kind, row) for kind, own in ((_ENTITY, members), (_EDGE, edges)) for row in own.tolist())
            self.sizes[community.id] = sum(map(self._size, parts)) + sum(
                self._record(*row)[1] for row in rows
            )
        return self.sizes[community.id]

    def _record(self, kind: int, row: int) -> tuple[ReportRecord, int]:
        """That of an entity or an edge, and its tokens with those of the claims that it brings."""
        if (kind, row) not in self._counted:
            subject = self._rows[kind].row(row, named=True)
            claims = self._claims.get(row, []) if kind == _ENTITY else []
            head = (
                f"{subject['title']} ({subject['type']})"
                if kind == _ENTITY
                else "; ".join(map(" > ".join, directed(subject)))
            )
            # No description may crowd out the rest.
            text = self._counter.clip(subject["description"] or "", self._budget // 8)
            date = period(subject["first_mentioned"], subject["last_mentioned"])
            record = ReportRecord(kind, "", head, text, date, (row,))
            self._counted[kind, row] = record, sum(map(self._tokens, (record, *claims)))
        return self._counted[kind, row]

    def _tokens(self, record: ReportRecord) -> int:
        return self._counter.count(record.line) + _NUMBERING_TOKENS


def _claim_record(claim: Mapping[str, Any]) -> ReportRecord:
    start, end, said = claim["start_date"], claim["end_date"], period(claim["first"], claim["last"])
    held = (
        f"for {period(start, end)}" if start and end else f"from {start}" if start else end and f"until {end}"
    )
    head = ", ".join(filter(None, (f"Claim about {claim['subject']} ({claim['status']})", held)))
    time, place = start or end or claim["first"] or "", {name: claim[name] for name in PLACE}
    text, units = claim["description"], [claim["text_unit_id"]]
    told = "".join(filter(None, (said and f"{AS_OF} {said}: ", _DOUBTS.get(claim["status"]), text)))
    finding = ", ".join(filter(None, (claim["subject"], held))), told
    return ReportRecord(_CLAIM, time, head, text, said, (), units, [place], finding)


def _without_repeats(records: Sequence[ReportRecord]) -> list[ReportRecord]:
    """The same facts in fewer words.

    Relationships with one description share a record, and an entity's description loses the sentences that
    they have. A date that the whole graph has is left to the list of documents.
    """
    kept: list[ReportRecord] = []
    told: dict[tuple[str, str], int] = {}
    for record in records:
        may_share = record.text and record.kind in (_EDGE, _OUTER_EDGE)
        at = told.setdefault((record.text, record.date), len(kept)) if may_share else len(kept)
        if at < len(kept):
            first = kept[at]
            kept[at] = first._replace(head=f"{first.head}; {record.head}", rows=(*first.rows, *record.rows))
        else:
            kept.append(record)
    # What follows a date is of that date, so no date may go.
    texts = sorted({text for text, _ in told if AS_OF not in text}, key=lambda text: (-len(text), text))
    graph = (_ENTITY, _EDGE, _OUTER_EDGE)
    has_one_date = len({record.date for record in kept if record.kind in graph and record.text}) == 1
    return [
        record._replace(
            text=_without(record.text, texts) if record.kind == _ENTITY else record.text,
            date="" if has_one_date and record.kind in graph else record.date,
        )
        for record in kept
    ]


def _without(description: str, texts: Sequence[str]) -> str:
    """Only whole sentences go. One that follows a date stays, so that the date is still of something."""
    for text in filter(description.__contains__, texts):
        # A pattern for each text would take far longer to compile than to match.
        kept, start, at = [], 0, description.find(text)
        while at >= 0:
            end = at + len(text)
            if (not at or description.endswith(_STOPS, 0, at)) and description[end : end + 1] in ("", " "):
                kept.append(description[start:at])
                start = end + 1
            at = description.find(text, max(start, at + 1))
        description = "".join(kept) + description[start:]
    return description.rstrip()
