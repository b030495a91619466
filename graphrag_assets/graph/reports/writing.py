"""A report on each community, bottom-up: written by the model, or quoted from the text."""

import math
from collections.abc import Mapping, Sequence
from itertools import groupby
from typing import Annotated, Any

import polars as pl
from pydantic import BaseModel, BeforeValidator, Field
from rapidfuzz import fuzz, process

from graphrag_assets.context.context import Context
from graphrag_assets.evidence.pointers import Numbers
from graphrag_assets.graph.grounding import Screen, discard_skipped
from graphrag_assets.graph.reports.extractive import extractive_reports
from graphrag_assets.graph.reports.records import Contexts, Report, ReportRecord, sourced
from graphrag_assets.graph.reports.subgraphs import Community, Sources, Subgraphs
from graphrag_assets.llm.replies.parsing import Salvageable, Text, on_scale
from graphrag_assets.llm.task import Task
from graphrag_assets.nlp.sentences import one_line
from graphrag_assets.store.snapshot import Stored
from graphrag_assets.tables import COMMUNITY_REPORTS, RELATIONSHIP_MENTIONS

_MIDDLING = 5.0

_MOST_FINDINGS, _HIGHEST_RATING = 8, 5.0
_NOTE = "Plain report: the descriptions of two entities and their relationships, as they were extracted."


def _rating(value: Any) -> float:
    return _MIDDLING if value is None else on_scale(value, 10)


class Finding(BaseModel):
    summary: Text = ""
    explanation: Text = ""
    records: Numbers = Field([], json_schema_extra={"maxItems": 5})


class WrittenReport(Salvageable):
    title: Text = Field(min_length=1)
    summary: Text = Field(min_length=1)
    rating: Annotated[float, BeforeValidator(_rating)] = _MIDDLING
    findings: list[Finding] = Field(json_schema_extra={"maxItems": 8})


REPORT = Task("report", WrittenReport, cap=1800, role="report")


def top_rank(tables: Mapping[str, Stored], context: Context) -> dict[str, Any]:
    """The local method rates a community against the largest."""
    if context.settings.model:
        return {}
    return {"top_rank": tables["communities"].read(["rank"])["rank"].max()}


def write_reports(
    communities: pl.DataFrame,
    entities: pl.DataFrame,
    relationships: pl.DataFrame,
    claims: pl.DataFrame,
    context: Context,
    relationship_mentions: pl.DataFrame | None = None,
) -> pl.DataFrame:
    subgraphs, levels = Subgraphs(communities, entities, relationships), context.settings.report_levels
    kept = {row["community_id"]: row for row in context.kept.rows.to_dicts()}
    settled = {*kept, *context.kept.failures["item"]}
    wanted = [
        community
        for community in subgraphs.communities
        if len(community.members) > 1 and (not levels or _stands_at(community, levels))
    ]
    due = [community for community in wanted if community.id not in settled]
    reports = kept | (
        _written(due, subgraphs, claims, relationship_mentions, kept, context)
        if context.settings.model
        else extractive_reports(due, subgraphs, relationship_mentions, context.shared.get("top_rank"))
    )
    rows = (
        {"full_content": _markdown(report)}
        | report
        | {"community_id": community.id, "level": community.level}
        for community in wanted
        if (report := reports.get(community.id))
    )
    return COMMUNITY_REPORTS.frame(rows).sort("level", "community_id")


def _stands_at(community: Community, levels: Sequence[int]) -> bool:
    """A leaf is part of the partition at every deeper level too."""
    return community.level in levels or (not community.children and community.level < max(levels))


