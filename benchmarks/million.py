"""The time of a warm `retrieve` over a million text units, and how much of an exact scan's top 5 it finds.

    python -m benchmarks.million [--units 1000000] [--width 1536] [--keep DIR]

A build of this size would take hours, so the tables are generated. They are written as parts, with the
product's own search index, and put in place of those of a tiny build. Questions go through `Index.retrieve`,
and their vectors come from a server on loopback, whose round trip is part of the time.

Each text unit is a document of about 70 words, with a title and five more names. Words follow Zipf's law, so
a question's "the" and "of" are in nearly every unit. Units fall into topics, which share words and names.
Vectors share one direction, and cluster by field and by topic. A question is about one unit. Half of the
questions name its subject, and the others only have three of its words.
"""

import argparse
import base64
import json
import os
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import numpy as np
import polars as pl
from wordfreq import top_n_list

from benchmarks.measuring import Server, index, read_lines, scratch, stand_in, write_lines
from benchmarks.search import measure_search
from graphrag_assets.embeddings.quantisation import from_codes, to_codes
from graphrag_assets.llm.embedder import KNOWN_TEXT, fingerprint_of, unit_rows
from graphrag_assets.retrieval.writer import SEGMENTS, write_segments
from graphrag_assets.store.parts import Blob, encode
from graphrag_assets.store.snapshot import Shard
from graphrag_assets.store.store import Store
from graphrag_assets.tables import TABLES, VECTOR

SHARD = 10_000
QUESTIONS = 100
TOPIC_SIZE, TOPICS_IN_FIELD = 500, 20
COMMON_WORDS, TOPIC_WORDS, NAMES = 45, 15, 5
VOCABULARY, TOPIC_VOCABULARY, FIRST_NAMES = 30_000, 200, 2000
SHARES = {"all": 0.15, "field": 0.15, "topic": 0.25, "own": 0.45}
"""Of a vector's variance. So cosines are about 0.15 between fields, 0.3 within one, and 0.55 in a topic."""
CLOSENESS = 0.6
"""The cosine of a question with its text unit."""
SYLLABLES = pl.Series([first + second for first in "bdfgklmnprstvzhj" for second in "aeiu"])


