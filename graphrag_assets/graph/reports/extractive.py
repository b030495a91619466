"""The local method's reports: a community's main entities, and the sentences that tie them."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from graphrag_assets.graph.reports.records import MOST_EVIDENCE, Report, sourced
from graphrag_assets.graph.reports.subgraphs import Community, Evidence, Subgraphs
from graphrag_assets.nlp.extraction.corpus_checks import CONCEPT
from graphrag_assets.nlp.extraction.relations import DEFINED, RELATED
from graphrag_assets.nlp.lexicon import NATIONALITIES, SMALL
from graphrag_assets.nlp.normalise import name_key
from graphrag_assets.nlp.quotations import has_open_quotation
from graphrag_assets.nlp.sentences import sentences

_TITLE_NAMES, _TITLE_TOPICS, _SUMMARY_NAMES = 3, 2, 8
_FINDINGS, _EDGES_READ = 6, 60
_DEFINITION = re.compile(rf"(?P<subject>[^,(:]{{1,80}}?){DEFINED}")


class _Entity(NamedTuple):
    title: str
    description: str
    type: str
    frequency: int


class _Edge(NamedTuple):
    source: str
    target: str
    type: str
    description: str
    passages: int
    units: list[str]
    evidence: Evidence | None


def extractive_reports(
    communities: Sequence[Community],
    subgraphs: Subgraphs,
    relationship_mentions: pl.DataFrame | None = None,
    top_rank: int | None = None,
) -> dict[str, Report]:
    """Given the mentions, a finding's evidence is the sentence that it quotes, whose text unit leads."""
    weights = subgraphs.relationships["weight"].to_numpy()
    edges = _edges(subgraphs.relationships, relationship_mentions)
    entities = subgraphs.entities.select(_Entity._fields)
    # "Norwegian" may have many edges, but no community is about it.
    is_adjective = entities["title"].str.to_lowercase().is_in(sorted(NATIONALITIES)).to_numpy()
    is_adjective = np.append(is_adjective, False)  # For the ends that are in other shards
    weights = np.where(is_adjective[subgraphs.sources] | is_adjective[subgraphs.targets], 0.1, weights)
    top_rank = top_rank or max((community.rank for community in subgraphs.communities), default=1)
    reports = {}
    for community in communities:
        inner = weights[community.edges]
        ends = np.concatenate([subgraphs.sources[community.edges], subgraphs.targets[community.edges]])
        rows, places = np.unique(ends, return_inverse=True)
        order = np.lexsort((-np.bincount(places, np.tile(inner, 2)), is_adjective[rows]))
        main = [_Entity(*entities.row(int(row))) for row in rows[order[:_SUMMARY_NAMES]]]
        names = [entity.title for entity in main]
        strongest = community.edges[np.argsort(-inner, kind="stable")[:_EDGES_READ]]
        lead = next(
            filter(None, (_definition(entity.title, entity.description) for entity in main[:_TITLE_NAMES])),
            "",
        )
        reports[community.id] = {
            "title": _title(main),
            "summary": f"{lead} {_membership(community, names)}".lstrip(),
            "rating": round(10 * math.log1p(community.rank) / math.log1p(top_rank), 1),
            "findings": _findings([_Edge(*edges.row(int(edge))) for edge in strongest], lead),
            "model": None,
            "note": "Extractive report: counts and quotations from the text. No model wrote it.",
        }
    return reports


def _edges(relationships: pl.DataFrame, mentions: pl.DataFrame | None) -> pl.DataFrame:
    units = ordered = pl.col("text_unit_ids")
    if mentions is not None:
        placed = mentions.select("relationship_id", "description", "text_unit_id", "evidence")
        holders = (
            placed.sort("text_unit_id", maintain_order=True)
            .group_by("description", id="relationship_id")
            .agg(pl.col("text_unit_id", "evidence").first())
        )
        relationships = relationships.drop("evidence").join(
            holders, on=["id", "description"], how="left", maintain_order="left"
        )
        ordered = pl.concat_list("text_unit_id", units).list.drop_nulls().list.unique(maintain_order=True)
    counted = relationships.with_columns(passages=units.list.len(), units=ordered.list.head(MOST_EVIDENCE))
    return counted.select(_Edge._fields)


