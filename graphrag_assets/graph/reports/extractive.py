"""The local method's reports: a community's most central sentences, quoted, under its main entities."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl
from rapidfuzz import fuzz

from graphrag_assets.graph.reports.records import MOST_EVIDENCE, Report, listed, sourced
from graphrag_assets.graph.reports.subgraphs import Community, Evidence, Subgraphs
from graphrag_assets.nlp.extraction.corpus_checks import CONCEPT
from graphrag_assets.nlp.extraction.relations import RELATED, sentence_score
from graphrag_assets.nlp.lexicon import NATIONALITIES, SMALL
from graphrag_assets.nlp.normalise import name_key

_NOTE = "Extractive report: quotations from the text. No model wrote it."
# A title is so many names and topics, from among so many of the main entities.
_TITLE_NAMES, _TITLE_TOPICS, _MAIN_ENTITIES = 3, 2, 8
# So many sentences are quoted, from among so many candidates. The first few are the summary.
_FINDINGS, _CANDIDATES, _SUMMARY_SENTENCES = 6, 40, 2
# A sentence is boilerplate if so many documents have one that starts or ends with so many of its letters.
_FEWEST_COPIES, _LETTERS_COMPARED = 3, 40
# What a name counts for in boilerplate, as a speaker's label, or as an adjective such as "Norwegian".
_IN_PASSING = 0.02
# A list names many entities and says little, so only a sentence's heaviest few count.
_NAMES_COUNTED = 3
# The heaviest entity adds this to the score of a sentence that names it.
_CENTRALITY = 2.5
# A sentence's wording adds at most this, so that definitions of minor things do not lead.
_BEST_WORDING = 4
# Boilerplate, a question, a heading or a table's row loses this, and is quoted only for want of a statement.
_NO_STATEMENT = 20
# Of two sentences that are this alike, out of 100, only one is quoted.
_ALIKE = 85


class _Entity(NamedTuple):
    title: str
    type: str
    frequency: int


class _Sentence(NamedTuple):
    text: str
    wording: float
    entities: list[int]
    """The rows of those that it names, the heaviest first."""
    weights: list[float]
    edge: int
    """The row of the relationship that it best states."""
    text_unit_id: str
    evidence: Evidence | None


def extractive_reports(
    communities: Sequence[Community], subgraphs: Subgraphs, mentions: pl.DataFrame, top_rank: int | None
) -> dict[str, Report]:
    if not communities:
        return {}
    names = _weighed_names(communities, subgraphs, mentions)
    heaviest = names.unique(["place", "row"]).sort(-pl.col("weight"), "title", "row").group_by("place")
    main = heaviest.head(_MAIN_ENTITIES).select("place", *_Entity._fields).rows_by_key("place")
    candidates = _candidates(names).rows_by_key("place")
    edges = subgraphs.relationships.select("source", "type", "target", "text_unit_ids")
    top_rank = top_rank or max(community.rank for community in communities)
    reports = {}
    for place, community in enumerate(communities):
        central = _central([_Sentence(*row) for row in candidates[place]])
        reports[community.id] = {
            "title": _title([_Entity(*row) for row in main[place]]),
            "summary": " ".join(f"“{sentence.text}”" for sentence in central[:_SUMMARY_SENTENCES]),
            "rating": round(10 * math.log1p(community.rank) / math.log1p(top_rank), 1),
            "findings": [_finding(sentence, *edges.row(sentence.edge)) for sentence in central],
            "model": None,
            "note": _NOTE,
        }
    return reports


def _weighed_names(
    communities: Sequence[Community], subgraphs: Subgraphs, mentions: pl.DataFrame
) -> pl.DataFrame:
    """A row for each end of each mention within each community, which is known by its `place` in the list.

    An entity's `weight` grows with the number of distinct sentences that name it there, up to 1.
    """
    sizes = [len(community.edges) for community in communities]
    edges = np.concatenate([community.edges for community in communities])
    inside = pl.DataFrame({"place": np.arange(len(communities)).repeat(sizes), "edge": edges})
    numbered = subgraphs.relationships.select(relationship_id="id").with_row_index("edge")
    stated = mentions.rename({"description": "text"}).join(numbered, on="relationship_id")
    columns = ("edge", "text", "text_unit_id", "document_id", "evidence", "strength")
    ends = pl.concat(stated.select(*columns, id=f"{end}_id", name=end) for end in ("source", "target"))
    entities = subgraphs.entities.select("id", *_Entity._fields).with_row_index("row")
    text = pl.col("text")
    letters = text.str.to_lowercase().str.replace_all(r"\W", "")
    parts = letters.str.head(_LETTERS_COMPARED), letters.str.tail(_LETTERS_COMPARED)
    copies = pl.max_horizontal(pl.col("document_id").n_unique().over("place", part) for part in parts)
    is_passing = text.str.starts_with(pl.col("name") + ":") | pl.col("title").str.to_lowercase().is_in(
        sorted(NATIONALITIES)
    )
    is_statement = ~text.str.contains(r"^(?:[#|]|[^\p{Ll}\p{Lo}]*$|(?:\P{Ll}\S*\s+)+\p{Lu}\S*$)|[?？]$")
    named = (
        ends.join(entities, on="id")
        .with_columns(
            wording=sentence_score(pl.col("name"), text).clip(upper_bound=_BEST_WORDING),
            is_passing=is_passing,
            is_statement=is_statement,
        )
        .join(inside, on="edge")
        .with_columns(is_boilerplate=copies >= _FEWEST_COPIES)
    )
    counts = pl.when(pl.col("is_passing") | pl.col("is_boilerplate")).then(_IN_PASSING).otherwise(1)
    weights = (
        named.group_by("place", "row", "text")
        .agg(count=counts.max())
        .group_by("place", "row")
        .agg(pl.col("count").sort().sum())
        .select("place", "row", weight=(pl.col("count") / pl.col("count").max().over("place")).sqrt())
    )
    return named.join(weights, on=["place", "row"])


def _candidates(names: pl.DataFrame) -> pl.DataFrame:
    """Each community's best sentences, taken one by one."""
    is_poor = pl.col("is_boilerplate").any() | ~pl.col("is_statement").first()
    counted = pl.col("row").is_first_distinct() & ~pl.col("is_passing")
    # Of a sentence's relationships, a typed one is the strongest.
    merit = pl.col("strength").fill_null(0) + pl.col("weight").min().over("place", "text", "edge")
    stating = pl.col("edge", "text_unit_id", "evidence").get(pl.col("merit").arg_max())
    sentences = (
        names.with_columns(merit=merit)
        .sort(-pl.col("weight"), "title", "text_unit_id", "edge")
        .group_by("place", "text")
        .agg(
            stating,
            wording=pl.col("wording").max() - _NO_STATEMENT * is_poor,
            entities=pl.col("row").filter(counted).head(_NAMES_COUNTED),
            weights=pl.col("weight").filter(counted).head(_NAMES_COUNTED),
        )
    )
    score = pl.col("wording") + _CENTRALITY * pl.col("weights").list.sum()
    return (
        sentences.sort(-score, "text").group_by("place").head(_CANDIDATES).select("place", *_Sentence._fields)
    )


