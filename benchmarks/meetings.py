"""How much of the discussion that a question is about `retrieve` finds in a long meeting.

    python -m benchmarks.meetings DATA --stores DIR

DATA/qmsum holds corpus.jsonl (id, title, text, meeting) and questions.jsonl (question, meeting, gold_spans).
"""

import argparse
import statistics
from pathlib import Path
from typing import Any

from benchmarks.measuring import read_lines
from benchmarks.retrieval import store_of
from graphrag_assets import Index

CHARACTERS, DEPTH = 10_000, 60


def span_recall(index: Index, question: dict[str, Any]) -> float:
    """The share of the gold characters among the first that are retrieved from the question's meeting."""
    passages = index.retrieve(question["question"], DEPTH, where={"meeting": question["meeting"]})
    retrieved = dict.fromkeys(place for p in passages for place in range(p.start_char, p.end_char))
    gold = {place for span in question["gold_spans"] for place in range(*span)}
    return len(gold.intersection(list(retrieved)[:CHARACTERS])) / min(len(gold), CHARACTERS)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--stores", type=Path, required=True)
    options = parser.parse_args()
    opened = Index.open(store_of(options.data, "qmsum", options.stores).location)
    questions = [row for row in read_lines(options.data / "qmsum/questions.jsonl") if row.get("gold_spans")]
    recalls = [(question["meeting"], span_recall(opened, question)) for question in questions]
    meetings = sorted({meeting for meeting, _ in recalls})
    for name, part in {"All": meetings, "Even": meetings[::2], "Odd": meetings[1::2]}.items():
        mean = statistics.mean(recall for meeting, recall in recalls if meeting in part)
        print(f"{name} meetings: {100 * mean:.1f}")