def _title(main: Sequence[_Entity]) -> str:
    """The main entities. If all are names, the main concepts follow, to say what is told of them."""
    distinct: list[_Entity] = []
    for entity in main:
        own = f" {name_key(entity.title)} "
        # "Orla" adds nothing to "Orla Mill", unless there is little else.
        keys = (f" {name_key(other.title)} " for other in distinct)
        if len(main) <= _TITLE_NAMES or not any(own in key or key in own for key in keys):
            distinct.append(entity)
    leading = _listed([entity.title for entity in distinct[:_TITLE_NAMES]])
    if any(entity.type == CONCEPT for entity in distinct[:_TITLE_NAMES]):
        return leading
    topics = [entity.title for entity in distinct if entity.type == CONCEPT and entity.frequency > 1]
    return f"{leading}: {_listed(topics[:_TITLE_TOPICS])}" if topics else leading


def _definition(title: str, description: str) -> str:
    """The sentence that says what the entity is. Any other would mislead at the head of a report."""
    sentence = next(iter(sentences(description)), "")
    match = _DEFINITION.match(sentence)
    subject = name_key(match["subject"]).split() if match else []
    own = set(name_key(title).split())
    is_about_it = 2 * sum(word in own for word in subject) > len(subject)
    return sentence if is_about_it and not has_open_quotation(sentence) else ""


def _membership(community: Community, names: list[str]) -> str:
    others = len(community.members) - len(names)
    members = _listed([*names, f"{others:,} more"] if others else names)
    passages = "one passage" if community.rank == 1 else f"{community.rank:,} passages"
    return f"The text links {members}, and names them in {passages}."


def _findings(edges: Sequence[_Edge], lead: str) -> list[dict[str, object]]:
    """Each sentence once, and no entity in every finding while others wait."""
    findings: dict[str, dict[str, object]] = {}
    seen: Counter[str] = Counter()
    worthy = [edge for edge in edges if edge.description != lead and _is_statement(edge)]
    for patience in (3, _FINDINGS):
        for edge in worthy or edges[:1]:
            is_due = max(seen[edge.source], seen[edge.target]) < patience
            if is_due and len(findings) < _FINDINGS and edge.description not in findings:
                seen.update((edge.source, edge.target))
                findings[edge.description] = {
                    "summary": _heading(edge),
                    "explanation": edge.description,
                } | sourced(edge.units, edge.evidence)
    return list(findings.values())


def _is_statement(edge: _Edge) -> bool:
    """Not a fragment, a question, a heading or a row of a table."""
    sentence = edge.description
    is_cut = sentence[:1].islower() and not sentence.lower().startswith(edge.source.lower())
    is_label = all(word[0].isupper() for word in sentence.split())
    return not (
        is_label
        or is_cut
        or sentence.startswith(("#", "|"))
        or sentence.endswith("?")
        or has_open_quotation(sentence)
    )


def _heading(edge: _Edge) -> str:
    """As in "Anna founded Orla Mill", "Anna, daughter of Joel" or "Anna and Joel"."""
    is_verb = edge.type.rpartition(" ")[2] not in SMALL | {"after", "starring"}
    link = " and" if edge.type == RELATED else f" {edge.type}" if is_verb else f", {edge.type}"
    together = f" (together in {edge.passages:,} passages)" if edge.passages > 1 else ""
    return f"{edge.source}{link} {edge.target}{together}"


def _listed(names: Sequence[str]) -> str:
    return names[0] if len(names) == 1 else f"{', '.join(names[:-1])} and {names[-1]}"
