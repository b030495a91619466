"""A real build of a generated graph with hubs: its time, and the driver's memory.

    python -m benchmarks.large_graph [--entities 500000] [--degree 3] [--report-levels 0]

It runs `index`, with Dagster, Ray and the stand-in. Three things keep it cheap. The graph is imported from
passages that carry their facts, so nothing is extracted. Only the top level gets reports, though every row is
regrouped for them. And the vectors are random, of 256 dimensions, with a few names close to another.
"""

import argparse
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from benchmarks.measuring import MODELS, index_command, measured, scratch, stand_in, write_lines

SYLLABLES = np.array([consonant + vowel for consonant in "bcdfghklmnprstvw" for vowel in "aeiou"])
PAIRS_IN_A_PASSAGE = 40


def generated_names(count: int, random: np.random.Generator) -> pl.Series:
    parts = pl.DataFrame(SYLLABLES[random.integers(len(SYLLABLES), size=(2 * count, 6))], list("abcdef"))
    names = parts.select(name=pl.format("{}{}{} {}{}{}", *"abcdef").str.to_titlecase())["name"]
    return names.unique(maintain_order=True).head(count)


def generated_pairs(count: int, degree: float) -> pl.DataFrame:
    """Four in five edges join near neighbours. The rest go to hubs, by Zipf's law."""
    random, drawn = np.random.default_rng(0), max(count, round(count * degree / 2))
    names, source = generated_names(count, random), np.sort(np.arange(drawn) % count)
    near = (source + random.integers(1, 40, drawn)) % count
    target = np.where(random.random(drawn) < 0.8, near, (count ** random.random(drawn)).astype(int) - 1)
    pairs = pl.DataFrame({"source": names.gather(source), "target": names.gather(target)})
    return pairs.filter(pl.col("source") != pl.col("target"))


def passages(pairs: pl.DataFrame) -> Iterator[dict[str, Any]]:
    for number, piece in enumerate(pairs.iter_slices(PAIRS_IN_A_PASSAGE)):
        triples = [(source, "wrote to", target) for source, target in piece.iter_rows()]
        yield {"id": f"p{number}", "text": " ".join(f"{' '.join(t)}." for t in triples), "triples": triples}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--entities", type=int, default=500_000)
    parser.add_argument("--degree", type=float, default=3, help="an entity's relationships, on average")
    parser.add_argument("--report-levels", default="0", help="empty for all")
    parser.add_argument(
        "--keep", type=Path, help="a folder for the graph and the store, if they are to be kept"
    )
    options = parser.parse_args()
    pairs = generated_pairs(options.entities, options.degree)
    with scratch() as temporary, stand_in(module="benchmarks.random_vectors") as server:
        (folder := options.keep or temporary).mkdir(parents=True, exist_ok=True)
        graph = write_lines(folder / "graph.jsonl", passages(pairs))
        flags = "--graph", graph, "--set", f"report_levels={options.report_levels}", *MODELS
        cost = measured(index_command(folder / "store", *flags), server.environment)
        print(f"{cost}\n  {cost.json['rows']}\n  {server.chat()}")


if __name__ == "__main__":
    main()
