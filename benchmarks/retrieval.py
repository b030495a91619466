"""`evaluate` on public sets, by the local method, beside BM25, dense and hybrid search.

    python -m benchmarks.retrieval DATA --stores DIR

DATA holds a folder per set, with corpus.jsonl (id, title, text) and questions.jsonl (question, gold_ids).
A set is indexed into DIR unless it is there; NAME-untitled is the set without its titles.
Each set is scored by the code of `evaluate --method retrieve`. One that has conversations or unanswerable
questions is answered too.
"""

import argparse
import statistics
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from benchmarks.measuring import read_lines, write_lines
from graphrag_assets.embeddings.local import load_minilm
from graphrag_assets.evaluation.candidate import RETRIEVE, Candidate
from graphrag_assets.evaluation.questions import Question, QuestionFile, read_questions
from graphrag_assets.evaluation.report import error_of, report_of
from graphrag_assets.evaluation.run import Evaluation, QuestionResult
from graphrag_assets.evaluation.scores import mean_share, recall
from graphrag_assets.retrieval.question import read_question
from graphrag_assets.retrieval.reader import Reader, best
from graphrag_assets.retrieval.signals import Signals
from graphrag_assets.store.store import Store

MULTI_HOP = ("2wiki", "hotpotqa", "musique-train")
SETS = [*MULTI_HOP, *(f"{name}-untitled" for name in MULTI_HOP), "mtrag-un"]
DEPTH = 30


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


def evaluated(file: QuestionFile, candidate: Candidate) -> list[QuestionResult]:
    evaluation = Evaluation(file, [candidate])
    evaluation.run()
    if error := error_of(evaluation, report_of(evaluation)):
        raise error
    return evaluation.results


def score(results: Sequence[QuestionResult], measure: str = "recall", interval: bool = False) -> str:
    scores = [result.attempts[0].scores for result in results]
    if not (values := [own[measure] for own in scores if measure in own]):
        return ""
    found = mean_share(values)
    return f"{100 * found.value:.1f}" + interval * f" ({100 * found.low:.1f} to {100 * found.high:.1f})"


def baselines(questions: Sequence[Question], reader: Reader) -> dict[str, str]:
    recalls = defaultdict(list)
    for question in questions:
        text = question.text
        signals = Signals(read_question(text, load_minilm().embed([text])[0], reader), reader, None)
        for row, scores in {
            "BM25": signals.words,
            "Dense": signals.meaning,
            "Hybrid": signals.hybrid,
        }.items():
            documents = dict.fromkeys(reader.document_of(unit)["id"] for unit in best(scores, DEPTH))
            recalls[row].append(recall(list(documents)[:5], question.gold_ids))
    return {row: f"{100 * statistics.mean(values):.1f}" for row, values in recalls.items()}


def retrieval(file: QuestionFile, candidate: Candidate) -> dict[str, str]:
    """Counting from 0, the odd-numbered questions are held out: never look at their misses."""
    plain = baselines([question for question in file.questions if question.gold_ids], candidate.reader)
    started = time.process_time()
    results = evaluated(file, candidate)
    seconds = (time.process_time() - started) / len(results)
    at_two = [recall(r.attempts[0].retrieved[:2], gold) for r in results if (gold := r.question.gold_ids)]
    return plain | {
        "Ours": score(results, interval=True),
        "Ours, even": score(results[::2]),
        "Ours, odd": score(results[1::2]),
        "Ours, recall@2": f"{100 * statistics.mean(at_two):.1f}",
        "Mean CPU ms": f"{1000 * seconds:.1f}",
    }


def conversations(file: QuestionFile, retrieving: Candidate, answering: Candidate) -> dict[str, str]:
    results = evaluated(file, answering)
    alone = [replace(q, history=None) for q in file.questions if q.history and q.gold_ids]
    without = evaluated(replace(file, questions=alone), retrieving) if alone else []
    return {
        "Follow-ups, recall@5": score([r for r in results if r.question.history], interval=True),
        "Without their history": score(without, interval=True),
        "Unanswerable, refused": score(results, "right_refusals", interval=True),
        "Answerable, refused": score(results, "wrong_refusals", interval=True),
    }


def print_row(heading: str, name: str, figures: dict[str, str], first: bool) -> None:
    if first:
        print(f"\n| {heading} | {' | '.join(figures)} |\n{'|---' * (len(figures) + 1)}|")
    print(f"| {name} | {' | '.join(figures.values())} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--stores", type=Path, required=True)
    parser.add_argument("--sets", nargs="+", default=SETS)
    options, answered = parser.parse_args(), {}
    for place, name in enumerate(options.sets):
        location = store_of(options.data, name, options.stores).location
        file = read_questions(options.data / name.removesuffix("-untitled") / "questions.jsonl")
        retrieving = Candidate.published(location, "default", None, RETRIEVE, {"model": ""})
        print_row("Recall@5", name, retrieval(file, retrieving), not place)
        if any(question.history or question.answerable is False for question in file.questions):
            answering = Candidate.published(location, "default", None, "local", {"model": ""})
            answered[name] = conversations(file, retrieving, answering)
    for place, (name, figures) in enumerate(answered.items()):
        print_row("With no model", name, figures, not place)
