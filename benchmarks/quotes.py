"""How often an answer without a model quotes the evidence, and how often it refuses.

    python -m benchmarks.quotes DATA --stores DIR [--sets NAME ...] [--show]

A question's evidence is its `gold_spans`, its `evidence` phrases, or else most of the terms of its `answer`.
It counts only in a quote from one of the question's `gold_ids`.
"""

import argparse
import statistics
import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from benchmarks.measuring import read_lines
from graphrag_assets import Citation, Index
from graphrag_assets.nlp.terms import terms

SETS = {
    "calls": ("calls", Path(__file__).with_name("calls_questions.jsonl"), 1),
    "aws-docs": ("aws-docs/pages", "aws-docs/questions.jsonl", 1),
    "xquad-en": ("xquad/en/corpus.jsonl", "xquad/en/questions.jsonl", 6),
    "mtrag-un": ("mtrag-un/corpus.jsonl", "mtrag-un/questions.jsonl", 1),
}
"""The documents, the questions, and the step by which those are sampled."""
ANSWER_SHARE = 0.7


def holds_evidence(question: dict[str, Any], citations: Sequence[Citation]) -> bool:
    own = [citation for citation in citations if citation.document_id in question["gold_ids"]]
    quoted = " ".join(" ".join(citation.quote.split()) for citation in own)
    if spans := question.get("gold_spans"):
        return any(c.start_char <= start and end <= c.end_char for c in own for start, end in spans)
    if phrases := question.get("evidence"):
        return all(phrase in quoted for phrase in phrases)
    wanted = set(terms(question["answer"]))
    return bool(own) and len(wanted.intersection(terms(quoted))) >= ANSWER_SHARE * len(wanted)


def measure(index: Index, questions: Sequence[dict[str, Any]], show: bool) -> str:
    first, anywhere, lengths, refused, declined = [], [], [], [], []
    started = time.process_time()
    for question in questions:
        if question.get("type") == "underspecified":
            continue
        answer = index.ask(question["question"], history=question.get("history"))
        if not question["gold_ids"]:
            declined.append(answer.refused)
            continue
        first.append(holds_evidence(question, answer.citations[:1]))
        anywhere.append(holds_evidence(question, answer.citations))
        lengths.append(sum(len(citation.quote) for citation in answer.citations))
        refused.append(answer.refused)
        if show and not anywhere[-1]:
            print(
                f"\n## {question['question']} => {question.get('evidence') or question['answer']}\n{answer}"
            )
    each = (time.process_time() - started) / len(questions)
    return (
        f"{len(first)} | {sum(anywhere)} | {sum(first)} | {statistics.mean(lengths):.0f} | {sum(refused)} "
        f"| {sum(declined)} of {len(declined)} | {1000 * each:.0f}"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--stores", type=Path, required=True)
    parser.add_argument("--sets", nargs="+", choices=SETS, default=list(SETS))
    parser.add_argument("--show", action="store_true", help="print each answer that lacks the evidence")
    options = parser.parse_args()
    print("| Set | Answerable | Quoted | Quoted first | Characters | Refused | Unanswerable refused | ms |")
    for name in options.sets:
        source, questions, step = SETS[name]
        if not (store := options.stores / name).exists():
            command = [
                sys.executable,
                "-m",
                "graphrag_assets",
                "index",
                options.data / source,
                "--store",
                store,
            ]
            subprocess.run(command, check=True, stdout=sys.stderr)
        sample = read_lines(options.data / str(questions))[::step]
        print(f"| {name} | {measure(Index.open(store), sample, options.show)} |", flush=True)