class Corpus:
    """Entity number n is the subject of text unit n, which is in topic n modulo their number."""

    def __init__(self, units: int, width: int) -> None:
        self.units, self.topics, self.random = units, max(units // TOPIC_SIZE, 1), np.random.default_rng(0)
        self.words = pl.Series([word for word in top_n_list("en", VOCABULARY) if word.isalpha()])
        self.topic_words = self.random.integers(500, len(self.words), (self.topics, TOPIC_VOCABULARY))
        first = self._spelt(self._zipf(FIRST_NAMES, units), 2)
        self.names = first + " " + self._spelt(self.random.permutation(units), 4)
        self._width = width
        fields = self._directions(self.topics // TOPICS_IN_FIELD + 1, "field")
        self.centres = self._directions(1, "all") + fields[np.arange(self.topics) // TOPICS_IN_FIELD]
        self.centres += self._directions(self.topics, "topic")
        self.questions: list[dict[str, object]] = []

    def shard(self, start: int) -> dict[str, pl.DataFrame]:
        rows = np.arange(start, min(start + SHARD, self.units))
        count, topics = len(rows), rows % self.topics
        own = self.topic_words[topics[:, None], self._zipf(TOPIC_VOCABULARY, (count, TOPIC_WORDS))]
        words = np.hstack([self._zipf(len(self.words), (count, COMMON_WORDS)), own])
        # Most names are of the unit's topic. One is of any, and a few of those become hubs.
        near = topics[:, None] + self.topics * self._zipf(self.units // self.topics, (count, NAMES - 1))
        named = np.column_stack([rows, near, self._zipf(self.units, count)])
        ids, titles = pl.Series(rows).cast(pl.String), self.names[rows]
        others = _joined(self.names, named[:, 1:], ", ")
        texts = titles + " " + _joined(self.words, words, " ") + " with " + others + "."
        vectors = unit_rows(self.centres[topics] + self._directions(count, "own"))
        for at in np.flatnonzero(rows % max(self.units // QUESTIONS, 1) == 0).tolist():
            self._ask(titles[at], self.words[words[at, [0, -1, -2]]].to_list(), vectors[at])
        mentioned = pl.Series(named.ravel())
        tables = {
            "documents": {"id": ids, "title": titles, "text": texts},
            "text_units": {"id": ids, "document_id": ids, "text": texts, "start_char": 0, "language": "en"}
            | {"title": titles, "end_char": texts.str.len_chars()},
            "entity_mentions": {"text_unit_id": rows.repeat(NAMES + 1), "entity_id": mentioned}
            | {"name": self.names[mentioned]},
            "entities": {"id": ids, "title": titles, "type": "person", "aliases": [[]] * count},
            "embeddings": {"kind": "text_unit", "id": ids}
            | {"vector": pl.Series(from_codes(to_codes(vectors))).cast(VECTOR)},
        }
        return {name: _table(name, columns) for name, columns in tables.items()}

    def _ask(self, name: str, words: list[str], vector: np.ndarray) -> None:
        one, two, three = words
        text = f"What is the {one} of the {two} in {name if len(self.questions) % 2 else three}?"
        aside = unit_rows(self._directions(1, "own"))[0]
        vector = CLOSENESS * vector + np.sqrt(1 - CLOSENESS**2) * aside
        self.questions.append({"question": text, "vector": vector.tolist()})

    def _directions(self, count: int, part: str) -> np.ndarray:
        spread = (SHARES[part] / self._width) ** 0.5
        return self.random.standard_normal((count, self._width), dtype=np.float32) * spread

    def _zipf(self, count: int, shape: int | tuple[int, int]) -> np.ndarray:
        return (count ** self.random.random(shape)).astype(np.int64) - 1

    def _spelt(self, numbers: np.ndarray, syllables: int) -> pl.Series:
        digits = numbers[:, None] // len(SYLLABLES) ** np.arange(syllables) % len(SYLLABLES)
        return _joined(SYLLABLES, digits, "").str.to_titlecase()


def _joined(texts: pl.Series, rows: np.ndarray, separator: str) -> pl.Series:
    return texts[rows.ravel()].reshape(rows.shape).arr.join(separator)


def _table(name: str, columns: Mapping[str, object]) -> pl.DataFrame:
    table = TABLES[name]
    return table.conform(pl.DataFrame(dict.fromkeys(table.schema) | dict(columns)))


def write_store(folder: Path, units: int, width: int) -> None:
    source = write_lines(folder / "seed.jsonl", [{"id": "seed", "text": "Ada Lovelace met Charles Babbage."}])
    with stand_in() as server:
        index(source, folder / "store", server)
    store, corpus = Store(folder / "store"), Corpus(units, width)
    snapshot = store.snapshot("default")
    outputs = snapshot.manifest.outputs
    for output in outputs.values():
        output.shards = []

    def put(asset: str, name: str, blobs: Mapping[str, Blob]) -> None:
        parts = {part: snapshot.parts.put(asset, blob) for part, blob in blobs.items()}
        outputs[asset].shards.append(Shard(name=name, parts=parts))

    for start in range(0, units, SHARD):
        tables, segments = corpus.shard(start), dict[str, Blob]()
        for name, frame in tables.items():
            put(name, f"text_units/{start}", {name: encode(frame)})
        sources = [name for _, names in SEGMENTS.values() for name in names]
        write_segments(*(tables.get(name, TABLES[name].frame()) for name in sources), segments)
        put("search_index", str(start), segments)
    known = {"question": KNOWN_TEXT, "vector": corpus.centres[0].tolist()}
    outputs["embeddings"].notes["embedder_fingerprint"] = fingerprint_of(corpus.centres[0])
    store.collection("default").save(snapshot.manifest)
    write_lines(folder / "questions.jsonl", [known, *corpus.questions])


@contextmanager
def embedder(vectors: Mapping[str, list[float]]) -> Iterator[str]:
    """Serves the questions' vectors, at the address that it gives."""
    encoded = {text: base64.b64encode(np.array(v, "<f4").tobytes()).decode() for text, v in vectors.items()}

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            texts = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["input"]
            self.send_response(200)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps({"data": [{"embedding": encoded[text]} for text in texts]}).encode())

        def log_message(self, *_: object) -> None:
            """Silent."""

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        os.environ.update(Server(server.server_port).environment)
        yield os.environ["OPENAI_BASE_URL"]
        server.shutdown()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--units", type=int, default=1_000_000)
    parser.add_argument("--width", type=int, default=1536)
    parser.add_argument("--keep", type=Path, help="a folder for the store; if it holds one, that is used")
    options = parser.parse_args()
    with scratch() as temporary:
        folder = options.keep or temporary
        folder.mkdir(exist_ok=True)
        if not (folder / "questions.jsonl").exists():
            write_store(folder, options.units, options.width)
            print(f"Writing the store took {time.process_time():.0f} CPU s.", flush=True)
        vectors = {row["question"]: row["vector"] for row in read_lines(folder / "questions.jsonl")}
        with embedder(vectors) as url:
            measure_search(folder / "store", [text for text in vectors if text != KNOWN_TEXT], base_url=url)


if __name__ == "__main__":
    main()
