"""Name F1 of an extractor beside the rules', on a folder with corpus.jsonl and gold.jsonl.

Each gold row has the `id` of a document, and `mentions` with a `start` and an `end`. Both must match.

    python -m benchmarks.name_extractor FOLDER huggingface:dslim/bert-base-NER 60
"""

import json
import sys
import time
from pathlib import Path

from graphrag_assets.graph.extraction.name_extractor import extracted_names
from graphrag_assets.nlp.extraction.finder import find_names


def main(folder: str, extractor: str, documents: str) -> None:
    def rows(name: str) -> list[dict]:
        return [json.loads(line) for line in Path(folder, f"{name}.jsonl").read_text("utf-8").splitlines()]

    corpus = rows("corpus")[: int(documents)]
    texts, labelled = [row["text"] for row in corpus], {row["id"]: row["mentions"] for row in rows("gold")}
    gold = {(row["id"], name["start"], name["end"]) for row in corpus for name in labelled[row["id"]]}
    extracted_names(extractor, [])
    methods = {
        "rules": lambda: list(map(find_names, texts)),
        extractor: lambda: extracted_names(extractor, texts),
    }
    print(f"{len(texts)} documents, {sum(map(len, texts)):,} characters, {len(gold)} names")
    for label, method in methods.items():
        started = time.process_time()
        names = zip(corpus, method(), strict=True)
        found = {(row["id"], name.start, name.end) for row, listed in names for name in listed}
        right, seconds = len(found & gold), time.process_time() - started
        print(
            f"{label}: precision {right / max(len(found), 1):.2f}, recall {right / len(gold):.2f}, "
            f"F1 {2 * right / (len(found) + len(gold)):.2f}, {seconds:.1f} CPU seconds"
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
