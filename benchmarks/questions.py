"""Calls and prompt tokens for each question, by each method.

    python -m benchmarks.questions QUESTIONS --store DIR

QUESTIONS is JSON Lines with a `question` field. The store's models are asked at OPENAI_BASE_URL. The tokens
are those that the server reports. Against the stand-in, this shows cost and says nothing of quality.
"""

import argparse
import statistics
import sys
from pathlib import Path

from benchmarks.measuring import read_lines
from graphrag_assets import Index

LIMITS = {"basic": 14_000, "local": 14_000, "global": 45_000, "drift": 100_000, "lazy": 62_000}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("questions", type=Path)
    parser.add_argument("--store", type=Path, required=True)
    parser.add_argument("--every", type=int, default=1, metavar="N", help="ask only every Nth question")
    options = parser.parse_args()
    questions = [row["question"] for row in read_lines(options.questions)][:: options.every]
    index, over = Index.open(options.store), []
    print(f"| {len(questions)} questions | Most calls | Median prompt tokens | Most | Limit |\n{'|---' * 5}|")
    for method, limit in LIMITS.items():
        usages = [index.ask(question, method).usage for question in questions]
        calls, tokens = max(usage.calls for usage in usages), [usage.prompt_tokens for usage in usages]
        print(f"| {method} | {calls} | {statistics.median(tokens):,.0f} | {max(tokens):,} | {limit:,} |")
        if max(tokens) > limit:
            over.append(method)
    if over:
        sys.exit(f"Over the limit: {', '.join(over)}.")


if __name__ == "__main__":
    main()
