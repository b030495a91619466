"""A report on each community, bottom-up: written by the model, or quoted from the text."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import groupby
from typing import Annotated, Any

import polars as pl
from pydantic import BaseModel, BeforeValidator, Field
from rapidfuzz import fuzz, process

from graphrag_assets.context.context import Context
from graphrag_assets.evidence.pointers import Numbers
from graphrag_assets.graph.grounding import Screen, discard_skipped
from graphrag_assets.graph.reports.claims import ranked_claims
from graphrag_assets.graph.reports.extractive import extractive_reports
from graphrag_assets.graph.reports.plain import (
    MOST_FINDINGS,
    is_plain,
    main_part,
    plain_report,
    report_from_parts,
    small_but_leading,
)
from graphrag_assets.graph.reports.records import Contexts, Report, ReportRecord
from graphrag_assets.graph.reports.subgraphs import MIDDLING, Community, Subgraphs
from graphrag_assets.llm.replies.parsing import Salvageable, Text, on_scale
from graphrag_assets.llm.task import Task
from graphrag_assets.nlp.sentences import one_line
from graphrag_assets.store.snapshot import Stored
from graphrag_assets.tables import COMMUNITY_REPORTS, RELATIONSHIP_MENTIONS

# A large community that cannot be split, such as a hub's, gets a finding for every two members, up to this.
_MOST_HUB_FINDINGS = 24
# What a finding may take of a reply, with its share of the title and the summary.
_FINDING_TOKENS = 225


def _rating(value: Any) -> float:
    return MIDDLING if value is None else on_scale(value, 10)


class Finding(BaseModel):
    summary: Text = ""
    explanation: Text = ""
    records: Numbers = Field([], json_schema_extra={"maxItems": 5})


class WrittenReport(Salvageable):
    title: Text = Field(min_length=1)
    summary: Text = Field(min_length=1)
    rating: Annotated[float, BeforeValidator(_rating)] = MIDDLING
    findings: list[Finding] = Field(json_schema_extra={"maxItems": MOST_FINDINGS})


class HubReport(WrittenReport):
    findings: list[Finding] = Field(json_schema_extra={"maxItems": _MOST_HUB_FINDINGS})


REPORT = Task("report", WrittenReport, cap=MOST_FINDINGS * _FINDING_TOKENS, role="report")


def standings(tables: Mapping[str, Stored], context: Context) -> dict[str, Any]:
    """What a shard must know of the others' communities. The local method rates each against the largest."""
    communities = tables["communities"].read(["id", "size", "rank"])
    if context.settings.model:
        return {"leading": small_but_leading(communities)}
    return {"top_rank": communities["rank"].max()}


def write_reports(
    communities: pl.DataFrame,
    entities: pl.DataFrame,
    relationships: pl.DataFrame,
    claims: pl.DataFrame,
    context: Context,
    relationship_mentions: pl.DataFrame | None = None,
) -> pl.DataFrame:
    subgraphs, levels = Subgraphs(communities, entities, relationships), context.settings.report_levels
    mentions = RELATIONSHIP_MENTIONS.frame() if relationship_mentions is None else relationship_mentions
    ranked = ranked_claims(claims, mentions, subgraphs)
    done = context.kept or context.unchanged(subgraphs.hashes(mentions, ranked), "community_id")
    kept = done.rows if done else COMMUNITY_REPORTS.frame()
    settled = {*kept["community_id"], *context.kept.failures["item"]}
    wanted = [
        community
        for community in subgraphs.communities
        if len(community.members) > 1 and (not levels or _stands_at(community, levels))
    ]
    due = [community for community in wanted if community.id not in settled]
    if due and context.settings.model:
        contexts = Contexts(subgraphs, ranked, mentions, context.counter, context.settings.context_tokens)
        parts = kept.filter(pl.col("community_id").is_in([part.id for each in due for part in each.children]))
        reports = _written(due, contexts, {row["community_id"]: row for row in parts.to_dicts()}, context)
    else:
        reports = extractive_reports(due, subgraphs, mentions, context.shared.get("top_rank"))
    rows = COMMUNITY_REPORTS.frame(
        report | {"community_id": community.id, "full_content": _markdown(report)}
        for community in due
        if (report := reports.get(community.id))
    )
    places = communities.filter(pl.col("id").is_in([community.id for community in wanted]))
    placed = (
        pl.concat([kept, rows])
        .drop("level")
        .join(places.select("level", community_id="id"), on="community_id")
    )
    return COMMUNITY_REPORTS.conform(placed).sort("level", "community_id")


