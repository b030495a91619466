"""What text that no model has read yet is likely to cost, stage by stage.

The figures bracket a real model's index: for each 1,200 tokens, 9 to 19 entities and 9 to 26 relationships
with descriptions of about 20 tokens, of which few repeat, and reports of 650 to 950 tokens. Texts differ
far more than models do, so the entities are scaled by what the local name finder sees. Our prompts also ask
for ideas and for reasons, so the likely and high figures allow for more entities and longer descriptions.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import polars as pl

from graphrag_assets.graph.extraction.claims import CLAIM
from graphrag_assets.graph.extraction.model_mentions import EXTRACT, GLEAN
from graphrag_assets.graph.merging.descriptions import SUMMARISE
from graphrag_assets.graph.reports.writing import REPORT
from graphrag_assets.graph.resolution.judging import RESOLVE
from graphrag_assets.llm.budget import Usage
from graphrag_assets.llm.client import Client
from graphrag_assets.llm.task import Task
from graphrag_assets.nlp.extraction.finder import find_names
from graphrag_assets.nlp.normalise import name_key
from graphrag_assets.store.snapshot import Stored

_SAMPLE = 200
# The keys, names and numbers around a description: about 15 for an entity, and 32 for a relationship.
_JSON_TOKENS = 24
_JOBS_A_CALL = 10
# The names and relationships that a gleaning is told of, and a report's documents and quotations.
_KNOWN_TOKENS, _SOURCE_TOKENS = 80, 300
# A relationship that leaves a community is shown besides those within.
_WITH_OUTER_EDGES = 1.1
# Past this many chunks, more and more of the names are repeats (Heaps' law).
_FEW_CHUNKS = 20
# A claim in a reply, with its dates and keys, and as a record in a report's prompt.
_CLAIM_TOKENS, _CLAIM_RECORD_TOKENS = 100, 45


class Amount(NamedTuple):
    calls: float = 0
    prompt: float = 0
    completion: float = 0

    def plus(self, other: "Amount") -> "Amount":
        return Amount(*(mine + theirs for mine, theirs in zip(self, other, strict=True)))

    def times(self, factor: float) -> "Amount":
        return Amount(*(value * factor for value in self))


class Scenario(NamedTuple):
    of_names: float
    """Entities for each name that the finder sees."""
    fewest: float
    """Entities in 1,200 tokens, however few names it sees."""
    relationships: float
    """For each entity."""
    description: float
    distinct: float
    """The share of mentions that are no repeat."""
    saturation: float
    """The exponent by which that share falls as the text grows."""
    claims: float
    """In a full chunk, whose reply has at most 12."""
    gleaned: float
    """The share of chunks that get a gleaning."""
    reread: float
    """The share of their text that is sent."""
    revisited: float
    """The share of names that go to resolution, and of descriptions that are summarised."""
    communities: float
    """For each entity."""
    written: float
    """The share of communities whose report takes a call."""
    levels: float
    """How often each record is part of a report's material."""
    report: float
    cap_used: float
    growth: float
    """New text against the collection's known text, token for token."""
    reach: float
    drift: float


# Each field's low, likely and high value.
_FIGURES = {
    "of_names": (0.35, 0.8, 1.2),
    "fewest": (0, 14, 22),
    "relationships": (0.5, 1.2, 1.4),
    "description": (12, 25, 36),
    "distinct": (0.25, 0.7, 0.85),
    "saturation": (0.15, 0.1, 0),
    "claims": (0, 7, 12),
    "gleaned": (0, 0.35, 1),
    "reread": (0, 0.35, 0.8),
    "revisited": (0, 0.2, 0.5),
    "communities": (0.08, 0.2, 0.3),
    "written": (0.2, 0.4, 0.7),
    "levels": (0.5, 1.5, 3),
    "report": (300, 800, 950),
    "cap_used": (0.1, 0.45, 0.8),
    "growth": (0.4, 1, 2),
    "reach": (0, 1, 3),
    "drift": (0.7, 1, 1.5),
}
SCENARIOS = tuple(Scenario(**{name: values[at] for name, values in _FIGURES.items()}) for at in range(3))


