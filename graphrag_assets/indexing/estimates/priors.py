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
from graphrag_assets.llm.budget import Usage
from graphrag_assets.llm.client import Client
from graphrag_assets.llm.task import Task
from graphrag_assets.nlp.extraction.finder import find_names
from graphrag_assets.nlp.normalise import name_key
from graphrag_assets.store.snapshot import Stored

_SAMPLE = 200
_JSON_TOKENS = 18
_JOBS_A_CALL = 10
# The names and relationships that a gleaning is told of, and a report's documents and quotations.
_KNOWN_TOKENS, _SOURCE_TOKENS = 80, 300
# A lone pair's report costs no call. A relationship that leaves a community is shown besides those within.
_NOT_PAIRS, _WITH_OUTER_EDGES = 0.7, 1.1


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
    gleaned: float
    """The share of chunks that get a gleaning."""
    reread: float
    """The share of their text that is sent."""
    revisited: float
    """The share of names that go to resolution, and of descriptions that are summarised."""
    communities: float
    """For each entity."""
    levels: float
    """How often each record is part of a report's material."""
    report: float
    cap_used: float
    growth: float
    """New text against the collection's known text, token for token."""
    reach: float
    drift: float


SCENARIOS = (
    Scenario(0.35, 0, 0.5, 12, 0.25, 0, 0, 0, 0.08, 1.0, 300, cap_used=0.1, growth=0.4, reach=0, drift=0.7),
    Scenario(0.8, 14, 1.2, 25, 0.7, 0.9, 0.35, 0.2, 0.2, 2.0, 800, cap_used=0.45, growth=1, reach=1, drift=1),
    Scenario(
        1.2, 22, 1.4, 36, 0.85, 1.0, 0.8, 0.5, 0.3, 3.0, 950, cap_used=0.8, growth=2, reach=3, drift=1.5
    ),
)


class Unread(NamedTuple):
    chunks: int
    tokens: float
    names: float
    known_tokens: float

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
    return Unread(first_pass.calls, tokens, density * tokens, float(units["n_tokens"].sum()) - tokens)


def prior_amounts(unread: Unread, scenario: Scenario, client: Client) -> dict[str, Amount]:
    settings = client.settings

    def calls(task: Task[Any], count: float, material: float, written: float) -> Amount:
        fixed = client.counter.count(
            client.prompts.texts[task.name] + task.schema_text + (settings.domain or "")
        )
        return Amount(count, count * fixed + material, written)

    named = max(scenario.of_names * unread.names, scenario.fewest * unread.tokens / 1200)
    mentions = named * (1 + scenario.relationships)
    entities, line = named * scenario.distinct, scenario.description + 8
    written = min(mentions * (scenario.description + _JSON_TOKENS), 3 * EXTRACT.cap * unread.chunks)
    whole = settings.gleaning == "whole"
    passes = min(settings.gleanings, 1 + (settings.gleanings - 1) * scenario.gleaned) * (
        whole or scenario.gleaned
    )
    gleaned_text = passes * (unread.tokens * (whole or scenario.reread) + unread.chunks * _KNOWN_TOKENS)
    merged, reports = scenario.revisited * mentions, entities * scenario.communities
    summaries = calls(SUMMARISE, merged / 8 / _JOBS_A_CALL, merged * line, merged / 8 * 100)
    asked = reports * _NOT_PAIRS
    records = mentions * scenario.distinct * line * scenario.levels * _WITH_OUTER_EDGES
    candidates = scenario.revisited * entities
    claims = calls(CLAIM, unread.chunks, unread.tokens + 4 * named, unread.tokens * scenario.cap_used / 2)
    embedded = unread.tokens + entities * line + reports * scenario.report / 5
    return {
        "mentions": Amount(completion=written),
        "gleaning": calls(GLEAN, passes * unread.chunks, gleaned_text, passes * written / 6),
        "name_embeddings": Amount(entities / 256, 4 * entities),
        "entity_aliases": calls(
            SUMMARISE, candidates / 2.5 / _JOBS_A_CALL, candidates * line, candidates * 5
        ),
        "entities": summaries.times(0.85),
        "relationships": summaries.times(0.15),
        "claims": claims.times(settings.claims),
        "community_reports": calls(REPORT, asked, records + asked * _SOURCE_TOKENS, asked * scenario.report),
        "embeddings": Amount(embedded / 20_000, embedded),
    }
