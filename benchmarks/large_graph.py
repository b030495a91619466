"""Merging, resolution candidates, communities and report contexts on a generated graph with hubs.

    python -m benchmarks.large_graph [--entities 500000] [--relationships 1500000]

No model answers: each job is built, counted and left unpaid, as in a dry run. The name vectors are random,
with one in twenty close to another.
"""

import argparse
import resource
import time
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import polars as pl

from graphrag_assets.context.context import Context
from graphrag_assets.graph.communities import find_communities
from graphrag_assets.graph.merging import merge as merging
from graphrag_assets.graph.reports.writing import write_reports
from graphrag_assets.graph.resolution.aliases import resolve_names
from graphrag_assets.nlp.tokens import counter_for
from graphrag_assets.settings import Settings
from graphrag_assets.tables import CLAIMS, MENTIONS, VECTOR
from tests.contexts import context_for

SYLLABLES = np.array([consonant + vowel for consonant in "bcdfghklmnprstvw" for vowel in "aeiou"])
PAIRS_IN_A_UNIT, UNITS_IN_A_DOCUMENT, WIDTH = 15, 10, 384


def generated_names(count: int, random: np.random.Generator) -> pl.Series:
    parts = pl.DataFrame(SYLLABLES[random.integers(len(SYLLABLES), size=(2 * count, 6))], list("abcdef"))
    names = parts.select(name=pl.format("{}{}{} {}{}{}", *"abcdef").str.to_titlecase())["name"]
    return names.unique(maintain_order=True).head(count)


def generated_mentions(names: pl.Series, pairs: int, random: np.random.Generator) -> pl.DataFrame:
    """Four in five edges join near neighbours. The rest go to hubs, by Zipf's law."""
    count, drawn = len(names), pairs * 5 // 4
    source = np.arange(drawn) % count
    near = (source + random.integers(1, 40, drawn)) % count
    target = np.where(random.random(drawn) < 0.8, near, (count ** random.random(drawn)).astype(int) - 1)
    ends = pl.DataFrame({"low": np.minimum(source, target), "high": np.maximum(source, target)})
    ends = ends.filter(pl.col("low") != pl.col("high")).unique(maintain_order=True).head(pairs).sort("high")
    unit = pl.int_range(pl.len()) // PAIRS_IN_A_UNIT
    told = "In the spring of that year, {} wrote at length to {} about the harvest and the price of wool."
    related = pl.DataFrame({"name": names.gather(ends["high"]), "target": names.gather(ends["low"])})
    related = related.with_columns(
        text_unit_id=unit.cast(pl.String).str.zfill(32),
        document_id=(unit // UNITS_IN_A_DOCUMENT).cast(pl.String),
        description=pl.format(told, "name", "target"),
    )
    named = pl.concat([related, related.with_columns(name="target")]).unique(["text_unit_id", "name"])
    rows = [
        named.drop("target").with_columns(type=pl.lit("person")),
        related.with_columns(type=pl.lit("wrote to"), strength=5.0),
    ]
    return MENTIONS.conform(pl.concat([MENTIONS.frame(), *rows], how="diagonal_relaxed"))


def generated_vectors(names: pl.Series, random: np.random.Generator) -> pl.DataFrame:
    vectors = random.standard_normal((len(names), WIDTH), dtype=np.float32)
    twins = np.arange(1, len(names), 20)
    vectors[twins] = 0.3 * vectors[twins] + vectors[twins - 1]
    return pl.DataFrame({"name": names, "vector": pl.Series(vectors).cast(VECTOR)})


@contextmanager
def timed(step: str) -> Iterator[Context]:
    settings = Settings(model="stand-in")
    context, started = context_for(settings, counter=counter_for("stand-in"), dry=True), time.monotonic()
    yield context
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10
    calls = sum(usage.calls for usage in context.cache.unpaid.values())
    print(f"{step}: {time.monotonic() - started:.0f} s, {calls:,} requests built; peak {peak:,} MiB so far")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--entities", type=int, default=500_000)
    parser.add_argument("--relationships", type=int, default=1_500_000)
    options = parser.parse_args()
    random = np.random.default_rng(0)
    names = generated_names(options.entities, random)
    mentions, vectors = (
        generated_mentions(names, options.relationships, random),
        generated_vectors(names, random),
    )
    started = time.monotonic()
    with timed("Resolution") as context:
        aliases = resolve_names(mentions, vectors, context)
    del vectors
    with timed("Merging") as context:
        named = merging.resolve_entity_mentions(mentions, aliases)
        related = merging.resolve_relationship_mentions(mentions, aliases, context)
        entities = merging.merge_entities(named, related, aliases, context)
        relationships = merging.merge_relationships(related, entities, context)
    del mentions, aliases, named, related
    with timed("Communities") as context:
        communities = find_communities(entities, relationships, context)
    with timed("Report contexts") as context:
        write_reports(communities, entities, relationships, CLAIMS.frame(), context)
    print(
        f"{time.monotonic() - started:.0f} s for {entities.height:,} entities (the largest of degree "
        f"{entities['degree'].max()!s}), {relationships.height:,} relationships, "
        f"{communities.height:,} communities"
    )


if __name__ == "__main__":
    main()
