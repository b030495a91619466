"""Score the local method's names and the resolution rules on Re-DocRED.

    graphrag-assets index DIR/documents.jsonl --store STORE
    python -m benchmarks.names DIR STORE

DIR holds documents.jsonl, gold.jsonl and alias-pairs.jsonl. The rules were written while reading the
even-numbered documents, so the odd ones give the fairer figure.
"""

import argparse
import re
from collections import defaultdict
from pathlib import Path
from typing import Any

import duckdb
import polars as pl

from benchmarks.measuring import read_lines
from graphrag_assets.graph.resolution.aliases import resolve_names
from graphrag_assets.nlp.extraction.mentions import MAIN
from graphrag_assets.nlp.sentences import sentences
from graphrag_assets.nlp.titles import split_qualifier
from graphrag_assets.settings import Settings
from graphrag_assets.tables import ENTITY_ALIASES, MENTIONS, NAME_EMBEDDINGS
from tests.contexts import context_for

Row = dict[str, Any]
TYPES = {"PER": "person", "ORG": "organization", "LOC": "place", "MISC": "other"}


def plain(name: str) -> str:
    """The scorer's own normal form, so that a change to the product's cannot move the score."""
    name = re.sub(r"\s*['’]s$", "", name.lower().strip())
    return " ".join(re.findall(r"\w+", name)).removeprefix("the ")


def published_aliases(store: Path) -> pl.DataFrame:
    """Of names alone, since the labels have no concepts."""
    with duckdb.connect(store / "index.duckdb", read_only=True) as db:
        names = "SELECT id FROM entities WHERE type != 'concept'"
        columns = ", ".join(ENTITY_ALIASES.schema)
        return db.sql(f"SELECT {columns} FROM entity_aliases WHERE entity_id IN ({names})").pl()


def score_names(aliases: pl.DataFrame, gold: list[Row]) -> str:
    spellings, found = defaultdict(set), defaultdict(set)
    for document_id, name, entity_id, title, _ in aliases.iter_rows():
        spellings[entity_id] |= {plain(name), plain(title)}
        found[document_id].add(entity_id)
    right, recalled = [], []
    for document in gold:
        wanted = [
            set(map(plain, entity["names"])) for entity in document["entities"] if entity["type"] in TYPES
        ]
        ours = [spellings[entity_id] for entity_id in found[document["id"]]]
        right += [any(names & other for other in wanted) for names in ours]
        recalled += [any(names & other for other in ours) for names in wanted]
    return figures(sum(right) / len(right), sum(recalled) / len(recalled))


def score_pairs(aliases: pl.DataFrame, pairs: list[Row]) -> str:
    entities = {
        (document_id, plain(name)): entity_id for document_id, name, entity_id, *_ in aliases.iter_rows()
    }
    merged = [
        pair["same"]
        for pair in pairs
        if entities.get((pair["doc"], plain(pair["a"])), "a")
        == entities.get((pair["doc"], plain(pair["b"])), "b")
    ]
    return figures(sum(merged) / len(merged), sum(merged) / sum(pair["same"] for pair in pairs))


def figures(precision: float, recall: float) -> str:
    f1 = 2 * precision * recall / (precision + recall)
    return f"precision {precision:.3f}  recall {recall:.3f}  F1 {f1:.3f}"


def gold_mentions(gold: list[Row], documents: list[Row]) -> list[Row]:
    """What a faultless extraction would give: each gold name, with its type and its first sentence."""
    by_id, rows = {row["id"]: row for row in documents}, []
    for document in gold:
        told, title = sentences(by_id[document["id"]]["text"]), by_id[document["id"]]["title"]
        for entity in document["entities"]:
            rows += [
                {
                    "document_id": document["id"],
                    "name": name,
                    "type": TYPES[entity["type"]],
                    "description": next((sentence for sentence in told if name in sentence), ""),
                    "strength": MAIN if plain(name) == plain(split_qualifier(title)[0]) else None,
                }
                for name in entity["names"]
                if entity["type"] in TYPES
            ]
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folder", type=Path)
    parser.add_argument("store", type=Path)
    options = parser.parse_args()
    folder = options.folder
    gold, pairs = read_lines(folder / "gold.jsonl"), read_lines(folder / "alias-pairs.jsonl")
    documents = read_lines(folder / "documents.jsonl")
    found = published_aliases(options.store)
    faultless = MENTIONS.frame(gold_mentions(gold, documents))
    resolutions = {
        "alias pairs, gold names": resolve_names(faultless, NAME_EMBEDDINGS.frame(), context_for(Settings())),
        "alias pairs, our own names": found,
    }
    for label, part in (("even", gold[::2]), ("odd", gold[1::2]), ("all", gold)):
        ids = {document["id"] for document in part}
        print(f"{label}: {len(part)} documents")
        print(f"  {'name finding':36}{score_names(found, part)}")
        for name, aliases in resolutions.items():
            print(f"  {name:36}{score_pairs(aliases, [pair for pair in pairs if pair['doc'] in ids])}")


if __name__ == "__main__":
    main()
