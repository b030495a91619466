"""What lazy search costs: CPU time with no model, and chat tokens with one.

    python -m benchmarks.lazy QUESTIONS --store DIR [--model NAME]

QUESTIONS is JSON Lines with a `question` field, and DIR was built without a model, so a question's tokens are
all that was ever paid. Each question is asked once, after another has loaded the index. The model is asked at
OPENAI_BASE_URL. Against the stand-in, this shows cost and says nothing of quality.
"""

import argparse
import statistics
import sys
import time
from pathlib import Path

from benchmarks.measuring import read_lines
from graphrag_assets import Index

MOST_SECONDS, MOST_TOKENS = 1.0, 62_000


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("questions", type=Path)
    parser.add_argument("--store", type=Path, required=True)
    parser.add_argument("--model", default="", help="measure its tokens, and not the CPU time")
    parser.add_argument("--every", type=int, default=1, metavar="N", help="ask only every Nth question")
    options = parser.parse_args()
    questions = [row["question"] for row in read_lines(options.questions)][:: options.every]
    index = Index.open(options.store, model=options.model)
    index.ask("What is said about the weather?", "lazy", model="")
    figures: dict[str, list[float]] = {}
    refused = 0
    for question in questions:
        start = time.process_time()
        answer = index.ask(question, "lazy")
        refused += answer.refused
        measured = {
            "CPU s": time.process_time() - start,
            "Calls": answer.usage.calls,
            "Prompt tokens": answer.usage.prompt_tokens,
            "Passages read": (answer.coverage or {})["passages_read"],
            "Documents cited": len({citation.document_id for citation in answer.citations}),
        }
        for name, value in measured.items():
            figures.setdefault(name, []).append(value)
    print(f"| {len(questions)} questions | Least | Median | Most |\n{'|---' * 4}|")
    for name, values in figures.items():
        cells = (f"{round(pick(values), 2):,g}" for pick in (min, statistics.median, max))
        print(f"| {name} | {' | '.join(cells)} |")
    print(f"\nRefused: {refused}.")
    name, limit = ("Prompt tokens", MOST_TOKENS) if options.model else ("CPU s", MOST_SECONDS)
    if max(figures[name]) > limit:
        sys.exit(f"Over the limit of {limit:,g}: {name}.")


if __name__ == "__main__":
    main()