def _stands_at(community: Community, levels: Sequence[int]) -> bool:
    """A leaf is part of the partition at every deeper level too."""
    return community.level in levels or (not community.children and community.level < max(levels))


def _written(
    due: list[Community], contexts: Contexts, kept: dict[str, Report], context: Context
) -> dict[str, Report]:
    contexts.sizes |= {item: work.notes["size"] for item, work in context.jobs.by_item.items() if work.notes}
    plain = (each for each in due if is_plain(each, contexts, context.shared.get("leading", ())))
    reports = kept | {community.id: plain_report(community, contexts) for community in plain}
    due = [community for community in due if community.id not in reports]
    reported = {*reports, *(community.id for community in due)}
    repeating = {whole.id for whole in due if (part := main_part(whole)) and part.id in reported}

    async def write(community: Community) -> None:
        reports[community.id] = await _asked(community, contexts, reports, context)

    # Only a community that is too large, or that repeats a part, has to wait for the reports on its parts.
    def wave(community: Community) -> float:
        waits = community.id in repeating or (community.children and not contexts.fits(community))
        return -community.level if waits else -math.inf

    context.progress.expect(len(due) - len(repeating))
    for _, group in groupby(sorted(due, key=wave), key=wave):
        together = list(group)
        asked = [community for community in together if community.id not in repeating]
        context.jobs.each(asked, write, lambda community: (community.id, None))
        reports |= {
            whole.id: report_from_parts(whole, reports, contexts)
            for whole in together
            if whole.id in repeating
        }
    for item, size in contexts.sizes.items():
        with context.jobs.on(item) as work:
            work.notes["size"] = size
    return reports


async def _asked(
    community: Community, contexts: Contexts, reports: Mapping[str, Report], context: Context
) -> Report:
    budget = context.settings.context_tokens
    # A reply is never given more room than its input, so that a small context holds both.
    room = min(len(community.members) // 2, _MOST_HUB_FINDINGS, budget // _FINDING_TOKENS)
    most = MOST_FINDINGS if community.children else max(room, MOST_FINDINGS)
    task = replace(REPORT, reply=HubReport, cap=most * _FINDING_TOKENS) if most > MOST_FINDINGS else REPORT
    shown: dict[int, list[ReportRecord]] = {}

    def values(tokens: int) -> Mapping[str, object]:
        shown[tokens] = contexts.records(community, reports, tokens)
        numbered = "\n".join(f"{number}. {record.line}" for number, record in enumerate(shown[tokens], 1))
        return {
            "documents": contexts.documents(community, tokens),
            "records": numbered,
            "most_findings": most,
        }

    def with_less(last: Mapping[str, object]) -> list[Mapping[str, object]]:
        less = values(context.counter.count(str(last["records"])) // 2)
        return [less] if less != last else []

    [reply] = await context.cache.ask(task, values(budget), with_less)
    records = shown[min(shown)]
    told = [
        reply.title,
        reply.summary,
        *(finding.explanation or finding.summary for finding in reply.findings),
    ]
    discard_skipped(reply, None, context, community.id)
    material = [*contexts.sources.documents(community), *(record.line for record in records)]
    screen = Screen(context, "\n".join(material), None, REPORT)
    if screen.rejects(community.id, "its report is a plain one, because the model's", *told):
        return plain_report(community, contexts)
    findings = [_finding(finding, records, community, contexts, context) for finding in reply.findings]
    return {
        "title": one_line(reply.title),
        "summary": reply.summary,
        "rating": reply.rating,
        "findings": list({(f["summary"], f["explanation"]): f for f in findings if f}.values()),
        "model": context.settings.model_for(REPORT.role),
    }


def _finding(
    finding: Finding, records: list[ReportRecord], community: Community, contexts: Contexts, context: Context
) -> dict[str, Any] | None:
    cited = [records[number - 1] for number in finding.records if 0 < number <= len(records)]
    told = f"{finding.summary} {finding.explanation}".strip()
    if not cited:
        # A weak model forgets to cite. A record that says nearly the same is evidence all the same.
        texts = [record.line for record in records]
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