def _central(candidates: Sequence[_Sentence]) -> list[_Sentence]:
    """The best in turn. An entity's weight halves each time it is quoted, so that others get their turn."""
    left = [sentence for sentence in candidates if sentence.wording > -_NO_STATEMENT / 2] or [candidates[0]]
    chosen: list[_Sentence] = []

    def score(sentence: _Sentence) -> float:
        times = (sum(row in other.entities for other in chosen) for row in sentence.entities)
        weights = (weight / 2**n for weight, n in zip(sentence.weights, times, strict=True))
        return sentence.wording + _CENTRALITY * sum(weights)

    while left and len(chosen) < _FINDINGS:
        chosen.append(best := max(left, key=score))
        left = [other for other in left if fuzz.token_set_ratio(other.text, best.text) < _ALIKE]
    return chosen


def _title(main: Sequence[_Entity]) -> str:
    """The main entities. If all are names, the main concepts follow, to say what is told of them."""
    distinct: list[_Entity] = []
    for entity in main:
        own = f" {name_key(entity.title)} "
        # "Orla" adds nothing to "Orla Mill", unless there is little else.
        keys = (f" {name_key(other.title)} " for other in distinct)
        if len(main) <= _TITLE_NAMES or not any(own in key or key in own for key in keys):
            distinct.append(entity)
    leading = listed([entity.title for entity in distinct[:_TITLE_NAMES]])
    if any(entity.type == CONCEPT for entity in distinct[:_TITLE_NAMES]):
        return leading
    topics = [entity.title for entity in distinct if entity.type == CONCEPT and entity.frequency > 1]
    return f"{leading}: {listed(topics[:_TITLE_TOPICS])}" if topics else leading


def _finding(sentence: _Sentence, source: str, kind: str, target: str, units: list[str]) -> dict[str, object]:
    """Its heading is as in "Anna founded Orla Mill", "Anna, daughter of Joel" or "Anna and Joel"."""
    is_verb = kind.rpartition(" ")[2] not in SMALL | {"after", "starring"}
    link = " and" if kind == RELATED else f" {kind}" if is_verb else f", {kind}"
    together = f" (together in {len(units):,} passages)" if len(units) > 1 else ""
    quoted_first = list(dict.fromkeys([sentence.text_unit_id, *units[:MOST_EVIDENCE]]))
    told = {"summary": f"{source}{link} {target}{together}", "explanation": sentence.text}
    return told | sourced(quoted_first, sentence.evidence)