class Unread(NamedTuple):
    chunks: int
    tokens: float
    names: float
    known_tokens: float
    prompts: float
    """The tokens of the first pass's prompts."""

    @property
    def growth(self) -> float:
        return self.tokens / max(self.known_tokens, 1)


def unread_text(first_pass: Usage, tables: Mapping[str, Stored], client: Client) -> Unread:
    units, read = tables["text_units"].read(["id", "n_tokens"]), tables["mentions"].read(["text_unit_id"])
    blank = units.join(read, left_on="id", right_on="text_unit_id", how="anti")
    # Ids are hashes, so the first few are a fair sample.
    chosen = pl.col("id").is_in(blank["id"].sort().head(_SAMPLE).implode())
    sample = pl.concat(batch.filter(chosen) for batch in tables["text_units"].batches())
    names = sum(len({name_key(name.text) for name in find_names(text, "")}) for text in sample["text"])
    tokens = float(blank["n_tokens"].sum()) * min(1, first_pass.calls / max(blank.height, 1))
    density = names / max(float(sample["n_tokens"].sum()), 1)
    known = float(units["n_tokens"].sum()) - tokens
    return Unread(first_pass.calls, tokens, density * tokens, known, first_pass.prompt_tokens)


def prior_amounts(unread: Unread, scenario: Scenario, client: Client) -> dict[str, Amount]:
    settings = client.settings

    def calls(task: Task[Any], count: float, material: float, written: float) -> Amount:
        fixed = client.counter.count(
            client.prompts.texts[task.name] + task.schema_text + (settings.domain or "")
        )
        return Amount(count, count * fixed + material, written)

    named = max(scenario.of_names * unread.names, scenario.fewest * unread.tokens / 1200)
    mentions = named * (1 + scenario.relationships)
    distinct = scenario.distinct * max(1, unread.tokens / 1200 / _FEW_CHUNKS) ** -scenario.saturation
    entities, line = named * distinct, scenario.description + 8
    written = min(mentions * (scenario.description + _JSON_TOKENS), 3 * EXTRACT.cap * unread.chunks)
    whole = settings.gleaning == "whole"
    passes = min(settings.gleanings, 1 + (settings.gleanings - 1) * scenario.gleaned) * (
        whole or scenario.gleaned
    )
    gleaned_text = passes * (unread.tokens * (whole or scenario.reread) + unread.chunks * _KNOWN_TOKENS)
    merged, reports = scenario.revisited * mentions, entities * scenario.communities
    summaries = calls(SUMMARISE, merged / 8 / _JOBS_A_CALL, merged * line, merged / 8 * 100)
    asked = reports * scenario.written
    # As its output cap does, a short chunk gets more than its share.
    claimed = settings.claims * scenario.claims * (600 * unread.chunks + unread.tokens) / 1800
    shown = mentions * distinct * line * _WITH_OUTER_EDGES + claimed * _CLAIM_RECORD_TOKENS
    records = shown * scenario.levels
    candidates = scenario.revisited * entities
    # Claims read a chunk as the first pass does: with its title, its context and its sentences' numbers.
    passages = unread.prompts - calls(EXTRACT, unread.chunks, 0, 0).prompt
    claims = calls(CLAIM, unread.chunks, passages + 4 * named, claimed * _CLAIM_TOKENS)
    # The chunks themselves are counted, since the dry run has them.
    embedded = entities * line + reports * scenario.report / 5
    return {
        "mentions": Amount(completion=written),
        "gleaning": calls(GLEAN, passes * unread.chunks, gleaned_text, passes * written / 6),
        "name_embeddings": Amount(entities / 256, 4 * entities),
        "entity_aliases": calls(RESOLVE, candidates / 2.5 / _JOBS_A_CALL, candidates * line, candidates * 5),
        "entities": summaries.times(0.85),
        "relationships": summaries.times(0.15),
        "claims": claims.times(settings.claims),
        "community_reports": calls(REPORT, asked, records + asked * _SOURCE_TOKENS, asked * scenario.report),
        "embeddings": Amount(embedded / 20_000, embedded),
    }
