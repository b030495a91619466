"""What a change costs: the last document added, no change, one sentence edited, and one document removed.

python -m benchmarks.updates CORPUS
"""

from pathlib import Path
from typing import Any

from benchmarks.measuring import corpus_parser, index, read_lines, scratch, stand_in, write_lines
from graphrag_assets.nlp.sentences import sentence_spans


def edited(document: dict[str, Any]) -> dict[str, Any]:
    """Its middle sentence gives way to one that relates two new names."""
    text = document["text"]
    spans = sentence_spans(text)
    start, end = spans[len(spans) // 2]
    return document | {"text": f"{text[:start]}That year, Tessa Marlow left for Vexford.{text[end:]}"}


def main(corpus: Path) -> None:
    documents = read_lines(corpus)
    middle = len(documents) // 2
    after_edit = [*documents[:middle], edited(documents[middle]), *documents[middle + 1 :]]
    steps = {
        "All but the last document": documents[:-1],
        "The last one added": documents,
        "Nothing changed": documents,
        "One sentence edited": after_edit,
        "The first one removed": after_edit[1:],
    }
    with scratch() as folder, stand_in() as server:
        for name, rows in steps.items():
            before = server.chat()
            cost = index(write_lines(folder / "corpus.jsonl", rows), folder / "store", server)
            spent = {key: count - before[key] for key, count in server.chat().items()}
            print(f"{name}: chat {spent}; {cost}", flush=True)


if __name__ == "__main__":
    main(corpus_parser(__doc__).parse_args().corpus)
