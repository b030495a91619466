"""Recall of `Index.retrieve` beside BM25, dense and hybrid search, by the local method.

    python -m benchmarks.retrieval DATA --stores DIR

DATA holds a folder per set, with corpus.jsonl (id, title, text) and questions.jsonl (question, gold_ids).
A set is indexed into DIR unless it is there, once as it is and once without its titles.
"""

import argparse
import statistics
import subprocess
import sys
import time
from collections import defaultdict
from pathlib import Path
from typing import Any

from benchmarks.measuring import read_lines, write_lines
from graphrag_assets import Index
from graphrag_assets.embeddings.minilm import load_minilm
from graphrag_assets.search.question import read_question
from graphrag_assets.search.reader import Reader, best
from graphrag_assets.search.signals import Signals
from graphrag_assets.store.store import Store

SETS = [f"{name}{form}" for form in ("", "-untitled") for name in ("2wiki", "hotpotqa", "musique-train")]
DEPTH = 30


def questions_of(data: Path, name: str) -> list[dict[str, Any]]:
    """Counting from 0, the odd-numbered questions are held out: never look at their misses."""
    questions = read_lines(data / name.removesuffix("-untitled") / "questions.jsonl")
    return [question | {"held_out": place % 2 == 1} for place, question in enumerate(questions)]


def store_of(data: Path, name: str, stores: Path) -> Store:
    store, source = Store(stores / name), data / name.removesuffix("-untitled") / "corpus.jsonl"
    if not store.published("default"):
        if name.endswith("-untitled"):
            rows = [{"id": row["id"], "text": row["text"]} for row in read_lines(source)]
            stores.mkdir(parents=True, exist_ok=True)
            source = write_lines(stores / f"{name}.jsonl", rows)
        command = [sys.executable, "-m", "graphrag_assets", "index", source, "--store", store.root]
        subprocess.run(command, check=True, stdout=sys.stderr)
    return store


def recall(documents: list[str], gold: list[str], k: int) -> float:
    return len(set(list(dict.fromkeys(documents))[:k]) & set(gold)) / len(set(gold))


def measure(store: Store, questions: list[dict[str, Any]]) -> dict[str, float]:
    index, reader = Index.open(store.root), Reader(store.snapshot("default"))
    recalls, seconds = defaultdict(list), []
    for question in questions:
        text = question["question"]
        signals = Signals(read_question(text, load_minilm().embed([text])[0], reader), reader, None)
        plain = {"BM25": signals.words, "Dense": signals.meaning, "Hybrid": signals.hybrid}
        found = {row: [reader.document_of(u)["id"] for u in best(plain[row], DEPTH)] for row in plain}
        started = time.process_time()
        found["Ours"] = [passage.document_id for passage in index.retrieve(text, DEPTH)]
        seconds.append(time.process_time() - started)
        for row, documents in found.items():
            recalls[row].append(recall(documents, question["gold_ids"], 5))
        recalls["Ours, odd" if question["held_out"] else "Ours, even"].append(recalls["Ours"][-1])
        recalls["Ours, recall@2"].append(recall(found["Ours"], question["gold_ids"], 2))
    rows = ["BM25", "Dense", "Hybrid", "Ours", "Ours, even", "Ours, odd", "Ours, recall@2"]
    figures = {row: 100 * statistics.mean(recalls[row]) for row in rows}
    return figures | {"Median CPU ms": 1000 * statistics.median(seconds)}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--stores", type=Path, required=True)
    parser.add_argument("--sets", nargs="+", default=SETS)
    options = parser.parse_args()
    for place, name in enumerate(options.sets):
        figures = measure(store_of(options.data, name, options.stores), questions_of(options.data, name))
        if not place:
            print(f"| Recall@5 | {' | '.join(figures)} |\n{'|---' * (len(figures) + 1)}|")
        print(f"| {name} | {' | '.join(f'{value:.1f}' for value in figures.values())} |", flush=True)
