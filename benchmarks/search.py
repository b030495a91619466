"""The time of a warm `retrieve`, and how much of an exact scan's top 5 it finds.

    python -m benchmarks.search QUESTIONS --store DIR

QUESTIONS is JSON Lines with a `question` field. A hosted embedder is asked at OPENAI_BASE_URL, and its round
trip is part of the time. For the exact scan, the approximate index is taken away.
"""

import argparse
import statistics
import time
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import psutil

from benchmarks.measuring import read_lines
from graphrag_assets import Index

TOP = 5


def measure_search(store: Path, questions: Sequence[str], **settings: str) -> dict[str, float]:
    """Prints the figures, and returns them."""

    def top(question: str) -> list[str]:
        return [passage.text_unit_id for passage in index.retrieve(question, TOP)]

    started = time.perf_counter()
    index = Index.open(store, **settings)
    opened = time.perf_counter()
    top(questions[0])
    figures = {"Open, s": opened - started, "First question, s": time.perf_counter() - opened}
    found, seconds, cpu = [], [], time.process_time()
    for question in questions:
        started = time.perf_counter()
        found.append(top(question))
        seconds.append(time.perf_counter() - started)
    cpu, memory = time.process_time() - cpu, psutil.Process().memory_info().rss
    reader = index._reader
    reader.unit_vectors._index = None
    exact = list(map(top, questions))
    agreed = [unit in ours for ours, wanted in zip(found, exact, strict=True) for unit in wanted]
    figures |= {
        "Median, ms": 1000 * statistics.median(seconds),
        "95th percentile, ms": 1000 * float(np.percentile(seconds, 95)),
        "Mean CPU, ms": 1000 * cpu / len(questions),
        "Memory, MiB": memory / 2**20,
        f"Of an exact scan's top {TOP}, %": 100 * statistics.mean(agreed),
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
