"""Whether each citation's quote supports its clause.

    python -m benchmarks.citations [--show]

A model wrote the corpus and the replies, which the stand-in replays through the whole product. A model also
labelled each pair of clause and quote in labels.jsonl, reading the quote with its source line:
  whole      the quote says what the clause does
  part       it says one of the things that the clause does
  no         it does not, though its document bears on the clause
  unrelated  its document does not bear on the clause
A pair without a label is printed for labelling, and counts as unsupported.
"""

import argparse
import json
import os
import re
import sys
import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path

from benchmarks.citations.replay import FOLDER, Replay, load
from benchmarks.measuring import read_lines
from graphrag_assets import Answer, Citation, Index
from graphrag_assets.nlp.sentences import sentences
from graphrag_assets.query.results import source_line
from tests.fake_openai import StandIn
from tests.project import KEY, Project

SETS, TARGET = ("tuning", "held_out"), 0.85


def clauses(written: str, answer: Answer) -> Iterator[tuple[str, list[Citation]]]:
    """Each clause that the reply marked, with the citations that the answer kept for it."""
    position = 0
    for text in re.split(r" ?(?:\[cite:\d+\])+", written)[:-1]:
        position = answer.text.index(text, position) + len(text)
        marks = re.match(r" ?(?:\[\d+\])*", answer.text[position:])
        numbers = re.findall(r"\d+", marks[0] if marks else "")
        yield sentences(text)[-1].lstrip(",.:; "), [answer.citations[int(number) - 1] for number in numbers]


def measure(index: Index, replay: Replay, name: str, show: bool) -> dict[str, Counter[str]]:
    labels = {(row["clause"], row["quote"]): row["label"] for row in read_lines(FOLDER / "labels.jsonl")}
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    for replay.question in load(name)["questions"]:
        method = replay.question["method"]
        answer = index.ask(replay.question["question"], method)
        for clause, citations in clauses(replay.written, answer):
            counts[method].update(clauses=1, dropped=not citations, quotes=len(citations))
            if show and not citations:
                print(f"Dropped: {clause}")
            for citation in citations:
                label = labels.get((clause, citation.quote), "")
                counts[method][label] += 1
                if show or not label:
                    row = {"clause": clause, "source": source_line(citation), "quote": citation.quote}
                    print(json.dumps(row | {"label": label}, ensure_ascii=False))
    return counts


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--show", action="store_true", help="print every pair, and each dropped clause")
    show = parser.parse_args().show
    with StandIn().running() as server, tempfile.TemporaryDirectory() as folder:
        os.environ.update(OPENAI_BASE_URL=server.url, OPENAI_API_KEY=KEY)
        server.intercept = replay = Replay()
        project = Project(Path(folder))
        project.ask_model(source=FOLDER / "corpus")
        index = Index.open(project.store.root)
        rows = [(name, *row) for name in SETS for row in measure(index, replay, name, show).items()]
    print(
        "| Replies | Method | Marked clauses | Marks dropped | Quotes | Support | Whole clause | Unrelated |"
    )
    print(f"{'|---' * 8}|")
    for name, method, n in rows:
        support = (n["whole"] + n["part"]) / n["quotes"]
        print(
            f"| {name} | {method} | {n['clauses']} | {n['dropped']} ({n['dropped'] / n['clauses']:.0%}) "
            f"| {n['quotes']} | {support:.0%} | {n['whole']} | {n['unrelated']} |"
        )
    if any(n["whole"] + n["part"] < TARGET * n["quotes"] or n["unrelated"] for *_, n in rows):
        sys.exit(
            f"In some method, under {TARGET:.0%} of the quotes support their clause, or one is unrelated."
        )


if __name__ == "__main__":
    main()
