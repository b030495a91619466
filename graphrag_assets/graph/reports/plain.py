"""Reports that need no call, because the model could only repeat a few descriptions, or a part's report."""

import math
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain, zip_longest
from typing import Any

import numpy as np
import polars as pl

from graphrag_assets.graph.reports.records import Contexts, Report, directed, listed, sourced
from graphrag_assets.graph.reports.subgraphs import MIDDLING, Community

MOST_FINDINGS = 8
# A community of more entities has a theme, which it takes a model to name.
_MOST_MEMBERS = 4
# Global search reads about so many reports whole, the most mentioned first.
_LEADING = 30
# A part with this share of a community's members has nearly the same report.
_NEARLY_ALL = 0.8
_NOTE = "Plain report: the descriptions of its entities and their relationships, as they were extracted."


def small_but_leading(communities: pl.DataFrame) -> list[str]:
    """The small communities that are among the collection's main ones, and so deserve a model's report."""
    leading = communities.sort("rank", "id", descending=True).head(_LEADING)
    return sorted(leading.filter(pl.col("size").is_between(3, _MOST_MEMBERS))["id"])


def is_plain(community: Community, contexts: Contexts, leading: Sequence[str]) -> bool:
    """A pair, or a few minor entities with no change over time to tell, if the findings hold every record."""
    if len(community.members) > _MOST_MEMBERS or community.id in leading:
        return False
    edges = [contexts.subgraphs.relationships.row(int(row), named=True) for row in community.edges]
    dates = {edge[end] for edge in edges for end in ("first_mentioned", "last_mentioned")} - {None}
    fits = len(edges) + len(contexts.claims(community)) <= MOST_FINDINGS
    return fits and (len(community.members) == 2 or len(dates) < 2)


def plain_report(community: Community, contexts: Contexts) -> Report:
    subgraphs, inner = contexts.subgraphs, contexts.ranked(community.edges)[:MOST_FINDINGS]
    ends = (int(side[row]) for row in inner for side in (subgraphs.sources, subgraphs.targets))
    main = [subgraphs.entities.row(row, named=True) for row in list(dict.fromkeys(ends))[:_MOST_MEMBERS]]
    claims = [
        {"summary": claim.finding[0], "explanation": claim.finding[1]} | sourced(claim.units, claim.evidence)
        for claim in contexts.claims(community)
    ]
    outer = contexts.outer_edges(community)[:MOST_FINDINGS]
    findings = _distinct([*_findings(inner, contexts), *claims, *_findings(outer, contexts)])
    described = ((entity["title"], entity["description"]) for entity in main if entity["description"])
    summary = list(dict.fromkeys(text if title in text else f"{title}: {text}" for title, text in described))
    if documents := contexts.sources.documents(community):
        summary.append(f"From: {'; '.join(documents)}.")
    strongest = subgraphs.relationships.row(inner[0], named=True)
    rating = (strongest["strength"] or MIDDLING) / 4 + math.log2(len(strongest["text_unit_ids"]))
    return {
        "title": listed([entity["title"] for entity in main]),
        "summary": " ".join(summary) or f"{findings[0]['summary']}.",
        "rating": round(min(rating, MIDDLING), 1),
        "findings": findings[:MOST_FINDINGS],
        "model": None,
        "note": _NOTE,
    }


def main_part(community: Community) -> Community | None:
    """The part that is nearly the whole, if there is one."""
    least = _NEARLY_ALL * len(community.members)
    return next((part for part in community.children if len(part.members) >= least), None)


def report_from_parts(community: Community, reports: Mapping[str, Report], contexts: Contexts) -> Report:
    """The main part's report, with findings from the other parts and the ties between them.

    If the main part's call failed, a plain report serves until a later run has that reply.
    """
    main = main_part(community)
    if not (main and (report := reports.get(main.id))):
        return plain_report(community, contexts)
    parts = sorted(community.children, key=lambda part: (-len(part.members), part.members.min()))
    others = [reports[part.id] for part in parts[1:] if part.id in reports]
    between = community.edges[~np.isin(community.edges, np.concatenate([part.edges for part in parts]))]
    ties = _findings(contexts.ranked(between)[:MOST_FINDINGS], contexts)
    rest = filter(None, chain.from_iterable(zip_longest(*(other["findings"] for other in others), ties)))
    own = report["findings"][:MOST_FINDINGS]
    return {
        "title": report["title"],
        "summary": report["summary"],
        "rating": max(each["rating"] for each in (report, *others)),
        "findings": _distinct([*own, *rest])[: len(own) + MOST_FINDINGS],
        "model": report["model"],
    }


def _findings(edges: Sequence[int], contexts: Contexts) -> list[dict[str, Any]]:
    findings = []
    for row in edges:
        edge = contexts.subgraphs.relationships.row(row, named=True)
        heading = "; ".join(map(" ".join, directed(edge)))
        told = {"summary": heading, "explanation": edge["description"] or heading}
        findings.append(told | sourced(edge["text_unit_ids"], edge["evidence"]))
    return findings


def _distinct(findings: Iterable[dict[str, Any]]) -> list[dict[str, Any]]:
    """The first with each explanation."""
    first: dict[str, dict[str, Any]] = {}
    for finding in findings:
        first.setdefault(finding["explanation"] or finding["summary"], finding)
    return list(first.values())