def _written(
    wanted: list[Community],
    subgraphs: Subgraphs,
    claims: pl.DataFrame,
    mentions: pl.DataFrame | None,
    kept: dict[str, Report],
    context: Context,
) -> dict[str, Report]:
    budget = context.settings.context_tokens
    sources = Sources(subgraphs, RELATIONSHIP_MENTIONS.frame() if mentions is None else mentions)
    contexts = Contexts(subgraphs, claims, sources, context.counter, budget)
    reports = kept | {
        pair.id: plain_report(pair, subgraphs, contexts.claims(pair), sources.documents(pair))
        for pair in filter(is_pair, wanted)
    }
    wanted = [community for community in wanted if community.id not in reports]
    echoed: list[Community] = []

    async def write(community: Community) -> None:
        shown: dict[int, list[ReportRecord]] = {}

        def values(tokens: int) -> Mapping[str, object]:
            shown[tokens] = contexts.records(community, reports, tokens)
            numbered = (f"{number}. {record.text}" for number, record in enumerate(shown[tokens], 1))
            return {"documents": contexts.documents(community, tokens), "records": "\n".join(numbered)}

        def with_less(last: Mapping[str, object]) -> list[Mapping[str, object]]:
            less = values(context.counter.count(str(last["records"])) // 2)
            return [less] if less != last else []

        [reply] = await context.cache.ask(REPORT, values(budget), with_less)
        records = shown[min(shown)]
        told = [
            reply.title,
            reply.summary,
            *(finding.explanation or finding.summary for finding in reply.findings),
        ]
        discard_skipped(reply, None, context, community.id)
        material = [*sources.documents(community), *(record.text for record in records)]
        screen = Screen(context, "\n".join(material), None, REPORT)
        if screen.rejects(community.id, "its report is extractive, because the model's", *told):
            echoed.append(community)
            return
        findings = [_finding(finding, records, community, contexts, context) for finding in reply.findings]
        reports[community.id] = {
            "title": one_line(reply.title),
            "summary": reply.summary,
            "rating": reply.rating,
            "findings": list({(f["summary"], f["explanation"]): f for f in findings if f}.values()),
            "model": context.settings.model_for(REPORT.role),
        }

    # Only a community that is too large has to wait for the reports on its parts.
    def wave(community: Community) -> float:
        return -community.level if community.children and not contexts.fits(community) else -math.inf

    context.progress.expect(len(wanted))
    for _, together in groupby(sorted(wanted, key=wave), key=wave):
        context.jobs.each(list(together), write, lambda community: (community.id, None))
    return reports | (extractive_reports(echoed, subgraphs) if echoed else {})


def _finding(
    finding: Finding, records: list[ReportRecord], community: Community, contexts: Contexts, context: Context
) -> dict[str, Any] | None:
    cited = [records[number - 1] for number in finding.records if 0 < number <= len(records)]
    told = f"{finding.summary} {finding.explanation}".strip()
    if not cited:
        # A weak model forgets to cite. A record that says nearly the same is evidence all the same.
        texts = [record.text for record in records]
        near = process.extract(told, texts, scorer=fuzz.token_set_ratio, score_cutoff=60, limit=2)
        cited = [records[position] for _, _, position in near]
    behind = contexts.behind(cited, community)
    if told and behind["text_unit_ids"]:
        return {"summary": one_line(finding.summary), "explanation": finding.explanation} | behind
    context.diagnostics.discard(
        finding.summary or community.id, None, f"a finding on community {community.id} has no evidence"
    )
    return None


def _markdown(report: Report) -> str:
    parts = [f"# {report['title']}", report["summary"]]
    for finding in report["findings"]:
        parts += [f"## {finding['summary']}", finding["explanation"]]
    if note := report.get("note"):
        parts.append(f"*{note}*")
    return "\n\n".join(parts)


def is_pair(community: Community) -> bool:
    return len(community.members) == 2 and len(community.edges) == 1


def plain_report(
    community: Community, subgraphs: Subgraphs, claims: Sequence[ReportRecord], documents: Sequence[str]
) -> Report:
    rows = [*community.edges.tolist(), *community.outer_edges.tolist()][:_MOST_FINDINGS]
    edges = [subgraphs.relationships.row(row, named=True) for row in rows]
    told = [
        (
            f"{edge['source']} {edge['type']} {edge['target']}",
            edge["description"],
            sourced(edge["text_unit_ids"], edge["evidence"]),
        )
        for edge in edges
    ]
    told += [(*claim.text.partition(": ")[::2], sourced(claim.units, claim.evidence)) for claim in claims]
    members = sorted(subgraphs.entities[community.members].select("title", "description").iter_rows())
    summary = list(
        dict.fromkeys(text if title in text else f"{title}: {text}" for title, text in members if text)
    )
    summary += [f"From: {'; '.join(documents)}."] if documents else []
    rating = (edges[0]["strength"] or 5) / 4 + math.log2(len(edges[0]["text_unit_ids"]))
    return {
        "title": f"{edges[0]['source']} and {edges[0]['target']}",
        "summary": " ".join(summary) or f"{told[0][0]}.",
        "rating": round(min(rating, _HIGHEST_RATING), 1),
        "findings": [
            {"summary": heading, "explanation": text or heading} | behind
            for heading, text, behind in told[:_MOST_FINDINGS]
        ],
        "model": None,
        "note": _NOTE,
    }
