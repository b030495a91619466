"""A corpus many times over, with new names as it grows: a cold build, an edit of one sentence, and retrieval.

python -m benchmarks.scale CORPUS QUESTIONS --times 10 50
"""

import os
import re
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from benchmarks.measuring import corpus_parser, index, read_lines, scratch, stand_in, write_lines
from benchmarks.search import measure_search

CAPITALISED = re.compile(r"\b[A-Z][a-z]{2,}\b")
SYLLABLES = ["ba", "co", "du", "fe", "ga", "hi", "ko", "lu", "ma", "ne", "po", "ri", "sa", "te", "vo", "wi"]


def grown(documents: list[dict[str, Any]], times: int) -> Iterator[dict[str, Any]]:
    """Each copy renames four in five of the names. The rest recur, and become hubs."""
    text = " ".join(document["text"] for document in documents)
    words = Counter(re.findall(r"\w+", text))
    names = {word for word in CAPITALISED.findall(text) if words[word] > words[word.lower()]}
    for copy in range(times):
        renamed = {
            name: "".join(SYLLABLES[zlib.crc32(f"{name}{copy}".encode()) >> 4 * i & 15] for i in range(4))
            for name in names
            if copy and zlib.crc32(name.encode()) % 5
        }
        for document in documents:
            parts = re.split(r"(\w+)", document["text"])
            yield {
                "id": f"{document['id']}-{copy}",
                "title": f"{document['title']} ({copy})",
                "text": "".join(renamed[part].title() if part in renamed else part for part in parts),
            }


def edited(documents: Iterable[dict[str, Any]]) -> Iterator[dict[str, Any]]:
    """One sentence in the middle of one document gives way to one with two new names."""
    for number, document in enumerate(documents):
        if number == 7:
            sentences = document["text"].split(". ")
            sentences[len(sentences) // 2] = "We then heard that Edda Ferrow had joined Ostrel Labs"
            document = document | {"text": ". ".join(sentences)}
        yield document


def folder_size(folder: Path) -> int:
    return sum(path.lstat().st_size for path in folder.rglob("*") if path.is_file())


def main() -> None:
    parser = corpus_parser(__doc__)
    parser.add_argument("questions", type=Path, help="JSON Lines with a question each")
    parser.add_argument("--times", type=int, nargs="+", default=[10])
    parser.add_argument("--keep", type=Path, help="a folder for the stores, if they are to be kept")
    options = parser.parse_args()
    documents = read_lines(options.corpus)
    with scratch() as folder, stand_in() as server:
        for times in options.times:
            store = (options.keep or folder) / f"{times}"
            source = write_lines(folder / "corpus.jsonl", grown(documents, times))
            cold, size = index(source, store, server), folder_size(store)
            print(f"{times} times: {cold}, {size / 1e6:,.0f} MB\n  {cold.json['rows']}", flush=True)
            edit = index(write_lines(source, edited(grown(documents, times))), store, server)
            growth = folder_size(store) / size - 1
            print(f"  An edit: {edit}; {edit.wall / cold.wall:.0%} of the time; the store grows {growth:.1%}")
            os.environ.update(server.environment)
            measure_search(store, [row["question"] for row in read_lines(options.questions)])


if __name__ == "__main__":
    main()
