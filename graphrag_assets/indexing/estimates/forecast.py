"""What a run will cost: the calls that can be counted, and a range for those that depend on unread text."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from graphrag_assets.indexing.build import Build
from graphrag_assets.indexing.estimates.priors import (
    SCENARIOS,
    Amount,
    Scenario,
    Unread,
    prior_amounts,
    unread_text,
)
from graphrag_assets.indexing.stage import STAGES, Stage
from graphrag_assets.llm.budget import Usage
from graphrag_assets.llm.client import Client
from graphrag_assets.nlp.tokens import ESTIMATE
from graphrag_assets.settings import Settings
from graphrag_assets.store.snapshot import Stored
from graphrag_assets.tables import FIELD_VALUES

# When so many tokens of a collection have been read, its own figures count as much as the priors.
_EVIDENCE_TOKENS = 20_000
# The share of a stage that new text can outdate. What is known of one chunk or name stays as it is.
_OUTDATED = {"claims": 0, "name_embeddings": 0, "embeddings": 0.2}


@dataclass(frozen=True)
class Range:
    low: Usage = field(default_factory=Usage)
    likely: Usage = field(default_factory=Usage)
    high: Usage = field(default_factory=Usage)

    def __add__(self, other: "Range") -> "Range":
        return Range(self.low + other.low, self.likely + other.likely, self.high + other.high)


class StageCost(NamedTuple):
    """One paying stage, run on the replies that are known."""

    model: str
    paid: Usage
    owed: Mapping[str, Usage]
    """By task, with the output caps as completion tokens."""


@dataclass(frozen=True)
class Forecast:
    documents: dict[str, int]
    other_files: dict[str, int]
    stages: dict[str, Range]
    failures: list[dict[str, Any]]
    warnings: list[str]

    @property
    def total(self) -> Range:
        return sum(self.stages.values(), Range())


def dry_run(build: Build) -> Forecast:
    """Run the stages in a scratch folder. A reply that the cache lacks is counted, and not asked for."""
    build.materialize_all(_needed(build.settings))
    costs = {
        name: StageCost(
            model,
            Usage(**output.notes.get("worth", {})),
            {task: Usage(**usage) for task, usage in output.notes.get("unpaid", {}).items()},
        )
        for name, output in build.outputs.items()
        if (model := STAGES[name].model(build.settings))
    }
    tables = {name: build.collection.stored(output) for name, output in build.outputs.items()}
    stages, read = forecast(costs, tables, build.scheduler.client), build.outputs["documents"]
    failures = build.collection.read(read, "failures").to_dicts()
    return Forecast(read.notes["documents"], read.notes["other_files"], stages, failures, read.warnings)


def _needed(settings: Settings) -> list[Stage]:
    return [stage for stage in STAGES.values() if not stage.inputs or stage.leads_to_cost(settings)]


def forecast(
    tallies: Mapping[str, StageCost], tables: Mapping[str, Stored], client: Client
) -> dict[str, Range]:
    """By stage. `mentions` is the first pass, whose prompts are known exactly, and `gleaning` the rest."""
    owed = tallies["mentions"].owed if "mentions" in tallies else {}
    unread = unread_text(owed["extract"], tables, client) if "extract" in owed else None
    columns = [_amounts(tallies, unread, scenario, client) for scenario in SCENARIOS]
    ranges = {}
    for name in columns[0]:
        model = tallies["mentions" if name == "gleaning" else name].model
        amounts = [[math.ceil(value) for value in column[name]] for column in columns]
        if amounts[-1][0]:
            usages = (client.prices.usage(model, p, c, calls) for calls, p, c in amounts)
            batched = model in client.settings.batched_models
            ranges[name] = Range(*(map(Usage.at_batch_price, usages) if batched else usages))
    return ranges


def _amounts(
    tallies: Mapping[str, StageCost], unread: Unread | None, scenario: Scenario, client: Client
) -> dict[str, Amount]:
    priors = prior_amounts(unread, scenario, client) if unread else {}
    amounts: dict[str, Amount] = {}
    upstream_owes = False
    for name, tally in tallies.items():
        if name == FIELD_VALUES.name:
            # No other stage's prompts rest on its replies, nor its prompts on theirs.
            amounts[name] = _of_fields(tally, scenario, client)
            continue
        if name == "mentions":
            amounts |= _extraction(tally, unread, priors, scenario)
        else:
            counted = _counted(tally, sum(tally.owed.values(), Usage()), scenario)
            if name == "embeddings":
                counted = counted.plus(_unwritten_reports(tallies, scenario))
            if unread:
                amounts[name] = _grown(tally, counted, unread, priors[name], scenario, _OUTDATED.get(name, 1))
            else:
                # A reply that is still to come will change these prompts a little.
                amounts[name] = counted.times(scenario.drift if upstream_owes else 1)
        upstream_owes = upstream_owes or bool(tally.owed)
    return amounts


def _of_fields(tally: StageCost, scenario: Scenario, client: Client) -> Amount:
    """The prompts are known. But the local method counts tokens by the estimate, which runs high."""
    owed = sum(tally.owed.values(), Usage())
    share = min(scenario.drift, 1) if client.counter.name == ESTIMATE else 1
    return Amount(owed.calls, owed.prompt_tokens * share, owed.completion_tokens * scenario.cap_used)


def _unwritten_reports(tallies: Mapping[str, StageCost], scenario: Scenario) -> Amount:
    """Their titles, summaries and headings will be embedded."""
    reports = tallies.get("community_reports")
    owed = sum(usage.calls for usage in reports.owed.values()) if reports else 0
    return Amount(owed / 100, owed * scenario.report / 5)


def _extraction(
    tally: StageCost, unread: Unread | None, priors: Mapping[str, Amount], scenario: Scenario
) -> dict[str, Amount]:
    others = sum((usage for task, usage in tally.owed.items() if task != "extract"), Usage())
    gleaning = _counted(tally, others, scenario)
    if not unread:
        return {"gleaning": gleaning}
    first = tally.owed["extract"]
    written, gleaned = priors["mentions"].completion, priors["gleaning"]
    seen = tally.paid.completion_tokens * unread.growth * scenario.growth
    weight = _weight(unread)
    share = (1 - weight) + weight * seen / max(written + gleaned.completion, 1)
    return {
        "mentions": Amount(first.calls, first.prompt_tokens, written * share),
        "gleaning": gleaning.plus(gleaned._replace(completion=gleaned.completion * share)),
    }


def _counted(tally: StageCost, owed: Usage, scenario: Scenario) -> Amount:
    written = owed.completion_tokens * scenario.cap_used
    if tally.paid.calls >= 10:
        written = owed.calls * tally.paid.completion_tokens / tally.paid.calls * scenario.growth
        by_size = owed.prompt_tokens * tally.paid.completion_tokens / max(tally.paid.prompt_tokens, 1)
        written = min(max(written, by_size * scenario.growth / 2), owed.completion_tokens)
    return Amount(owed.calls, owed.prompt_tokens, written)


def _grown(
    tally: StageCost, counted: Amount, unread: Unread, prior: Amount, scenario: Scenario, outdates: float
) -> Amount:
    """The known text's own calls, the unread text's, and the known answers that it will outdate."""
    paid = Amount(tally.paid.calls, tally.paid.prompt_tokens, tally.paid.completion_tokens)
    seen = paid.plus(counted).times(unread.growth * scenario.growth)
    weight = _weight(unread)
    own = seen.times(weight).plus(prior.times(1 - weight))
    # New text names the hubs first, so it outdates more than its share.
    outdated = paid.times(min(1, scenario.reach * math.sqrt(unread.growth)) * outdates)
    # An edited chunk is missing from the known text, and may well come back with the same replies.
    return own.plus(outdated).plus(counted.times(scenario.drift if scenario.reach or not paid.calls else 0))


def _weight(unread: Unread) -> float:
    return unread.known_tokens / (unread.known_tokens + _EVIDENCE_TOKENS + unread.tokens / 20)
