"""A corpus beside ten times itself, with new names as it grows; then warm `retrieve` on the larger index.

python -m benchmarks.tenfold CORPUS QUESTIONS
"""

import os
import re
import statistics
import time
import zlib
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from benchmarks.measuring import corpus_parser, index, read_lines, scratch, stand_in, write_lines
from graphrag_assets import Index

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


def main() -> None:
    parser = corpus_parser(__doc__)
    parser.add_argument("questions", type=Path, help="JSON Lines with a question each")
    options = parser.parse_args()
    documents, walls = read_lines(options.corpus), []
    with scratch() as folder, stand_in() as server:
        for times in (1, 10):
            source = write_lines(folder / f"{times}.jsonl", grown(documents, times))
            cost = index(source, folder / str(times), server)
            walls.append(cost.wall)
            print(f"{times} times: {cost}\n  {cost.json['rows']}", flush=True)
        print(f"{walls[1] / walls[0]:.1f} times as long")
        os.environ.update(server.environment)
        opened, seconds = Index.open(folder / "10"), []
        for row in read_lines(options.questions):
            started = time.perf_counter()
            opened.retrieve(row["question"])
            seconds.append(time.perf_counter() - started)
        print(f"Warm retrieve: {1000 * statistics.median(seconds[1:]):.0f} ms at the median")


if __name__ == "__main__":
    main()
