"""The report on two entities and one relationship. A model could only repeat its records."""

import math
from collections.abc import Sequence

from graphrag_assets.graph.reports.records import Report, ReportRecord, sourced
from graphrag_assets.graph.reports.subgraphs import Community, Subgraphs

_MOST_FINDINGS, _HIGHEST_RATING = 8, 5.0
_NOTE = "Plain report: the descriptions of two entities and their relationships, as they were extracted."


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
