"""A corpus many times over, with new names as it grows: a cold build, an edit of one sentence, and retrieval.

python -m benchmarks.scale CORPUS QUESTIONS --times 10 50 --s3

With --s3, each store is also copied to a MinIO server, and edited there from an empty disk.
"""

import os
import re
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any
from unittest.mock import patch

from obstore.store import S3Store

from benchmarks.measuring import Server, corpus_parser, index, read_lines, scratch, stand_in, write_lines
from benchmarks.search import measure_search
from tests.store.s3.servers import BUCKET, KEY_ID, SECRET, Proxy, minio

CAPITALISED = re.compile(r"\b[A-Z][a-z]{2,}\b")
CATALOG = ("index.duckdb", "catalogs/")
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


def edited(documents: Iterable[dict[str, Any]], at: int = 7) -> Iterator[dict[str, Any]]:
    """One sentence in the middle of one document gives way to one with two new names."""
    for number, document in enumerate(documents):
        if number == at:
            sentences = document["text"].split(". ")
            sentences[len(sentences) // 2] = "We then heard that Edda Ferrow had joined Ostrel Labs"
            document = document | {"text": ". ".join(sentences)}
        yield document


def folder_size(folder: Path) -> int:
    return sum(path.lstat().st_size for path in folder.rglob("*") if path.is_file())


def share_downloaded(source: Path, store: Path, documents: Iterable[dict[str, Any]], server: Server) -> float:
    """What a run on these documents downloads, over the size of the store in a bucket."""
    with scratch() as folder, minio(folder / "server") as port, Proxy(port).running() as proxy:
        keys = {"AWS_ACCESS_KEY_ID": KEY_ID, "AWS_SECRET_ACCESS_KEY": SECRET}
        others = {name: value for name, value in os.environ.items() if not name.startswith("AWS_")}
        with patch.dict(os.environ, others | keys | {"AWS_ENDPOINT_URL": proxy.url}, clear=True):
            os.environ |= {"AWS_CONFIG_FILE": os.devnull, "AWS_SHARED_CREDENTIALS_FILE": os.devnull}
            os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
            bucket = S3Store(BUCKET, prefix="store", client_options={"allow_http": True})
            # The marks of a publish go last, since what is newer than they are is downloaded to be checked.
            for path in sorted(store.rglob("*"), key=lambda path: path.name.startswith(".")):
                if path.is_file() and not (key := str(path.relative_to(store))).startswith(CATALOG):
                    bucket.put(key, path)
            # The first run converts the reply cache.
            os.environ["GRAPHRAG_CACHE"] = str(folder / "used")
            index(source, f"s3://{BUCKET}/store", server)
            size = sum(listed["size"] for page in bucket.list() for listed in page)
            proxy.downloaded.clear()
            os.environ["GRAPHRAG_CACHE"] = str(folder / "empty")
            index(write_lines(source, documents), f"s3://{BUCKET}/store", server)
    return proxy.downloaded.total() / size


def main() -> None:
    parser = corpus_parser(__doc__)
    parser.add_argument("questions", type=Path, help="JSON Lines with a question each")
    parser.add_argument("--times", type=int, nargs="+", default=[10])
    parser.add_argument("--keep", type=Path, help="a folder for the stores, if they are to be kept")
    parser.add_argument("--s3", action="store_true", help="needs `minio` on PATH")
    options = parser.parse_args()
    documents = read_lines(options.corpus)
    edits = []
    with scratch() as folder, stand_in() as server:
        for times in options.times:
            store = (options.keep or folder) / f"{times}"
            source = write_lines(folder / "corpus.jsonl", grown(documents, times))
            cold, size = index(source, store, server), folder_size(store)
            print(f"{times} times: {cold}, {size / 1e6:,.0f} MB\n  {cold.json['rows']}", flush=True)
            print(f"  Nothing changed: {index(source, store, server)}")
            edit = index(write_lines(source, edited(grown(documents, times))), store, server)
            growth = folder_size(store) / size - 1
            print(f"  An edit: {edit}; {edit.wall / cold.wall:.1%} of the time; the store grows {growth:.1%}")
            if edits:
                print(f"  That is {edit.wall / edits[0]:.2f} times the edit at {options.times[0]} times")
            if options.s3:
                share = share_downloaded(source, store, edited(edited(grown(documents, times), 3)), server)
                print(f"  Another edit, on S3 from an empty disk, downloads {share:.1%} of the store")
            edits.append(edit.wall)
            os.environ.update(server.environment)
            measure_search(store, [row["question"] for row in read_lines(options.questions)])


if __name__ == "__main__":
    main()
