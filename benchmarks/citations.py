"""Whether the quotes in a model's answers support their clauses.

    python -m benchmarks.citations ask QUESTIONS.jsonl --store STORE > clauses.jsonl
    python -m benchmarks.citations score [LABELLED.jsonl]

`ask` puts each `question` to the collection's model by its `method`, and prints each cited clause with its
quotes. A reviewer then gives each clause `supported` (its quotes, read with their source lines, bear out all
of it) and each quote `beside` (it bears out no part of the clause). `score` counts those labels.
"""

import argparse
import json
import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from benchmarks.measuring import read_lines
from graphrag_assets import Answer, Index
from graphrag_assets.nlp.sentences import sentences
from graphrag_assets.query.results import source_line

LABELS = Path(__file__).with_name("citation_labels.jsonl")
MARKS = re.compile(r"((?: ?(?<!\\)\[\d+\])+)")


def cited_clauses(answer: Answer) -> Iterator[dict[str, Any]]:
    """A clause runs from the start of its sentence, or from the last mark, up to its own marks."""
    for line in answer.text.splitlines():
        pieces = MARKS.split(line)
        for text, marks in zip(pieces[::2], pieces[1::2], strict=False):
            cited = (answer.citations[int(number) - 1] for number in re.findall(r"\d+", marks))
            quotes = [
                {"source": source_line(c), "at": [c.document_id, c.start_char, c.end_char], "quote": c.quote}
                for c in cited
            ]
            clause = (sentences(text) or [""])[-1].lstrip(",.:;- ")
            yield {"line": MARKS.sub("", line), "clause": clause, "quotes": quotes}


def ask(questions: Path, store: Path) -> None:
    index = Index.open(store)
    for row in read_lines(questions):
        answer = index.ask(row["question"], row["method"])
        for clause in cited_clauses(answer):
            print(json.dumps(row | clause | {"warnings": answer.warnings}, ensure_ascii=False), flush=True)


def score(labels: Path) -> None:
    methods = defaultdict(list)
    for row in read_lines(labels):
        methods[row["method"]].append(row)
    print("| Method | Clauses | Supported in full | Quotes | Beside the point |\n|---|---|---|---|---|")
    for method, rows in [*methods.items(), ("all", read_lines(labels))]:
        supported = sum(row["supported"] for row in rows)
        beside = [quote["beside"] for row in rows for quote in row["quotes"]]
        print(
            f"| {method} | {len(rows)} | {supported} ({supported / len(rows):.0%}) "
            f"| {len(beside)} | {sum(beside)} ({sum(beside) / len(beside):.1%}) |"
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("step", choices=["ask", "score"])
    parser.add_argument("file", type=Path, nargs="?", default=LABELS)
    parser.add_argument("--store", type=Path)
    options = parser.parse_args()
    ask(options.file, options.store) if options.step == "ask" else score(options.file)
