"""The local method's reports: a community's main entities, and the sentences that tie them."""

import math
from collections import Counter
from collections.abc import Sequence

import numpy as np

from graphrag_assets.graph.material import Community, Material
from graphrag_assets.graph.report_context import MOST_EVIDENCE, Report
from graphrag_assets.text.sentences import sentences

_FINDINGS, _EDGES_READ = 6, 60


def extractive_reports(communities: Sequence[Community], material: Material) -> dict[str, Report]:
    weights = material.relationships["weight"].to_numpy()
    edges = material.relationships.select("source", "target", "type", "description", "text_unit_ids")
    entities = material.entities.select("title", "description")
    top_rank = max((community.rank for community in material.communities), default=1)
    reports = {}
    for community in communities:
        ends = np.concatenate([material.sources[community.edges], material.targets[community.edges]])
        rows, places = np.unique(ends, return_inverse=True)
        strengths = np.bincount(places, np.tile(weights[community.edges], 2))
        main = [entities.row(int(row)) for row in rows[np.argsort(-strengths, kind="stable")[:8]]]
        names = [title for title, _ in main]
        strongest = community.edges[np.argsort(-weights[community.edges], kind="stable")[:_EDGES_READ]]
        lead = next(iter(sentences(main[0][1])), "")
        reports[community.id] = {
            "title": _listed(names[:3]),
            "summary": _summary(community, names, lead),
            "rating": round(10 * math.log1p(community.rank) / math.log1p(top_rank), 1),
            "findings": _findings([edges.row(int(edge)) for edge in strongest]),
            "model": None,
        }
    return reports


def _summary(community: Community, names: list[str], lead: str) -> str:
    others = len(community.members) - len(names)
    members = _listed([*names, f"{others:,} more"] if others else names)
    passages = "one passage" if community.rank == 1 else f"{community.rank:,} passages"
    return f"{members} are linked by shared sentences, and named in {passages}. On {names[0]}: “{lead}”"


def _findings(edges: Sequence[tuple[str, str, str, str, list[str]]]) -> list[dict[str, object]]:
    """Each sentence once, and no entity in every finding while others wait."""
    findings: dict[str, dict[str, object]] = {}
    seen: Counter[str] = Counter()
    for patience in (3, _FINDINGS):
        for source, target, kind, sentence, units in edges:
            if (
                len(findings) < _FINDINGS
                and sentence not in findings
                and max(seen[source], seen[target]) < patience
            ):
                seen.update((source, target))
                together = f" (together in {len(units):,} passages)" if len(units) > 1 else ""
                link = "and" if kind == "related to" else f"– {kind} –"
                findings[sentence] = {
                    "summary": f"{source} {link} {target}{together}",
                    "explanation": sentence,
                    "text_unit_ids": units[: 4 * MOST_EVIDENCE],
                }
    return list(findings.values())


def _listed(names: Sequence[str]) -> str:
    return names[0] if len(names) == 1 else f"{', '.join(names[:-1])} and {names[-1]}"
