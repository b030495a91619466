"""The time of a warm `retrieve`, and how often its top 5 are those of an exact scan.

    python -m benchmarks.search QUESTIONS --store DIR

QUESTIONS is JSON Lines with a `question` field. A hosted embedder is asked at OPENAI_BASE_URL, and its round
trip is part of the time. The exact scan reads the `embeddings` table by itself, in double precision.
"""

import argparse
import statistics
import time
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from benchmarks.measuring import read_lines
from graphrag_assets import Index
from graphrag_assets.retrieval.reader import Reader, Scores

TOP = 5


def exact_vectors(reader: Reader) -> Scores:
    matrix = np.zeros((reader.units.height, reader.vector_width), np.float64)
    for batch in reader.snapshot.stored("embeddings").batches():
        units = batch.filter(kind="text_unit")
        matrix[reader.unit_rows(units["id"])] = units["vector"].list.to_array(reader.vector_width).to_numpy()
    return matrix


def measure_search(store: Path, questions: Sequence[str]) -> dict[str, float]:
    """Prints the figures, and returns them."""

    def top(question: str) -> list[str]:
        return [passage.text_unit_id for passage in index.retrieve(question, TOP)]

    started = time.perf_counter()
    index = Index.open(store)
    opened = time.perf_counter()
    top(questions[0])
    figures = {"Open, s": opened - started, "First question, s": time.perf_counter() - opened}
    found, seconds = [], []
    for question in questions:
        started = time.perf_counter()
        found.append(top(question))
        seconds.append(time.perf_counter() - started)
    reader = index._reader
    reader.unit_vectors = exact_vectors(reader)
    agreed = [top(question) == ours for question, ours in zip(questions, found, strict=True)]
    figures |= {
        "Median, ms": 1000 * statistics.median(seconds),
        "95th percentile, ms": 1000 * float(np.percentile(seconds, 95)),
        f"Top {TOP} as an exact scan's, %": 100 * statistics.mean(agreed),
    }
    print(f"| Text units | Questions | {' | '.join(figures)} |\n{'|---' * (len(figures) + 2)}|")
    values = " | ".join(f"{value:.1f}" for value in figures.values())
    print(f"| {reader.units.height:,} | {len(questions):,} | {values} |")
    return figures


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("questions", type=Path)
    parser.add_argument("--store", type=Path, required=True)
    options = parser.parse_args()
    measure_search(options.store, [row["question"] for row in read_lines(options.questions)])
